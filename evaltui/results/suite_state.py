"""One suite's run, folded from its events. Every display and report reads this, and none computes a verdict."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

from evaltui.results.events import ItemProgress, Progressed
from evaltui.results.metric_tally import ItemMiss, MetricTally
from evaltui.results.plan_records import MetricInfo, SuitePlan
from evaltui.results.records import NO_CALLS, ItemResult, JudgeCalls, Spending, SuiteEnd, Verdict
from evaltui.results.tally import Tally
from evaltui.results.totals import Breakdown
from evaltui.results.verdict import Coverage, Figure, SuiteVerdict, decide

ItemStatus = Literal["passed", "low", "failed", "error"]


class SuiteState:
    def __init__(self, plan: SuitePlan, *, is_shard: bool = False) -> None:
        self.plan = plan
        self.is_shard = is_shard  # then thresholds and emptiness are left to the merge
        self.items: list[ItemResult | None] = [None] * (len(plan.case_ids) * plan.repeat)
        self.arrivals: list[int] = []  # indexes of finished items, so that a display can catch up
        self.active: dict[int, ItemProgress] = {}
        self.tallies = {info.id: Tally(info) for info in plan.scorers}
        self._sliced = [tally for tally in self.tallies.values() if tally.info.by is not None]
        self.breakdown = Breakdown(plan, self.items, self.arrivals)
        self._bounded_metrics = [tally for tally in self.metrics.values() if tally.info.bounds is not None]
        self.spending = Spending()
        self.ending: SuiteEnd | None = None
        self.errors = 0  # items with any error
        self.unproven = 0  # other items that gave a threshold no evidence
        self.reused = 0
        self.has_costs = False  # whether the cost of any item is known
        self.unseen_calls = False  # its target may have spent more than `spending` shows
        self.trigger: str | None = None  # why it ran, such as "agent.py changed"
        self.target_note: str | None = None  # why the target was called again
        self.carried_over = False  # a later run has begun, and did not run it again
        self.stale = False  # its files have changed since
        self.previous: SuiteState | None = None  # the last run that went to its end
        self.history_id: int | None = None

    @property
    def name(self) -> str:
        return self.plan.name

    @property
    def counts(self) -> bool:
        """Whether it counts towards the run's verdict. A variant does not if another is the one to ship."""
        return self.plan.variant is None or self.plan.variant.counts

    def apply(self, event: Progressed) -> None:
        for index, item in zip(event.indexes, event.items, strict=True):
            self.add(index, item)
        self.breakdown.catch_up()
        if event.active is not None:
            self.active = event.active
        if event.spending is not None:
            self.spending = event.spending

    def add(self, index: int, item: ItemResult) -> None:
        errored, unproven = item.error is not None, False
        for scorer_id, result in item.results.items():
            tally = self.tallies[scorer_id]
            tally.add(result)
            if result.error is not None:
                errored = True
            elif result.score is None and tally.info.role == "threshold" and tally.info.needs_evidence(result):
                unproven = True
        for tally in self._sliced:
            tally.add_to_slices(item)
        self.errors += errored
        self.unproven += unproven and not errored
        self.reused += item.reused
        if item.cost is not None:
            self.has_costs = True
        if item.unseen_calls and not item.reused:
            self.unseen_calls = True
        self.items[index] = item
        self.arrivals.append(index)

    def end(self, ending: SuiteEnd) -> None:
        self.active = {}
        self.ending = ending
        self.breakdown.computed = ending.metrics
        self.breakdown.catch_up()

    @property
    def metrics(self) -> Mapping[str, MetricTally]:
        return self.breakdown.metrics()

    def metric_values(self) -> dict[str, float]:
        """The metrics that have a value so far, by id."""
        return {key: value for key, tally in self.metrics.items() if (value := tally.value) is not None}

    @property
    def running(self) -> bool:
        """Whether the suite has yet to end, so that its verdict is provisional."""
        return self.ending is None

    @property
    def error(self) -> str | None:
        return self.ending.error if self.ending else None

    @property
    def error_cause(self) -> str | None:
        detail = self.ending.error_detail if self.ending else None
        return detail.cause if detail else None

    @property
    def loaded(self) -> bool:
        detail = self.ending and self.ending.error_detail
        return not (detail and detail.kind == "suite")

    @property
    def started(self) -> bool:
        """Whether the suite began to run. False if it did not load, or never left the queue."""
        return self.plan.timeout > 0

    @property
    def all_items_finished(self) -> bool:
        return len(self.arrivals) == len(self.items)

    def finished_items(self) -> list[ItemResult]:
        return [item for item in self.items if item is not None]

    def case_id(self, index: int) -> str:
        return self.plan.case_ids[index // self.plan.repeat]

    def judge_calls(self, scorer_id: str | None = None) -> JudgeCalls:
        """The judge calls of one scorer, or of all."""
        calls = self.spending.judge_calls
        return sum(calls.values(), NO_CALLS) if scorer_id is None else calls.get(scorer_id, NO_CALLS)

    def status_of(self, item: ItemResult) -> ItemStatus:
        """Give an item's status: `failed` if it missed a gate, and `low` if it is only outside a threshold."""
        status: ItemStatus = "passed" if item.error is None else "error"
        for scorer_id, result in item.results.items():
            info = self.tallies[scorer_id].info
            missed = info.misses(result)
            if missed and info.role == "gate":
                return "failed"
            if result.error is not None or info.needs_evidence(result):
                status = "error"
            elif missed and status == "passed":
                status = "low"
        for _, miss in self.metric_misses(item) if self._bounded_metrics and status != "error" else ():
            if miss.value is None:
                return "error"
            status = "low"
        return status

    def metric_misses(self, item: ItemResult) -> list[tuple[MetricInfo, ItemMiss]]:
        """The bounded metrics that an item counts against, or gives no evidence for."""
        return [(tally.info, miss) for tally in self._bounded_metrics if (miss := tally.miss(item))]

    @property
    def has_failing_items(self) -> bool:
        """Whether the status of some item may be other than `passed`, as the totals tell."""
        self.breakdown.metrics()
        bounded: list[Tally | MetricTally] = [*self.tallies.values(), *self._bounded_metrics]
        return bool(self.errors) or any(
            tally.misses or (tally.missing_evidence and tally.info.bounds) for tally in bounded
        )

    def coverage(self) -> Coverage:
        return Coverage(
            planned=len(self.items),
            finished=len(self.arrivals),
            ending=self.ending,
            errors=self.errors,
            unproven=self.unproven + self.breakdown.unproven(),
            max_errors=self.plan.max_errors,
            any_results=any(tally.scored or tally.skipped or tally.errors for tally in self.tallies.values())
            or bool(self.metric_values()),
            stale=self.stale,
            is_shard=self.is_shard,
        )

    def figures(self) -> list[Figure]:
        """The scorers' means, then the metrics."""
        return [*(tally.figure() for tally in self.tallies.values()), *map(self.breakdown.figure, self.metrics)]

    def decision(self) -> SuiteVerdict:
        return decide(self.figures(), self.coverage())

    @property
    def complete(self) -> bool:
        return self.decision().complete

    @property
    def verdict(self) -> Verdict | None:
        return self.decision().verdict

    def reasons(self) -> list[str]:
        """What stands between this suite and `passed`, in words."""
        return [reason.text for reason in self.decision().reasons]

    def incomplete_reasons(self) -> list[str]:
        """Why the suite is incomplete, in words. While it runs, only what later items cannot mend."""
        return [reason.text for reason in self.decision().reasons if not reason.is_miss]
