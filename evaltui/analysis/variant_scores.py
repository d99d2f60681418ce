"""Scores each variant case by case, and tests one variant against another.

An item that should have a score and has none counts as the worst score, so an error never helps its variant.
"""

import math
from typing import NamedTuple

from msgspec.structs import replace

from evaltui.analysis.item_changes import lower_is_better, worst_score
from evaltui.analysis.significance import holm, two_sided_p
from evaltui.analysis.statistics import difference_interval
from evaltui.results.plan_records import ScorerInfo
from evaltui.results.preferences import TIE
from evaltui.results.records import TOLERANCE, ItemResult
from evaltui.results.report_records import AgainstControl
from evaltui.results.suite_state import SuiteState

SIGNIFICANCE = 0.05  # two-sided, for all the variants together


class CaseScores(NamedTuple):
    """One scorer on one variant: each case's mean over its trials, with a missing score as the worst."""

    means: dict[str, float]
    failed: set[str]  # cases on which the target had an error
    unjudged: set[str]  # cases that lack a score through no fault of the target


def case_scores(suite: SuiteState, info: ScorerInfo, control: SuiteState | None) -> CaseScores:
    key, repeat, worst = info.id, suite.plan.repeat, worst_score(info)
    found = CaseScores({}, set(), set())
    if key not in suite.tallies:
        return found
    variant = suite.plan.variant
    if info.pairwise and variant and variant.is_control:
        return found._replace(means=dict.fromkeys(suite.plan.case_ids, TIE))
    unanswered = set()  # by the control, so that there was nothing to compare with
    if control is not None and variant and variant.reads_control:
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


def against_control_tests(
    control: SuiteState, info: ScorerInfo, scores: dict[SuiteState, CaseScores]
) -> dict[SuiteState, AgainstControl]:
    """Test each variant against the control on one scorer, with Holm's allowance for their number."""
    tests = {
        suite: compare_variants(found, scores[control], info) for suite, found in scores.items() if suite is not control
    }
    made = {suite: test for suite, test in tests.items() if test is not None}
    adjusted = holm([test.p_value for test in made.values()])
    return {
        suite: replace(test, p_value=p_value, significant=test.significant and p_value <= SIGNIFICANCE)
        for (suite, test), p_value in zip(made.items(), adjusted, strict=True)
    }


def compare_variants(ours: CaseScores, theirs: CaseScores, info: ScorerInfo) -> AgainstControl | None:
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
