"""Asks the parent before doing what other suites may be doing too: writing a file, or calling a limited provider."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from queue import Empty, SimpleQueue

from evaltui.context.call import CallContext, ItemContext, current
from evaltui.context.waiting import wait
from evaltui.core.locations import display_path
from evaltui.core.settings import Settings
from evaltui.llm.limiter import SharedLimits
from evaltui.results.events import Event
from evaltui.worker.protocol import Permit, PermitKind, PermitReturned, PermitWanted, Spent


class Permits(SharedLimits):
    """The worker's side of the limits that hold for the whole run. `receive` gets the parent's answers."""

    def __init__(self, settings: Settings, send: Callable[[Event], None], listen: Callable[[], None]) -> None:
        super().__init__(settings)
        self._send, self._listen = send, listen
        self.earlier_requests: dict[str, float] = {}  # that replaced workers have in flight, with their start times
        self.earlier_files: set[str] = set()  # that they have written, and may yet clean up
        self._ids = count()
        self._waiting: dict[int, SimpleQueue[Permit]] = {}
        self._unwanted: dict[int, PermitReturned] = {}  # asked for by calls that have since been given up
        self.claimed_files: set[str] = set()
        self.is_loading = True
        self.shares_judges = False  # with suites that run at the same time

    def receive(self, permit: Permit) -> None:
        with self._lock:
            if unwanted := self._unwanted.pop(permit.id, None):
                if not permit.refusal:
                    self._send(unwanted)
            else:
                self._waiting[permit.id].put(permit)

    def claim_file(self, path: str) -> None:
        """Wait until no other running suite writes `path`. The claim lasts until this process ends."""
        self._ask(_writing_context(), "file", path, f"waiting for another suite that writes {display_path(path)}")
        self.claimed_files.add(path)

    def take_call(self, context: CallContext, *, is_judge: bool) -> str | None:
        if self.is_loading:  # the parent kills a loading worker at a save, unless it knows of a request
            self._ask(context, "call_at_load", "", "announcing the call")
        if not self._is_capped(is_judge=is_judge):
            return None
        permit = self._ask(context, "judge_call" if is_judge else "call", "", "counting the call")
        return permit.refusal if permit else None

    def return_call(self, *, is_judge: bool) -> None:
        if self._is_capped(is_judge=is_judge):
            self._send(PermitReturned("judge_call" if is_judge else "call", ""))

    def spend(self, model: str, dollars: float | None) -> None:
        self._send(Spent(model, dollars))

    @contextmanager
    def request_slot(self, context: CallContext, provider: str, halted: threading.Event | None) -> Iterator[None]:
        permit = None
        if limits := self.settings.providers.get(provider):
            per_minute = limits.requests_per_minute
            why = f"keeping to {per_minute:g} requests a minute" if per_minute else "queued behind other requests"
            permit = self._ask(context, "request", provider, why, halted)
        try:
            yield
        finally:
            if permit is not None:
                self._send(PermitReturned("request", provider))

    @contextmanager
    def turn_to_ask(self, context: CallContext, key: str) -> Iterator[bool]:
        is_granted = self.shares_judges and self._ask(context, "judgement", key, "waiting for an identical request")
        try:
            yield bool(is_granted)
        finally:
            if is_granted:
                self._send(PermitReturned("judgement", key))

    def await_earlier_request(self, context: CallContext, name: str, not_before: float = 0.0) -> None:
        if self.earlier_requests.get(name, -1.0) >= not_before:
            self._ask(context, "earlier_request", name, "waiting for the reply that the last run asked for")

    def await_earlier_file(self, path: str) -> None:
        why = f"waiting for the last run, which wrote {display_path(path)}"
        self._ask(_writing_context(), "earlier_file", path, why)
        self.earlier_files.discard(path)

    def may_wait(self, name: str) -> bool:
        return bool(self.settings.providers) or name in self.earlier_requests

    def _is_capped(self, *, is_judge: bool) -> bool:
        caps = self.settings.max_calls, self.settings.max_cost, self.settings.max_judge_calls if is_judge else None
        return any(cap is not None for cap in caps)

    def _ask(
        self, context: CallContext, kind: PermitKind, subject: str, why: str, halted: threading.Event | None = None
    ) -> Permit | None:
        """Return the parent's answer, or None if `halted` is set before it comes."""
        permit_id, inbox = next(self._ids), SimpleQueue[Permit]()
        answers: list[Permit] = []

        def answered(seconds: float) -> bool:
            try:
                answers.append(inbox.get(timeout=min(seconds, 0.1)))
            except Empty:
                return halted is not None and halted.is_set()
            return True

        self._waiting[permit_id] = inbox
        try:
            self._listen()
            self._send(PermitWanted(permit_id, kind, subject))
            if not answered(0.05):  # a prompt answer is no wait to show
                wait(context, why, answered, queueing=True)
            return answers[0] if answers else None
        finally:
            with self._lock:
                del self._waiting[permit_id]
                if not answers and inbox.empty():
                    self._unwanted[permit_id] = PermitReturned(kind, subject)
                elif not answers and not inbox.get().refusal:
                    self._send(PermitReturned(kind, subject))


def _writing_context() -> CallContext:
    """Return the call that waits for a file. One that was given up is cleaning up, so its wait must not end early."""
    context = current.get()
    return CallContext(ItemContext(), "target") if context is None or context.abandoned else context
