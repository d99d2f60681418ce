"""The event loop on which the user's async code runs, unless the caller of `run_evals` has its own.

It lasts as long as the process, so that a client made at module level works for every item and run.
"""

from __future__ import annotations

import threading
from contextlib import suppress
from contextvars import Context
from typing import TYPE_CHECKING

from evaltui.context.interrupting import Stopped

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_lock = threading.Lock()
_shared: tuple[AbstractEventLoop, threading.Thread] | None = None


def shared_loop() -> AbstractEventLoop:
    """Return the loop, starting it on first use."""
    global _shared
    with _lock:
        if _shared is None or not _shared[1].is_alive():  # a fork leaves the thread behind
            import asyncio

            loop = asyncio.new_event_loop()
            thread = threading.Thread(target=_serve, args=(loop,), name="evaltui-loop", daemon=True)
            Context().run(thread.start)  # the loop belongs to no item
            _shared = loop, thread
        return _shared[0]


def started_loop() -> AbstractEventLoop | None:
    """Return the loop if anything has needed it, without importing asyncio."""
    return _shared[0] if _shared else None


def _serve(loop: AbstractEventLoop) -> None:
    while True:
        with suppress(Stopped, SystemExit, KeyboardInterrupt):  # asyncio lets a task's `sys.exit()` stop the loop
            loop.run_forever()
