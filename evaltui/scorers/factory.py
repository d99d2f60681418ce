"""What the built-in scorers and checks are made with."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from dis import opmap
from types import CodeType, FunctionType
from typing import Any, NoReturn, TypeVar

from evaltui.context.awaiting import call
from evaltui.core.errors import SuiteError
from evaltui.core.text import one_line
from evaltui.core.values import to_text
from evaltui.results.records import TOLERANCE
from evaltui.scoring.run import Run, private_run
from evaltui.scoring.scorer import Scorer, create_scorer
from evaltui.scoring.steps import Context, Skip, no_evidence

T = TypeVar("T")
Findings = dict[str, Any]
AnyScorer = Scorer[Any, Any]
FromRun = Callable[[Run], Any]

_CASE_READS = frozenset({"context", "expected_trajectory", "get", "ground_truth", "input", "metadata"})


class _Declined(Exception):
    def __init__(self, skip: Skip) -> None:
        self.skip = skip


def missing_evidence(reason: str) -> NoReturn:
    """End a step that `step_of` made, as returning `no_evidence` would."""
    raise _Declined(no_evidence(reason))


def step_of(function: Callable[[Run], T]) -> Callable[[Context[Any, Any]], T | Skip]:
    """A step from a function of the run, which may use `missing_evidence` and what `expectation` returns."""

    def step(ctx: Context[Any, Any]) -> T | Skip:
        try:
            return function(ctx.run)
        except _Declined as declined:
            return declined.skip

    return step


def is_blank(value: Any) -> bool:
    """Whether a value is None, empty text, or the NaN of a data frame's empty cell. 0 and False are not blank."""
    if isinstance(value, str):
        return not value or value.isspace()
    return value is None or (isinstance(value, float) and math.isnan(value))


def present(value: T, what: str) -> T:
    if is_blank(value):
        missing_evidence(f"this case has no {what}")
    return value


def expectation(
    given: Any, what: str, parse: Callable[[Any], T], *, empty_is_missing: bool = True
) -> Callable[[Run], T]:
    """Reads a value that is fixed or a function of the run. `parse` raises `ValueError` at a bad one.

    A fixed value is checked at once. A function that gives nothing leaves the item without evidence.
    """
    if not callable(given):
        fixed = configured(given, what, parse)
        if empty_is_missing and fixed in ([], {}):
            raise SuiteError(f"the {what} is empty, so there is nothing to check. Give at least one entry.")
        return lambda run: fixed

    is_simple = _only_reads_the_case(given)

    def read(run: Run) -> T:
        value = given(run) if is_simple else call(given, private_run(run))
        if isinstance(value, Skip):
            raise _Declined(value)
        try:
            parsed = parse(present(value, what))
        except ValueError as error:
            raise ValueError(f"the {what} of this case {error}") from None
        if empty_is_missing and parsed in ([], {}):
            missing_evidence(f"this case has no {what}")
        return parsed

    return read


def _only_reads_the_case(function: Callable[..., Any]) -> bool:
    """Whether a function is like `lambda run: run.metadata["name"]`, which needs no thread and no copy of the run."""
    if type(function) is not FunctionType or function.__closure__ or function.__defaults__ or function.__kwdefaults__:
        return False
    code = function.__code__
    return (
        code.co_name == "<lambda>"
        and _CASE_READS.issuperset(code.co_names)
        and opmap["LOAD_GLOBAL"] not in code.co_code[::2]
        and not any(type(constant) is CodeType for constant in code.co_consts)
    )


def configured(given: Any, what: str, parse: Callable[[Any], T]) -> T:
    if given is None:
        raise SuiteError(f"the {what} is None. Give a value.")
    try:
        return parse(given)
    except ValueError as error:
        raise SuiteError(f"the {what} {error}") from None


def some_text(value: Any) -> str:
    if is_blank(value):
        raise ValueError("is empty. Give some text.")
    return to_text(value)


def whole_number(minimum: int) -> Callable[[Any], int]:
    """A parser that also takes digits, as a spreadsheet's cell holds."""

    def parse(value: Any) -> int:
        number = int(value) if isinstance(value, str) and value.strip().isdecimal() else value
        if isinstance(number, bool) or not isinstance(number, int | float) or number % 1 != 0 or number < minimum:
            raise ValueError(f"must be a whole number from {minimum} up, not {value!r}.")
        return int(number)

    return parse


def number_within(low: float, high: float = math.inf) -> Callable[[Any], float]:
    def parse(value: Any) -> float:
        if (
            isinstance(value, bool)
            or not isinstance(value, int | float)
            or not low <= value <= high
            or value == math.inf
        ):
            span = f"from {low:g} up" if high == math.inf else f"from {low:g} to {high:g}"
            raise ValueError(f"must be a number {span}, not {value!r}.")
        return value

    return parse


def quoted(text: str, limit: int = 80) -> str:
    """Quote text for a score's reason. Space at the ends stays visible, since it can be why a check missed."""
    return repr(text) if len(text) <= limit and text != text.strip() else f'"{one_line(text, limit)}"'


def listed(entries: list[str], limit: int = 5) -> str:
    more = f" and {len(entries) - limit:,} more" if len(entries) > limit else ""
    return ", ".join(entries[:limit]) + more


def rounded(share: float, scale: float = 1) -> float:
    """`share` of `scale`, within bounds, to two places with halves up. A near miss is not rounded into a pass."""
    if not TOLERANCE < share < 1 - TOLERANCE:
        return 0.0 if share <= TOLERANCE else scale
    score = math.floor((share * scale + 2**-52) * 100 + 0.5) / 100
    return score if 0 < score < scale else share * scale


def constants(defaults: Mapping[str, Any], given: Mapping[str, Any] | None, what: str) -> dict[str, Any]:
    """`defaults` with the given numbers in their place, at any depth."""
    if given is not None and not isinstance(given, Mapping):
        raise SuiteError(f"{what} must be a dict with some of {', '.join(defaults)}, not {given!r}.")
    merged = dict(defaults)
    for key, value in (given or {}).items():
        if key not in defaults:
            raise SuiteError(f'{what} has the unknown key "{key}". Use {", ".join(defaults)}.')
        is_group = isinstance(defaults[key], Mapping)
        merged[key] = constants(defaults[key], value, key) if is_group else configured(value, key, number_within(0))
    return merged


def finish(scorer: AnyScorer) -> AnyScorer:
    """Mark a scorer as built in. Such a scorer never changes the run, so it is given no copy."""
    return dataclasses.replace(scorer, read_only=True)


def code_scorer(
    id: str, description: str, analyze: Callable[[Run], Findings], reason: Callable[[Findings], str]
) -> AnyScorer:
    """A scorer whose `analyze` gives a dict of findings, with the score among them."""
    return finish(
        create_scorer(id, description)
        .analyze(step_of(analyze))
        .generate_score(lambda ctx: ctx.results.analyze_step_result["score"])
        .generate_reason(lambda ctx: reason(ctx.results.analyze_step_result))
    )
