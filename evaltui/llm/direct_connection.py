"""A connection straight to a server. It uses h11 as httpcore does, without the layers that slow each request."""

from __future__ import annotations

import select
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Any, TypeVar

import h11

from evaltui.llm.http_request import KEEP_ALIVE, HttpRequest
from evaltui.llm.http_response import CannotSend, ConnectionLost, RawResponse, Unreachable, describe

T = TypeVar("T")

_PIECE_BYTES = 2**16
_MAX_HEAD_BYTES = 100 * 2**10
_WAIT_SECONDS = 1.0  # a wait is repeated until the deadline, so the socket's time-out seldom has to be set


class DirectConnection:
    """Serves one request at a time, and connects again when either side has closed."""

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        self._tls = tls
        self._sock: socket.socket | None = None  # `interrupting` finds a waiting socket by this name
        self._idle_since = 0.0

    def send(self, request: HttpRequest) -> RawResponse:
        http = h11.Connection(h11.CLIENT, _MAX_HEAD_BYTES)
        unsent = memoryview(_written(http, request))
        if self._sock is None or monotonic() - self._idle_since > KEEP_ALIVE or _is_readable(self._sock):
            self.close()
            self._sock = self._connect(request)
        with suppress(OSError):  # a server may have answered early and closed
            while unsent:
                unsent = unsent[self._wait_for(request, self._sock.send, unsent[:_PIECE_BYTES]) :]
        try:
            response = self._read(http, request, self._sock)
        except (OSError, h11.RemoteProtocolError) as error:
            raise ConnectionLost(describe(error)) from error
        self._idle_since = monotonic()
        if unsent or http.our_state is not h11.DONE or http.their_state is not h11.DONE or http.trailing_data[0]:
            self.close()
        return response

    def close(self) -> None:
        if self._sock is not None:
            self._sock.close()
            self._sock = None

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

    def _read(self, http: h11.Connection, request: HttpRequest, connected: socket.socket) -> RawResponse:
        head, pieces = None, []
        while type(event := http.next_event()) is not h11.EndOfMessage:
            if event is h11.NEED_DATA:
                data = self._wait_for(request, connected.recv, _PIECE_BYTES)
                if not data and head is None:
                    raise ConnectionLost("the server closed the connection without a response")
                request.count_received(len(data))
                http.receive_data(data)
            elif type(event) is h11.Response:
                head = event
            elif type(event) is h11.Data:
                pieces.append(event.data)
            elif event is h11.PAUSED:
                raise ConnectionLost("the server switched to another protocol")
        assert head is not None
        return RawResponse(head.status_code, head.reason, head.headers.raw_items(), b"".join(pieces))

    def _wait_for(self, request: HttpRequest, transfer: Callable[[Any], T], argument: object) -> T:
        assert self._sock is not None
        while True:
            if (seconds := request.time_left(_WAIT_SECONDS)) != self._sock.gettimeout():
                self._sock.settimeout(seconds)
            try:
                return transfer(argument)
            except TimeoutError as error:
                if error.errno:  # the system has given the connection up
                    raise


def _written(http: h11.Connection, request: HttpRequest) -> bytes:
    """Write the whole request out, so that it leaves in one system call."""
    try:
        head = h11.Request(method=request.method, target=request.address.path, headers=request.headers)
        body = [h11.Data(request.content)] if request.content else []
        return b"".join([http.send(event) or b"" for event in (head, *body, h11.EndOfMessage())])
    except h11.LocalProtocolError as error:
        raise CannotSend(describe(error)) from error


def _is_readable(idle: socket.socket) -> bool:
    """Whether the server has closed the connection, or sent something unasked."""
    if not hasattr(select, "poll"):  # Windows. Elsewhere `select` takes only the first 1,024 files.
        return bool(select.select([idle], [], [], 0)[0])
    poll = select.poll()
    poll.register(idle, select.POLLIN)
    return bool(poll.poll(0))
