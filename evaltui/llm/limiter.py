"""What all the model calls of one suite run share: the cache, the limits, the counts and the decision to stop."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING, NoReturn, Protocol

from evaltui.analysis.pricing import has_price
from evaltui.context.call import CallContext, CallRole
from evaltui.context.waiting import wait
from evaltui.core.errors import CallsStopped, ModelError, UsageError
from evaltui.core.settings import ProviderLimits, Settings
from evaltui.core.text import did_you_mean
from evaltui.llm import transport
from evaltui.llm.budget import Budget, unknown_cost
from evaltui.llm.in_flight import RequestsInFlight, Superseded
from evaltui.llm.providers import CUSTOM, PROVIDERS
from evaltui.replay.exchange import RecordedReply
from evaltui.replay.replayer import NotRecorded, ReplayableCall, Replayer
from evaltui.results.records import NO_CALLS, JudgeCalls, ModelCalls, Spender, Spending, Usage, total_usage

if TYPE_CHECKING:
    from evaltui.llm.endpoint import Endpoint

_SPENDERS: dict[CallRole, Spender] = {
    "target": "target",
    "fixture": "target",
    "scorer": "judge",
    "callback": "judge",
    "simulator": "simulator",
}


class Cache(Protocol):
    """Stores judges' replies. It is thread-safe, and never raises."""

    def get(self, key: str, since: float) -> str | None: ...

    def put(self, key: str, reply: str, since: float) -> bool: ...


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


class SharedLimits:
    """The limits that hold for all the suites of a run together. This class serves a run in one process."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._budget, self._lock = Budget(settings), threading.Lock()

    def take_call(self, context: CallContext, *, is_judge: bool) -> str | None:
        """Count a request against the caps, or return why it may not be sent."""
        with self._lock:
            return self._budget.take_call(is_judge=is_judge)

    def return_call(self, *, is_judge: bool) -> None:
        with self._lock:
            self._budget.return_call(is_judge=is_judge)

    def spend(self, model: str, dollars: float | None) -> None:
        with self._lock:
            self._budget.spend(model, dollars)

    def request_slot(
        self, context: CallContext, provider: str, halted: threading.Event | None
    ) -> AbstractContextManager[None]:
        """Wait until the provider's limits let one more request go, or until `halted` is set."""
        return nullcontext()

    def turn_to_ask(self, context: CallContext, key: str) -> AbstractContextManager[bool]:
        """Wait while another suite asks a judge the same. Gives True if the cache may have changed meanwhile."""
        return nullcontext(False)

    def await_earlier_request(self, context: CallContext, name: str, not_before: float = 0.0) -> None:
        """Wait if a run that this one has replaced still has this request in flight."""

    def may_wait(self, name: str) -> bool:
        """Whether one of the other methods may block for this request."""
        return False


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
        replayer: Replayer | None = None,
    ) -> None:
        self.cache = cache
        self.shared = shared or SharedLimits(Settings())
        self.replayer = replayer or Replayer()
        self.in_flight = RequestsInFlight()
        self.stopped: str | None = None
        self.refusal_outside_items: ModelError | None = None
        self._closed = False
        self._lock = threading.RLock()  # the garbage collector may end a dropped stream while it is held
        self._states: dict[Endpoint, EndpointState] = {}
        self._pending: dict[object, PendingRequest] = {}
        self._calls: dict[str, JudgeCalls] = {}
        self._target_calls = self._simulator_calls = ModelCalls(0, 0)
        self._usage: dict[Spender, tuple[Usage, ...]] = {"target": (), "judge": (), "simulator": ()}
        self.limit_in_flight(max_in_flight)

    def limit_in_flight(self, count: int | None) -> None:
        self._slots = threading.Semaphore(count) if count else None

    def spending(self) -> Spending:
        with self._lock:
            return Spending(
                dict(self._calls),
                self._usage["judge"],
                self._usage["target"],
                self._usage["simulator"],
                target_calls=self._target_calls,
                simulator_calls=self._simulator_calls,
                oldest_recording_s=self.replayer.oldest and round(max(self.replayer.began - self.replayer.oldest, 1)),
            )

    def close(self) -> None:
        """Send nothing more. A reply that is on its way is still saved."""
        self._closed = True
        self._wake_all()
        transport.close_idle()

    def drain(self, announce: Callable[[dict[str, float]], None], on_end: Callable[[list[str]], None]) -> None:
        """Send nothing more, and report on the requests in flight as `RequestsInFlight.drain` does."""
        self.in_flight.drain(announce, on_end)
        self._wake_all()

    def _wake_all(self) -> None:
        with self._lock:
            states = list(self._states.values())
        for state in states:
            state.halted.set()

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
        if self.in_flight.draining:
            raise Superseded
        if self._closed:
            raise CallsStopped("The run has ended, so no more model calls are made.")

    def recorded_reply(self, call: ReplayableCall, context: CallContext) -> RecordedReply | None:
        """Return and count the reply that a recording has for a call. Raises if there is none under `--replay`."""
        if context.abandoned:
            raise context.timed_out()
        self.shared.await_earlier_request(context, call.name, call.not_before)
        try:
            reply = call.find()
        except NotRecorded as miss:
            self.refuse(context, miss)
        if reply is not None:
            self._count(context, 0, 1)
        return reply

    def check_price(self, context: CallContext, model: str, url: str) -> None:
        """Under a cost cap, stop the run before it calls a model whose price is unknown."""
        if self.shared.settings.max_cost is not None and not has_price(model, url):
            self.shared.spend(model, None)
            self.refuse(context, CallsStopped(unknown_cost(model)))

    def admit(self, context: CallContext, state: EndpointState | None) -> None:
        """Count a request that is about to leave, or raise if it may not."""
        self.refuse_if_stopped(context, state)
        if refusal := self.shared.take_call(context, is_judge=_SPENDERS[context.role] == "judge"):
            self.refuse(context, CallsStopped(refusal))
        self._count(context, 1, 0)

    def count_unsent(self, context: CallContext) -> None:
        """Take back the count of a request that never left."""
        self.shared.return_call(is_judge=_SPENDERS[context.role] == "judge")
        self._count(context, -1, 0)

    def count_cached(self, context: CallContext) -> None:
        self._count(context, 0, 1)

    def bill(self, context: CallContext, usage: Usage) -> None:
        """Add a live reply's priced usage to what the suite and the run have spent."""
        spender = _SPENDERS[context.role]
        with self._lock:
            self._usage[spender] = total_usage((*self._usage[spender], usage))
        if self.shared.settings.max_cost is not None:
            self.shared.spend(usage.model, usage.cost)
            if usage.cost is None:
                self.stopped = self.stopped or unknown_cost(usage.model)

    def refuse(self, context: CallContext, error: ModelError) -> NoReturn:
        """Raise an error that counts even if the user's code catches it."""
        item_context = context.item_context
        item_context.refusal = item_context.refusal or error
        if not item_context.case_id:
            self.refusal_outside_items = self.refusal_outside_items or error
        if isinstance(error, CallsStopped) or not item_context.case_id:
            self.stopped = self.stopped or str(error)
        raise error from None

    def _count(self, context: CallContext, live: int, replayed: int) -> None:
        spender = _SPENDERS[context.role]
        with self._lock:
            if spender == "judge":
                self._calls[context.name] = self._calls.get(context.name, NO_CALLS) + JudgeCalls(live, replayed)
            elif spender == "target":
                self._target_calls += ModelCalls(live, replayed)
            else:
                self._simulator_calls += ModelCalls(live, replayed)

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
            # Last, so that the request leaves as soon as it is allowed. Else those held up would leave in a burst.
            with self.shared.request_slot(context, provider, state.halted):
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
