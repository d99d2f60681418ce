"""The target call or scorer that the current thread or task works for."""

from __future__ import annotations

import math
from contextvars import ContextVar
from time import monotonic
from typing import TYPE_CHECKING, Any

from evaltui.core.errors import TimedOut

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

DEFAULT_TIMEOUT = 300.0


def milliseconds(seconds: float) -> float:
    """To the microsecond, which keeps reports short."""
    return int(seconds * 1_000_000) / 1000


class Meter:
    """What the model client did during one step or target call. The client writes it as requests leave."""

    __slots__ = ("attempts", "cached", "live", "model", "reply", "usage", "waited")

    def __init__(self) -> None:
        self.live = 0
        self.cached = 0
        self.model: str | None = None
        self.reply: str | None = None  # the last raw reply, valid or not
        self.attempts: list[Any] = []  # of results.records.Attempt
        self.usage: list[Any] = []  # of results.records.Usage, live replies only
        self.waited = 0.0  # seconds spent queueing and backing off


class Scope:
    """What all the activities of one item share."""

    __slots__ = ("fresh", "gateway", "judge", "logs", "loop", "timeout", "trial")

    def __init__(
        self,
        *,
        timeout: float = DEFAULT_TIMEOUT,
        trial: int = 0,
        fresh: bool = False,
        gateway: Any = None,
        judge: str | None = None,
        loop: AbstractEventLoop | None = None,
    ) -> None:
        self.timeout = timeout
        self.trial = trial
        self.fresh = fresh  # ask the judge even if the cache has a reply
        self.gateway = gateway  # a models.gateway.Gateway; None outside a run
        self.judge = judge  # the model that replaces every judge's own
        self.loop = loop  # where async user code runs; None for evaltui's own loop
        self.logs: list[str] = []


class Activity:
    """One target call, or one scorer on one item. Its own thread writes it; the runner's watchdog reads it."""

    __slots__ = (
        "abandoned",
        "deadline",
        "may_start_over",
        "meter",
        "scope",
        "scorer_id",
        "started",
        "step",
        "used_network",
        "waiting",
    )

    def __init__(self, scope: Scope, scorer_id: str | None) -> None:
        self.scope = scope
        self.scorer_id = scorer_id  # None for a target call
        self.may_start_over = False  # the step in progress is built in, and has had no effects yet
        self.abandoned = False
        self.waiting: str | None = None  # why the model client is waiting, in words
        self.step = ""
        self.started = 0.0
        self.deadline = math.inf
        self.meter: Meter | None = None
        self.used_network = False

    def begin(self, step: str) -> None:
        """Start the clock of a step. Raises `TimedOut` if the runner has given up on this activity."""
        if self.abandoned:
            raise self.timed_out()
        self.meter = None
        self.used_network = False
        self.step = step
        self.started = monotonic()
        self.deadline = self.started + self.scope.timeout

    def metered(self) -> Meter:
        if self.meter is None:
            self.meter = Meter()
        return self.meter

    def timed_out(self) -> TimedOut:
        return TimedOut(
            f"{self.step} gave no result within {self.scope.timeout:g} s. Raise `timeout` if it needs more."
        )


current: ContextVar[Activity | None] = ContextVar("evaltui_activity", default=None)
