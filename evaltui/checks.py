"""Quick assertions on what the assistant said and which tools it called. None calls a judge.

An expected value may be a function of the `Run`. If it gives None or blank text, the item has no evidence.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from evaltui.core.text import one_line, plural
from evaltui.core.values import to_data, to_text
from evaltui.results.records import TOLERANCE
from evaltui.scorers.code.characters import normal
from evaltui.scorers.code.comparing import answer_data, as_data, dice, is_subsequence, same_data, whole_answer
from evaltui.scorers.code.phrases import (
    find_phrases,
    parse_forbidden_cell,
    parse_listed_phrases,
    parse_pattern,
    parse_phrases,
    pattern_found,
)
from evaltui.scorers.factory import (
    AnyScorer,
    FromRun,
    configured,
    expectation,
    finish,
    listed,
    number_within,
    quoted,
    step_of,
    whole_number,
)
from evaltui.scorers.naming import call_id, unless
from evaltui.scorers.tool_evidence import (
    require_absence_shown,
    require_all_calls_shown,
    require_outcomes_shown,
    why_unseen,
)
from evaltui.scorers.tool_names import ExpectedCall, Tool, calls_made, expected_calls, parse_arguments
from evaltui.scoring.explained import explained
from evaltui.scoring.run import Run
from evaltui.scoring.scorer import create_scorer
from evaltui.traces.messages import ToolCall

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
    expected = expectation(text, "expected text", parse_listed_phrases if callable(text) else parse_phrases)

    def test(run: Run) -> float:
        phrases = expected(run)
        found = find_phrases(phrases, run, ignore_case)
        if len(found) == len(phrases):
            return True
        missing = [quoted(phrase) for phrase in phrases if phrase not in found]
        return explained(0, f"does not include {listed(missing)}")

    id = id or call_id("includes", text, ignore_case=unless(True, ignore_case))
    return _check(id, "The assistant says the expected text", test)


def excludes(text: str | Sequence[str] | FromRun, ignore_case: bool = True, *, id: str | None = None) -> AnyScorer:
    """No assistant message contains `text`, or any entry of a list."""
    forbidden = expectation(text, "forbidden text", parse_forbidden_cell if callable(text) else parse_listed_phrases)

    def test(run: Run) -> float:
        found = find_phrases(forbidden(run), run, ignore_case)
        return not found or explained(0, f"includes {listed([quoted(phrase) for phrase in found])}")

    id = id or call_id("excludes", text, ignore_case=unless(True, ignore_case))
    return _check(id, "The assistant never says the forbidden text", test)


def equals(text: Any, ignore_case: bool = True, *, id: str | None = None) -> AnyScorer:
    """The final answer is `text`, whitespace included. A dict or list is compared as data, exactly."""
    expected = expectation(text, "expected answer", to_data, empty_is_missing=False)

    def test(run: Run) -> float:
        wanted, answer = expected(run), whole_answer(run)
        if wanted == answer:
            return True
        is_text = not isinstance(wanted, dict | list)
        equal = is_text and normal(to_text(wanted), ignore_case) == normal(answer, ignore_case)
        # A cell holds a dict or list as text.
        if not equal and isinstance(data := as_data(wanted) if callable(text) else wanted, dict | list):
            with suppress(ValueError):  # the answer is not JSON
                equal = same_data(data, answer_data(run, allow_fence=False))
        return equal or explained(0, f"expected {quoted(to_text(wanted))}, got {quoted(run.output_text)}")

    id = id or call_id("equals", text, ignore_case=unless(True, ignore_case))
    return _check(id, "The answer equals the expected text", test)


def matches(pattern: str | re.Pattern[str] | FromRun, exact: bool = False, *, id: str | None = None) -> AnyScorer:
    """The regular expression is found in some assistant message, or with `exact` spans the whole final answer."""
    expected = expectation(pattern, "pattern", parse_pattern)

    def test(run: Run) -> float:
        regex = expected(run)
        return pattern_found(regex, run, exact) or explained(0, f"does not match {one_line(regex.pattern)}")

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
    expected, label = expected_calls(name, "expected tool")
    least = expectation(times, "number of times", whole_number(1))
    expected_args = None if args is None else expectation(args, "set of expected arguments", parse_arguments)

    def test(run: Run) -> float:
        tools, count, shared_args = expected(run), least(run), expected_args(run) if expected_args else {}
        for tool in tools:
            wanted = ExpectedCall(tool.name, tool.args | shared_args) if shared_args else tool
            if sum(map(wanted.matches, run.tool_calls)) < count:
                demand = one_line(str(wanted)) + (f" {count} times" if count > 1 else "")
                return explained(0, f"expected {demand}; {_calls_instead([wanted], run)}")
        return True

    id = id or call_id("called_tool", label, times=unless(1, times), args=args)
    return _check(id, "The expected tool was called", test)


def did_not_call(name: Tool | Sequence[Tool], *, id: str | None = None) -> AnyScorer:
    """The tool, or each of a list, was never called. A call that failed is a call."""
    forbidden, label = expected_calls(name, "forbidden tool")

    def test(run: Run) -> float:
        tools, names = [tool.name for tool in forbidden(run)], _names(run)
        called = [tool for tool in tools if tool in names]
        if not called:
            require_absence_shown(tools, run)
        return not called or explained(0, calls_made(called))

    return _check(id or call_id("did_not_call", label), "The forbidden tool was not called", test)


def tool_order(names: Sequence[Tool] | FromRun, *, id: str | None = None) -> AnyScorer:
    """The tools were called in this order. Other calls may come between them."""
    expected, label = expected_calls(names, "expected tool order")

    def test(run: Run) -> float:
        order = expected(run)
        if is_subsequence([tool.matches for tool in order], run.tool_calls):
            return True
        return explained(0, f"expected {', then '.join(map(str, order))}; {_calls_instead(order, run)}")

    return _check(id or call_id("tool_order", label), "Tools were called in the expected order", test)


def max_tool_calls(n: int | FromRun, *, id: str | None = None) -> AnyScorer:
    """At most `n` tool calls were made."""
    limit = expectation(n, "limit on tool calls", whole_number(0))

    def test(run: Run) -> float:
        most, made = limit(run), len(run.tool_calls)
        if made <= most:
            require_all_calls_shown(run)
        return made <= most or explained(0, f"made {plural(made, 'tool call')}; the limit is {most}")

    return _check(id or call_id("max_tool_calls", n), "Tool calls stay within the limit", test)


def used_no_tools(*, id: str | None = None) -> AnyScorer:
    """No tool was called."""

    def test(run: Run) -> float:
        if not run.tool_calls:
            require_all_calls_shown(run)
        return not run.tool_calls or explained(0, calls_made(_names(run)))

    return _check(id or "used_no_tools", "No tool was called", test)


def no_tool_errors(*, id: str | None = None) -> AnyScorer:
    """No call raised, stayed unfinished, was flagged as an error or returned a truthy top-level `error`."""

    def test(run: Run) -> float:
        failures = [f"{call.name} failed: {_failure(call)}" for call in run.tool_calls if call.failed]
        if not failures:
            require_all_calls_shown(run)
            require_outcomes_shown(run)
        return not failures or explained(0, listed(failures, 3))

    return _check(id or "no_tool_errors", "No tool call failed", test)


def _check(id: str, description: str, test: Callable[[Run], float]) -> AnyScorer:
    return finish(create_scorer(id, description).generate_score(step_of(test)))


def _calls_instead(expected: list[ExpectedCall], run: Run) -> str:
    """Describe what the run did in place of the expected calls."""
    with_args = {tool.name for tool in expected if tool.args}
    if given := [one_line(to_text(call.args)) for call in run.tool_calls if call.name in with_args]:
        return f"got {listed(given, 3)}"
    return why_unseen((tool.name for tool in expected), run) or calls_made(_names(run))


def _names(run: Run) -> list[str]:
    return [call.name for call in run.tool_calls]


def _failure(call: ToolCall) -> str:
    if call.error is not None:
        return one_line(call.error)
    if not call.finished:
        return "it never finished"
    result = as_data(call.result)
    return one_line(to_text(result.get("error", result) if isinstance(result, dict) else result))
