"""What changed between two runs, or two suites, with cases paired by id."""

import math
from collections.abc import Iterator

from msgspec import Struct

from evaltui.analysis.baselines import baseline_suite, is_unfinished, variants_named
from evaltui.analysis.eval_changes import EvalChange, case_changes, plan_changes, removals
from evaltui.analysis.former_ids import with_current_ids
from evaltui.analysis.item_changes import paired_items
from evaltui.analysis.metric_changes import MetricChange, metric_changes, uncompared_metrics
from evaltui.analysis.prompt_changes import PromptChange, prompt_changes
from evaltui.analysis.score_changes import ItemChange, ScorerChange, baseline_keys, score_changes
from evaltui.analysis.statistics import alpha_for_each
from evaltui.core.text import plural
from evaltui.results.run_state import RunState
from evaltui.results.suite_state import SuiteState


class TargetFigures(Struct, frozen=True):
    """Means for one target call, over the paired cases. None where nothing was measured."""

    latency_ms: float | None
    tokens: float | None
    cost: float | None = None


class SuiteComparison(Struct):
    name: str
    before_name: str
    partial: bool  # only some of the cases ran, so that a mean decides nothing
    paired_items: int
    scorers: list[ScorerChange]
    items: list[ItemChange]
    new_items: list[str]
    removed_items: list[str]
    new_scorers: list[str]
    removed_scorers: list[str]
    target_before: TargetFigures
    target_after: TargetFigures
    not_compared: list[str] = []  # each place where a regression could hide, in words
    eval_changes: list[EvalChange] = []
    prompt_changes: list[PromptChange] = []
    metrics: list[MetricChange] = []
    counts: bool = True  # towards the exit code, which a variant does not if another is the one to ship

    @property
    def eval_changed(self) -> bool:
        """Whether the two sides were measured differently."""
        return any(change.kind != "outputs" for change in self.eval_changes)

    @property
    def changed_outputs(self) -> int:
        """The number of cases whose output changed."""
        return sum(change.count or 0 for change in self.eval_changes if change.kind == "outputs")

    @property
    def regressed(self) -> bool:
        return any(scorer.regressed for scorer in self.scorers) or any(metric.regressed for metric in self.metrics)

    @property
    def regressions(self) -> list[ItemChange]:
        return [item for item in self.items if item.direction == "worse"]

    @property
    def improvements(self) -> list[ItemChange]:
        return [item for item in self.items if item.direction == "better"]

    def reasons(self, *, with_gates: bool = True) -> list[str]:
        """Each regression, then each place where one could hide, in words. A verdict names missed gates itself."""
        regressed = (scorer for scorer in self.scorers if scorer.regressed)
        reasons = [_regression_text(scorer) for scorer in regressed if with_gates or not scorer.newly_missed]
        for metric in self.metrics:
            if metric.regressed:
                reasons.append(f"{metric.id} regressed from {metric.before:,.4g} to {metric.after:,.4g}")
        return reasons + self.not_compared


def _regression_text(scorer: ScorerChange) -> str:
    if scorer.newly_missed:
        return f"gate {scorer.id} newly misses"
    if scorer.lost:
        return f"{scorer.id} regressed, and lost its score on {plural(scorer.lost, 'case')}"
    return f"{scorer.id} regressed by {abs(scorer.difference):.2g}, to {scorer.after:.2f}"


class RunComparison(Struct):
    suites: list[SuiteComparison]
    new_suites: list[str] = []
    removed_suites: list[str] = []
    baseline_commit: str | None = None
    not_compared: list[str] = []  # suites that may have been renamed, in words
    enforced: bool = False  # by --fail-on-regression, so that it counts towards the exit code

    @property
    def complete(self) -> bool:
        """Whether everything that is in both runs, even under another name, was compared."""
        return not (self.not_compared or any(suite.not_compared for suite in self.suites if suite.counts))

    @property
    def regressed(self) -> bool:
        return any(suite.regressed for suite in self.suites if suite.counts)

    @property
    def has_pairs(self) -> bool:
        """Whether any case has a score from the same scorer on both sides."""
        return any(suite.scorers or suite.metrics for suite in self.suites if suite.counts)

    def suite(self, name: str) -> SuiteComparison | None:
        return next((suite for suite in self.suites if suite.name == name), None)

    def reasons(self, *, with_gates: bool = True) -> list[str]:
        reasons = [
            f"{suite.name}: {text}" if len(self.suites) > 1 else text
            for suite in self.suites
            if suite.counts
            for text in suite.reasons(with_gates=with_gates)
        ]
        return reasons + self.not_compared


def compare_runs(before: RunState, after: RunState, *, enforced: bool = False) -> RunComparison:
    """Compare each suite with its counterpart. All the scorers of all suites share the allowance for false alarms."""
    filters = before.info.selection.narrows, after.info.selection.narrows
    loaded = [suite for suite in after.suites if suite.loaded]
    pairs = {suite: old for suite in loaded if (old := baseline_suite(before, suite)) and old.loaded}
    suites = [_compare(old, suite, *filters) for suite, old in pairs.items()]
    _mark_regressions(suites)
    for (suite, old), compared in zip(pairs.items(), suites, strict=True):
        if old.plan.variant and not suite.plan.variant and compared.changed_outputs:
            compared.not_compared += _better_variants(before, old, suite, filters)
    added = [suite for suite in loaded if suite not in pairs] if _lists_all_suites(before) else []
    # A suite that has gained variants is still there, even if its control runs apart, as under pytest.
    kept = {old.name for old in pairs.values()} | {suite.plan.variant.group for suite in loaded if suite.plan.variant}
    absent = [old for old in before.suites if old.loaded and old.name not in kept | before.from_older_runs]
    removed = absent if _lists_all_suites(after) else []
    renamed = [
        f"suite {suite.name} was not compared: the baseline has {former.name} instead"
        for suite in added
        if suite.counts and (former := next((old for old in removed if _may_be_renamed(old, suite)), None))
    ]
    new_names, removed_names = [suite.name for suite in added], [old.name for old in removed]
    return RunComparison(suites, new_names, removed_names, before.info.commit, renamed, enforced)


def _better_variants(before: RunState, control: SuiteState, suite: SuiteState, filters: tuple[bool, bool]) -> list[str]:
    """Name the former variants that a suite has regressed from, since it may be one of them and not the control."""
    others = [old for old in variants_named(before, suite.name) if old.counts and old is not control]
    comparisons = [_compare(old, suite, *filters) for old in others]
    _mark_regressions(comparisons)
    return [
        f"it scores under the baseline's {compared.before_name}, which may be the variant that was kept"
        for compared in comparisons
        if compared.regressed
    ]


def _may_be_renamed(before: SuiteState, after: SuiteState) -> bool:
    return before.plan.path == after.plan.path or not set(before.plan.case_ids).isdisjoint(after.plan.case_ids)


def compare_suites(before: SuiteState, after: SuiteState) -> SuiteComparison:
    """Compare two runs of a suite, or two suites of a run, that had the same -k."""
    comparison = _compare(before, after, False, False)
    _mark_regressions([comparison])
    return comparison


def _lists_all_suites(state: RunState) -> bool:
    whole = not (
        state.info.selection.narrows or state.info.selection.variants or state.info.interrupted or state.pending
    )
    return whole and all(suite.loaded for suite in state.suites)


def _lists_all_cases(suite: SuiteState) -> bool:
    return suite.loaded and not suite.is_shard and len(suite.plan.case_ids) >= suite.plan.total_cases


def _mark_regressions(suites: list[SuiteComparison]) -> None:
    """Set `significant` and `regressed` on each change, with one allowance for false alarms among them all."""
    changed = [scorer.changed for suite in suites for scorer in suite.scorers]
    alpha = alpha_for_each(
        changed + [metric.changed for suite in suites for metric in suite.metrics if not metric.is_time]
    )
    for suite in suites:
        for metric in suite.metrics:
            metric.significant = metric.p_value is not None and metric.p_value <= alpha
            metric.regressed = (
                metric.significant and metric.direction == "worse" and not (metric.is_time or suite.partial)
            )
        for scorer in suite.scorers:
            scorer.significant = scorer.direction != "same" and scorer.p_value <= alpha
            dropped = scorer.significant and scorer.direction == "worse" and not suite.partial
            scorer.regressed = scorer.newly_missed or dropped


def _compare(before: SuiteState, after: SuiteState, was_filtered: bool, is_filtered: bool) -> SuiteComparison:
    before = with_current_ids(before, after)
    was_whole, is_whole = _lists_all_cases(before) and not was_filtered, _lists_all_cases(after) and not is_filtered
    old_ids, new_ids = set(before.plan.case_ids), set(after.plan.case_ids)
    paired = {item.id for item in before.items if item} & {item.id for item in after.items if item}
    old_keys = baseline_keys(before, after)
    scorers, items = score_changes(before, after, old_keys, paired)
    comparison = SuiteComparison(
        name=after.name,
        before_name=before.name,
        counts=after.counts,
        partial=not is_whole or is_unfinished(after),
        paired_items=len(paired),
        scorers=scorers,
        items=items,
        new_items=[case_id for case_id in after.plan.case_ids if was_whole and case_id not in old_ids],
        removed_items=[case_id for case_id in before.plan.case_ids if is_whole and case_id not in new_ids],
        new_scorers=_unpaired_scorers(after, set(old_keys), was_filtered),
        removed_scorers=_unpaired_scorers(before, set(old_keys.values()), is_filtered) if after.loaded else [],
        target_before=_target_figures(before, paired),
        target_after=_target_figures(after, paired),
    )
    comparison.metrics = metric_changes(before, after)
    pairs = paired_items(before, after)
    comparison.prompt_changes = prompt_changes(pairs)
    if all(side.plan.scorers or side.plan.metrics for side in (before, after)):  # else one never started
        comparison.eval_changes = [
            *plan_changes(before.plan, after.plan, old_keys),
            *removals(comparison.removed_scorers, comparison.removed_items),
            *case_changes(pairs),
        ]
    comparison.not_compared = list(_not_compared(comparison, before, old_keys))
    if not comparison.partial:
        comparison.not_compared += uncompared_metrics(before, after, comparison.metrics)
    return comparison


def _unpaired_scorers(suite: SuiteState, paired: set[str], other_is_filtered: bool) -> list[str]:
    """List the scorers that the other run lacks, apart from those of turns that its -k may have left out."""
    unpaired = (info for info in suite.plan.scorers if info.id not in paired)
    return [info.id for info in unpaired if info.turn is None or not other_is_filtered]


def _not_compared(comparison: SuiteComparison, before: SuiteState, old_keys: dict[str, str]) -> Iterator[str]:
    """Name each place where a regression could hide. Something that was only added, or only removed, hides none."""
    if comparison.new_scorers:
        for key in comparison.removed_scorers:
            yield f"the baseline's {key} was not compared; if it was renamed, give it its old id="
    if min(len(comparison.new_items), len(comparison.removed_items)) > comparison.paired_items:
        yield f"{plural(len(comparison.new_items), 'case')} had no twin in the baseline; give cases an id"
    elif not comparison.partial:
        compared = {scorer.id for scorer in comparison.scorers}
        for key, old_key in old_keys.items():
            old = before.tallies[old_key]
            if key not in compared and (old.scored or old.errors):
                yield f"{key} was not compared: no case has its score in both runs"


def _target_figures(suite: SuiteState, paired: set[str]) -> TargetFigures:
    items = [item for item in suite.items if item and item.error is None and item.id in paired]
    if not items or suite.plan.target is None:
        return TargetFigures(None, None)
    # A baseline of version 0.1 has only `usage`.
    tokens = [item.tokens or sum(usage.input_tokens + usage.output_tokens for usage in item.usage) for item in items]
    tokens = list(filter(None, tokens))
    costs = [item.cost for item in items if item.cost is not None]
    cost = math.fsum(costs) / len(costs) if len(costs) == len(items) else None
    latency = math.fsum(item.duration_ms for item in items) / len(items)
    return TargetFigures(latency, sum(tokens) / len(tokens) if tokens else None, cost)
