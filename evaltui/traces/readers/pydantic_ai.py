"""Reads pydantic-ai's run results and messages."""

from typing import Any

from evaltui.core.values import to_text
from evaltui.traces.readers.media import attachments_in, read_attachment
from evaltui.traces.readers.transcript import Draft, Transcript
from evaltui.traces.shapes import UnreadableMessages, get, members, parsed, word

_ACCEPTED = "Final result processed."  # the result of the output tool's call that ended a run


def is_message(value: Any) -> bool:
    parts = get(value, "parts")
    if word(value, "kind") not in ("request", "response") or not isinstance(parts, list | tuple):
        return False
    return all(word(part, "part_kind") for part in parts)


def add_message(transcript: Transcript, message: Any) -> None:
    if word(message, "kind") == "request":
        for part in members(message, "parts"):
            _add_request_part(transcript, part)
        return
    draft = transcript.begin("assistant")
    draft.model = word(message, "model_name")
    draft.set_tokens(get(message, "usage"))
    joint = "\n"
    for part in members(message, "parts"):
        _add_response_part(transcript, draft, part, joint)
        joint = "" if word(part, "part_kind") == "text" else "\n"


def _add_response_part(transcript: Transcript, draft: Draft, part: Any, joint: str) -> None:
    kind = word(part, "part_kind")
    if kind in ("text", "speech"):
        draft.say(word(part, "content") or word(part, "transcript"), joint)
    elif kind == "thinking":
        draft.think(word(part, "content"))
    elif kind.endswith("tool-call"):
        if _is_output_tool(part):
            transcript.proposed[word(part, "tool_call_id")] = get(part, "args")
        else:
            transcript.call(draft, word(part, "tool_name"), get(part, "args"), word(part, "tool_call_id"))
    elif kind.endswith("tool-return"):
        _add_return(transcript, part)
    elif kind == "file":
        draft.attachments.append(read_attachment(get(part, "content")))
    elif kind != "compaction":
        draft.unread.append(kind)


def _add_request_part(transcript: Transcript, part: Any) -> None:
    kind, content = word(part, "part_kind"), get(part, "content")
    if kind == "system-prompt":
        transcript.begin("system", to_text(content))
    elif kind == "user-prompt":
        draft = transcript.begin("user")
        for piece in content if isinstance(content, list | tuple) else [content]:
            draft.say(piece if isinstance(piece, str) else word(piece, "content"))
            draft.attachments += () if isinstance(piece, str) else attachments_in(piece)
    elif kind in ("tool-return", "retry-prompt") and word(part, "tool_name"):
        _add_return(transcript, part)


def _add_return(transcript: Transcript, part: Any) -> None:
    id, name = word(part, "tool_call_id"), word(part, "tool_name")
    accepted = word(part, "content") == _ACCEPTED
    if id in transcript.proposed:
        args = transcript.proposed.pop(id)
        if accepted:
            transcript.begin("assistant", to_text(parsed(args)))
        return
    failed = word(part, "part_kind") == "retry-prompt" or word(part, "outcome") not in ("", "success")
    transcript.result(id, get(part, "content"), failed=failed, name=name)


def _is_output_tool(part: Any) -> bool:
    """Whether the call carries structured output. Older releases mark such a tool only by its default name."""
    name = word(part, "tool_name")
    return word(part, "tool_kind") == "output" or name == "final_result" or name.startswith("final_result_")


def is_result(value: Any) -> bool:
    return callable(getattr(value, "new_messages", None)) and callable(getattr(value, "all_messages", None))


def add_result(transcript: Transcript, result: Any) -> None:
    if get(result, "is_complete") is False:
        raise UnreadableMessages("the streamed run has not ended. Await its `get_output()` before returning it.")
    for message in result.new_messages():
        add_message(transcript, message)
    answered_by_tool = bool(word(result, "_output_tool_name"))
    transcript.keep_assistant_messages()
    if hasattr(result, "output"):
        if answered_by_tool and transcript.drafts and not transcript.drafts[-1].calls:
            transcript.drafts[-1].content = ""  # the tool's raw arguments give way to the validated output
        transcript.conclude(result.output)
