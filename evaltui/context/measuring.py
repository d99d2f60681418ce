"""`measure`: a number that a target or a scorer reports about its item."""

import math
from typing import Any, SupportsFloat

from evaltui.context.call import current
from evaltui.context.spans import SpanRecorder, recorder_for
from evaltui.core.errors import EvaltuiError
from evaltui.results.metric_kinds import QUANTITIES


def measure(name: str, value: SupportsFloat) -> None:
    """Record a number for the current item, which `metrics.mean(name)`, `total` and `percentile` can read.

    Calls with one name add up within an item. Outside a run it does nothing, so it can stay in production code.
    """
    context = current.get()
    recorder = recorder_for("measure()") if context is None or context.role == "target" else None
    if recorder is not None:
        measures = recorder.measures  # they go with the output, and so come back when that is reused
    elif context is None or context.role == "target" or context.abandoned:
        return
    else:
        by_caller = context.item_context.measures
        if context.name not in by_caller or by_caller[context.name][0] is not context:  # a scorer can start over
            by_caller[context.name] = context, {}
        measures = by_caller[context.name][1]
    if not isinstance(name, str) or not name.strip():
        raise EvaltuiError(f'measure takes a name and a number, as in measure("retries", 2), not {name!r}.')
    if name in QUANTITIES:
        raise EvaltuiError(f'evaltui measures "{name}" itself. Give this measure another name.')
    with SpanRecorder.lock:
        measures[name] = finite_number(measures.get(name, 0.0) + finite_number(value, name), name)


def finite_number(value: Any, name: str) -> float:
    """Convert a measure or a custom metric's value, which may be a NumPy number or a bool."""
    if not hasattr(value, "__float__") or not math.isfinite(number := float(value)):
        raise EvaltuiError(f'"{name}" must be a finite number, not {repr(value)[:60]}.')
    return number
