"""Reads messages made of typed parts, as OpenTelemetry's GenAI conventions and Vercel's AI SDK write them."""

from collections.abc import Iterator
from typing import Any

from evaltui.core.media import kind_of_media_type
from evaltui.traces.readers.content import add_blocks
from evaltui.traces.readers.openai_chat import ROLES
from evaltui.traces.readers.transcript import Transcript
from evaltui.traces.shapes import first_value, word

_ROLES = {**ROLES, "model": ROLES["assistant"], "tool": ROLES["user"]}
_FIELDS = frozenset({"role", "parts", "content", "finish_reason", "name", "id", "index", "providerOptions"})


def is_message(value: Any) -> bool:
    if type(value) is not dict or type(role := value.get("role")) is not str or role not in _ROLES:
        return False
    if type(parts := value.get("parts")) is list and value.get("content") is None:
        return all(type(part) is dict and word(part, "type") for part in parts)
    content = value.get("content")
    return type(content) is list and any(word(part, "type") in ("tool-call", "tool-result") for part in content)


def add_message(transcript: Transcript, message: Any) -> None:
    match message:  # most have one part, and a file of traces has many thousands
        case {"role": role, "parts": [{"type": "text", "content": str(text)}]} if role != "tool":
            transcript.begin(_ROLES[role], text).note_unknown_fields(message, _FIELDS)
            return
    blocks = [block for part in message.get("content") or message["parts"] for block in _blocks(part)]
    if blocks or message["role"] != "tool":
        add_blocks(transcript, _ROLES[message["role"]], blocks).note_unknown_fields(message, _FIELDS)


def _blocks(part: Any) -> Iterator[Any]:
    """Yield the part in the form that `add_blocks` reads. A part of an unknown type stays as it is."""
    kind = word(part, "type")
    id, name = word(part, "id") or word(part, "toolCallId"), word(part, "name") or word(part, "toolName")
    if kind == "text":
        yield {"type": "text", "text": first_value(part, "content", "text")}
    elif kind in ("reasoning", "thinking"):
        yield {"type": "thinking", "thinking": first_value(part, "content", "text")}
    elif kind in ("tool_call", "server_tool_call", "tool-call"):
        yield {
            "type": "tool_use",
            "id": id,
            "name": name,
            "input": first_value(part, "arguments", "input", "args", kind),
        }
    elif kind in ("tool_call_response", "server_tool_call_response", "tool-result"):
        result = first_value(part, "response", "result", "output", kind)
        failed = bool(part.get("isError"))
        if kind == "tool-result" and word(result, "type") and "value" in result:
            result, failed = result["value"], result["type"].startswith("error")
        yield {"type": "tool_result", "tool_use_id": id, "name": name, "content": result, "is_error": failed}
    elif kind in ("blob", "uri", "file"):
        yield {"type": kind_of_media_type(word(part, "modality")), "source": part}
    elif kind != "step-start":
        yield part
