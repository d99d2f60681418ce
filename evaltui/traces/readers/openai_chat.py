"""Reads OpenAI's chat completions, and the `role` and `content` messages that most libraries share with it."""

from typing import Any

from evaltui.traces.messages import MessageRole
from evaltui.traces.readers import bedrock
from evaltui.traces.readers.content import add_content, is_block_list
from evaltui.traces.readers.media import read_attachment, read_listed
from evaltui.traces.readers.transcript import Draft, Transcript
from evaltui.traces.shapes import UnreadableMessages, filled_fields, get, has, members, word

ROLES: dict[str, MessageRole] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
}
_RESULT_ROLES = ("tool", "function")
_BODIES = ("content", "tool_calls", "function_call", "refusal", "audio")
_FIELDS = frozenset(
    {*_BODIES, "role", "name", "id", "type", "status", "phase", "annotations", "tool_call_id", "is_error", "parsed"}
    | {"reasoning", "reasoning_content", "reasoning_details", "thinking", "provider_specific_fields", "cache_control"}
    | {"images", "tool_name", "thinking_blocks", "attachments", "unread", "tracking_id"}
)
# Fields that SDKs and logs add to a message, and that say nothing of tool calls.
_BOOKKEEPING = frozenset(
    {"timestamp", "time", "created", "created_at", "createdAt", "model", "index", "finish_reason", "stop_reason"}
    | {"usage", "token_usage", "prompt_tokens", "completion_tokens", "total_tokens", "metrics", "latency_ms"}
    | {"raw", "prefix", "weight", "citations", "thought_signature", "thought_signatures", "extra_content"}
)
_NESTED = ("metadata", "provider_specific_fields")
_KNOWN = _FIELDS | _BOOKKEEPING | set(_NESTED)


def has_chat_role(value: Any) -> bool:
    role = word(value, "role")
    return role in ROLES or role in _RESULT_ROLES


def is_message(value: Any) -> bool:
    return has_chat_role(value) and any(has(value, name) for name in _BODIES)


def is_only_message(value: Any) -> bool:
    """Whether the value is a message with no field that reading it as a message would lose."""
    if not is_message(value):
        return False
    fields = filled_fields(value)
    if not (fields - {"metadata"} if "tracking_id" in fields else fields) <= _FIELDS:  # Strands adds both
        return False
    content = get(value, "content")
    return content is None or isinstance(content, str) or is_block_list(content)


def uses_tools(value: Any) -> bool:
    return is_message(value) and bool(
        get(value, "tool_calls") or word(value, "tool_call_id") or bedrock.uses_tools(get(value, "content"))
    )


def add_message(transcript: Transcript, message: Any) -> None:
    role = word(message, "role")
    if role in _RESULT_ROLES:
        failed = bool(get(message, "is_error")) or word(message, "status") == "error"
        name = word(message, "name") or word(message, "tool_name")
        transcript.result(word(message, "tool_call_id"), get(message, "content"), failed=failed, name=name)
    else:
        add_spoken_message(transcript, message, ROLES[role])


def add_spoken_message(transcript: Transcript, message: Any, role: MessageRole) -> Draft:
    """Add a message of the system, the user or the assistant, as opposed to a tool's result."""
    draft = add_content(transcript, role, get(message, "content"), word(message, "id"))
    draft.say(word(message, "refusal") or word(message, "audio", "transcript"))
    draft.think(word(message, "reasoning_content") or word(message, "reasoning") or word(message, "thinking"))
    draft.attachments += (read_attachment(image, "image") for image in members(message, "images"))
    draft.attachments += ["audio"] * bool(get(message, "audio"))
    if isinstance(attached := get(message, "attachments"), list | tuple):
        draft.attachments += map(read_listed, attached)
    draft.unread += map(str, members(message, "unread"))
    for fields in (message, *(get(message, name) for name in _NESTED)):
        draft.note_unknown_fields(fields, _KNOWN if fields is message else _KNOWN - set(_BODIES[:3]))
    add_calls(transcript, draft, message)
    return draft


def add_calls(transcript: Transcript, draft: Draft, message: Any) -> None:
    for call in (*members(message, "tool_calls"), *filter(None, [get(message, "function_call")])):
        if has(call, "args") and (has(call, "result") or has(call, "error")):  # evaltui's own, from a report
            transcript.call(draft, word(call, "name"), get(call, "args"), word(call, "id"), get(call, "error"))
            if get(call, "finished") is not False:
                transcript.result(word(call, "id"), get(call, "result"), name=word(call, "name"))
            continue
        body = get(call, "function") or get(call, "custom") or call
        args = next((get(body, name) for name in ("arguments", "input", "args") if has(body, name)), None)
        transcript.call(draft, word(body, "name"), args, word(call, "id"))


def is_completion(value: Any) -> bool:
    if word(value, "object") == "chat.completion":
        return True
    choices = get(value, "choices")  # some compatible servers leave `object` out
    return isinstance(choices, list) and bool(choices) and is_message(get(choices[0], "message"))


def add_completion(transcript: Transcript, completion: Any) -> None:
    choices = members(completion, "choices")
    if not choices or not is_message(get(choices[0], "message")):
        cause = word(completion, "error", "message")
        raise UnreadableMessages(f"the chat completion holds no message{f': {cause}' if cause else '.'}")
    message, finish = get(choices[0], "message"), word(choices[0], "finish_reason")
    draft = add_spoken_message(transcript, message, "assistant")
    if finish != "stop" or get(message, "content") is None:
        draft.require_answer(f'its finish_reason is "{finish}"')
    draft.model = word(completion, "model")
    draft.set_tokens(get(completion, "usage"), "prompt_tokens", "completion_tokens")
