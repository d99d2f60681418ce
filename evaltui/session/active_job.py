"""Follows one run request while a worker has it, and describes that worker's hang or crash."""

import signal
from contextlib import suppress
from time import monotonic

from msgspec.structs import replace

from evaltui.context.call import DEFAULT_TIMEOUT
from evaltui.core.secrets import redact
from evaltui.results.records import ErrorDetail, SuiteEnd
from evaltui.results.suite_state import SuiteState
from evaltui.session.worker_handle import WorkerHandle
from evaltui.worker.protocol import RunRequest, Stop

_MIN_LOAD_SECONDS = 30  # imports can be slow, however quick the target is meant to be
_SILENCE_SECONDS = 2
_EXIT_SECONDS = 5  # for the user's `finally` blocks and atexit handlers
_DRAIN_SECONDS = 10  # for the requests of a worker that holds up its successor


class ActiveJob:
    def __init__(self, request: RunRequest, worker: WorkerHandle, timeout: float | None) -> None:
        self.request = request
        self.worker = worker
        self.name: str | None = None  # known once the file has loaded
        self.suite: SuiteState | None = None
        self.alone = request.alone
        self.ran_beside_others = False
        self.may_be_calling = False  # it has been allowed to start items, or has called a model while loading
        self.waits_for_file = False
        self.superseded = False
        self.drains = False  # it was told to let its requests in flight finish
        self.reported = False  # the worker came to an end by itself, and told all that it saw
        self.drain_until: float | None = None  # when to stop waiting for its requests in flight
        self.awaited = False  # its drain was ended, and its `finally` blocks are running
        self._over_since: float | None = None
        self._load_limit = max(timeout or DEFAULT_TIMEOUT, _MIN_LOAD_SECONDS)
        self._last_heard = self._last_check = monotonic()
        self._failure: str | None = None

    @property
    def over(self) -> bool:
        """Whether its result is decided, though the worker may still be exiting."""
        return self._over_since is not None

    @property
    def settled(self) -> bool:
        """Whether nothing more will change the state. A superseded suite is dropped only when its worker is gone."""
        return self.over and not self.superseded

    def remainder(self) -> RunRequest:
        """The request for what this job leaves undone. A suite that has started has set aside its unwanted outputs."""
        if self.suite is None:
            return self.request
        reuse = "valid" if self.request.reuse == "none" else self.request.reuse
        return replace(self.request, reuse=reuse, fresh_items=())

    def heard(self) -> None:
        self._last_heard = monotonic()

    def finish(self, *, reported: bool) -> None:
        self._over_since, self.reported = monotonic(), reported

    def stop(self, *, superseded: bool = False, drain: bool = False) -> None:
        """End the job. Its calls are interrupted, so that their `finally` blocks run.

        If it is superseded, or with `drain`, that waits for their model requests, whose replies a later run may need.
        """
        self._over_since, self.superseded, self.drains = monotonic(), superseded, superseded or drain
        if self.may_be_calling:
            self.worker.send(Stop(drain=self.drains))
            self.extend_drain(self.drains)
        else:
            self.worker.kill()

    def extend_drain(self, is_draining: bool = True) -> None:
        self.drain_until = monotonic() + _DRAIN_SECONDS if is_draining else None

    def end_drain(self) -> None:
        self.drain_until, self.awaited = None, True
        self.worker.send(Stop())

    def fail(self, problem: str) -> None:
        self._failure = problem
        self.worker.kill()

    def check_signs_of_life(self) -> None:
        """Kill a worker that is stuck. It enforces its own time-outs, unless C code stops all its threads."""
        now = monotonic()
        if now - self._last_check > _SILENCE_SECONDS / 2 or self.waits_for_file:  # as after Ctrl-Z
            self.heard()
        self._last_check = now
        silence = now - self._last_heard
        if self._over_since is not None:
            drains_load = self.suite is None and self.drain_until is not None  # it sends no progress
            if min(silence, now - self._over_since) > _EXIT_SECONDS and not drains_load:
                self.worker.kill()
            elif self.drain_until is not None and now > self.drain_until:
                self.end_drain()
        elif self.suite is None:
            if silence > self._load_limit:
                self.fail(f"loading took more than {self._load_limit:g} s. Look for a loop or a wait at module level")
        elif silence > self.suite.plan.timeout + _SILENCE_SECONDS:
            self.fail(f"user code held the interpreter past the time-out of {self.suite.plan.timeout:g} s")

    def crash(self) -> SuiteEnd:
        """Describe the end of a worker that is gone with its suite unfinished."""
        code = self.worker.exit_code  # unknown if the process that forked it went first
        cause = "ended" if code is None else f"exited with code {code}"
        if code is not None and code < 0:
            with suppress(ValueError):
                cause = f"was killed by {signal.Signals(-code).name}"
        problem = self._failure or f"the process that ran the suite {cause}"
        if self.suite is not None and self.suite.active:
            steps = [f"{active.item.id} ({active.scorer_id or 'target'})" for active in self.suite.active.values()]
            problem += f", last seen at {', '.join(steps[:3])}{' and more' if steps[3:] else ''}"
        output = redact(self.worker.output()).strip() or None
        return SuiteEnd(
            error=f"{problem}.", error_detail=ErrorDetail("crash" if self.suite else "suite", traceback=output)
        )
