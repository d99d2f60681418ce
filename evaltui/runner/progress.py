"""Gathers what a suite's items have done into events, a few times a second."""

import sys
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext
from time import monotonic

from msgspec.structs import replace

from evaltui.core.patches import SharedSetup
from evaltui.llm.limiter import CallLimiter
from evaltui.results.events import Progressed
from evaltui.results.records import ItemResult, Spending, Usage, total_usage
from evaltui.runner.item import Item

_BATCH = 500
_SIGN_OF_LIFE_SECONDS = 0.5
_MANY = 100  # items in one tick, which keep the interpreter busy
_SWITCH_SECONDS = 0.0002
_usual_intervals: list[float] = []


def _switch_quickly() -> None:
    _usual_intervals.append(sys.getswitchinterval())
    sys.setswitchinterval(_SWITCH_SECONDS)


# After each statement of SQLite and each write, the sending thread would wait 5 ms for busy items to let it run again.
_quick_switching = SharedSetup(_switch_quickly, lambda: sys.setswitchinterval(_usual_intervals.pop()))


class ProgressSender:
    """`add` is safe from any thread; one thread calls `send`."""

    def __init__(self, emit: Callable[[list[Progressed]], None], limiter: CallLimiter) -> None:
        self._emit, self._limiter = emit, limiter
        self.finished: deque[tuple[int, ItemResult]] = deque()
        self._reported_usage: list[Usage] = []
        self._sent_steps: object = ()
        self._sent_spending: Spending | None = None
        self._sent_at = 0.0

    def add(self, item: Item) -> None:
        record = item.record()
        if record.usage:
            self._reported_usage += item.reported_usage()
        self.finished.append((item.index, record))

    def send(self, running: list[Item], *, last: bool = False) -> None:
        """Send the finished items, and the running ones if they have moved on or a sign of life is due."""
        steps = [
            (item.index, len(item.answers), call.name, call.step, call.waiting)
            for item in running
            for call in [*item.running]
        ]
        spending = self._spending()
        due = last or steps != self._sent_steps or monotonic() - self._sent_at > _SIGN_OF_LIFE_SECONDS
        active = {item.index: progress for item in running if (progress := item.progress())} if due else {}
        batch = [self.finished.popleft() for _ in range(len(self.finished))]
        if not (due or batch or spending != self._sent_spending):
            return
        for index, _ in batch if active else ():
            active.pop(index, None)
        indexes, records = zip(*batch, strict=True) if batch else ((), ())
        parts = [slice(start, start + _BATCH) for start in range(0, len(batch) or 1, _BATCH)]
        with _quick_switching if len(batch) > _MANY else nullcontext():
            self._emit([Progressed(indexes[part], records[part], active if due else None, spending) for part in parts])
        self._sent_steps, self._sent_spending = steps, spending
        if due:
            self._sent_at = monotonic()

    def _spending(self) -> Spending:
        spending = self._limiter.spending()
        if count := len(self._reported_usage):
            totals = total_usage(self._reported_usage[:count])
            self._reported_usage[:count] = totals
            return replace(spending, target_usage=total_usage(spending.target_usage + totals))
        return spending
