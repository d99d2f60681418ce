"""Gathers what a suite's items have done into events, a few times a second."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from time import monotonic

from msgspec.structs import replace

from evaltui.core.patches import SharedSetup
from evaltui.llm.limiter import CallLimiter
from evaltui.results.events import ItemProgress, Progressed
from evaltui.results.records import ItemResult, Spending, Usage, total_usage
from evaltui.runner.item import Item

_FULL_ITEMS, _MOST_ITEMS = 400, 500  # of one event
_FULL_EVENTS_SECONDS = 0.04  # while full events come this often, a tick need not send the few items in between
_MOST_CHARACTERS = 500_000  # roughly. Larger buffers are mapped afresh each time, which costs more than filling them.
_CHARACTERS_PER_SPAN = 1000
_SIGN_OF_LIFE_SECONDS = 0.5
_SWITCH_SECONDS = 0.0002
_FEW_THREADS = 16  # each that waits wakes at that interval
_usual_intervals: list[float] = []


def _switch_quickly() -> None:
    _usual_intervals.append(sys.getswitchinterval())
    sys.setswitchinterval(_SWITCH_SECONDS)


# After each statement of SQLite and each write, the sending thread would wait 5 ms for busy items to let it run again.
_quick_switching = SharedSetup(_switch_quickly, lambda: sys.setswitchinterval(_usual_intervals.pop()))


class ProgressSender:
    """`add` and `send_if_full` are safe from any thread; one thread calls `send`."""

    def __init__(self, emit: Callable[[Progressed], None], limiter: CallLimiter) -> None:
        self._emit, self._limiter = emit, limiter
        self.finished: deque[tuple[int, ItemResult]] = deque()
        self._reported_usage: list[Usage] = []
        self._sent_steps: object = ()
        self._sent_spending: Spending | None = None
        self._sent_at = self._sent_full_at = 0.0
        self.sending = threading.Lock()

    def add(self, item: Item) -> None:
        record = item.record()
        if record.usage:
            self._reported_usage += item.reported_usage()
        self.finished.append((item.index, record))

    def send_if_full(self) -> None:
        """Send a full event of quick items from their own thread, where that interrupts nothing."""
        if len(self.finished) >= _FULL_ITEMS and self.sending.acquire(blocking=False):
            try:
                self._emit_all(self._take_finished(), None, self._spending())
                self._sent_full_at = monotonic()
            finally:
                self.sending.release()

    def send(self, running: list[Item], *, last: bool = False) -> None:
        """Send the finished items, and the running ones if they have moved on or a sign of life is due."""
        now = monotonic()
        if last or now - self._sent_full_at > _FULL_EVENTS_SECONDS or now - self._sent_at > _SIGN_OF_LIFE_SECONDS:
            with self.sending:
                self._send(running, last)

    def _send(self, running: list[Item], last: bool) -> None:
        steps = [
            (item.index, len(item.answers), call.name, call.step, call.waiting)
            for item in running
            for call in [*item.running]
        ]
        spending = self._spending()
        due = last or steps != self._sent_steps or monotonic() - self._sent_at > _SIGN_OF_LIFE_SECONDS
        active = {item.index: progress for item in running if (progress := item.progress())} if due else {}
        batch = self._take_finished()
        if not (due or batch or spending != self._sent_spending):
            return
        for index, _ in batch if active else ():
            active.pop(index, None)
        with _quick_switching if batch and threading.active_count() <= _FEW_THREADS else nullcontext():
            self._emit_all(batch, active if due else None, spending)
        self._sent_steps, self._sent_spending = steps, spending
        if due:
            self._sent_at = monotonic()

    def _take_finished(self) -> list[tuple[int, ItemResult]]:
        return [self.finished.popleft() for _ in range(len(self.finished))]

    def _emit_all(
        self, batch: list[tuple[int, ItemResult]], active: dict[int, ItemProgress] | None, spending: Spending
    ) -> None:
        for part in _parts(batch):
            indexes, records = zip(*part, strict=True) if part else ((), ())
            self._emit(Progressed(indexes, records, active, spending))

    def _spending(self) -> Spending:
        spending = self._limiter.spending()
        if count := len(self._reported_usage):
            totals = total_usage(self._reported_usage[:count])
            self._reported_usage[:count] = totals
            return replace(spending, target_usage=total_usage(spending.target_usage + totals))
        return spending


def _parts(batch: list[tuple[int, ItemResult]]) -> Iterator[list[tuple[int, ItemResult]]]:
    """Cut finished items into parts that each make an event. There is one part even if there are no items."""
    start = characters = 0
    for at, (_, record) in enumerate(batch):
        if characters > _MOST_CHARACTERS or at - start == _MOST_ITEMS:
            yield batch[start:at]
            start, characters = at, 0
        characters += len(record.answer) + len(record.spans) * _CHARACTERS_PER_SPAN
    yield batch[start:]
