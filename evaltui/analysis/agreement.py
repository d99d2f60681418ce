"""The statistics of a judge's agreement with people: its two rates, Cohen's kappa, and the corrected pass rate."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from evaltui.analysis.statistics import Interval, Z
from evaltui.results.report_records import Agreement, CorrectedRate

Cells = Sequence[float]  # TP, FN, FP, TN
Figures = tuple[float | None, float | None, float | None]  # TPR, TNR, kappa

_SIMULATIONS = 1000
_TAIL = 0.017  # under 2.5%, which in simulations held the true kappa only 90 to 95 times in 100
_PRIOR = 0.5  # Jeffreys's, so that a cell with no label yet is not taken to be impossible


class Stratum(NamedTuple):
    """Labels that had the same chance of being drawn."""

    counts: tuple[int, int, int, int]  # TP, FN, FP, TN
    weight: float = 1.0  # of each label
    judge_passed: bool | None = None  # when they were drawn; None if that played no part


class Sample(NamedTuple):
    """The labelled part of the items that a judge passed, or of those that it failed."""

    items: int
    labels: float
    accepted: float  # the share that people passed


def wilson(share: float, count: float) -> Interval:
    """The 95% interval of a share. With no count, it spans everything."""
    if not count:
        return 0.0, 1.0
    centre, margin = share * count + Z**2 / 2, Z * math.sqrt(count * share * (1 - share) + Z**2 / 4)
    return max((centre - margin) / (count + Z**2), 0.0), min((centre + margin) / (count + Z**2), 1.0)


def figures(cells: Cells) -> Figures:
    tp, fn, fp, tn = cells
    by_chance = (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)
    return (
        tp / (tp + fn) if tp + fn else None,
        tn / (tn + fp) if tn + fp else None,
        2 * (tp * tn - fn * fp) / by_chance if by_chance else None,
    )


def weighted_cells(strata: Sequence[Stratum]) -> Cells:
    return [sum(stratum.counts[cell] * stratum.weight for stratum in strata) for cell in range(4)]


def is_weighted(strata: Sequence[Stratum]) -> bool:
    return not all(math.isclose(stratum.weight, strata[0].weight) for stratum in strata)


@lru_cache(maxsize=64)
def agreement(strata: tuple[Stratum, ...]) -> Agreement:
    """The figures with their intervals: Wilson's for unweighted rates, and else simulated."""
    tp, fn, fp, tn = (sum(stratum.counts[cell] for stratum in strata) for cell in range(4))
    tpr, tnr, kappa = values = figures(weighted_cells(strata))
    if is_weighted(strata):
        of_tpr, of_tnr, of_kappa = _simulated_intervals(strata, values)
    else:
        of_tpr = None if tpr is None else wilson(tpr, tp + fn)
        of_tnr = None if tnr is None else wilson(tnr, tn + fp)
        of_kappa = _simulated_intervals([Stratum((tp, fn, fp, tn))], values)[2]
    return Agreement(tp + fn + fp + tn, tp, fn, fp, tn, tpr, tnr, kappa, of_tpr, of_tnr, of_kappa)


def _simulated_intervals(strata: Sequence[Stratum], values: Figures) -> list[Interval | None]:
    """The middle of each figure over tables drawn from each stratum's Dirichlet posterior, with a fixed seed.

    The textbook interval of kappa has no width when the judge makes no mistake, and none allows for weights.
    """
    from random import Random

    gamma = Random(0).gammavariate
    shapes = [(_shape(stratum), sum(stratum.counts) * stratum.weight) for stratum in strata]

    def table() -> Cells:
        cells = [0.0] * 4
        for shape, size in shapes:
            drawn = [gamma(count, 1) if count else 0.0 for count in shape]
            scale = gamma(size + _PRIOR, 1) / sum(drawn)
            cells = [cell + share * scale for cell, share in zip(cells, drawn, strict=True)]
        return cells

    tables = [figures(table()) for _ in range(_SIMULATIONS if any(value is not None for value in values) else 0)]
    intervals: list[Interval | None] = []
    for position, value in enumerate(values):
        found = sorted(drawn[position] or 0.0 for drawn in tables)
        tail = int(len(found) * _TAIL)
        intervals.append(None if value is None else (min(found[tail], value), max(found[-1 - tail], value)))
    return intervals


def _shape(stratum: Stratum) -> list[float]:
    """Add the prior to the cells that a stratum can fill. Its verdicts differ only once the rubric has changed."""
    tp, fn, fp, tn = stratum.counts
    passes = _PRIOR if stratum.judge_passed is not False or tp + fp else 0
    fails = _PRIOR if stratum.judge_passed is not True or fn + tn else 0
    return [tp + passes, fn + fails, fp + passes, tn + fails]


def corrected_rate(passed: Sample, failed: Sample) -> CorrectedRate:
    """People's pass rate, from random labels within the judge's passes and fails, by Zou and Donner's combination."""
    total = passed.items + failed.items
    share = passed.items / total
    estimate = share * passed.accepted + (1 - share) * failed.accepted
    of_share = Z * (passed.accepted - failed.accepted) * math.sqrt(share * (1 - share) / total)

    def margin(side: int) -> float:
        one, other = (wilson(part.accepted, part.labels)[side] - part.accepted for part in (passed, failed))
        return math.hypot(share * one, (1 - share) * other, of_share)

    return CorrectedRate(estimate, (max(estimate - margin(0), 0.0), min(estimate + margin(1), 1.0)))
