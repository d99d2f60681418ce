"""The parent's core: it has workers run suites, several at once, and folds their events into one `RunState`."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from queue import Empty, SimpleQueue

from msgspec.structs import replace

from evaltui.core import secrets
from evaltui.core.locations import display_path
from evaltui.core.settings import Settings
from evaltui.results.events import Event
from evaltui.results.records import RunInfo, Selection, SuiteEnd
from evaltui.results.run_state import RunState
from evaltui.session.active_job import ActiveJob
from evaltui.session.controls import Controls
from evaltui.session.job_events import JobEvents
from evaltui.session.launch import Connection
from evaltui.session.limits import RunLimits
from evaltui.session.listener import Listener
from evaltui.session.pool import WorkerPool
from evaltui.session.recording_files import RecordingFiles
from evaltui.session.registry import SuiteRegistry
from evaltui.session.run_recorder import RunRecorder
from evaltui.session.scheduler import Scheduler
from evaltui.session.worker_handle import WorkerHandle
from evaltui.store.checkpoints import Checkpoints
from evaltui.store.history import History
from evaltui.worker import protocol
from evaltui.worker.protocol import RunRequest

_LONGEST_WAIT = 0.25  # an endless wait can sleep through Ctrl-C


class Session:
    """One thread calls `serve` and every other method. Other threads use `post`, and read `state` under `lock`."""

    def __init__(
        self,
        settings: Settings,
        environment: dict[str, str],
        first_worker: Connection | None = None,
        *,
        watching: bool = False,
    ) -> None:
        self.settings = settings
        self.root = os.getcwd()
        self.state = RunState(
            RunInfo(
                selection=Selection(settings.filter, settings.shard, settings.variants, settings.sample),
                strict=settings.strict,
                replay=settings.replay,
                rescored=settings.rescore,
            )
        )
        self.lock = threading.RLock()
        self.listeners: list[Listener] = []
        self.registry = SuiteRegistry(self.state, self.root)
        self.history = History(self.root, self.state.warn)
        self._checkpoints = Checkpoints(self.root)
        self.records = not (settings.dry_run or settings.labels_only)  # whether runs go into the history
        self.holds_run = False  # keeps one run open over requests that come one by one
        self.serves_one_by_one = False
        self.watching_since_ns = 0
        self.followed_folders: set[str] | None = None
        self.project_changes: dict[str, int] | None = None  # a watch sets these three, for its workers
        self._watching = watching
        self._inbox: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._recorder: RunRecorder | None = None
        self._limits = RunLimits(settings)
        self._id = os.urandom(8).hex()
        self.recording_files = RecordingFiles(settings)
        if settings.replay and first_worker and first_worker.process:  # it has started without the placeholder keys
            first_worker.process.kill()
            first_worker = None
        self.pool = WorkerPool(self._environment(environment), self._deliver, first_worker)
        self.scheduler = Scheduler(settings, self.pool)
        self.controls = Controls(settings, self.registry, self.scheduler)
        self._events = JobEvents(
            self.state,
            self.registry,
            self.scheduler,
            self.controls,
            self._limits,
            self.recording_files,
            self.listeners,
            self._current_run,
            watching=watching,
        )

    def post(self, action: Callable[[], None]) -> None:
        """Have the session's thread do something. Safe from any thread, and from a signal handler."""
        self._inbox.put(action)

    def serve(self, until: Callable[[], bool]) -> None:
        wait = 0.0
        while True:
            action = None
            with suppress(Empty):
                action = self._inbox.get(timeout=wait)
            with self.lock:
                if action is not None:
                    action()
                if self._inbox.empty():
                    for job in (*self.scheduler.jobs.values(), *self._limits.draining.jobs.values()):
                        job.check_signs_of_life()
                wait = min(self._limits.calls.grant(), _LONGEST_WAIT)
                self._advance()
                if until():
                    return

    @property
    def idle(self) -> bool:
        return not (
            self.scheduler.jobs
            or self.scheduler.queue
            or any(job.awaited for job in self._limits.draining.jobs.values())
        )

    def close(self) -> None:
        self._kill_workers()
        self.pool.close()
        self.history.close()
        self._checkpoints.finish()

    def enqueue(self, requests: Iterable[RunRequest], *, first: bool = False) -> None:
        """Queue requests. One for a suite that is queued or running takes that one's place."""
        for request in reversed(list(requests)) if first else requests:
            has_loaded = bool(self.registry.names(request.path))  # else no suite's name is known
            self.scheduler.add(
                replace(request, follows=False, suite=request.suite if has_loaded else None), first=first
            )
            self.state.trigger = request.trigger
        self.announce()

    def cancel(self, reason: str, *, at_once: bool = False) -> list[RunRequest]:
        """Stop the run, and return what was left undone. A watch lets requests in flight finish, unless `at_once`."""
        drain = self._watching and not at_once
        jobs = self.scheduler.live_jobs()
        undone, self.scheduler.queue = [*(job.remainder() for job in jobs), *self.scheduler.queue], []
        for job in (*self.scheduler.jobs.values(), *self._limits.draining.jobs.values()):
            if job.drains and not drain:
                job.end_drain()
        for job in jobs:
            job.stop(drain=drain)
            if job.suite is not None:
                self._current_run().end_suite(job.suite, SuiteEnd(cut_short=reason))
        for request in undone:
            if not self.registry.states(request.path, request.suite):
                self._events.add_unrun(request.path, request.suite, SuiteEnd(cut_short=reason), request.trigger)
        self.announce()
        return undone

    def interrupt(self) -> None:
        """Stop the run, as for Ctrl-C. A second call does not wait for the user's `finally` blocks."""
        if self.state.info.interrupted:
            self._kill_workers()
        if self._recorder is not None or self.scheduler.queue:
            self.state.info = replace(self.state.info, interrupted=True)
        self.cancel("interrupted", at_once=True)

    def forget(self, path: str) -> None:
        """Drop the suites of a file that is gone."""
        self.scheduler.remove(path)
        for job in self.scheduler.live_jobs(path):
            job.stop(superseded=True)
        self.registry.remove(path)
        self._current_run()
        self.announce()

    def restart_workers(self, environment: dict[str, str]) -> None:
        self.pool.restart(self._environment(environment))

    def change_settings(self, settings: Settings) -> None:
        """Go on with other settings. The session must be idle."""
        self.settings = settings
        self._limits.configure(settings)
        self.state.info = replace(self.state.info, strict=settings.strict)
        self.scheduler.configure(settings)

    def _environment(self, environment: dict[str, str]) -> dict[str, str]:
        """Note the environment's secrets, and under `--replay` add placeholders for its missing keys."""
        environment = environment | self.recording_files.placeholder_keys(environment)
        secrets.register_environment(environment)
        return environment

    def _kill_workers(self) -> None:
        self.scheduler.close()
        for worker in self._limits.draining.jobs:
            worker.kill()

    def end_run(self) -> None:
        ended, self._recorder = self._recorder, None
        if ended is not None:
            if self._watching:  # any other session is one run, with what its files call as they are listed
                self._limits.calls.end_run()
            if problem := self.recording_files.save(self.registry, ended.ran, self.pool.environment):
                self.state.warn(problem)
            ended.stop_clock()
            self.announce()
            for listener in self.listeners:
                listener.run_ended([suite for suite in self.state.suites if suite in ended.ran])
            ended.save()
            if self.scheduler.has_all_requests:
                self._checkpoints.begin()

    def announce(self) -> None:
        """Tell the listeners that the state has changed."""
        loading = [job.request for job in self.scheduler.live_jobs() if job.suite is None]
        paths = dict.fromkeys(request.path for request in (*loading, *self.scheduler.queue))
        self.state.pending = tuple(display_path(path, self.root) for path in paths)
        self.state.version += 1
        for listener in self.listeners:
            listener.changed()

    def _advance(self) -> None:
        scheduler = self.scheduler
        self.controls.queue_missing()
        for job in scheduler.start_jobs():
            self._begin(job)
        self._limits.slots.share_out()
        jobs = list(scheduler.jobs.values())
        if jobs and all(job.waits_for_file or self._limits.slots.is_starved(job) for job in jobs):
            self._events.restart_alone([job for job in jobs if job.waits_for_file][-1:])  # they wait for each other
        if not (scheduler.queue or self.holds_run) and all(job.settled for job in jobs):
            self.end_run()
        if self._watching and self.idle:
            self.pool.prepare()
        elif self.serves_one_by_one and jobs:
            self.pool.prepare_next()

    def _begin(self, job: ActiveJob) -> None:
        in_parallel = self.scheduler.max_jobs > 1 and not job.alone
        orders = protocol.Job(job.request, self.settings, self.root, self._watching, in_parallel)
        orders = replace(orders, watching_since_ns=self.watching_since_ns, project_changes=self.project_changes)
        job.worker.send(
            replace(
                orders,
                others_pending=len(self.scheduler.jobs) + len(self.scheduler.queue) > 1,
                followed_folders=None if self.followed_folders is None else tuple(self.followed_folders),
                session=self._id,
                earlier_requests=self._limits.draining.requests(),
                earlier_files=self._limits.draining.files(),
            )
        )
        self._current_run()
        for listener in self.listeners:
            listener.job_began(job)
        if job.worker.gone:  # before it had a job, so its end went unheeded
            self._deliver(job.worker, protocol.WorkerExited())
        self._events.refuse_name_clashes(job.request.path)
        self.announce()

    def _current_run(self) -> RunRecorder:
        if self._recorder is None:
            self._recorder = RunRecorder(self.state, self.settings, self.history, recorded=self.records)
        return self._recorder

    def _deliver(self, worker: WorkerHandle, event: Event) -> None:
        self.post(lambda: self._handle(worker, event))

    def _handle(self, worker: WorkerHandle, event: Event) -> None:
        if job := self.scheduler.jobs.get(worker) or self._limits.draining.jobs.get(worker):
            job.heard()
            if self._events.handle(job, event):
                self.announce()
