"""What changed between two runs, or two suites, with cases paired by id."""

import math
from typing import Literal

from msgspec import Struct

from evaltui.base.errors import UsageError
from evaltui.results.records import TOLERANCE, ScorerInfo
from evaltui.results.run_state import RunState
from evaltui.results.statistics import alpha_for_each, difference_interval, scores_by_case, sign_flip_p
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
    """A case that changed. It is "worse" if it is so on any scorer, or newly has an error."""

    id: str
    direction: Direction
    scores: tuple[ScoreChange, ...]
    error: Literal["new", "gone"] | None = None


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


class TargetFigures(Struct, frozen=True):
    """Means for one target call, over the paired cases. None where nothing was measured."""

    latency_ms: float | None
    tokens: float | None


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

    @property
    def regressed(self) -> bool:
        return any(scorer.regressed for scorer in self.scorers)

    @property
    def regressions(self) -> list[ItemChange]:
        return [item for item in self.items if item.direction == "worse"]

    @property
    def improvements(self) -> list[ItemChange]:
        return [item for item in self.items if item.direction == "better"]

    def reasons(self) -> list[str]:
        """Each regression, in words."""
        return [
            f"gate {each.id} newly misses"
            if each.newly_missed
            else f"{each.id} regressed by {abs(each.difference):.2g}, to {each.after:.2f}"
            for each in self.scorers
            if each.regressed
        ]


class Comparison(Struct):
    suites: list[SuiteComparison]
    new_suites: list[str] = []
    removed_suites: list[str] = []
    baseline_commit: str | None = None

    @property
    def regressed(self) -> bool:
        return any(suite.regressed for suite in self.suites)

    @property
    def has_pairs(self) -> bool:
        """Whether any case has a score from the same scorer on both sides."""
        return any(suite.scorers for suite in self.suites)

    def suite(self, name: str) -> SuiteComparison | None:
        return next((suite for suite in self.suites if suite.name == name), None)

    def reasons(self) -> list[str]:
        several = len(self.suites) > 1
        return [f"{suite.name}: {each}" if several else each for suite in self.suites for each in suite.reasons()]


def check_baseline(state: RunState, name: str = "The baseline") -> None:
    """Raise `UsageError` unless the run covers all of its suites' cases."""
    selection = state.info.selection
    mend = "Use the report of a whole run."
    if selection.shard:
        problem = "is shard {}/{}".format(*selection.shard)
        mend = "Join the shards with `evaltui merge`, and use that report."
    elif selection.filter:
        problem = f'ran only the items that match -k "{selection.filter}"'
    elif state.info.interrupted:
        problem = "was interrupted"
    elif unloaded := [suite.name for suite in state.suites if not suite.loaded]:
        problem = f"has a suite that did not load ({unloaded[0]})"
    elif unfinished := [suite.name for suite in state.suites if _is_unfinished(suite)]:
        problem = f"has a suite that was cut short ({unfinished[0]})"
    elif not any(tally.scored for suite in state.suites for tally in suite.tallies.values()):
        problem = "has no scores"
    else:
        return
    raise UsageError(f"{name} {problem}, so it cannot stand for the whole. {mend}")


def compare_runs(before: RunState, after: RunState) -> Comparison:
    """Pair suites by name. The allowance for false alarms is shared by all the scorers of all the suites."""
    old = {suite.name: suite for suite in before.suites if suite.loaded}
    new = {suite.name: suite for suite in after.suites if suite.loaded}
    filters = bool(before.info.selection.filter), bool(after.info.selection.filter)
    suites = [_pair(old[name], suite, *filters) for name, suite in new.items() if name in old]
    _weigh(suites)
    return Comparison(
        suites,
        [name for name in new if name not in old] if _lists_all_suites(before) else [],
        [name for name in old if name not in new] if _lists_all_suites(after) else [],
        before.info.commit,
    )


def compare_suites(before: SuiteState, after: SuiteState) -> SuiteComparison:
    """For two runs of a suite, or two suites of a run, with the same -k."""
    comparison = _pair(before, after, False, False)
    _weigh([comparison])
    return comparison


def lower_is_better(info: ScorerInfo) -> bool:
    """A scorer says so itself, or the suite does, by giving it a maximum alone."""
    return not info.higher_is_better or (info.bounds is not None and info.bounds.min is None)


def _lists_all_suites(state: RunState) -> bool:
    whole = not (state.info.selection.filter or state.info.interrupted or state.pending)
    return whole and all(suite.loaded for suite in state.suites)


def _is_unfinished(suite: SuiteState) -> bool:
    ending = suite.ending
    return ending is None or bool(ending.error or ending.cut_short) or len(suite.arrivals) < len(suite.items)


def _lists_all_cases(suite: SuiteState) -> bool:
    return suite.loaded and not suite.is_shard and len(suite.plan.case_ids) >= suite.plan.total_cases


def _weigh(suites: list[SuiteComparison]) -> None:
    alpha = alpha_for_each([scorer.changed for suite in suites for scorer in suite.scorers])
    for suite in suites:
        for scorer in suite.scorers:
            scorer.significant = scorer.direction != "same" and scorer.p_value <= alpha
            dropped = scorer.significant and scorer.direction == "worse" and not suite.partial
            scorer.regressed = scorer.newly_missed or dropped


def _pair(before: SuiteState, after: SuiteState, was_filtered: bool, is_filtered: bool) -> SuiteComparison:
    was_whole, is_whole = _lists_all_cases(before) and not was_filtered, _lists_all_cases(after) and not is_filtered
    old_ids, new_ids = set(before.plan.case_ids), set(after.plan.case_ids)
    paired = {item.id for item in before.items if item} & {item.id for item in after.items if item}
    changes: dict[str, list[ScoreChange]] = {}
    scorers = [_pair_scorer(before, after, key, changes) for key in after.tallies if key in before.tallies]
    added = [each for each in after.plan.case_ids if each not in old_ids]
    removed = [each for each in before.plan.case_ids if each not in new_ids]
    return SuiteComparison(
        name=after.name,
        before_name=before.name,
        partial=not is_whole or _is_unfinished(after),
        paired_items=len(paired),
        scorers=[scorer for scorer in scorers if scorer is not None],
        items=_item_changes(before, after, paired, changes),
        new_items=added if was_whole else [],
        removed_items=removed if is_whole else [],
        new_scorers=[key for key in after.tallies if key not in before.tallies and not was_filtered],
        removed_scorers=[
            key for key in before.tallies if key not in after.tallies and after.loaded and not is_filtered
        ],
        target_before=_target_figures(before, paired),
        target_after=_target_figures(after, paired),
    )


def _pair_scorer(
    before: SuiteState, after: SuiteState, key: str, changes: dict[str, list[ScoreChange]]
) -> ScorerChange | None:
    """Also adds each changed case to `changes`. None if no case was scored both times."""
    info = after.tallies[key].info
    rescale = info.scale / before.tallies[key].info.scale
    old = dict(scores_by_case(before, key))
    newly_missed = _gate_misses(after, key) - _gate_misses(before, key) if info.role == "gate" else set()
    olds, differences = [], []
    for case_id, scores in scores_by_case(after, key):
        if (old_scores := old.get(case_id)) is None:
            continue
        # As many trials on each side, or chance would not be even-handed between a rise and a fall.
        trials = min(len(scores), len(old_scores))
        was, now = sum(old_scores[:trials]) / trials * rescale, sum(scores[:trials]) / trials
        difference = now - was if abs(now - was) > TOLERANCE else 0.0
        olds.append(was)
        differences.append(difference)
        if case_id in newly_missed:
            change = ScoreChange(key, was, sum(scores) / len(scores), "worse", newly_missed=True)
            changes.setdefault(case_id, []).append(change)
        elif difference:
            changes.setdefault(case_id, []).append(ScoreChange(key, was, now, _direction(info, difference)))
    if not differences:
        return None
    mean, difference = math.fsum(olds) / len(olds), math.fsum(differences) / len(differences)
    return ScorerChange(
        id=key,
        pairs=len(differences),
        changed=len(differences) - differences.count(0.0),
        before=mean,
        after=max(mean + difference, 0.0),
        difference=difference,
        interval=difference_interval(differences, info.scale),
        direction=_direction(info, difference),
        p_value=sign_flip_p(differences),
        newly_missed=bool(newly_missed),
    )


def _direction(info: ScorerInfo, difference: float) -> Direction:
    if abs(difference) <= TOLERANCE:
        return "same"
    return "better" if (difference < 0) == lower_is_better(info) else "worse"


def _gate_misses(suite: SuiteState, key: str) -> set[str]:
    tally = suite.tallies[key]
    if tally.info.role != "gate" or not tally.misses:
        return set()
    return {item.id for item in suite.items if item and key in item.results and tally.info.misses(item.results[key])}


def _item_changes(
    before: SuiteState, after: SuiteState, paired: set[str], changes: dict[str, list[ScoreChange]]
) -> list[ItemChange]:
    was, now = (
        {item.id for item in suite.items if item and item.has_error} if suite.errors else set()
        for suite in (before, after)
    )
    flipped = (was ^ now) & paired
    items = []
    for case_id in after.plan.case_ids:
        if case_id in changes or case_id in flipped:
            scores = tuple(changes.get(case_id, ()))
            error: Literal["new", "gone"] | None = None
            if case_id in flipped:
                error = "new" if case_id in now else "gone"
            worse = error == "new" or any(score.direction == "worse" for score in scores)
            items.append(ItemChange(case_id, "worse" if worse else "better", scores, error))
    return items


def _target_figures(suite: SuiteState, paired: set[str]) -> TargetFigures:
    items = [item for item in suite.items if item and item.error is None and item.id in paired]
    if not items or suite.plan.target is None:
        return TargetFigures(None, None)
    tokens = [sum(each.input_tokens + each.output_tokens for each in item.usage) for item in items if item.usage]
    latency = math.fsum(item.duration_ms for item in items) / len(items)
    return TargetFigures(latency, sum(tokens) / len(tokens) if tokens else None)
