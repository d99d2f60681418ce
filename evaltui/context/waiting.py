"""Waits that show in the display, are timed apart, and end when their context is abandoned."""

from __future__ import annotations

import threading
from collections.abc import Callable
from time import monotonic

from evaltui.context.call import CallContext

_SLICE = 0.5
_lock = threading.Lock()  # a target's own threads share one context


def wait(context: CallContext, why: str, ready: Callable[[float], bool], *, queueing: bool) -> None:
    """Call `ready(seconds)`, which may block for that long, until it is true. Queueing moves the deadline."""
    stats = context.ensure_stats()
    context.waiting = why
    try:
        while not context.abandoned:
            started = monotonic()
            if queueing:
                _postpone(context, _SLICE)  # beforehand, so that the watchdog does not fire during the wait
            try:
                if ready(_SLICE):
                    return
            finally:
                with _lock:  # waits that overlap count once
                    now = monotonic()
                    elapsed, stats.waited_until = now - max(started, stats.waited_until), now
                    stats.waited += elapsed
                if queueing:
                    _postpone(context, elapsed - _SLICE)
        raise context.timed_out()
    finally:
        context.waiting = None


def until(moment: float, event: threading.Event) -> Callable[[float], bool]:
    """Make a `ready` function for `wait` that is true at `moment`, or once `event` is set."""
    return lambda seconds: event.wait(max(min(seconds, moment - monotonic()), 0)) or monotonic() >= moment


def _postpone(context: CallContext, seconds: float) -> None:
    with _lock:
        context.deadline += seconds
