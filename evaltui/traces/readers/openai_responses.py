"""Reads a response of OpenAI's Responses API."""

from typing import Any

from evaltui.traces.readers import openai_chat, openai_items
from evaltui.traces.readers.transcript import Transcript
from evaltui.traces.shapes import UnreadableMessages, get, has, members, word


def is_model_output(value: Any) -> bool:
    """Whether the value is an item that one response's `output` may hold."""
    if word(value, "type") == "message":
        return word(value, "role") == "assistant"
    return openai_items.is_item(value) and word(value, "type") not in openai_items.RESULTS


def is_response(value: Any) -> bool:
    return word(value, "object") == "response" and has(value, "output")


def add_response(transcript: Transcript, response: Any) -> None:
    status = word(response, "status")
    if get(response, "error") or status in ("failed", "cancelled", "queued", "in_progress"):
        cause = word(response, "error", "message") or "it has no result"
        raise UnreadableMessages(f'the response\'s status is "{status or "failed"}": {cause}')
    for item in members(response, "output"):
        (openai_chat.add_message if openai_chat.is_message(item) else openai_items.add_item)(transcript, item)
    if not any(draft.content or draft.calls for draft in transcript.drafts):
        cause = word(response, "incomplete_details", "reason")
        raise UnreadableMessages(f"the response has no text and no tool call{f'; it hit {cause}' if cause else ''}.")
    draft = transcript.drafts[-1]
    draft.model = word(response, "model")
    draft.set_tokens(get(response, "usage"))
