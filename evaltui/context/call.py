"""The target call or scorer that the current thread or task works for."""

from __future__ import annotations

import math
from contextvars import ContextVar
from time import monotonic
from typing import TYPE_CHECKING, Any, Literal

from evaltui.core.errors import TimedOut
from evaltui.results.records import Attempt, Usage

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from evaltui.context.mocks import Mocks

DEFAULT_TIMEOUT = 300.0
CallRole = Literal["target", "scorer", "simulator", "fixture", "callback"]


def milliseconds(seconds: float) -> float:
    """Convert seconds to milliseconds, cut to the microsecond to keep reports short."""
    return int(seconds * 1_000_000) / 1000


class CallStats:
    """What the model client did during one step or target call. The client writes it as requests leave."""

    __slots__ = ("attempts", "cached", "live", "model", "reply", "usage", "waited", "waited_until")

    def __init__(self) -> None:
        self.live = 0
        self.cached = 0
        self.model: str | None = None
        self.reply: str | None = None  # the last raw reply, valid or not
        self.attempts: list[Attempt] = []
        self.usage: list[Usage] = []  # of live replies only
        self.waited = 0.0  # seconds spent queueing and backing off
        self.waited_until = 0.0


class ItemContext:
    """What the target call and the scorers of one item share."""

    __slots__ = (
        "case_id",
        "fresh",
        "judge",
        "logs",
        "loop",
        "measures",
        "mocks",
        "model_calls",
        "refusal",
        "root_branch",
        "thread_id",
        "timeout",
        "trial",
    )

    def __init__(
        self,
        *,
        case_id: str = "",
        timeout: float = DEFAULT_TIMEOUT,
        trial: int = 0,
        fresh: bool = False,
        judge: str | None = None,
        loop: AbstractEventLoop | None = None,
    ) -> None:
        self.case_id = case_id  # empty outside a suite's items
        self.timeout = timeout
        self.trial = trial
        self.fresh = fresh  # ask the judge even if the cache has a reply
        self.judge = judge  # the model that replaces every judge's own
        self.loop = loop  # where async user code runs; None for evaltui's own loop
        self.logs: list[str] = []
        self.measures: dict[str, tuple[CallContext, dict[str, float]]] = {}  # by scorer, with the call that made them
        self.mocks: Mocks | None = None
        self.thread_id: str | None = None  # as the target gets it
        self.refusal: Exception | None = None  # why a model request was not sent; it counts even if it is caught
        self.model_calls: Any = None  # what the replayer keeps about the item
        self.root_branch: Any = None  # from which its tasks and threads descend


class CallContext:
    """One target call, or one scorer on one item. The code that runs it writes it, and the watchdog reads it."""

    __slots__ = (
        "abandoned",
        "deadline",
        "item_context",
        "may_start_over",
        "name",
        "role",
        "started",
        "stats",
        "step",
        "used_network",
        "waiting",
    )

    def __init__(self, item_context: ItemContext, role: CallRole, name: str = "") -> None:
        self.item_context = item_context
        self.role = role
        self.name = name  # a scorer's id, under which its judge calls are counted
        self.may_start_over = False  # the step in progress is built in, and has had no effects yet
        self.abandoned = False  # it timed out, or its run was stopped
        self.waiting: str | None = None  # why it is queueing, in words
        self.step = ""
        self.started = 0.0
        self.deadline = math.inf
        self.stats: CallStats | None = None
        self.used_network = False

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
