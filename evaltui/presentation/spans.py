"""Reads an item's messages and spans as typed records, and pairs each tool call in a message with its span."""

from collections.abc import Sequence
from itertools import accumulate
from math import inf
from typing import Any, TypeVar, cast

from msgspec import ValidationError, convert
from msgspec.structs import replace

from evaltui.core.values import to_text
from evaltui.results.records import ItemResult, Span
from evaltui.traces import joining
from evaltui.traces.messages import Message, MessageRole, ToolCall, TrajectoryStep
from evaltui.traces.trace import Trace, call_of

T = TypeVar("T")


def read_as(kind: type[T], data: Any) -> T | None:
    """JSON data as a typed record, or None if it has another shape."""
    try:
        return convert(data, kind)
    except ValidationError:
        return None


def read_message(data: Any) -> Message:
    """A stored message. Data of another shape becomes the text of one, so that it is still shown."""
    return read_as(Message, data) or Message(cast(MessageRole, "unknown"), to_text(data))


def spans_of(item: ItemResult) -> Sequence[Span]:
    """The item's spans. For a store or report that has none, they are made from its trajectory and messages."""
    if item.spans or not item.trajectory:
        return item.spans
    messages = [read_message(data) for data in item.messages]
    # A trajectory has no turns. It counts as the last one, or as the one that failed, which the messages lack.
    last_turn = max([0, *turns_of(item, messages)])
    turn = last_turn + (item.error is not None)
    steps = (
        read_as(TrajectoryStep, data) or TrajectoryStep("workflow_step", "", output=data) for data in item.trajectory
    )
    spans = [replace(span, turn=turn) for span in Trace.of_steps(steps).spans]
    calls = [call for message in messages for call in message.tool_calls]
    for number, index in pair_calls(calls, spans, last_turn).items():
        call = calls[number]
        spans[index] = replace(spans[index], input=call.args, output=call.result, call_id=call.id)
    return spans


def turns_of(item: ItemResult, messages: Sequence[Message]) -> list[int]:
    """The turn of each message, from 0. History that came in with the input has negative turns."""
    given = item.input if isinstance(item.input, list) else ()
    before = max(sum(isinstance(data, dict) and data.get("role") == "user" for data in given), 1)
    return [asked - before for asked in accumulate(int(message.role == "user") for message in messages)]


def pair_calls(calls: Sequence[ToolCall], spans: Sequence[Span], last_turn: float = inf) -> dict[int, int]:
    """Map the index of each call to that of its span.

    The last calls pair first, since earlier ones may be history that has no span. Spans after `last_turn` are left out.
    """
    tools = {
        index: call_of(span)
        for index, span in reversed(list(enumerate(spans)))
        if span.kind == "tool" and span.turn <= last_turn
    }
    return joining.pair_calls(dict(reversed(list(enumerate(calls)))), tools)
