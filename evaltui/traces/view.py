"""One turn's trace and return value, read together: its messages, all its spans, and what they are evidence of."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from evaltui.core.lazy import lazy
from evaltui.results.records import Span
from evaltui.traces.joining import join_calls
from evaltui.traces.messages import Message, ParsedOutput, ToolCall
from evaltui.traces.reading import read_output, without_closing_turns
from evaltui.traces.requested_calls import asks_for_tools_in_text, offers_tools
from evaltui.traces.trace import ToolEvidence, Trace, call_of


class TraceView:
    def __init__(self, trace: Trace, output: Any, input_messages: tuple[Message, ...]) -> None:
        self._trace, self._output, self._input_messages = trace, output, input_messages

    @lazy
    def parsed(self) -> ParsedOutput:
        """What the return value says by itself."""
        return read_output(self._output, self._input_messages)

    @lazy
    def _joined(self) -> tuple[tuple[Span, ...], list[Span]]:
        calls = [call for message in self.parsed.messages if message.role == "assistant" for call in message.tool_calls]
        if not calls:
            return self._trace.spans, []
        spans, returned = join_calls(self._trace.spans, calls)
        if self.parsed.shows_tools:  # a transcript that the target returns says which of its calls failed
            ids = {span.id for span in returned}
            spans = tuple(replace(span, outcome_unknown=False) if span.id in ids else span for span in spans)
        return spans, returned

    @property
    def spans(self) -> tuple[Span, ...]:
        """The recorded spans, and one for each call that only the return value shows."""
        return self._joined[0]

    @property
    def has_unrecorded_calls(self) -> bool:
        return len(self.spans) > len(self._trace.spans)

    @lazy
    def tool_calls(self) -> tuple[ToolCall, ...]:
        """The calls that are known of. Those of a transcript keep its order, since parallel ones start in any."""
        returned = self._joined[1]
        ids, in_order = {span.id for span in returned}, iter(returned)
        return tuple(call_of(next(in_order) if span.id in ids else span) for span in self.spans if span.kind == "tool")

    @lazy
    def unreturned_calls(self) -> tuple[ToolCall, ...]:
        """The recorded calls that the return value does not show."""
        ids = {span.id for span in self._joined[1]}
        return tuple(call_of(span) for span in self.spans if span.kind == "tool" and span.id not in ids)

    @lazy
    def messages(self) -> tuple[Message, ...]:
        """All that followed the input. Calls that were not returned make a message before the answer."""
        messages, spans = self.parsed.messages, iter(self._joined[1])
        if not self._trace.spans:
            return messages
        messages = tuple(
            replace(message, tool_calls=tuple(call_of(next(spans)) for _ in message.tool_calls))
            if message.role == "assistant"
            else message
            for message in messages
        )
        if not self.unreturned_calls:
            return messages
        last = max(len(without_closing_turns(messages)) - 1, 0)
        return (*messages[:last], Message("assistant", tool_calls=self.unreturned_calls), *messages[last:])

    @lazy
    def unread(self) -> str | None:
        """The name of a block or field in the assistant's messages that no reader knows, if there is one."""
        said = (message for message in (*self.parsed.messages, *self._replies()) if message.role == "assistant")
        return next((name for message in said for name in message.unread), None)

    @lazy
    def tools_in_doubt(self) -> set[str]:
        """The tools that a transcript may show for this run or for another, unless the model calls settle it."""
        names = set(self.parsed.tools_in_doubt)
        return set() if names and any(map(offers_tools, self._models())) else names

    @lazy
    def tool_evidence(self) -> ToolEvidence:
        if self._trace.unseen_tools or self.tools_in_doubt.difference(call.name for call in self.tool_calls):
            return "none"
        known = self._trace.tool_evidence
        if self.unread:  # what `@tool` records does not depend on a model's raw reply
            is_returned = any(message.unread for message in self.parsed.messages if message.role == "assistant")
            return "marked" if known == "marked" and not is_returned else "none"
        if self.calls_tools_in_text:
            return "marked" if self.tool_calls or known != "none" else "none"
        if self.parsed.shows_tools or known == "all" or any(map(offers_tools, self._models())):
            return "all"
        return "marked" if self.tool_calls else known

    @lazy
    def calls_tools_in_text(self) -> bool:
        """Whether a model asked for tools in its text, for the agent to parse, so that no reply lists them as calls."""
        return any(map(asks_for_tools_in_text, self._models()))

    @property
    def why_calls_are_hidden(self) -> str | None:
        """Why the target may have called tools that only `@tool` would show, if there is a sign of that."""
        if self.unread:
            return f'a model\'s reply holds "{self.unread}", which evaltui cannot read'
        if self.calls_tools_in_text:
            return "the model asks for tools in its text"
        if self.tools_in_doubt:
            return "the transcript asks the question twice, and its first calls may be this run's"
        return None

    @lazy
    def total_tokens(self) -> int | None:
        if usages := [span.usage for span in self._trace.spans if span.usage]:
            if any(span.usage is None and span.error is None for span in self._models()):
                return None
            return sum(usage.input_tokens + usage.output_tokens for usage in usages)
        if self._trace.total_tokens is None and self.parsed.input_tokens is not None:
            return self.parsed.input_tokens + (self.parsed.output_tokens or 0)
        return self._trace.total_tokens

    def _models(self) -> Iterator[Span]:
        return (span for span in self._trace.spans if span.kind == "model")

    def _replies(self) -> Iterator[Message]:
        return (span.output for span in self._models() if isinstance(span.output, Message))
