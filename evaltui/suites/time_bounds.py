"""Finds out whether a suite's verdict depends on how long its target takes."""

from collections.abc import Iterable
from types import FunctionType

from evaltui.core.locations import is_users
from evaltui.suites.assertions import BoundScorer
from evaltui.suites.metric_plan import BoundMetric
from evaltui.targets import inspection

_TIMES = frozenset({"latency_ms", "first_token_ms"})
_TIMES_OF_SPANS = frozenset({"duration_ms", "total_duration_ms", "start_ms"})


def has_time_bound(scorers: Iterable[BoundScorer], metrics: Iterable[BoundMetric]) -> bool:
    """Whether a gate or a threshold reads one of the target's times."""
    metrics = [metric for metric in metrics if metric.info.bounds]
    if any(info.of in _TIMES for info, _ in metrics):
        return True
    of_metrics = {info.scorer for info, _ in metrics}
    bounded = {bound.scorer for bound in scorers if bound.info.bounds or bound.info.id in of_metrics}
    steps = [step for scorer in bounded for step in scorer.steps.values()]
    return any(map(_reads_a_time, inspection.reachable([*steps, *(metric.function for _, metric in metrics)])))


def _reads_a_time(value: object) -> bool:
    if type(value) is dict:  # an expected trajectory
        return value.get("max_total_duration_ms") is not None
    if type(value) is not FunctionType:
        return False
    names = {name for code in inspection.code_objects(value.__code__) for name in code.co_names}
    if is_users(value.__code__.co_filename):
        return not names.isdisjoint(_TIMES | _TIMES_OF_SPANS)
    return str(value.__module__).startswith("evaltui.scorers.") and not names.isdisjoint(_TIMES)
