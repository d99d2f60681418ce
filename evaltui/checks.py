"""Quick assertions on what the assistant said and which tools it called. None calls a judge.

An expected value may be a function of the `Run`. If it gives None or blank text, the item has no evidence.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from evaltui.base.text import one_line, plural
from evaltui.base.values import to_data, to_text
from evaltui.messages.types import ToolCall
from evaltui.results.records import TOLERANCE
from evaltui.scorers.building import (
    AnyScorer,
    FromRun,
    configured,
    expectation,
    finish,
    is_blank,
    listed,
    number_within,
    quoted,
    step_of,
    whole_number,
)
from evaltui.scorers.comparing import answer_data, as_data, dice, is_subsequence, normal, same_data
from evaltui.scorers.naming import call_id, unless
from evaltui.scorers.tool_names import Tool, calls_made, expected_tools, misspelling
from evaltui.scoring.explained import explained
from evaltui.scoring.run import Run
from evaltui.scoring.scorer import create_scorer
from evaltui.scoring.steps import EvidenceMissing

__all__ = [
    "called_tool",
    "did_not_call",
    "equals",
    "excludes",
    "includes",
    "matches",
    "max_tool_calls",
    "no_tool_errors",
    "similarity",
    "tool_order",
    "used_no_tools",
]


def includes(text: str | Sequence[str] | FromRun, ignore_case: bool = True, *, id: str | None = None) -> AnyScorer:
    """Some assistant message contains `text`. Of a list, every entry must be found."""
    expected = expectation(text, "expected text", _phrases)

    def test(run: Run) -> float:
        phrases = expected(run)
        found = _found(phrases, run, ignore_case)
        if len(found) == len(phrases):
            return True
        return explained(0, f"does not include {listed([quoted(each) for each in phrases if each not in found])}")

    id = id or call_id("includes", text, ignore_case=unless(True, ignore_case))
    return _check(id, "The assistant says the expected text", test)


def excludes(text: str | Sequence[str] | FromRun, ignore_case: bool = True, *, id: str | None = None) -> AnyScorer:
    """No assistant message contains `text`, or any entry of a list."""
    forbidden = expectation(text, "forbidden text", _forbidden_phrases)

    def test(run: Run) -> float:
        found = _found(forbidden(run), run, ignore_case)
        return not found or explained(0, f"includes {listed([quoted(each) for each in found])}")

    id = id or call_id("excludes", text, ignore_case=unless(True, ignore_case))
    return _check(id, "The assistant never says the forbidden text", test)


def equals(text: Any, ignore_case: bool = True, *, id: str | None = None) -> AnyScorer:
    """The final answer is `text`, whitespace included. A dict or list is compared as data, exactly."""
    expected = expectation(text, "expected answer", to_data, empty_is_missing=False)

    def test(run: Run) -> float:
        wanted = expected(run)
        if isinstance(wanted, dict | list):
            try:
                equal = same_data(wanted, answer_data(run, allow_fence=False))
            except ValueError:
                equal = False
        else:
            equal = normal(to_text(wanted), ignore_case) == normal(run.output_text, ignore_case)
        return equal or explained(0, f"expected {quoted(to_text(wanted))}, got {quoted(run.output_text)}")

    id = id or call_id("equals", text, ignore_case=unless(True, ignore_case))
    return _check(id, "The answer equals the expected text", test)


def matches(pattern: str | re.Pattern[str] | FromRun, exact: bool = False, *, id: str | None = None) -> AnyScorer:
    """The regular expression is found in some assistant message, or with `exact` spans the whole final answer."""
    expected = expectation(pattern, "pattern", _pattern)

    def test(run: Run) -> float:
        regex = expected(run)
        if regex.fullmatch(normal(run.output_text)) if exact else any(map(regex.search, _said(run, False))):
            return True
        return explained(0, f"does not match {one_line(regex.pattern)}")

    id = id or call_id("matches", pattern, exact=unless(False, exact))
    return _check(id, "The assistant's text matches a pattern", test)


def similarity(
    text: str | FromRun, threshold: float | None = None, ignore_case: bool = True, *, id: str | None = None
) -> AnyScorer:
    """The Dice similarity of the final answer to `text`; with `threshold`, whether it reaches that."""
    expected = expectation(text, "expected answer", to_text)
    if threshold is not None:
        configured(threshold, "threshold of similarity", number_within(0, 1))

    def test(run: Run) -> float:
        wanted = expected(run)
        value = dice(normal(wanted, ignore_case), normal(run.output_text, ignore_case))
        score = value if threshold is None else value >= threshold - TOLERANCE
        return score == 1 or explained(score, f"{value:.2f} similar to {quoted(wanted)}")

    id = id or call_id("similarity", text, threshold=threshold, ignore_case=unless(True, ignore_case))
    return _check(id, "The answer is close to the expected text", test)


def called_tool(
    name: Tool, times: int | FromRun = 1, *, args: Mapping[str, Any] | FromRun | None = None, id: str | None = None
) -> AnyScorer:
    """The tool was called at least `times` times, even if it failed. With `args`, only calls that have those count."""
    expected, label = expected_tools(name, "expected tool")
    least = expectation(times, "number of times", whole_number(1))
    expected_args = None if args is None else expectation(args, "set of expected arguments", _arguments)

    def test(run: Run) -> float:
        tools, count, wanted = expected(run), least(run), expected_args(run) if expected_args else {}
        for tool in tools:
            calls = [call for call in run.tool_calls if call.name == tool]
            if (sum(_has_arguments(call, wanted) for call in calls) if wanted else len(calls)) >= count:
                continue
            demand = tool + (f" with {one_line(to_text(wanted))}" if wanted else "")
            demand += f" {count} times" if count > 1 else ""
            if wanted and calls:
                return explained(0, f"expected {demand}; got {listed([one_line(to_text(c.args)) for c in calls], 3)}")
            return explained(0, f"expected {demand}; {calls_made(_names(run))}")
        return True

    id = id or call_id("called_tool", label, times=unless(1, times), args=args)
    return _check(id, "The expected tool was called", test)


def did_not_call(name: Tool | Sequence[Tool], *, id: str | None = None) -> AnyScorer:
    """The tool, or each of a list, was never called. A call that failed is a call."""
    forbidden, label = expected_tools(name, "forbidden tool")

    def test(run: Run) -> float:
        tools, names = forbidden(run), _names(run)
        called = [tool for tool in tools if tool in names]
        if not called and (doubt := misspelling(tools, names)):
            raise EvidenceMissing(doubt)
        return not called or explained(0, calls_made(called))

    return _check(id or call_id("did_not_call", label), "The forbidden tool was not called", test)


def tool_order(names: Sequence[Tool] | FromRun, *, id: str | None = None) -> AnyScorer:
    """The tools were called in this order. Other calls may come between them."""
    expected, label = expected_tools(names, "expected tool order")

    def test(run: Run) -> float:
        order, called = expected(run), _names(run)
        return is_subsequence(order, called) or explained(0, f"expected {', then '.join(order)}; {calls_made(called)}")

    return _check(id or call_id("tool_order", label), "Tools were called in the expected order", test)


def max_tool_calls(n: int | FromRun, *, id: str | None = None) -> AnyScorer:
    """At most `n` tool calls were made."""
    limit = expectation(n, "limit on tool calls", whole_number(0))

    def test(run: Run) -> float:
        most, made = limit(run), len(run.tool_calls)
        return made <= most or explained(0, f"made {plural(made, 'tool call')}; the limit is {most}")

    return _check(id or call_id("max_tool_calls", n), "Tool calls stay within the limit", test)


def used_no_tools(*, id: str | None = None) -> AnyScorer:
    """No tool was called."""

    def test(run: Run) -> float:
        return not run.tool_calls or explained(0, calls_made(_names(run)))

    return _check(id or "used_no_tools", "No tool was called", test)


def no_tool_errors(*, id: str | None = None) -> AnyScorer:
    """No call raised, stayed unfinished, was flagged as an error or returned a truthy top-level `error`."""

    def test(run: Run) -> float:
        failures = [f"{call.name} failed: {_failure(call)}" for call in run.tool_calls if call.failed]
        return not failures or explained(0, listed(failures, 3))

    return _check(id or "no_tool_errors", "No tool call failed", test)


def _check(id: str, description: str, test: Callable[[Run], float]) -> AnyScorer:
    return finish(create_scorer(id, description).generate_score(step_of(test)))


def _said(run: Run, ignore_case: bool) -> list[str]:
    """Each message apart, so that the end of one and the start of the next make no match."""
    if type(run.output) is str:
        return [normal(run.output, ignore_case)]
    texts = [message.content for message in run.output_messages if message.content] or [""]
    if "\\" in texts[-1]:  # JSON's escapes must not hide a quote or a path in a structured answer
        texts += _strings(as_data(texts[-1]))
    return [normal(text, ignore_case) for text in texts]


def _strings(data: Any) -> list[str]:
    if isinstance(data, dict | list):
        return [text for each in (data.values() if isinstance(data, dict) else data) for text in _strings(each)]
    return [data] if isinstance(data, str) else []


def _found(phrases: list[str], run: Run, ignore_case: bool) -> list[str]:
    said, found = _said(run, ignore_case), []
    for phrase in phrases:
        sought = normal(phrase, ignore_case)
        for text in said:
            if sought in text:
                found.append(phrase)
                break
    return found


def _phrases(value: Any) -> list[str]:
    if type(value) is str and value:
        return [value]
    data = to_data(value)
    entries = [each for each in data if not is_blank(each)] if isinstance(data, list) else [data]
    if any(each == "" or isinstance(each, dict | list) for each in entries) or isinstance(value, re.Pattern | bytes):
        raise ValueError(f"must be some text, a number or a list of them, not {one_line(repr(value))}.")
    return [to_text(each) for each in entries]


def _forbidden_phrases(value: Any) -> list[str]:
    """A spreadsheet cell holds a list as JSON text, which no answer would ever quote whole."""
    listed_in_text = as_data(value) if type(value) is str and value.lstrip().startswith("[") else None
    if isinstance(listed_in_text, list) and listed_in_text and all(isinstance(each, str) for each in listed_in_text):
        return _phrases(listed_in_text) or [value]
    return _phrases(value)


def _pattern(value: Any) -> re.Pattern[str]:
    source, flags = (value.pattern, value.flags) if isinstance(value, re.Pattern) else (value, 0)
    if not isinstance(source, str) or not source:
        raise ValueError(f"must be a regular expression, not {value!r}.")
    try:
        return re.compile(normal(source), flags)
    except re.error as error:
        raise ValueError(f"is not a valid regular expression: {error}.") from None


def _arguments(value: Any) -> dict[str, Any]:
    data = as_data(value)
    if not isinstance(data, dict):
        raise ValueError(f'must be a dict such as {{"title": "Dune"}}, not {one_line(repr(value))}.')
    return data


def _has_arguments(call: ToolCall, wanted: dict[str, Any]) -> bool:
    given = as_data(call.args)
    return isinstance(given, dict) and all(key in given and same_data(each, given[key]) for key, each in wanted.items())


def _names(run: Run) -> list[str]:
    return [call.name for call in run.tool_calls]


def _failure(call: ToolCall) -> str:
    if call.error is not None:
        return one_line(call.error)
    return one_line(to_text(call.result["error"])) if call.finished else "it never finished"
