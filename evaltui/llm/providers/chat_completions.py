"""Writes and reads OpenAI's Chat Completions protocol, which most other servers speak too."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from evaltui.analysis.token_counts import token_counts
from evaltui.core.values import to_data, to_text
from evaltui.llm.attachments import chat_completions_part, write_content
from evaltui.llm.request import (
    CUT_OFF,
    FILTERED,
    REFUSED,
    ModelReply,
    ModelRequest,
    ended_early,
    outcome_text,
)
from evaltui.traces.messages import Message, ToolCall

DEFAULT_MAX_TOKENS = None

# Finish reasons, with those that compatible servers and proxies add to OpenAI's.
_WHOLE = ("", "stop", "tool_calls", "function_call", "eos", "eos_token", "end_turn", "stop_sequence", "tool_use")
_FAILED = ("error", "abort", "insufficient_system_resource")
_UNUSABLE = {"length": CUT_OFF, "max_tokens": CUT_OFF, "model_length": CUT_OFF, "content_filter": FILTERED}


def write(request: ModelRequest, instructions: str, schema: dict[str, Any] | None, schema_name: str) -> dict[str, Any]:
    messages = [{"role": "system", "content": instructions}] if instructions else []
    for position, message in enumerate(request.messages):
        messages.append(request.echoes.get(position) or _write_message(message))
        messages += [
            {"role": "tool", "tool_call_id": call.id, "content": outcome_text(call)} for call in message.tool_calls
        ]
    body: dict[str, Any] = {"messages": messages}
    if request.tools:
        body["tools"] = [
            {
                "type": "function",
                "function": {"name": tool.name, "description": tool.description, "parameters": tool.parameters},
            }
            for tool in request.tools
        ]
    if schema is not None:
        json_schema = {"name": schema_name, "schema": schema, "strict": True}
        body["response_format"] = {"type": "json_schema", "json_schema": json_schema}
    return body


def _write_message(message: Message) -> dict[str, Any]:
    if not message.tool_calls:
        return {"role": message.role, "content": write_content(message, chat_completions_part)}
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": write_arguments(call)}}
        for call in message.tool_calls
    ]
    return {"role": "assistant", "content": message.content or None, "tool_calls": calls}


def write_arguments(call: ToolCall) -> str:
    # Some servers parse past arguments, and refuse the request if those were not an object.
    return to_text(call.args) if isinstance(call.args, dict) else "{}"


def error_in(body: dict[str, Any]) -> Any:
    """The failure that a 200 carries, as OpenRouter's do once generation has begun."""
    choice = (body.get("choices") or [{}])[0]
    failed = "the model failed while answering" if choice.get("finish_reason") in _FAILED else None
    return body.get("error") or choice.get("error") or failed


def read(body: dict[str, Any], calls_before: int) -> ModelReply:
    choice = body["choices"][0]
    unusable = _why_unusable(to_text(choice.get("finish_reason") or ""))
    message = (choice.get("message") or {}) if unusable else choice["message"]  # Gemini sends none when it filters
    text = message.get("content") or ""
    if isinstance(text, list):
        text = "".join(part["text"] for part in text if part.get("type") == "text")
    text = to_text(text)
    if message.get("refusal"):
        text, unusable = to_text(message["refusal"]), REFUSED
    raw_calls = message.get("tool_calls") or ()
    calls = tuple(
        read_call(call["function"], call.get("id"), number) for number, call in enumerate(raw_calls, calls_before + 1)
    )
    echo = None
    if calls:
        echo = _write_message(Message("assistant", text, calls))
        echo |= {name: message[name] for name in ("reasoning_content", "reasoning_details") if message.get(name)}
        for written, raw in zip(echo["tool_calls"], raw_calls, strict=True):
            if "extra_content" in raw:  # Gemini's thought signature
                written["extra_content"] = raw["extra_content"]
    reasoning = message.get("reasoning_content") or message.get("reasoning")
    return ModelReply(text, calls, to_text(reasoning) if reasoning else None, token_counts(body), unusable, echo=echo)


def _why_unusable(finish_reason: str) -> str | None:
    kind, _, detail = finish_reason.partition(":")  # Gemini writes "content_filter: PROHIBITED_CONTENT"
    if kind.lower() in _WHOLE:
        return None
    if known := _UNUSABLE.get(kind.lower()):
        return f"{known} ({detail.strip()})" if detail else known
    return ended_early(finish_reason)


def read_call(function: dict[str, Any], call_id: Any, number: int) -> ToolCall:
    """Read one tool call. Arguments that are not JSON stay as text."""
    args = function.get("arguments") or {}
    if isinstance(args, str):
        with suppress(ValueError):
            args = json.loads(args)
    return ToolCall(to_text(function["name"]), to_data(args), id=to_text(call_id or f"call_{number}"))
