"""One suite's run, folded from its events. Every display and report reads this, and none computes a verdict."""

from __future__ import annotations

from typing import Literal

from evaltui.base.text import plural
from evaltui.results.events import ItemProgress, Progressed
from evaltui.results.records import NO_CALLS, Ending, ItemResult, JudgeCalls, Spending, SuitePlan, Verdict
from evaltui.results.tally import Tally

STALE = "its files have changed since it ran"
ItemStatus = Literal["passed", "low", "failed", "error"]


class SuiteState:
    def __init__(self, plan: SuitePlan, *, is_shard: bool = False) -> None:
        self.plan = plan
        self.is_shard = is_shard  # then thresholds and emptiness are left to the merge
        self.items: list[ItemResult | None] = [None] * (len(plan.case_ids) * plan.repeat)
        self.arrivals: list[int] = []  # indexes of finished items, so that a display can catch up
        self.active: dict[int, ItemProgress] = {}
        self.tallies = {info.id: Tally(info) for info in plan.scorers}
        self.spending = Spending()
        self.ending: Ending | None = None
        self.errors = 0  # items with any error
        self.reused = 0
        self.trigger: str | None = None  # why it ran, such as "agent.py changed"
        self.target_note: str | None = None  # why the target was called again
        self.stale = False  # its files have changed since
        self.previous: SuiteState | None = None  # the last run that went to its end
        self.history_id: int | None = None

    @property
    def name(self) -> str:
        return self.plan.name

    def apply(self, event: Progressed) -> None:
        for index, item in zip(event.indexes, event.items, strict=True):
            self.add(index, item)
        if event.active is not None:
            self.active = event.active
        if event.spending is not None:
            self.spending = event.spending

    def add(self, index: int, item: ItemResult) -> None:
        errored = item.error is not None
        for scorer_id, result in item.results.items():
            self.tallies[scorer_id].add(result)
            if result.error is not None:
                errored = True
        self.errors += errored
        self.reused += item.reused
        self.items[index] = item
        self.arrivals.append(index)

    def end(self, ending: Ending) -> None:
        self.active = {}
        self.ending = ending

    @property
    def running(self) -> bool:
        """While this holds, the verdict is provisional."""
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
        """False for the stand-in of a suite that did not load, or whose turn never came."""
        return self.plan.timeout > 0

    def finished_items(self) -> list[ItemResult]:
        return [item for item in self.items if item is not None]

    def case_id(self, index: int) -> str:
        return self.plan.case_ids[index // self.plan.repeat]

    def judge_calls(self, scorer_id: str | None = None) -> JudgeCalls:
        """Of one scorer, or of all."""
        calls = self.spending.judge_calls
        return sum(calls.values(), NO_CALLS) if scorer_id is None else calls.get(scorer_id, NO_CALLS)

    def status_of(self, item: ItemResult) -> ItemStatus:
        """An item is `failed` if it missed a gate, and `low` if it is outside a threshold, which decides nothing."""
        status: ItemStatus = "passed" if item.error is None else "error"
        for scorer_id, result in item.results.items():
            info = self.tallies[scorer_id].info
            missed = info.misses(result)
            if missed and info.role == "gate":
                return "failed"
            if result.error is not None or (
                info.role == "gate" and result.not_scorable and result.not_scorable.lacks_evidence
            ):
                status = "error"
            elif missed and status == "passed":
                status = "low"
        return status

    def missed(self) -> list[Tally]:
        """The gates, then the thresholds, that do not hold."""
        missed = [tally for tally in self.tallies.values() if tally.held is False]
        gates = [tally for tally in missed if tally.info.role == "gate"]
        return gates if self.is_shard else gates + [tally for tally in missed if tally.info.role != "gate"]

    def incomplete_reasons(self) -> list[str]:
        """Why the suite is incomplete. While it runs, only what later items cannot mend."""
        gaps = []
        if self.error is not None:
            gaps.append("the suite did not load" if not self.loaded else "the run broke off")
        elif self.ending is not None and (self.ending.cut_short or len(self.arrivals) < len(self.items)):
            cause = f": {self.ending.cut_short}" if self.ending.cut_short else ""
            gaps.append(f"cut short after {len(self.arrivals):,} of {plural(len(self.items), 'item')}{cause}")
        if self.stale:
            gaps.append(STALE)
        if self.errors > self.plan.max_errors:
            allowed = f" (max_errors is {self.plan.max_errors})" if self.plan.max_errors else ""
            gaps.append(f"{plural(self.errors, 'item')} had an error{allowed}")
        may_be_empty = self.running or self.is_shard or bool(gaps)
        for tally in self.tallies.values():
            info = tally.info
            if info.role == "gate" and tally.missing_evidence:
                gaps.append(f"gate {info.id} had no evidence on {plural(tally.missing_evidence, 'item')}")
            elif may_be_empty or tally.scored:
                continue
            elif info.role != "tracked":
                gaps.append(f"{info.role} {info.id} had nothing to score")
            elif info.on_step and tally.missing_evidence:
                gaps.append(f'{info.id} never saw a step named "{info.on_step}"')
        if self.items and not (may_be_empty or gaps or any(item and item.results for item in self.items)):
            gaps.append("nothing was scored")
        return gaps

    @property
    def complete(self) -> bool:
        return not self.running and not self.incomplete_reasons()

    @property
    def verdict(self) -> Verdict | None:
        if missed := self.missed():
            return "failed" if missed[0].info.role == "gate" else "scored"
        if self.is_shard or self.incomplete_reasons():
            return None
        return "passed" if any(tally.held for tally in self.tallies.values()) else None

    def reasons(self) -> list[str]:
        """What stands between this suite and `passed`, in words."""
        return [tally.explain_miss() for tally in self.missed()] + self.incomplete_reasons()
