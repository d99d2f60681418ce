"""Threads for blocking work that async code waits for.

The loop's default executor will not do: it is small, and the user's own `asyncio.to_thread` calls need it, so work
that waits in it for those calls would deadlock. This pool starts a thread whenever none is idle.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from asyncio import Future

T = TypeVar("T")
Inbox = SimpleQueue[Callable[[], Callable[[], None]]]

_IDLE_SECONDS = 10
_idle: list[Inbox] = []  # one for each thread that waits for work
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def run(function: Callable[..., T], /, *args: Any) -> Future[T]:
    """Start `function` on a thread, and return a future of the running loop."""
    import asyncio

    loop = asyncio.get_running_loop()
    future: Future[T] = loop.create_future()

    def work() -> Callable[[], None]:
        settle: Callable[[Any], None]
        outcome: Any
        try:
            settle, outcome = future.set_result, function(*args)
        except BaseException as error:
            settle, outcome = future.set_exception, error

        def report() -> None:
            with suppress(RuntimeError):  # the loop is closed
                loop.call_soon_threadsafe(lambda: None if future.done() else settle(outcome))

        return report

    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = Inbox()
        Context().run(threading.Thread(target=_serve, args=(inbox,), name="evaltui-pool", daemon=True).start)
    inbox.put(work)
    return future


def _serve(inbox: Inbox) -> None:
    while True:
        try:
            report = inbox.get(timeout=_IDLE_SECONDS)()
        except Empty:
            with suppress(ValueError):  # it was taken just now, so work is on its way
                _idle.remove(inbox)
                return
            continue
        _idle.append(inbox)  # before the report, since the task may ask for a thread again at once
        report()
