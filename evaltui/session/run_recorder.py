"""Applies one run's events to its suites, and writes them to the history."""

from datetime import UTC, datetime
from time import monotonic

from msgspec.structs import replace

from evaltui import __version__
from evaltui.context.call import milliseconds
from evaltui.core.settings import Settings
from evaltui.results.events import Progressed
from evaltui.results.records import Selection, SuiteEnd
from evaltui.results.run_state import RunState
from evaltui.results.suite_state import SuiteState
from evaltui.session.commit import ask_for_commit
from evaltui.store.database import FOLDER
from evaltui.store.history import History


class RunRecorder:
    def __init__(self, state: RunState, settings: Settings, history: History, *, recorded: bool) -> None:
        self._state, self._settings, self._history = state, settings, history
        self._started = monotonic()
        self.ran: list[SuiteState] = []
        state.began = self.ran
        for suite in state.suites:
            suite.carried_over = True
        state.warnings = [text for text in state.warnings if text.startswith(FOLDER)]  # the store warns only once
        now = datetime.now(UTC).isoformat(timespec="seconds")
        self._commit = ask_for_commit() if recorded else None  # pytest lists each file in a run of its own
        info = replace(state.info, started_at=now, commit=None, interrupted=False, version=__version__)
        state.info = replace(info, id=history.begin_run(info) if recorded else None)

    def _note_commit(self) -> None:
        if self._commit is not None:
            self._state.info, self._commit = replace(self._state.info, commit=self._commit()), None

    def begin_suite(self, suite: SuiteState) -> None:
        self.ran.append(suite)
        suite.carried_over = False
        self._note_commit()
        if self._state.info.id is not None and suite in self._state.suites:
            suite.history_id = self._history.begin_suite(self._state.info, suite)

    def apply(self, suite: SuiteState, event: Progressed) -> None:
        suite.apply(event)
        if event.items and suite.history_id is not None:
            self._history.add_items(suite, event.indexes, event.items)

    def end_suite(self, suite: SuiteState, ending: SuiteEnd) -> None:
        suite.end(_with_agreement(suite, ending))
        if suite.history_id is not None:
            whole = suite.started and suite.all_items_finished
            self._history.end_suite(suite, whole=whole and self._state.info.selection == Selection())

    def drop_suite(self, suite: SuiteState) -> None:
        """End a suite that a newer run of it replaces, and take it out of the history."""
        self.end_suite(suite, SuiteEnd(cut_short="superseded"))
        self._history.drop_suite(suite)

    def stop_clock(self) -> None:
        self._note_commit()
        self._state.info = replace(self._state.info, duration_ms=milliseconds(monotonic() - self._started))

    def save(self) -> None:
        if self._state.info.id is not None:
            self._history.end_run(self._state, self._settings.keep_runs)


def _with_agreement(suite: SuiteState, ending: SuiteEnd) -> SuiteEnd:
    if not (ending.labelled or suite.plan.metrics):  # most suites, which need not import the statistics
        return ending
    from evaltui.analysis.calibration import with_agreement

    return with_agreement(suite, ending)
