"""`@scorer`: a scorer made from one function of the run."""

from collections.abc import Awaitable, Callable
from inspect import getdoc, iscoroutinefunction
from typing import Any, overload

from evaltui.core.errors import SuiteError
from evaltui.scoring.explained import explained
from evaltui.scoring.run import Run
from evaltui.scoring.scorer import Scorer, create_scorer
from evaltui.scoring.steps import Context, Skip

Score = float | tuple[float, str | None] | Skip
ScoreFunction = Callable[[Run], Score | Awaitable[Score]]


@overload
def scorer(
    function: ScoreFunction,
    /,
    *,
    id: str | None = None,
    description: str | None = None,
    higher_is_better: bool = True,
    scale: float = 1,
) -> Scorer[None, None]: ...
@overload
def scorer(
    *, id: str | None = None, description: str | None = None, higher_is_better: bool = True, scale: float = 1
) -> Callable[[ScoreFunction], Scorer[None, None]]: ...
def scorer(
    function: ScoreFunction | None = None,
    /,
    *,
    id: str | None = None,
    description: str | None = None,
    higher_is_better: bool = True,
    scale: float = 1,
) -> Any:
    """Make a scorer of a function of the run, sync or async, that returns a score or `(score, reason)`.

    The id is the function's name, and the description its docstring, unless they are given.
    """

    def build(function: Callable[[Run], Any]) -> Scorer[None, None]:
        if not callable(function):
            raise SuiteError(f'@scorer takes a function, not {function!r}. To name it, write @scorer(id="tone").')

        def step(ctx: Context[None, None]) -> Any:
            return _with_reason(function(ctx.run))

        async def async_step(ctx: Context[None, None]) -> Any:
            return _with_reason(await function(ctx.run))

        name = getattr(function, "__name__", "")
        return create_scorer(
            id or (name if name.isidentifier() else ""),
            description or getdoc(function) or "",
            higher_is_better=higher_is_better,
            scale=scale,
        ).generate_score(async_step if iscoroutinefunction(function) else step)

    return build if function is None else build(function)


def _with_reason(value: Any) -> Any:
    """Join `(score, reason)` into one value. Anything else is left for the pipeline, which checks scores."""
    if type(value) is not tuple or len(value) != 2:
        return value
    score, reason = value
    if reason is None:
        return score
    is_pair = isinstance(reason, str) and hasattr(score, "__float__") and not isinstance(score, str)
    return explained(score, reason) if is_pair else value
