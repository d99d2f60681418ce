"""The figures against known values, and the intervals' coverage by seeded simulation."""

from random import Random

import pytest

from evaltui.analysis.agreement import Sample, Stratum, agreement, corrected_rate, figures


def test_the_corrected_rate_matches_its_formula():
    rate = corrected_rate(Sample(179, 39, 36 / 39), Sample(71, 11, 4 / 11))
    assert (rate.estimate, *rate.interval) == pytest.approx((0.7642, 0.6512, 0.8576), abs=1e-4)


def test_passing_everything_has_no_kappa_to_show_for_it():
    found = agreement((Stratum((47, 0, 3, 0)),))
    assert (found.tpr, found.tnr, found.kappa) == (1, 0, 0)
    assert agreement((Stratum((50, 0, 0, 0)),)).kappa is None


def test_a_judge_without_a_mistake_still_has_an_interval():
    low, high = agreement((Stratum((8, 0, 0, 8)),)).kappa_interval
    assert 0.5 < low < 0.8 and high == 1


def coverage(rate, tpr, tnr, labels, *, stratified, rounds, seed=1):
    """The share of simulated runs of 200 items in which each interval holds the truth: TPR, TNR, kappa, pass rate."""
    random = Random(seed)
    chances = rate * tpr, rate * (1 - tpr), (1 - rate) * (1 - tnr), (1 - rate) * tnr
    truth, held = (*figures(chances), rate), [0] * 4
    for _ in range(rounds):
        items = random.choices(range(4), chances, k=200)
        sides = [[cell for cell in items if cell % 2 == failed] for failed in (0, 1)]
        if stratified:
            drawn = [side[: labels // 2] for side in sides]
        else:
            drawn = [[cell for cell in items[:labels] if cell % 2 == failed] for failed in (0, 1)]
        parts = [(side, taken, not failed) for failed, (side, taken) in enumerate(zip(sides, drawn, strict=True))]
        strata = [
            Stratum(tuple(map(taken.count, range(4))), len(side) / len(taken) if stratified else 1, passed)
            for side, taken, passed in parts
            if taken
        ]
        scale = sum(map(len, drawn)) / sum(sum(stratum.counts) * stratum.weight for stratum in strata)
        found = agreement(tuple(stratum._replace(weight=stratum.weight * scale) for stratum in strata))
        samples = [
            Sample(len(side), len(taken), sum(cell < 2 for cell in taken) / len(taken) if taken else 0.5)
            for side, taken, _ in parts
        ]
        intervals = found.tpr_interval, found.tnr_interval, found.kappa_interval, corrected_rate(*samples).interval
        for at, interval in enumerate(intervals):
            held[at] += interval is None or interval[0] <= truth[at] <= interval[1]
    return [count / rounds for count in held]


@pytest.mark.parametrize("stratified", [False, True])
def test_the_intervals_hold_the_truth(stratified):
    assert min(coverage(0.8, 0.9, 0.7, 50, stratified=stratified, rounds=150)) >= 0.9
