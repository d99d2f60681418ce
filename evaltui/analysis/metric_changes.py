"""How a suite's metrics moved between two runs, on the cases that both have."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from evaltui.analysis.item_changes import paired_items
from evaltui.analysis.score_changes import Direction
from evaltui.analysis.statistics import sign_flip_p
from evaltui.results.confusion import class_score
from evaltui.results.metric_tally import ClassTally, MetricTally, NumberTally, PassTally, classes_of, new_tally
from evaltui.results.plan_records import MetricInfo
from evaltui.results.records import TOLERANCE, ItemResult
from evaltui.results.suite_state import SuiteState

_TIMES = ("latency_ms", "first_token_ms")
_MAX_CELLS_READ = 300_000

Cases = dict[str, list[ItemResult]]


class MetricChange(Struct):
    """One metric in two runs. `difference` is after less before."""

    id: str
    info: MetricInfo
    before: float
    after: float
    difference: float
    direction: Direction | None  # None if nothing says which way is better
    changed: int = 0  # cases
    p_value: float | None = None  # one-sided; None for a metric that cannot be tested, such as a custom one
    significant: bool = False
    regressed: bool = False

    @property
    def is_time(self) -> bool:
        """Whether the metric is a time. Times vary by machine and hour, so only a threshold can fail them."""
        return self.info.of in _TIMES


def metric_changes(before: SuiteState, after: SuiteState) -> list[MetricChange]:
    """Compare each metric of `after`. A built-in one is computed for `before` too, as it is defined today."""
    if not after.plan.metrics:
        return []
    old, new = _paired_cases(before, after)
    same_items = sum(map(len, old.values())) == len(before.arrivals) == len(after.arrivals)
    changes = []
    for key, tally in after.metrics.items():
        info = tally.info
        if type(tally) is MetricTally:
            was = before.metrics[key].value if same_items and key in before.metrics else None
            change = _change(info, was, tally.value)
        else:
            change = _tested_change(_for_earlier_run(before, info), info, before, after, old, new)
        if change is not None:
            changes.append(change)
    return changes


def uncompared_metrics(before: SuiteState, after: SuiteState, changes: list[MetricChange]) -> list[str]:
    """Name the metrics that had a value and have lost it, since a regression could hide there."""
    lost = before.metric_values().keys() - after.metric_values().keys() - {change.id for change in changes}
    return [f"{key} was not compared: it has no value in this run" for key in after.metrics if key in lost]


def _for_earlier_run(before: SuiteState, info: MetricInfo) -> MetricInfo | None:
    """Today's metric, pointed at what the older run recorded. None if that run lacks it."""
    if info.scorer is not None and info.scorer not in before.tallies:
        return None
    if info.classes is None:
        return info
    twin = before.metrics.get(info.id)
    return replace(info, classes=twin.info.classes) if twin else None


def _paired_cases(before: SuiteState, after: SuiteState) -> tuple[Cases, Cases]:
    """The trials that finished in both runs, by case."""
    old: Cases = defaultdict(list)
    new: Cases = defaultdict(list)
    for was, now in paired_items(before, after):
        old[now.id].append(was)
        new[now.id].append(now)
    return old, new


def _change(info: MetricInfo, was: float | None, now: float | None) -> MetricChange | None:
    if was is None or now is None:
        return None
    if abs(now - was) <= TOLERANCE:
        return MetricChange(info.id, info, was, now, 0.0, "same")
    change = MetricChange(info.id, info, was, now, now - was, None)
    if info.higher_is_better is not None:
        change.direction = "better" if (now > was) == info.higher_is_better else "worse"
    return change


def _tested_change(
    old_info: MetricInfo | None, info: MetricInfo, before: SuiteState, after: SuiteState, old: Cases, new: Cases
) -> MetricChange | None:
    repeat = min(before.plan.repeat, after.plan.repeat)
    if old_info is None or info.k > repeat:
        return None
    was, now = (
        new_tally(old_info, replace(before.plan, repeat=repeat)),
        new_tally(info, replace(after.plan, repeat=repeat)),
    )
    for tally, cases in ((was, old), (now, new)):
        tally.add_all([item for trials in cases.values() for item in trials])
    if (change := _change(info, was.value, now.value)) is None:
        return None
    if isinstance(was, ClassTally) and isinstance(now, ClassTally):
        effect = _class_effect(was, now)
        differences = [math.fsum(map(effect, old[case_id], trials)) for case_id, trials in new.items()]
    else:
        cut = (change.before + change.after) / 2
        value_before, value_after = _case_value(was, cut), _case_value(now, cut)
        pairs = [(value_before(old[case_id]), value_after(trials)) for case_id, trials in new.items()]
        differences = [second - first for first, second in pairs if first is not None and second is not None]
    differences = [difference for difference in differences if abs(difference) > TOLERANCE]
    change.changed = len(differences)
    change.p_value = sign_flip_p(differences) if math.fsum(differences) * change.difference > 0 else 1.0
    return change


def _case_value(tally: MetricTally, cut: float) -> Callable[[list[ItemResult]], float | None]:
    """What one case adds to a metric. For a percentile, that is how many of its trials lie over `cut`."""
    if isinstance(tally, PassTally):
        return tally.case_value
    assert isinstance(tally, NumberTally)
    stand_in = tally.stand_in()

    def case_value(trials: list[ItemResult]) -> float | None:
        values = [value for item in trials if (value := tally.item_value(item, stand_in)) is not None]
        if not values:
            return None
        return sum(value > cut for value in values) if tally.info.kind == "percentile" else sum(values) / len(values)

    return case_value


def _class_effect(was: ClassTally, now: ClassTally) -> Callable[[ItemResult, ItemResult], float]:
    """How much one item's change of class moves the metric: the mean of making it first and making it last."""
    known: dict[object, float] = {}
    cells = len(was.confusion) + len(now.confusion) + was.errors + now.errors

    def effect(old_item: ItemResult, item: ItemResult) -> float:
        move = source, goal = classes_of(was.info, old_item), classes_of(now.info, item)
        if source == goal or source not in was.confusion or goal not in now.confusion:
            return 0.0
        if cells * len(now.confusion) > _MAX_CELLS_READ:  # so many classes that only right and wrong can be counted
            return (goal[0] == goal[1]) - (source[0] == source[1])
        if move not in known:
            first = class_score(now.info, was.confusion - Counter([source]) + Counter([goal]))
            last = class_score(now.info, now.confusion - Counter([goal]) + Counter([source]))
            known[move] = ((first or 0) - (was.value or 0) + (now.value or 0) - (last or 0)) / 2
        return known[move]

    return effect
