"""Keeps the workers that a save has replaced until their requests in flight are stored, so that none is sent again."""

from evaltui.session.active_job import ActiveJob
from evaltui.session.worker_handle import WorkerHandle
from evaltui.worker.protocol import Permit, PermitWanted


class DrainingJobs:
    def __init__(self) -> None:
        self.jobs: dict[WorkerHandle, ActiveJob] = {}  # that the scheduler has let go of
        self._requests: dict[ActiveJob, dict[str, float]] = {}  # their names and start times
        self._waiting: list[tuple[ActiveJob, PermitWanted]] = []

    def requests(self) -> dict[str, float]:
        return {name: started for requests in self._requests.values() for name, started in requests.items()}

    def add(self, job: ActiveJob, requests: dict[str, float]) -> None:
        self.jobs[job.worker], self._requests[job] = job, dict(requests)

    def await_request(self, job: ActiveJob, event: PermitWanted) -> None:
        """Answer a successor once the request that it names has ended."""
        self._waiting.append((job, event))
        self._answer()

    def end_requests(self, job: ActiveJob, names: list[str]) -> None:
        for name in names:
            self._requests.get(job, {}).pop(name, None)
        self._answer()

    def forget(self, job: ActiveJob) -> None:
        del self.jobs[job.worker], self._requests[job]
        self._answer()

    def _answer(self) -> None:
        in_flight, waiting, self._waiting = self.requests(), self._waiting, []
        for job, event in waiting:
            if event.subject in in_flight:
                self._waiting.append((job, event))
            else:
                job.worker.send(Permit(event.id))
