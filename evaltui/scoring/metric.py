"""A metric, as a suite's file defines it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from evaltui.core.locations import Location, caller
from evaltui.results.plan_records import MetricInfo
from evaltui.results.records import ItemResult
from evaltui.scoring.run import Run
from evaltui.scoring.scorer import Scorer


class ClassReaders(NamedTuple):
    """The user's functions that give a run's classes. None reads the ground truth, or the final answer."""

    expected: Callable[[Run], Any] | None
    predicted: Callable[[Run], Any] | None


@dataclass(frozen=True, eq=False, repr=False)
class Metric:
    """One number for a whole suite. Made by the functions of `evaltui.metrics` and by `create_metric`."""

    info: MetricInfo  # all that reports hold; the other fields are code, which only the suite's process has
    scale: float | None = None  # its highest value, if it runs from 0 to one
    scorer: Scorer[Any, Any] | None = None
    readers: ClassReaders | None = None
    function: Callable[[list[ItemResult]], Any] | None = None
    where: Location | None = field(default_factory=caller)

    @property
    def id(self) -> str:
        return self.info.id

    @property
    def higher_is_better(self) -> bool | None:
        return self.info.higher_is_better

    def __repr__(self) -> str:
        return f"<Metric {self.id}>"
