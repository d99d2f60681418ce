"""What a target did, in order: its messages, model calls, tool calls and steps. Each call appears once."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from itertools import count
from typing import Any

from msgspec import Struct

from evaltui.core.text import one_line, plural
from evaltui.presentation import formatting, marks
from evaltui.presentation.spans import pair_calls, read_as, read_message, spans_of, turns_of
from evaltui.presentation.styled import GAP, Line, StyledText
from evaltui.presentation.tree import Field, Nodes, Section
from evaltui.presentation.values import preview
from evaltui.results.records import ItemResult, Span
from evaltui.traces.messages import Message, ToolCall
from evaltui.traces.trace import call_of


class _ModelInput(Struct):
    messages: list[Any]
    system: str | None = None
    tools: list[Any] | None = None


class Timeline:
    """Builds the nodes under an item's target. Spans are referred to by their index."""

    def __init__(self, item: ItemResult) -> None:
        self._item = item
        self._messages = [read_message(data) for data in item.messages]
        self._spans = spans_of(item)
        self._children: dict[int | None, list[int]] = defaultdict(list)  # the top level is under None
        self._top: list[int] = []  # for each span, the top-level span that holds it
        self._requests: dict[int, _ModelInput] = {}
        indexes: dict[str | None, int] = {}
        for index, span in enumerate(self._spans):
            parent = indexes.get(span.parent_id)
            self._children[parent].append(index)
            self._top.append(index if parent is None else self._top[parent])
            indexes[span.id] = index
            if span.kind == "model" and (request := read_as(_ModelInput, span.input)):
                self._requests[index] = request

    def nodes(self) -> Nodes:
        """The conversation, with each top-level span placed by the message that asked for it, or else by its turn."""
        messages, waiting = self._messages, deque(self._children[None])

        def spans_before(index: int) -> Nodes:
            while waiting and waiting[0] < index:
                yield self._span(waiting.popleft())

        system = next((request.system for request in self._requests.values()), None)
        if system and not any(message.role == "system" and message.content == system for message in messages):
            yield Field("system", system, open=False, only_in_full=True)
        numbers, turns = count(), turns_of(self._item, messages)
        pairs = pair_calls([call for message in messages for call in message.tool_calls], self._spans, max([0, *turns]))
        for at, message in enumerate(messages):
            calls = [(call, pairs.get(next(numbers))) for call in message.tool_calls]
            tops = [self._top[index] for _, index in calls if index is not None]
            ends_turn = message.role == "assistant" and (at + 1 == len(messages) or messages[at + 1].role == "user")
            yield from spans_before(min(tops, default=0))
            if not ends_turn:
                yield from self._said(message)
            yield from (_tool_call(call) for call, index in calls if index is None)
            yield from spans_before(max(tops, default=-1) + 1)
            if ends_turn:  # a turn's answer follows its calls
                later = (index for index in waiting if self._spans[index].turn > turns[at])
                yield from spans_before(next(later, len(self._spans)))
                yield from self._said(message)
        yield from map(self._span, waiting)

    def _said(self, message: Message) -> Nodes:
        """A message of the conversation, without the text that the item's input or output shows already."""
        shown = {"user": self._item.input, "assistant": self._item.answer}.get(message.role)
        return _message(message, with_text=self._has_turns or message.content != shown)

    @cached_property
    def _has_turns(self) -> bool:
        return sum(message.role == "user" for message in self._messages) > 1

    def _span(self, index: int) -> Section:
        span = self._spans[index]
        call = call_of(span)

        def nested() -> Nodes:
            return map(self._span, self._children[index])

        if span.kind == "tool":
            return _tool_call(call, nested, span.mock)
        reply = read_as(Message, span.output) if span.kind == "model" else None

        def children() -> Nodes:
            yield from self._new_input(index) if index in self._requests else [Field("input", span.input)]
            yield from nested()
            yield from self._model_messages([reply]) if reply else [Field("output", span.output)]
            yield Field("error", call.problem, "bad")
            yield Field("note", span.note, "dim")
            if index in self._requests:
                whole = [Field("request", span.input), Field("reply", span.output)]
                yield Section("whole", [("whole request and reply", "dim")], span, whole.copy, open=False, repeats=True)

        outcome = preview(span.output if reply is None else reply.content, 200)
        if reply is not None and reply.tool_calls:
            outcome = [(plural(len(reply.tool_calls), "tool call"), "dim")]
        summary = [("→ ", "dim"), *([(one_line(call.problem), "bad")] if call.problem else outcome)]
        head = [*_head(span.kind, span.name, failed=call.problem is not None), *_facts(span)]
        return Section(span.kind, head, span, children, summary, open=call.problem is not None)

    def _new_input(self, index: int) -> Nodes:
        """The parts of a model's request that no earlier request or reply had."""
        request = self._requests[index]
        before = next((self._requests[other] for other in reversed(self._requests) if other < index), None)
        if before is not None and request.system != before.system:  # the first is at the top of the timeline
            yield Field("system", request.system or "", open=False, only_in_full=True)
        if request.tools and (before is None or request.tools != before.tools):
            yield Field("tools", request.tools, open=False, only_in_full=True)
        messages = self._sent[index]
        # What follows the last reply is new even if the same words were sent before, as with a second "yes".
        last_reply = max((at for at, message in enumerate(messages) if message.role == "assistant"), default=-1)
        new = [
            message
            for at, message in enumerate(messages)
            if at > last_reply or self._first_seen[_identity(message)][0] == index
        ]
        if repeated := len(messages) - len(new):
            yield Field("", f"after {plural(repeated, 'earlier message')}", "dim")
        yield from self._model_messages(new)

    @cached_property
    def _sent(self) -> dict[int, list[Message]]:
        return {index: list(map(read_message, request.messages)) for index, request in self._requests.items()}

    @cached_property
    def _first_seen(self) -> dict[Hashable, tuple[int, Message]]:
        """Each distinct message of the model calls, with the first call that sent or received it."""
        first: dict[Hashable, tuple[int, Message]] = {}
        for index, messages in self._sent.items():
            for message in filter(None, [*messages, read_as(Message, self._spans[index].output)]):
                first.setdefault(_identity(message), (index, message))
        return first

    @cached_property
    def _calls_with_spans(self) -> set[tuple[Hashable, int]]:
        """The tool calls in the models' messages that have a span, each as its message and its number in that."""
        calls = {
            (identity, number): call
            for identity, (_, message) in self._first_seen.items()
            for number, call in enumerate(message.tool_calls)
        }
        paired = pair_calls(list(calls.values()), self._spans)
        return {place for number, place in enumerate(calls) if number in paired}

    def _model_messages(self, messages: Iterable[Message]) -> Nodes:
        """A model's messages. Tool calls that have spans of their own are only counted."""
        for message in messages:
            yield from _message(message)
            if not message.tool_calls:
                continue
            calls = enumerate(message.tool_calls)
            unseen = [call for number, call in calls if (_identity(message), number) not in self._calls_with_spans]
            yield from map(_tool_call, unseen)
            if others := len(message.tool_calls) - len(unseen):
                yield Field("", f"asks for {plural(others, 'tool call')}", "dim")


def conversation_so_far(item: ItemResult) -> Nodes:
    """The turns of an item whose target is still running."""
    for message in map(read_message, item.messages):
        yield from map(_tool_call, message.tool_calls)
        yield from _message(message)


def _identity(message: Message) -> Hashable:
    """What stays the same when a reply is sent back in the next request, with its calls' results filled in."""
    return message.role, message.content, *[(call.name, call.id) for call in message.tool_calls]


def _message(message: Message, *, with_text: bool = True) -> Nodes:
    if message.reasoning:
        yield Field("reasoning", message.reasoning, open=False, only_in_full=True)
    if with_text and message.content:
        yield Field(message.role, message.content, open=False, only_in_full=message.role == "system")
    if message.attachments:
        yield Field("attached", ", ".join(message.attachments), "dim")


def _facts(span: Span) -> Line:
    took = None if span.duration_ms is None else formatting.duration(span.duration_ms)
    first = None if span.first_token_ms is None else f"first token {formatting.duration(span.first_token_ms)}"
    facts = formatting.joined([took, first, formatting.tokens_text([span.usage]) if span.usage else None])
    return [*([GAP, (facts, "dim")] if facts else []), *([GAP, marks.REUSED, (" replayed", "note")] * span.replayed)]


def _head(kind: str, name: str, *, failed: bool) -> list[StyledText]:
    return [(f"{kind} ", "dim"), (one_line(name, 200), "note"), (" failed" if failed else "", "bad")]


def _tool_call(call: ToolCall, nested: Callable[[], Nodes] | None = None, mock: int | None = None) -> Section:
    def children() -> Nodes:
        yield Field("arguments", call.args)
        yield from nested() if nested else ()
        yield Field("result", call.result)
        yield Field("error", call.problem, "bad")
        yield Field("took", None if call.duration_ms is None else formatting.duration(call.duration_ms), "dim")

    outcome = [(one_line(call.problem), "bad")] if call.problem else preview(call.result, 200)
    summary = [*preview(call.args, 60), (" → ", "dim"), *outcome]
    head = _head("tool", call.name, failed=call.failed)
    head += [] if mock is None else [GAP, (f"mock {mock + 1}", "warn")]
    return Section("tool", head, call, children, summary, open=call.problem is not None)
