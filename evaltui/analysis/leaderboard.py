"""Ranks the variants of a suite, and tests each against the control with cases paired by id.

An item that should have a score and has none counts as the worst score, so an error never helps its variant.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from evaltui.analysis.item_changes import lower_is_better, worst_score
from evaltui.analysis.statistics import difference_interval, sign_flip_p
from evaltui.results.metric_tally import percentile_of
from evaltui.results.preferences import TIE
from evaltui.results.records import (
    TOLERANCE,
    AgainstControl,
    ItemResult,
    Leaderboard,
    LeaderboardRow,
    ScorerInfo,
    Variant,
)
from evaltui.results.suite_state import SuiteState

SIGNIFICANCE = 0.05  # two-sided, for all the variants together
_MANY_TERMS = 100

_latest: WeakKeyDictionary[SuiteState, tuple[object, Leaderboard]] = WeakKeyDictionary()


class CaseScores(NamedTuple):
    """One scorer on one variant: each case's mean over its trials, with a missing score as the worst."""

    means: dict[str, float]
    failed: set[str]  # cases on which the target had an error
    unjudged: set[str]  # cases that lack a score through no fault of the target


def variant_of(suite: SuiteState) -> Variant:
    assert suite.plan.variant is not None
    return suite.plan.variant


def groups(suites: Iterable[SuiteState]) -> dict[str, list[SuiteState]]:
    """Return the suites that are variants, by the name of their group."""
    found: dict[str, list[SuiteState]] = {}
    for suite in suites:
        if suite.plan.variant is not None:
            found.setdefault(suite.plan.variant.group, []).append(suite)
    return found


def leaderboards(suites: Iterable[SuiteState]) -> list[Leaderboard]:
    return [leaderboard(members) for members in groups(suites).values()]


def leaderboard(members: Sequence[SuiteState]) -> Leaderboard:
    """Build one group's leaderboard, best first. It is kept, since each report asks for it."""
    version = [(hash(suite), suite.history_id, len(suite.arrivals), suite.ending, suite.stale) for suite in members]
    known = _latest.get(members[0])
    if known is None or known[0] != version:
        known = _latest[members[0]] = version, _build(members)
    return known[1]


def scorers_of(members: Sequence[SuiteState]) -> list[ScorerInfo]:
    """Return the group's scorers in the order that ranks: thresholds and tracked scorers as listed, then gates."""
    infos = {info.id: info for suite in members for info in suite.plan.scorers}
    return sorted(infos.values(), key=lambda info: (info.turn is not None, info.role == "gate"))


def _build(members: Sequence[SuiteState]) -> Leaderboard:
    first, infos = variant_of(members[0]), scorers_of(members)
    control = next((suite for suite in members if variant_of(suite).is_control), None)
    scores = {info.id: {suite: case_scores(suite, info, control) for suite in members} for info in infos}
    rows = {suite: _row(suite, infos, {key: found[suite] for key, found in scores.items()}) for suite in members}
    if control is not None:
        for info in infos:
            for suite, tested in _test_against(control, info, scores[info.id]).items():
                rows[suite].against_control[info.id] = tested
    ranked = sorted(members, key=lambda suite: _rank(suite, rows[suite], infos))
    best = _is_best(ranked, infos, scores)
    return Leaderboard(
        first.group, first.control, [rows[suite] for suite in ranked], variant_of(ranked[0]).name if best else None
    )


def case_scores(suite: SuiteState, info: ScorerInfo, control: SuiteState | None) -> CaseScores:
    key, repeat, worst = info.id, suite.plan.repeat, worst_score(info)
    found = CaseScores({}, set(), set())
    if key not in suite.tallies:
        return found
    if info.pairwise and variant_of(suite).is_control:
        return found._replace(means=dict.fromkeys(suite.plan.case_ids, TIE))
    unanswered = set()  # by the control, so that there was nothing to compare with
    if control is not None and variant_of(suite).reads_control:
        unanswered = {item.id for item in control.items if item and item.error is not None}
    items, running = suite.items, suite.running
    for number, case_id in enumerate(suite.plan.case_ids):
        total, count = 0.0, 0
        for item in items[number * repeat : (number + 1) * repeat]:
            result = item.results.get(key) if item else None
            if result is not None and result.score is not None:
                total, count = total + result.score, count + 1
            elif item is not None and item.error is not None:
                total, count = total + worst, count + 1
                found.failed.add(case_id)
            elif result is not None and result.not_scorable and case_id in unanswered:
                continue
            elif _lacks_score(item, key, running):
                total, count = total + worst, count + 1
                found.unjudged.add(case_id)
        if count:
            found.means[case_id] = total / count
    return found


def _lacks_score(item: ItemResult | None, key: str, running: bool) -> bool:
    """Whether an item with no score should have had one."""
    if item is None:
        return not running
    result = item.results.get(key)
    return result is not None and (result.not_scorable is None or result.not_scorable.lacks_evidence)


def _row(suite: SuiteState, infos: list[ScorerInfo], scores: dict[str, CaseScores]) -> LeaderboardRow:
    variant = variant_of(suite)
    means: dict[str, float] = {}
    gates: dict[str, float] = {}
    for info in infos:
        found = scores[info.id]
        if found.means and not (info.pairwise and variant.is_control):
            mean = suite.tallies[info.id].mean
            if mean is None or found.failed or found.unjudged:
                mean = math.fsum(found.means.values()) / len(found.means)
            (gates if info.role == "gate" else means)[info.id] = mean
    items = suite.finished_items()
    return LeaderboardRow(
        variant=variant.name,
        verdict=suite.verdict,
        complete=suite.complete,
        scores=means,
        gates=gates,
        metrics=suite.metric_values(),
        cost_per_item=_cost_per_item(items),
        latency_ms=_latency(suite, items),
        errors=suite.errors,
        against_control={},
        preferences={
            key: tally.preferences for key, tally in suite.tallies.items() if tally.preferences and tally.scored
        },
    )


def _cost_per_item(items: list[ItemResult]) -> float | None:
    """What the target spent on all the items, for each that it answered. None if any answer's cost is unknown."""
    answered = [item.cost for item in items if item.error is None]
    if not answered or None in answered:
        return None
    return math.fsum(item.cost or 0.0 for item in items) / len(answered)


def _latency(suite: SuiteState, items: list[ItemResult]) -> dict[str, float | None]:
    """The median and 95th percentile. An error counts as the slowest answer, and a time-out as the time limit."""
    times = sorted(item.duration_ms for item in items if item.error is None)
    if not times:
        return {"p50": None, "p95": None}
    kinds = [item.error_detail and item.error_detail.kind for item in items if item.error is not None]
    times += sorted(max(times[-1], suite.plan.timeout * 1000 if kind == "timeout" else 0) for kind in kinds)
    return {"p50": percentile_of(times, 50), "p95": percentile_of(times, 95)}


def _test_against(
    control: SuiteState, info: ScorerInfo, scores: dict[SuiteState, CaseScores]
) -> dict[SuiteState, AgainstControl]:
    """Test each variant against the control on one scorer, with Holm's allowance for their number."""
    tests = {suite: compare(found, scores[control], info) for suite, found in scores.items() if suite is not control}
    made = {suite: test for suite, test in tests.items() if test is not None}
    adjusted = holm([test.p_value for test in made.values()])
    return {
        suite: replace(test, p_value=p_value, significant=test.significant and p_value <= SIGNIFICANCE)
        for (suite, test), p_value in zip(made.items(), adjusted, strict=True)
    }


def compare(ours: CaseScores, theirs: CaseScores, info: ScorerInfo) -> AgainstControl | None:
    """Test one variant against another, with no allowance for other tests. None if they share no case.

    Ours is better only if it is so without the cases on which theirs lacks a score, and worse only if it is so
    without those on which it went unjudged. Neither holds if the cases that both have a score for say otherwise.
    """
    sign = -1 if lower_is_better(info) else 1
    differences = {
        case_id: difference if abs(difference := mean - theirs.means[case_id]) > TOLERANCE else 0.0
        for case_id, mean in ours.means.items()
        if case_id in theirs.means
    }

    def without(cases: set[str]) -> list[float]:
        return [difference for case_id, difference in differences.items() if case_id not in cases]

    def lead(values: list[float]) -> int:
        total = math.fsum(values) * sign
        return (total > TOLERANCE) - (total < -TOLERANCE)

    paired = without(theirs.unjudged | theirs.failed)
    side = max(lead(paired), 0)
    if not side and lead(against := without(ours.unjudged)) < 0:
        paired, side = against, -1
    if not paired:
        return None
    is_clear = side != 0 and lead(without(ours.failed | ours.unjudged | theirs.failed | theirs.unjudged)) != -side
    p_value = two_sided_p(paired)
    return AgainstControl(
        difference=math.fsum(paired) / len(paired),
        interval=difference_interval(paired, TIE if info.pairwise else info.scale),
        p_value=p_value,
        significant=is_clear and p_value <= SIGNIFICANCE,
        direction=("same", "better", "worse")[lead(paired)],
        cases=len(paired),
    )


def two_sided_p(differences: Sequence[float]) -> float:
    """The p-value of paired differences. Where all have one size, it is that of the exact sign test."""
    changed = [difference for difference in differences if difference]
    if len(sizes := set(map(abs, changed))) != 1:
        squares = math.fsum([difference * difference for difference in changed])
        if sizes and max(sizes) ** 2 * _MANY_TERMS <= squares:  # the sum is as good as normal, and that is quicker
            return math.erfc(max(abs(math.fsum(changed)) - min(sizes), 0) / math.sqrt(2 * squares))
        return min(2 * sign_flip_p(changed), 1.0)
    count, rises = len(changed), sum(difference > 0 for difference in changed)
    scale = math.lgamma(count + 1) - count * math.log(2)
    terms = (scale - math.lgamma(k + 1) - math.lgamma(count - k + 1) for k in range(min(rises, count - rises) + 1))
    return min(2 * math.fsum(map(math.exp, terms)), 1.0)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values for their number by Holm's method, keeping their order."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[index])
        adjusted[index] = min(highest, 1.0)
    return adjusted


def _rank(suite: SuiteState, row: LeaderboardRow, infos: list[ScorerInfo]) -> tuple[float, ...]:
    """Return a variant's sort key: a missed gate ranks last, then a missed threshold, then scores and metrics."""
    means = {info.id: TIE for info in infos if info.pairwise and variant_of(suite).is_control} | row.scores | row.gates
    ranks = [means[info.id] * (1 if lower_is_better(info) else -1) if info.id in means else math.inf for info in infos]
    for key, tally in suite.metrics.items():
        if (higher := tally.info.higher_is_better) is not None:
            ranks.append(row.metrics[key] * (-1 if higher else 1) if key in row.metrics else math.inf)
    missed = 2 if row.verdict == "failed" else 1 if row.verdict == "scored" or suite.incomplete_reasons() else 0
    return missed, *(round(rank, 9) for rank in ranks)


def _is_best(
    ranked: list[SuiteState], infos: list[ScorerInfo], scores: dict[str, dict[SuiteState, CaseScores]]
) -> bool:
    """Whether the first variant beats each other on the main scorer, and is behind none on any scorer."""
    top, others = ranked[0], ranked[1:]
    if not (others and infos and top.complete) or top.verdict == "failed" or top.is_shard:
        return False
    if infos[0].pairwise and len(others) > 1:  # the variants were never shown to the judge beside each other
        return False
    pairs = len(ranked) * len(others) // 2  # the winner was picked after the fact, so every pair counts as a test
    for info in infos:
        for other in others:
            test = compare(scores[info.id][top], scores[info.id][other], info)
            if info is infos[0]:
                if not (
                    test and test.significant and test.direction == "better" and test.p_value * pairs <= SIGNIFICANCE
                ):
                    return False
            elif test and test.significant and test.direction == "worse":
                return False
    return True
