"""Runs a control before the variants that read it, hands them its items, and scores them again when it reruns."""

from msgspec.structs import replace

from evaltui.core.settings import Settings
from evaltui.results.run_state import RunState
from evaltui.results.suite_state import SuiteState
from evaltui.session.active_job import ActiveJob
from evaltui.session.registry import SuiteRegistry
from evaltui.session.scheduler import Scheduler
from evaltui.worker.protocol import ControlItems, ControlWanted, FileLoaded, RunRequest

_PAGE_ITEMS = 200
Key = tuple[str, str | None]  # a file, and one of its suites


class Controls:
    def __init__(self, settings: Settings, registry: SuiteRegistry, scheduler: Scheduler) -> None:
        self._settings, self._registry, self._scheduler = settings, registry, scheduler
        self.baseline: RunState | None = None  # the control of the suites that have no variants
        self._found_late: set[Key] = set()  # readers whose code did not show it
        self._read: dict[Key, tuple[SuiteState, SuiteState | None]] = {}  # each reader, with the control that it got

    def note_load(self, path: str, event: FileLoaded) -> None:
        """Tell the scheduler which of a file's suites must wait for their control."""
        waits = self._scheduler.waits_for
        for key in [key for key in waits if key[0] == path]:
            del waits[key]
        for variant in event.variants:
            key = path, variant.suite_name
            if not variant.is_control and (variant.reads_control or key in self._found_late):
                waits[key] = variant.control_suite_name

    def answer(self, job: ActiveJob, event: ControlWanted) -> None:
        """Send a page of the control's items. If the control has yet to finish, the job starts again after it."""
        if job.suite is None:
            return
        path, variant = job.request.path, job.suite.plan.variant
        if variant is None:
            from evaltui.analysis.baselines import baseline_suite

            control = baseline_suite(self.baseline, job.suite) if self.baseline else None
        else:
            control = self._state(path, variant.control_suite_name)
            if control is None or self._scheduler.is_pending(path, variant.control_suite_name):
                self._found_late.add((path, job.name))
                self._scheduler.waits_for[path, job.name] = variant.control_suite_name
                self._scheduler.queue.append(job.remainder())
                job.stop(superseded=True)
                return
            self._read[path, job.name] = job.suite, control
        items, end = control.items if control else [], event.start + _PAGE_ITEMS
        page = tuple(replace(item, results={}, logs="") for item in items[event.start : end] if item)
        job.worker.send(ControlItems(page, end if end < len(items) else None, control.plan.target if control else None))

    def queue_missing(self) -> None:
        """Queue each control that a queued variant waits for and nobody asked for, as when pytest selects one test."""
        scheduler = self._scheduler
        for request in list(scheduler.queue) if scheduler.waits_for else ():
            control = scheduler.waits_for.get((request.path, request.suite))
            if control and not (self._state(request.path, control) or scheduler.is_pending(request.path, control)):
                scheduler.queue.insert(0, replace(request, suite=control, fresh_items=()))

    def outdated_readers(self) -> list[RunRequest]:
        """Mark as stale the variants whose control has run again. Returns the requests that score them again."""
        requests = []
        for (path, name), (reader, control) in list(self._read.items()):
            assert reader.plan.variant is not None and name is not None
            if self._state(path, name) is not reader:
                del self._read[path, name]
            elif self._state(path, reader.plan.variant.control_suite_name) is not control:
                del self._read[path, name]
                reader.stale = True
                if not any(queued.path == path and queued.suite in (None, name) for queued in self._scheduler.queue):
                    request = RunRequest(path=path, suite=name, reuse="valid", trigger="the control ran again")
                    requests.append(replace(request, reuse="any") if self._settings.rescore else request)
        return requests

    def _state(self, path: str, name: str) -> SuiteState | None:
        return next(iter(self._registry.states(path, name)), None)
