"""A connection through a proxy, on httpcore, which can reach one over HTTP, TLS or SOCKS."""

from __future__ import annotations

import ssl
from contextlib import closing, suppress
from typing import Any
from urllib.parse import SplitResult

import h11
import httpcore

from evaltui.llm.http_request import KEEP_ALIVE, Address, HttpRequest, parse_address
from evaltui.llm.http_response import CannotSend, ConnectionLost, DeadlinePassed, RawResponse, Unreachable, describe

_LONGEST_WAIT = 86_400.0  # a socket takes no infinite time-out
_WRITE_SIZE = 2**16


class ProxiedConnection(httpcore.SyncBackend):
    """One connection and its network. It serves one request at a time."""

    request: HttpRequest

    def __init__(self, proxy: SplitResult, tls: ssl.SSLContext | None, *, is_secure: bool) -> None:
        if proxy.scheme not in ("http", "https", "socks5", "socks5h"):
            raise CannotSend(f'a proxy cannot have the scheme "{proxy.scheme}"')
        address = parse_address(proxy.geturl())
        proxy_tls = tls if proxy.scheme == "https" else None
        self._open: httpcore.ConnectionInterface | None = None
        self._pool = httpcore.ConnectionPool(
            ssl_context=tls if is_secure else None,
            proxy=httpcore.Proxy(_url(address), auth=address.credentials, ssl_context=proxy_tls),
            keepalive_expiry=KEEP_ALIVE,
            network_backend=self,
        )

    def send(self, request: HttpRequest) -> RawResponse:
        self.request, url = request, _url(request.address)
        try:
            if self._open is None or self._open.is_closed() or self._open.has_expired():
                self.close()
                # The pool only makes connections: its queueing is slow, and of no use for one.
                self._open = self._pool.create_connection(url.origin)
            sent = httpcore.Request(request.method, url, headers=request.headers, content=request.content)
            with closing(self._open.handle_request(sent)) as response:
                content = response.read()
        except (httpcore.ConnectError, httpcore.ConnectTimeout, httpcore.ProxyError) as error:
            raise Unreachable(describe(error)) from error
        except httpcore.TimeoutException as error:
            raise DeadlinePassed(describe(error)) from error
        except (httpcore.NetworkError, httpcore.RemoteProtocolError) as error:
            raise ConnectionLost(describe(error)) from error
        except (httpcore.LocalProtocolError, h11.LocalProtocolError, ImportError) as error:  # SOCKS needs a package
            raise CannotSend(describe(error)) from error
        return RawResponse(response.status, response.extensions.get("reason_phrase", b""), response.headers, content)

    def close(self) -> None:
        if self._open is not None:
            self._open.close()

    def connect_tcp(self, host: str, port: int, *_: Any, **__: Any) -> httpcore.NetworkStream:
        return _DeadlineStream(super().connect_tcp(host, port, self.request.time_to_connect()), self)


class _DeadlineStream(httpcore.NetworkStream):
    def __init__(self, inner: httpcore.NetworkStream, connection: ProxiedConnection) -> None:
        self.inner = inner
        self.connection = connection
        self._unsent = b""

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        self._flush()
        data = self.inner.read(max_bytes, self.connection.request.time_left(_LONGEST_WAIT))
        self.connection.request.count_received(len(data))
        return data

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        """Keep the bytes until the next read, so that headers and body leave in one system call."""
        self._unsent += buffer

    def _flush(self) -> None:
        data, self._unsent = self._unsent, b""
        with suppress(httpcore.WriteError):  # as in httpcore: a server may have answered early and closed
            for start in range(0, len(data), _WRITE_SIZE):
                self.inner.write(data[start : start + _WRITE_SIZE], self.connection.request.time_left(_LONGEST_WAIT))

    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.NetworkStream:
        seconds = self.connection.request.time_to_connect()
        return _DeadlineStream(self.inner.start_tls(ssl_context, server_hostname, seconds), self.connection)

    def close(self) -> None:
        self.inner.close()

    def get_extra_info(self, info: str) -> Any:
        return self.inner.get_extra_info(info)


def _url(address: Address) -> httpcore.URL:
    return httpcore.URL(scheme=address.url.scheme, host=address.host, port=address.url.port, target=address.path)
