"""Reads ShareGPT's messages, which have `from` and `value`."""

from typing import Any

from evaltui.traces.messages import MessageRole
from evaltui.traces.readers.content import add_content
from evaltui.traces.readers.openai_chat import ROLES, add_calls
from evaltui.traces.readers.transcript import Transcript
from evaltui.traces.shapes import parsed, word

_SPEAKERS: dict[str, MessageRole] = {**ROLES, **dict.fromkeys(("gpt", "chatgpt", "bing", "bard", "model"), "assistant")}
_RESULTS = ("observation", "tool", "function_response")
_FIELDS = frozenset({"from", "value", "weight", "loss", "markdown", "text"})


def is_message(value: Any) -> bool:
    if type(value) is not dict or "value" not in value:
        return False
    speaker = word(value, "from")
    return speaker in _SPEAKERS or speaker in _RESULTS or speaker == "function_call"


def add_message(transcript: Transcript, message: Any) -> None:
    speaker, value = message["from"], message["value"]
    if speaker in _RESULTS:
        transcript.result("", value)
    elif speaker == "function_call":
        calls = parsed(value)
        add_calls(transcript, transcript.begin("assistant"), {"tool_calls": calls if type(calls) is list else [calls]})
    else:
        draft = add_content(transcript, _SPEAKERS[speaker], value)
        draft.note_unknown_fields(message, _FIELDS)
        if draft.role == "assistant":  # some data sets write calls into the text, each in its own syntax
            draft.unread += (tag for tag in ("<tool_call>", "<functioncall>") if tag in draft.content)
