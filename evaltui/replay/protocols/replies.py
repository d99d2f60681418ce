"""Reads the bytes of a model's reply, and decides whether they make a whole and valid one."""

from collections.abc import Mapping
from typing import Any

import msgspec

from evaltui.analysis.pricing import COST_HEADER
from evaltui.core.text import one_line
from evaltui.core.values import to_text
from evaltui.replay.exchange import RecordedReply, SeenRequest
from evaltui.replay.protocols.framing import JsonLines, framing_of
from evaltui.replay.protocols.streams import ASSEMBLERS, Assembler, Json, generated_text
from evaltui.traces.shapes import get, word

_KEPT_HEADERS = (
    "content-type",
    "x-amzn-bedrock-content-type",
    "x-amzn-bedrock-input-token-count",
    "x-amzn-bedrock-output-token-count",
    COST_HEADER,
)
# What a stream's last event holds. SDKs close the connection there. Gemini's and Bedrock's are read to their end.
LAST_EVENT_MARKS = {
    "openai-chat": b"[DONE]",
    "openai-completions": b"[DONE]",
    "openai-responses": b"response.completed",
    "anthropic": b"message_stop",
    "ollama-chat": b"eval_count",
    "ollama-generate": b"eval_count",
}
Head = tuple[int, Mapping[str, str], float]  # a reply's status and headers, and when they came
_LAST_EVENTS = 4  # which tell why a stream stopped, and its tokens


class Reply:
    """What has come of a reply, as decompressed chunks with their times. What cannot be read becomes its `problem`."""

    def __init__(
        self, request: SeenRequest, head: Head, chunks: list[bytes], times_ms: list[float], *, is_whole: bool
    ) -> None:
        status, headers, self._headers_ms = head
        self.headers = {name: value for name in _KEPT_HEADERS if (value := headers.get(name)) is not None}
        self.body: Json = {}  # that of a stream lacks most of its content
        self.problem: str | None = None
        self.unreadable = False  # the user's SDK may well read what this class cannot
        self.has_stopped = False  # the model has finished a stream, so at most its token counts are still to come
        self.has_ended = False  # the stream's last event has come
        self._protocol, self._status, self._text = request.protocol, status, ""
        self._events: tuple[tuple[float, str], ...] = ()
        framing = framing_of(self.headers.get("content-type", ""), request.body.get("stream") is True)
        self._framing = framing if status == 200 and request.protocol in ASSEMBLERS else None
        try:
            if self._framing is None:
                self._read_whole(b"".join(chunks))
            else:
                texts = self._framing.texts(chunks, is_whole=is_whole)
                events = zip(times_ms, texts, strict=False)
                self._events = tuple(events if all(texts) else (event for event in events if event[1]))
                self._read_stream(self._framing, "".join(texts))
        except Exception as error:
            self.unreadable = True
            self.problem = self.problem or f"evaltui cannot read the reply ({type(error).__name__}: {error})"

    @property
    def was_accepted(self) -> bool:
        """Whether the server began to answer, and so may charge for it."""
        return self._status == 200 and not (self._framing is None and self.body.get("error"))

    @property
    def has_final_counts(self) -> bool:
        return self._framing is None or self.has_stopped  # those at the start of a stream lack the output

    def to_record(self, duration_ms: float, *, was_left: bool) -> RecordedReply | None:
        """Return the reply if it is fit to replay. A stream that its reader has left need not have stopped."""
        is_partial = was_left and bool(self._events) and not self.has_ended
        if self.problem or not (self.has_final_counts or is_partial):
            return None
        duration_ms = self._events[-1][0] if is_partial else duration_ms  # it may have been closed long after
        return RecordedReply(
            self._status, self.headers, duration_ms, self._text, self._events, self._headers_ms, is_partial
        )

    def content(self) -> tuple[Json | None, float | None]:
        """Return the body with all of a stream's content, or None if it cannot be read, and the first token's time."""
        if self.unreadable or self._framing is None:
            return None if self.unreadable else self.body, None
        assembler, first_token_ms = ASSEMBLERS[self._protocol](), None
        try:
            for at_ms, text in self._events:
                _add_events(assembler, self._framing, text)
                if first_token_ms is None and assembler.has_content:
                    first_token_ms = at_ms
            return assembler.body(), first_token_ms
        except Exception:
            return None, first_token_ms

    def _read_stream(self, framing: JsonLines, text: str) -> None:
        """Read only the first event and the last few, unless those between may hold more than content."""
        start, end = text.find(framing.separator), len(text)
        for _ in range(_LAST_EVENTS + 1):
            end = max(text.rfind(framing.separator, 0, end), 0)
        if 0 < start < end and text.find('"error"', start, end) < 0 and text.find('"prompt_tokens"', start, end) < 0:
            self._assemble(framing, text[:start] + text[end:])
        if self.problem or not self.has_stopped:
            self._assemble(framing, text)

    def _assemble(self, framing: JsonLines, text: str) -> None:
        assembler = ASSEMBLERS[self._protocol]()
        self.problem = _add_events(assembler, framing, text)
        self.body, self.has_stopped, self.has_ended = assembler.body(), assembler.stopped, assembler.ended
        self.problem = self.problem or _error_in(self.body)
        if self.has_stopped:
            self.problem = self.problem or _wrong_shape(self._protocol, self.body)

    def _read_whole(self, data: bytes) -> None:
        if not 200 <= self._status < 300:
            self.problem = f"HTTP {self._status}: {one_line(data.decode(errors='replace'), 300)}"
            return
        body = msgspec.json.decode(data)
        if self._protocol == "gemini" and isinstance(body, list):  # its stream without `alt=sse`
            assembler = ASSEMBLERS["gemini"]()
            for event in body:
                assembler.add(event)
            body = assembler.body()
        self.body, self._text = dict(body), data.decode()
        self.problem = _error_in(self.body) or _wrong_shape(self._protocol, self.body)


def _add_events(assembler: Assembler, framing: JsonLines, text: str) -> str | None:
    """Give the assembler the events in `text`, up to the stream's last. Returns the error that one of them holds."""
    for event in () if assembler.ended else framing.parse(text):
        if event.get("error") or event.get("type") == "error":
            return _error_in(event) or one_line(to_text(event), 300)
        assembler.add(event)
        if assembler.ended:
            break
    return None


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
