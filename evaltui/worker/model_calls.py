"""Sets up what a worker's model calls go through: the limits, the judge's cache and the recordings."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import cache

import msgspec

from evaltui.llm.limiter import CallLimiter, active_limiter
from evaltui.replay.hooks import state
from evaltui.replay.recording import Recording
from evaltui.replay.replayer import Replayer
from evaltui.replay.validity import Validity, digest_of_files, is_served_by_this_process
from evaltui.results.events import Event
from evaltui.results.records import Spending
from evaltui.runner.runner import Runner
from evaltui.store.judge_cache import JudgeCache
from evaltui.store.recordings import RecordingStore
from evaltui.suites.planning import RunnableSuite
from evaltui.worker.permits import Permits
from evaltui.worker.protocol import Draining, Job, Recorded, RequestsEnded, RestartNeeded, Warned

_READS_FURTHER = "it reads more of a stream than was recorded"


class ModelCallSetup:
    """Owns a worker's limiter and replayer. `unobserved` keeps evaltui's own reads from counting as the suite's."""

    def __init__(
        self,
        job: Job,
        permits: Permits,
        send: Callable[[Event], None],
        unobserved: Callable[[], AbstractContextManager[object]],
    ) -> None:
        self._job, self._permits, self._send, self._unobserved = job, permits, send, unobserved
        self._replayer = Replayer(
            job.request.path,
            validity=_validity(job),
            file_name=job.settings.replay,
            on_reply=self._send_recording if job.settings.record else None,
            warn=self._warn,
        )
        self._replayer.is_own_server = cache(self._is_own_server)
        self._replayer.start_over = self._start_over
        self._needs_order = False  # its clean-up must end before its successor starts
        self.limiter = CallLimiter(shared=permits, replayer=self._replayer)
        active_limiter.set(self.limiter)

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Serve the calls that the file makes as it loads. The stores are then closed, as forks cannot share them."""
        if name := self._job.settings.replay:
            from evaltui.replay.record_file import RecordFile

            self._replayer.recordings = RecordFile(os.path.join(self._job.root, name))
        judgements, store = self._open_stores()
        with closing(judgements), closing(store):
            try:
                yield
            finally:
                if last_call := state.last_call.get()():  # a stream that the code has dropped is not yet recorded
                    last_call.abandon()
                if refusal := self.limiter.refusal_outside_items:  # even if the file's code caught it
                    raise refusal from None

    @property
    def has_spent(self) -> bool:
        spending: Spending = self.limiter.spending()
        return bool(spending.target_calls.live or any(calls.live for calls in spending.judge_calls.values()))

    def begin_suite(self, job: Job, runnable: RunnableSuite, local_since: float = 0.0) -> None:
        """Start on a suite. Recordings of private hosts that were made before `local_since` are not replayed."""

        def digest_depends_on() -> str:
            with self._unobserved():
                return digest_of_files(os.path.dirname(job.request.path), runnable.suite.depends_on)

        def needs_real_time(on_thread: bool) -> bool:
            with self._unobserved():
                from evaltui.suites.time_bounds import depends_on_time

                return runnable.has_time_bound or depends_on_time([runnable.target, runnable.suite.fixture], on_thread)

        self._job, self._replayer.validity = job, _validity(job, local_since)
        self._needs_order = runnable.concurrency == 1 or runnable.suite.fixture is not None or job.settings.jobs == 1
        self._permits.earlier_requests = job.earlier_requests
        self._permits.earlier_files = set(job.earlier_files)
        self._replayer.begin_suite(runnable.plan.name, digest_depends_on, needs_real_time)
        self.limiter.limit_in_flight(runnable.concurrency)
        self._open_stores()

    def drain(self, runner: Runner, written: list[str], *, load_has_effects: bool) -> None:
        """Stop the run, but interrupt each item only once its requests in flight have been stored."""
        # The successor waits before it writes a file of ours, but not before it makes a folder.
        with self._unobserved():
            exclusive = load_has_effects or self._needs_order or any(map(os.path.isdir, written))

        def request_ended(names: list[str]) -> None:
            self._send(RequestsEnded(names))
            runner.stop("stopped", drain=True)

        self.limiter.drain(lambda requests: self._send(Draining(requests, written, exclusive)), request_ended)
        runner.stop("stopped", drain=True)

    def drain_load(self, then: Callable[[], None]) -> None:
        """Send no more requests for a file that is loading, and call `then` once those in flight have been stored."""
        pending = {""}  # stays until the names of the requests have been added

        def requests_ended(names: list[str]) -> None:
            pending.difference_update(names)
            if not pending:
                then()

        self.limiter.drain(pending.update, requests_ended)
        requests_ended([""])

    def _start_over(self) -> None:
        """Ask for a new worker. A live reply would not go on from the recorded part, which the code has acted on."""
        self.limiter.in_flight.draining = True
        self._send(RestartNeeded("unproven", _READS_FURTHER))

    def _is_own_server(self, url: str) -> bool:
        with self._unobserved():
            return is_served_by_this_process(url)

    def _open_stores(self) -> tuple[JudgeCache, RecordingStore]:
        judgements, store = JudgeCache(self._job.root, self._warn), RecordingStore(self._job.root, self._warn)
        if not self._job.settings.replay:
            self.limiter.cache, self._replayer.recordings = judgements, store
        return judgements, store

    def _send_recording(self, recording: Recording) -> None:
        self._send(Recorded(msgspec.Raw(msgspec.json.encode(recording))))

    def _warn(self, message: str) -> None:
        self._send(Warned(message))


def _validity(job: Job, local_since: float = 0.0) -> Validity:
    live_since = {} if job.settings.replay else job.request.live_since
    return Validity(
        job.session, live_since, local_since, job.settings.resume, job.request.rescore_obstacle != _READS_FURTHER
    )
