"""The parent's core: it has workers run suites, one after another, and folds their events into one `RunState`.

Suites take turns, so that limits on requests and calls hold for the whole run and no two suites share a file at once.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from queue import Empty, SimpleQueue
from subprocess import Popen
from time import monotonic

from msgspec.structs import replace

from evaltui import __version__
from evaltui.base import secrets
from evaltui.base.locations import display_path
from evaltui.base.settings import Settings
from evaltui.engine.commit import current_commit
from evaltui.engine.job import LIBRARIES, Job, Request
from evaltui.engine.roster import Roster
from evaltui.engine.standbys import Standby, Standbys
from evaltui.engine.turn import Turn
from evaltui.results import events
from evaltui.results.records import Ending, RunInfo, Selection
from evaltui.results.run_state import RunState
from evaltui.results.suite_state import SuiteState
from evaltui.store.history import History

_MAX_RESTARTS = 5


class Listener:
    """Told on the session's thread, which holds the session's lock."""

    def changed(self) -> None: ...
    def turn_began(self, turn: Turn) -> None: ...
    def file_loaded(self, turn: Turn, names_changed: bool) -> None: ...
    def observed(self, turn: Turn, event: events.Observed) -> None: ...
    def turn_ended(self, turn: Turn) -> None: ...
    def round_ended(self, ran: list[SuiteState]) -> None: ...


class Session:
    """One thread calls `serve` and every other method. Other threads use `post`, and read `state` under `lock`."""

    def __init__(
        self,
        settings: Settings,
        environment: dict[str, str],
        standby: Popen[bytes] | None = None,
        *,
        watching: bool = False,
    ) -> None:
        self.settings = settings
        self.root = os.getcwd()
        self.state = RunState(RunInfo(selection=Selection(settings.filter, settings.shard), strict=settings.strict))
        self.lock = threading.RLock()
        self.listeners: list[Listener] = []
        self.roster = Roster(self.state, self.root)
        self.history = History(self.root, self.state.warn)
        self.turn: Turn | None = None
        self.queue: list[Request] = []
        self._watching = watching
        self._inbox: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._warm_ups: dict[str, events.WarmUp | None] = {}  # None: nothing may be imported ahead of this file
        self._round: list[SuiteState] | None = None  # the suites that have run in the round under way
        self._round_started = 0.0
        self._restarts = 0
        self._standbys_used = False
        self._calls_left = settings.max_judge_calls
        self.records = not settings.dry_run  # whether rounds go into the history
        self.holds_round = False  # keeps one round open over requests that come one by one
        secrets.register_environment(environment)
        self.standbys = Standbys(environment, self._deliver, standby)

    def post(self, action: Callable[[], None]) -> None:
        """Safe from any thread, and from a signal handler."""
        self._inbox.put(action)

    def serve(self, until: Callable[[], bool]) -> None:
        self.post(lambda: None)
        while True:
            action = None
            with suppress(Empty):
                action = self._inbox.get(timeout=0.25 if self.turn else None)
            with self.lock:
                if action is not None:
                    action()
                if self.turn is not None and self._inbox.empty():
                    self.turn.check_signs_of_life()
                self._advance()
                if until():
                    return

    @property
    def idle(self) -> bool:
        return self.turn is None and not self.queue

    def close(self) -> None:
        self.standbys.close()
        self.history.close()

    def enqueue(self, requests: Iterable[Request], *, first: bool = False) -> None:
        """A request for a suite that is queued or running takes that one's place."""
        for request in reversed(list(requests)) if first else requests:
            if not self.roster.names(request.path):  # it has never loaded, so no suite's name is known
                request = replace(request, suite=None)
            if self.turn is not None and not self.turn.over and self.turn.request.overlaps(request):
                request = request.replacing(self.turn.request, begun=self.turn.suite is not None)
                self.turn.stop(superseded=True)
            for queued in [each for each in self.queue if each.overlaps(request)]:
                request = request.replacing(queued, begun=False)
                self.queue.remove(queued)
            self.queue.insert(0 if first else len(self.queue), request)
            self.state.trigger = request.trigger
        self._changed()

    def cancel(self, reason: str) -> list[Request]:
        """Stop the round. Returns what was left undone."""
        undone, self.queue = self.queue, []
        if self.turn is not None and not self.turn.over:
            begun = self.turn.suite is not None  # then it has put aside the outputs that it was not to reuse
            undone.insert(0, replace(self.turn.request, reuse="valid", fresh_items=()) if begun else self.turn.request)
            self.turn.stop()
            if self.turn.suite is not None:
                self._end_suite(self.turn.suite, Ending(cut_short=reason))
        for request in undone:
            if not self.roster.states(request.path, request.suite):
                self._add_unrun(request.path, request.suite, Ending(cut_short=reason), request.trigger)
        self._changed()
        return undone

    def interrupt(self) -> None:
        if self._round is not None or self.queue:
            self.state.info = replace(self.state.info, interrupted=True)
        self.cancel("interrupted")

    def forget(self, path: str) -> None:
        """The file is gone."""
        self.queue = [request for request in self.queue if request.path != path]
        if self.turn is not None and self.turn.request.path == path and not self.turn.over:
            self.turn.stop(superseded=True)
        self.roster.remove(path)
        self._begin_round()
        self._changed()

    def restart_standbys(self, environment: dict[str, str]) -> None:
        secrets.register_environment(environment)
        self.standbys.restart(environment)
        self._standbys_used = True

    def _advance(self) -> None:
        if self.turn is None and self.queue:
            request = self.queue.pop(0)
            settings = (
                self.settings if self._round is None else replace(self.settings, max_judge_calls=self._calls_left)
            )
            standby = self.standbys.take(self._warm_ups.get(request.path, events.WarmUp()))
            standby.send(Job(request, settings, self.root, self.roster.taken_names(request.path), self._watching))
            self.turn = Turn(request, standby, self.settings.timeout)
            self._begin_round()
            for listener in self.listeners:
                listener.turn_began(self.turn)
            self._changed()
        elif not (self.queue or self.holds_round) and (self.turn is None or self.turn.over):
            self.end_round()
        if self._watching and self.idle and self._standbys_used:
            self._standbys_used = False
            self._prepare_standbys()

    def _begin_round(self) -> None:
        if self._round is not None:
            return
        self._round, self._round_started, self._calls_left = [], monotonic(), self.settings.max_judge_calls
        self.state.warnings = [each for each in self.state.warnings if each.startswith(".evaltui")]
        now = datetime.now(UTC).isoformat(timespec="seconds")
        info = replace(self.state.info, started_at=now, commit=current_commit(), interrupted=False, version=__version__)
        self.state.info = replace(info, id=self.history.begin_run(info) if self.records else None)

    def end_round(self) -> None:
        if self._round is None:
            return
        ran, self._round = self._round, None
        self.state.info = replace(self.state.info, duration_ms=round((monotonic() - self._round_started) * 1000, 3))
        self._changed()
        for listener in self.listeners:
            listener.round_ended([suite for suite in ran if suite in self.state.suites])
        if self.state.info.id is not None:
            self.history.end_run(self.state, self.settings.keep_runs)

    def _prepare_standbys(self) -> None:
        self.standbys.libraries = LIBRARIES
        self.standbys.prepare_for([warm_up for warm_up in self._warm_ups.values() if warm_up is not None])

    def _deliver(self, standby: Standby, event: events.Event) -> None:
        self.post(lambda: self._handle(standby, event))

    def _handle(self, standby: Standby, event: events.Event) -> None:
        turn = self.turn
        if turn is None or turn.standby is not standby:
            return
        turn.heard()
        if isinstance(event, events.WorkerExited):
            self._worker_exited(turn, event.code)
        elif isinstance(event, events.Observed):
            for listener in self.listeners:
                listener.observed(turn, event)
        elif isinstance(event, events.Warned):
            self.state.warn(event.message)
        elif turn.over:
            return
        elif isinstance(event, events.FileLoaded):
            self._file_loaded(turn, event.suite_names)
        elif isinstance(event, events.SuiteStarted):
            self._suite_started(turn, event)
        elif isinstance(event, events.Progressed) and turn.suite is not None:
            turn.suite.apply(event)
            if event.items and turn.suite.history_id is not None:
                self.history.add_items(turn.suite, event.indexes, event.items)
        elif isinstance(event, events.SuiteEnded):
            self._suite_ended(turn, event)
        elif isinstance(event, events.RestartNeeded):
            self._restart(turn, cold=event.cold)
        self._changed()

    def _file_loaded(self, turn: Turn, names: tuple[str, ...]) -> None:
        request = turn.request
        known = self.roster.names(request.path)
        self.roster.set_names(request.path, names)
        turn.name = request.suite or names[0]
        turn.request = replace(request, suite=turn.name)
        others = [name for name in names if name != turn.name and (request.suite is None or name not in known)]
        self.queue = [each for each in self.queue if each.path != request.path or each.suite in (None, *names)]
        if not request.list_only:
            self.queue[:0] = [replace(request, suite=name) for name in others]
        for listener in self.listeners:
            listener.file_loaded(turn, names_changed=known != list(names))

    def _suite_started(self, turn: Turn, event: events.SuiteStarted) -> None:
        assert turn.name is not None and self._round is not None
        suite = turn.suite = SuiteState(event.plan, is_shard=self.settings.shard is not None)
        suite.trigger, suite.target_note = turn.request.trigger, event.target_note
        self.roster.put(turn.request.path, turn.name, suite)
        self._record_start(suite)

    def _record_start(self, suite: SuiteState) -> None:
        if self._round is not None:
            self._round.append(suite)
        if self.state.info.id is not None and suite in self.state.suites:
            suite.history_id = self.history.begin_suite(self.state.info.id, suite)

    def _suite_ended(self, turn: Turn, event: events.SuiteEnded) -> None:
        turn.finish(reported=True)
        self._restarts = 0
        path = turn.request.path
        if event.warm_up is not None and self._warm_ups.get(path, True) is not None:
            self._warm_ups.pop(path, None)  # the latest last
            self._warm_ups[path] = event.warm_up
            self.standbys.libraries = tuple(sorted({*self.standbys.libraries, *event.warm_up.libraries}))
        if turn.suite is not None:
            turn.suite.target_note = event.target_note
            self._end_suite(turn.suite, event.ending)
        elif event.ending.error is not None:
            self._add_unrun(path, turn.name, event.ending, turn.request.trigger)

    def _add_unrun(self, path: str, name: str | None, ending: Ending, trigger: str | None) -> None:
        if name is None:  # all of the file's suites fail alike
            self.queue = [each for each in self.queue if each.path != path]
        for suite in self.roster.put_unrun(path, name, ending, trigger):
            self._record_start(suite)
            self._end_suite(suite, ending)

    def _end_suite(self, suite: SuiteState, ending: Ending) -> None:
        suite.end(ending)
        if self._calls_left is not None:
            crashed = ending.error_detail is not None and ending.error_detail.kind == "crash"
            self._calls_left = 0 if crashed else max(self._calls_left - suite.judge_calls().live, 0)
        if suite.history_id is not None:
            whole = (
                suite.started and len(suite.arrivals) == len(suite.items) and self.state.info.selection == Selection()
            )
            self.history.end_suite(suite, whole=whole)

    def _restart(self, turn: Turn, *, cold: bool) -> None:
        self._restarts += 1
        if self._restarts > _MAX_RESTARTS:
            turn.fail("a file that this suite reads keeps changing while it loads")
            return
        turn.finish(reported=False)
        if cold:  # first without the suite's own modules, then with nothing at all
            had_own = bool(turn.standby.preloaded.warm_up.modules)
            self._warm_ups[turn.request.path] = events.WarmUp() if had_own else None
        self.queue.insert(0, turn.request)

    def _worker_exited(self, turn: Turn, code: int) -> None:
        self.turn = None
        self.standbys.release()
        self._standbys_used = True
        if not turn.over:
            ending = turn.crash(code)
            if turn.suite is not None:
                self._end_suite(turn.suite, ending)
            else:
                self._add_unrun(turn.request.path, turn.name, ending, turn.request.trigger)
        elif turn.superseded and turn.suite is not None:
            self._end_suite(turn.suite, Ending(cut_short="superseded"))
            self.history.drop_suite(turn.suite)
        for listener in self.listeners:
            listener.turn_ended(turn)

    def _changed(self) -> None:
        loading = [self.turn.request] if self.turn and not self.turn.over and self.turn.suite is None else []
        self.state.pending = tuple(
            dict.fromkeys(display_path(each.path, self.root) for each in [*loading, *self.queue])
        )
        self.state.version += 1
        for listener in self.listeners:
            listener.changed()
