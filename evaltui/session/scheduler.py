"""Decides which queued request starts next, and on which worker."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from evaltui.core.settings import JOBS, Settings
from evaltui.session.active_job import ActiveJob
from evaltui.session.pool import WorkerPool
from evaltui.session.worker_handle import WorkerHandle
from evaltui.worker.protocol import RunRequest


class Scheduler:
    def __init__(self, settings: Settings, pool: WorkerPool) -> None:
        self.pool = pool
        self.configure(settings)
        self.queue: list[RunRequest] = []
        self.jobs: dict[WorkerHandle, ActiveJob] = {}
        self.runs_alone: set[tuple[str, str | None]] = set()  # suites that were found to need it, by file and name
        self.waits_for: dict[tuple[str, str | None], str] = {}  # the control of each variant that reads it
        self.keeps_last_file = False  # loaded, for requests that come one by one
        self.has_all_requests = False  # none will come but those that the queued ones lead to
        self._loaded: dict[str, WorkerHandle] = {}  # processes that have loaded a file, and fork for its suites
        self._unshared: set[str] = set()  # files that must be loaded once for each suite

    def configure(self, settings: Settings) -> None:
        self._timeout = settings.timeout
        self.max_jobs = min(settings.jobs or JOBS, settings.concurrency or settings.jobs or JOBS)

    def live_jobs(self, path: str | None = None) -> list[ActiveJob]:
        """The jobs whose result is still open, of one file or of all."""
        return [job for job in self.jobs.values() if not job.over and path in (None, job.request.path)]

    def is_pending(self, path: str, name: str) -> bool:
        """Whether a suite is queued or running."""
        requests = (*self.queue, *(job.request for job in self.live_jobs(path)))
        return any(request.path == path and request.suite in (None, name) for request in requests)

    def add(self, request: RunRequest, *, first: bool) -> None:
        """Queue a request, in place of those for the same suite that are queued or running."""
        self.unload(request.path)
        for job in self.live_jobs(request.path):
            if job.request.overlaps(request):
                request = request.merged_with(job.request if job.suite is None else _without_fresh_calls(job.request))
                job.stop(superseded=True)
        for job in self.jobs.values():
            if job.drain_until is not None and job.request.overlaps(request):
                job.extend_drain()
        for queued in [queued for queued in self.queue if queued.overlaps(request)]:
            request = request.merged_with(queued)
            self.queue.remove(queued)
        self.queue.insert(0 if first else len(self.queue), request)

    def remove(self, path: str, keep: list[str] | None = None) -> None:
        """Take a file's requests out of the queue: all, or those for suites that are not in `keep`."""
        self.queue = [
            request for request in self.queue if request.path != path or (keep and request.suite in (None, *keep))
        ]

    def note_load(self, job: ActiveJob, *, shared: bool) -> None:
        """If the job's process can be `shared`, keep it to fork for the file's suites, in place of the job."""
        path = job.request.path
        self.unload(path)
        if shared:
            self._unshared.discard(path)
            self._loaded[path] = job.worker
            del self.jobs[job.worker]
        else:
            self._unshared.add(path)

    def unload(self, path: str) -> None:
        if loaded := self._loaded.pop(path, None):
            loaded.retire()

    def start_jobs(self) -> Iterator[ActiveJob]:
        """Start what may start now. The caller sends each job's worker its orders."""
        while started := self._start_one():
            yield started
        wanted = {request.path for request in self.queue} | {job.request.path for job in self.jobs.values()}
        if wanted or not self.keeps_last_file:
            for path in self._loaded.keys() - wanted:
                self.unload(path)

    def close(self) -> None:
        for worker in (*self.jobs, *self._loaded.values()):
            worker.kill()

    def _start_one(self) -> ActiveJob | None:
        if len(self.jobs) >= self.max_jobs or any(job.alone for job in self.jobs.values()):
            return None
        for index, queued in enumerate(self.queue):
            request = replace(queued, alone=True) if (queued.path, queued.suite) in self.runs_alone else queued
            if self._must_wait(request):
                continue
            if (loaded := self._loaded.get(request.path)) and (loaded.gone or request.suite is None):
                self.unload(request.path)
                loaded = None
            is_last = self.has_all_requests and len(self.queue) == 1 and not request.follows
            worker = self._share(request.path) if loaded else self.pool.take(request.path, is_last=is_last)
            if worker is None:
                return None
            del self.queue[index]
            job = ActiveJob(request, worker, self._timeout)
            job.name = request.suite if loaded else None
            for other in self.jobs.values():
                other.ran_beside_others = job.ran_beside_others = True
            self.jobs[worker] = job
            return job
        return None

    def _must_wait(self, request: RunRequest) -> bool:
        """Whether a request must wait: for its own last run to end, or for a load of its file that it may share.

        A variant that reads its control waits for that too.
        """
        if (control := self.waits_for.get((request.path, request.suite))) and self.is_pending(request.path, control):
            return True
        for job in self.jobs.values():
            is_loading_it = job.request.path == request.path and job.name is None and not job.over
            if request.alone or job.request.overlaps(request) or (is_loading_it and request.path not in self._unshared):
                return True
        return False

    def _share(self, path: str) -> WorkerHandle:
        """A fork of the process that loaded the file, or the process itself if no other suite needs it."""
        loaded = self._loaded[path]
        if loaded.forks or self.keeps_last_file or sum(request.path == path for request in self.queue) > 1:
            return loaded.fork()
        return self._loaded.pop(path)


def _without_fresh_calls(request: RunRequest) -> RunRequest:
    """Clear a started request's fresh-call flags. It has set its stored outputs aside, so no successor needs them."""
    return replace(request, reuse="valid", fresh_items=(), fresh_judge=False)
