import re
import subprocess
import sys
from functools import partial

import pytest

from evaltui import Context, Message, Run, ScorerRunError, SuiteError, ToolCall, checks, not_scorable, scorers, tool
from tests.support.scoring import agent_run, lacks_evidence, score

TWO_MESSAGES = [Message("assistant", "The key is top", (ToolCall("log"),)), Message("assistant", "secret. Done")]
TOOL_CHECKS = [
    checks.called_tool("a"),
    checks.did_not_call("a"),
    checks.tool_order(["a"]),
    checks.max_tool_calls(1),
    checks.used_no_tools(),
    checks.no_tool_errors(),
]


def truth(run):
    return run.ground_truth


def find_book(title: str): ...


def test_text_checks_read_every_message_and_exact_ones_the_answer():
    assert score(checks.excludes("key"), TWO_MESSAGES) == 0
    assert score(checks.includes(["key", "done"]), TWO_MESSAGES) == 1
    assert score(checks.matches("^The key"), TWO_MESSAGES) == 1
    assert score(checks.equals("secret. done"), TWO_MESSAGES) == 1
    assert score(checks.matches(r"secret\. Done", exact=True), TWO_MESSAGES) == 1


@pytest.mark.parametrize(
    "check", [checks.includes("top secret"), checks.includes("topsecret"), checks.matches(r"p\s*s")]
)
def test_no_match_spans_two_messages(check):
    assert score(check, TWO_MESSAGES) == 0


def test_history_is_not_output():
    history = [Message("assistant", "thanks"), Message("user", "thanks")]
    assert score(checks.includes("thanks"), "No.", input=history) == 0


def test_unicode_is_normalised():
    assert score(checks.excludes("café"), "CAFE\u0301") == 0
    assert score(checks.excludes("café", ignore_case=False), "cafe\u0301") == 0
    assert score(checks.equals("STRASSE"), "straße") == 1
    assert score(checks.matches("cafe\u0301"), "café") == 1
    assert score(checks.similarity("😀"), "😁") == 0


def test_exact_patterns_span_the_whole_answer():
    assert score(checks.matches("yes|no", exact=True), "yes and more") == 0
    assert score(checks.matches("(?m)^yes$", exact=True), "yes\nmore") == 0
    assert score(checks.matches(re.compile("YES", re.I), exact=True), "yes") == 1


def test_values_that_are_not_text():
    assert score(checks.includes(truth), "0 copies", ground_truth=0) == 1
    assert score(checks.excludes(truth), "a pin", ground_truth=["password", "pin"]) == 0
    assert score(checks.includes("Dune"), {"title": "Dune"}) == 1
    assert score(checks.excludes("C:\\keys"), {"paths": ["C:\\keys"]}) == 0
    assert score(checks.equals(truth), {"b": 2, "a": 1}, ground_truth={"a": 1, "b": 2}) == 1
    assert score(checks.equals({"a": 1}), {"a": True}) == 0


@pytest.mark.parametrize("blank", [None, "", "  ", float("nan")])
@pytest.mark.parametrize("name", [name for name in checks.__all__ if name not in ("used_no_tools", "no_tool_errors")])
def test_a_blank_expectation_is_no_evidence(name, blank):
    assert lacks_evidence(getattr(checks, name)(truth).run_sync(agent_run(ground_truth=blank)))


def test_an_expectation_may_be_async_or_skip_the_item():
    async def later(run):
        return "paris"

    assert score(checks.includes(later), "Paris") == 1
    skipped = checks.called_tool(lambda run: not_scorable("small talk")).run_sync(output="Hi").not_scorable
    assert (skipped.reason, skipped.lacks_evidence) == ("small talk", False)


def test_a_bad_value_in_a_case_is_an_error():
    with pytest.raises(ScorerRunError, match="the pattern of this case is not a valid regular expression"):
        score(checks.matches(truth), "a", ground_truth="(")


@pytest.mark.parametrize("check", TOOL_CHECKS, ids=repr)
def test_unseen_tools_are_never_a_pass(check):
    assert lacks_evidence(check.run_sync(output="plain text"))


def test_called_tool_with_arguments():
    run = agent_run(ToolCall("find_book", {"title": "Dune", "exact": True}), ToolCall("find_book", {"title": "Emma"}))
    expected = [
        ({"title": "Dune"}, 1),
        ({"title": "dune"}, 0),
        ({"exact": 1}, 0),
        ({"title": "Emma", "exact": True}, 0),
    ]
    assert [checks.called_tool(find_book, args=args).run_sync(run).score for args, _ in expected] == [
        value for _, value in expected
    ]
    assert checks.called_tool(find_book, 2, args={"title": "Dune"}).run_sync(run).score == 0
    assert checks.called_tool(find_book, args=truth).run_sync(run, ground_truth='{"title": "Emma"}').score == 1


@pytest.mark.parametrize("cell", ["a, b", ' ["a", "b"]', ["a", "b"]])
def test_tool_names_from_a_cell(cell):
    assert checks.tool_order(truth).run_sync(agent_run("a", "c", "b", ground_truth=cell)).score == 1
    assert checks.did_not_call(truth).run_sync(agent_run("b", ground_truth=cell)).score == 0
    assert checks.called_tool(truth).run_sync(agent_run("b", ground_truth=cell)).score == 0


def test_a_function_is_a_tool_or_reads_the_run():
    @tool(name="erase")
    def delete(run): ...

    def typed(item: Run):
        return "erase"

    def doubtful(r): ...

    for forbidden in (delete, typed, lambda r: "erase", [find_book, delete]):
        assert checks.did_not_call(forbidden).run_sync(agent_run("erase")).score == 0
    with pytest.raises(SuiteError, match="could be a tool, or a function of the run"):
        checks.did_not_call(doubtful)


def test_an_unfinished_call_is_a_call_and_an_error():
    run = agent_run(ToolCall("a", finished=False))
    assert [check.run_sync(run).score for check in TOOL_CHECKS] == [1, 0, 1, 1, 0, 0]


@pytest.mark.parametrize(
    "make",
    [
        lambda: checks.includes(""),
        lambda: checks.includes(None),
        lambda: checks.excludes([]),
        lambda: checks.excludes({"a": 1}),
        lambda: checks.excludes(re.compile("a")),
        lambda: checks.matches(""),
        lambda: checks.matches("("),
        lambda: checks.similarity("a", threshold=70),
        lambda: checks.called_tool(""),
        lambda: checks.called_tool("a", times=0),
        lambda: checks.called_tool("a", args={}),
        lambda: checks.did_not_call(None),
        lambda: checks.tool_order([]),
        lambda: checks.max_tool_calls(-1),
        lambda: checks.max_tool_calls(1.5),
    ],
)
def test_bad_configuration_is_refused_at_the_users_line(make):
    with pytest.raises(SuiteError) as caught:
        make()
    assert caught.value.where == (__file__, make.__code__.co_firstlineno)


@pytest.mark.parametrize(
    ("check", "reason"),
    [
        (checks.includes(truth), 'does not include "Rome"'),
        (checks.equals(truth), 'expected "Rome", got "It is in Paris."'),
        (checks.called_tool(truth), "expected Rome; called search"),
        (checks.called_tool("search", args={"q": 2}), 'expected search with {"q": 2}; got {"q": 1}'),
        (checks.no_tool_errors(), "search failed: down"),
    ],
)
def test_a_miss_says_what_was_expected(check, reason):
    run = agent_run(ToolCall("search", {"q": 1}, {"error": "down"}), ground_truth="Rome")
    assert list(check.steps) == ["generate_score"]
    assert check.steps["generate_score"](Context(run)).reason == reason


def test_ids_read_like_the_call():
    expected = {
        "includes(thanks)": checks.includes("thanks"),
        "includes(thanks, ignore_case=False)": checks.includes("thanks", False),
        "called_tool(find_book)": checks.called_tool(find_book),
        "called_tool(a, times=2, args={q: x})": checks.called_tool("a", 2, args={"q": "x"}),
        "called_tool(run.metadata.expected_tool)": checks.called_tool(lambda run: run.metadata["expected_tool"]),
        "equals(truth)": checks.equals(truth),
        "tool_order(find_book, lend)": checks.tool_order([find_book, "lend"]),
        "no_tool_errors": checks.no_tool_errors(),
        "mine": checks.used_no_tools(id="mine"),
        "faithfulness": scorers.faithfulness("openai/gpt-5-mini"),
    }
    assert [scorer.id for scorer in expected.values()] == list(expected)


def test_ids_differ_when_arguments_differ():
    def column(key):
        return lambda run: run.metadata[key]

    values = ["a", "A", "a ", "a\n", "x" * 99, "x" * 99 + "y", "ground_truth", lambda run: run.ground_truth]
    values += [column("a"), column("b"), *(lambda run, n=n: run.context[n] for n in (0, 1))]
    values += [lambda run: run.trial + 1, lambda run: run.trial - 1, partial(max, 1), partial(max, 2)]
    values += [["a", "b"], ["a, b"], {"a": 1}, {"a": "1"}]
    assert len({checks.equals(value).id for value in values}) == len(values)
    assert checks.matches(re.compile("a", re.I)).id != checks.matches("a").id


def test_ids_are_stable_and_imports_are_light():
    code = """
import sys
from evaltui import checks, scorers
made = [checks.excludes({"a", "b", "c", "d"}), checks.equals(lambda run: [x in {"p", "q", "r"} for x in run.context])]
made += [checks.equals("x" * 99), scorers.keyword_coverage(), scorers.valid_json(), scorers.trajectory()]
assert not {"pydantic", "httpx", "rapidfuzz", "jsonschema", "snowballstemmer", "vaderSentiment"} & set(sys.modules)
print(ascii([each.id for each in made]))
"""
    first, second = (subprocess.check_output([sys.executable, "-I", "-c", "\n" * n + code]) for n in (0, 5))
    assert first == second
