"""Writes and reads Anthropic's Messages protocol."""

from __future__ import annotations

from typing import Any

from evaltui.analysis.token_counts import token_counts
from evaltui.core.values import to_data, to_text
from evaltui.llm.attachments import anthropic_part, write_content
from evaltui.llm.request import CUT_OFF, REFUSED, ModelReply, ModelRequest, ended_early, outcome_text
from evaltui.traces.messages import Message, ToolCall

DEFAULT_MAX_TOKENS = 8192  # the field is required

_WHOLE = ("", "end_turn", "stop_sequence", "tool_use", "schema_enforcement_failed")
_UNUSABLE = {
    "max_tokens": CUT_OFF,
    "model_context_window_exceeded": "was cut off at the end of the model's context window. Shorten the prompt",
    "refusal": REFUSED,
    "pause_turn": "was paused by the provider before its end",
}


def write(request: ModelRequest, instructions: str, schema: dict[str, Any] | None, schema_name: str) -> dict[str, Any]:
    system = [instructions]
    messages: list[dict[str, Any]] = []
    for position, message in enumerate(request.messages):
        if message.role == "system":
            system.append(message.content)
        elif message.tool_calls:
            messages.append({"role": "assistant", "content": request.echoes.get(position) or _write_calls(message)})
            messages.append({"role": "user", "content": [_write_result(call) for call in message.tool_calls]})
        elif message.content or message.role == "user":  # an empty turn of the assistant's is refused
            messages.append({"role": message.role, "content": write_content(message, anthropic_part)})
    body: dict[str, Any] = {"messages": messages}
    if any(system):
        body["system"] = "\n\n".join(filter(None, system))
    if request.tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in request.tools
        ]
    if schema is not None:
        body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
    return body


def _write_calls(message: Message) -> list[dict[str, Any]]:
    blocks: list[dict[str, Any]] = [{"type": "text", "text": message.content}] if message.content.strip() else []
    for call in message.tool_calls:
        args = to_data(call.args) if isinstance(call.args, dict) else {}
        blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": args})
    return blocks


def _write_result(call: ToolCall) -> dict[str, Any]:
    return {"type": "tool_result", "tool_use_id": call.id, "content": outcome_text(call), "is_error": call.failed}


def error_in(body: dict[str, Any]) -> Any:
    return body.get("error")


def read(body: dict[str, Any], calls_before: int) -> ModelReply:
    blocks, stop = body["content"], body.get("stop_reason") or ""

    def of_type(kind: str) -> list[dict[str, Any]]:
        return [block for block in blocks if block["type"] == kind]

    text = to_text("".join(block["text"] for block in of_type("text")))
    calls = tuple(
        ToolCall(to_text(block["name"]), to_data(block["input"]), id=to_text(block.get("id") or f"call_{number}"))
        for number, block in enumerate(of_type("tool_use"), calls_before + 1)
    )
    signed = [block for block in blocks if block["type"] in ("thinking", "redacted_thinking")]
    return ModelReply(
        text,
        calls,
        reasoning=to_text("\n".join(block["thinking"] for block in of_type("thinking"))) or None,
        tokens=token_counts(body),
        unusable=None if stop in _WHOLE else _UNUSABLE.get(stop) or ended_early(to_text(stop)),
        invalid="the provider could not make it fit the schema" if stop == "schema_enforcement_failed" else None,
        echo=blocks if calls and signed else None,
    )
