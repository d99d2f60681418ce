"""Reads inputs and outputs of any shape into messages."""

from collections.abc import Iterable
from typing import Any

from evaltui.core.values import to_text
from evaltui.traces.messages import Conversation, Message, ParsedOutput
from evaltui.traces.thinking import split_thinking


def read_input(value: Any) -> tuple[Message, ...]:
    """Return the messages that a target was given. Anything but messages is one user message."""
    if type(value) is str and ";base64," not in value:
        return (Message("user", value),)
    if value is None:
        return ()
    # Imported here, so that a suite of plain text never loads the readers.
    from evaltui.traces.readers.media import attachments_in
    from evaltui.traces.readers.recognition import recognise_input

    return recognise_input(value) or (Message("user", to_text(value), attachments=attachments_in(value)),)


def read_output(value: Any, history: tuple[Message, ...] = ()) -> ParsedOutput:
    """Return the messages that a target added to `history`. Anything but messages is one assistant message.

    Raises `UnreadableMessages` for a broken response or transcript, and for a stream that was not read.
    """
    if type(value) is str:
        return _plain_answer(value)
    if isinstance(value, Conversation):
        return ParsedOutput(tuple(value))
    from evaltui.traces.readers.recognition import recognise_output

    return recognise_output(value, history) or _plain_answer(to_text(value))


def _plain_answer(text: str) -> ParsedOutput:
    thinking, answer = split_thinking(text)
    return ParsedOutput((Message("assistant", answer, (), thinking),))


def without_closing_turns(messages: tuple[Message, ...]) -> tuple[Message, ...]:
    """Drop what follows the assistant's last message. A closing "thanks" is no question with an empty answer."""
    end = len(messages)
    while end and messages[end - 1].role != "assistant":
        end -= 1
    return messages[:end]


def read_log(messages: Any) -> tuple[Message, ...]:
    """Read a whole conversation from production, with all its roles. Raises `ValueError` for anything else."""
    from evaltui.traces.readers.lists import read_list
    from evaltui.traces.shapes import UnreadableMessages

    if not isinstance(messages, list | tuple) or not messages:
        kind = "an empty list" if isinstance(messages, list | tuple) else type(messages).__name__
        raise UnreadableMessages(f'messages must be a list such as [{{"role": "user", "content": "Hi"}}], not {kind}.')
    return read_list(messages).messages()


def to_chat(messages: Iterable[Message]) -> list[dict[str, Any]]:
    """Convert messages to OpenAI chat dicts, in which each tool call is followed by its result, as that API demands."""
    chat: list[dict[str, Any]] = []
    for message in messages:
        if not message.tool_calls:
            if message.content or message.reasoning is None:
                chat.append({"role": message.role, "content": message.content})
            continue
        requests, results = [], []
        for number, call in enumerate(message.tool_calls):
            id = call.id or f"call_{len(chat)}_{number}"
            function = {"name": call.name, "arguments": to_text(call.args)}
            result = to_text(call.result if call.problem is None else {"error": call.problem})
            requests.append({"id": id, "type": "function", "function": function})
            results.append({"role": "tool", "tool_call_id": id, "content": result})
        chat += [{"role": "assistant", "content": message.content or None, "tool_calls": requests}, *results]
    return chat
