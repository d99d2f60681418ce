"""Reads LangChain's messages, as objects and in their three dict forms, and LangGraph's state."""

from collections.abc import Mapping
from typing import Any

from evaltui.traces.readers import openai_items
from evaltui.traces.readers.content import add_content
from evaltui.traces.readers.openai_chat import ROLES, add_calls
from evaltui.traces.readers.transcript import Draft, Transcript
from evaltui.traces.shapes import filled_fields, get, has, members, word

_KINDS = ("system", "human", "ai", "tool", "function", "chat")
_STRUCTURED = "Returning structured response:"  # the result that an agent gives to its output tool
_KNOWN_EXTRAS = frozenset(
    {"refusal", "reasoning", "reasoning_content", "reasoning_details", "parsed", "audio", "annotations", "citations"}
    | {"tool_calls", "function_call", "tool_outputs"}
)


def _unwrapped(value: Any) -> Any:
    """Return a message's fields from inside the dicts that `dumpd` and `messages_to_dict` make."""
    if isinstance(value, Mapping):
        return value.get("kwargs") if "lc" in value else value.get("data", value)
    return value


def _kind(message: Any) -> str:
    return word(message, "type").removesuffix("MessageChunk").lower()


def is_message(value: Any) -> bool:
    message = _unwrapped(value)
    return _kind(message) in _KINDS and has(message, "content") and (message is not value or is_native(value))


def is_native(value: Any) -> bool:
    return has(value, "additional_kwargs")


def is_short_message(value: Any) -> bool:
    """Whether the value is a message as people write one by hand: `{"type": "human", "content": …}`."""
    if word(value, "type") not in ("system", "human", "ai", "tool") or not has(value, "content"):
        return False
    return filled_fields(value) <= {"type", "content", "id", "name", "tool_calls", "tool_call_id", "status"}


def add_message(transcript: Transcript, value: Any) -> None:
    message = _unwrapped(value)
    kind, content = _kind(message), get(message, "content")
    if kind in ("tool", "function"):
        failed = word(message, "status") == "error"
        transcript.result(word(message, "tool_call_id"), content, failed=failed, name=word(message, "name"))
        return
    role = ROLES.get(word(message, "role") if kind == "chat" else kind, "assistant")
    draft = add_content(transcript, role, content, word(message, "id"))
    draft.say(word(message, "additional_kwargs", "refusal"))
    draft.think(word(message, "additional_kwargs", "reasoning_content"))
    in_content = {call.id for call in draft.calls}  # Anthropic's models list each call in both places
    for call in (*members(message, "tool_calls"), *members(message, "invalid_tool_calls")):
        if word(call, "id") not in in_content:
            invalid = word(call, "type") == "invalid_tool_call" or has(call, "error")
            error = (word(call, "error") or "the call's arguments are not valid JSON") if invalid else None
            transcript.call(draft, word(call, "name") or "unknown", get(call, "args"), word(call, "id"), error)
    _add_extras(transcript, draft, get(message, "additional_kwargs"))
    draft.model = word(message, "response_metadata", "model_name") or word(message, "response_metadata", "model")
    draft.set_tokens(get(message, "usage_metadata"))


def _add_extras(transcript: Transcript, draft: Draft, extras: Any) -> None:
    """Add the calls that only `additional_kwargs` shows, in the provider's own form."""
    if not draft.calls:
        add_calls(transcript, draft, extras)
    for item in members(extras, "tool_outputs"):
        openai_items.add_item(transcript, item, draft)
    draft.note_unknown_fields(extras, _KNOWN_EXTRAS)


def state_of(value: Any) -> Any:
    """Return a graph's state, which `invoke(version="v2")` wraps."""
    return value.value if type(value).__name__ == "GraphOutput" else value


def conclude(transcript: Transcript, state: Any) -> None:
    """Make the state's `structured_response` the final answer, in place of the tool call that carried it."""
    response = get(state, "structured_response")
    if response is None:
        return
    for draft in transcript.drafts:
        carriers = [call for call in draft.calls if str(call.result).startswith(_STRUCTURED)]
        names = {type(response).__name__, *(call.name for call in carriers)}
        draft.calls = [call for call in draft.calls if call.name not in names]
    transcript.conclude(response)
