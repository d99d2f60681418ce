"""One model call of the user's code, from its request to the end of its reply, whichever library sends it."""

from __future__ import annotations

import sys
import threading
import zlib
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from math import floor
from time import perf_counter
from typing import Any
from urllib.parse import parse_qsl, urlsplit
from weakref import ref

import msgspec

from evaltui.context.call import CallStats, current, milliseconds
from evaltui.context.spans import OpenSpan, TargetCall, open_recorders, recorder_for_model_call
from evaltui.core.errors import ModelError
from evaltui.core.secrets import redact, register_field
from evaltui.replay.exchange import RecordedReply, SeenRequest, Ticket
from evaltui.replay.hooks import state, unseen
from evaltui.replay.protocols import contents
from evaltui.replay.protocols.framing import timed_chunks
from evaltui.replay.protocols.replies import LAST_EVENT_MARKS, Head, Reply
from evaltui.replay.protocols.requests import may_ask_a_model, recognise
from evaltui.replay.protocols.usage import usage_of
from evaltui.results.records import Usage
from evaltui.traces.messages import Message

GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
# With these errors the client gives up on a request that the server has, and may charge for.
_GAVE_UP = frozenset({"CancelledError", "TimeoutError", "ReadTimeout", "ReadTimeoutError", "SocketTimeoutError"})
_LEFT = "the reply was not read to its end"
_CUT_SHORT = "the stream ended before the reply did"
_UNTIL_CANCELLED = 1.0  # seconds
_counting = threading.Lock()
_register_secret = lru_cache(maxsize=1024)(register_field)  # a server may echo a key that is written in the code


def model_call_for(
    url: str, content: object, headers: Mapping[str, Any], timeouts: Iterable[object]
) -> ModelCall | None:
    """Return a call for this POST if it asks a model. Otherwise note that something else may do so for it."""
    fields = {name.lower(): _text(value) for name, value in headers.items()}
    body = _parsed(content, fields.get("content-encoding", ""))
    if request := recognise(url, body, fields):
        for name, value in (*fields.items(), *parse_qsl(url.partition("?")[2])):
            if name != "authorization" or not value.startswith("AWS4"):  # a signature is no key, and is new each time
                _register_secret(name, value)
        if seconds := [limit for limit in timeouts if isinstance(limit, int | float) and limit > 0]:
            request = msgspec.structs.replace(request, read_timeout=min(seconds))
        return ModelCall(request, _reports_tool_errors(fields.get("user-agent", "")))
    parts = urlsplit(url)
    unseen.note(f"it sent a request to {parts.hostname} that evaltui cannot read", likely=may_ask_a_model(url, body))
    return None


def _reports_tool_errors(user_agent: str) -> bool:
    """Whether the request comes from a framework that raises a tool's exception, or reports it in a known form."""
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
    """One hooked call. If `begin` returns a reply, the hook serves `replay`. Else it sends it, and calls `feed`.

    Either way the span shows what the user's code has read, so a replay is scored as the live call would be.
    """

    ended = True  # False from the start of the call until its outcome

    def __init__(self, request: SeenRequest, reports_tool_errors: bool) -> None:
        self._request, self._reports_tool_errors = request, reports_tool_errors
        self._recorder, self._shared_thread = recorder_for_model_call()
        context = current.get()
        is_scorers = context is not None and context.role not in ("target", "callback")
        self._caller = self._recorder.call if self._recorder else context if is_scorers else None
        self._ticket = Ticket()
        self._head: Head | None = None
        self._chunks: list[bytes] = []
        self._times_ms: list[float] = []
        self._last_event_mark = LAST_EVENT_MARKS.get(request.protocol, b"\0" * 16)
        self._span: OpenSpan | None = None
        self._stats: CallStats | None = None
        if earlier := state.last_call.get()():
            earlier.set_aside()
        state.last_call.set(ref(self))

    def begin(self) -> RecordedReply | None:
        try:
            ticket = state.handlers[-1].begin(self._request, self._caller)
        except Exception as refusal:
            return self._refuse(refusal)
        if recorded := self._start(ticket):
            with state.sending_request(self):
                ticket.deliver(recorded.headers_ms)
        return ticket.reply

    async def begin_async(self) -> RecordedReply | None:
        try:
            ticket = await state.handlers[-1].begin_async(self._request, self._caller)
        except Exception as refusal:
            return self._refuse(refusal)
        if recorded := self._start(ticket):
            with state.sending_request(self):
                await ticket.deliver_async(recorded.headers_ms)
        return ticket.reply

    def replay(self) -> Iterator[bytes]:
        """Yield the recorded reply's bytes, and move the item's clock on to the time of each event."""
        for at_ms, chunk in self._to_replay:
            self._ticket.deliver(at_ms)
            yield self._replayed(at_ms, chunk)
        self._refuse_to_read_further()

    async def replay_async(self, total_timeout: float | None = None) -> AsyncIterator[bytes]:
        for at_ms, chunk in self._to_replay:
            if total_timeout and at_ms > total_timeout * 1000:
                with state.sending_request(self):
                    raise TimeoutError
            await self._ticket.deliver_async(at_ms)
            yield self._replayed(at_ms, chunk)
        if not self.ended:  # a framework reads ahead in a task, which its user is about to cancel
            await sys.modules["asyncio"].sleep(_UNTIL_CANCELLED)
        self._refuse_to_read_further()

    def receive(self, status: int, headers: Mapping[str, str]) -> None:
        self._head = status, headers, milliseconds(perf_counter() - self._started)

    def feed(self, data: bytes) -> None:
        """Take decompressed bytes, before the user's code sees them. This runs for each event, so it reads none."""
        self._chunks.append(data)
        self._times_ms.append(floor((perf_counter() - self._started) * 1e6) / 1000)
        if data.find(self._last_event_mark) >= 0 and not self.ended and (reply := self._read()) and reply.has_ended:
            self._end(reply)

    @property
    def is_worth_draining(self) -> bool:
        """Whether only the token counts are still to come, which a reader that stops at the finish reason leaves."""
        return not self.ended and (reply := self._read()) is not None and reply.has_stopped and not reply.has_ended

    def finish(self) -> None:
        """End the call at the end of its reply."""
        if not self.ended:
            self._end(self._read(is_whole=True))

    def fail(self, error: BaseException | str) -> None:
        name = type(error).__name__
        if name == "GeneratorExit" or (name == "CancelledError" and self._chunks):
            self.abandon()
        elif not self.ended:
            problem = error if isinstance(error, str) else f"{name}: {error}".removesuffix(": ")
            self._end(self._read(), problem, gave_up=name in _GAVE_UP)

    def abandon(self) -> None:
        """End the call because its reader has left, which is no error of the model's."""
        if not self.ended:
            if self._ticket.reply and self.is_worth_draining:  # as a hook does with a live reply
                self._times_ms, self._chunks = map(list, zip(*self._to_replay, strict=True))
            self._end(self._read(), was_left=True)

    def set_aside(self) -> None:
        """Record a stream as far as it has come, so that no other request waits for it. Its reader may yet return."""
        reply = None if self.ended or self._ticket.reply else self._read()
        if reply and (recorded := reply.to_record(0.0, was_left=True)) and recorded.is_partial:
            self._ticket.set_aside(recorded)

    def __del__(self) -> None:
        with suppress(BaseException):  # a handler may raise to stop an item, and no item is here
            self.abandon()

    def _start(self, ticket: Ticket) -> RecordedReply | None:
        """Count the call and open its span."""
        self._ticket, self._started, self.ended, recorded = ticket, perf_counter(), False, ticket.reply
        self._open_span()
        if self._caller is not None:
            with _counting:
                stats = self._stats = self._caller.ensure_stats()
                stats.model = self._request.model
                stats.live += recorded is None
                stats.cached += recorded is not None
        if recorded is not None:
            self._to_replay, self._head = timed_chunks(recorded), (recorded.status, recorded.headers, 0.0)
        return recorded

    def _replayed(self, at_ms: float, chunk: bytes) -> bytes:
        recorded = self._ticket.reply
        if recorded is not None:  # and not a refusal
            self._chunks.append(chunk)
            self._times_ms.append(at_ms)
            if len(self._chunks) == len(self._to_replay) and not recorded.is_partial:
                self.finish()
        return chunk

    def _refuse_to_read_further(self) -> None:
        if self._ticket.reply and self._ticket.reply.is_partial:
            self.abandon()
            if isinstance(self._caller, TargetCall) and self._caller.recorder not in open_recorders:
                raise ModelError("The recorded stream ends here, and the target has returned.")  # to a task left behind
            self._ticket.read_past_end()

    def _refuse(self, refusal: Exception) -> RecordedReply:
        """Answer with HTTP 400. An SDK would take an exception for a lost connection, and try again."""
        message = redact(str(refusal))
        self._open_span()
        self._close_span(None, duration_ms=0.0, error=message)
        error = {"message": message, "type": "invalid_request_error", "code": 400, "status": "INVALID_ARGUMENT"}
        body = {"error": message if self._request.protocol.startswith("ollama") else error, "message": message}
        headers = {"content-type": "application/json", "x-amzn-errortype": "ValidationException"}
        self._to_replay = [(0.0, msgspec.json.encode(body))]
        return RecordedReply(400, headers, 0.0)

    def _read(self, *, is_whole: bool = False) -> Reply | None:
        if self._head is None or (self._ticket.reply and not self._chunks):
            return None
        return Reply(self._request, self._head, self._chunks, self._times_ms, is_whole=is_whole)

    def _end(
        self, reply: Reply | None, problem: str | None = None, *, was_left: bool = False, gave_up: bool = False
    ) -> None:
        self.ended, ticket, duration_ms = True, self._ticket, milliseconds(perf_counter() - self._started)
        if ticket.reply and problem is None:
            duration_ms = self._times_ms[-1] if self._times_ms else 0.0
        was_interrupted = self._caller is not None and self._caller.abandoned  # by evaltui, so a later run reads on
        recorded = reply.to_record(duration_ms, was_left=was_left and not was_interrupted) if reply else None
        usage = usage_of(self._request, reply.body, reply.headers) if reply and reply.has_final_counts else None
        if usage is not None and self._stats is not None and not ticket.reply:
            self._stats.usage.append(usage)
        span: dict[str, Any] = {"duration_ms": duration_ms, "usage": usage, "note": ticket.note}
        if gave_up:
            span["output"] = Message("assistant")  # with no output, the request would count as refused, and so free
        if reply and recorded and problem is None:
            contents.remember_response(self._request, reply)
            if recorded.is_partial:
                span |= {"duration_ms": recorded.duration_ms, "note": "; ".join(filter(None, (ticket.note, _LEFT)))}
            self._close_span(reply, **span)
            if not ticket.reply:
                ticket.completed(recorded, usage)
            return
        problem = _LEFT if was_left else redact(problem or (reply and reply.problem) or _CUT_SHORT)
        self._close_span(reply, **span | {"note" if was_left or (reply and reply.unreadable) else "error": problem})
        may_be_charged = reply.was_accepted if reply else gave_up and not was_interrupted
        if not ticket.reply:
            ticket.failed(problem, usage or (Usage(self._request.model, 0, 0) if may_be_charged else None))

    def _open_span(self) -> None:
        if self._recorder is not None:
            span = self._span = OpenSpan(self._recorder, "model", self._request.model, {})
            span.read_later = partial(self._at_end_of_turn, self._request, ref(self))
            span.hides_tool_errors, span.thread = not self._reports_tool_errors, self._shared_thread
            start_ms = span.span.start_ms if self._ticket.start_ms is None else self._ticket.start_ms
            span.update(start_ms=start_ms, replayed=self._ticket.reply is not None)

    def _close_span(self, reply: Reply | None, **fields: Any) -> None:
        if self._span is not None:
            self._span.update(finished=True, **fields)
            self._span.read_later = partial(_span_fields, self._request, reply)

    @staticmethod
    def _at_end_of_turn(request: SeenRequest, weak_call: ref[ModelCall]) -> dict[str, Any]:
        """End a stream that the target has dropped, since an SDK closes it only when garbage is next collected."""
        if (call := weak_call()) and call._chunks:
            call.abandon()
        return _span_fields(request, call._read() if call else None)


def _span_fields(request: SeenRequest, reply: Reply | None) -> dict[str, Any]:
    """Read a span's input and output. That waits for the end of the turn, so that it adds nothing to the latency."""
    asked = contents.span_input(request)
    body, first_token_ms = reply.content() if reply else ({}, None)
    fields = {"input": asked, "first_token_ms": first_token_ms}
    if body == {}:
        return fields
    return fields | {"output": contents.UNREADABLE_REPLY if body is None else contents.span_output(asked, body)}
