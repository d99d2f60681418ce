"""Hooks aiohttp, which google-genai's async client uses where it is installed."""

from __future__ import annotations

import asyncio
import inspect
import json
import sys
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import partial, wraps
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from evaltui.replay.exchange import RecordedReply
from evaltui.replay.hooks import state

if TYPE_CHECKING:
    from evaltui.replay.hooks.model_call import ModelCall

_RESPONSE_PARAMETERS = {"writer", "continue100", "timer", "request_info", "traces", "loop", "session", "stream_writer"}


def install(aiohttp: Any) -> None:
    parameters = list(inspect.signature(aiohttp.ClientResponse.__init__).parameters)[3:]
    has_methods = hasattr(aiohttp.ClientSession, "_build_url") and hasattr(aiohttp.StreamReader, "_wait")
    if not (has_methods and set(parameters) <= _RESPONSE_PARAMETERS):
        raise TypeError("a recorded response could not be built")
    replayed_reader = _replayed_reader_class(aiohttp)

    def wrap(request: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
        @wraps(request)
        async def seeing_request(session: Any, method: str, str_or_url: Any, **kwargs: Any) -> Any:
            call = _call_for(session, method, str_or_url, kwargs)
            if call and (recorded := await call.begin_async()):
                response = _replayed(aiohttp, parameters, session, session._build_url(str_or_url), recorded)
                response.content = replayed_reader(call, getattr(kwargs.get("timeout", session.timeout), "total", None))
                if kwargs.get("raise_for_status", session.raise_for_status) is True:
                    response.raise_for_status()
                return response
            with state.sending_request(call):
                response = await request(session, method, str_or_url, **kwargs)
            if call:
                call.receive(response.status, response.headers)
                decompresses = session.auto_decompress if (own := kwargs.get("auto_decompress")) is None else own
                compressed = not decompresses and response.headers.get("content-encoding") in ("gzip", "deflate")
                response.content = _WatchedReader(call, response.content, compressed)
            return response

        return seeing_request

    state.patches.wrap(aiohttp.ClientSession, "_request", wrap)


def _call_for(session: Any, method: str, target: Any, kwargs: dict[str, Any]) -> ModelCall | None:
    if method.upper() != "POST" or state.is_sending_model_call():
        return None
    from evaltui.replay.hooks.model_call import model_call_for

    try:
        url = session._build_url(target).update_query(kwargs.get("params") or {})
    except (ValueError, TypeError):  # aiohttp will say what is wrong with it
        return None
    content = kwargs.get("data")
    with suppress(ValueError, TypeError):  # the session may have an encoder of its own
        content = content if kwargs.get("json") is None else json.dumps(kwargs["json"])
    timeout = kwargs.get("timeout", session.timeout)  # a number or a `ClientTimeout`
    limits = (timeout, getattr(timeout, "total", None), getattr(timeout, "sock_read", None))
    headers = {**session.headers, **dict(kwargs.get("headers") or {})}
    return model_call_for(str(url), content, headers, limits)


def _replayed(aiohttp: Any, parameters: list[str], session: Any, url: Any, recorded: RecordedReply) -> Any:
    multidict, loop = sys.modules["multidict"], asyncio.get_running_loop()
    headers = multidict.CIMultiDictProxy(multidict.CIMultiDict(recorded.headers))
    known = {
        "request_info": aiohttp.RequestInfo(url, "POST", multidict.CIMultiDictProxy(multidict.CIMultiDict()), url),
        "traces": [],
        "loop": loop,
        "session": session,
        "stream_writer": SimpleNamespace(output_size=0),
    }
    response_class = getattr(session, "_response_class", aiohttp.ClientResponse)
    response = response_class("POST", url, **{name: known.get(name) for name in parameters})
    response.status, response.reason, response.version = recorded.status, "Recorded", aiohttp.HttpVersion11
    response._headers = headers
    response._raw_headers = tuple((name.encode(), value.encode()) for name, value in headers.items())
    return response


def _replayed_reader_class(aiohttp: Any) -> Any:
    def init(reader: Any, call: ModelCall, total_timeout: float | None) -> None:
        aiohttp.StreamReader.__init__(reader, _NoConnection(), 2**40, loop=asyncio.get_running_loop())
        reader.call, reader.chunks = call, call.replay_async(total_timeout)

    async def wait_for_data(reader: Any, name: str) -> None:
        chunk = await anext(reader.chunks, None)
        reader.feed_eof() if chunk is None else reader.feed_data(chunk)

    def set_exception(reader: Any, *args: Any, **kwargs: Any) -> None:
        reader.call.abandon()  # the response calls this when it is closed
        aiohttp.StreamReader.set_exception(reader, *args, **kwargs)

    methods = {"__init__": init, "_wait": wait_for_data, "set_exception": set_exception}
    return type("StreamReader", (aiohttp.StreamReader,), methods)


class _NoConnection:
    """What a `StreamReader` needs of its connection."""

    _reading_paused = False
    connected = True

    def resume_reading(self, *args: object, **kwargs: object) -> None:
        pass

    pause_reading = resume_reading


class _WatchedReader:
    """Stands in for a response's `StreamReader`, and shows the call whatever is read."""

    def __init__(self, call: ModelCall, reader: Any, compressed: bool) -> None:
        from evaltui.replay.hooks.model_call import GZIP_OR_ZLIB

        self._call, self._reader = call, reader
        self._decompressor = zlib.decompressobj(GZIP_OR_ZLIB) if compressed else None

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._reader, name)
        is_read = name in ("read", "readany", "readline", "readuntil", "readexactly", "readchunk")
        return partial(self._read, found) if is_read else found

    async def _read(self, read: Callable[..., Awaitable[Any]], *args: Any, **kwargs: Any) -> Any:
        try:
            result = await read(*args, **kwargs)
        except BaseException as error:
            self._call.fail(error)
            raise
        self._show(result[0] if isinstance(result, tuple) else result)
        return result

    def _show(self, data: bytes) -> None:
        try:
            self._call.feed(self._decompressor.decompress(data) if self._decompressor else data)
        except zlib.error as error:
            self._call.fail(error)
        if self._reader.at_eof():
            self._call.finish()

    def set_exception(self, *args: Any, **kwargs: Any) -> None:
        """The response calls this when it is closed."""
        if self._call.is_worth_draining:
            with suppress(Exception):
                self._show(self._reader.read_nowait())
        self._call.abandon()
        self._reader.set_exception(*args, **kwargs)

    async def _iterate(self, read: Callable[[], Awaitable[Any]]) -> AsyncIterator[Any]:
        while (piece := await read()) not in (b"", (b"", False)):
            yield piece

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._iterate(self.readline)

    def iter_any(self) -> AsyncIterator[bytes]:
        return self._iterate(self.readany)

    def iter_chunked(self, n: int) -> AsyncIterator[bytes]:
        return self._iterate(partial(self.read, n))

    def iter_chunks(self) -> AsyncIterator[tuple[bytes, bool]]:
        return self._iterate(self.readchunk)
