"""One request while a worker has it, and what to say if that worker hangs or dies."""

import signal
from contextlib import suppress
from time import monotonic

from evaltui.base.activity import DEFAULT_TIMEOUT
from evaltui.base.secrets import redact
from evaltui.results.records import Ending, ErrorDetail
from evaltui.results.suite_state import SuiteState
from evaltui.session.pool import Standby
from evaltui.worker.protocol import Request

_MIN_LOAD_SECONDS = 30  # imports can be slow, however quick the target is meant to be
_SILENCE_SECONDS = 2
_EXIT_SECONDS = 5  # for the user's atexit handlers


class Turn:
    def __init__(self, request: Request, standby: Standby, timeout: float | None) -> None:
        self.request = request
        self.standby = standby
        self.name: str | None = None  # known once the file has loaded
        self.suite: SuiteState | None = None
        self.over = False  # its result is settled, though the worker may still be exiting
        self.superseded = False
        self.reported = False  # the worker came to an end by itself, and told all that it saw
        self._load_limit = max(timeout or DEFAULT_TIMEOUT, _MIN_LOAD_SECONDS)
        self._last_heard = self._last_check = monotonic()
        self._failure: str | None = None

    @property
    def settled(self) -> bool:
        """Nothing more will change the state. A superseded suite is dropped only when its worker is gone."""
        return self.over and not self.superseded

    def heard(self) -> None:
        self._last_heard = monotonic()

    def finish(self, *, reported: bool) -> None:
        self.over, self.reported = True, reported

    def stop(self, *, superseded: bool = False) -> None:
        self.over, self.superseded = True, superseded
        self.standby.kill_worker()

    def fail(self, problem: str) -> None:
        self._failure = problem
        self.standby.kill_worker()

    def check_signs_of_life(self) -> None:
        """A worker enforces its own time-outs, unless C code, such as a runaway regex, stops all its threads."""
        if monotonic() - self._last_check > _SILENCE_SECONDS / 2:  # this process was away, as after Ctrl-Z
            self.heard()
        self._last_check = monotonic()
        silence = self._last_check - self._last_heard
        if self.over:
            if silence > _EXIT_SECONDS:
                self.standby.kill_worker()
        elif self.suite is None:
            if silence > self._load_limit:
                self.fail(f"loading took more than {self._load_limit:g} s. Look for a loop or a wait at module level")
        elif silence > self.suite.plan.timeout + _SILENCE_SECONDS:
            self.fail(f"user code held the interpreter past the time-out of {self.suite.plan.timeout:g} s")

    def crash(self, code: int) -> Ending:
        """The ending of a worker that is gone with its suite unfinished."""
        cause = f"exited with code {code}"
        if code < 0:
            with suppress(ValueError):
                cause = f"was killed by {signal.Signals(-code).name}"
        problem = self._failure or f"the process that ran the suite {cause}"
        if self.suite is not None and self.suite.active:
            steps = [f"{each.item.id} ({each.scorer_id or 'target'})" for each in self.suite.active.values()]
            problem += f", last seen at {', '.join(steps[:3])}{' and more' if steps[3:] else ''}"
        output = redact(self.standby.output()).strip() or None
        return Ending(
            error=f"{problem}.", error_detail=ErrorDetail("crash" if self.suite else "suite", traceback=output)
        )
