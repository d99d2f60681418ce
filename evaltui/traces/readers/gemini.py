"""Reads Gemini's contents and responses, as google-genai's objects or as JSON, and the events of Google's ADK."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from evaltui.core.values import to_data
from evaltui.traces.messages import MessageRole, ToolCall
from evaltui.traces.readers.content import add_blocks
from evaltui.traces.readers.transcript import Draft, Transcript
from evaltui.traces.shapes import UnreadableMessages, filled_fields, get, is_instance, members, word


@cache
def _camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.title, rest))


def _spellings(*names: str) -> dict[str, str]:
    return {spelling: name for name in names for spelling in (name, _camel_case(name))}


_BODIES = _spellings(
    *("text", "function_call", "function_response", "inline_data", "file_data"),
    *("executable_code", "code_execution_result", "tool_call", "tool_response"),
)
_ANNOTATIONS = _spellings(
    *("thought", "thought_signature", "media_resolution", "media_processing", "audio_transcription"),
    *(f"{subject}_metadata" for subject in ("part", "video", "speech", "document", "spreadsheet", "audio", "image")),
)
_LOST_CALLS = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS")


def field(value: Any, name: str) -> Any:
    """Return a field by its snake_case name, which the SDK uses, or in camelCase, which the API uses."""
    found = get(value, name)
    return get(value, _camel_case(name)) if found is None else found


def _text(value: Any, name: str) -> str:
    return word(value, name) or word(value, _camel_case(name))


def is_content(value: Any) -> bool:
    role, parts = word(value, "role"), get(value, "parts")
    if role not in ("user", "model", "function", "tool") or not isinstance(parts, list | tuple):
        return is_instance(value, "google", "Content")
    if role == "model":
        return all(isinstance(part, str) or not word(part, "type") for part in parts)
    return filled_fields(value) == {"role", "parts"} and any(isinstance(part, str) or is_part(part) for part in parts)


def is_part(value: Any) -> bool:
    names = filled_fields(value) - _ANNOTATIONS.keys()
    return bool(names) and names <= _BODIES.keys()


def add_message(transcript: Transcript, content: Any, role: MessageRole | None = None) -> Draft:
    role = role or ("assistant" if word(content, "role") == "model" else "user")
    blocks = [block for part in members(content, "parts") for block in _typed_blocks(part)]
    draft = add_blocks(transcript, role, blocks)
    draft.note_unknown_fields(content, {"role", "parts"})
    return draft


def _typed_blocks(part: Any) -> Iterator[Any]:
    """Yield the part in the form that `add_blocks` reads. An unknown field becomes an unknown type."""
    if isinstance(part, str):
        yield part
        return
    for spelling in sorted(filled_fields(part) - _ANNOTATIONS.keys()):
        kind, body = _BODIES.get(spelling), get(part, spelling)
        id, name = word(body, "id"), word(body, "name") or _text(body, "tool_name") or _text(body, "tool_type").lower()
        if kind == "text":
            yield {"type": "thinking", "thinking": body} if get(part, "thought") else {"type": "text", "text": body}
        elif kind in ("function_call", "tool_call"):
            yield {"type": "tool_use", "id": id, "name": name, "input": get(body, "args")}
        elif kind in ("function_response", "tool_response"):
            yield {"type": "tool_result", "tool_use_id": id, "name": name, **_outcome(to_data(get(body, "response")))}
        elif kind == "executable_code":
            yield {"type": "tool_use", "id": id, "name": "code_execution", "input": {"code": get(body, "code")}}
        elif kind == "code_execution_result":
            outcome = {"content": get(body, "output"), "is_error": word(body, "outcome") != "OUTCOME_OK"}
            yield {"type": "tool_result", "tool_use_id": id, "name": "code_execution", **outcome}
        else:
            yield {"type": "file", "source": body} if kind else {"type": spelling}


def _outcome(response: Any) -> dict[str, Any]:
    """Unwrap a function's response. The SDK puts what it returned under `result`, and what it raised under `error`."""
    names = filled_fields(response)
    if names == {"error"} and response["error"] is not False:
        return {"content": response["error"], "is_error": True}
    if names in ({"result"}, {"output"}) and len(response) == 1:
        response = response[names.pop()]
    return {"content": response, "is_error": field(response, "is_error") is True or word(response, "status") == "error"}


def is_response(value: Any) -> bool:
    candidates = get(value, "candidates")
    if isinstance(candidates, list) and candidates:
        first = candidates[0]
        return is_content(get(first, "content")) or _text(first, "finish_reason").isupper()
    return field(value, "prompt_feedback") is not None or is_instance(value, "google", "GenerateContentResponse")


def add_response(transcript: Transcript, response: Any) -> None:
    """Add the first candidate, after the prompt and the calls that the SDK made by itself, if it made any."""
    candidates = members(response, "candidates")
    if not candidates:
        reason = _text(field(response, "prompt_feedback"), "block_reason")
        raise UnreadableMessages(f"the response has no candidate{reason and f'; the prompt was blocked ({reason})'}.")
    for content in field(response, "automatic_function_calling_history") or ():
        add_message(transcript, content)
    draft = add_candidate(transcript, candidates[0])
    if (finish := _text(candidates[0], "finish_reason")) != "STOP":
        draft.require_answer(f'its finishReason is "{finish}"')
    _add_usage(draft, response)


def add_candidate(transcript: Transcript, candidate: Any) -> Draft:
    draft = add_message(transcript, get(candidate, "content"), "assistant")
    if (finish := _text(candidate, "finish_reason")) in _LOST_CALLS:
        draft.unread.append(finish)
    # Google's own tools may leave no part, only these records.
    called = {call.name for call in draft.calls}
    grounding = field(candidate, "grounding_metadata")
    queries = field(grounding, "web_search_queries") or field(grounding, "image_search_queries")
    if queries and not any(name.startswith("google_search") for name in called):
        draft.calls.append(ToolCall("google_search", {"queries": to_data(queries)}))
    pages = field(field(candidate, "url_context_metadata"), "url_metadata") or ()
    for page in () if "url_context" in called else pages:
        status = _text(page, "url_retrieval_status")
        error = None if status.endswith("SUCCESS") else status or "the page was not retrieved"
        draft.calls.append(ToolCall("url_context", {"url": _text(page, "retrieved_url")}, error=error))
    if field(grounding, "grounding_chunks") and not queries and not pages and not called:
        draft.calls.append(ToolCall("retrieval", {"queries": to_data(field(grounding, "retrieval_queries") or [])}))
    return draft


def _add_usage(draft: Draft, response: Any) -> None:
    draft.model = _text(response, "model_version")
    usage = field(response, "usage_metadata")

    def total(*names: str) -> int | None:
        counts = [found for name in names if type(found := field(usage, f"{name}_token_count")) is int]
        return sum(counts) if counts else None

    draft.input_tokens, draft.output_tokens = total("prompt", "tool_use_prompt"), total("candidates", "thoughts")


def is_event(value: Any) -> bool:
    return (
        bool(word(value, "author")) and get(value, "actions") is not None and field(value, "invocation_id") is not None
    )


def add_event(transcript: Transcript, event: Any) -> None:
    if get(event, "partial"):  # a later event repeats the streamed pieces whole
        return
    content = get(event, "content")
    if code := _text(event, "error_code"):
        if not get(content, "parts"):
            raise UnreadableMessages(f"the model failed with {code}: {_text(event, 'error_message') or 'no answer'}")
    elif content is None and get(event, "output") is not None:
        transcript.conclude(get(event, "output"))
    if content is None:
        return
    if word(event, "author") == "user" or word(content, "role") == "user":
        add_message(transcript, content, "user")
    else:
        _add_usage(add_candidate(transcript, event), event)
