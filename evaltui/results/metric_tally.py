"""A metric's running value, computed from items' records alone, so that `show` and `merge` need no user code."""

import math
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from evaltui.results.confusion import class_score
from evaltui.results.metric_kinds import CLASS_KINDS, NUMBER_KINDS, PASS_KINDS, QUANTITIES
from evaltui.results.plan_records import MetricInfo, ScorerInfo, SuitePlan
from evaltui.results.records import ComputedMetric, ItemResult, ScorerResult
from evaltui.results.slices import label_text
from evaltui.results.verdict import Figure

counting = threading.RLock()  # the dashboard reads values on one thread while another counts items


class ItemMiss(NamedTuple):
    """Why one item counts against a metric."""

    reason: str
    value: float | None = None  # None if it gave no evidence


class MetricTally:
    """A metric's running totals. Used as it is, it holds a value that the suite's process computes at the end."""

    def __init__(self, info: MetricInfo) -> None:
        self.info = info
        self.covered = 0  # items that gave a value
        self.errors = 0  # items with an error, which count as the worst case
        self.missing_evidence = 0
        self.misses = 0  # items that are of the wrong class, short of full marks, or outside the bounds
        self.computed: ComputedMetric | None = None
        self._value: float | None = None
        self._is_current = False

    def add_all(self, items: Sequence[ItemResult]) -> list[ItemResult]:
        """Count some items. Returns those that have no error and still give the metric no evidence."""
        with counting:
            self._is_current = False
            without_evidence = self._add_all(items)
            self.missing_evidence += len(without_evidence)
        return without_evidence

    def miss(self, item: ItemResult) -> ItemMiss | None:
        """Say why an item counts against the metric, unless that is its error."""
        return None

    @property
    def value(self) -> float | None:
        if self.computed is not None:
            return self.computed.value
        with counting:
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
        pairs = [classes_of(self.info, item) for item in items]
        without_evidence = [
            item for item, pair in zip(items, pairs, strict=True) if pair[0] is None and item.error is None
        ]
        if without_evidence:
            pairs = [
                pair for item, pair in zip(items, pairs, strict=True) if pair[0] is not None or item.error is not None
            ]
        errors = len([item for item in items if item.error is not None])
        self.errors += errors
        self.covered += len(pairs) - errors
        self.misses += len([pair for pair in pairs if pair[0] != pair[1] and self._concerns(pair)])
        self.confusion.update(pairs)
        return without_evidence

    def _concerns(self, pair: tuple[str | None, str | None]) -> bool:
        label, kind = self.info.label, self.info.kind
        return label is None or (pair[0] == label and kind != "precision") or (pair[1] == label and kind != "recall")

    def miss(self, item: ItemResult) -> ItemMiss | None:
        pair = expected, predicted = classes_of(self.info, item)
        if item.error is None and expected is None:
            return ItemMiss("the case has no ground truth")
        if item.error is not None or expected == predicted or not self._concerns(pair):
            return None
        return ItemMiss(f'expected "{expected}", got ' + ("no class" if predicted is None else f'"{predicted}"'), 0.0)

    def _compute(self) -> float | None:
        return class_score(self.info, self.confusion)


class PassTally(MetricTally):
    """pass@k and pass^k, over the cases whose trials have all finished. An error is a trial that did not pass."""

    def __init__(self, info: MetricInfo, scorer: ScorerInfo, repeat: int) -> None:
        super().__init__(info)
        self._scorer, self._repeat = scorer, repeat
        self._unfinished: dict[str, list[bool | None]] = {}  # by case
        self._cases = Counter[tuple[int, int]]()  # by skipped trials and passes

    def _passed(self, item: ItemResult) -> bool | None:
        """Whether a trial got full marks. None if the scorer does not apply to it."""
        result = item.results.get(self._scorer.id)
        if item.error is not None or result is None:
            return False
        if result.score is not None:
            return self._scorer.is_full_marks(result.score)
        return None if result.not_scorable is not None and not result.not_scorable.lacks_evidence else False

    def _add_all(self, items: Sequence[ItemResult]) -> list[ItemResult]:
        without_evidence = []
        for item in items:
            passed = self._passed(item)
            self.covered += passed is True
            if passed is False:
                miss = self.miss(item)
                if miss is None:
                    self.errors += 1
                elif miss.value is None:
                    without_evidence.append(item)
                else:
                    self.covered += 1
                    self.misses += 1
            trials = self._unfinished.pop(item.id, [])
            trials.append(passed)
            if len(trials) < self._repeat:
                self._unfinished[item.id] = trials
            elif (skipped := trials.count(None)) < self._repeat:
                self._cases[skipped, trials.count(True)] += 1
        return without_evidence

    def miss(self, item: ItemResult) -> ItemMiss | None:
        result = item.results.get(self._scorer.id)
        if item.error is not None or result is None or self._passed(item) is not False:
            return None
        return _scorer_miss(self._scorer, result)

    def case_value(self, items: Sequence[ItemResult]) -> float | None:
        trials = [self._passed(item) for item in items]
        return self._chance(trials.count(None), trials.count(True)) if trials.count(None) < self._repeat else None

    def _compute(self) -> float | None:
        if not self._cases:
            return None
        return math.fsum(count * self._chance(*case) for case, count in self._cases.items()) / self._cases.total()

    def _chance(self, skipped: int, passes: int) -> float:
        k = self.info.k
        trials = max(self._repeat - skipped, k)  # too few trials, and the missing ones have not passed
        if self.info.kind == "pass_all":
            return math.comb(passes, k) / math.comb(trials, k)
        return 1 - math.comb(trials - passes, k) / math.comb(trials, k)


def _scorer_miss(scorer: ScorerInfo, result: ScorerResult) -> ItemMiss | None:
    if result.score is not None:
        return ItemMiss(
            f"{scorer.id} scored {result.score:.3g}" + (f": {result.reason}" if result.reason else ""), result.score
        )
    skip = result.not_scorable
    return ItemMiss(skip.reason or f"{scorer.id} has no score") if skip and skip.lacks_evidence else None


class NumberTally(MetricTally):
    """The mean, total or a percentile of a score, a quantity such as latency, or a measure."""

    def __init__(self, info: MetricInfo, scorer: ScorerInfo | None, *, has_target: bool) -> None:
        super().__init__(info)
        self._scorer = scorer
        self._read = _number_reader(info, has_target=has_target)
        self._item_bounds = info.bounds if info.kind != "total" else None
        self._values: list[float] = []
        self._before_errors: list[float] = []  # what items had measured when they failed

    def _add_all(self, items: Sequence[ItemResult]) -> list[ItemResult]:
        read = self._read
        values = [value for item in items if (value := read(item)) is not None and item.error is None]
        self._values += values
        self.covered += len(values)
        if (bounds := self._item_bounds) and values and not (bounds.hold(min(values)) and bounds.hold(max(values))):
            self.misses += len(values) - sum(map(bounds.hold, values))
        if len(values) == len(items):
            return []
        rest = [item for item in items if item.error is not None or read(item) is None]
        self._before_errors += [value for item in rest if (value := read(item)) is not None]
        self.errors += sum(map(self._failed, rest))
        return [item for item in rest if self.miss(item)]

    def _failed(self, item: ItemResult) -> bool:
        """Whether an error is why the item has no value."""
        if item.error is not None or self._scorer is None:
            return item.error is not None or (self.info.of not in QUANTITIES and item.has_error)
        result = item.results.get(self._scorer.id)
        return result is None or result.error is not None

    def miss(self, item: ItemResult) -> ItemMiss | None:
        value, name = self._read(item), self.info.of
        if item.error is not None or (self._failed(item) if value is None else not self._is_outside(value)):
            return None
        if self._scorer is not None:
            return _scorer_miss(self._scorer, item.results[self._scorer.id])
        if value is not None:
            return ItemMiss(f"{name} is {value:,.6g}", value)
        return ItemMiss(f"its {name} is unknown" if name in QUANTITIES else f'measure("{name}", …) was not called')

    def _is_outside(self, value: float) -> bool:
        return self._item_bounds is not None and not self._item_bounds.hold(value)

    def stand_in(self) -> float | None:
        """The value that an item with an error counts as: the worst score, or else the worst value of any item."""
        higher = self.info.higher_is_better
        if higher is None or not self._values:
            return None
        if self._scorer is not None:
            return 0.0 if higher else self._scorer.scale
        return min(0.0, *self._values, *self._before_errors) if higher else max(self._values + self._before_errors)

    def item_value(self, item: ItemResult, stand_in: float | None) -> float | None:
        value = self._read(item) if item.error is None else None
        if value is None and (self._failed(item) or (self.info.bounds and self.miss(item))):
            return stand_in
        return value

    def _compute(self) -> float | None:
        values, info = self._values, self.info
        if not values:
            return None
        if info.kind == "percentile":
            values.sort()  # quick, since all but the newest are in order
        unknown = self.errors + (self.missing_evidence if info.bounds else 0)
        if unknown and (worst := self.stand_in()) is not None:
            values = [worst] * unknown + values if info.higher_is_better else values + [worst] * unknown
        if info.kind == "percentile":
            return percentile_of(values, info.p)
        return math.fsum(values) / (len(values) if info.kind == "mean" else 1)


def _number_reader(info: MetricInfo, *, has_target: bool) -> Callable[[ItemResult], float | None]:
    scorer_id, name = info.scorer, info.of
    if scorer_id is not None:
        return lambda item: item.results[scorer_id].score if scorer_id in item.results else None
    if name == "latency_ms" and not has_target:
        return lambda item: item.duration_ms or None  # a recorded output may have no time
    return QUANTITIES.get(name) or (lambda item: item.measures.get(name))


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
        return NumberTally(info, scorer, has_target=plan.target is not None)
    if info.kind in PASS_KINDS and scorer is not None:
        return PassTally(info, scorer, plan.repeat)
    return MetricTally(info)
