"""Reads a request and its reply into the input and the output of a model span."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from evaltui.core.text import plural
from evaltui.core.values import to_text
from evaltui.replay.exchange import SeenRequest
from evaltui.replay.protocols.replies import Reply, vectors_in
from evaltui.replay.protocols.streams import Json, generated_text
from evaltui.traces.messages import Message
from evaltui.traces.readers import gemini, openai_chat, openai_items
from evaltui.traces.readers.requests import read_request
from evaltui.traces.readers.transcript import Transcript
from evaltui.traces.shapes import get, members, word

UNREADABLE_REPLY = Message("assistant", unread=("a reply in an unknown format",))
_MAX_STORED_RESPONSES = 2000
_stored_responses: dict[str, tuple[Json, Json]] = {}  # by id: the request and the response


def remember_response(request: SeenRequest, reply: Reply) -> None:
    """Keep a turn of the Responses API, since the next request may only name it, as `previous_response_id`."""
    asked = request.body
    if request.protocol == "openai-responses" and asked.get("store") is not False and (id := word(reply.body, "id")):
        _stored_responses[id] = {name: asked.get(name) for name in ("input", "previous_response_id")}, reply.body
        if len(_stored_responses) > _MAX_STORED_RESPONSES:
            _stored_responses.pop(next(iter(_stored_responses.copy())), None)


def span_input(request: SeenRequest) -> Json:
    body = request.body
    if request.protocol.endswith("embeddings") or (request.protocol == "bedrock-invoke" and "embed" in request.model):
        return {"texts": _embedded_texts(body)}
    messages = _messages(body | {"input": _whole_input(body)} if body.get("previous_response_id") else body)
    opening = next((index for index, message in enumerate(messages) if message.role != "system"), len(messages))
    system = "\n\n".join(message.content for message in messages[:opening])
    asked = {"system": system, "messages": messages[opening:], "tools": list(_tools(body))}
    return asked | {"tool_choice": choice} if (choice := _forced_choice(body)) else asked


def span_output(asked: Json, body: Json) -> Message | str:
    """Return the reply as one message, even an empty or cut one, or a description of the embeddings."""
    if "texts" in asked:
        return plural(len(vectors_in(body)), "embedding")
    transcript = Transcript()
    try:
        _add_reply(transcript, body)
    except (ValueError, TypeError, AttributeError):
        return UNREADABLE_REPLY
    first, *rest = transcript.messages() or [Message("assistant")]
    for message in rest:  # a hosted tool's result splits a response
        first = Message(
            "assistant",
            "\n".join(filter(None, (first.content, message.content))),
            first.tool_calls + message.tool_calls,
            "\n".join(filter(None, (first.reasoning, message.reasoning))) or None,
            attachments=first.attachments + message.attachments,
            unread=first.unread + message.unread,
        )
    return replace(first, id="")


def _add_reply(transcript: Transcript, body: Json) -> None:
    choices = members(body, "choices")
    message = get(choices[0], "message") if choices else get(body, "output", "message") or body.get("message")
    if message or "content" in body:
        draft = openai_chat.add_spoken_message(transcript, message or {"content": body["content"]}, "assistant")
        if any(get(choice, "message", "tool_calls") for choice in choices[1:]):
            draft.unread.append("tool calls in a further choice")
        if body.get("stopReason") == "malformed_tool_use":
            draft.unread.append(body["stopReason"])
    elif "output" in body:
        for item in members(body, "output"):
            (openai_chat.add_message if openai_chat.is_message(item) else openai_items.add_item)(transcript, item)
    elif candidates := members(body, "candidates"):
        gemini.add_candidate(transcript, candidates[0])
    else:
        transcript.begin("assistant", word(body, "response") or generated_text(body) or "").think(
            word(body, "thinking")
        )


def _messages(body: Json) -> tuple[Message, ...]:
    try:
        if (messages := read_request(body)) is not None:
            return messages
    except (ValueError, TypeError, AttributeError):
        pass  # the prompt is still shown, as text
    fields = ("messages", "contents", "input", "prompt", "inputText", "message", "promptVariables")
    return tuple(Message("user", to_text(body[name])) for name in fields if body.get(name))


def _whole_input(body: Json) -> list[Any]:
    """Put the earlier turns that the server keeps before a request's own input."""
    items, seen = _items(body), set()
    while (id := word(body, "previous_response_id")) not in seen and (turn := _stored_responses.get(id)):
        seen.add(id)
        body = turn[0]
        items = [*_items(body), *turn[1]["output"], *items]
    return items


def _items(body: Json) -> list[Any]:
    given = body.get("input") or []
    return given if isinstance(given, list) else [{"role": "user", "content": given}]


def _embedded_texts(body: Json) -> list[str]:
    fields = ("input", "prompt", "inputText", "texts", "requests", "instances")
    given = next((body[name] for name in fields if name in body), [body])
    is_one = not isinstance(given, list) or (bool(given) and isinstance(given[0], int))
    return [_embedded_text(entry) for entry in ([given] if is_one else given)]


def _embedded_text(entry: Any) -> str:
    if isinstance(entry, list):
        return f"({plural(len(entry), 'token')})"
    parts = get(entry, "content", "parts") or ()
    return "\n".join(word(part, "text") for part in parts) or word(entry, "content") or to_text(entry)


def _tools(body: Json) -> Iterator[Json]:
    offered = body.get("tools") or body.get("functions") or get(body, "toolConfig", "tools")
    for entry in offered if isinstance(offered, list) else ():
        for tool in gemini.field(entry, "function_declarations") or get(entry, "tools") or [entry]:
            tool = get(tool, "function") or get(tool, "custom") or get(tool, "toolSpec") or tool
            if isinstance(tool, dict) and tool and "cachePoint" not in tool:
                schema = tool.get("parameters") or tool.get("input_schema") or get(tool, "inputSchema", "json")
                yield {
                    "name": word(tool, "name") or word(tool, "type") or next(iter(tool)),  # a hosted tool has no name
                    "description": word(tool, "description"),
                    "parameters": schema or gemini.field(tool, "parameters_json_schema") or {},
                }


def _forced_choice(body: Json) -> str | None:
    """Return the name of the tool that the model must call, "required" if it must call any, or else None."""
    choice = body.get("tool_choice") or body.get("function_call") or get(body, "toolConfig", "toolChoice")
    if name := word(choice, "name") or word(choice, "function", "name") or word(choice, "tool", "name"):
        return name
    mode = word(gemini.field(gemini.field(body, "tool_config"), "function_calling_config"), "mode")
    is_forced = choice in ("required", "any", {"any": {}}) or word(choice, "type") == "any" or mode == "ANY"
    return "required" if is_forced else None
