"""Fetches the control's items from the parent, when a scorer first reads `run.control`."""

import threading
from collections.abc import Callable

from evaltui.context.call import CallContext, ItemContext, current
from evaltui.context.waiting import wait
from evaltui.results.control import Control
from evaltui.results.events import Event
from evaltui.results.plan_records import SuitePlan
from evaltui.results.records import ItemResult
from evaltui.worker.protocol import ControlItems, ControlWanted


class ControlClient:
    """Asks for one page after another, so that the parent never blocks on a full pipe. `receive` gets the answers."""

    def __init__(self, plan: SuitePlan, send: Callable[[Event], None]) -> None:
        self._plan, self._send = plan, send
        self._asked = threading.Lock()
        self._arrived = threading.Event()
        self._items: list[ItemResult] = []
        self._control: Control | None = None

    def fetch(self) -> Control:
        if self._control is None:
            if self._asked.acquire(blocking=False):
                self._send(ControlWanted(0))
            context = current.get() or CallContext(ItemContext(), "scorer")
            if not self._arrived.wait(0.05):  # a prompt answer is no wait to show
                wait(context, "waiting for the control's answers", self._arrived.wait, queueing=True)
        assert self._control is not None
        return self._control

    def receive(self, page: ControlItems) -> None:
        self._items += page.items
        if page.next_start is not None:
            self._send(ControlWanted(page.next_start))
            return
        is_baseline, same_target = self._plan.variant is None, page.target == self._plan.target
        self._control = Control.of(self._items, is_baseline=is_baseline, same_target=same_target)
        self._arrived.set()
