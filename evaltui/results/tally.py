"""One scorer's running totals."""

import math

from evaltui.results.records import ScorerInfo, ScorerResult

_UNIT = 2.0**90  # scores are summed as integers, so a mean does not depend on the order of the items
BUCKETS = 10


class Tally:
    __slots__ = (
        "_total",
        "errors",
        "histogram",
        "info",
        "misses",
        "missing_evidence",
        "scored",
        "skipped",
        "used_network",
    )

    def __init__(self, info: ScorerInfo) -> None:
        self.info = info
        self.scored = 0
        self.misses = 0  # items outside the bounds
        self.errors = 0
        self.skipped = 0  # not scorable, for whatever cause
        self.missing_evidence = 0  # of those, for lack of evidence
        self.used_network = False
        self.histogram = [0] * BUCKETS
        self._total = 0

    def add(self, result: ScorerResult) -> None:
        score = result.score
        if score is not None:
            self.scored += 1
            self._total += int(score * _UNIT)
            self.misses += self.info.misses(result)
            self.histogram[min(int(score / self.info.scale * BUCKETS), BUCKETS - 1)] += 1
        elif result.not_scorable is not None:
            self.skipped += 1
            self.missing_evidence += result.not_scorable.lacks_evidence
        if result.error is not None:
            self.errors += 1
        for step in result.steps:
            if step.used_network:
                self.used_network = True

    @property
    def mean(self) -> float | None:
        return self._total / (self.scored * int(_UNIT)) if self.scored else None

    @property
    def held(self) -> bool | None:
        """Whether the gate or threshold holds so far. None if it is tracked only, or has no score yet."""
        mean, bounds = self.mean, self.info.bounds
        if mean is None or bounds is None:
            return None
        return self.misses == 0 if self.info.role == "gate" else bounds.hold(mean)

    def explain_miss(self) -> str:
        """A gate or threshold that does not hold, in words."""
        info, mean = self.info, self.mean
        assert mean is not None and info.bounds is not None
        if info.role == "gate":
            return f"gate {info.id} missed on {self.misses:,} of {self.scored:,}"
        low, high = info.bounds.min, info.bounds.max
        side, limit = ("under", low) if low is not None and mean < low else ("over", high or 0.0)
        digits = next((n for n in range(2, 10) if not math.isclose(round(mean, n), round(limit, n))), 10)
        return f"{info.id} {mean:.{digits}f} is {side} {limit:.{digits}f}"
