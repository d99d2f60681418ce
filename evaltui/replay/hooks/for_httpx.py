"""Hooks httpx and its fork httpx2, above whichever transport a client uses."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from evaltui.replay.exchange import RecordedReply
from evaltui.replay.hooks import state

if TYPE_CHECKING:
    from evaltui.replay.hooks.model_call import ModelCall


def install(httpx: Any) -> None:
    # An app that runs in this process makes its own calls, which are seen there.
    in_process = (httpx.MockTransport, httpx.ASGITransport, httpx.WSGITransport)
    _as_stream(httpx, _WatchedStream)

    def wrap(transport_for_url: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        def seeing_transport_for_url(client: Any, url: Any) -> Any:
            transport = transport_for_url(client, url)
            return transport if isinstance(transport, (*in_process, _Transport)) else _Transport(httpx, transport)

        return seeing_transport_for_url

    for client in (httpx.Client, httpx.AsyncClient):
        state.patches.wrap(client, "_transport_for_url", wrap)


class _Transport:
    def __init__(self, httpx: Any, transport: Any) -> None:
        self._httpx, self._transport = httpx, transport

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def handle_request(self, request: Any) -> Any:
        call = self._call_for(request)
        if call and (recorded := call.begin()):
            return self._replayed(call, recorded)
        with state.sending_request(call):
            response = self._transport.handle_request(request)
        return self._watched(call, response, request) if call else response

    async def handle_async_request(self, request: Any) -> Any:
        call = self._call_for(request)
        if call and (recorded := await call.begin_async()):
            return self._replayed(call, recorded)
        with state.sending_request(call):
            response = await self._transport.handle_async_request(request)
        return self._watched(call, response, request) if call else response

    def _call_for(self, request: Any) -> ModelCall | None:
        if request.method != "POST" or state.is_sending_model_call():
            return None
        from evaltui.replay.hooks.model_call import model_call_for

        content = request.read() if isinstance(request.stream, self._httpx.ByteStream) else None
        limit = request.extensions.get("timeout", {}).get("read")
        return model_call_for(str(request.url), content, request.headers, [limit])

    def _replayed(self, call: ModelCall, recorded: RecordedReply) -> Any:
        stream = _as_stream(self._httpx, _ReplayedStream)(call)
        return self._httpx.Response(recorded.status, headers=recorded.headers, stream=stream)

    def _watched(self, call: ModelCall, response: Any, request: Any) -> Any:
        """Return a response that gives the same bytes, decompressed by httpx itself, and shows them to the call."""
        response.request, headers = request, response.headers
        call.receive(response.status_code, headers)
        if "content-encoding" in headers:
            headers = [pair for pair in headers.raw if pair[0].lower() not in (b"content-encoding", b"content-length")]
        stream = _as_stream(self._httpx, _WatchedStream)(call, response)
        return self._httpx.Response(
            response.status_code, headers=headers, stream=stream, extensions=response.extensions
        )


class _ReplayedStream:
    def __init__(self, call: ModelCall) -> None:
        self._call = call

    def __iter__(self) -> Iterator[bytes]:
        return self._call.replay()

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._call.replay_async()

    def close(self) -> None:
        self._call.abandon()

    async def aclose(self) -> None:
        self._call.abandon()


class _WatchedStream:
    def __init__(self, call: ModelCall, response: Any) -> None:
        self._call, self._response = call, response
        self._is_raw = "content-encoding" not in response.headers and not response.is_stream_consumed  # which is faster
        self._chunks: Any = None

    def __iter__(self) -> Iterator[bytes]:
        self._chunks = self._chunks or iter(self._response.stream if self._is_raw else self._response.iter_bytes())
        feed = self._call.feed
        try:
            for chunk in self._chunks:
                feed(chunk)
                yield chunk
        except Exception as error:
            self._call.fail(error)
            raise
        self._call.finish()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        self._chunks = self._chunks or aiter(self._response.stream if self._is_raw else self._response.aiter_bytes())
        try:
            async for chunk in self._chunks:
                self._call.feed(chunk)
                yield chunk
        except BaseException as error:  # a cancelled task's too
            if not isinstance(error, GeneratorExit):  # `aclose` follows
                self._call.fail(error)
            raise
        self._call.finish()

    def close(self) -> None:
        try:
            with suppress(Exception):
                while self._call.is_worth_draining:
                    self._take(next(self._chunks, None))
        finally:
            self._call.abandon()
            self._response.close()

    async def aclose(self) -> None:
        try:
            with suppress(Exception):
                while self._call.is_worth_draining:
                    self._take(await anext(self._chunks, None))
        finally:
            self._call.abandon()
            await self._response.aclose()

    def _take(self, chunk: bytes | None) -> None:
        if chunk is None:
            self._call.finish()
        else:
            self._call.feed(chunk)


@cache
def _as_stream(httpx: Any, base: type) -> type:
    return type(base.__name__, (base, httpx.SyncByteStream, httpx.AsyncByteStream), {})
