"""What all the model calls of one suite run share: the cache, the limits, the counts and the decision to stop."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Protocol

from evaltui.context.call import Activity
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
    """Thread-safe, and never raises."""

    def get(self, key: str) -> str | None: ...

    def put(self, key: str, reply: str) -> None: ...


class Lane:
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


class Flight:
    """A request that identical ones wait for. `reply` stays None if it fails."""

    def __init__(self) -> None:
        self.landed = threading.Event()
        self.reply: str | None = None


class SharedLimits(Protocol):
    """The limits that hold for all the suites of a run together."""

    def take_judge_call(self, activity: Activity) -> None:
        """Count a judge call against the cap. Raises `CallsStopped` if none is left."""

    def return_judge_call(self) -> None: ...

    def request_slot(self, activity: Activity, provider: str, halted: threading.Event) -> AbstractContextManager[None]:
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


class Gateway:
    """Thread-safe. `stopped` holds the first reason why calls cannot go on."""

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
        self._lanes: dict[Endpoint, Lane] = {}
        self._flights: dict[object, Flight] = {}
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
            lanes = list(self._lanes.values())
        for lane in lanes:
            lane.halted.set()
        transport.close_idle()

    def lane(self, endpoint: Endpoint) -> Lane:
        return self._lanes.get(endpoint) or self._add_lane(endpoint)

    def _add_lane(self, endpoint: Endpoint) -> Lane:
        with self._lock:
            return self._lanes.setdefault(endpoint, Lane(endpoint))

    def stop(self, lane: Lane, message: str) -> CallsStopped:
        """End calls to one endpoint. Returns the error to raise."""
        with self._lock:
            lane.stopped = lane.stopped or message
            self.stopped = self.stopped or message
        lane.halted.set()
        return CallsStopped(lane.stopped)

    def refuse_if_stopped(self, activity: Activity, lane: Lane | None) -> None:
        if activity.abandoned:
            raise activity.timed_out()
        if lane is not None and lane.stopped:
            raise CallsStopped(lane.stopped)
        if self._closed:
            raise CallsStopped("The run has ended, so no more model calls are made.")

    def count_live(self, activity: Activity, lane: Lane | None) -> None:
        """Count a request that is about to leave, or raise if it may not."""
        self.refuse_if_stopped(activity, lane)
        if self._shared is not None and activity.scorer_id is not None:
            try:
                self._shared.take_judge_call(activity)
            except CallsStopped as capped:
                self.stopped = self.stopped or str(capped)
                raise
        with self._lock:
            self._count(activity, 1, 0)

    def count_unsent(self, activity: Activity) -> None:
        """Take back the count of a request that found no connection."""
        if self._shared is not None and activity.scorer_id is not None:
            self._shared.return_judge_call()
        with self._lock:
            self._count(activity, -1, 0)

    def count_cached(self, activity: Activity) -> None:
        with self._lock:
            self._count(activity, 0, 1)

    def _count(self, activity: Activity, live: int, cached: int) -> None:
        meter = activity.metered()
        meter.live += live
        meter.cached += cached
        if (scorer := activity.scorer_id) is not None:
            self._calls[scorer] = self._calls.get(scorer, NO_CALLS) + JudgeCalls(live, cached)

    def count_usage(self, activity: Activity, usage: Usage) -> None:
        activity.metered().usage.append(usage)
        with self._lock:
            if activity.scorer_id is None:
                self._target_usage = total_usage((*self._target_usage, usage))
            else:
                self._judge_usage = total_usage((*self._judge_usage, usage))

    def join_flight(self, key: object) -> tuple[Flight, bool]:
        """The flight of a request, and whether the caller leads it and so must `land` it."""
        mine = Flight()
        flight = self._flights.setdefault(key, mine)
        return flight, flight is mine

    def land(self, key: object) -> None:
        self._flights.pop(key).landed.set()

    @contextmanager
    def slot(self, activity: Activity, provider: str, lane: Lane) -> Iterator[None]:
        """Queue until the limits let one more request go."""
        self.refuse_if_stopped(activity, lane)
        slots = self._slots
        if slots is not None and not slots.acquire(blocking=False):
            wait(activity, "queued behind other requests", lambda limit: slots.acquire(timeout=limit), queueing=True)
        try:
            # Last, so that the request leaves as soon as its turn comes. Else those held up would leave in a burst.
            with self._shared.request_slot(activity, provider, lane.halted) if self._shared else nullcontext():
                yield
        finally:
            if slots is not None:
                slots.release()


class _OutsideRuns(Gateway):
    """It lasts as long as the process, so a server that was down once must get another try."""

    def stop(self, lane: Lane, message: str) -> CallsStopped:
        return CallsStopped(message)


_default = _OutsideRuns()


def gateway_of(activity: Activity) -> Gateway:
    gateway: Gateway = activity.scope.gateway or _default
    return gateway
