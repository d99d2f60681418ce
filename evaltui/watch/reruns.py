"""Starts the reruns that changes call for, holds them during a pause, and marks the results that get none."""

from collections.abc import Collection

from evaltui.core.locations import display_path
from evaltui.core.settings import Settings
from evaltui.results.suite_state import SuiteState
from evaltui.session.requests import live_from_now
from evaltui.session.session import Session
from evaltui.watch.runaway import RunawayGuard
from evaltui.watch.suite_files import SuiteFiles
from evaltui.watch.suite_runs import Key
from evaltui.worker.protocol import RunRequest


def request_after_edit(key: Key, trigger: str, settings: Settings) -> RunRequest:
    if settings.cache:
        return RunRequest(path=key[0], suite=key[1], reuse="any" if settings.rescore else "valid", trigger=trigger)
    return RunRequest(path=key[0], suite=key[1], fresh_judge=True, live_since=live_from_now(), trigger=trigger)


class Reruns:
    def __init__(self, session: Session, suite_files: SuiteFiles) -> None:
        self._session, self._state, self._suite_files = session, session.state, suite_files
        self.paused = self.stopping = False
        self.guard = RunawayGuard()
        self.stale_causes: dict[SuiteState, str] = {}  # of the results that no rerun is going to replace
        self.has_news = False  # a result went stale or the watch paused, and no run has ended since
        self._held: list[RunRequest] = []  # until the pause ends
        self._paused_by: str | None = None  # the file that keeps changing

    def submit(self, requests: list[RunRequest]) -> None:
        for request in requests:
            for suite in self._session.registry.states(request.path, request.suite):
                suite.stale = True
                self.stale_causes.pop(suite, None)
        if self.paused or self.stopping:
            self._held = [held for held in self._held if held not in requests] + requests
            self._state.trigger = requests[-1].trigger if requests else self._state.trigger
            self._session.announce()
        elif requests:
            self._session.enqueue(requests, first=True)

    def submit_despite_pause(self, requests: list[RunRequest]) -> None:
        keys = {(request.path, request.suite) for request in requests}
        self._held = [held for held in self._held if not {(held.path, None), (held.path, held.suite)} & keys]
        self._session.enqueue(requests, first=True)

    def set_paused(self, paused: bool) -> None:
        self.paused, self._paused_by = paused, None
        self.guard.forget()
        if paused:
            self._held += self._session.cancel("paused")
        else:
            self._release_held()

    def pause_if_runaway(self, changed: Collection[str]) -> None:
        """Pause if no edit explains why these files keep starting reruns. A real edit ends such a pause."""
        restless = self.guard.restless(changed)
        if restless and not self.paused:
            self.paused, self._paused_by, self.has_news = True, restless, True
            self._warn_of_pause()
        elif self._paused_by and not restless:
            self.paused, self._paused_by = False, None
            self._release_held()

    def mark_stale(self, key: Key, cause: str) -> None:
        for suite in self._session.registry.states(*key):
            if not suite.stale:
                suite.stale = self.has_news = True
                self.stale_causes[suite] = self._state.trigger = cause
        self._session.announce()

    def add_warnings(self) -> None:
        """Say in the summary of a run why the watch is paused, and why results are stale."""
        self.has_news = False
        self._warn_of_pause()
        self.stale_causes = {suite: cause for suite, cause in self.stale_causes.items() if suite in self._state.suites}
        for suite, cause in self.stale_causes.items():
            self._state.warn(f"{suite.name} is stale: {cause}. Save its file, or rerun it.")

    def _release_held(self) -> None:
        held, self._held = self._held, []
        self._session.enqueue(request for request in held if request.path in self._suite_files.paths)

    def _warn_of_pause(self) -> None:
        if self._paused_by:
            self._state.warn(
                f"paused, because {display_path(self._paused_by, self._session.root)} keeps changing and no edit "
                "explains it. Stop what writes it, then resume, or save another file that the suite uses."
            )
