"""How far a mean, or a change in a mean, can be trusted. A case's trials always count as one cluster."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import add

from evaltui.results.records import TOLERANCE
from evaltui.results.report_records import Estimate
from evaltui.results.suite_state import SuiteState

Interval = tuple[float, float]

Z = 1.959963984540054  # of a two-sided 95% interval
ALPHA = 0.04  # the false alarms allowed in one direction: under 5%, yet five flips out of five (1 in 32) count
UNSTABLE_SPREAD = 0.25  # of the scale, between a case's trials
_RUBRIC_LEVELS = 11  # the most that a judge's rubric has, from 0 to 10
_MOST_CASES = 1_000_000
_EXACT_TERMS = 40
_WEIGHT_STEPS = 60


def estimate(suite: SuiteState, scorer_id: str) -> Estimate:
    """The 95% interval of a scorer's mean, and the cases whose trials disagree."""
    info = suite.tallies[scorer_id].info
    clusters, unstable = Counter[tuple[float, int]](), []
    if suite.plan.repeat == 1:  # the common case, without a list for each item
        for score, count in suite.tallies[scorer_id].score_counts.copy().items():
            clusters[score / info.scale, 1] += count
    else:
        for case_id, scores in scores_by_case(suite, scorer_id):
            clusters[sum(scores) / info.scale, len(scores)] += 1
            straddles = info.bounds is not None and len(set(map(info.bounds.hold, scores))) > 1
            if straddles or max(scores) - min(scores) >= UNSTABLE_SPREAD * info.scale - TOLERANCE:
                unstable.append(case_id)
    if clusters.total() < 2:
        return Estimate(None, False, tuple(unstable))
    spread = Spread(clusters)
    low, high = (end * info.scale for end in spread.interval())
    limits = (info.bounds.min, info.bounds.max) if info.role == "threshold" and info.bounds and not info.by else ()
    inside = [limit / info.scale for limit in limits if limit is not None and low < limit < high]
    # Where every case scores the same, as with a perfect mean, the width is only an allowance for unseen cases.
    if not inside or suite.is_shard or spread.variance <= TOLERANCE**2:
        return Estimate((low, high), False, tuple(unstable))
    return Estimate((low, high), True, tuple(unstable), _cases_to_settle(spread, inside, clusters.total()))


def _cases_to_settle(spread: "Spread", limits: list[float], cases: int) -> int | None:
    """How many more cases like these would leave the limits outside the interval, rounded up to two digits."""

    def settles(more: int) -> bool:
        low, high = spread.interval(1 + more / cases)
        return not any(low < limit < high for limit in limits)

    more = bisect_left(range(_MOST_CASES), True, 1, key=settles)
    step = 10 ** max(len(str(more)) - 2, 0)
    return -(-more // step) * step if more < _MOST_CASES else None


def scores_by_case(suite: SuiteState, scorer_id: str) -> Iterator[tuple[str, list[float]]]:
    """Each case that has a score, with the scores of its trials."""
    case_id = ""
    scores: list[float] = []
    for item in suite.items:
        if item is None or (result := item.results.get(scorer_id)) is None or result.score is None:
            continue
        if item.id != case_id:
            if scores:
                yield case_id, scores
            case_id, scores = item.id, []
        scores.append(result.score)
    if scores:
        yield case_id, scores


class Spread:
    """Gives the 95% interval of a mean of scores from 0 to 1, from how many clusters have each sum and size.

    Finely graded scores show their own spread, and get Student's interval. Scores of a few levels get Wilson's,
    which allows for unseen cases at each end of the scale, so that equal scores never give a width of zero.
    """

    def __init__(self, clusters: Counter[tuple[float, int]]) -> None:
        count = sum(size * times for (_, size), times in clusters.items())
        self.mean = mean = math.fsum(total * times for (total, _), times in clusters.items()) / count
        # Fewer than there are clusters, if their sizes differ.
        self.n = count**2 / sum(size * size * times for (_, size), times in clusters.items())
        residuals = [(total - mean * size, times) for (total, size), times in clusters.items()]
        squares = math.fsum([residual**2 * times for residual, times in residuals])
        self.variance = squares / count**2 * self.n
        levels = {total / size for total, size in clusters}
        self.skew: float | None = None  # for Student's interval
        if self.n > _RUBRIC_LEVELS and len({round(level, 9) for level in islice(levels, 200)}) > _RUBRIC_LEVELS:
            self.skew = math.fsum([residual**3 * times for residual, times in residuals]) / squares**1.5

    def interval(self, times: float = 1.0) -> Interval:
        """The interval of the mean, or what it would be with `times` as many clusters like these."""
        mean, variance, n = self.mean, self.variance, self.n * times
        if self.skew is None:
            return _lower_limit(mean, variance, n), 1 - _lower_limit(1 - mean, variance, n)
        error, t = math.sqrt(variance / (n - 1)), _t_quantile(n - 1)
        # Johnson's correction for skew, on the side of the long tail only.
        skew = self.skew / math.sqrt(times) * (2 * t * t + 1) / 6
        return max(mean - (t - min(skew, 0)) * error, 0.0), min(mean + (t + max(skew, 0)) * error, 1.0)


def _t_quantile(freedom: float) -> float:
    """Student's counterpart of `Z`, by Fisher's series, which is within 0.003 from 10 degrees of freedom."""
    return Z + (Z**3 + Z) / (4 * freedom) + (5 * Z**5 + 16 * Z**3 + 3 * Z) / (96 * freedom**2)


def _lower_limit(mean: float, variance: float, n: float) -> float:
    if mean <= TOLERANCE:
        return 0.0
    share = mean**2 / (mean**2 + variance)  # scores of 0 and of mean/share, in this share, have the same moments
    hits = share * n
    limit = (hits + Z**2 / 2 - Z * math.sqrt(hits * (1 - share) + Z**2 / 4)) / (n + Z**2)
    if hits < 3.5 and share < 0.5:  # Wilson's limit is too high for rare events; this is Poisson's, as Byar gives it
        limit = min(limit, share * max(1 - 1 / (9 * hits) - 1.645 / (3 * math.sqrt(hits)), 0) ** 3)
    return limit * mean / share


def difference_interval(differences: Sequence[float], scale: float) -> Interval | None:
    """The 95% interval of a mean of paired differences.

    The largest difference is added once in each direction, which for 0/1 scores is Bonett and Price's interval.
    """
    if len(differences) < 2:
        return None
    reach = max(map(abs, differences)) or scale
    total, n = math.fsum(differences), len(differences) + 2
    centre, mean = total / n, total / len(differences)
    squares = math.fsum([value * value for value in differences]) + 2 * reach**2
    margin = Z * math.sqrt(max(squares / n - centre**2, 0) / n)
    return max(min(centre - margin, mean), -scale), min(max(centre + margin, mean), scale)


def sign_flip_p(differences: Sequence[float]) -> float:
    """The chance of a sum this far from zero, on its side, if each difference had an even chance of either sign.

    The largest differences are rounded to whole weights and counted exactly. The sum of the others is near normal.
    """
    side = math.copysign(1, math.fsum(differences))
    terms = sorted((value * side for value in differences if value), key=abs, reverse=True)
    if not terms:
        return 1.0
    unit = abs(terms[0]) / _WEIGHT_STEPS
    terms, rest = terms[:_EXACT_TERMS], [term / unit for term in terms[_EXACT_TERMS:]]
    weights = [max(round(abs(term) / unit), 1) for term in terms]
    observed = sum(weight for weight, term in zip(weights, terms, strict=True) if term > 0)
    ways = [1]  # to reach each sum of the positive terms' weights
    for weight in reversed(weights):
        ways = list(map(add, ways + [0] * weight, [0] * weight + ways))
    tail: float = sum(ways[observed:])
    if rest:
        needed = 2 * observed + math.fsum(rest) - abs(rest[-1])  # less half a step, for continuity
        spread = math.sqrt(2 * math.fsum([term * term for term in rest]))
        tail = math.fsum(count * math.erfc((needed - 2 * total) / spread) / 2 for total, count in enumerate(ways))
    return math.ldexp(tail, -len(weights))


def alpha_for_each(changed_counts: Sequence[int]) -> float:
    """The level for each of many tests that keeps all their false alarms within `ALPHA`, by Tarone's method.

    A test with k changed cases cannot get under 2**-k, so scorers that hardly moved use up none of the allowance.
    """
    return tarone_level([math.ldexp(1, -count) for count in changed_counts])


def tarone_level(lowest_p_values: Sequence[float]) -> float:
    """Bonferroni's level, shared only among the tests whose lowest possible p-value can reach it."""
    ordered, shares = sorted(lowest_p_values), 1
    while bisect_right(ordered, ALPHA / shares) > shares:
        shares += 1
    return ALPHA / shares
