"""Acts on what a worker tells the parent about its job."""

from collections.abc import Callable

from msgspec.structs import replace

from evaltui.core import secrets
from evaltui.results.events import Event, Progressed
from evaltui.results.records import ErrorDetail, SuiteEnd
from evaltui.results.run_state import RunState
from evaltui.results.suite_state import SuiteState
from evaltui.session.active_job import ActiveJob
from evaltui.session.controls import Controls
from evaltui.session.limits import RunLimits
from evaltui.session.listener import Listener
from evaltui.session.recording_files import RecordingFiles
from evaltui.session.registry import SuiteRegistry
from evaltui.session.run_recorder import RunRecorder
from evaltui.session.scheduler import Scheduler
from evaltui.worker import protocol

_MAX_RESTARTS = 5
_UNSTEADY_NAMES = SuiteEnd(
    error="this file's suites changed between two loads. It is loaded once for each suite, so keep their names fixed.",
    error_detail=ErrorDetail("suite"),
)
_NOT_HEARD = SuiteEnd(error="the worker's messages about it could not be read.", error_detail=ErrorDetail("suite"))


class JobEvents:
    def __init__(
        self,
        state: RunState,
        registry: SuiteRegistry,
        scheduler: Scheduler,
        controls: Controls,
        limits: RunLimits,
        recording_files: RecordingFiles,
        listeners: list[Listener],
        current_run: Callable[[], RunRecorder],
        *,
        watching: bool,
    ) -> None:
        self._state, self._registry, self._scheduler, self._controls = state, registry, scheduler, controls
        self._limits, self._recording_files, self._listeners = limits, recording_files, listeners
        self._current_run, self._watching = current_run, watching

    def handle(self, job: ActiveJob, event: Event) -> bool:
        """Act on an event. Returns whether displays may have something new to show."""
        if isinstance(event, protocol.SecretFound):
            secrets.register_as_given(bytes(event.encoded).decode())
            return False
        if self._handle_model_call(job, event):
            return False
        if job.worker in self._limits.draining.jobs:
            self._handle_draining(job, event)
            return False
        return self._handle_scheduled(job, event)

    def _handle_model_call(self, job: ActiveJob, event: Event) -> bool:
        """Handle an event about a model request. Returns False for any other."""
        match event:
            case protocol.PermitWanted(kind="earlier_request" | "earlier_file"):
                self._limits.draining.wait(job, event)
            case protocol.PermitWanted(kind="call_at_load"):
                job.may_be_calling = True
                job.worker.send(protocol.Permit(event.id))
            case protocol.PermitWanted(kind="judgement"):
                self._limits.judgements.ask(job, event)
            case protocol.PermitReturned(kind="judgement"):
                self._limits.judgements.take_back(event.subject)
            case protocol.PermitWanted() if event.kind != "file":
                self._limits.calls.ask(job, event)
            case protocol.PermitReturned():
                self._limits.calls.take_back(job, event)
            case protocol.Spent():
                self._limits.calls.budget.spend(event.model, event.dollars)
            case protocol.RequestsEnded():
                self._limits.draining.end_requests(job, event.names)
            case protocol.Recorded() if not job.over:
                self._recording_files.add(event.recording)
            case _:
                return False
        return True

    def _handle_draining(self, job: ActiveJob, event: Event) -> None:
        match event:
            case protocol.PermitWanted():  # for a file, and a cleanup must not be held up
                job.worker.send(protocol.Permit(event.id))
            case protocol.Observed() if event.written:
                for listener in self._listeners:
                    listener.wrote_late(event.written)
            case protocol.WorkerExited():
                self._limits.draining.forget(job)
                self._limits.forget_requests(job)

    def _handle_scheduled(self, job: ActiveJob, event: Event) -> bool:
        match event:
            case protocol.Draining(exclusive=False) if event.requests and job.drain_until and self._watching:
                job.drain_until = None
                self._limits.draining.add(job, event)
                self._release(job)
            case protocol.PermitWanted(kind="file"):
                self.restart_alone(self._limits.files.ask(job, event))
                return False
            case protocol.Observed():
                self._observed(job, event)
                return False
            case protocol.LogOpened():
                self.restart_alone(self._limits.files.note_log(job, event.path))
                return False
            case protocol.Warned():
                self._state.warn(event.message)
            case protocol.WorkerExited():
                self._limits.forget_requests(job)
                self._release(job)
            case _ if not job.over:
                self._apply(job, event)
            case _:
                return False
        return True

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
                self._controls.answer(job, event)
            case protocol.SuiteEnded():
                self._suite_ended(job, event)
            case protocol.RestartNeeded():
                self._restart(job, event)

    def _observed(self, job: ActiveJob, event: protocol.Observed) -> None:
        if self._limits.files.note_reads(job, {path for (kind, path), _ in event.dependencies if kind == "file"}):
            self.restart_alone([job])
        for listener in self._listeners:
            listener.observed(job, event)

    def _file_loaded(self, job: ActiveJob, event: protocol.FileLoaded) -> None:
        request, names = job.request, list(event.suite_lines)
        path, known = request.path, self._registry.names(request.path)
        if request.follows and set(known) != set(names):
            job.name = request.suite
            self._refuse(job, _UNSTEADY_NAMES)
            return
        # An edit between two loads also changes the names, and the run that it prompts takes up what was refused.
        refused = {suite.name for suite in self._registry.states(path, None) if suite.ending is _UNSTEADY_NAMES}
        self._registry.set_names(path, event.suite_lines)
        self._scheduler.remove(path, keep=names)
        self._scheduler.note_load(job, shared=event.shared)
        self._controls.note_load(path, event)
        new = {name for name in names if name not in known or (name in refused and not request.follows)}
        to_run = [name for name in names if request.suite in (None, name) or name in new]
        if not event.shared:
            job.name = request.suite or names[0]
            job.request = replace(request, suite=job.name)
        if not request.list_only:
            self._scheduler.queue[:0] = [
                replace(request, suite=name, follows=True) for name in to_run if name != job.name
            ]
        self.refuse_name_clashes(path)
        for listener in self._listeners:
            if event.shared:
                listener.job_ended(job)
            if known != names:
                listener.suites_renamed(path)

    def refuse_name_clashes(self, path: str) -> None:
        """Turn away the suites that have the name of one in an earlier file, where `path` is either of the two."""
        for other, name, ending in self._registry.clashes(path):
            jobs = [job for job in self._scheduler.live_jobs(other) if job.name == name and not job.request.list_only]
            for job in jobs:
                self._refuse(job, ending)
            if not jobs and any(suite.started for suite in self._registry.states(other, name)):
                self.add_unrun(other, name, ending, None)

    def _refuse(self, job: ActiveJob, ending: SuiteEnd) -> None:
        job.stop(superseded=job.suite is not None)
        self.add_unrun(job.request.path, job.name, ending, job.request.trigger)

    def _slots_wanted(self, job: ActiveJob, event: protocol.SlotsWanted) -> None:
        if event.alone and job.ran_beside_others:  # the others' imports, too, may have changed what it relies on
            self.restart_alone([job])
        else:
            job.alone |= event.alone
            self._limits.slots.note(job, event)

    def _suite_started(self, job: ActiveJob, event: protocol.SuiteStarted) -> None:
        assert job.name is not None
        suite = job.suite = SuiteState(event.plan, is_shard=self._state.info.selection.shard is not None)
        suite.trigger, suite.target_note = job.request.trigger, event.target_note
        self._registry.put(job.request.path, job.name, suite)
        self._recording_files.begin_suite(job.request.path, job.name)
        self._current_run().begin_suite(suite)
        self._rescore_readers()

    def _rescore_readers(self) -> None:
        for request in self._controls.outdated_readers():
            self._scheduler.add(request, first=False)

    def _suite_ended(self, job: ActiveJob, event: protocol.SuiteEnded) -> None:
        job.finish(reported=True)
        request = job.request
        if event.preload_plan is not None:
            self._scheduler.pool.learn(request.path, event.preload_plan)
        if job.suite is not None:
            job.suite.target_note = event.target_note
            self._current_run().end_suite(job.suite, event.ending)
        elif event.ending.error is not None:
            self.add_unrun(request.path, job.name, event.ending, request.trigger)
        elif not request.list_only and job.name in (None, *self._registry.names(request.path)):  # it must not vanish
            self.add_unrun(request.path, job.name, _NOT_HEARD, request.trigger)

    def add_unrun(self, path: str, name: str | None, ending: SuiteEnd, trigger: str | None) -> None:
        if name is None:  # all of the file's suites fail alike
            self._scheduler.remove(path)
            for job in self._scheduler.live_jobs(path):
                job.stop(superseded=True)
        for suite in self._registry.put_unrun(path, name, ending, trigger):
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
            self._scheduler.queue.insert(0, replace(job.remainder(), rescore_obstacle=event.rescore_obstacle))
            job.stop(superseded=True)
            return
        job.finish(reported=False)
        if event.cause == "preloads":
            self._scheduler.pool.preload_less(request.path, job.worker)
        self._scheduler.unload(request.path)
        alone = request.alone or event.cause == "parallel"
        follows = request.follows and event.cause != "edit"
        self._scheduler.queue.insert(0, replace(request, restarts=request.restarts + 1, alone=alone, follows=follows))

    def restart_alone(self, jobs: list[ActiveJob]) -> None:
        """Stop jobs that cannot run beside others, and queue what they leave undone."""
        for job in reversed([job for job in dict.fromkeys(jobs) if not job.over]):
            self._scheduler.runs_alone.add((job.request.path, job.request.suite))
            self._scheduler.queue.insert(0, job.remainder())
            job.stop(superseded=True)

    def _release(self, job: ActiveJob) -> None:
        """Make way for other jobs. The worker is gone, or only waits for its last model requests."""
        del self._scheduler.jobs[job.worker]
        if not job.over:
            job.finish(reported=False)
            ending = job.crash()
            if job.suite is not None:
                self._current_run().end_suite(job.suite, ending)
            else:
                self.add_unrun(job.request.path, job.name, ending, job.request.trigger)
        elif job.superseded and job.suite is not None:
            self._current_run().drop_suite(job.suite)
        self._limits.slots.forget(job)
        self.restart_alone(self._limits.files.forget(job))
        for listener in self._listeners:
            listener.job_ended(job)
