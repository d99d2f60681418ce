"""Ranks the variants of a suite, with each one's scores, cost and latency, and how it differs from the control."""

import math
from collections.abc import Iterable, Sequence
from weakref import WeakKeyDictionary

from evaltui.analysis.item_changes import lower_is_better
from evaltui.analysis.variant_scores import (
    SIGNIFICANCE,
    CaseScores,
    against_control_tests,
    case_scores,
    compare_variants,
)
from evaltui.results.metric_tally import percentile_of
from evaltui.results.plan_records import ScorerInfo, Variant
from evaltui.results.preferences import TIE
from evaltui.results.records import ItemResult
from evaltui.results.report_records import Leaderboard, LeaderboardRow
from evaltui.results.suite_state import SuiteState

_latest: WeakKeyDictionary[SuiteState, tuple[object, Leaderboard]] = WeakKeyDictionary()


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
            for suite, tested in against_control_tests(control, info, scores[info.id]).items():
                rows[suite].against_control[info.id] = tested
    ranked = sorted(members, key=lambda suite: _rank(suite, rows[suite], infos))
    best = _is_best(ranked, infos, scores)
    return Leaderboard(
        first.group, first.control, [rows[suite] for suite in ranked], variant_of(ranked[0]).name if best else None
    )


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
            test = compare_variants(scores[info.id][top], scores[info.id][other], info)
            direction = test.direction if test and test.significant else "same"
            is_ahead = test is not None and direction == "better" and test.p_value * pairs <= SIGNIFICANCE
            if direction == "worse" or (info is infos[0] and not is_ahead):
                return False
    return True
