"""Asks the parent before doing what other suites may be doing too: writing a file, or calling a limited provider."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from queue import Empty, SimpleQueue

from evaltui.context.call import CallContext, ItemContext, current
from evaltui.context.waiting import wait
from evaltui.core.errors import CallsStopped
from evaltui.core.locations import display_path
from evaltui.core.settings import Settings
from evaltui.core.text import plural
from evaltui.results.events import Event
from evaltui.worker.protocol import Permit, PermitKind, PermitReturned, PermitWanted


class Permits:
    """The worker's side of the limits that hold for the whole run. `receive` gets the parent's answers."""

    def __init__(self, settings: Settings, send: Callable[[Event], None]) -> None:
        self._settings, self._send = settings, send
        self._lock = threading.Lock()
        self._ids = count()
        self._waiting: dict[int, SimpleQueue[bool]] = {}
        self._unwanted: dict[int, PermitReturned] = {}  # asked for by calls that have since been given up
        self.claimed_files: set[str] = set()

    def receive(self, permit: Permit) -> None:
        with self._lock:
            if unwanted := self._unwanted.pop(permit.id, None):
                if permit.granted:
                    self._send(unwanted)
            else:
                self._waiting[permit.id].put(permit.granted)

    def claim_file(self, path: str) -> None:
        """Wait until no other running suite writes `path`. The claim lasts until this process ends."""
        context = current.get() or CallContext(ItemContext(), "target")
        self._ask(context, "file", path, f"waiting for another suite that writes {display_path(path)}")
        self.claimed_files.add(path)

    def take_judge_call(self, context: CallContext) -> None:
        cap = self._settings.max_judge_calls
        if cap is not None and not self._ask(context, "judge_call", "", "counting the call"):
            raise CallsStopped(f"Reached the cap of {plural(cap, 'judge call')}. Raise --max-judge-calls to go on.")

    def return_judge_call(self) -> None:
        if self._settings.max_judge_calls is not None:
            self._send(PermitReturned("judge_call", ""))

    @contextmanager
    def request_slot(self, context: CallContext, provider: str, halted: threading.Event) -> Iterator[None]:
        granted = False
        if limits := self._settings.providers.get(provider):
            per_minute = limits.requests_per_minute
            why = f"keeping to {per_minute:g} requests a minute" if per_minute else "queued behind other requests"
            granted = self._ask(context, "request", provider, why, halted)
        try:
            yield
        finally:
            if granted:
                self._send(PermitReturned("request", provider))

    def _ask(
        self, context: CallContext, kind: PermitKind, subject: str, why: str, halted: threading.Event | None = None
    ) -> bool:
        permit_id, inbox = next(self._ids), SimpleQueue[bool]()
        answers: list[bool] = []

        def answered(seconds: float) -> bool:
            try:
                answers.append(inbox.get(timeout=min(seconds, 0.1)))
            except Empty:
                return halted is not None and halted.is_set()
            return True

        self._waiting[permit_id] = inbox
        try:
            self._send(PermitWanted(permit_id, kind, subject))
            if not answered(0.05):  # a prompt answer is no wait to show
                wait(context, why, answered, queueing=True)
            return answers == [True]
        finally:
            with self._lock:
                del self._waiting[permit_id]
                if not answers and inbox.empty():
                    self._unwanted[permit_id] = PermitReturned(kind, subject)
                elif not answers and inbox.get():
                    self._send(PermitReturned(kind, subject))
