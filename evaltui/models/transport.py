"""Sends one HTTP request under a total deadline. httpx is imported on first use."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterable, Mapping
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import httpx

_lock = threading.Lock()
_connections: ModuleType | None = None


def send(
    method: str,
    url: str,
    *,
    headers: Mapping[str, str] | Iterable[tuple[str, str]],
    content: bytes | None,
    deadline: float,
) -> httpx.Response:
    """The response, with its body read. `deadline` is a time of `monotonic()`, and may be infinite.

    Raises `httpx.TimeoutException` at the deadline, however slowly the bytes come, and httpx's other errors as
    usual. Connections are reused. No redirect is followed and no cookie is kept.
    """
    response: httpx.Response = (_connections or load()).send(method, url, dict(headers), content, deadline)
    return response


def warm_up() -> None:
    """Import all that a model call needs. Starts no thread, opens no socket and reads no setting."""
    load()
    for name in ("exchange", "judge"):
        import_module(f"evaltui.models.{name}")


def load() -> ModuleType:
    """Import httpx, as cheaply as it can be done."""
    global _connections
    with _lock:
        if _connections is None:
            # httpx imports its command line, with click, rich and pygments, unless that import fails.
            hidden = "httpx" not in sys.modules
            if hidden:
                sys.modules["httpx._main"] = None  # type: ignore[assignment]
            try:
                from evaltui.models import connections
            finally:
                if hidden:
                    sys.modules.pop("httpx._main", None)
            _connections = connections
        return _connections


def close_idle() -> None:
    """Close the connections that no request is using. Proxy and CA settings are then read afresh."""
    if _connections is not None:
        _connections.close_idle()
