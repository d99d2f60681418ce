"""A metric's running value, computed from items' records alone, so that `show` and `merge` need no user code."""

import math
from collections import Counter
from collections.abc import Callable, Sequence

from evaltui.results.confusion import class_score
from evaltui.results.records import ComputedMetric, ItemResult, MetricInfo, ScorerInfo, SuitePlan
from evaltui.results.slices import label_text
from evaltui.results.verdict import Figure

CLASS_KINDS = ("f1", "precision", "recall", "accuracy")
PASS_KINDS = ("pass_at", "pass_all")
NUMBER_KINDS = ("mean", "total", "percentile")


QUANTITIES: dict[str, Callable[[ItemResult], float | None]] = {
    "latency_ms": lambda item: item.duration_ms,
    "first_token_ms": lambda item: item.first_token_ms,
    "tokens": lambda item: item.tokens,
    "cost": lambda item: item.cost,
}


class MetricTally:
    """The base class serves the metrics that the suite's own process computes when the items are done."""

    def __init__(self, info: MetricInfo) -> None:
        self.info = info
        self.covered = 0  # items that gave a value
        self.errors = 0  # items with an error, which count as the worst case
        self.missing_evidence = 0
        self.computed: ComputedMetric | None = None
        self._value: float | None = None
        self._is_current = False

    def add_all(self, items: Sequence[ItemResult]) -> list[ItemResult]:
        """Count some items. Returns those that have no error and still give the metric no evidence."""
        self._is_current = False
        lacking = self._add_all(items)
        self.missing_evidence += len(lacking)
        return lacking

    @property
    def value(self) -> float | None:
        if self.computed is not None:
            return self.computed.value
        if not self._is_current:
            self._value, self._is_current = self._compute(), True
        return self._value

    def figure(self) -> Figure:
        """The totals that the verdict is decided on."""
        info = self.info
        return Figure(
            info.id,
            "metric",
            info.bounds,
            self.value,
            self.covered,
            missing_evidence=self.missing_evidence,
            errors=self.errors,
            problem=self.computed.error if self.computed else None,
        )

    def _add_all(self, items: Sequence[ItemResult]) -> list[ItemResult]:
        self.covered += len(items)
        return []

    def _compute(self) -> float | None:
        return None


def classes_of(info: MetricInfo, item: ItemResult) -> tuple[str | None, str | None]:
    """An item's expected and predicted class. None stands for no ground truth, or no answer."""
    if info.classes is not None:
        expected, predicted = item.classes.get(info.classes, (None, None))
        return expected, predicted if item.error is None else None
    expected = None if item.ground_truth is None else label_text(item.ground_truth) or None
    if item.error is not None:
        return expected, None
    return expected, label_text(item.output if type(item.output) is float else item.answer)


class ClassTally(MetricTally):
    def __init__(self, info: MetricInfo) -> None:
        super().__init__(info)
        self.confusion = Counter[tuple[str | None, str | None]]()

    def _add_all(self, items: Sequence[ItemResult]) -> list[ItemResult]:
        lacking, confusion, info = [], self.confusion, self.info
        for item in items:
            pair = classes_of(info, item)
            if item.error is not None:
                self.errors += 1
            elif pair[0] is None:
                lacking.append(item)
                continue
            else:
                self.covered += 1
            confusion[pair] += 1
        return lacking

    def _compute(self) -> float | None:
        return class_score(self.info, self.confusion)


class PassTally(MetricTally):
    """pass@k and pass^k, over the cases whose trials have all finished."""

    def __init__(self, info: MetricInfo, scorer: ScorerInfo, repeat: int) -> None:
        super().__init__(info)
        self._scorer, self._repeat = scorer, repeat
        self._unfinished: dict[str, list[bool | None]] = {}  # by case; None is a trial that the scorer skipped
        self._cases = Counter[tuple[int, int]]()  # by trials and passes

    def _add_all(self, items: Sequence[ItemResult]) -> list[ItemResult]:
        lacking = []
        for item in items:
            result = item.results.get(self._scorer.id)
            passed: bool | None = False
            if item.error is not None or result is None or (result.score is None and result.not_scorable is None):
                self.errors += 1
            elif result.score is not None:
                self.covered += 1
                passed = self._scorer.is_full_marks(result.score)
            elif result.not_scorable is not None and result.not_scorable.lacks_evidence:
                lacking.append(item)
            else:
                passed = None
            trials = self._unfinished.setdefault(item.id, [])
            trials.append(passed)
            if len(trials) == self._repeat:
                del self._unfinished[item.id]
                if applied := self._repeat - trials.count(None):
                    self._cases[max(applied, self.info.k), trials.count(True)] += 1
        return lacking

    def _compute(self) -> float | None:
        if not self._cases:
            return None
        return math.fsum(count * self._chance(*case) for case, count in self._cases.items()) / self._cases.total()

    def _chance(self, trials: int, passes: int) -> float:
        k = self.info.k
        if self.info.kind == "pass_all":
            return math.comb(passes, k) / math.comb(trials, k)
        return 1 - math.comb(trials - passes, k) / math.comb(trials, k)


class NumberTally(MetricTally):
    """The mean, total or a percentile of a score, a quantity such as latency, or a measure.

    An item with an error counts as the worst score, or else as the worst value of any item.
    """

    def __init__(self, info: MetricInfo, scorer: ScorerInfo | None) -> None:
        super().__init__(info)
        self._scorer = scorer
        self._values: list[float] = []
        self._before_errors: list[float] = []  # what items had measured when they failed

    def _add_all(self, items: Sequence[ItemResult]) -> list[ItemResult]:
        lacking = []
        for item in items:
            value = number_of(self.info, item)
            if item.error is not None:
                self.errors += 1
                self._before_errors += [] if value is None else [value]
            elif value is not None:
                self._values.append(value)
            elif self._failed(item):
                self.errors += 1
            elif not self._is_skipped(item):
                lacking.append(item)
        self.covered = len(self._values)
        return lacking

    def _failed(self, item: ItemResult) -> bool:
        if self._scorer is None:
            return self.info.of not in QUANTITIES and item.has_error  # that scorer may have been about to measure
        result = item.results.get(self._scorer.id)
        return result is None or result.error is not None

    def _is_skipped(self, item: ItemResult) -> bool:
        skip = item.results[self._scorer.id].not_scorable if self._scorer else None
        return skip is not None and not skip.lacks_evidence

    def _compute(self) -> float | None:
        values, info = self._values, self.info
        if not values:
            return None
        if info.kind == "percentile":
            values.sort()  # quick, since all but the newest are in order
        unknown = self.errors + (self.missing_evidence if info.bounds else 0)
        if unknown and info.higher_is_better is not None:
            worst = [self._worst()] * unknown
            values = worst + values if info.higher_is_better else values + worst
        if info.kind == "percentile":
            return percentile_of(values, info.p)
        return math.fsum(values) / (len(values) if info.kind == "mean" else 1)

    def _worst(self) -> float:
        if self._scorer is not None:
            return 0.0 if self.info.higher_is_better else self._scorer.scale
        seen = self._values + self._before_errors
        return min(0.0, *seen) if self.info.higher_is_better else max(seen)


def number_of(info: MetricInfo, item: ItemResult) -> float | None:
    """The value that one item gives a mean, total or percentile."""
    if info.scorer is not None:
        result = item.results.get(info.scorer)
        return None if result is None else result.score
    read = QUANTITIES.get(info.of)
    return item.measures.get(info.of) if read is None else read(item)


def percentile_of(ordered: Sequence[float], p: float) -> float:
    """Interpolate between the two nearest of some sorted values, as NumPy does."""
    below, part = divmod((len(ordered) - 1) * p / 100, 1)
    low = ordered[int(below)]
    return low + (ordered[int(below) + 1] - low) * part if part else float(low)


def new_tally(info: MetricInfo, plan: SuitePlan) -> MetricTally:
    scorer = next((scorer for scorer in plan.scorers if scorer.id == info.scorer), None)
    if info.kind in CLASS_KINDS:
        return ClassTally(info)
    if info.kind in NUMBER_KINDS:
        return NumberTally(info, scorer)
    if info.kind in PASS_KINDS and scorer is not None:
        return PassTally(info, scorer, plan.repeat)
    return MetricTally(info)
