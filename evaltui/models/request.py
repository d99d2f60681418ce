"""What is asked of a model and what it answers, whatever the protocol."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from evaltui.base.values import to_text
from evaltui.messages.types import Message, ToolCall


class ToolSpec(Struct, frozen=True):
    """A tool as the model sees it. `parameters` is a JSON schema."""

    name: str
    description: str
    parameters: dict[str, Any]


class Request(Struct, frozen=True):
    """One question to a model. A `ScriptedModel`'s function gets it as it is."""

    instructions: str
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...] = ()
    schema: Any = None  # a pydantic model class
    echoes: dict[int, Any] = {}  # `Reply.echo`s, by the position of their message

    @property
    def prompt(self) -> str:
        """The text of the last user message."""
        return next((message.content for message in reversed(self.messages) if message.role == "user"), "")


ModelRequest = Request  # its public name


class Reply(Struct, frozen=True):
    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    reasoning: str | None = None
    tokens: tuple[int, int, int] | None = None  # input, output and cached input
    unusable: str | None = None  # why asking again would not help: it was cut off or refused
    invalid: str | None = None  # why the provider itself says to discard it
    echo: Any = None  # the turn in the provider's own form, whose signed reasoning must go back unchanged


CUT_OFF = "was cut off at the token limit. Raise `max_tokens`, which counts reasoning too"


def outcome_text(call: ToolCall) -> str:
    """What the model is told of a tool call."""
    return to_text(call.result) if call.problem is None else f"Error: {call.problem}"


def token_count(usage: Any, name: str) -> int:
    value = usage.get(name) if isinstance(usage, dict) else None
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**53 else 0


def split_thinking(text: str) -> tuple[str | None, str]:
    """The reasoning that some local servers leave at the head of a reply, and the rest."""
    if not text.lstrip().startswith("<think>"):
        return None, text
    thinking, _, rest = text.lstrip().removeprefix("<think>").partition("</think>")
    return thinking.strip() or None, rest.lstrip()
