"""Finds calls that have run past their time-out, and the call that blocks the event loop for all the others."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from time import monotonic
from typing import TYPE_CHECKING, NamedTuple

from evaltui.context.call import CallContext, current
from evaltui.context.event_loop import started_loop
from evaltui.context.interrupting import interrupt
from evaltui.core.errors import TimedOut
from evaltui.core.locations import Location, caller, stack
from evaltui.runner.item import Item

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_GRACE = 0.25  # lets code that watches the deadline itself report first, with its better message
_CLEAN_UP = 2.0  # seconds for which the `finally` blocks of a cancelled task may block the loop
_LONGEST_BLOCK = 60  # seconds to wait for a blocking call that has timed out and cannot be interrupted


class LateCall(NamedTuple):
    item: Item
    context: CallContext
    error: TimedOut
    where: Location | None


class _Block(NamedTuple):
    """The call that blocks the event loop."""

    thread_id: int
    context: CallContext
    where: Location | None


class Watchdog:
    def __init__(self, loop: AbstractEventLoop | None) -> None:
        self._loop = loop
        self._looked_at = monotonic()
        self._pinged = False  # and the loop has not answered yet
        self._blocking: CallContext | None = None
        self._spared_until = 0.0
        self._interrupted: tuple[CallContext, float] | None = None
        self.stuck: str | None = None  # why no async code will run again

    def late_calls(self, items: Iterable[Item]) -> Iterator[LateCall]:
        """Yield the calls that are past their deadline. Time in which another item blocked the loop does not count."""
        now, block = monotonic(), self._find_block()
        elapsed, self._looked_at = now - self._looked_at, now
        if (blocking := block.context if block else None) is not self._blocking:
            self._blocking = blocking
            self._spared_until = now + _CLEAN_UP if blocking and blocking.abandoned else now
        for item in items:
            blocks = block is not None and block.context.item_context is item.item_context
            for context in list(item.running):
                if block is not None and not blocks and item.driver.thread_id is None:
                    context.deadline += elapsed
                elif now >= context.deadline + _GRACE:
                    yield _late_call(item, context, block if blocks else None)
        if block is not None and block.context.abandoned and now >= self._spared_until:
            self._unblock(block, now)

    def _find_block(self) -> _Block | None:
        """Ping the loop, and if it has not answered the last ping, see whose code it is running."""
        loop = self._loop or started_loop()
        if loop is None or not loop.is_running():
            return None
        if not self._pinged:
            self._pinged = True
            loop.call_soon_threadsafe(setattr, self, "_pinged", False)
            return None
        thread_id = getattr(loop, "_thread_id", 0)
        if (innermost := sys._current_frames().get(thread_id)) is None:
            return None
        for frame in stack(innermost):
            if frame.f_code.co_name == "_run" and frame.f_globals["__name__"] == "asyncio.events":
                variables = getattr(frame.f_locals.get("self"), "_context", None)
                context = variables.get(current) if variables else None
                return _Block(thread_id, context, caller(innermost)) if context else None
        return None

    def _unblock(self, block: _Block, now: float) -> None:
        if self._interrupted is None or self._interrupted[0] is not block.context:
            self._interrupted = block.context, now
            interrupt(block.thread_id)
        elif now > self._interrupted[1] + _LONGEST_BLOCK:
            self.stuck = f"the event loop is blocked at {block.where or 'a call that does not return'}"


def _late_call(item: Item, context: CallContext, block: _Block | None) -> LateCall:
    if block is not None and block.where is not None:
        message = (
            f"{context.step} blocked the event loop at {block.where}, past the time-out of "
            f"{context.item_context.timeout:g} s. Use an async call there, or asyncio.to_thread."
        )
        return LateCall(item, context, TimedOut(message), block.where)
    frame = sys._current_frames().get(item.driver.thread_id or 0)
    return LateCall(item, context, context.timed_out(), caller(frame) if frame else item.driver.awaiting_at())
