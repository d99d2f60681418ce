"""What a scorer's steps are made of, receive and may return."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from msgspec import Struct

from evaltui.core.errors import SuiteError
from evaltui.core.locations import caller

if TYPE_CHECKING:
    from evaltui.llm.judge import Judge
    from evaltui.scoring.run import Run

Preprocessed = TypeVar("Preprocessed")
Analyzed = TypeVar("Analyzed")
StepContext = TypeVar("StepContext")
Reply = TypeVar("Reply")


class Skip(NamedTuple):
    reason: str | None
    lacks_evidence: bool
    tools_unseen: bool = False


class Known(NamedTuple):
    value: Any


def not_scorable(reason: str | None = None) -> Skip:
    """Return this from a step to leave the item out of the scorer's mean. Later steps do not run."""
    return Skip(reason, lacks_evidence=False)


def no_evidence(reason: str) -> Skip:
    """Like `not_scorable`, for an item that should have been scorable. Under a bound, the suite is incomplete."""
    return Skip(reason, lacks_evidence=True)


def known(value: Any) -> Known:
    """Return this from `create_prompt` to make `value` the step's result, with no judge call."""
    return Known(value)


class StepResults(Struct, Generic[Preprocessed, Analyzed], eq=False):
    """What the earlier steps returned; None for a step that the scorer lacks."""

    preprocess_step_result: Preprocessed
    analyze_step_result: Analyzed


class Context(Generic[Preprocessed, Analyzed]):
    """The `ctx` that every step receives. `score` is set for `generate_reason`."""

    __slots__ = ("results", "run", "score")
    score: float

    def __init__(self, run: Run) -> None:
        self.run = run
        self.results: StepResults[Preprocessed, Analyzed] = StepResults(None, None)  # type: ignore[arg-type]


class Prompt(Generic[StepContext, Reply]):
    """A step that asks the judge.

    `preprocess` and `analyze` need an `output_schema`, a pydantic model. `generate_score` gets a number back, and
    `generate_reason` free text. `validate(reply, ctx)` may raise `ValueError` to reject a reply that fits the schema;
    the judge is then asked once more, as for any invalid reply. `judge` overrides the scorer's, field by field.
    """

    __slots__ = ("create_prompt", "description", "judge", "output_schema", "validate", "where")

    def __init__(
        self,
        *,
        create_prompt: Callable[[StepContext], str | Skip | Known | Awaitable[str | Skip | Known]],
        description: str = "",
        output_schema: type[Reply] | None = None,
        judge: Judge | None = None,
        validate: Callable[[Reply, StepContext], object] | None = None,
    ) -> None:
        if not callable(create_prompt):
            raise SuiteError("create_prompt must be a function of ctx, such as `lambda ctx: ctx.run.output_text`.")
        if output_schema is not None and not hasattr(output_schema, "model_json_schema"):
            raise SuiteError(f"output_schema must be a pydantic model class, not {output_schema!r}.")
        self.create_prompt = create_prompt
        self.description = description
        self.output_schema = output_schema
        self.judge = judge
        self.validate = validate
        self.where = caller()
