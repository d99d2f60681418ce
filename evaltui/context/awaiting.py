"""Runs evaltui's coroutines, which call the user's sync code on a thread and async code on an event loop.

An item is written once, as a coroutine. It awaits `ON_THREAD` or `ON_LOOP` to say where its next lines must run, and a
`Driver` moves it there unless it is there already. So all-sync and all-async items never change threads.
"""

from __future__ import annotations

import inspect
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine, Generator
from contextlib import suppress
from contextvars import copy_context
from functools import lru_cache
from time import monotonic
from types import FunctionType, coroutine
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from evaltui.context import thread_pool
from evaltui.context.call import current
from evaltui.context.event_loop import shared_loop
from evaltui.context.interrupting import Stopped, cancel_interrupt, holds_import_lock, interrupt, is_unwinding
from evaltui.core.errors import EvaltuiError
from evaltui.core.locations import Location, is_users

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Task

T = TypeVar("T")


class _Place:
    def __await__(self) -> Generator[_Place, None, None]:
        context = current.get()
        if (yield self):  # it was moved, and so has another set of context variables
            current.set(context)


ON_THREAD, ON_LOOP = _Place(), _Place()


class NeedsThread(BaseException):
    """A built-in step on the event loop is about to call the user's code, so it must start over on a thread."""


def is_async(function: Callable[..., Any]) -> bool:
    """Whether calling `function` only creates a coroutine or an async generator."""
    if type(function) is FunctionType:
        return _is_async_function(function)
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


@lru_cache(maxsize=256)  # reading `__code__` runs the audit hooks
def _is_async_function(function: FunctionType) -> bool:
    return bool(function.__code__.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR))


def would_block_loop(function: Callable[..., Any]) -> bool:
    """Whether `function` is sync code and this thread runs an event loop."""
    # In this order, since finding the running loop takes a system call before Python 3.12.
    return "asyncio" in sys.modules and not is_async(function) and running_loop() is not None


async def invoke(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call the user's sync or async function from a coroutine that a `Driver` runs."""
    if would_block_loop(function):
        await ON_THREAD
    result = function(*args, **kwargs)
    if is_awaitable(result):
        await ON_LOOP
        return await result
    return result


def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call the user's sync or async function from sync code, and wait for its result."""
    if (context := current.get()) and context.may_start_over and running_loop() is not None:
        raise NeedsThread
    result = function(*args, **kwargs)
    return wait_for(result) if is_awaitable(result) else result


def running_loop() -> AbstractEventLoop | None:
    """Return the event loop that runs on this thread, if one does, without importing asyncio."""
    find = getattr(sys.modules.get("asyncio"), "_get_running_loop", None)
    return find() if find else None


def is_awaitable(value: object) -> bool:
    return hasattr(value, "__await__") and isinstance(value, Awaitable)


def wait_for(awaitable: Awaitable[T], *, timed: bool = True) -> T:
    """Run `awaitable` on the event loop and block until it is done. If `timed`, cancel it at the call's deadline."""
    import asyncio

    context = current.get()
    loop = (context and context.item_context.loop) or shared_loop()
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

    try:
        loop.call_soon_threadsafe(lambda: tasks.append(loop.create_task(guarded())))
        while not done.acquire(timeout=0.05):  # in slices, so that an interrupt gets through
            if timed and context and (context.abandoned or monotonic() >= context.deadline):
                raise context.timed_out()
    except BaseException:
        with suppress(RuntimeError):  # the loop is closed
            loop.call_soon_threadsafe(lambda: tasks and tasks[0].cancel())
            done.acquire(timeout=1)  # for its `finally` blocks
        raise
    if failure is not None:
        raise failure
    return cast(T, value)


class Driver(Generic[T]):
    """Runs one coroutine to its end, from a thread (`run`) or from a task (`run_async`)."""

    __slots__ = ("_coroutine", "_interrupted", "_lock", "_task", "result", "thread_id")
    result: T

    def __init__(self, work: Coroutine[Any, Any, T]) -> None:
        self._coroutine = work
        self._lock = threading.Lock()
        self._interrupted = False
        self._task: Task[Any] | None = None  # while the coroutine is on the loop
        self.thread_id: int | None = None  # while it is on a thread

    def run(self) -> T:
        """Run on this thread, which waits while the coroutine is on the loop. Raises `Stopped` if interrupted."""
        outer, moved = current.get(), False
        try:
            while self._run_on_thread(moved) and wait_for(self._run_on_loop(True), timed=False):
                moved = True
        finally:
            current.set(outer)  # the coroutine may have ended elsewhere
        return self.result

    async def run_async(self, loop: AbstractEventLoop) -> T:
        """Run in this task of `loop`, which waits while the coroutine is on one of evaltui's threads."""
        outer, moved = current.get(), False
        try:
            while await self._run_on_loop(moved, loop):
                if not await thread_pool.run(copy_context().run, self._run_on_thread, moved := True):
                    break
        finally:
            current.set(outer)
        return self.result

    def interrupt(self, *, patient: bool) -> None:
        """Make the user's code unwind: cancel its task, or raise `Stopped` in its thread. Safe from any thread.

        Call it again until the driver ends: it acts once, when that is safe. If `patient`, it spares a clean-up.
        """
        with self._lock:
            thread = self.thread_id
            if self._interrupted or (thread and (holds_import_lock(thread) or (patient and is_unwinding(thread)))):
                return
            self._interrupted = True
            if thread is not None:
                interrupt(thread)
            elif (task := self._task) is not None:
                with suppress(RuntimeError):  # the loop is closed
                    task.get_loop().call_soon_threadsafe(task.cancel)

    def awaiting_at(self) -> Location | None:
        """The innermost line of the user's code at which the coroutine is suspended."""
        where, link = None, cast(Any, self._coroutine)
        while link is not None:
            frame = getattr(link, "cr_frame", None) or getattr(link, "gi_frame", None)
            if frame is not None and is_users(frame.f_code.co_filename):
                where = Location(frame.f_code.co_filename, frame.f_lineno)
            link = getattr(link, "cr_await", None) or getattr(link, "gi_yieldfrom", None)
        return where

    def _run_on_thread(self, moved: bool) -> bool:
        """Step the coroutine until it ends (False) or needs the loop (True)."""
        send = self._coroutine.send
        try:
            self.thread_id = threading.get_ident()
            place = self._coroutine.throw(Stopped()) if self._interrupted else send(moved or None)
            while place is ON_THREAD:
                place = send(None)
            return True
        except StopIteration as end:
            self.result = end.value
            return False
        finally:
            try:
                self._leave_thread()
            except Stopped:  # it arrived just now, and comes only once
                self.thread_id = None
                raise

    def _leave_thread(self) -> None:
        """Make sure that no interrupt reaches whatever this thread does next."""
        with self._lock:
            self.thread_id = None
            if self._interrupted:
                cancel_interrupt(threading.get_ident())

    @coroutine
    def _run_on_loop(self, moved: bool, loop: AbstractEventLoop | None = None) -> Generator[Any, Any, bool]:
        """Step the coroutine until it ends (False) or needs a thread (True). Futures are passed up to the task."""
        import asyncio

        send, throw = self._coroutine.send, self._coroutine.throw
        self._task = asyncio.current_task(loop)
        try:
            waits_for = throw(Stopped()) if self._interrupted else send(moved or None)
            while waits_for is not ON_THREAD:
                try:
                    if waits_for is not ON_LOOP:
                        yield waits_for
                except BaseException as error:
                    waits_for = throw(error)
                else:
                    waits_for = send(None)
            return True
        except StopIteration as end:
            self.result = end.value
            return False
        finally:
            self._task = None
