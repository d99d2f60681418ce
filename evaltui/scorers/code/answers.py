"""Scorers for answers that have one right value or shape, with no judge."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice, zip_longest
from typing import Any

from evaltui.context.awaiting import call
from evaltui.core.errors import SuiteError
from evaltui.core.text import one_line
from evaltui.core.values import to_data, to_text
from evaltui.scorers.code.characters import normal
from evaltui.scorers.code.comparing import answer_data, as_data, same_data, whole_answer
from evaltui.scorers.code.json_schemas import validator_of
from evaltui.scorers.code.numbers import find_numbers, one_number
from evaltui.scorers.factory import (
    AnyScorer,
    Findings,
    FromRun,
    T,
    code_scorer,
    configured,
    expectation,
    listed,
    missing_evidence,
    number_within,
    quoted,
)
from evaltui.scorers.naming import call_id, unless
from evaltui.scoring.run import Run

_SHOWN = 20  # problems kept in a trace
_ABSENT = object()

Path = tuple[str | int, ...]


def exact_match(expected: Any = None, ignore_case: bool = True, *, id: str | None = None) -> AnyScorer:
    """The answer is the ground truth, whatever its spacing. Numbers, dicts and lists are compared as data."""
    read = _truth(expected, to_data, empty_is_missing=False)

    def analyze(run: Run) -> Findings:
        wanted, got = read(run), whole_answer(run)
        equal = _tidy(to_text(wanted), ignore_case) == _tidy(got, ignore_case)
        if not equal and not isinstance(data := as_data(wanted), str):
            with suppress(ValueError):  # the answer is not JSON
                equal = same_data(_tidy(data, ignore_case), _tidy(answer_data(run), ignore_case))
        return {"score": equal, "expected": one_line(to_text(wanted)), "got": one_line(to_text(got))}

    def reason(found: Findings) -> str:
        return "Matches." if found["score"] else f"Expected {quoted(found['expected'])}, got {quoted(found['got'])}."

    id = id or call_id("exact_match", expected, ignore_case=unless(True, ignore_case))
    return code_scorer(id, "Matches the ground truth", analyze, reason)


def valid_json(schema: Any = None, *, allow_fence: bool = False, id: str | None = None) -> AnyScorer:
    """The answer is JSON, and fits `schema`: a JSON Schema dict or a pydantic model."""
    problems_of = validator_of(schema)

    def analyze(run: Run) -> Findings:
        try:
            data = answer_data(run, allow_fence)
        except ValueError as error:
            return {"score": False, "problems": [f"not JSON ({error})"]}
        problems = [one_line(problem) for problem in islice(problems_of(data), _SHOWN)]
        return {"score": not problems, "problems": problems}

    id = id or call_id("valid_json", schema, allow_fence=unless(False, allow_fence))
    return code_scorer(id, "Is valid JSON", analyze, lambda found: listed(found["problems"], 3) or "Valid.")


def field_match(
    expected: Mapping[str, Any] | FromRun | None = None,
    *,
    fields: Sequence[str] | None = None,
    ignore_case: bool = True,
    tolerance: float = 0,
    id: str | None = None,
) -> AnyScorer:
    """The share of the ground truth's fields, at any depth, that the answer has right.

    `fields` picks some, as in "address.city". Other keys in the answer are free; a list must have the right length.
    """
    read = _truth(expected, _structure)
    configured(tolerance, "tolerance", number_within(0))
    if fields is not None and (isinstance(fields, str) or not fields):
        raise SuiteError(f'fields must list at least one name, such as ["city"], not {fields!r}.')

    def agree(wanted: Any, got: Any) -> bool:
        if type(got) in (int, float) and isinstance(wanted, str) and re.fullmatch(r"-?\d+\.\d+", wanted):
            wanted = float(wanted)  # a Decimal, which is text as data
        if type(wanted) in (int, float) and type(got) in (int, float):
            return _within(wanted, got, tolerance)
        return same_data(_tidy(wanted, ignore_case), _tidy(got, ignore_case))

    def analyze(run: Run) -> Findings:
        truth = read(run)
        try:
            answer = answer_data(run)
        except ValueError:
            answer = _ABSENT
        pairs = [(".".join(map(str, path)), wanted, got) for path, wanted, got in _leaves(truth, answer, ())]
        if fields is not None:
            for field in fields:
                if not any(f"{name}.".startswith(f"{field}.") for name, _, _ in pairs):
                    missing_evidence(f'the ground truth has no field "{field}"')
            prefixes = tuple(f"{field}." for field in fields)
            pairs = [pair for pair in pairs if f"{pair[0]}.".startswith(prefixes)]
        wrong = [pair for pair in pairs if not agree(pair[1], pair[2])]
        shown = [f"{name}: expected {_shown(wanted)}, got {_shown(got)}" for name, wanted, got in wrong[:_SHOWN]]
        right = len(pairs) - len(wrong)
        problems = ["the answer is not JSON"] if answer is _ABSENT else shown
        return {"score": right / len(pairs), "right": right, "total": len(pairs), "problems": problems}

    def reason(found: Findings) -> str:
        return "; ".join([f"{found['right']:,} of {found['total']:,} fields match", *found["problems"][:5]]) + "."

    id = id or call_id(
        "field_match", expected, fields=fields, ignore_case=unless(True, ignore_case), tolerance=unless(0, tolerance)
    )
    return code_scorer(id, "Has the ground truth's fields right", analyze, reason)


def numeric_closeness(
    expected: float | FromRun | None = None,
    *,
    actual: FromRun | None = None,
    tolerance: float | None = None,
    relative_tolerance: float | None = None,
    id: str | None = None,
) -> AnyScorer:
    """1 less the relative gap between the answer's number and the ground truth; with a tolerance, whether it is met.

    An answer with no number, or several, scores 0. `actual` picks the number out of the run.
    """
    read = _truth(expected, one_number)
    for limit in (tolerance, relative_tolerance):
        if limit is not None:
            configured(limit, "tolerance", number_within(0))
    if actual is not None and not callable(actual):
        raise SuiteError('actual must be a function of the run, such as `lambda run: run.output["total"]`.')

    def analyze(run: Run) -> Findings:
        wanted = read(run)
        numbers = find_numbers(call(actual, run) if actual else run.output_text)
        if len(numbers) != 1 or math.inf in numbers:
            return {"score": 0.0, "expected": wanted, "got": None, "numbers": len(numbers)}
        got = numbers.pop()
        if tolerance is None and relative_tolerance is None:
            score = 1.0 if got == wanted else max(0.0, 1 - abs(got - wanted) / max(abs(got), abs(wanted)))
        else:
            score = _within(wanted, got, max(tolerance or 0, (relative_tolerance or 0) * abs(wanted)))
        return {"score": score, "expected": wanted, "got": got}

    def reason(found: Findings) -> str:
        if found.get("numbers", 0) > 1:
            return f"Expected {found['expected']}, got {found['numbers']:,} different numbers. actual= can pick one."
        return f"Expected {found['expected']}, got {'no number' if found['got'] is None else found['got']}."

    id = id or call_id(
        "numeric_closeness", expected, actual=actual, tolerance=tolerance, relative_tolerance=relative_tolerance
    )
    return code_scorer(id, "Is close to the right number", analyze, reason)


def latency(max_ms: float | FromRun, *, id: str | None = None) -> AnyScorer:
    """The target answered within `max_ms` milliseconds."""
    read = expectation(max_ms, "latency limit", lambda value: number_within(0)(one_number(value)))

    def analyze(run: Run) -> Findings:
        limit = read(run)
        if run.latency_ms is None:
            missing_evidence("the target's time was not measured")
        return {"score": run.latency_ms <= limit, "latency_ms": run.latency_ms, "max_ms": limit}

    def reason(found: Findings) -> str:
        return f"Took {found['latency_ms']:,.1f} ms; the limit is {found['max_ms']:,} ms."

    return code_scorer(id or call_id("latency", max_ms), "Answers in time", analyze, reason)


def _truth(given: Any, parse: Callable[[Any], T], empty_is_missing: bool = True) -> Callable[[Run], T]:
    if given is None:
        return expectation(lambda run: run.ground_truth, "ground truth", parse, empty_is_missing=empty_is_missing)
    return expectation(given, "expected value", parse, empty_is_missing=empty_is_missing)


def _tidy(data: Any, ignore_case: bool) -> Any:
    """Give every text in the data one spelling and single spaces."""
    if isinstance(data, dict):
        return {key: _tidy(value, ignore_case) for key, value in data.items()}
    if isinstance(data, list):
        return [_tidy(entry, ignore_case) for entry in data]
    return " ".join(normal(data, ignore_case).split()) if isinstance(data, str) else data


def _structure(value: Any) -> Any:
    data = as_data(value)
    if not isinstance(data, dict | list):
        raise ValueError(f"must be a dict, a list or JSON text for one, not {one_line(repr(value))}.")
    return data


def _leaves(wanted: Any, got: Any, path: Path) -> Iterator[tuple[Path, Any, Any]]:
    """Yield each expected value beside the answer's. A list's surplus entries are expected to be absent."""
    if isinstance(wanted, dict) and wanted:
        fields = got if isinstance(got, dict) else {}
        if not wanted.keys() <= fields.keys():
            fields = {normal(key): value for key, value in fields.items()} | fields
        for key, value in wanted.items():
            yield from _leaves(value, fields[key] if key in fields else fields.get(normal(key), _ABSENT), (*path, key))
    elif isinstance(wanted, list) and wanted:
        entries = got if isinstance(got, list) else []
        for index, pair in enumerate(zip_longest(wanted, entries, fillvalue=_ABSENT)):
            yield from _leaves(*pair, (*path, index))
    else:
        yield path, wanted, got


def _shown(value: Any) -> str:
    return "nothing" if value is _ABSENT else quoted(value) if isinstance(value, str) else one_line(to_text(value), 60)


def _within(wanted: float, got: float, tolerance: float) -> bool:
    """Whether two numbers are within the tolerance, allowing for binary fractions: 1.1 is within 0.1 of 1."""
    if wanted % 1 == got % 1 == 0:  # exact, however large
        return abs(int(wanted) - int(got)) <= tolerance
    return abs(wanted - got) <= tolerance + 2 * math.ulp(max(abs(wanted), abs(got)))
