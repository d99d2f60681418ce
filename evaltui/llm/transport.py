"""Sends one HTTP request under a total deadline. Importing this module does not import the HTTP library."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from importlib import import_module
from types import ModuleType

from evaltui.llm.http_response import HttpResponse

_connections: ModuleType | None = None


def send(
    method: str,
    url: str,
    *,
    headers: Mapping[str, str] | Iterable[tuple[str, str]],
    content: bytes | None,
    deadline: float,
) -> HttpResponse:
    """Send a request and read its whole response. `deadline` is a time of `monotonic()`, and may be infinite.

    Raises a `TransportError`: `DeadlinePassed` at the deadline, however slowly the bytes come. Header names must be
    in lower case. Connections are reused. No redirect is followed and no cookie is kept.
    """
    response: HttpResponse = load().send(method, url, dict(headers), content, deadline)
    return response


def load() -> ModuleType:
    """Import the HTTP library.

    Call it before items run: the user's threads may look in `sys.modules`, and find a module half imported.
    """
    global _connections
    if _connections is None:
        _connections = import_module("evaltui.llm.connections")
    return _connections


def close_idle() -> None:
    """Close the connections that no request is using. Proxy and CA settings are then read afresh."""
    if _connections is not None:
        _connections.close_idle()
