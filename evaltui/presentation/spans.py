"""Reads an item's messages and spans as typed records, and pairs each tool call in a message with its span."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import accumulate
from math import inf
from typing import Any, TypeVar, cast

from msgspec import Struct, ValidationError, convert
from msgspec.structs import replace

from evaltui.core.values import to_text
from evaltui.results.records import ItemResult, Span
from evaltui.traces.messages import Message, MessageRole, ToolCall

T = TypeVar("T")


class _StoredStep(Struct):
    """A step of `ItemResult.trajectory`. Tool arguments and results that are no objects are wrapped in one."""

    step_type: str = ""
    name: str = ""
    tool_args: Any = None
    tool_result: Any = None
    input: Any = None
    output: Any = None
    error: str | None = None
    duration_ms: float | None = None
    children: "tuple[_StoredStep, ...]" = ()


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
    spans: list[Span] = []

    def add(steps: Iterable[_StoredStep], parent: str | None) -> None:
        for step in steps:
            span = Span(str(len(spans)), parent, "step", step.name, None, step.duration_ms, step.input, step.output,
                        step.error, None, False, turn=turn)  # fmt: skip
            is_tool = step.step_type == "tool_call"
            spans.append(replace(span, kind="tool", input=step.tool_args, output=step.tool_result) if is_tool else span)
            add(step.children, span.id)

    add((read_as(_StoredStep, data) or _StoredStep(output=data) for data in item.trajectory), None)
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
    """Map the index of each call to that of its span: by id, else by name and arguments, else by name.

    The last calls pair first, since earlier ones may be history that has no span. Spans after `last_turn` are left out.
    """
    tools = {
        index: ToolCall(span.name, span.input, id=span.call_id)
        for index, span in enumerate(spans)
        if span.kind == "tool" and span.turn <= last_turn
    }
    keys: list[Callable[[ToolCall], Hashable]] = [
        lambda call: call.id and (call.name, call.id),
        lambda call: (call.name, repr(call.args)),
        lambda call: call.name,
    ]
    pairs: dict[int, int] = {}
    for key in keys:
        candidates = defaultdict(list)
        for index, tool in tools.items():
            candidates[key(tool)].append(index)
        for number, call in reversed(list(enumerate(calls))):
            if tools and number not in pairs and (wanted := key(call)) and candidates[wanted]:
                pairs[number] = candidates[wanted].pop()
                del tools[pairs[number]]
    return pairs
