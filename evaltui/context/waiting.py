"""Waits that show in the display, are timed apart, and end when their activity is abandoned."""

from __future__ import annotations

import threading
from collections.abc import Callable
from time import monotonic

from evaltui.context.call import Activity

_SLICE = 0.5
_lock = threading.Lock()  # a target's own threads share one activity


def wait(activity: Activity, why: str, ready: Callable[[float], bool], *, queueing: bool) -> None:
    """Call `ready(seconds)`, which may block for that long, until it is true. Queueing moves the deadline."""
    meter = activity.metered()
    activity.waiting = why
    try:
        while not activity.abandoned:
            started = monotonic()
            if queueing:
                _postpone(activity, _SLICE)  # beforehand, so that the watchdog does not fire during the wait
            try:
                if ready(_SLICE):
                    return
            finally:
                elapsed = monotonic() - started
                meter.waited += elapsed
                if queueing:
                    _postpone(activity, elapsed - _SLICE)
        raise activity.timed_out()
    finally:
        activity.waiting = None


def until(moment: float, event: threading.Event) -> Callable[[float], bool]:
    """Make a `ready` function for `wait` that is true at `moment`, or once `event` is set."""
    return lambda seconds: event.wait(max(min(seconds, moment - monotonic()), 0)) or monotonic() >= moment


def _postpone(activity: Activity, seconds: float) -> None:
    with _lock:
        activity.deadline += seconds
