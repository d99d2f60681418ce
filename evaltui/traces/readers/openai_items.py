"""Reads the items of OpenAI's Responses API other than messages. LangChain holds the same items as content blocks."""

import re
from typing import Any

from evaltui.traces.readers.media import read_attachment
from evaltui.traces.readers.transcript import Draft, Transcript
from evaltui.traces.shapes import get, has, members, word

_NOTES = (
    *("reasoning", "compaction", "compaction_trigger", "item_reference", "additional_tools", "tool_search_output"),
    *("mcp_list_tools", "mcp_approval_request", "mcp_approval_response", "program", "program_output"),
    *("reasoning_deadline", "current_time_reminder", "configuration_update"),
)
# OpenAI runs these itself, so one item holds both the call and its result.
_HOSTED_CALLS = (
    *("web_search_call", "file_search_call", "code_interpreter_call"),
    *("image_generation_call", "mcp_call", "tool_search_call"),
)
_CALLS = (
    *("function_call", "custom_tool_call", "computer_call", "shell_call", "local_shell_call", "apply_patch_call"),
    *("clock_call", "video_metadata_call", "video_read_call"),
)
RESULTS = tuple(f"{kind}_output" for kind in _CALLS)
KINDS = frozenset({*_NOTES, *_HOSTED_CALLS, *_CALLS, *RESULTS})
# The Agents SDK flags no failure: it hands the model one of these sentences as the result.
_FAILURE = re.compile(
    r"An error occurred while (running the tool|parsing tool arguments)|Tool execution was not approved"
    r"|Tool '.*' (timed out after \S+ seconds|not found)\."
)


def is_item(value: Any) -> bool:
    kind = word(value, "type")
    if kind in _NOTES:
        return has(value, "summary") if kind == "reasoning" else has(value, "id") or has(value, "approve")
    if kind in _HOSTED_CALLS:
        return has(value, "id")
    return kind in KINDS and (has(value, "call_id") or kind == "local_shell_call_output")


def is_unknown_item(value: Any) -> bool:
    """Whether a member of a list of items has the form of an item, but a type that is newer than this reader."""
    kind = word(value, "type")
    return kind not in ("", "message") and not has(value, "role") and (has(value, "id") or has(value, "call_id"))


def add_item(transcript: Transcript, item: Any, draft: Draft | None = None) -> None:
    """Add the item to `draft`, or else to the assistant's message in progress."""
    kind = word(item, "type")
    if kind == "reasoning":
        for part in members(item, "summary") or members(item, "content"):
            (draft or _speaker(transcript)).think(word(part, "text"))
    elif kind in RESULTS:
        add_result(transcript, item, get(item, "output"))
    elif kind in _CALLS or kind in _HOSTED_CALLS:
        _add_call(transcript, item, draft or _speaker(transcript))
    elif kind not in _NOTES:
        (draft or _speaker(transcript)).unread.append(kind or "an item with no type")


def _add_call(transcript: Transcript, item: Any, draft: Draft) -> None:
    kind, id = word(item, "type"), word(item, "call_id") or word(item, "id")
    args = _first(item, "arguments", "input", "action", "queries", "code", "operation")
    args = args.model_dump(exclude_none=True) if hasattr(args, "model_dump") else args
    transcript.call(draft, word(item, "name") or kind.removesuffix("_call"), args, id)
    error, status = get(item, "error"), word(item, "status")
    if kind in _HOSTED_CALLS and (error or status in ("", "completed", "failed")):
        result = error or _first(item, "output", "outputs", "results")
        transcript.result(id, result, failed=bool(error) or status == "failed")
    if kind == "image_generation_call" and get(item, "result"):
        draft.attachments.append(read_attachment(get(item, "result"), "image"))


def add_result(transcript: Transcript, item: Any, output: Any) -> None:
    failed = word(item, "status") in ("failed", "incomplete") or bool(_FAILURE.match(word(item, "output")))
    transcript.result(word(item, "call_id") or word(item, "id"), output, failed=failed)


def _speaker(transcript: Transcript) -> Draft:
    """Return the assistant's message in progress. Items that come before any result belong to one message."""
    last = transcript.drafts[-1] if transcript.drafts else None
    if last and last.role == "assistant" and not any(call.finished for call in last.calls):
        return last
    return transcript.begin("assistant")


def _first(item: Any, *names: str) -> Any:
    return next((value for name in names if (value := get(item, name)) is not None), None)
