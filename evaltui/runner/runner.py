"""Runs a prepared suite's items, in threads that a watchdog can give up on.

Each thread takes whole items, so a quick item costs no hand-over, and a blocking one stalls nobody else.
"""

from __future__ import annotations

import sys
import threading
from collections import deque
from collections.abc import Callable, Collection
from contextvars import copy_context
from time import monotonic
from typing import TYPE_CHECKING

from msgspec.structs import replace

from evaltui.base.activity import Scope, milliseconds
from evaltui.base.locations import caller
from evaltui.models.gateway import Gateway
from evaltui.results.events import ItemProgress, Progressed
from evaltui.results.records import Ending, ItemResult, Spending, Usage, total_usage
from evaltui.runner.item import Item, Outputs
from evaltui.suites.planning import Prepared
from evaltui.targets import recording, threads

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

TICK = 0.04
GRACE = 0.25  # lets code that watches the deadline itself report first, with its better message
_BATCH = 500
_QUICK = 0.001  # an item that takes less has waited for nothing
_STREAK = 30


class Runner:
    def __init__(
        self,
        prepared: Prepared,
        gateway: Gateway,
        emit: Callable[[Progressed], None],
        *,
        outputs: Outputs | None = None,
        fresh_judge: bool | Collection[str] = False,
        loop: AbstractEventLoop | None = None,
        on_item: Callable[[Item], object] | None = None,
    ) -> None:
        self._prepared, self._gateway, self._emit = prepared, gateway, emit
        self._outputs, self._fresh_judge, self._loop, self._on_item = outputs, fresh_judge, loop, on_item
        self._context = copy_context()
        self._lock = threading.Lock()
        self._unstarted = range(len(prepared.cases) * prepared.plan.repeat)
        self._resumable: deque[Item] = deque()
        self._parked: list[Item] = []  # until it is known whether the target's tool calls can be seen
        self._tools_visible = prepared.tools_visible
        self._active: dict[int, Item] = {}  # by thread
        self._lanes = 0
        self._items_are_quick = False
        self._quick_lane = (0, 0.0)  # the last thread with a streak of quick items, and when
        self._finished: deque[tuple[int, ItemResult]] = deque()
        self._reported_usage: list[Usage] = []
        self._idle = threading.Event()
        self._cancelled: str | None = None
        self._crash: BaseException | None = None
        self._sent: tuple[object, Spending | None, float] = ((), None, 0.0)
        if recording.declared or "concurrent.futures" in sys.modules:
            threads.carry_activity()

    def run(self) -> Ending:
        self.reserve_lane()
        self._start_lane()
        return self.supervise()

    def reserve_lane(self) -> None:
        """Count the first thread that will call `work`, before any thread calls `work` or `supervise`."""
        self._lanes += 1

    def cancel(self, reason: str) -> None:
        self._cancelled = reason
        for item in list(self._active.values()):
            for activity in list(item.running):
                activity.abandoned = True
        self._idle.set()

    def supervise(self) -> Ending:
        """Send progress and enforce time-outs until no item is left."""
        started = monotonic()
        while not self._idle.wait(TICK):
            self._give_up_on_late_items()
            if len(self._finished) < _STREAK:
                self._items_are_quick = False
            self._add_lane()
            self._send_progress()
        if self._crash is not None:
            raise self._crash
        while self._parked and not self._cancelled:
            self._finish(self._parked.pop())
        self._send_progress(last=True)
        return Ending(milliseconds(monotonic() - started), cut_short=self._cancelled or self._gateway.stopped)

    def work(self) -> None:
        """Take items until none is left, or until the watchdog gives up on this thread."""
        lane = threading.get_ident()
        item, streak = None, 0
        try:
            while item := self._take(lane, needed=streak < _STREAK or self._keeps_quick_items(lane)):
                if not self._items_are_quick and self._lanes < self._prepared.concurrency:
                    self._add_lane()
                started = monotonic()
                if not item.advance(tools_visible=self._tools_visible):
                    return
                streak = streak % _STREAK + 1 if monotonic() - started < _QUICK else 0
                if not self._park(item):
                    self._finish(item)
        except BaseException as error:
            if self._active.get(lane) is item:  # else it is the exception that was sent to stop this thread
                self._crash = error
                self._idle.set()

    def _keeps_quick_items(self, lane: int) -> bool:
        """Items that never wait go fastest on one thread. The supervisor adds threads again when they slow down."""
        other, since = self._quick_lane
        self._items_are_quick = True
        if other != lane and other in self._active and monotonic() - since < TICK:
            return False
        self._quick_lane = lane, monotonic()
        return True

    def _take(self, lane: int, *, needed: bool) -> Item | None:
        with self._lock:
            item = None
            if self._cancelled or (not needed and self._lanes > 1):
                pass
            elif self._resumable:
                item = self._resumable.popleft()
            elif self._unstarted and not self._gateway.stopped:
                item = self._new_item(self._unstarted[0])
                self._unstarted = self._unstarted[1:]
            if item is not None:
                self._active[lane] = item
                return item
            self._active.pop(lane, None)
            self._lanes -= 1
            if self._lanes == 0:
                self._idle.set()
            return None

    def _new_item(self, index: int) -> Item:
        plan, fresh = self._prepared.plan, self._fresh_judge
        scope = Scope(
            timeout=plan.timeout,
            trial=index % plan.repeat,
            fresh=fresh if isinstance(fresh, bool) else plan.case_ids[index // plan.repeat] in fresh,
            gateway=self._gateway,
            judge=self._prepared.judge,
            loop=self._loop,
        )
        return Item(self._prepared, index, scope, self._outputs)

    def _add_lane(self) -> None:
        if self._items_are_quick:
            return
        with self._lock:
            if not (0 < self._lanes < self._prepared.concurrency and (self._unstarted or self._resumable)):
                return
            self._lanes += 1
        self._start_lane()

    def _start_lane(self) -> None:
        threading.Thread(target=self._context.copy().run, args=(self.work,), name="evaltui-item", daemon=True).start()

    def _park(self, item: Item) -> bool:
        """Tool visibility belongs to the target: one item that shows its calls vouches for those that made none."""
        if not self._tools_visible and item.run is not None and item.run.tools_visible:
            with self._lock:
                self._tools_visible = True
                for parked in self._parked:
                    parked.accept_tool_evidence()
                self._resumable.extend(self._parked)
                self._parked.clear()
        if not item.awaiting_tool_evidence():
            return False
        with self._lock:
            if self._tools_visible:
                item.accept_tool_evidence()
                self._resumable.append(item)
            else:
                self._parked.append(item)
        return True

    def _finish(self, item: Item) -> None:
        if self._on_item is not None:
            try:
                self._on_item(item)
            except BaseException as error:
                item.fail(error, "on_item_complete")
        record = item.record()
        if record.usage:
            self._reported_usage += item.reported_usage()
        self._finished.append((item.index, record))

    def _give_up_on_late_items(self) -> None:
        now = monotonic()
        for lane, item in list(self._active.items()):
            for activity in list(item.running):
                if now < activity.deadline + GRACE:
                    continue
                with self._lock:
                    if not item.give_up(activity, caller(sys._current_frames().get(lane))):
                        continue
                    del self._active[lane]
                    self._resumable.appendleft(item)
                _interrupt(lane)
                self._start_lane()

    def _send_progress(self, *, last: bool = False) -> None:
        """Finished items go at once. Unchanged progress is repeated only now and then, as a sign of life."""
        active: dict[int, ItemProgress] = {}
        items = [] if last else list(self._active.values())
        steps = [(item.index, each.scorer_id, each.step, each.waiting) for item in items for each in list(item.running)]
        spending = self._spending()
        sent_steps, sent_spending, sent_at = self._sent
        due = last or steps != sent_steps or monotonic() - sent_at > 0.5
        if due:
            active = {item.index: progress for item in items if (progress := item.progress())}
        batch = [self._finished.popleft() for _ in range(len(self._finished))]
        if not (due or batch or spending != sent_spending):
            return
        for index, _ in batch:
            active.pop(index, None)
        for start in range(0, len(batch) or 1, _BATCH):
            part = batch[start : start + _BATCH]
            indexes, records = tuple(index for index, _ in part), tuple(record for _, record in part)
            self._emit(Progressed(indexes, records, active if due else None, spending))
        self._sent = (steps, spending, monotonic() if due else sent_at)

    def _spending(self) -> Spending:
        spending = self._gateway.spending()
        if count := len(self._reported_usage):
            totals = total_usage(self._reported_usage[:count])
            self._reported_usage[:count] = totals
            return replace(spending, target_usage=total_usage(spending.target_usage + totals))
        return spending


def _interrupt(thread: int) -> None:
    """Raise in a thread that was given up, so that an endless loop stops taking the processor."""
    import ctypes

    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(SystemExit))
