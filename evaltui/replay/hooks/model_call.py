"""One model call of the user's code, from its request to the end of its reply, whichever library sends it."""

from __future__ import annotations

import sys
import threading
import zlib
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from time import perf_counter
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgspec

from evaltui.context.call import CallStats, current, milliseconds
from evaltui.context.spans import OpenSpan, recorder_for_model_call
from evaltui.core.secrets import redact, register_field
from evaltui.replay.exchange import RecordedReply, SeenRequest, Ticket
from evaltui.replay.hooks import state, unseen
from evaltui.replay.protocols import contents
from evaltui.replay.protocols.framing import chunks_of
from evaltui.replay.protocols.replies import ReplyCollector
from evaltui.replay.protocols.requests import may_ask_a_model, recognise
from evaltui.replay.protocols.usage import usage_of
from evaltui.results.records import Usage

GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_counting = threading.Lock()
_register_secret = lru_cache(maxsize=1024)(register_field)  # a server may echo a key that is written in the code


def model_call_for(url: str, content: object, headers: Mapping[str, Any], read_timeout: object) -> ModelCall | None:
    """Return a call for this POST if it asks a model. Otherwise note that something else may do so for it."""
    fields = {name.lower(): _text(value) for name, value in headers.items()}
    body = _parsed(content, fields.get("content-encoding", ""))
    if request := recognise(url, body, fields):
        for name, value in (*fields.items(), *parse_qsl(url.partition("?")[2])):
            if name != "authorization" or not value.startswith("AWS4"):  # a signature is no key, and is new each time
                _register_secret(name, value)
        if isinstance(read_timeout, int | float):
            request = msgspec.structs.replace(request, read_timeout=read_timeout)
        return ModelCall(request, _reports_tool_errors(fields.get("user-agent", "")))
    parts = urlsplit(url)
    unseen.note(f"it sent a request to {parts.hostname} that evaltui cannot read", likely=may_ask_a_model(url, body))
    return None


def _reports_tool_errors(user_agent: str) -> bool:
    """Whether a framework sends this that lets a tool's exception through, or reports it in a known form."""
    if any(name in user_agent for name in ("pydantic-ai", "Agents/Python", "strands-agents", "google-genai-sdk")):
        return True
    # LangChain sends the SDK's own User-Agent.
    return (
        "langgraph.prebuilt.tool_node" in sys.modules
        and "langchain_core.language_models.chat_models" in unseen.calling_modules()
    )


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _parsed(content: Any, encoding: str) -> Any:
    try:
        return msgspec.json.decode(
            zlib.decompress(content, GZIP_OR_ZLIB) if encoding in ("gzip", "deflate") else content
        )
    except (ValueError, TypeError, RecursionError, zlib.error):
        return None


class ModelCall:
    """One hooked call. The hook serves the reply that `begin` returns, or else sends the request and calls `feed`."""

    ended = True  # False only while a request that was sent has no outcome

    def __init__(self, request: SeenRequest, reports_tool_errors: bool) -> None:
        self._request, self._reports_tool_errors = request, reports_tool_errors
        self._recorder, self._shared_thread = recorder_for_model_call()
        context = current.get()
        is_scorers = context is not None and context.role not in ("target", "callback")
        self._caller = self._recorder.call if self._recorder else context if is_scorers else None
        self._ticket = Ticket()
        self._reply: ReplyCollector | None = None
        self._span: OpenSpan | None = None
        self._stats: CallStats | None = None

    def begin(self) -> RecordedReply | None:
        try:
            ticket = state.handlers[-1].begin(self._request, self._caller)
        except Exception as refusal:
            return self._refuse(refusal)
        return self._start(ticket)

    async def begin_async(self) -> RecordedReply | None:
        try:
            ticket = await state.handlers[-1].begin_async(self._request, self._caller)
        except Exception as refusal:
            return self._refuse(refusal)
        return self._start(ticket)

    def replay(self, recorded: RecordedReply) -> Iterator[bytes]:
        """Yield a recorded reply's bytes, and move the item's clock on to the time of each event."""
        for chunk, at_ms in _timed_chunks(recorded):
            self._ticket.deliver(at_ms)
            yield chunk

    async def replay_async(self, recorded: RecordedReply) -> AsyncIterator[bytes]:
        for chunk, at_ms in _timed_chunks(recorded):
            await self._ticket.deliver_async(at_ms)
            yield chunk

    def receive(self, status: int, headers: Mapping[str, str]) -> None:
        self._reply = ReplyCollector(self._request, status, headers)

    def feed(self, data: bytes) -> None:
        """Take decompressed bytes, before the user's code sees them."""
        if not self.ended and self._reply is not None:
            self._reply.feed(data, self._elapsed_ms())
            if self._reply.has_ended:
                self.finish()

    @property
    def is_worth_draining(self) -> bool:
        """Whether only the token counts are still to come, which a reader that stops at the finish reason leaves."""
        return not self.ended and self._reply is not None and self._reply.has_stopped

    def finish(self) -> None:
        """End the call at the end of its reply."""
        self._end(None)

    def fail(self, error: BaseException | str) -> None:
        if isinstance(error, GeneratorExit):
            self.abandon()
        else:
            self._end(error if isinstance(error, str) else f"{type(error).__name__}: {error}".removesuffix(": "))

    def abandon(self) -> None:
        """End the call because its reader has left, which is no error of the model's."""
        self._end("the reply was not read to its end", abandoned=True)

    def __del__(self) -> None:
        with suppress(BaseException):  # a handler may raise to stop an item, and no item is here
            self.abandon()

    def _start(self, ticket: Ticket) -> RecordedReply | None:
        self._ticket, self._started, recorded = ticket, perf_counter(), ticket.reply
        self._open_span()
        if self._caller is not None:
            with _counting:
                stats = self._stats = self._caller.ensure_stats()
                stats.model = self._request.model
                stats.live += recorded is None
                stats.cached += recorded is not None
        if recorded is None:
            self.ended = False
            return None
        reply = self._reply = ReplyCollector(self._request, recorded.status, recorded.headers)
        times = [at_ms for at_ms, _ in recorded.events] or [recorded.duration_ms]
        for chunk, at_ms in zip(chunks_of(recorded), times, strict=True):
            reply.feed(chunk, at_ms)
        reply.close(recorded.duration_ms)
        contents.remember_response(self._request, reply.body)
        usage = usage_of(self._request, reply.body, reply.headers)
        self._close_span(recorded.duration_ms, usage, replayed=True, note=ticket.note)
        return recorded

    def _refuse(self, refusal: Exception) -> RecordedReply:
        """Answer with HTTP 400. An SDK would take an exception for a lost connection, and try again."""
        message = redact(str(refusal))
        self._open_span()
        self._close_span(0.0, None, error=message)
        error = {"message": message, "type": "invalid_request_error", "code": 400, "status": "INVALID_ARGUMENT"}
        body = {"error": message if self._request.protocol.startswith("ollama") else error, "message": message}
        headers = {"content-type": "application/json", "x-amzn-errortype": "ValidationException"}
        return RecordedReply(400, headers, 0.0, msgspec.json.encode(body).decode())

    def _end(self, problem: str | None, *, abandoned: bool = False) -> None:
        if self.ended:
            return
        self.ended, elapsed_ms, reply = True, self._elapsed_ms(), self._reply
        recorded = reply.close(elapsed_ms) if reply else None
        # The counts at the start of a stream are not final.
        is_counted = reply is not None and (recorded is not None or problem is None)
        usage = usage_of(self._request, reply.body, reply.headers) if reply and is_counted else None
        if usage is not None and self._stats is not None:
            self._stats.usage.append(usage)
        if reply and recorded and problem is None:
            contents.remember_response(self._request, reply.body)
            self._close_span(elapsed_ms, usage, note=self._ticket.note)
            self._ticket.completed(recorded, usage)
            return
        problem = redact(problem or (reply and reply.problem) or "there was no reply")
        if abandoned or (reply and reply.unreadable):
            self._close_span(elapsed_ms, usage, note=problem)
        else:
            self._close_span(elapsed_ms, usage, note=self._ticket.note, error=problem)
        unknown = Usage(self._request.model, 0, 0) if reply and reply.was_accepted else None  # its price is None
        self._ticket.failed(problem, usage or unknown)

    def _open_span(self) -> None:
        if self._recorder is not None:
            self._span = OpenSpan(self._recorder, "model", self._request.model, {})
            self._span.read_later = _reader(self._request, None)
            self._span.hides_tool_errors, self._span.thread = not self._reports_tool_errors, self._shared_thread
            if self._ticket.start_ms is not None:
                self._span.update(start_ms=self._ticket.start_ms)

    def _close_span(self, duration_ms: float, usage: Usage | None, **fields: Any) -> None:
        if self._span is not None:
            first_token_ms = self._reply.first_token_ms if self._reply else None
            self._span.update(
                finished=True, duration_ms=duration_ms, usage=usage, first_token_ms=first_token_ms, **fields
            )
            self._span.read_later = _reader(self._request, self._reply)

    def _elapsed_ms(self) -> float:
        return milliseconds(perf_counter() - self._started)


def _timed_chunks(recorded: RecordedReply) -> Iterator[tuple[bytes, float]]:
    times = [at_ms for at_ms, _ in recorded.events[:-1]]
    return zip(chunks_of(recorded), [*times, recorded.duration_ms], strict=True)


def _reader(request: SeenRequest, reply: ReplyCollector | None) -> Callable[[], dict[str, Any]]:
    """Return a function that gives a span's input and output. Reading a long conversation would add to the latency."""

    def read() -> dict[str, Any]:
        asked = contents.span_input(request)
        body = reply.whole_body() if reply else {}
        if body is None:
            return {"input": asked, "output": contents.UNREADABLE_REPLY}
        return {"input": asked, "output": contents.span_output(asked, body) if body else None}

    return read
