"""Gives the part of an item's input that fits in one line."""

from typing import Any

from evaltui.core.values import to_text
from evaltui.results.records import ItemResult
from evaltui.traces.messages import Message
from evaltui.traces.reading import read_input, without_closing_turns


def question_text(input: Any) -> str:
    """Return what the user said in a chat, without the system prompt, and any other input as text."""
    return " ⏎ ".join(message.content for message in _chat(input) if message.role == "user") or to_text(input)


def shown_input(item: ItemResult) -> Any:
    """Return a chat's last question, if the item has the whole conversation to show below it, or else the input."""
    chat = _chat(item.input) if item.messages else ()
    asked = [message.content for message in without_closing_turns(chat) if message.role == "user"]
    if chat and chat[-1].role == "user" and len(item.messages) > len(chat):  # the answer is not part of the input
        return chat[-1].content or item.input
    return (asked and asked[-1]) or item.input


def _chat(input: Any) -> tuple[Message, ...]:
    try:
        messages = read_input(input) if type(input) is list else ()
    except ValueError:
        return ()
    return messages if len(messages) > 1 else ()
