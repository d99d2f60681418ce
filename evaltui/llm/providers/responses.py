"""Writes and reads OpenAI's Responses protocol, which some models need in place of Chat Completions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from evaltui.analysis.token_counts import token_counts
from evaltui.core.values import to_text
from evaltui.llm.attachments import responses_part, write_content
from evaltui.llm.providers.chat_completions import read_call, write_arguments
from evaltui.llm.request import (
    CUT_OFF,
    FILTERED,
    REFUSED,
    ModelReply,
    ModelRequest,
    ended_early,
    outcome_text,
)
from evaltui.traces.messages import Message

DEFAULT_MAX_TOKENS = None

_UNUSABLE = {"completed": None, "max_output_tokens": CUT_OFF, "content_filter": FILTERED}
_MOVED_FIELDS = {"reasoning_effort": ("reasoning", "effort"), "verbosity": ("text", "verbosity")}


def write(request: ModelRequest, instructions: str, schema: dict[str, Any] | None, schema_name: str) -> dict[str, Any]:
    items: list[dict[str, Any]] = []
    for position, message in enumerate(request.messages):
        echo = request.echoes.get(position)
        items += echo if isinstance(echo, list) else _write_message(message)  # a dict came from Chat Completions
        items += [
            {"type": "function_call_output", "call_id": call.id, "output": outcome_text(call)}
            for call in message.tool_calls
        ]
    body: dict[str, Any] = {"input": items, "store": False}
    if instructions:
        body["instructions"] = instructions
    if request.tools:
        body["include"] = ["reasoning.encrypted_content"]  # nothing is stored, so reasoning must travel with the calls
        body["tools"] = [
            # Strict mode would make every optional parameter required.
            {"type": "function", "strict": False}
            | {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
            for tool in request.tools
        ]
    if schema is not None:
        body["text"] = {"format": {"type": "json_schema", "name": schema_name, "schema": schema, "strict": True}}
    return body


def _write_message(message: Message) -> list[dict[str, Any]]:
    content = write_content(message, responses_part)
    text = [{"role": message.role, "content": content}] if message.content or not message.tool_calls else []
    return text + [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": write_arguments(call)}
        for call in message.tool_calls
    ]


def translate_extra_body(extra_body: Mapping[str, Any]) -> dict[str, Any]:
    """Move the fields that were written for Chat Completions to their places in this protocol."""
    fields = dict(extra_body)
    for name, (group, member) in _MOVED_FIELDS.items():
        if name in fields:
            fields[group] = {member: fields.pop(name), **fields.get(group, {})}
    for name in ("max_tokens", "max_completion_tokens"):
        if name in fields:
            fields["max_output_tokens"] = fields.pop(name)
    return fields


def error_in(body: dict[str, Any]) -> Any:
    return body.get("error") or ("the model failed while answering" if body.get("status") == "failed" else None)


def read(body: dict[str, Any], calls_before: int) -> ModelReply:
    items = body["output"]

    def of_type(kind: str) -> list[dict[str, Any]]:
        return [item for item in items if item["type"] == kind]

    final = [message for message in of_type("message") if message.get("phase") == "final_answer"]
    parts = [part for message in final or of_type("message") for part in message["content"]]
    text = "".join(part["text"] for part in parts if part["type"] == "output_text")
    ending = to_text((body.get("incomplete_details") or {}).get("reason") or body.get("status") or "completed")
    unusable = _UNUSABLE.get(ending, ended_early(ending))
    if refusals := [part["refusal"] for part in parts if part["type"] == "refusal"]:
        text, unusable = "".join(refusals), REFUSED
    calls = tuple(
        read_call(item, item.get("call_id"), number)
        for number, item in enumerate(of_type("function_call"), calls_before + 1)
    )
    thoughts = [
        part["text"] for item in of_type("reasoning") for part in item.get("content") or item.get("summary", ())
    ]
    reasoning = to_text("\n".join(thoughts)) or None
    return ModelReply(to_text(text), calls, reasoning, token_counts(body), unusable, echo=items if calls else None)
