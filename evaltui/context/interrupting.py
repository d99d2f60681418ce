"""Raises an exception in another thread, so that the code there unwinds and runs its `finally` blocks."""

import ctypes
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any

from evaltui.context.call import current
from evaltui.core.locations import is_users, stack

_SLEEP_SLICE = 0.05


class Stopped(BaseException):
    """Ends a call that timed out or whose run was stopped. It is no `Exception`, so `except Exception` lets it by."""


def interrupt(thread_id: int) -> None:
    """Raise `Stopped` in a thread. Python delivers it only between bytecodes, so end the thread's wait too."""
    _set_pending(thread_id, Stopped)
    if frame := sys._current_frames().get(thread_id):
        _end_wait(frame)


def holds_import_lock(thread_id: int) -> bool:
    """Whether a thread is in Python's import machinery, where an interrupt would leave a lock held for good."""
    frame = sys._current_frames().get(thread_id)
    return frame is not None and frame.f_code.co_filename == "<frozen importlib._bootstrap>"


def is_unwinding(thread_id: int) -> bool:
    """Whether a thread is handling an exception, and so may be in a `finally` block already."""
    handled: object = sys._current_exceptions().get(thread_id)
    return (handled[1] if isinstance(handled, tuple) else handled) is not None  # a tuple before Python 3.12


def cancel_interrupt(thread_id: int) -> None:
    """Withdraw a `Stopped` that has not been raised yet."""
    _set_pending(thread_id, None)


def _set_pending(thread_id: int, exception: type[BaseException] | None) -> None:
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread_id), exception and ctypes.py_object(exception))


def _end_wait(innermost: FrameType) -> None:
    """Find the lock, socket, child process or event loop that library code is waiting on, and wake it."""
    for frame in stack(innermost):
        if is_users(frame.f_code.co_filename) and frame is not innermost:
            return
        names = frame.f_locals
        owner = names.get("self")
        with suppress(Exception):  # it may have ended by itself meanwhile
            if frame.f_globals.get("__name__") == "threading" and "waiter" in names:
                names["waiter"].release()  # of a `Condition`, which events, queues and futures wait on
                return
            if _is_a(owner, "asyncio", "AbstractEventLoop") and frame.f_code.co_name == "_run_once":
                owner.call_soon_threadsafe(int)  # type: ignore[union-attr]
                return
            if _is_a(owner, "subprocess", "Popen"):
                owner.terminate()  # type: ignore[union-attr]
                return
            connection = getattr(owner, "_sock", owner)
            if frame is innermost and _is_a(connection, "socket", "socket"):
                socket = sys.modules["socket"]
                socket.socket.shutdown(connection, socket.SHUT_RDWR)  # not TLS's own, which the reader is using
                return


def _is_a(value: object, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def interruptible(sleep: Callable[[float], None]) -> Any:
    """Wrap `time.sleep` to sleep in slices during a target call or a step, since nothing can wake it."""

    def sleep_in_slices(seconds: float, /) -> None:
        if current.get() is not None:
            end = time.monotonic() + seconds
            while seconds > _SLEEP_SLICE:
                sleep(_SLEEP_SLICE)
                seconds = max(end - time.monotonic(), 0)
        sleep(seconds)

    return staticmethod(sleep_in_slices)  # like the builtin, it must not bind when a class keeps it
