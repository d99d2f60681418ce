"""What all the model calls of one suite run share: the cache, the limits, the counts and the decision to stop."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING, Protocol

from evaltui.context.call import CallContext
from evaltui.context.waiting import wait
from evaltui.core.errors import CallsStopped, UsageError
from evaltui.core.settings import ProviderLimits
from evaltui.core.text import did_you_mean
from evaltui.llm import transport
from evaltui.llm.providers import CUSTOM, PROVIDERS
from evaltui.results.records import NO_CALLS, JudgeCalls, Spending, Usage, total_usage

if TYPE_CHECKING:
    from evaltui.llm.endpoint import Endpoint


class Cache(Protocol):
    """Stores judges' replies. It is thread-safe, and never raises."""

    def get(self, key: str) -> str | None: ...

    def put(self, key: str, reply: str) -> None: ...


class EndpointState:
    """What this run has learnt about one endpoint."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.stopped: str | None = None
        self.halted = threading.Event()  # wakes those who wait to send
        self.takes_schemas: bool | None = True if endpoint.shows_schema else None
        self.refused_schemas: set[type] = set()
        self.needs_responses: set[bool] = set()  # True for requests with tools, False for those without
        self.limit_field = endpoint.provider.limit_field
        self.last_response = 0.0
        self.first_sent: float | None = None  # when the first request with a schema left
        self.first_answered = threading.Event()


class PendingRequest:
    """A request that identical ones wait for. `reply` stays None if it fails."""

    def __init__(self) -> None:
        self.answered = threading.Event()
        self.reply: str | None = None


class SharedLimits(Protocol):
    """The limits that hold for all the suites of a run together."""

    def take_judge_call(self, context: CallContext) -> None:
        """Count a judge call against the cap. Raises `CallsStopped` if none is left."""

    def return_judge_call(self) -> None: ...

    def request_slot(
        self, context: CallContext, provider: str, halted: threading.Event
    ) -> AbstractContextManager[None]:
        """Wait until the provider's limits let one more request go, or until `halted` is set."""


def check_limits(limits: Mapping[str, ProviderLimits]) -> None:
    """Raise `UsageError` for a limit that could never apply."""
    names = [*PROVIDERS, CUSTOM.name]
    for name, limit in limits.items():
        if name not in names:
            raise UsageError(
                f'"{name}" under `providers` is not a provider.{did_you_mean(name, names)} '
                f"Use one of {', '.join(names)}."
            )
        for field in limit.__struct_fields__:
            if (value := getattr(limit, field)) is not None and not value > 0:
                raise UsageError(f"{field} of provider {name} must be more than 0, not {value}.")


class CallLimiter:
    """Admits and counts one suite's model calls, from any thread. `stopped` says why they cannot go on."""

    def __init__(
        self,
        *,
        cache: Cache | None = None,
        max_in_flight: int | None = None,
        shared: SharedLimits | None = None,
    ) -> None:
        self.cache = cache
        self.stopped: str | None = None
        self._shared = shared
        self._closed = False
        self._lock = threading.Lock()
        self._slots = threading.Semaphore(max_in_flight) if max_in_flight else None
        self._states: dict[Endpoint, EndpointState] = {}
        self._pending: dict[object, PendingRequest] = {}
        self._calls: dict[str, JudgeCalls] = {}
        self._judge_usage: tuple[Usage, ...] = ()
        self._target_usage: tuple[Usage, ...] = ()

    def spending(self) -> Spending:
        with self._lock:
            return Spending(dict(self._calls), self._judge_usage, self._target_usage)

    def close(self) -> None:
        """Send nothing more. A reply that is on its way is still saved."""
        with self._lock:
            self._closed = True
            states = list(self._states.values())
        for state in states:
            state.halted.set()
        transport.close_idle()

    def state_of(self, endpoint: Endpoint) -> EndpointState:
        return self._states.get(endpoint) or self._add_state(endpoint)

    def _add_state(self, endpoint: Endpoint) -> EndpointState:
        with self._lock:
            return self._states.setdefault(endpoint, EndpointState(endpoint))

    def stop(self, state: EndpointState, message: str) -> CallsStopped:
        """End calls to one endpoint. Returns the error to raise."""
        with self._lock:
            state.stopped = state.stopped or message
            self.stopped = self.stopped or message
        state.halted.set()
        return CallsStopped(state.stopped)

    def refuse_if_stopped(self, context: CallContext, state: EndpointState | None) -> None:
        if context.abandoned:
            raise context.timed_out()
        if state is not None and state.stopped:
            raise CallsStopped(state.stopped)
        if self._closed:
            raise CallsStopped("The run has ended, so no more model calls are made.")

    def count_live(self, context: CallContext, state: EndpointState | None) -> None:
        """Count a request that is about to leave, or raise if it may not."""
        self.refuse_if_stopped(context, state)
        if self._shared is not None and context.role != "target":
            try:
                self._shared.take_judge_call(context)
            except CallsStopped as capped:
                self.stopped = self.stopped or str(capped)
                raise
        with self._lock:
            self._count(context, 1, 0)

    def count_unsent(self, context: CallContext) -> None:
        """Take back the count of a request that found no connection."""
        if self._shared is not None and context.role != "target":
            self._shared.return_judge_call()
        with self._lock:
            self._count(context, -1, 0)

    def count_cached(self, context: CallContext) -> None:
        with self._lock:
            self._count(context, 0, 1)

    def _count(self, context: CallContext, live: int, cached: int) -> None:
        stats = context.ensure_stats()
        stats.live += live
        stats.cached += cached
        if context.role != "target":
            self._calls[context.name] = self._calls.get(context.name, NO_CALLS) + JudgeCalls(live, cached)

    def count_usage(self, context: CallContext, usage: Usage) -> None:
        context.ensure_stats().usage.append(usage)
        with self._lock:
            if context.role == "target":
                self._target_usage = total_usage((*self._target_usage, usage))
            else:
                self._judge_usage = total_usage((*self._judge_usage, usage))

    def join_request(self, key: object) -> tuple[PendingRequest, bool]:
        """Join an identical request in flight, or start one. Also says if the caller did, and so must end it."""
        mine = PendingRequest()
        pending = self._pending.setdefault(key, mine)
        return pending, pending is mine

    def end_request(self, key: object) -> None:
        self._pending.pop(key).answered.set()

    @contextmanager
    def slot(self, context: CallContext, provider: str, state: EndpointState) -> Iterator[None]:
        """Queue until the limits let one more request go."""
        self.refuse_if_stopped(context, state)
        slots = self._slots
        if slots is not None and not slots.acquire(blocking=False):
            wait(context, "queued behind other requests", lambda limit: slots.acquire(timeout=limit), queueing=True)
        try:
            # Last, so that the request leaves as soon as its turn comes. Else those held up would leave in a burst.
            with self._shared.request_slot(context, provider, state.halted) if self._shared else nullcontext():
                yield
        finally:
            if slots is not None:
                slots.release()


class _OutsideRuns(CallLimiter):
    """Serves calls outside any run. It outlasts them all, so a server that was down gets another try."""

    def stop(self, state: EndpointState, message: str) -> CallsStopped:
        return CallsStopped(message)


# The runner sets it. The name's prefix makes it follow the work into the target's own threads.
active_limiter: ContextVar[CallLimiter] = ContextVar("evaltui_limiter", default=_OutsideRuns())  # noqa: B039
