"""Lets evaltui's threads wait for the user's async code.

All of it runs on one long-lived loop, so that a client made at module level works for every item and run.
"""

from __future__ import annotations

import threading
from collections.abc import Awaitable, Callable
from contextvars import Context
from time import monotonic
from typing import TYPE_CHECKING, Any

from evaltui.base.activity import current
from evaltui.base.errors import EvaltuiError

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Task

_lock = threading.Lock()
_shared: tuple[AbstractEventLoop, threading.Thread] | None = None


def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a sync or async function and return its result."""
    result = function(*args, **kwargs)
    return wait_for(result) if hasattr(result, "__await__") and isinstance(result, Awaitable) else result


def wait_for(awaitable: Awaitable[Any]) -> Any:
    """Block until `awaitable` is done. It is cancelled at the current activity's deadline."""
    import asyncio

    activity = current.get()
    loop = (activity and activity.scope.loop) or _shared_loop()
    if asyncio._get_running_loop() is loop:
        raise EvaltuiError("A blocking call would stall the event loop here. Await the async form, such as `run`.")
    done = threading.Lock()
    done.acquire()
    value: Any = None
    failure: BaseException | None = None
    tasks: list[Task[None]] = []

    async def guarded() -> None:
        nonlocal value, failure
        try:
            value = await awaitable
        except BaseException as error:  # SystemExit too, which would otherwise stop the loop
            failure = error
        done.release()

    loop.call_soon_threadsafe(lambda: tasks.append(loop.create_task(guarded())))
    if activity is None:
        done.acquire()
    else:
        # The deadline moves while the model client queues, so look again after each wait.
        while not done.acquire(timeout=min(max(activity.deadline - monotonic(), 0), 0.25)):
            if activity.abandoned or monotonic() >= activity.deadline:
                if not loop.is_closed():
                    loop.call_soon_threadsafe(lambda: tasks[0].cancel())
                raise activity.timed_out()
    if failure is not None:
        raise failure
    return value


def _shared_loop() -> AbstractEventLoop:
    global _shared
    with _lock:
        if _shared is None or not _shared[1].is_alive():  # a fork leaves the thread behind
            import asyncio

            loop = asyncio.new_event_loop()
            thread = threading.Thread(target=loop.run_forever, name="evaltui-loop", daemon=True)
            Context().run(thread.start)  # the loop belongs to no item
            _shared = loop, thread
        return _shared[0]
