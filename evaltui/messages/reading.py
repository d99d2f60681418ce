"""Reads inputs and outputs of any shape into messages."""

from typing import Any

from evaltui.base.values import to_text
from evaltui.messages.types import Conversation, Message, Reading


def read_input(value: Any) -> tuple[Message, ...]:
    """The messages that a target was given. Anything but messages is one user message."""
    if value is None:
        return ()
    if isinstance(value, list | tuple) and value and all(isinstance(each, Message) for each in value):
        return tuple(value)
    if _is_chat(value):
        return read_log(value)
    return (Message("user", to_text(value)),)


def read_output(value: Any, history: tuple[Message, ...] = ()) -> Reading:
    """The messages that a target added to `history`. Anything but messages is one assistant message."""
    if isinstance(value, Conversation):
        return Reading(tuple(value))
    if isinstance(value, list | tuple) and value and all(isinstance(each, Message) for each in value):
        return Reading(tuple(value), shows_tools=True)
    if _is_chat(value):
        return Reading(read_log(value), shows_tools=True)
    return Reading((Message("assistant", to_text(value)),))


def read_log(messages: Any) -> tuple[Message, ...]:
    """A whole log, with all its roles."""
    if not _is_chat(messages):
        raise ValueError("messages must be a list of messages.")
    return tuple(Message(each["role"], each["content"] or "") for each in messages if each["role"] != "tool")


def to_chat(messages: Any) -> list[dict[str, Any]]:
    """Plain OpenAI chat dicts."""
    return [{"role": each.role, "content": each.content} for each in messages]


def _is_chat(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(each, dict) and "role" in each for each in value)
