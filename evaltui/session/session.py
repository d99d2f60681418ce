"""The parent's core: it has workers run suites, several at once, and folds their events into one `RunState`."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from msgspec.structs import replace

from evaltui.core import secrets
from evaltui.core.errors import UsageError
from evaltui.core.locations import display_path
from evaltui.core.settings import Settings
from evaltui.results.events import Event, Progressed
from evaltui.results.records import ErrorDetail, RunInfo, Selection, SuiteEnd
from evaltui.results.run_state import RunState
from evaltui.results.suite_state import SuiteState
from evaltui.session.active_job import ActiveJob
from evaltui.session.controls import Controls
from evaltui.session.draining import DrainingJobs
from evaltui.session.launch import Connection
from evaltui.session.limits import CallLimits, FileClaims, ItemSlots
from evaltui.session.pool import WorkerPool
from evaltui.session.registry import SuiteRegistry
from evaltui.session.run_recorder import RunRecorder
from evaltui.session.scheduler import Scheduler
from evaltui.session.worker_handle import WorkerHandle
from evaltui.store.database import checkpoint_all
from evaltui.store.history import History
from evaltui.worker import protocol
from evaltui.worker.protocol import RunRequest

if TYPE_CHECKING:
    from evaltui.replay.record_file import RecordFile
    from evaltui.replay.record_writer import RecordWriter


_MAX_RESTARTS = 5
_LONGEST_WAIT = 0.25  # an endless wait can sleep through Ctrl-C
_UNSTEADY_NAMES = SuiteEnd(
    error="this file's suites changed between two loads. It is loaded once for each suite, so keep their names fixed.",
    error_detail=ErrorDetail("suite"),
)
_NOT_HEARD = SuiteEnd(error="the worker's messages about it could not be read.", error_detail=ErrorDetail("suite"))


class Listener:
    """Hears of a session's progress, on the session's thread and under its lock."""

    def changed(self) -> None: ...
    def job_began(self, job: ActiveJob) -> None: ...
    def suites_renamed(self, path: str) -> None: ...
    def observed(self, job: ActiveJob, event: protocol.Observed) -> None: ...
    def job_ended(self, job: ActiveJob) -> None: ...
    def wrote_late(self, paths: tuple[str, ...]) -> None: ...
    def run_ended(self, ran: list[SuiteState]) -> None: ...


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
        self.records = not settings.dry_run  # whether runs go into the history
        self.holds_run = False  # keeps one run open over requests that come one by one
        self.watching_since_ns = 0
        self.project_changes: dict[str, int] | None = None  # a watch keeps both, for its workers
        self._watching = watching
        self._inbox: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._recorder: RunRecorder | None = None
        self._slots, self._calls, self._files = ItemSlots(settings.concurrency), CallLimits(settings), FileClaims()
        self._id = os.urandom(8).hex()
        self._draining = DrainingJobs()
        self.record_writer: RecordWriter | None = None
        if settings.record and self.records:
            from evaltui.replay.record_writer import RecordWriter

            is_partial = bool(settings.filter or settings.sample or settings.repeat)
            self.record_writer = RecordWriter(settings.record, is_partial=is_partial)
        self.record_problem: str | None = None
        self._replay_file: RecordFile | None = None
        if settings.replay:
            from evaltui.replay.record_file import RecordFile

            self._replay_file = RecordFile(settings.replay)
        if settings.replay and first_worker and first_worker.process:  # it has started without the placeholder keys
            first_worker.process.kill()
            first_worker = None
        self.pool = WorkerPool(self._completed(environment), self._deliver, first_worker)
        self.scheduler = Scheduler(settings, self.pool)
        self.controls = Controls(settings, self.registry, self.scheduler)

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
                    for job in (*self.scheduler.jobs.values(), *self._draining.jobs.values()):
                        job.check_signs_of_life()
                wait = min(self._calls.grant(), _LONGEST_WAIT)
                self._advance()
                if until():
                    return

    @property
    def idle(self) -> bool:
        return not (
            self.scheduler.jobs or self.scheduler.queue or any(job.awaited for job in self._draining.jobs.values())
        )

    def close(self) -> None:
        self._kill_workers()
        self.pool.close()
        self.history.close()
        checkpoint_all(self.root)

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
        for job in (*self.scheduler.jobs.values(), *self._draining.jobs.values()):
            if job.drains and not drain:
                job.end_drain()
        for job in jobs:
            job.stop(drain=drain)
            if job.suite is not None:
                self._current_run().end_suite(job.suite, SuiteEnd(cut_short=reason))
        for request in undone:
            if not self.registry.states(request.path, request.suite):
                self._add_unrun(request.path, request.suite, SuiteEnd(cut_short=reason), request.trigger)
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
        self.pool.restart(self._completed(environment))

    def change_settings(self, settings: Settings) -> None:
        """Go on with other settings. The session must be idle."""
        self.settings, self._slots, self._calls = settings, ItemSlots(settings.concurrency), CallLimits(settings)
        self.state.info = replace(self.state.info, strict=settings.strict)
        self.scheduler.configure(settings)

    def _completed(self, environment: dict[str, str]) -> dict[str, str]:
        """Note the environment's secrets, and under `--replay` add placeholders for its missing keys."""
        if self._replay_file is not None:
            environment = environment | self._replay_file.placeholder_keys(environment)
        secrets.register_environment(environment)
        return environment

    def _kill_workers(self) -> None:
        self.scheduler.close()
        for worker in self._draining.jobs:
            worker.kill()

    def end_run(self) -> None:
        ended, self._recorder = self._recorder, None
        if ended is not None:
            if self._watching:  # any other session is one run, with what its files call as they are listed
                self._calls.end_run()
            self._save_recordings(ended.ran)
            ended.stop_clock()
            self.announce()
            for listener in self.listeners:
                listener.run_ended([suite for suite in self.state.suites if suite in ended.ran])
            ended.save()

    def _save_recordings(self, ran: list[SuiteState]) -> None:
        if self.record_writer is not None:
            names = {path: self.registry.names(path) for path, _ in self.registry}
            try:
                self.record_writer.save(
                    [pair for pair in self.registry if pair[1] in ran], names, self.pool.environment
                )
            except UsageError as error:
                self.record_problem = str(error)
                self.state.warn(str(error))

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
        self._slots.share_out()
        jobs = list(scheduler.jobs.values())
        if jobs and all(job.waits_for_file or self._slots.is_starved(job) for job in jobs):
            self._restart_alone([job for job in jobs if job.waits_for_file][-1:])  # they wait for each other
        if not (scheduler.queue or self.holds_run) and all(job.settled for job in jobs):
            self.end_run()
        if self._watching and self.idle:
            self.pool.prepare()

    def _begin(self, job: ActiveJob) -> None:
        has_company = self.scheduler.max_jobs > 1 and not job.alone
        orders = protocol.Job(job.request, self.settings, self.root, self._watching, has_company)
        orders = replace(orders, watching_since_ns=self.watching_since_ns, project_changes=self.project_changes)
        job.worker.send(
            replace(
                orders,
                session=self._id,
                earlier_requests=self._draining.requests(),
                earlier_files=self._draining.files(),
            )
        )
        self._current_run()
        for listener in self.listeners:
            listener.job_began(job)
        if job.worker.gone:  # before it had a job, so its end went unheeded
            self._deliver(job.worker, protocol.WorkerExited())
        self._refuse_name_clashes(job.request.path)
        self.announce()

    def _current_run(self) -> RunRecorder:
        if self._recorder is None:
            self._recorder = RunRecorder(self.state, self.settings, self.history, recorded=self.records)
        return self._recorder

    def _deliver(self, worker: WorkerHandle, event: Event) -> None:
        self.post(lambda: self._handle(worker, event))

    def _handle(self, worker: WorkerHandle, event: Event) -> None:
        if (job := self.scheduler.jobs.get(worker) or self._draining.jobs.get(worker)) is None:
            return
        job.heard()
        if not self._handle_model_call(job, event):
            (self._handle_draining if worker in self._draining.jobs else self._handle_scheduled)(job, event)

    def _handle_model_call(self, job: ActiveJob, event: Event) -> bool:
        """Handle an event about a model request. Returns False for any other."""
        match event:
            case protocol.PermitWanted(kind="earlier_request" | "earlier_file"):
                self._draining.wait(job, event)
            case protocol.PermitWanted(kind="call_at_load"):
                job.may_be_calling = True
                job.worker.send(protocol.Permit(event.id))
            case protocol.PermitWanted() if event.kind != "file":
                self._calls.ask(job, event)
            case protocol.PermitReturned():
                self._calls.take_back(job, event)
            case protocol.Spent():
                self._calls.budget.spend(event.model, event.dollars)
            case protocol.RequestsEnded():
                self._draining.end_requests(job, event.names)
            case protocol.Recorded() if self.record_writer is not None and not job.over:
                self.record_writer.add_encoded(event.recording)
            case _:
                return False
        return True

    def _handle_draining(self, job: ActiveJob, event: Event) -> None:
        match event:
            case protocol.PermitWanted():  # for a file, and a cleanup must not be held up
                job.worker.send(protocol.Permit(event.id))
            case protocol.Observed() if event.written:
                for listener in self.listeners:
                    listener.wrote_late(event.written)
            case protocol.WorkerExited():
                self._draining.forget(job)
                self._calls.forget(job)

    def _handle_scheduled(self, job: ActiveJob, event: Event) -> None:
        match event:
            case protocol.Draining(exclusive=False) if event.requests and job.drain_until and self._watching:
                job.drain_until = None
                self._draining.add(job, event)
                self._release(job)
                self.announce()
            case protocol.PermitWanted(kind="file"):
                self._restart_alone(self._files.ask(job, event))
            case protocol.Observed():
                self._observed(job, event)
            case protocol.Warned():
                self.state.warn(event.message)
                self.announce()
            case protocol.WorkerExited():
                self._calls.forget(job)
                self._release(job)
                self.announce()
            case _ if not job.over:
                self._apply(job, event)
                self.announce()

    def _apply(self, job: ActiveJob, event: Event) -> None:
        match event:
            case protocol.FileLoaded():
                self._file_loaded(job, event)
            case protocol.SlotsWanted():
                self._slots_wanted(job, event)
            case protocol.SuiteStarted():
                self._suite_started(job, event)
            case Progressed() if job.suite is not None:
                self._current_run().apply(job.suite, event)
            case protocol.ControlWanted():
                self.controls.answer(job, event)
            case protocol.SuiteEnded():
                self._suite_ended(job, event)
            case protocol.RestartNeeded():
                self._restart(job, event)

    def _observed(self, job: ActiveJob, event: protocol.Observed) -> None:
        if self._files.note_reads(job, {path for (kind, path), _ in event.dependencies if kind == "file"}):
            self._restart_alone([job])
        for listener in self.listeners:
            listener.observed(job, event)

    def _file_loaded(self, job: ActiveJob, event: protocol.FileLoaded) -> None:
        request, names = job.request, list(event.suite_lines)
        path, known = request.path, self.registry.names(request.path)
        if request.follows and set(known) != set(names):
            job.name = request.suite
            self._refuse(job, _UNSTEADY_NAMES)
            return
        # An edit between two loads also changes the names, and the run that it prompts takes up what was refused.
        refused = {suite.name for suite in self.registry.states(path, None) if suite.ending is _UNSTEADY_NAMES}
        self.registry.set_names(path, event.suite_lines)
        self.scheduler.remove(path, keep=names)
        self.scheduler.note_load(job, shared=event.shared)
        self.controls.note_load(path, event)
        new = {name for name in names if name not in known or (name in refused and not request.follows)}
        to_run = [name for name in names if request.suite in (None, name) or name in new]
        if not event.shared:
            job.name = request.suite or names[0]
            job.request = replace(request, suite=job.name)
        if not request.list_only:
            self.scheduler.queue[:0] = [
                replace(request, suite=name, follows=True) for name in to_run if name != job.name
            ]
        self._refuse_name_clashes(path)
        for listener in self.listeners:
            if event.shared:
                listener.job_ended(job)
            if known != names:
                listener.suites_renamed(path)

    def _refuse_name_clashes(self, path: str) -> None:
        """Turn away the suites that have the name of one in an earlier file, where `path` is either of the two."""
        for other, name, ending in self.registry.clashes(path):
            jobs = [job for job in self.scheduler.live_jobs(other) if job.name == name and not job.request.list_only]
            for job in jobs:
                self._refuse(job, ending)
            if not jobs and any(suite.started for suite in self.registry.states(other, name)):
                self._add_unrun(other, name, ending, None)

    def _refuse(self, job: ActiveJob, ending: SuiteEnd) -> None:
        job.stop(superseded=job.suite is not None)
        self._add_unrun(job.request.path, job.name, ending, job.request.trigger)

    def _slots_wanted(self, job: ActiveJob, event: protocol.SlotsWanted) -> None:
        if event.alone and job.had_company:  # the others' imports, too, may have changed what it relies on
            self._restart_alone([job])
        else:
            job.alone |= event.alone
            self._slots.note(job, event)

    def _suite_started(self, job: ActiveJob, event: protocol.SuiteStarted) -> None:
        assert job.name is not None
        suite = job.suite = SuiteState(event.plan, is_shard=self.settings.shard is not None)
        suite.trigger, suite.target_note = job.request.trigger, event.target_note
        self.registry.put(job.request.path, job.name, suite)
        if self.record_writer is not None:
            self.record_writer.begin_suite(job.request.path, job.name)
        self._current_run().begin_suite(suite)
        self._rescore_readers()

    def _rescore_readers(self) -> None:
        for request in self.controls.outdated_readers():
            self.scheduler.add(request, first=False)

    def _suite_ended(self, job: ActiveJob, event: protocol.SuiteEnded) -> None:
        job.finish(reported=True)
        request = job.request
        if event.preload_plan is not None:
            self.pool.learn(request.path, event.preload_plan)
        if job.suite is not None:
            job.suite.target_note = event.target_note
            self._current_run().end_suite(job.suite, event.ending)
        elif event.ending.error is not None:
            self._add_unrun(request.path, job.name, event.ending, request.trigger)
        elif not request.list_only and job.name in (None, *self.registry.names(request.path)):  # it must not vanish
            self._add_unrun(request.path, job.name, _NOT_HEARD, request.trigger)

    def _add_unrun(self, path: str, name: str | None, ending: SuiteEnd, trigger: str | None) -> None:
        if name is None:  # all of the file's suites fail alike
            self.scheduler.remove(path)
            for job in self.scheduler.live_jobs(path):
                job.stop(superseded=True)
        for suite in self.registry.put_unrun(path, name, ending, trigger):
            self._current_run().begin_suite(suite)
            self._current_run().end_suite(suite, ending)
        if ending.error is not None:
            self._rescore_readers()

    def _restart(self, job: ActiveJob, event: protocol.RestartNeeded) -> None:
        request = job.request
        if request.restarts >= _MAX_RESTARTS:
            job.fail("a file that this suite reads keeps changing while it loads")
            return
        if event.cause == "unproven":
            self.scheduler.queue.insert(0, replace(job.remainder(), rescore_obstacle=event.rescore_obstacle))
            job.stop(superseded=True)
            return
        job.finish(reported=False)
        if event.cause == "preloads":
            self.pool.preload_less(request.path, job.worker)
        self.scheduler.unload(request.path)
        alone = request.alone or event.cause == "company"
        follows = request.follows and event.cause != "edit"
        self.scheduler.queue.insert(0, replace(request, restarts=request.restarts + 1, alone=alone, follows=follows))

    def _restart_alone(self, jobs: list[ActiveJob]) -> None:
        """Stop jobs that cannot run beside others, and queue what they leave undone."""
        for job in reversed([job for job in dict.fromkeys(jobs) if not job.over]):
            self.scheduler.runs_alone.add((job.request.path, job.request.suite))
            self.scheduler.queue.insert(0, job.remainder())
            job.stop(superseded=True)

    def _release(self, job: ActiveJob) -> None:
        """Make way for other jobs. The worker is gone, or only waits for its last model requests."""
        del self.scheduler.jobs[job.worker]
        if not job.over:
            job.finish(reported=False)
            ending = job.crash()
            if job.suite is not None:
                self._current_run().end_suite(job.suite, ending)
            else:
                self._add_unrun(job.request.path, job.name, ending, job.request.trigger)
        elif job.superseded and job.suite is not None:
            self._current_run().drop_suite(job.suite)
        self._slots.forget(job)
        self._restart_alone(self._files.forget(job))
        for listener in self.listeners:
            listener.job_ended(job)
