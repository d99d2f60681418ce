"""A request to a model and its reply, in a form that does not depend on the protocol."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from msgspec import Struct

from evaltui.core.media import Attachment, as_attachment
from evaltui.core.text import one_line
from evaltui.core.values import to_text
from evaltui.traces.messages import Message, ToolCall


class ToolSpec(Struct, frozen=True):
    """A tool as the model sees it. `parameters` is a JSON schema."""

    name: str
    description: str
    parameters: dict[str, Any]


class ModelRequest(Struct, frozen=True):
    """One request to a model. A `ScriptedModel`'s function receives it."""

    instructions: str
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...] = ()
    schema: Any = None  # a pydantic model class
    echoes: dict[int, Any] = {}  # `ModelReply.echo`s, by the position of their message

    @property
    def prompt(self) -> str:
        """The text of the last user message."""
        return next((message.content for message in reversed(self.messages) if message.role == "user"), "")

    @property
    def attachments(self) -> tuple[Attachment, ...]:
        """The images and files that are sent, in order. No protocol takes any in the assistant's own earlier turns."""
        sent = (message for message in self.messages if message.role != "assistant")
        return tuple(as_attachment(attached) for message in sent for attached in message.attachments)


if TYPE_CHECKING:
    from evaltui.analysis.token_counts import Counts
else:  # a recorded reply is decoded by this type, and older ones have fewer counts
    Counts = tuple[int, ...]


class ModelReply(Struct, frozen=True):
    """A model's reply, with what the provider reports about it."""

    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    reasoning: str | None = None
    tokens: Counts | None = None
    unusable: str | None = None  # why asking again would not help: it was cut off or refused
    invalid: str | None = None  # why the provider itself says to discard it
    echo: Any = None  # the turn in the provider's own form, whose signed reasoning must go back unchanged
    cost: float | None = None  # in US dollars, if the reply states it


CUT_OFF = "was cut off at the token limit. Raise `max_tokens`, which counts reasoning too"
FILTERED = "was withheld by the provider's content filter"
REFUSED = "was a refusal"


def ended_early(reason: str) -> str:
    """The `unusable` text for a finish reason that is not known to mean a whole reply."""
    return f'ended with the reason "{one_line(reason, 100)}", so it may not be whole'


def outcome_text(call: ToolCall) -> str:
    """The text that tells the model a tool call's result or error."""
    return to_text(call.result) if call.problem is None else f"Error: {call.problem}"
