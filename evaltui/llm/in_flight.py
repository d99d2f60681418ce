"""Tracks the requests whose replies are still to be stored, so that a run which a save has replaced can await them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import time

from evaltui.context.call import ItemContext
from evaltui.core.errors import CallsStopped


class Superseded(CallsStopped):
    def __init__(self) -> None:
        super().__init__("A newer run has replaced this one, so no more model calls are made.")


class RequestsInFlight:
    def __init__(self) -> None:
        self._lock = threading.RLock()  # the garbage collector may end a dropped stream on any thread
        self._requests: dict[object, tuple[str, ItemContext, float]] = {}
        self._on_end: Callable[[list[str]], None] | None = None
        self.draining = False  # no new request may begin

    @contextmanager
    def tracking(self, name: str, item_context: ItemContext) -> Iterator[None]:
        """Wrap the sending of a request and the storing of its reply. Raises `Superseded` during a drain."""
        request = object()
        with self._lock:
            if self.draining:
                raise Superseded
            self._requests[request] = name, item_context, time()
        try:
            yield
        finally:
            with self._lock:
                del self._requests[request]
                is_last = self.draining and all(other != name for other, _, _ in self._requests.copy().values())
            if self._on_end is not None:
                self._on_end([name] if is_last else [])

    def drain(self, announce: Callable[[dict[str, float]], None], on_end: Callable[[list[str]], None]) -> None:
        """Let the requests in flight finish. `announce` gets their names and start times before `on_end` gets any."""
        with self._lock:
            self.draining, self._on_end = True, on_end
            announce({name: started for name, _, started in self._requests.copy().values()})

    def has_any(self, item_context: ItemContext) -> bool:
        with self._lock:
            return any(owner is item_context for _, owner, _ in self._requests.copy().values())
