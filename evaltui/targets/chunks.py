"""Joins the chunks of a target's stream into the value that it would have returned without streaming."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from evaltui.core.text import one_line
from evaltui.core.values import snapshot, to_text
from evaltui.replay.exchange import ProtocolName
from evaltui.replay.protocols.streams import ASSEMBLERS, Assembler
from evaltui.traces.readers import lists
from evaltui.traces.shapes import UnreadableMessages, get, has, word


class Chunks:
    def __init__(self, on_content: Callable[[], None]) -> None:
        self._on_content = on_content
        self._assembler: Assembler | None = None
        self._chunks: list[Any] = []

    def add(self, chunk: Any) -> None:
        if chunk is None:  # as in `yield delta.content`
            return
        if not isinstance(chunk, str | bytes):
            chunk = chunk.chunk if word(chunk, "type") == "chunk" else chunk  # OpenAI's helper wraps each
            if not (self._assembler or self._chunks) and (protocol := _protocol_of(chunk)):
                self._assembler = ASSEMBLERS[protocol]()
        if self._assembler is not None and not isinstance(chunk, str | bytes):
            self._assembler.add(_as_json(chunk))
            has_content = self._assembler.has_content
        else:
            self._chunks.append(chunk)
            has_content = bool(chunk if isinstance(chunk, str | bytes) else _content_of(chunk))
        if has_content:
            self._on_content()

    def joined(self) -> Any:
        chunks = self._chunks
        if self._assembler is not None and not chunks:
            if not self._assembler.stopped:
                raise UnreadableMessages("The target's stream broke off before the model had finished.")
            return self._assembler.body()
        if self._assembler is None:
            if all(isinstance(chunk, str) for chunk in chunks):
                return "".join(chunks)
            if all(isinstance(chunk, bytes) for chunk in chunks):
                return b"".join(chunks).decode()
            if (whole := _of_framework(chunks)) is not None:
                return whole
        # As a list, a word that spans two chunks would pass every check for what must not be said.
        odd = next((chunk for chunk in chunks if not isinstance(chunk, str)), chunks[0])
        raise UnreadableMessages(
            f"The target's stream cannot be joined into one answer: it has {one_line(to_text(odd), 80)}. "
            "Yield only text, only whole messages, or only an SDK's own chunks."
        )


def _protocol_of(first: Any) -> ProtocolName | None:
    kind = word(first, "type")
    if word(first, "object") == "chat.completion.chunk" or isinstance(get(first, "choices"), list):
        return "openai-chat"
    if kind.startswith("response."):
        return "openai-responses"
    if kind == "message_start":
        return "anthropic"
    if has(first, "candidates"):
        return "gemini"
    if has(first, "messageStart"):
        return "bedrock-converse"
    if has(first, "done") and has(first, "model"):
        return "ollama-chat"
    return None


def _as_json(chunk: Any) -> dict[str, Any]:
    """An SDK's chunk as the event that came over the wire. It is a copy, since assemblers build on it."""
    if hasattr(chunk, "model_dump"):
        return dict(chunk.model_dump(mode="json", by_alias=True, exclude_none=True, warnings=False))
    return dict(snapshot(chunk))


def _content_of(chunk: Any) -> Any:
    message = _message_in(chunk)
    return get(message, "content") or get(message, "tool_call_chunks") or get(message, "data")


def _message_in(chunk: Any) -> Any:
    return chunk[0] if type(chunk) is tuple and len(chunk) == 2 and word(chunk[0], "type") else chunk  # LangGraph's


def _of_framework(chunks: list[Any]) -> Any:
    """The answer in a framework's events, or None if they are of no known kind."""
    last = chunks[-1]
    if type(last) is dict and type(last.get("result")).__name__ == "AgentResult":  # Strands
        return last["result"]
    if all(type(chunk) is dict and "messages" in chunk for chunk in chunks):  # each of a graph's states is whole
        return last
    if all(type(chunk) is dict and chunk and all(has(part, "messages") for part in chunk.values()) for chunk in chunks):
        return [message for chunk in chunks for update in chunk.values() for message in update["messages"]]
    messages: list[Any] = []
    for message in map(_message_in, chunks):
        is_piece = word(message, "type") == "AIMessageChunk"
        if is_piece and messages and type(messages[-1]) is type(message) and get(messages[-1], "id") == message.id:
            messages[-1] += message
        elif not get(message, "partial"):  # ADK repeats its pieces in a whole event
            messages.append(message)
    if len(messages) == 1 and lists.is_certain(messages[0]):
        return messages[0]
    whole = [_as_whole(message) for message in messages]
    return whole if lists.is_list(whole) else None


def _as_whole(message: Any) -> Any:
    """LangChain's joined chunks as a plain message, which the readers do not take for a piece."""
    return message.model_dump() | {"type": "ai"} if word(message, "type") == "AIMessageChunk" else message
