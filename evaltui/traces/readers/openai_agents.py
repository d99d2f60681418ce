"""Reads the OpenAI Agents SDK's run results, whose items wrap those of the Responses API."""

from typing import Any

from evaltui.traces.readers import openai_chat, openai_items
from evaltui.traces.readers.transcript import Transcript
from evaltui.traces.shapes import UnreadableMessages, get, members, word


def is_item(value: Any) -> bool:
    return hasattr(value, "raw_item") and word(value, "type").endswith("_item")


def add_item(transcript: Transcript, item: Any) -> None:
    raw, kind = item.raw_item, word(item, "type")
    if kind == "tool_call_output_item":
        openai_items.add_result(transcript, raw, item.output)  # the raw item has only the output's `str`
    elif openai_chat.is_message(raw):
        openai_chat.add_message(transcript, raw)
    elif kind != "tool_approval_item":  # which repeats the call that waits
        openai_items.add_item(transcript, raw)


def is_result(value: Any) -> bool:
    return hasattr(value, "new_items") and hasattr(value, "final_output")


def add_result(transcript: Transcript, result: Any) -> None:
    if get(result, "is_complete") is False:
        raise UnreadableMessages("the streamed run has not ended. Read all of `stream_events()` before returning it.")
    for item in members(result, "new_items"):
        add_item(transcript, item)
    transcript.keep_assistant_messages()
    if result.final_output is not None:
        transcript.conclude(result.final_output)
    elif not get(result, "interruptions") or not transcript.drafts:
        raise UnreadableMessages("the run ended with no final output.")
    draft, model = transcript.drafts[-1], get(result, "_last_agent", "model")
    draft.model = model if isinstance(model, str) else word(model, "model")
    draft.set_tokens(get(result, "context_wrapper", "usage"))
