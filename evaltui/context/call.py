"""The target call or scorer that the current thread or task works for."""

from __future__ import annotations

from contextvars import ContextVar
from math import inf, trunc
from time import monotonic
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct

from evaltui.core.errors import TimedOut
from evaltui.results.records import Attempt, Usage

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from evaltui.context.mocks import Mocks

DEFAULT_TIMEOUT = 300.0
CallRole = Literal["target", "scorer", "simulator", "fixture", "callback"]


def milliseconds(seconds: float) -> float:
    """Convert seconds to milliseconds, cut to the microsecond to keep reports short."""
    return trunc(seconds * 1e6) / 1000


class CallStats(Struct, eq=False):
    """What the model client did during one step or target call. The client writes it as requests leave."""

    live: int = 0
    cached: int = 0
    model: str | None = None
    reply: str | None = None  # the last raw reply, valid or not
    attempts: list[Attempt] = []
    usage: list[Usage] = []  # of live replies only
    waited: float = 0.0  # seconds spent queueing and backing off
    waited_until: float = 0.0


class ItemContext(Struct, eq=False):
    """What the target call and the scorers of one item share."""

    case_id: str = ""  # empty outside a suite's items
    timeout: float = DEFAULT_TIMEOUT
    trial: int = 0
    fresh: bool = False  # ask the judge even if the cache has a reply
    judge: str | None = None  # the model that replaces every judge's own
    loop: AbstractEventLoop | None = None  # where async user code runs; None for evaltui's own loop
    logs: list[str] = []
    measures: dict[str, tuple[CallContext, dict[str, float]]] = {}  # by scorer, with the call that made them
    mocks: Mocks | None = None
    thread_id: str | None = None  # as the target gets it
    refusal: Exception | None = None  # why a model request was not sent; it counts even if it is caught
    model_calls: Any = None  # what the replayer keeps about the item
    root_branch: Any = None  # from which its tasks and threads descend


class CallContext(Struct, eq=False):
    """One target call, or one scorer on one item. The code that runs it writes it, and the watchdog reads it."""

    item_context: ItemContext
    role: CallRole
    name: str = ""  # a scorer's id, under which its judge calls are counted
    may_start_over: bool = False  # the step in progress is built in, and has had no effects yet
    abandoned: bool = False  # it timed out, or its run was stopped
    waiting: str | None = None  # why it is queueing, in words
    step: str = ""
    started: float = 0.0
    deadline: float = inf
    stats: CallStats | None = None
    used_network: bool = False

    def __repr__(self) -> str:
        return f"<{self.role} call {self.name}>"

    def begin(self, step: str) -> None:
        """Start the clock of a step. Raises `TimedOut` if the runner has given up on this call."""
        if self.abandoned:
            raise self.timed_out()
        self.stats = None
        self.used_network = False
        self.step = step
        self.started = monotonic()
        self.deadline = self.started + self.item_context.timeout

    def ensure_stats(self) -> CallStats:
        """Return the step's stats, which are made only when a model is called."""
        if self.stats is None:
            self.stats = CallStats()
        return self.stats

    def timed_out(self) -> TimedOut:
        return TimedOut(
            f"{self.step} gave no result within {self.item_context.timeout:g} s. Raise `timeout` if it needs more."
        )


current: ContextVar[CallContext | None] = ContextVar("evaltui_call", default=None)
