"""The result of one HTTP request: a response, or one of four errors."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct


class RawResponse(Struct, frozen=True):
    """A whole response, as the server sent it."""

    status: int
    reason: bytes
    headers: Iterable[tuple[bytes, bytes]]
    content: bytes


class HttpResponse(Struct, frozen=True):
    """A whole response. Header names are in lower case, and `content` is decompressed."""

    status_code: int
    reason: str
    headers: dict[str, str]
    content: bytes
    charset: str

    @property
    def is_success(self) -> bool:
        return 200 <= self.status_code < 300

    @property
    def text(self) -> str:
        return self.content.decode(self.charset, errors="replace")


class TransportError(Exception):
    """A request got no whole response."""


class CannotSend(TransportError):
    """The address, the proxy or the certificate settings are unusable, so nothing was sent."""


class Unreachable(TransportError):
    """No connection could be made, so nothing was sent."""


class ConnectionLost(TransportError):
    """The response broke off, or could not be read."""


class DeadlinePassed(TransportError):
    """The response was not complete at the deadline."""


def describe(error: Exception) -> str:
    return str(error) or type(error).__name__
