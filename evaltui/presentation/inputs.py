"""Gives the part of an item's input that fits in one line."""

from typing import Any

from evaltui.core.values import to_text
from evaltui.traces.reading import read_input


def question_text(input: Any) -> str:
    """Return what the user said in a chat, without the system prompt, and any other input as text."""
    try:
        said = (
            [message.content for message in read_input(input) if message.role == "user"] if type(input) is list else []
        )
    except ValueError:
        said = []
    return " ⏎ ".join(said) or to_text(input)
