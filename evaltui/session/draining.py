"""Keeps the workers that a save has replaced until their requests in flight are stored, so that none is sent again."""

from evaltui.session.active_job import ActiveJob
from evaltui.session.worker_handle import WorkerHandle
from evaltui.worker.protocol import Draining, Permit, PermitWanted


class DrainingJobs:
    def __init__(self) -> None:
        self.jobs: dict[WorkerHandle, ActiveJob] = {}  # that the scheduler has let go of
        self._requests: dict[ActiveJob, dict[str, float]] = {}  # their names and start times
        self._files: dict[ActiveJob, list[str]] = {}
        self._waiting: list[tuple[ActiveJob, PermitWanted]] = []

    def requests(self) -> dict[str, float]:
        return {name: started for requests in self._requests.values() for name, started in requests.items()}

    def files(self) -> tuple[str, ...]:
        return tuple(path for paths in self._files.values() for path in paths)

    def add(self, job: ActiveJob, event: Draining) -> None:
        self.jobs[job.worker], self._requests[job], self._files[job] = job, dict(event.requests), event.written

    def wait(self, job: ActiveJob, event: PermitWanted) -> None:
        """Answer a successor once the request that it names has ended, or the worker that wrote the file."""
        for writer, paths in self._files.items():
            if event.subject in paths:
                writer.extend_drain()  # it now holds the successor up, so its time is limited
        self._waiting.append((job, event))
        self._answer()

    def end_requests(self, job: ActiveJob, names: list[str]) -> None:
        for name in names:
            self._requests.get(job, {}).pop(name, None)
        self._answer()

    def forget(self, job: ActiveJob) -> None:
        del self.jobs[job.worker], self._requests[job], self._files[job]
        self._answer()

    def _answer(self) -> None:
        pending, waiting, self._waiting = {*self.requests(), *self.files()}, self._waiting, []
        for job, event in waiting:
            if event.subject in pending:
                self._waiting.append((job, event))
            else:
                job.worker.send(Permit(event.id))
