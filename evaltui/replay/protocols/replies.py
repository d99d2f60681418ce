"""Collects the bytes of a model's reply, and decides whether they make a whole and valid one."""

from collections.abc import Mapping
from typing import Any

import msgspec

from evaltui.analysis.pricing import COST_HEADER
from evaltui.core.text import one_line
from evaltui.core.values import to_text
from evaltui.replay.exchange import RecordedReply, SeenRequest
from evaltui.replay.protocols.framing import framing_of
from evaltui.replay.protocols.streams import ASSEMBLERS, Json, generated_text
from evaltui.traces.shapes import get, word

_KEPT_HEADERS = (
    "content-type",
    "x-amzn-bedrock-content-type",
    "x-amzn-bedrock-input-token-count",
    "x-amzn-bedrock-output-token-count",
    COST_HEADER,
)


class ReplyCollector:
    """Takes a reply's decompressed bytes as they come. It never raises: what it cannot read becomes its `problem`."""

    def __init__(self, request: SeenRequest, status: int, headers: Mapping[str, str]) -> None:
        self.headers = {name: value for name in _KEPT_HEADERS if (value := headers.get(name)) is not None}
        self.body: Json = {}  # once it is closed; that of a stream lacks most of its content
        self.problem: str | None = None
        self.unreadable = False  # the user's SDK may well read what this class cannot
        self.first_token_ms: float | None = None
        self._protocol, self._status = request.protocol, status
        self._chunks: list[bytes] = []
        self._events: list[tuple[float, str]] = []
        framing = framing_of(self.headers.get("content-type", ""), request.body.get("stream") is True)
        streams = framing is not None and status == 200 and request.protocol in ASSEMBLERS
        self._stream = (framing, ASSEMBLERS[request.protocol]()) if framing and streams else None

    @property
    def was_accepted(self) -> bool:
        """Whether the server began to answer, and so may charge for it."""
        return self._status == 200 and not (self._stream is None and self.body.get("error"))

    @property
    def has_ended(self) -> bool:
        """Whether a stream's last event has come. SDKs close the connection there, without reading to its end."""
        return self._stream is not None and self._stream[1].ended

    @property
    def has_stopped(self) -> bool:
        """Whether the model has finished, so that at most its token counts are still to come."""
        return self._stream is not None and self._stream[1].stopped

    def feed(self, data: bytes, at_ms: float) -> None:
        if self._stream is None:
            self._chunks.append(data)
        elif not self.unreadable:
            try:
                self._add_events(self._stream[0].split(data), at_ms)
            except Exception as error:
                self._cannot_read(error)

    def close(self, at_ms: float) -> RecordedReply | None:
        """Read what has come. Returns the reply if it is fit to replay, and otherwise sets `problem`."""
        text = ""
        try:
            if self._stream is None:
                text = self._read_whole()
            else:
                self._read_stream(at_ms)
            self.problem = self.problem or _error_in(self.body) or _wrong_shape(self._protocol, self.body)
        except Exception as error:
            self._cannot_read(error)
        return None if self.problem else RecordedReply(self._status, self.headers, at_ms, text, tuple(self._events))

    def whole_body(self) -> Json | None:
        """Return `body` with all of a stream's content, or None if it cannot be read."""
        if self.unreadable or self._stream is None:
            return None if self.unreadable else self.body
        assembler = ASSEMBLERS[self._protocol]()
        try:
            for _, text in self._events:
                assembler.add(self._stream[0].parse(text))
        except Exception:
            return None
        return assembler.body()

    def _add_events(self, events: list[str], at_ms: float) -> None:
        assert self._stream is not None
        framing, assembler = self._stream
        for text in events:
            if assembler.has_content and not assembler.ended and assembler.only_adds_content(text):
                self._events.append((at_ms, text))  # left for `whole_body`, so that it adds nothing to the latency
                continue
            if assembler.ended or (event := framing.parse(text)) is None:
                continue
            self._events.append((at_ms, text))
            if event.get("error") or event.get("type") == "error":
                self.problem = _error_in(event) or one_line(to_text(event), 300)
            else:
                assembler.add(event)
        if self.first_token_ms is None and assembler.has_content:
            self.first_token_ms = at_ms

    def _read_stream(self, at_ms: float) -> None:
        assert self._stream is not None
        framing, assembler = self._stream
        self.body = assembler.body()
        if not assembler.ended and not self.unreadable and (last := framing.remainder()):
            self._add_events(last, at_ms)
            self.body = assembler.body()
        if not assembler.stopped:
            self.problem = self.problem or "the stream ended before the reply did"

    def _read_whole(self) -> str:
        data = b"".join(self._chunks)
        self._chunks.clear()
        if not 200 <= self._status < 300:
            self.problem = f"HTTP {self._status}: {one_line(data.decode(errors='replace'), 300)}"
            return ""
        body = msgspec.json.decode(data)
        if self._protocol == "gemini" and isinstance(body, list):  # its stream without `alt=sse`
            assembler = ASSEMBLERS["gemini"]()
            for event in body:
                assembler.add(event)
            body = assembler.body()
        self.body = dict(body)
        return data.decode()

    def _cannot_read(self, error: Exception) -> None:
        self.unreadable = True
        self.problem = self.problem or f"evaltui cannot read the reply ({type(error).__name__}: {error})"


def _error_in(body: Json) -> str | None:
    """Return the error that a reply with status 200 holds. OpenRouter puts it in the choice."""
    for part in (body, *(body.get("choices") or ())):
        if error := part.get("error") or (part.get("finish_reason") == "error" and "the model failed"):
            return one_line(word(error, "message") or to_text(error), 300)
    return None


def _wrong_shape(protocol: str, body: Json) -> str | None:
    if protocol == "openai-responses" and body.get("status") in ("queued", "in_progress", "failed", "cancelled"):
        return f"the response is {body['status']}"
    return None if _has_shape(protocol, body) else "the reply is not a model's"


def _has_shape(protocol: str, body: Json) -> bool:
    match protocol:
        case "openai-chat" | "openai-completions":
            return any(get(choice, "message") or word(choice, "text") for choice in body.get("choices") or ())
        case "openai-responses":
            return isinstance(body.get("output"), list)
        case "anthropic":
            return isinstance(body.get("content"), list) and body.get("role") == "assistant"
        case "gemini":
            return bool(body.get("candidates") or body.get("promptFeedback"))
        case "bedrock-converse":
            return bool(get(body, "output", "message"))
        case "ollama-chat" | "ollama-generate":
            return body.get("done") is True
        case "bedrock-invoke":
            wrapped = ("anthropic", "bedrock-converse", "openai-chat", "embeddings")
            return any(_has_shape(inner, body) for inner in wrapped) or generated_text(body) is not None
    return bool(vectors_in(body))


def vectors_in(body: Json) -> list[Any]:
    """Return one entry for each text that an embedding model's reply covers."""
    if body.get("embedding"):
        return [body["embedding"]]
    found = body.get("embeddings") or body.get("data") or body.get("predictions")
    found = next(iter(found.values())) if isinstance(found, dict) else found  # Cohere's, by number format
    return found if isinstance(found, list) else []
