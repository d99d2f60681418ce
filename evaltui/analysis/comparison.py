"""What changed between two runs, or two suites, with cases paired by id."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from evaltui.analysis.eval_changes import EvalChange, case_changes, paired_items, plan_changes, removals
from evaltui.analysis.former_ids import with_current_ids
from evaltui.analysis.metric_changes import MetricChange, metric_changes, uncompared_metrics
from evaltui.analysis.prompt_changes import PromptChange, prompt_changes
from evaltui.analysis.statistics import alpha_for_each, difference_interval, scores_by_case, sign_flip_p
from evaltui.core.errors import UsageError
from evaltui.core.text import plural
from evaltui.results.records import TOLERANCE, ScorerInfo
from evaltui.results.run_state import RunState
from evaltui.results.suite_state import SuiteState

Direction = Literal["better", "worse", "same"]


class ScoreChange(Struct, frozen=True, gc=False):
    """One scorer on one case. The scores are means over trials, on today's scale."""

    scorer_id: str
    before: float
    after: float
    direction: Direction
    newly_missed: bool = False  # a gate that this case used to hold


class ItemChange(Struct, frozen=True, gc=False):
    """A case that changed. It is "worse" if it is so on any scorer, lost a score, or newly has an error."""

    id: str
    direction: Direction
    scores: tuple[ScoreChange, ...]
    error: Literal["new", "gone"] | None = None
    lost_scores: tuple[str, ...] = ()  # scorers that scored a trial of it before, and now do not
    gained_scores: tuple[str, ...] = ()


class ScorerChange(Struct):
    """One scorer over the cases that it scored both times. `difference` is after less before."""

    id: str
    pairs: int
    changed: int
    before: float
    after: float
    difference: float
    interval: tuple[float, float] | None  # 95%
    direction: Direction
    p_value: float  # one-sided, before any allowance for the number of scorers
    newly_missed: bool  # a gate
    significant: bool = False  # noise does not explain the difference
    regressed: bool = False
    lost: int = 0  # cases that lost a score. `direction` and `p_value` count them as falls to the worst score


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

    @property
    def eval_changed(self) -> bool:
        """Whether the two sides were measured differently."""
        return any(change.kind != "outputs" for change in self.eval_changes)

    metrics: list[MetricChange] = []
    counts: bool = True  # towards the exit code, which a variant does not if another is the one to ship

    @property
    def regressed(self) -> bool:
        return any(scorer.regressed for scorer in self.scorers) or any(metric.regressed for metric in self.metrics)

    @property
    def regressions(self) -> list[ItemChange]:
        return [item for item in self.items if item.direction == "worse"]

    @property
    def improvements(self) -> list[ItemChange]:
        return [item for item in self.items if item.direction == "better"]

    def reasons(self) -> list[str]:
        """Each regression, then each place where one could hide, in words."""
        reasons = [_regression_text(scorer) for scorer in self.scorers if scorer.regressed]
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

    def reasons(self) -> list[str]:
        several, counted = len(self.suites) > 1, [suite for suite in self.suites if suite.counts]
        reasons = [f"{suite.name}: {text}" if several else text for suite in counted for text in suite.reasons()]
        return reasons + self.not_compared


def check_baseline(state: RunState, name: str = "The baseline") -> None:
    """Raise `UsageError` unless the run covers all of its suites' cases."""
    selection = state.info.selection
    mend = "Use the report of a whole run."
    if selection.shard:
        problem = "is shard {}/{}".format(*selection.shard)
        mend = "Join the shards with `evaltui merge`, and use that report."
    elif selection.filter:
        problem = f'ran only the items that match -k "{selection.filter}"'
    elif selection.variants:
        problem = "ran only the variants given to --variant"
    elif selection.sample:
        problem = f"ran only a sample (--sample {selection.sample})"
    elif state.info.rescored:
        problem = "was made with --rescore, so its outputs may not be those of its commit"
        mend = "Use the report of a run that called the target."
    elif state.info.interrupted:
        problem = "was interrupted"
    elif unloaded := [suite.name for suite in state.suites if not suite.loaded]:
        problem = f"has a suite that did not load ({unloaded[0]})"
    elif unfinished := [suite.name for suite in state.suites if _is_unfinished(suite)]:
        problem = f"has a suite that was cut short ({unfinished[0]})"
    elif not any(figure.value is not None for suite in state.suites for figure in suite.figures()):
        problem = "has no scores"
    else:
        return
    raise UsageError(f"{name} {problem}, so it cannot stand for the whole. {mend}")


def compare_runs(before: RunState, after: RunState, *, enforced: bool = False) -> RunComparison:
    """Pair suites by name. The allowance for false alarms is shared by all the scorers of all the suites."""
    old = {suite.name: suite for suite in before.suites if suite.loaded}
    new = {suite.name: suite for suite in after.suites if suite.loaded}
    filters = before.info.selection.narrows, after.info.selection.narrows
    suites = [_pair(old[name], suite, *filters) for name, suite in new.items() if name in old]
    _weigh(suites)
    added = [name for name in new if name not in old] if _lists_all_suites(before) else []
    absent = [name for name in old if name not in new and name not in before.from_older_runs]
    removed = absent if _lists_all_suites(after) else []
    renamed = [
        f"suite {name} was not compared: the baseline has {former} instead"
        for name in added
        if new[name].counts
        and (former := next((other for other in removed if _may_be_renamed(old[other], new[name])), None))
    ]
    return RunComparison(suites, added, removed, before.info.commit, renamed, enforced)


def _may_be_renamed(before: SuiteState, after: SuiteState) -> bool:
    return before.plan.path == after.plan.path or not set(before.plan.case_ids).isdisjoint(after.plan.case_ids)


def compare_suites(before: SuiteState, after: SuiteState) -> SuiteComparison:
    """Compare two runs of a suite, or two suites of a run, that had the same -k."""
    comparison = _pair(before, after, False, False)
    _weigh([comparison])
    return comparison


def lower_is_better(info: ScorerInfo) -> bool:
    """Whether low scores are good: the scorer says so, or the suite gives it a maximum alone."""
    return not info.higher_is_better or (info.bounds is not None and info.bounds.min is None)


def _lists_all_suites(state: RunState) -> bool:
    whole = not (
        state.info.selection.narrows or state.info.selection.variants or state.info.interrupted or state.pending
    )
    return whole and all(suite.loaded for suite in state.suites)


def _is_unfinished(suite: SuiteState) -> bool:
    ending = suite.ending
    return ending is None or bool(ending.error or ending.cut_short) or not suite.all_items_finished


def _lists_all_cases(suite: SuiteState) -> bool:
    return suite.loaded and not suite.is_shard and len(suite.plan.case_ids) >= suite.plan.total_cases


def _weigh(suites: list[SuiteComparison]) -> None:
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


def _pair(before: SuiteState, after: SuiteState, was_filtered: bool, is_filtered: bool) -> SuiteComparison:
    before = with_current_ids(before, after)
    was_whole, is_whole = _lists_all_cases(before) and not was_filtered, _lists_all_cases(after) and not is_filtered
    old_ids, new_ids = set(before.plan.case_ids), set(after.plan.case_ids)
    paired = {item.id for item in before.items if item} & {item.id for item in after.items if item}
    old_keys = baseline_keys(before, after)
    changes = _CaseChanges()
    scorers = [_pair_scorer(before, after, old_key, key, changes) for key, old_key in old_keys.items()]
    comparison = SuiteComparison(
        name=after.name,
        before_name=before.name,
        counts=after.counts,
        partial=not is_whole or _is_unfinished(after),
        paired_items=len(paired),
        scorers=[scorer for scorer in scorers if scorer is not None],
        items=_item_changes(before, after, paired, changes),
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


def baseline_keys(before: SuiteState, after: SuiteState) -> dict[str, str]:
    """The id in `before` of each scorer of `after` that it has. Either side may know the other's id as a former one."""
    keys = {key: key for key in after.tallies if key in before.tallies}
    unpaired = [info for info in before.plan.scorers if info.id not in keys]
    for info in after.plan.scorers:
        twin = next((old for old in unpaired if old.id in info.former_ids or info.id in old.former_ids), None)
        if twin is not None and info.id not in keys:
            keys[info.id] = twin.id
            unpaired.remove(twin)
    return {key: keys[key] for key in after.tallies if key in keys}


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


class _CaseChanges:
    """What each scorer found, by case id."""

    def __init__(self) -> None:
        self.scores: defaultdict[str, list[ScoreChange]] = defaultdict(list)
        self.lost: defaultdict[str, list[str]] = defaultdict(list)
        self.gained: defaultdict[str, list[str]] = defaultdict(list)


def _pair_scorer(
    before: SuiteState, after: SuiteState, old_key: str, key: str, changes: _CaseChanges
) -> ScorerChange | None:
    """Compare one scorer, and add its changed cases to `changes`. None if no case was scored both times."""
    info = after.tallies[key].info
    rescale = info.scale / before.tallies[old_key].info.scale
    old = dict(scores_by_case(before, old_key))
    newly_missed = _gate_misses(after, key) - _gate_misses(before, old_key)
    olds, differences = [], {}
    for case_id, scores in scores_by_case(after, key):
        if (old_scores := old.get(case_id)) is None:
            continue
        # As many trials on each side, or chance would not be even-handed between a rise and a fall.
        trials = min(len(scores), len(old_scores))
        was, now = sum(old_scores[:trials]) / trials * rescale, sum(scores[:trials]) / trials
        difference = differences[case_id] = now - was if abs(now - was) > TOLERANCE else 0.0
        olds.append(was)
        if case_id in newly_missed:
            changes.scores[case_id].append(ScoreChange(key, was, sum(scores) / len(scores), "worse", newly_missed=True))
        elif difference:
            changes.scores[case_id].append(ScoreChange(key, was, now, _direction(info, difference)))
    shares = _scored_share_changes(before, after, old_key, key)
    for case_id, share in shares.items():
        (changes.lost if share < 0 else changes.gained)[case_id].append(key)
    if not differences:
        return None
    # Scores come and go by chance, as when a judge times out, so each case that gained one excuses one that lost it.
    lost = [case_id for case_id, share in shares.items() if share < 0]
    weighed, worst = dict(differences), info.scale if lower_is_better(info) else 0.0
    for case_id in lost[len(shares) - len(lost) :]:
        was = sum(old[case_id]) / len(old[case_id]) * rescale
        weighed[case_id] = weighed.get(case_id, 0.0) + shares[case_id] * (was - worst)
    paired, tested = list(differences.values()), list(weighed.values())
    mean, difference = math.fsum(olds) / len(olds), math.fsum(paired) / len(paired)
    return ScorerChange(
        id=key,
        pairs=len(paired),
        changed=len(tested) - tested.count(0.0),
        before=mean,
        after=max(mean + difference, 0.0),
        difference=difference,
        interval=difference_interval(paired, info.scale),
        direction=_direction(info, math.fsum(tested) / len(tested)),
        p_value=sign_flip_p(tested),
        newly_missed=bool(newly_missed),
        lost=len(lost),
    )


def _scored_share_changes(before: SuiteState, after: SuiteState, old_key: str, key: str) -> dict[str, float]:
    """By case, the change in the share of its trials that have a score, among those that finished in both runs."""
    if before.tallies[old_key].scored == len(before.arrivals) and after.tallies[key].scored == len(after.arrivals):
        return {}
    was, now = _has_score(before, old_key), _has_score(after, key)
    flips: defaultdict[str, list[int]] = defaultdict(list)
    for (case_id, trial), scored in now.items():
        if (case_id, trial) in was:
            flips[case_id].append(scored - was[case_id, trial])
    return {case_id: sum(trials) / len(trials) for case_id, trials in flips.items() if sum(trials)}


def _has_score(suite: SuiteState, key: str) -> dict[tuple[str, int], bool]:
    items = suite.finished_items()
    return {(item.id, item.trial): key in item.results and item.results[key].score is not None for item in items}


def _direction(info: ScorerInfo, difference: float) -> Direction:
    if abs(difference) <= TOLERANCE:
        return "same"
    return "better" if (difference < 0) == lower_is_better(info) else "worse"


def _gate_misses(suite: SuiteState, key: str) -> set[str]:
    tally = suite.tallies[key]
    if tally.info.role != "gate" or not tally.misses:
        return set()
    return {item.id for item in suite.items if item and key in item.results and tally.info.misses(item.results[key])}


def _item_changes(before: SuiteState, after: SuiteState, paired: set[str], changes: _CaseChanges) -> list[ItemChange]:
    was, now = (
        {item.id for item in suite.items if item and item.has_error} if suite.errors else set()
        for suite in (before, after)
    )
    flipped = (was ^ now) & paired
    changed = flipped.union(changes.scores, changes.lost, changes.gained)
    items = []
    for case_id in after.plan.case_ids:
        if case_id in changed:
            scores, lost = tuple(changes.scores[case_id]), tuple(changes.lost[case_id])
            error: Literal["new", "gone"] | None = None
            if case_id in flipped:
                error = "new" if case_id in now else "gone"
            worse = error == "new" or lost or any(score.direction == "worse" for score in scores)
            direction: Direction = "worse" if worse else "better"
            items.append(ItemChange(case_id, direction, scores, error, lost, tuple(changes.gained[case_id])))
    return items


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
