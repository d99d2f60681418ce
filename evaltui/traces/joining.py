"""Joins the tool calls that messages show with those that `@tool` recorded, so that each call has one span."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence

from msgspec.structs import replace

from evaltui.results.records import Span
from evaltui.traces.messages import ToolCall
from evaltui.traces.trace import call_of, span_of_call, with_outcome

_KEYS: tuple[Callable[[ToolCall], Hashable], ...] = (
    lambda call: call.id and (call.name, call.id),
    lambda call: (call.name, arguments_key(call)),
    lambda call: call.name,
)


def pair_calls(calls: Mapping[int, ToolCall], others: Mapping[int, ToolCall]) -> dict[int, int]:
    """Pair two sets of calls in their order: by id, else by name and arguments, else by name. Maps key to key."""
    pairs: dict[int, int] = {}
    unpaired = dict(others)
    for key_of in _KEYS:
        if not unpaired or len(pairs) == len(calls):
            break
        candidates: dict[Hashable, deque[int]] = defaultdict(deque)
        for index, other in unpaired.items():
            candidates[key_of(other)].append(index)
        for number, call in calls.items():
            if number not in pairs and (key := key_of(call)) and candidates[key]:
                pairs[number] = candidates[key].popleft()
                del unpaired[pairs[number]]
    return pairs


def join_calls(
    spans: Sequence[Span], calls: Sequence[ToolCall], asked_by: Sequence[int] = ()
) -> tuple[tuple[Span, ...], list[Span]]:
    """Return the spans with `calls` joined in, and each call's span.

    A call with no span gets one right after the call before it. `asked_by` may give, for each call, the index of the
    model span that asked for it, which the call then follows.
    """
    tools = {index: call_of(span) for index, span in enumerate(spans) if span.kind == "tool"}
    pairs = pair_calls(dict(enumerate(calls)), tools)
    joined, added = list(spans), defaultdict[int, list[Span]](list)
    position = min(pairs.values(), default=len(spans))
    parent_id = spans[position].parent_id if pairs else None
    start_ms, of_calls = None, []
    for number, call in enumerate(calls):
        if asked_by and (number == 0 or asked_by[number] != asked_by[number - 1]):
            model = spans[asked_by[number]]
            position, parent_id = asked_by[number] + 1, model.parent_id
            start_ms = None if model.start_ms is None else model.start_ms + (model.duration_ms or 0)
        if (index := pairs.get(number)) is not None:
            span = joined[index] = _merged(spans[index], call)
            position, parent_id = _end_of(spans, index), span.parent_id
        else:
            span_id = f"{spans[asked_by[number]].id}.{number + 1}" if asked_by else f"call{number + 1}"
            span = replace(span_of_call(span_id, parent_id, call), start_ms=start_ms)
            added[position].append(span)
        of_calls.append(span)
    ordered = [span for index in range(len(spans) + 1) for span in (*added.get(index, ()), *joined[index : index + 1])]
    return tuple(ordered), of_calls


def arguments_key(call: ToolCall) -> str:
    return repr(sorted(call.args.items(), key=lambda pair: str(pair[0])) if type(call.args) is dict else call.args)


def _merged(span: Span, call: ToolCall) -> Span:
    """The call as the model worded it, with the outcome that was seen first hand, if it was."""
    if (span.call_id and not span.finished) or (span.outcome_unknown and span.output is None):  # it was only asked for
        span = with_outcome(span, call)
    return replace(span, input=call.args, call_id=call.id or span.call_id, error=span.error or call.error)


def _end_of(spans: Sequence[Span], index: int) -> int:
    """The index after a span and those that ran inside it."""
    ids = {spans[index].id}
    while (index := index + 1) < len(spans) and spans[index].parent_id in ids:
        ids.add(spans[index].id)
    return index
