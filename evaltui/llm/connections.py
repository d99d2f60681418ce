"""Reusable HTTP connections, each lent to one request at a time. Use them through `transport`."""

from __future__ import annotations

import os
import re
import threading
import zlib
from base64 import b64encode
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from typing import Protocol
from urllib.parse import SplitResult

from evaltui.llm.direct_connection import DirectConnection
from evaltui.llm.http_request import MAX_RESPONSE_BYTES, HttpRequest, check_size, parse_address
from evaltui.llm.http_response import CannotSend, ConnectionLost, HttpResponse, RawResponse, describe
from evaltui.llm.network_settings import TrustedCertificates, has_proxy, proxy_for

if has_proxy():  # now, and not while items run
    import_module("evaltui.llm.proxied_connection")


class _Connection(Protocol):
    def send(self, request: HttpRequest) -> RawResponse: ...

    def close(self) -> None: ...


class _Route:
    """The proxy, the trusted certificates and the idle connections for one server."""

    def __init__(self, url: SplitResult) -> None:
        if url.scheme not in ("http", "https"):
            raise ValueError("the address must start with http:// or https://")
        self._proxy = proxy_for(url)
        self._is_secure = url.scheme == "https"
        # Loading certificates takes tens of milliseconds, which plain HTTP is spared.
        uses_tls = self._is_secure or (self._proxy is not None and self._proxy.scheme == "https")
        self._certificates = TrustedCertificates() if uses_tls else None
        self.idle: list[_Connection] = []

    def new_connection(self) -> _Connection:
        tls = self._certificates.context() if self._certificates else None
        if self._proxy is None:
            return DirectConnection(tls)
        from evaltui.llm.proxied_connection import ProxiedConnection

        return ProxiedConnection(self._proxy, tls, is_secure=self._is_secure)


_lock = threading.Lock()
_routes: dict[tuple[str, str], _Route] = {}


def send(method: str, url: str, headers: dict[str, str], content: bytes | None, deadline: float) -> HttpResponse:
    try:
        address = parse_address(url)
        fields = {"host": address.authority, "user-agent": "evaltui"}
        if address.credentials:
            fields["authorization"] = "Basic " + b64encode(b":".join(address.credentials)).decode()
        fields |= headers
        if content is not None and "transfer-encoding" not in fields:
            fields.setdefault("content-length", str(len(content)))
        encoded = [(name.encode("ascii"), value.encode("ascii")) for name, value in fields.items()]
        response = _exchange(HttpRequest(method, address, encoded, content, deadline))
    except (OSError, ValueError) as error:
        raise CannotSend(describe(error)) from error
    return _decoded(response)


def _exchange(request: HttpRequest) -> RawResponse:
    url = request.address.url
    origin = url.scheme, url.netloc
    with _lock:
        route = _routes.get(origin) or _routes.setdefault(origin, _Route(url))
        connection = route.idle.pop() if route.idle else None
    connection = connection or route.new_connection()
    try:
        response = connection.send(request)
    except BaseException:
        connection.close()
        raise
    with _lock:
        if _routes.get(origin) is route:
            route.idle.append(connection)
            return response
    connection.close()
    return response


def _decoded(response: RawResponse) -> HttpResponse:
    headers = {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in response.headers}
    reason, content = response.reason.decode("latin-1"), response.content
    if content and headers.get("content-encoding", "").lower() in ("gzip", "deflate"):  # some servers do so unasked
        content = _inflated(content)
    return HttpResponse(response.status, reason, headers, content, _charset(headers.get("content-type", "")))


def _inflated(content: bytes) -> bytes:
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # takes either header
    try:
        content = inflater.decompress(content, MAX_RESPONSE_BYTES + 1)
    except zlib.error as error:
        raise ConnectionLost(describe(error)) from error
    check_size(len(content))
    if not inflater.eof:
        raise ConnectionLost("the compressed response stops short")
    return content


@lru_cache(maxsize=64)
def _charset(content_type: str) -> str:
    if declared := re.search(r'charset="?([\w-]+)', content_type, re.IGNORECASE):
        with suppress(LookupError, UnicodeError):
            b" ".decode(declared[1], errors="replace")  # raises unless it names a text encoding
            return declared[1]
    return "utf-8"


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
