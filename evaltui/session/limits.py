"""The limits that hold for all the suites of a run together: items in flight, model requests, and written files."""

import math
from collections import Counter, deque
from time import monotonic

from msgspec import Struct

from evaltui.core.settings import ITEMS_IN_FLIGHT, Settings
from evaltui.llm.budget import Budget
from evaltui.session.active_job import ActiveJob
from evaltui.session.draining import DrainingJobs
from evaltui.worker.protocol import Permit, PermitReturned, PermitWanted, SetSlots, SlotsWanted


class RunLimits:
    """All that a job may have to wait for."""

    def __init__(self, settings: Settings) -> None:
        self.files, self.judgements, self.draining = FileClaims(), JudgementTurns(), DrainingJobs()
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self.slots, self.calls = ItemSlots(settings.concurrency), CallLimits(settings)

    def forget_requests(self, job: ActiveJob) -> None:
        """Free what the model requests of a worker that is gone still held."""
        self.calls.forget(job)
        self.judgements.forget(job)


class _Share(Struct):
    asked: int  # at first
    wanted: int
    allowed: int = 0
    held: int = 0  # the most that the worker may be using, which exceeds `allowed` until its items finish
    number: int = 0


class ItemSlots:
    """Shares the run's items in flight evenly among the suites that want them."""

    def __init__(self, limit: int | None) -> None:
        self._limit = limit
        self._shares: dict[ActiveJob, _Share] = {}

    def note(self, job: ActiveJob, event: SlotsWanted) -> None:
        share = self._shares.setdefault(job, _Share(event.wanted, event.wanted))
        share.wanted = event.wanted
        if event.number == share.number:
            share.held = max(share.allowed, event.in_use)
        share.held = min(share.held, share.wanted)

    def forget(self, job: ActiveJob) -> None:
        self._shares.pop(job, None)

    def is_starved(self, job: ActiveJob) -> bool:
        return job in self._shares and not self._shares[job].held

    def share_out(self) -> None:
        total = self._limit or max([ITEMS_IN_FLIGHT, *(share.asked for share in self._shares.values())])
        free = total - sum(share.held for share in self._shares.values())
        takers = [(job, share) for job, share in self._shares.items() if not (job.over or job.waits_for_file)]
        for index, (job, share) in enumerate(sorted(takers, key=lambda pair: pair[1].wanted)):
            fair = min(share.wanted, math.ceil(total / (len(takers) - index)))
            total -= fair
            allowed = min(fair, share.held + max(free, 0))
            free -= max(allowed - share.held, 0)
            if allowed != min(share.allowed, share.wanted):
                share.allowed, share.held, share.number = allowed, max(allowed, share.held), share.number + 1
                job.may_be_calling = True
                job.worker.send(SetSlots(allowed, share.number))


class CallLimits:
    """Keeps to each provider's requests in flight and a minute, and to the caps on calls and cost."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._providers = settings, settings.providers
        self._waiting = {name: deque[tuple[ActiveJob, int]]() for name in settings.providers}
        self._in_flight = {name: Counter[ActiveJob]() for name in settings.providers}
        self._next_request = dict.fromkeys(settings.providers, 0.0)
        self.budget = Budget(settings)

    def end_run(self) -> None:
        self.budget = Budget(self._settings)

    def ask(self, job: ActiveJob, event: PermitWanted) -> None:
        if event.kind == "request":
            self._waiting[event.subject].append((job, event.id))
            return
        job.worker.send(Permit(event.id, self.budget.take_call(is_judge=event.kind == "judge_call")))

    def take_back(self, job: ActiveJob, event: PermitReturned) -> None:
        if event.kind == "request":
            self._in_flight[event.subject][job] -= 1
        elif event.kind in ("call", "judge_call"):
            self.budget.return_call(is_judge=event.kind == "judge_call")

    def forget(self, job: ActiveJob) -> None:
        for name, waiting in self._waiting.items():
            self._waiting[name] = deque(entry for entry in waiting if entry[0] is not job)
            del self._in_flight[name][job]

    def grant(self) -> float:
        """Let waiting requests go where the limits allow. Returns the seconds until the next one may."""
        soonest = math.inf
        for name, limits in self._providers.items():
            waiting, in_flight = self._waiting[name], self._in_flight[name]
            while waiting and in_flight.total() < (limits.max_in_flight or math.inf):
                if (early := self._next_request[name] - monotonic()) > 0:
                    soonest = min(soonest, early)
                    break
                job, permit_id = waiting.popleft()
                in_flight[job] += 1
                self._next_request[name] = monotonic() + 60 / (limits.requests_per_minute or math.inf)
                job.worker.send(Permit(permit_id))
        return soonest


class JudgementTurns:
    """Lets one suite at a time ask a judge the same question, so that the others find the reply in the cache."""

    def __init__(self) -> None:
        self._lines: dict[str, list[tuple[ActiveJob, int]]] = {}  # by the question's key; the first has the turn

    def ask(self, job: ActiveJob, event: PermitWanted) -> None:
        line = self._lines.setdefault(event.subject, [])
        line.append((job, event.id))
        if len(line) == 1:
            job.worker.send(Permit(event.id))

    def take_back(self, key: str) -> None:
        self._replace_line(key, self._lines[key][1:])

    def forget(self, job: ActiveJob) -> None:
        for key, line in list(self._lines.items()):
            self._replace_line(key, [entry for entry in line if entry[0] is not job])

    def _replace_line(self, key: str, line: list[tuple[ActiveJob, int]]) -> None:
        had_turn = self._lines.pop(key)[0]
        if line:
            self._lines[key] = line
            if line[0] != had_turn:
                line[0][0].worker.send(Permit(line[0][1]))


class FileClaims:
    """Gives a file to the first running suite that writes it, until that suite's worker has ended."""

    def __init__(self) -> None:
        self._owners: dict[str, ActiveJob] = {}
        self._waiting: list[tuple[ActiveJob, PermitWanted]] = []
        self._reads: dict[ActiveJob, set[str]] = {}
        self._logs: dict[ActiveJob, set[str]] = {}
        self._logs_of_ended: dict[ActiveJob, set[str]] = {}  # those of the jobs that have ended while it ran

    def ask(self, job: ActiveJob, event: PermitWanted) -> list[ActiveJob]:
        """Grant or queue a claim. Returns the jobs that have read the file while another may change it."""
        owner = job if job.over else self._owners.setdefault(event.subject, job)  # a cleanup must not be held up
        if owner is job:
            job.worker.send(Permit(event.id))
        else:
            self._waiting.append((job, event))
            job.waits_for_file = True
        readers = [other for other, paths in self._reads.items() if event.subject in paths and other is not owner]
        return [] if job.over else readers

    def note_reads(self, job: ActiveJob, paths: set[str]) -> bool:
        """Record files that a job has read. True if another running job writes one of them."""
        self._reads.setdefault(job, set()).update(paths)
        logs = [self._logs_of_ended.get(job, set()), *(logs for other, logs in self._logs.items() if other is not job)]
        return any(self._owners.get(path, job) is not job for path in paths) or not all(map(paths.isdisjoint, logs))

    def note_log(self, job: ActiveJob, path: str) -> list[ActiveJob]:
        """Record a log that a job writes. Returns the other jobs that have read it."""
        self._logs.setdefault(job, set()).add(path)
        return [other for other, paths in self._reads.items() if path in paths and other is not job]

    def forget(self, job: ActiveJob) -> list[ActiveJob]:
        """Pass a job's files on to those who wait for them. Returns what `ask` does."""
        self._owners = {path: owner for path, owner in self._owners.items() if owner is not job}
        self._reads.pop(job, None)
        self._logs_of_ended.pop(job, None)
        for other in self._reads if (logs := self._logs.pop(job, set())) else ():
            self._logs_of_ended.setdefault(other, set()).update(logs)
        waiting, self._waiting = [entry for entry in self._waiting if entry[0] is not job], []
        for waiter, _ in waiting:
            waiter.waits_for_file = False
        return [reader for waiter, event in waiting for reader in self.ask(waiter, event)]
