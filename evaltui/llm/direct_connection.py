"""A connection straight to a server, on Python's own `http.client`, which is quick to import and to run."""

from __future__ import annotations

import io
import select
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse
from time import monotonic
from typing import Any

from evaltui.llm.http_request import KEEP_ALIVE, HttpRequest
from evaltui.llm.http_response import ConnectionLost, RawResponse, Unreachable, describe

_FRAMING = ("content-length", "transfer-encoding")
_PIECE_BYTES = 2**16
_WAIT_SECONDS = 1.0  # a wait is repeated until the deadline, so the socket's time-out seldom has to be set


class DirectConnection:
    """Serves one request at a time, and connects again when the server has closed."""

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        self._tls = tls
        self._socket: socket.socket | None = None
        self._idle_since = 0.0

    def send(self, request: HttpRequest) -> RawResponse:
        message = _Writer(request).message
        if self._socket is None or monotonic() - self._idle_since > KEEP_ALIVE or _is_readable(self._socket):
            self.close()
            self._socket = self._connect(request)
        stream = _Stream(self._socket, request)
        with suppress(OSError):  # a server may have answered early and closed
            stream.send_all(message)
        try:
            with _read_head(stream, request.method) as response:
                content = _read_body(response)
        except (OSError, HTTPException) as error:
            raise ConnectionLost(describe(error)) from error
        self._idle_since = monotonic()
        if response.will_close:
            self.close()
        return RawResponse(response.status, response.reason, response.headers.raw_items(), content)

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
            self._socket = None

    def _connect(self, request: HttpRequest) -> socket.socket:
        host, port = request.address.host, request.address.port
        try:
            connected = socket.create_connection((host, port), request.time_to_connect())
            connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._tls is None:
                return connected
            connected.settimeout(request.time_to_connect())
            self._tls.set_alpn_protocols(["http/1.1"])
            return self._tls.wrap_socket(connected, server_hostname=host)
        except OSError as error:
            raise Unreachable(describe(error)) from error


class _Writer(HTTPConnection):
    """Writes a request out as one `message`, which then leaves in one system call. A bad header raises `ValueError`."""

    def __init__(self, request: HttpRequest) -> None:
        super().__init__("", 0)
        self.message = b""
        self.putrequest(request.method, request.address.path, skip_host=True, skip_accept_encoding=True)
        for name, value in request.headers.items():
            self.putheader(name, value.encode("ascii"))
        self.endheaders(request.content, encode_chunked="transfer-encoding" in request.headers)

    def send(self, data: Any) -> None:
        self.message += data


class _Stream(io.RawIOBase):
    """A socket under one request's deadline and size limit."""

    def __init__(self, connected: socket.socket, request: HttpRequest) -> None:
        self._sock, self._request = connected, request  # `interrupting` finds a waiting socket by this name
        self.has_ended = False

    def send_all(self, message: bytes) -> None:
        rest = memoryview(message)
        while rest:
            rest = rest[self._wait_for(self._sock.send, rest[:_PIECE_BYTES]) :]

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._wait_for(self._sock.recv_into, buffer)
        self._request.count_received(size)
        self.has_ended = size == 0
        return size

    def _wait_for(self, transfer: Callable[[Any], int], buffer: Any) -> int:
        while True:
            if (seconds := self._request.time_left(_WAIT_SECONDS)) != self._sock.gettimeout():
                self._sock.settimeout(seconds)
            try:
                return transfer(buffer)
            except TimeoutError as error:
                if error.errno:  # the system has given the connection up
                    raise


def _read_head(stream: Any, method: str) -> HTTPResponse:
    """Read up to the body. `http.client` alone would accept a head that is cut off, broken, or only an interim one."""
    response = HTTPResponse(stream, method=method)
    response.begin()
    while response.status < 200:
        response.headers = None  # type: ignore[assignment]  # so that it reads the next head
        response.begin()
    if stream.has_ended:
        raise ConnectionLost("the server closed the connection in the middle of its headers")
    if isinstance(unread := response.headers.get_payload(), str) and unread:
        raise ConnectionLost("the response has a malformed header")
    framings = {value.strip() for name, value in response.headers.raw_items() if name.lower() in _FRAMING}
    if framings and not response.chunked and (response.length is None or len(framings) > 1):
        raise ConnectionLost("the response's headers do not tell where it ends")
    return response


def _read_body(response: HTTPResponse) -> bytes:
    """Read in pieces, so that no stated size is ever allocated."""
    pieces = []
    while piece := response.read(_PIECE_BYTES):
        pieces.append(piece)
    if response.length:
        raise ConnectionLost(f"the server closed the connection {response.length:,} bytes before the response's end")
    return b"".join(pieces)


def _is_readable(idle: socket.socket) -> bool:
    """Whether the server has closed the connection, or sent something unasked."""
    if not hasattr(select, "poll"):  # Windows. Elsewhere `select` takes only the first 1,024 files.
        return bool(select.select([idle], [], [], 0)[0])
    poll = select.poll()
    poll.register(idle, select.POLLIN)
    return bool(poll.poll(0))
