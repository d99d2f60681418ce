"""A scorer's settings and steps, apart from the methods that build and run it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from evaltui.core.locations import Location
from evaltui.results.records import StepName
from evaltui.scoring.run import Run
from evaltui.scoring.steps import Prompt

if TYPE_CHECKING:
    from evaltui.llm.judge import Judge

ScorerType = Literal["code", "agent", "trajectory"]
Step = Callable[[Any], Any] | Prompt[Any, Any]


@dataclass(frozen=True, eq=False, repr=False)
class ScorerDefinition:
    id: str
    description: str
    name: str
    type: ScorerType | None
    judge: Judge | None
    prepare_run: Callable[[Run], Any] | None
    higher_is_better: bool
    scale: float
    where: Location | None
    steps: Mapping[StepName, Step] = field(default_factory=dict)
    step_name: str | None = None
    conditions: tuple[Callable[[Run], Any], ...] = ()  # given to `when`
    former_ids: tuple[str, ...] = ()  # under which an older baseline may hold it
    read_only: bool = False  # its steps never change the run's values, so it needs no copy of them
    pairwise: bool = False  # it scores a win, a tie or a loss against the control
