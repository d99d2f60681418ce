"""The scorer and its builder."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from evaltui.context.awaiting import Driver
from evaltui.core.errors import SuiteError
from evaltui.core.locations import caller
from evaltui.results.records import StepName
from evaltui.scoring import pipeline
from evaltui.scoring.definition import ScorerDefinition, ScorerType, Step
from evaltui.scoring.outcome import ScoreResult
from evaltui.scoring.run import Run
from evaltui.scoring.steps import Analyzed, Context, Preprocessed, Prompt, Skip

if TYPE_CHECKING:
    from evaltui.llm.judge import Judge

T = TypeVar("T")

_STEP_ORDER: tuple[StepName, ...] = ("preprocess", "analyze", "generate_score", "generate_reason")


class DerivedId(str):
    """An id made from a built-in scorer's arguments, with the other ids that version 0.1 made from them."""

    former: tuple[str, ...] = ()


class Scorer(ScorerDefinition, Generic[Preprocessed, Analyzed]):
    """Made by `create_scorer`. Each builder method returns a new scorer; steps always run in their fixed order."""

    def __repr__(self) -> str:
        return f"<Scorer {self.id}>"

    @overload
    def preprocess(self, step: Prompt[Context[None, None], T]) -> Scorer[T, Analyzed]: ...
    @overload
    def preprocess(self, step: Callable[[Context[None, None]], Awaitable[T | Skip]]) -> Scorer[T, Analyzed]: ...
    @overload
    def preprocess(self, step: Callable[[Context[None, None]], T | Skip]) -> Scorer[T, Analyzed]: ...
    def preprocess(self, step: Step) -> Scorer[Any, Analyzed]:
        """Prepare what later steps need; they find it in `ctx.results.preprocess_step_result`."""
        return self._with("preprocess", step)

    @overload
    def analyze(self, step: Prompt[Context[Preprocessed, None], T]) -> Scorer[Preprocessed, T]: ...
    @overload
    def analyze(
        self, step: Callable[[Context[Preprocessed, None]], Awaitable[T | Skip]]
    ) -> Scorer[Preprocessed, T]: ...
    @overload
    def analyze(self, step: Callable[[Context[Preprocessed, None]], T | Skip]) -> Scorer[Preprocessed, T]: ...
    def analyze(self, step: Step) -> Scorer[Preprocessed, Any]:
        """Make the findings; later steps find them in `ctx.results.analyze_step_result`."""
        return self._with("analyze", step)

    def generate_score(
        self,
        step: Callable[[Context[Preprocessed, Analyzed]], float | Skip | Awaitable[float | Skip]]
        | Prompt[Context[Preprocessed, Analyzed], Any],
    ) -> Scorer[Preprocessed, Analyzed]:
        """Give a number from 0 to `scale`, or a bool. This is the only required step."""
        if isinstance(step, Prompt):
            from evaltui.scoring.score_reply import score_reply

            score_reply(self.scale).model_json_schema()  # so that pydantic is not imported while items run
        return self._with("generate_score", step)

    def generate_reason(
        self,
        step: Callable[[Context[Preprocessed, Analyzed]], object] | Prompt[Context[Preprocessed, Analyzed], Any],
    ) -> Scorer[Preprocessed, Analyzed]:
        """Explain `ctx.score`."""
        return self._with("generate_reason", step)

    def on_step(self, name: str) -> Scorer[Preprocessed, Analyzed]:
        """Score the input and output of the `@step` of this name (its last run) instead of the target's."""
        former_ids = tuple(f"{former}@{name}" for former in self.former_ids)
        return replace(self, id=f"{self.id}@{name}", former_ids=former_ids, step_name=name, where=caller())

    def when(self, condition: Callable[[Run], object], *, id: str | None = None) -> Scorer[Preprocessed, Analyzed]:
        """Score only the runs for which `condition(run)` is true. The others are not scorable, and cost no call.

        The id stays as it is unless `id` is given.
        """
        if not callable(condition):
            raise SuiteError('when takes a function of the run, such as `lambda run: "refund" in run.input_text`.')
        narrowed = replace(self, conditions=(*self.conditions, condition), read_only=False)
        return narrowed if id is None else replace(narrowed, id=_checked_id(id), name=id, former_ids=())

    def _with(self, name: StepName, step: Step) -> Scorer[Any, Any]:
        if name in self.steps:
            raise SuiteError(f'scorer "{self.id}" already has its {name} step. Remove one of the two.')
        if isinstance(step, Prompt):
            takes_schema = name in ("preprocess", "analyze")
            if takes_schema and step.output_schema is None:
                raise SuiteError(f'the {name} prompt of "{self.id}" needs an output_schema.', step.where)
            if not takes_schema and step.output_schema is not None:
                raise SuiteError(
                    f'the {name} prompt of "{self.id}" takes no output_schema. Ask for structure in analyze.',
                    step.where,
                )
        elif not callable(step):
            raise SuiteError(f'the {name} step of "{self.id}" must be a function of ctx or a Prompt, not {step!r}.')
        steps = {**self.steps, name: step}
        return replace(self, steps={key: steps[key] for key in _STEP_ORDER if key in steps}, read_only=False)

    async def run(self, run: Run | None = None, /, **fields: Any) -> ScoreResult[Preprocessed, Analyzed]:
        """Score a `Run`, or its fields by keyword. Raises `ScorerRunError` if a step fails."""
        import asyncio

        loop = asyncio.get_running_loop()
        return await Driver(pipeline.score_alone(self, _as_run(run, fields), loop)).run_async(loop)

    def run_sync(self, run: Run | None = None, /, **fields: Any) -> ScoreResult[Preprocessed, Analyzed]:
        """`run`, for code that is not async."""
        return Driver(pipeline.score_alone(self, _as_run(run, fields), None)).run()


def _as_run(run: Run | None, fields: dict[str, Any]) -> Run:
    run_id = fields.pop("run_id", None)
    if (control := fields.pop("control", None)) is not None:
        fields["find_control"] = lambda _: control
    run = Run(**fields) if run is None else run.replace(**fields) if fields else run
    if run_id is not None:
        run.__dict__["run_id"] = run_id
    return run


def create_scorer(
    id: str,
    description: str = "",
    name: str | None = None,
    type: ScorerType | None = None,
    judge: Judge | None = None,
    prepare_run: Callable[[Run], Run | Awaitable[Run]] | None = None,
    higher_is_better: bool = True,
    scale: float = 1,
) -> Scorer[None, None]:
    """Start a scorer; add its steps with `preprocess`, `analyze`, `generate_score` and `generate_reason`.

    With `type="trajectory"`, `ctx.run.output` is the run's `Trajectory`. The other types change nothing.
    """
    former_ids, id = id.former if isinstance(id, DerivedId) else (), _checked_id(id)
    if type not in (None, "code", "agent", "trajectory"):
        raise SuiteError(f'type {type!r} of "{id}" is unknown. Use "code", "agent" or "trajectory", or leave it out.')
    if isinstance(scale, bool) or not isinstance(scale, int | float) or not 0 < scale < math.inf:
        raise SuiteError(f'scale of "{id}" must be a positive number, not {scale!r}.')
    if judge is not None and not hasattr(judge, "overridden_by"):
        raise SuiteError(
            f'judge of "{id}" must be a Judge, such as Judge(model="openai/gpt-5-mini", instructions="…").'
        )
    return Scorer(
        id, description, name or id, type, judge, prepare_run, higher_is_better, scale, caller(), former_ids=former_ids
    )


def _checked_id(id: object) -> str:
    if not isinstance(id, str) or not id.strip():
        raise SuiteError('a scorer needs an id, such as id="tone".')
    return str(id)
