"""Reads the latency, usage and trace that came with a recorded output."""

import math
from typing import Any

from msgspec.structs import replace

from evaltui.analysis.pricing import priced
from evaltui.core.errors import EvaltuiError
from evaltui.results.records import Usage
from evaltui.suites.case import Case
from evaltui.traces.shapes import get, word
from evaltui.traces.trace import Trace


def recorded_latency(case: Case) -> float | None:
    return _number(case.latency_ms)


def recorded_trace(case: Case, default: Trace) -> Trace:
    """Return the case's trace, or else `default` with the logged usage. Raises if the trace cannot be scored."""
    if case.trace is not None:
        if case.trace.problem:
            raise EvaltuiError(case.trace.problem)
        return case.trace
    if case.usage is None:
        return default
    used = _count(case.usage, "input_tokens", "prompt_tokens", "inputTokens", "promptTokens")
    written = _count(case.usage, "output_tokens", "completion_tokens", "outputTokens", "completionTokens")
    if used is None or written is None:
        total = _count(case.usage, "total_tokens", "totalTokens") or _number(case.usage)
        return replace(default, total_tokens=None if total is None else int(total))
    # Anthropic counts cached tokens apart from the input, and OpenAI within it.
    read, kept = (_count(case.usage, f"cache_{name}_input_tokens") or 0 for name in ("read", "creation"))
    details = get(case.usage, "prompt_tokens_details") or get(case.usage, "input_tokens_details")
    model = word(case.usage, "model") or word(case.metadata, "model") or "unknown"
    cached = read or _count(details, "cached_tokens") or 0
    usage = priced(Usage(model, used + read + kept, written, cached, cache_write_tokens=kept))
    return replace(default, reported_usage=(usage,), total_tokens=usage.input_tokens + written)


def _count(usage: Any, *names: str) -> int | None:
    return next((int(found) for name in names if (found := _number(get(usage, name))) is not None), None)


def _number(value: Any) -> float | None:
    """Read a number, also from a table's text. Anything else is no evidence."""
    try:
        return float(value) if not isinstance(value, bool) and 0 <= float(value) < math.inf else None
    except (TypeError, ValueError):
        return None
