"""Reusable httpx transports, each lent to one request at a time. Use them through `transport`.

One pool shared by many requests scans all its connections for each of them, and a `Client` would carry one
item's cookies to the next.
"""

from __future__ import annotations

import encodings.idna  # noqa: F401 - or else the first connections all wait for it
import os
import ssl
import threading
from base64 import b64encode
from contextlib import suppress
from functools import lru_cache
from time import monotonic
from typing import Any

import httpcore
import httpx
from httpx._utils import URLPattern, get_environment_proxies

CONNECT_TIMEOUT = 10.0
MAX_RESPONSE_BYTES = 64 * 2**20
_LONGEST_WAIT = 86_400.0  # a socket takes no infinite time-out
_WRITE_SIZE = 2**16


class _Line(httpcore.SyncBackend):
    """One transport and its network. httpx times each read alone, so here all of them share one deadline."""

    def __init__(self, route: _Route) -> None:
        self.deadline = 0.0
        self.received = 0
        self.transport = httpx.HTTPTransport(verify=route.tls, proxy=route.proxy)
        self.transport._pool._network_backend = self  # httpx has no argument for it

    def time_left(self, error: type[Exception], most: float = _LONGEST_WAIT) -> float:
        left = self.deadline - monotonic()
        if left <= 0:
            raise error("timed out")
        return min(left, most)

    def connect_tcp(self, host: str, port: int, *_: Any, **__: Any) -> httpcore.NetworkStream:
        try:
            stream = super().connect_tcp(host, port, self.time_left(httpcore.ConnectTimeout, CONNECT_TIMEOUT))
        except UnicodeError as error:  # a host name that DNS cannot hold
            raise httpcore.ConnectError(str(error)) from error
        return _Stream(stream, self)


class _Stream(httpcore.NetworkStream):
    def __init__(self, inner: httpcore.NetworkStream, line: _Line) -> None:
        self.inner = inner
        self.line = line

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        data = self.inner.read(max_bytes, self.line.time_left(httpcore.ReadTimeout))
        self.line.received += len(data)
        if self.line.received > MAX_RESPONSE_BYTES:
            raise httpcore.ReadError(f"the response is over {MAX_RESPONSE_BYTES // 2**20} MiB")
        return data

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        for start in range(0, len(buffer), _WRITE_SIZE):
            self.inner.write(buffer[start : start + _WRITE_SIZE], self.line.time_left(httpcore.WriteTimeout))

    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.NetworkStream:
        left = max(min(self.line.deadline - monotonic(), CONNECT_TIMEOUT), 0.001)
        return _Stream(self.inner.start_tls(ssl_context, server_hostname, left), self.line)

    def close(self) -> None:
        self.inner.close()

    def get_extra_info(self, info: str) -> Any:
        return self.inner.get_extra_info(info)


class _Route:
    """The way to one server: the proxy and certificates that httpx would choose, and the idle lines."""

    def __init__(self, url: httpx.URL) -> None:
        proxies = {URLPattern(pattern): proxy for pattern, proxy in get_environment_proxies().items()}
        self.proxy = next((proxies[pattern] for pattern in sorted(proxies) if pattern.matches(url)), None)
        # Loading certificates takes tens of milliseconds. Plain HTTP gets a context that trusts nobody.
        self.tls = httpx.create_ssl_context() if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.idle: list[_Line] = []


_lock = threading.Lock()
_routes: dict[tuple[str, bytes], _Route] = {}
_parse = lru_cache(maxsize=256)(httpx.URL)


def send(method: str, address: str, headers: dict[str, str], content: bytes | None, deadline: float) -> httpx.Response:
    url = _parse(address)
    request = httpx.Request(method, url, headers=headers, content=content)
    request.headers.setdefault("user-agent", "evaltui")
    if url.userinfo:
        request.headers["authorization"] = "Basic " + b64encode(f"{url.username}:{url.password}".encode()).decode()
    origin = url.scheme, url.netloc
    with _lock:
        route = _routes.get(origin) or _routes.setdefault(origin, _Route(url))
        line = route.idle.pop() if route.idle else None
    line = line or _Line(route)
    line.deadline, line.received = deadline, 0
    try:
        response = line.transport.handle_request(request)
        response.request = request
        response.read()
    except BaseException:
        line.transport.close()
        raise
    with _lock:
        if _routes.get(origin) is route:
            route.idle.append(line)
            return response
    line.transport.close()
    return response


def close_idle() -> None:
    with _lock:
        lines = [line for route in _routes.values() for line in route.idle]
        _routes.clear()
    for line in lines:
        line.transport.close()


def _forget_parents_connections() -> None:
    global _lock
    _lock = threading.Lock()
    _routes.clear()


with suppress(AttributeError):  # Windows does not fork
    os.register_at_fork(after_in_child=_forget_parents_connections)
