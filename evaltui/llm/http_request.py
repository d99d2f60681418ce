"""One HTTP request as a connection gets it: where it goes, and how long and how much it may take."""

from __future__ import annotations

import encodings.idna  # noqa: F401 - or else the first connection imports it
from functools import lru_cache
from time import monotonic
from typing import NamedTuple
from urllib.parse import SplitResult, quote, unquote, urlsplit

from msgspec import Struct

from evaltui.llm.http_response import ConnectionLost, DeadlinePassed

CONNECT_TIMEOUT = 10.0
KEEP_ALIVE = 5.0  # seconds; servers close idle connections soon after
MAX_RESPONSE_BYTES = 64 * 2**20


class Address(NamedTuple):
    """A URL with its parts in ASCII."""

    url: SplitResult
    host: str
    port: int
    path: str  # with the query
    authority: str  # as in the Host header
    credentials: tuple[bytes, bytes] | None


@lru_cache(maxsize=256)
def parse_address(text: str) -> Address:
    url = urlsplit(text)
    host = (url.hostname or "").encode("idna").decode()
    path = quote((url.path or "/") + (f"?{url.query}" if url.query else ""), safe="%/:?@!$&'()*+,;=[]")
    authority = (f"[{host}]" if ":" in host else host) + (f":{url.port}" if url.port else "")
    user, password = unquote(url.username or ""), unquote(url.password or "")
    credentials = (user.encode(), password.encode()) if user or password else None
    return Address(url, host, url.port or (443 if url.scheme == "https" else 80), path, authority, credentials)


class HttpRequest(Struct, eq=False):
    """HTTP libraries time each read alone. Here all of them share one `deadline`, a time of `monotonic()`."""

    method: str
    address: Address
    headers: list[tuple[bytes, bytes]]
    content: bytes | None
    deadline: float
    received: int = 0

    def time_to_connect(self) -> float:
        return max(min(self.deadline - monotonic(), CONNECT_TIMEOUT), 0.001)

    def time_left(self, most: float) -> float:
        """Return the seconds for which the next read or write may wait. Raises `DeadlinePassed` if there are none."""
        left = self.deadline - monotonic()
        if left <= 0:
            raise DeadlinePassed("timed out")
        return min(left, most)

    def count_received(self, size: int) -> None:
        self.received += size
        check_size(self.received)


def check_size(size: int) -> None:
    if size > MAX_RESPONSE_BYTES:
        raise ConnectionLost(f"the response is over {MAX_RESPONSE_BYTES // 2**20} MiB")
