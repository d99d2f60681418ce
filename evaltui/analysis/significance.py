"""Tests of significance that know nothing of suites: the sign test, Fisher's exact test, and Holm's correction."""

import math
from collections.abc import Sequence

from evaltui.analysis.statistics import sign_flip_p

_MANY_TERMS = 100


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


def fisher_p(hits: int, size: int, failed: int, total: int) -> float:
    """The chance of `hits` or more failures among `size` cases drawn from `total`, of which `failed` fail."""
    term = math.exp(_log_choose(failed, hits) + _log_choose(total - failed, size - hits) - _log_choose(total, size))
    tail = 0.0
    while term > tail * 1e-12:
        tail += term
        term *= (failed - hits) * (size - hits) / ((hits + 1) * (total - failed - size + hits + 1))
        hits += 1
    return min(tail, 1.0)


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
