"""Reads a response of Anthropic's Messages API. Its message lists are read as chat messages with content blocks."""

from typing import Any

from evaltui.traces.readers.content import add_content
from evaltui.traces.readers.transcript import Transcript
from evaltui.traces.shapes import count, filled_fields, get, has, word

_BLOCK_FIELDS = {
    "text": {"type", "text", "citations", "parsed_output"},
    "thinking": {"type", "thinking", "signature"},
    "redacted_thinking": {"type", "data"},
    "tool_use": {"type", "id", "name", "input", "caller"},
}


def is_response(value: Any) -> bool:
    return word(value, "type") == "message" and word(value, "role") == "assistant" and has(value, "stop_reason")


def add_response(transcript: Transcript, response: Any) -> None:
    draft = add_content(transcript, "assistant", get(response, "content"), word(response, "id"))
    stop = word(response, "stop_reason")
    if stop not in ("end_turn", "stop_sequence"):
        draft.require_answer(f'its stop_reason is "{stop}"')
    draft.model = word(response, "model")
    draft.set_tokens(get(response, "usage"))
    if draft.input_tokens is not None:  # which leaves out what was cached
        for name in ("cache_read_input_tokens", "cache_creation_input_tokens"):
            draft.input_tokens += count(response, "usage", name) or 0


def is_block(value: Any) -> bool:
    """Whether the value is a member of `response.content`, or such a dict from LangChain's content lists."""
    kind = word(value, "type")
    if not isinstance(value, dict) and kind and type(value).__module__.startswith("anthropic."):
        return type(value).__name__.endswith("Block")
    return kind in _BLOCK_FIELDS and len(fields := filled_fields(value)) > 1 and fields <= _BLOCK_FIELDS[kind]
