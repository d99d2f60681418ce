"""Runs a suite's items, several at once: as tasks if the target is async, and else on threads.

A thread or a chain of tasks takes whole items, one after another, so a quick item costs no hand-over.
"""

from __future__ import annotations

import sys
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextvars import copy_context
from time import monotonic, process_time, sleep
from typing import TYPE_CHECKING

from evaltui.context.awaiting import ON_THREAD, Driver
from evaltui.context.call import ItemContext, milliseconds
from evaltui.context.event_loop import shared_loop
from evaltui.context.interrupting import Stopped
from evaltui.core.settings import Settings
from evaltui.labels.files import files_to_read
from evaltui.llm.limiter import CallLimiter, active_limiter
from evaltui.results.events import Progressed
from evaltui.results.records import SuiteEnd
from evaltui.runner.item import Item, Outputs
from evaltui.runner.metric_code import CustomMetrics
from evaltui.runner.progress import ProgressSender
from evaltui.runner.watchdog import Watchdog
from evaltui.suites.planning import RunnableSuite

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from evaltui.runner.labelled import LabelledOutputs

STOP_SECONDS = 3.0  # for the `finally` blocks of the calls in flight, when a run is stopped
_UNWIND_SECONDS = 0.5  # for those of a call that timed out, before its item goes on without it
_TICK = 0.04
_QUICK_SECONDS = 0.001  # an item that takes less has waited for nothing
_STREAK = 30
_STALL_SECONDS = 0.004  # in which a thread with quick items would have taken another
_BUSY_SHARE = 0.8  # of one processor
_LOCK_POLL_SECONDS = 0.0005


def with_labelled_outputs(runnable: RunnableSuite, settings: Settings) -> tuple[RunnableSuite, LabelledOutputs | None]:
    """Read the suite's labels, if it has any and -k has not left it out, and add them to its plan."""
    if not (runnable.plan.total_cases and files_to_read(runnable.plan)):
        return runnable, None
    from evaltui.runner.labelled import LabelledOutputs

    labelled = LabelledOutputs(runnable, settings)
    return labelled.runnable, labelled


class Runner:
    """One thread calls `supervise`. No item starts until `set_slots` says how many may be in flight."""

    def __init__(
        self,
        runnable: RunnableSuite,
        limiter: CallLimiter,
        emit: Callable[[Progressed], None],
        *,
        outputs: Outputs | None = None,
        labelled: LabelledOutputs | None = None,
        fresh_judge: bool | Collection[str] = False,
        loop: AbstractEventLoop | None = None,
        on_item: Callable[[Item], object] | None = None,
        start_first_thread: Callable[[Callable[[], None]], None] | None = None,
    ) -> None:
        self._runnable, self._limiter = runnable, limiter
        self._outputs = outputs if runnable.suite.fixture is None else None  # a stored output has no effects
        self._loop, self._on_item = loop, on_item
        self._start_next_thread = start_first_thread or _start_thread
        self._uses_tasks = runnable.runs_as_tasks
        if runnable.has_async_code and loop is None:
            shared_loop()  # now, since user code that runs beside an import can find asyncio half loaded
        self._variables = copy_context()
        self._variables.run(active_limiter.set, limiter)
        self._custom_metrics = CustomMetrics(runnable, emit)
        self._progress = ProgressSender(self._custom_metrics.emit, limiter)
        self._watchdog = Watchdog(loop)
        self._lock = threading.Lock()
        self._labelled, self._item_count = labelled, len(runnable.cases) * runnable.plan.repeat
        self._new_items, self._unstarted = self._make_items(fresh_judge), self._item_count + len(labelled or ())
        self._resumable: deque[Item] = deque()
        self._parked: list[Item] = []  # until it is known whether the target's tool calls can be seen
        self._tools_visible = runnable.tools_visible
        self._active: dict[Driver[bool], Item] = {}
        self._unwinding: dict[Driver[bool], float] = {}  # interrupted, with the time at which to stop waiting
        self._tasks: dict[Driver[bool], object] = {}  # the loop holds them only weakly
        self._quick_thread = (0, 0.0)  # the last thread with a streak of quick items, and when
        self._stalled_at = 0.0  # when a slow item last held up quick ones
        self._slots = 0
        self.slots_in_use = 0  # threads, or chains of tasks
        self._started: float | None = None
        self._has_ended = False
        self._wake = threading.Event()  # for the supervising thread
        self._stopped: str | None = None
        self._draining = False
        self._crash: BaseException | None = None

    @property
    def slots_wanted(self) -> int:
        """How many items could still be in flight at once. It never grows."""
        with self._lock:
            left = self._unstarted + len(self._resumable) + len(self._parked) + len(self._active)
        return min(left, self._runnable.concurrency)

    def set_slots(self, count: int) -> None:
        """Allow `count` items in flight. Items beyond that finish first."""
        self._started = self._started or monotonic()
        self._slots = count
        self._wake.set()

    def stop(self, reason: str, *, drain: bool = False) -> None:
        """Start nothing more, and interrupt the items: with `drain`, each once it awaits no model. Thread-safe."""
        with self._lock:
            self._draining = drain and (self._draining or not self._stopped)
            self._stopped = self._stopped or reason
            self._interrupt_all()
            if not (self.slots_in_use or self._has_items()):
                self._end()

    def supervise(self, on_tick: Callable[[], None] = lambda: None) -> SuiteEnd:
        """Send progress and enforce time-outs until no item is left."""
        while not self._wait_one_tick():
            self._enforce_time_limits()
            self._progress.send(list(self._active.values()))
            on_tick()
        if self._crash is not None:
            raise self._crash
        while self._parked and not self._stopped:
            self._notify(item := self._parked.pop())
            self._progress.add(item)
        self._progress.send([], last=True)
        duration = milliseconds(monotonic() - self._started) if self._started else 0.0
        labelled = self._labelled.results() if self._labelled else ()
        metrics = self._custom_metrics.compute(self._loop)
        return SuiteEnd(duration, metrics=metrics, cut_short=self._stopped or self._limiter.stopped, labelled=labelled)

    def _wait_one_tick(self) -> bool:
        """Fill the free slots for the length of a tick. Returns whether the run has ended.

        This thread gets to run when the items wait for something. So quick items are done before it starts many others.
        """
        until = monotonic() + _TICK
        while (left := until - monotonic()) > 0:
            self._wake.clear()
            if self._has_ended:
                break
            unstarted, finished = self._unstarted, len(self._progress.finished)
            if self.slots_in_use >= self._slots or not self._has_items():
                self._wake.wait(left)
            elif self.slots_in_use and monotonic() - self._quick_thread[1] < _TICK:
                is_full_wait = not self._wake.wait(min(_STALL_SECONDS, left)) and left > _STALL_SECONDS
                is_held_up = self._unstarted == unstarted and not self._progress.sending.locked()
                if is_full_wait and is_held_up:  # by a slow item
                    self._quick_thread, self._stalled_at = (0, 0.0), monotonic()
            else:
                self._use_free_slot()
                if len(self._progress.finished) > finished:
                    self._wait_while_busy(until)
        return self._has_ended

    def _wait_while_busy(self, until: float) -> None:
        """Wait while items finish and keep the processor busy, as cached judgements do. More threads would slow it."""
        while (started := monotonic()) < until:
            finished, used = len(self._progress.finished), process_time()
            self._wake.wait(_STALL_SECONDS)
            is_busy = process_time() - used > _BUSY_SHARE * (monotonic() - started)
            if self._wake.is_set() or not is_busy or len(self._progress.finished) == finished:
                return

    def _end(self) -> None:
        self._has_ended = True
        self._wake.set()

    def _use_free_slot(self) -> None:
        """Start one more thread or chain of tasks if it would find an item."""
        with self._lock:
            if self.slots_in_use >= self._slots or not self._has_items():
                return
            self.slots_in_use += 1
        if self._uses_tasks:
            loop = self._loop or shared_loop()
            loop.call_soon_threadsafe(self._start_task, loop)
        else:
            start, self._start_next_thread = self._start_next_thread, _start_thread
            start(self._work_on_thread)

    def _work_on_thread(self) -> None:
        streak, driver = 0, self._take()
        while driver is not None:
            started = monotonic()
            try:
                done = self._variables.copy().run(driver.run)
                streak = streak % _STREAK + 1 if monotonic() - started < _QUICK_SECONDS else 0
                if streak == _STREAK:
                    self._progress.send_if_full()
            except BaseException as error:
                streak, done = 0, self._check_crash(error)
            driver = self._take(driver, done=done, spare=streak == _STREAK and not self._keeps_quick_items())

    def _keeps_quick_items(self) -> bool:
        """Leave items that never wait to one thread, since several would halve the speed by contending."""
        if monotonic() - self._stalled_at < _TICK:  # more slow items may follow, and each needs a thread
            return True
        other, since = self._quick_thread
        if other != threading.get_ident() and monotonic() - since < _TICK:
            return False
        self._quick_thread = threading.get_ident(), monotonic()
        return True

    def _start_task(self, loop: AbstractEventLoop, last: Driver[bool] | None = None, *, done: bool = True) -> None:
        if driver := self._take(last, done=done):
            # Not `create_task`: a loop with eager tasks would nest each quick item in the one before.
            work, variables = self._work_as_task(loop, driver), self._variables.copy()
            self._tasks[driver] = sys.modules["asyncio"].Task(work, loop=loop, context=variables)

    async def _work_as_task(self, loop: AbstractEventLoop, driver: Driver[bool]) -> None:
        try:
            done = await driver.run_async(loop)
        except BaseException as error:
            done = self._check_crash(error)
        del self._tasks[driver]
        self._start_task(loop, driver, done=done)

    def _check_crash(self, error: BaseException) -> bool:
        """End the run if evaltui's own code raised. Returns False: the item is not done."""
        if not isinstance(error, Stopped):
            self._crash = error
            self._end()
        return False

    def _has_items(self) -> bool:
        return bool(self._resumable or (self._unstarted and not (self._stopped or self._limiter.stopped)))

    def _take(self, last: Driver[bool] | None = None, *, done: bool = True, spare: bool = False) -> Driver[bool] | None:
        """Return the next driver for a slot, or None and give the slot up, as a `spare` thread does.

        If the `last` driver was interrupted, its item goes on in this slot, and so on the thread that made its fixture.
        """
        # A thread that slept on the lock would wake up holding it, and then wait for the interpreter. Quick items
        # would all queue behind it, with a switch of threads for each.
        while self._lock.locked():
            sleep(_LOCK_POLL_SECONDS)
        with self._lock:
            item = None
            if last is not None:
                if (item := self._active.pop(last, None)) is None or self._crash is not None:
                    return None  # it took so long to unwind that its slot went to another
                self._unwinding.pop(last, None)
                item = None if done or not self._has_work(item) else item
            if item is None:
                if not self._has_items() or self.slots_in_use > (1 if spare else self._slots):
                    self._give_up_slot()
                    return None
                if self._resumable:
                    item = self._resumable.popleft()
                else:
                    item = next(self._new_items)
                    self._unstarted -= 1
            driver = item.driver = Driver(self._run(item))
            self._active[driver] = item
        return driver

    def _has_work(self, item: Item) -> bool:
        return item.needs_tear_down or not self._stopped

    def _give_up_slot(self) -> None:
        self.slots_in_use -= 1
        if not (self.slots_in_use or self._has_items()):
            self._end()

    def _make_items(self, fresh: bool | Collection[str]) -> Iterator[Item]:
        """Yield the items in order, with the labelled outputs last."""
        runnable, outputs, loop, index = self._runnable, self._outputs, self._loop, 0
        timeout, trials, judge = runnable.plan.timeout, range(runnable.plan.repeat), runnable.judge
        for planned in runnable.cases:
            is_fresh = fresh if isinstance(fresh, bool) else planned.id in fresh
            for trial in trials:
                yield Item(
                    runnable, index, planned, ItemContext(planned.id, timeout, trial, is_fresh, judge, loop), outputs
                )
                index += 1
        if labelled := self._labelled:
            for number in range(len(labelled)):
                yield labelled.item(number, index + number, fresh=fresh is True, loop=loop)

    async def _run(self, item: Item) -> bool:
        """Do what is left of an item. False if one of its calls was interrupted."""
        if self._stopped:
            item.abandon()
        if not await item.advance(tools_visible=self._tools_visible):
            return False
        if item.index >= self._item_count or ((item.shows_tools or item.lacks_tool_evidence) and self._park(item)):
            return True
        if self._on_item is not None:
            await ON_THREAD
            self._notify(item)
        self._progress.add(item)
        return True

    def _park(self, item: Item) -> bool:
        """Set an item aside if it lacks tool evidence, since one item that shows its calls vouches for the others."""
        if not self._tools_visible and item.shows_tools:
            with self._lock:
                self._tools_visible = True
                for parked in self._parked:
                    parked.accept_tool_evidence()
                self._resumable.extend(self._parked)
                self._parked.clear()
        if not (item.lacks_tool_evidence and item.awaits_tool_evidence()):
            return False
        with self._lock:
            if self._tools_visible:
                item.accept_tool_evidence()
                self._resumable.append(item)
            else:
                self._parked.append(item)
        return True

    def _notify(self, item: Item) -> None:
        try:
            if self._on_item is not None:
                self._on_item(item)
        except BaseException as error:
            item.fail(error, "callback", "on_item_complete")

    def _enforce_time_limits(self) -> None:
        with self._lock:
            for item, context, error, where in self._watchdog.late_calls(self._active.values()):
                if item.give_up(context, error, where):
                    self._interrupt(item.driver, _UNWIND_SECONDS)
            if self._stopped:
                self._interrupt_all()  # a call may have begun since
            for driver, until in self._unwinding.items():
                driver.interrupt(patient=monotonic() < until - _UNWIND_SECONDS / 2)
            for driver in [driver for driver, until in self._unwinding.items() if monotonic() > until]:
                del self._unwinding[driver]
                if self._has_work(item := self._active.pop(driver)):
                    self._resumable.appendleft(item)
                self._give_up_slot()
        if self._watchdog.stuck:
            self.stop(self._watchdog.stuck)
            self._end()

    def _interrupt_all(self) -> None:
        for driver, item in self._active.items():
            if not (self._draining and self._limiter.in_flight.has_any(item.item_context)) and item.abandon():
                self._interrupt(driver, STOP_SECONDS)

    def _interrupt(self, driver: Driver[bool], seconds: float) -> None:
        self._unwinding[driver] = monotonic() + seconds
        driver.interrupt(patient=True)


def _start_thread(work: Callable[[], None]) -> None:
    threading.Thread(target=work, name="evaltui-item", daemon=True).start()
