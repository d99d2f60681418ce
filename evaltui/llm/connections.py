"""Reusable HTTP connections, each lent to one request at a time. Use them through `transport`.

One httpcore pool shared by many requests would scan all its connections for each of them.
"""

from __future__ import annotations

import encodings.idna  # noqa: F401 - or else the first connection imports it
import os
import re
import ssl
import threading
import zlib
from base64 import b64encode
from contextlib import closing, suppress
from functools import lru_cache
from time import monotonic
from typing import Any
from urllib.parse import SplitResult, quote, unquote, urlsplit

import httpcore

from evaltui.llm.http_response import CannotSend, ConnectionLost, DeadlinePassed, HttpResponse, Unreachable
from evaltui.llm.network_settings import TrustedCertificates, proxy_for

CONNECT_TIMEOUT = 10.0
MAX_RESPONSE_BYTES = 64 * 2**20
_KEEP_ALIVE = 5.0  # seconds; servers close idle connections soon after
_LONGEST_WAIT = 86_400.0  # a socket takes no infinite time-out
_WRITE_SIZE = 2**16


class _Connection(httpcore.SyncBackend):
    """One connection and its network. httpcore times each read alone, so here all of them share one deadline."""

    def __init__(self, route: _Route) -> None:
        self.deadline = 0.0
        self.received = 0
        tls = route.certificates.context() if route.certificates else None
        self._open: httpcore.ConnectionInterface | None = None
        self._pool = httpcore.ConnectionPool(
            ssl_context=tls if route.is_secure else None,
            proxy=_httpcore_proxy(route.proxy, tls) if route.proxy else None,
            keepalive_expiry=_KEEP_ALIVE,
            network_backend=self,
        )

    def send(self, request: httpcore.Request) -> httpcore.Response:
        """Get a whole response. The pool only makes connections: its queueing is slow, and of no use for one."""
        if self._open is None or self._open.is_closed() or self._open.has_expired():
            self.close()
            self._open = self._pool.create_connection(request.url.origin)
        with closing(self._open.handle_request(request)) as response:
            response.read()
        return response

    def close(self) -> None:
        if self._open is not None:
            self._open.close()

    def time_left(self, error: type[Exception], most: float = _LONGEST_WAIT) -> float:
        left = self.deadline - monotonic()
        if left <= 0:
            raise error("timed out")
        return min(left, most)

    def connect_tcp(self, host: str, port: int, *_: Any, **__: Any) -> httpcore.NetworkStream:
        stream = super().connect_tcp(host, port, self.time_left(httpcore.ConnectTimeout, CONNECT_TIMEOUT))
        return _DeadlineStream(stream, self)


class _DeadlineStream(httpcore.NetworkStream):
    def __init__(self, inner: httpcore.NetworkStream, connection: _Connection) -> None:
        self.inner = inner
        self.connection = connection
        self._unsent = b""

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        self._flush()
        data = self.inner.read(max_bytes, self.connection.time_left(httpcore.ReadTimeout))
        self.connection.received += len(data)
        _check_size(self.connection.received)
        return data

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        """Keep the bytes until the next read, so that headers and body leave in one system call."""
        self._unsent += buffer

    def _flush(self) -> None:
        data, self._unsent = self._unsent, b""
        with suppress(httpcore.WriteError):  # as in httpcore: a server may have answered early and closed
            for start in range(0, len(data), _WRITE_SIZE):
                self.inner.write(data[start : start + _WRITE_SIZE], self.connection.time_left(httpcore.WriteTimeout))

    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.NetworkStream:
        left = max(min(self.connection.deadline - monotonic(), CONNECT_TIMEOUT), 0.001)
        return _DeadlineStream(self.inner.start_tls(ssl_context, server_hostname, left), self.connection)

    def close(self) -> None:
        self.inner.close()

    def get_extra_info(self, info: str) -> Any:
        return self.inner.get_extra_info(info)


class _Route:
    """The proxy, the trusted certificates and the idle connections for one server."""

    def __init__(self, url: SplitResult) -> None:
        if url.scheme not in ("http", "https"):
            raise ValueError("the address must start with http:// or https://")
        self.proxy = proxy_for(url)
        self.is_secure = url.scheme == "https"
        # Loading certificates takes tens of milliseconds, which plain HTTP is spared.
        uses_tls = self.is_secure or (self.proxy is not None and self.proxy.scheme == "https")
        self.certificates = TrustedCertificates() if uses_tls else None
        self.idle: list[_Connection] = []


_lock = threading.Lock()
_routes: dict[tuple[str, str], _Route] = {}


def send(method: str, address: str, headers: dict[str, str], content: bytes | None, deadline: float) -> HttpResponse:
    try:
        return _read(_request(method, address, headers, content, deadline))
    except (httpcore.ConnectError, httpcore.ConnectTimeout, httpcore.ProxyError) as error:
        raise Unreachable(_describe(error)) from error
    except httpcore.TimeoutException as error:
        raise DeadlinePassed(_describe(error)) from error
    except (httpcore.NetworkError, httpcore.RemoteProtocolError, zlib.error) as error:
        raise ConnectionLost(_describe(error)) from error
    except (httpcore.LocalProtocolError, ImportError, OSError, ValueError) as error:  # SOCKS needs a package
        raise CannotSend(_describe(error)) from error


def _describe(error: Exception) -> str:
    return str(error) or type(error).__name__


def _request(
    method: str, address: str, headers: dict[str, str], content: bytes | None, deadline: float
) -> httpcore.Response:
    url, target, url_headers = _parse(address)
    origin = url.scheme, url.netloc
    with _lock:
        route = _routes.get(origin) or _routes.setdefault(origin, _Route(url))
        connection = route.idle.pop() if route.idle else None
    connection = connection or _Connection(route)
    connection.deadline, connection.received = deadline, 0
    fields = url_headers | headers
    if content is not None and "transfer-encoding" not in fields:
        fields.setdefault("content-length", str(len(content)))
    try:
        response = connection.send(httpcore.Request(method, target, headers=[*fields.items()], content=content))
    except BaseException:
        connection.close()
        raise
    with _lock:
        if _routes.get(origin) is route:
            route.idle.append(connection)
            return response
    connection.close()
    return response


@lru_cache(maxsize=256)
def _parse(address: str) -> tuple[SplitResult, httpcore.URL, dict[str, str]]:
    """The parts of an address, its ASCII form, and the default headers of a request to it."""
    url = urlsplit(address)
    host = (url.hostname or "").encode("idna").decode()
    path = quote((url.path or "/") + (f"?{url.query}" if url.query else ""), safe="%/:?@!$&'()*+,;=[]")
    authority = (f"[{host}]" if ":" in host else host) + (f":{url.port}" if url.port else "")
    headers = {"host": authority, "user-agent": "evaltui"}
    if credentials := _credentials(url):
        headers["authorization"] = "Basic " + b64encode(b":".join(credentials)).decode()
    return url, httpcore.URL(scheme=url.scheme, host=host, port=url.port, target=path), headers


def _credentials(url: SplitResult) -> tuple[bytes, bytes] | None:
    user, password = unquote(url.username or ""), unquote(url.password or "")
    return (user.encode(), password.encode()) if user or password else None


def _httpcore_proxy(url: SplitResult, tls: ssl.SSLContext | None) -> httpcore.Proxy:
    if url.scheme not in ("http", "https", "socks5", "socks5h"):
        raise ValueError(f'a proxy cannot have the scheme "{url.scheme}"')
    address = _parse(url.geturl())[1]
    return httpcore.Proxy(address, auth=_credentials(url), ssl_context=tls if url.scheme == "https" else None)


def _read(response: httpcore.Response) -> HttpResponse:
    headers = {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in response.headers}
    content = response.content
    if content and headers.get("content-encoding", "").lower() in ("gzip", "deflate"):  # some servers do so unasked
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # takes either header
        content = inflater.decompress(content, MAX_RESPONSE_BYTES + 1)
        _check_size(len(content))
        if not inflater.eof:
            raise httpcore.ReadError("the compressed response stops short")
    charset = "utf-8"
    if declared := re.search(r'charset="?([\w-]+)', headers.get("content-type", ""), re.IGNORECASE):
        with suppress(LookupError, UnicodeError):
            b" ".decode(declared[1], errors="replace")  # raises unless it names a text encoding
            charset = declared[1]
    reason = response.extensions.get("reason_phrase", b"").decode("latin-1")
    return HttpResponse(response.status, reason, headers, content, charset)


def _check_size(size: int) -> None:
    if size > MAX_RESPONSE_BYTES:
        raise httpcore.ReadError(f"the response is over {MAX_RESPONSE_BYTES // 2**20} MiB")


def close_idle() -> None:
    with _lock:
        connections = [connection for route in _routes.values() for connection in route.idle]
        _routes.clear()
    for connection in connections:
        connection.close()


def _forget_parents_connections() -> None:
    global _lock
    _lock = threading.Lock()
    _routes.clear()


with suppress(AttributeError):  # Windows does not fork
    os.register_at_fork(after_in_child=_forget_parents_connections)
