"""The parent's core: it has workers run suites, one after another, and folds their events into one `RunState`.

Suites take turns, so that limits on requests and calls hold for the whole run and no two suites share a file at once.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from queue import Empty, SimpleQueue
from subprocess import Popen

from msgspec.structs import replace

from evaltui.base import secrets
from evaltui.base.locations import display_path
from evaltui.base.settings import Settings
from evaltui.results import events
from evaltui.results.records import Ending, ErrorDetail, RunInfo, Selection
from evaltui.results.run_state import RunState
from evaltui.results.suite_state import SuiteState
from evaltui.session.active_job import Turn
from evaltui.session.pool import Standby, Standbys
from evaltui.session.registry import Roster
from evaltui.session.run_recorder import Round
from evaltui.store.database import checkpoint_all
from evaltui.store.history import History
from evaltui.worker.protocol import Job, Request

_MAX_RESTARTS = 5
_UNSTEADY_NAMES = Ending(
    error="this file's suites changed between two loads. It is loaded once for each suite, so keep their names fixed.",
    error_detail=ErrorDetail("suite"),
)
_NOT_HEARD = Ending(error="the worker's messages about it could not be read.", error_detail=ErrorDetail("suite"))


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
        self._round: Round | None = None
        self._restarts = 0
        self._standbys_used = False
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
                action = self._inbox.get(timeout=0.25)  # an endless wait can sleep through Ctrl-C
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
        checkpoint_all(self.root)

    def enqueue(self, requests: Iterable[Request], *, first: bool = False) -> None:
        """A request for a suite that is queued or running takes that one's place."""
        for request in reversed(list(requests)) if first else requests:
            request = replace(request, follows=False)  # the file may have been edited since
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
        self.announce()

    def cancel(self, reason: str) -> list[Request]:
        """Stop the round. Returns what was left undone."""
        undone, self.queue = self.queue, []
        if self.turn is not None and not self.turn.over:
            begun = self.turn.suite is not None  # then it has put aside the outputs that it was not to reuse
            undone.insert(0, replace(self.turn.request, reuse="valid", fresh_items=()) if begun else self.turn.request)
            self.turn.stop()
            if self.turn.suite is not None:
                self._current_round().end_suite(self.turn.suite, Ending(cut_short=reason))
        for request in undone:
            if not self.roster.states(request.path, request.suite):
                self._add_unrun(request.path, request.suite, Ending(cut_short=reason), request.trigger)
        self.announce()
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
        self._current_round()
        self.announce()

    def restart_standbys(self, environment: dict[str, str]) -> None:
        secrets.register_environment(environment)
        self.standbys.restart(environment)
        self._standbys_used = True

    def _advance(self) -> None:
        if self.turn is None and self.queue:
            request = self.queue.pop(0)
            settings = (
                self.settings if self._round is None else replace(self.settings, max_judge_calls=self._round.calls_left)
            )
            standby = self.standbys.take(self._warm_ups.get(request.path, events.WarmUp()))
            standby.send(Job(request, settings, self.root, self.roster.taken_names(request.path), self._watching))
            self.turn = Turn(request, standby, self.settings.timeout)
            self._current_round()
            for listener in self.listeners:
                listener.turn_began(self.turn)
            self.announce()
        elif not (self.queue or self.holds_round) and (self.turn is None or self.turn.settled):
            self.end_round()
        if self._watching and self.idle and self._standbys_used:
            self._standbys_used = False
            self._prepare_standbys()

    def _current_round(self) -> Round:
        if self._round is None:
            self._round = Round(self.state, self.settings, self.history, recorded=self.records)
        return self._round

    def end_round(self) -> None:
        ended, self._round = self._round, None
        if ended is not None:
            ended.stop_clock()
            self.announce()
            for listener in self.listeners:
                listener.round_ended([suite for suite in ended.ran if suite in self.state.suites])
            ended.save()

    def _prepare_standbys(self) -> None:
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
            self._current_round().apply(turn.suite, event)
        elif isinstance(event, events.SuiteEnded):
            self._suite_ended(turn, event)
        elif isinstance(event, events.RestartNeeded):
            self._restart(turn, cold=event.cold)
        self.announce()

    def _file_loaded(self, turn: Turn, names: tuple[str, ...]) -> None:
        request = turn.request
        known = self.roster.names(request.path)
        if request.follows and set(known) != set(names):
            turn.name = request.suite
            turn.stop()
            self._add_unrun(request.path, turn.name, _UNSTEADY_NAMES, request.trigger)
            return
        self.roster.set_names(request.path, names)
        turn.name = request.suite or names[0]
        turn.request = replace(request, suite=turn.name)
        # An edit between two loads also changes the names, and the run that it prompts takes up what was refused.
        refused = [each.name for each in self.roster.states(request.path, None) if each.ending is _UNSTEADY_NAMES]
        settled = set(known) if request.follows else set(known) - set(refused)
        others = [name for name in names if name != turn.name and (request.suite is None or name not in settled)]
        self.queue = [each for each in self.queue if each.path != request.path or each.suite in (None, *names)]
        if not request.list_only:
            self.queue[:0] = [replace(request, suite=name, follows=True) for name in others]
        for listener in self.listeners:
            listener.file_loaded(turn, names_changed=known != list(names))

    def _suite_started(self, turn: Turn, event: events.SuiteStarted) -> None:
        assert turn.name is not None
        suite = turn.suite = SuiteState(event.plan, is_shard=self.settings.shard is not None)
        suite.trigger, suite.target_note = turn.request.trigger, event.target_note
        self.roster.put(turn.request.path, turn.name, suite)
        self._current_round().begin_suite(suite)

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
            self._current_round().end_suite(turn.suite, event.ending)
        elif event.ending.error is not None:
            self._add_unrun(path, turn.name, event.ending, turn.request.trigger)
        elif not turn.request.list_only and turn.name in (None, *self.roster.names(path)):  # it must not just vanish
            self._add_unrun(path, turn.name, _NOT_HEARD, turn.request.trigger)

    def _add_unrun(self, path: str, name: str | None, ending: Ending, trigger: str | None) -> None:
        if name is None:  # all of the file's suites fail alike
            self.queue = [each for each in self.queue if each.path != path]
        for suite in self.roster.put_unrun(path, name, ending, trigger):
            self._current_round().begin_suite(suite)
            self._current_round().end_suite(suite, ending)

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
                self._current_round().end_suite(turn.suite, ending)
            else:
                self._add_unrun(turn.request.path, turn.name, ending, turn.request.trigger)
        elif turn.superseded and turn.suite is not None:
            self._current_round().drop_suite(turn.suite)
        for listener in self.listeners:
            listener.turn_ended(turn)

    def announce(self) -> None:
        """Tell the listeners that the state has changed."""
        loading = [self.turn.request] if self.turn and not self.turn.over and self.turn.suite is None else []
        self.state.pending = tuple(
            dict.fromkeys(display_path(each.path, self.root) for each in [*loading, *self.queue])
        )
        self.state.version += 1
        for listener in self.listeners:
            listener.changed()
