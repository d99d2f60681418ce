"""Reads LlamaIndex's chat messages, and the final answer of its agents, engines and models."""

from typing import Any

from evaltui.traces.readers import openai_chat
from evaltui.traces.readers.transcript import Transcript
from evaltui.traces.shapes import UnreadableMessages, get, is_instance, word

_ANSWER_FIELDS = {
    "AgentOutput": "response",
    "AgentChatResponse": "response",
    "Response": "response",
    "PydanticResponse": "response",
    "ChatResponse": "message",
    "CompletionResponse": "text",
}


def is_message(value: Any) -> bool:
    return is_instance(value, "llama_index", "ChatMessage")


def add_message(transcript: Transcript, message: Any) -> None:
    role = word(message, "role")
    blocks = [_typed_block(block) for block in message.blocks if block.block_type != "cache"]
    fields = {**message.additional_kwargs, "role": role if role in (*openai_chat.ROLES, "tool", "function") else "ai"}
    if any(block["type"] == "tool_use" for block in blocks):
        fields.pop("tool_calls", None)  # the provider's own copy of the same calls
    openai_chat.add_message(transcript, fields | {"content": blocks})


def _typed_block(block: Any) -> dict[str, Any]:
    kind = block.block_type
    if kind == "tool_call":
        return {"type": "tool_use", "id": block.tool_call_id, "name": block.tool_name, "input": block.tool_kwargs}
    if kind == "thinking":
        return {"type": kind, kind: block.content}
    return {"type": kind, "text": get(block, "text"), "source": block}


def is_result(value: Any) -> bool:
    return is_instance(value, "llama_index", *_ANSWER_FIELDS)


def add_result(transcript: Transcript, result: Any) -> None:
    if is_instance(result, "llama_index", "AgentOutput") and result.structured_response is not None:
        transcript.conclude(result.structured_response)
        return
    answer = next(
        get(result, name) for kind, name in _ANSWER_FIELDS.items() if is_instance(result, "llama_index", kind)
    )
    if answer is None:
        raise UnreadableMessages(f"the {type(result).__name__} holds no answer.")
    if is_message(answer):
        add_message(transcript, answer)
    else:
        transcript.conclude(answer)
