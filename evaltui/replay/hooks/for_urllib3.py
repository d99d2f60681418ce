"""Hooks urllib3, and so requests and botocore."""

from __future__ import annotations

import inspect
import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, partial, wraps
from typing import TYPE_CHECKING, Any

from evaltui.replay.hooks import state

if TYPE_CHECKING:
    from evaltui.replay.hooks.model_call import ModelCall

_READ_SIZE = 65536


def install(urllib3: Any) -> None:
    names = list(inspect.signature(urllib3.HTTPConnectionPool.urlopen).parameters)[1:]
    if names[:4] != ["method", "url", "body", "headers"]:
        raise TypeError("urlopen has other parameters")
    _response_class(urllib3)
    # To try again or follow a redirect, `urlopen` calls itself. Each of those requests is a call of its own.
    attempt: ContextVar[ModelCall | None] = ContextVar("urllib3_attempt", default=None)

    def wrap(urlopen: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(urlopen)
        def seeing_urlopen(pool: Any, *args: Any, **kwargs: Any) -> Any:
            arguments = dict(zip(names, args, strict=False)) | kwargs
            if call := _call_for(pool, arguments, attempt.get()):
                token = attempt.set(call)
                try:
                    return _exchange(urllib3, call, partial(urlopen, pool, **arguments), arguments)
                finally:
                    attempt.reset(token)
            with state.sending_request(None):
                return urlopen(pool, *args, **kwargs)

        return seeing_urlopen

    state.patches.wrap(urllib3.HTTPConnectionPool, "urlopen", wrap)


def _call_for(pool: Any, arguments: dict[str, Any], earlier: ModelCall | None) -> ModelCall | None:
    if str(arguments.get("method")).upper() != "POST" or (earlier is None and state.is_sending_model_call()):
        return None
    from evaltui.replay.hooks.model_call import model_call_for

    if earlier is not None:
        earlier.fail("urllib3 sent the request again")
    url = str(arguments.get("url"))
    if url.startswith("/"):
        host = f"[{pool.host}]" if ":" in pool.host else pool.host
        url = f"{pool.scheme}://{host}{'' if pool.port in (None, 80, 443) else f':{pool.port}'}{url}"
    timeout = arguments.get("timeout", pool.timeout)  # a number or a `Timeout`, whose `read_timeout` needs its clock
    limits = (timeout, getattr(timeout, "_read", None), getattr(timeout, "total", None))
    return model_call_for(url, arguments.get("body"), arguments.get("headers") or {}, limits)


def _exchange(urllib3: Any, call: ModelCall, send: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    respond, preload = _response_class(urllib3), arguments.get("preload_content", True)
    if recorded := call.begin():
        body = _Body(call.replay(), call.abandon)
        return respond(body, recorded.headers, recorded.status, version=11, preload_content=preload)
    with state.sending_request(call):
        response = send(preload_content=False, release_conn=False)
    headers = response.headers.copy()
    call.receive(response.status, headers)
    if headers.pop("content-encoding", None):
        headers.discard("content-length")
    chunks = _watched_chunks(call, response)

    def close() -> None:
        with suppress(Exception):
            while call.is_worth_draining:
                next(chunks)
        call.abandon()
        response.close()
        response.release_conn()

    return respond(
        _Body(chunks, close),
        headers,
        response.status,
        version=response.version,
        reason=response.reason,
        retries=response.retries,
        original_response=getattr(response, "_original_response", None),  # requests reads cookies from it
        request_url=arguments["url"],
        preload_content=preload,
        enforce_content_length=False,  # the real response does
    )


def _watched_chunks(call: ModelCall, response: Any) -> Iterator[bytes]:
    """Yield a reply's bytes as soon as they come, decompressed by urllib3 itself."""
    if response.chunked or "content-length" in response.headers or not hasattr(response, "read1"):
        chunks = response.stream(_READ_SIZE, decode_content=True)
    else:
        chunks = iter(lambda: response.read1(_READ_SIZE, decode_content=True), b"")
    try:
        for chunk in chunks:
            call.feed(chunk)
            if response.length_remaining == 0 and "content-encoding" not in response.headers:
                call.finish()  # a reader that knows the length stops here
            yield chunk
    except BaseException as error:
        call.fail(error)
        raise
    call.finish()


class _Body(io.RawIOBase):
    """Chunks as a file, whose reads return no more than has come."""

    def __init__(self, chunks: Iterator[bytes], on_close: Callable[[], None]) -> None:
        self._chunks, self._on_close, self._rest = filter(None, chunks), on_close, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size

    def read1(self, size: int = _READ_SIZE) -> bytes:
        return self.read(size) or b""

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._on_close()


@cache
def _response_class(urllib3: Any) -> Any:
    def stream(self: Any, amt: int | None = _READ_SIZE, decode_content: bool | None = None) -> Iterator[bytes]:
        """Yield each chunk as it comes, as urllib3 does for a chunked reply, without waiting for `amt` bytes."""
        read = getattr(self, "read1", self.read)  # `read1` came with version 2.2
        while data := read(amt or _READ_SIZE, decode_content=False):
            yield data

    return type("HTTPResponse", (urllib3.HTTPResponse,), {"stream": stream})
