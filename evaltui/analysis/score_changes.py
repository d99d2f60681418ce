"""How each scorer, and each case, moved between two runs of a suite."""

import math
from collections import defaultdict
from typing import Literal

from msgspec import Struct

from evaltui.analysis.item_changes import lower_is_better, worst_score
from evaltui.analysis.statistics import difference_interval, scores_by_case, sign_flip_p
from evaltui.results.plan_records import ScorerInfo
from evaltui.results.records import TOLERANCE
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


def score_changes(
    before: SuiteState, after: SuiteState, old_keys: dict[str, str], paired: set[str]
) -> tuple[list[ScorerChange], list[ItemChange]]:
    """Compare the scorers in `old_keys`, as `baseline_keys` gives them, and list the `paired` cases that changed."""
    changes = _CaseChanges()
    scorers = [_scorer_change(before, after, old_key, key, changes) for key, old_key in old_keys.items()]
    return [scorer for scorer in scorers if scorer is not None], _item_changes(before, after, paired, changes)


class _CaseChanges:
    """What each scorer found, by case id."""

    def __init__(self) -> None:
        self.scores: defaultdict[str, list[ScoreChange]] = defaultdict(list)
        self.lost: defaultdict[str, list[str]] = defaultdict(list)
        self.gained: defaultdict[str, list[str]] = defaultdict(list)


def _scorer_change(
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
    weighed, worst = dict(differences), worst_score(info)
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
