"""Reads inputs and outputs of any shape into messages."""

from collections.abc import Iterable
from typing import Any

from evaltui.core.media import as_attachment, chat_part, interleave, may_hold_media, split_media
from evaltui.core.values import to_text
from evaltui.traces.messages import Conversation, Message, ParsedOutput
from evaltui.traces.thinking import split_thinking


def read_input(value: Any) -> tuple[Message, ...]:
    """Return the messages that a target was given. Anything but messages is one user message."""
    if type(value) is str and not may_hold_media(value):
        return (Message("user", value),)
    if value is None:
        return ()
    # Imported here, so that a suite of plain text never loads the readers.
    from evaltui.traces.readers.media import data_as_message
    from evaltui.traces.readers.recognition import recognise_input

    return recognise_input(value) or (data_as_message(value),)


def read_output(value: Any, history: tuple[Message, ...] = ()) -> ParsedOutput:
    """Return the messages that a target added to `history`. Anything but messages is one assistant message.

    Raises `UnreadableMessages` for a broken response or transcript, and for a stream that was not read.
    """
    if type(value) is str:
        return _plain_answer(value)
    if isinstance(value, Conversation):
        return ParsedOutput(tuple(value))
    from evaltui.traces.readers.recognition import recognise_output

    return recognise_output(value, history) or _data_as_answer(value)


def _plain_answer(text: str, linked: tuple[str, ...] = ()) -> ParsedOutput:
    thinking, answer = split_thinking(text)
    answer, attachments = split_media(answer) if may_hold_media(answer) else (answer, ())
    return ParsedOutput((Message("assistant", answer, (), thinking, "", attachments + linked),))


def _data_as_answer(value: Any) -> ParsedOutput:
    """Read data as an answer. Of its links, only images are attachments, as others are mostly search results."""
    text = to_text(value)
    if "://" not in text or "image" not in text:
        return _plain_answer(text)
    from evaltui.traces.readers.media import attachments_in

    return _plain_answer(text, tuple(found for found in attachments_in(value) if found == "image" and found.url))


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


def _chat_content(message: Message) -> Any:
    """The text, or a list of parts with the user's attachments. That API takes none in other roles."""
    held = tuple(attached for attached in message.attachments if as_attachment(attached).source)
    return (
        list(map(chat_part, interleave(message.content, held))) if held and message.role == "user" else message.content
    )


def to_chat(messages: Iterable[Message]) -> list[dict[str, Any]]:
    """Convert messages to OpenAI chat dicts, in which each tool call is followed by its result, as that API demands."""
    chat: list[dict[str, Any]] = []
    for message in messages:
        if not message.tool_calls:
            if message.content or message.reasoning is None:
                chat.append({"role": message.role, "content": _chat_content(message)})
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
