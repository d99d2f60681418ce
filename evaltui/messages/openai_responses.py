"""OpenAI's Responses API: a response, and the items of its input and output."""

from typing import Any

from evaltui.messages import openai_chat
from evaltui.messages.shapes import UnreadableMessages, count, get, has, members, word
from evaltui.messages.transcript import Draft, Transcript

_NOTES = (
    *("reasoning", "compaction", "compaction_trigger", "item_reference", "additional_tools", "tool_search_output"),
    *("mcp_list_tools", "mcp_approval_request", "mcp_approval_response", "program", "program_output"),
)
# OpenAI runs these itself, so one item holds both the call and its result.
_HOSTED_CALLS = (
    *("web_search_call", "file_search_call", "code_interpreter_call"),
    *("image_generation_call", "mcp_call", "tool_search_call"),
)
_CALLS = ("function_call", "custom_tool_call", "computer_call", "shell_call", "local_shell_call", "apply_patch_call")
_RESULTS = tuple(f"{kind}_output" for kind in _CALLS)
# The Agents SDK flags no failure: it hands the model one of these sentences as the result.
_FAILURES = (
    "An error occurred while running the tool",
    "An error occurred while parsing tool arguments",
    "Tool execution was not approved",
)


def is_item(value: Any) -> bool:
    """An item other than a message."""
    kind = word(value, "type")
    if kind in _NOTES:
        return has(value, "summary") if kind == "reasoning" else has(value, "id") or has(value, "approve")
    if kind in _HOSTED_CALLS:
        return has(value, "id")
    return (kind in _CALLS or kind in _RESULTS) and (has(value, "call_id") or kind == "local_shell_call_output")


def is_model_output(value: Any) -> bool:
    """An item such as one response's `output` holds."""
    if word(value, "type") == "message":
        return word(value, "role") == "assistant"
    return is_item(value) and word(value, "type") not in _RESULTS


def add_item(transcript: Transcript, item: Any) -> None:
    kind, id = word(item, "type"), word(item, "call_id") or word(item, "id")
    if kind == "reasoning":
        for part in members(item, "summary") or members(item, "content"):
            _speaker(transcript).think(word(part, "text"))
    elif kind in _RESULTS:
        add_result(transcript, item, get(item, "output"))
    elif kind in _CALLS or kind in _HOSTED_CALLS:
        args = _first(item, "arguments", "input", "action", "queries", "code", "operation")
        args = args.model_dump(exclude_none=True) if hasattr(args, "model_dump") else args
        transcript.call(_speaker(transcript), word(item, "name") or kind.removesuffix("_call"), args, id)
        error, status = get(item, "error"), word(item, "status")
        if kind in _HOSTED_CALLS and (error or status in ("", "completed", "failed")):
            result = error or _first(item, "output", "outputs", "results")
            transcript.result(id, result, failed=bool(error) or status == "failed")


def add_result(transcript: Transcript, item: Any, output: Any) -> None:
    failed = word(item, "status") in ("failed", "incomplete") or word(item, "output").startswith(_FAILURES)
    transcript.result(word(item, "call_id") or word(item, "id"), output, failed=failed)


def is_response(value: Any) -> bool:
    return word(value, "object") == "response" and has(value, "output")


def add_response(transcript: Transcript, response: Any) -> None:
    status = word(response, "status")
    if get(response, "error") or status in ("failed", "cancelled", "queued", "in_progress"):
        cause = word(response, "error", "message") or "it has no result"
        raise UnreadableMessages(f'the response\'s status is "{status or "failed"}": {cause}')
    for item in members(response, "output"):
        (openai_chat.add_message if openai_chat.is_message(item) else add_item)(transcript, item)
    if not any(draft.content or draft.calls for draft in transcript.drafts):
        cause = word(response, "incomplete_details", "reason")
        raise UnreadableMessages(f"the response has no text and no tool call{f'; it hit {cause}' if cause else ''}.")
    draft = transcript.drafts[-1]
    draft.model = word(response, "model")
    draft.input_tokens = count(response, "usage", "input_tokens")
    draft.output_tokens = count(response, "usage", "output_tokens")


def _speaker(transcript: Transcript) -> Draft:
    """The assistant's message in progress: items that come before any result belong to one."""
    last = transcript.drafts[-1] if transcript.drafts else None
    if last and last.role == "assistant" and not any(call.finished for call in last.calls):
        return last
    return transcript.begin("assistant")


def _first(item: Any, *names: str) -> Any:
    return next((value for name in names if (value := get(item, name)) is not None), None)
