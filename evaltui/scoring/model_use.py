"""Adds up the tokens and dollars that one answer took, whether its model calls were live or replayed."""

from typing import NamedTuple

from evaltui.analysis.pricing import cost, priced
from evaltui.results.records import Span, Usage
from evaltui.traces.messages import Message
from evaltui.traces.trace import Trace
from evaltui.traces.view import TraceView


class ModelUse(NamedTuple):
    """The usage that is known of. With a `gap`, which says why in words, there may have been more."""

    usages: tuple[Usage, ...]
    gap: str | None = None
    calls: int = 0

    @property
    def tokens(self) -> int | None:
        return None if self.gap else self.known_tokens

    @property
    def cost(self) -> float | None:
        return None if self.gap else cost(self.usages)

    @property
    def known_tokens(self) -> int:
        return sum(usage.input_tokens + usage.output_tokens for usage in self.usages)

    @property
    def known_cost(self) -> float:
        return round(sum(cost([usage]) or 0.0 for usage in self.usages), 12)

    @property
    def unpriced_model(self) -> str | None:
        return next((usage.model for usage in self.usages if cost([usage]) is None), None)


def model_use(trace: Trace, view: TraceView | None = None) -> ModelUse:
    """Read the model spans, or where there are none, what the return value says of its tokens."""
    calls = [span for span in trace.spans if span.kind == "model"]
    usages = (*(span.usage for span in calls if span.usage), *trace.reported_usage)
    if not calls and not usages:
        if view and (reported := reported_usage(view)):
            return ModelUse((reported,))
        if trace.total_tokens is not None:
            return ModelUse((Usage("unknown", trace.total_tokens, 0),))
    gap = None if calls or usages else "no model call of the target was seen"
    if trace.unseen_calls:
        gap = f"the target's model calls may not all have been seen: {trace.unseen_calls}"
    elif silent := next((span for span in calls if span.usage is None and not _was_refused(span)), None):
        gap = f"a reply of {silent.name} did not say how many tokens it took"
    return ModelUse(usages, gap, len(calls))


def reported_usage(view: TraceView) -> Usage | None:
    """The tokens that a return value tells of. None if the calls themselves were seen, which would count them twice."""
    parsed = view.parsed
    if parsed.input_tokens is None or any(span.kind == "model" for span in view.spans):
        return None
    return priced(Usage(parsed.model or "unknown", parsed.input_tokens, parsed.output_tokens or 0))


def first_token_ms(trace: Trace) -> float | None:
    """When a streaming target gave its first piece, or else when the model's last reply began, if that was streamed."""
    if trace.first_token_ms is not None:
        return trace.first_token_ms
    replies = (span for span in reversed(trace.spans) if span.kind == "model" and isinstance(span.output, Message))
    last = next(replies, None)
    if last is None or last.start_ms is None or last.first_token_ms is None:
        return None
    return round(last.start_ms + last.first_token_ms, 3)


def _was_refused(span: Span) -> bool:
    """Whether a request failed before any of its reply came. Providers do not bill those."""
    return span.error is not None and span.output is None and span.first_token_ms is None
