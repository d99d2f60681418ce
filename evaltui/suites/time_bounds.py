"""Finds out whether a suite's verdict, or its target's answer, depends on how long the model calls take."""

import dis
from collections.abc import Iterable, Iterator
from types import BuiltinFunctionType, FunctionType, ModuleType

from evaltui.core.locations import is_users
from evaltui.suites.assertions import BoundScorer
from evaltui.suites.metric_plan import BoundMetric
from evaltui.targets import inspection

_TIMES = frozenset({"latency_ms", "first_token_ms"})
_TIMES_OF_SPANS = frozenset({"duration_ms", "total_duration_ms", "start_ms"})
_CLOCKS = frozenset(
    {"time", "time_ns", "monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns"}
    | {"Timer", "alarm", "setitimer", "run_coroutine_threadsafe"}
)
_DATES = frozenset({"now", "utcnow"})  # these go into many prompts, and make a deadline only with a duration
_DURATIONS = frozenset({"timedelta", "total_seconds", "seconds", "timestamp"})
_WAITS_FOR_THREADS = frozenset(
    {"result", "wait", "as_completed", "Thread", "Queue", "SimpleQueue"}
    | {"timeout", "timeout_at", "wait_for", "fail_after", "move_on_after"}
)
# The field in which a library's class keeps a time limit.
_LIMIT_FIELDS = {
    "AgentExecutor": "max_execution_time",
    "Agent": "max_execution_time",
    "CompiledStateGraph": "step_timeout",
    "stop_after_delay": "max_delay",
    "stop_before_delay": "max_delay",
}


def has_time_bound(scorers: Iterable[BoundScorer], metrics: Iterable[BoundMetric]) -> bool:
    """Whether a gate or a threshold reads one of the target's times."""
    metrics = [metric for metric in metrics if metric.info.bounds]
    if any(info.of in _TIMES for info, _ in metrics):
        return True
    of_metrics = {info.scorer for info, _ in metrics}
    bounded = {bound.scorer for bound in scorers if bound.info.bounds or bound.info.id in of_metrics}
    steps = [step for scorer in bounded for step in scorer.steps.values()]
    return any(map(_reads_a_time, inspection.reachable([*steps, *(metric.function for _, metric in metrics)])))


def depends_on_time(code: object, on_thread: bool) -> bool:
    """Whether the user's code leads to a clock or a time limit. One on a wait matters only for a call `on_thread`."""
    names: set[str] = set()
    for value in inspection.reachable(code):
        if type(value) is FunctionType and is_users(value.__code__.co_filename):
            names.update(_names_used(value))
        elif (field := _LIMIT_FIELDS.get(type(value).__name__)) and getattr(value, field, None):
            return True
    limits = {*_CLOCKS, *_LIMIT_FIELDS.values(), "stop_after_delay", *(_WAITS_FOR_THREADS if on_thread else ())}
    return bool(names & limits or (names & _DATES and names & _DURATIONS))


def _names_used(function: FunctionType) -> Iterator[str]:
    """Yield the attributes, keyword arguments and globals that a function uses, with a builtin by its own name."""
    for code in inspection.code_objects(function.__code__):
        for instruction in dis.get_instructions(code):
            if instruction.opname == "LOAD_GLOBAL":
                value = function.__globals__.get(instruction.argval)
                if type(value) is not ModuleType:  # such as `time`, in `time.sleep`
                    yield value.__name__ if type(value) is BuiltinFunctionType else instruction.argval
            elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR", "IMPORT_FROM"):
                yield instruction.argval
        yield from (name for names in code.co_consts if type(names) is tuple for name in names if type(name) is str)


def _reads_a_time(value: object) -> bool:
    if type(value) is dict:  # an expected trajectory
        return value.get("max_total_duration_ms") is not None
    if type(value) is not FunctionType:
        return False
    names = {name for code in inspection.code_objects(value.__code__) for name in code.co_names}
    if is_users(value.__code__.co_filename):
        return not names.isdisjoint(_TIMES | _TIMES_OF_SPANS)
    return str(value.__module__).startswith("evaltui.scorers.") and not names.isdisjoint(_TIMES)
