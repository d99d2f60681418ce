"""Lets a target's own asyncio time-outs end a replayed call, as they would end the live one."""

import asyncio

from evaltui.context.call import current
from evaltui.replay.timing import TimedCall

# What the timers of `asyncio.timeout`, `asyncio.wait_for` and anyio's cancel scopes call.
_TIME_OUT_CALLBACKS = ("_on_timeout", "_release_waiter", "_timeout")
_UNTIL_CANCELLED = 0.05  # seconds, since the cancellation takes a few turns of the loop


async def expire_own_timeouts(call: TimedCall, skipped_before: dict[object, float]) -> None:
    """Wait for the first time-out that the skipped time has used up, which then cancels the caller.

    `skipped_before` keeps, for each timer, the seconds that had been skipped when it was first seen.
    """
    loop, context = asyncio.get_running_loop(), current.get()
    seconds_left = [
        timer.when() - loop.time()
        for timer in getattr(loop, "_scheduled", ())  # asyncio has no public list of its timers
        if not timer.cancelled()
        and getattr(timer._callback, "__name__", "") in _TIME_OUT_CALLBACKS
        and timer._context.get(current) is context
        and timer.when() - loop.time() <= call.late_at_end - skipped_before.setdefault(timer, call.late_at_start)
    ]
    if seconds_left:
        await asyncio.sleep(min(seconds_left) + _UNTIL_CANCELLED)
