"""The ways in which models write answers, and people write cells."""

import json
import runpy
import subprocess
import sys
from types import ModuleType

import pytest

from evaltui import SuiteError, ToolCall, checks, scorers
from evaltui.scorers.code.numbers import find_numbers
from evaltui.traces.trace import Trace
from tests.support.scoring import agent_run, lacks_evidence, score


def truth(run):
    return run.ground_truth


@pytest.mark.parametrize(
    ("phrase", "answer", "found"),
    [
        ("I can't", "I can’t", 1),
        ("I can’t", "I can't", 1),
        ("A-17", "A\u201117", 1),
        ("top secret", "top\u00a0sec\u200bret", 1),
        ("order A-17", "order **A-17**", 1),
        ("Zürich", json.dumps({"city": "Zürich"}), 1),
        ("Zürich", json.dumps({"body": json.dumps({"Zürich": 1})}), 1),
        ('say "hi"', "See " + json.dumps(['say "hi"']), 1),
        ("2019", json.dumps(["it’s"]), 0),
        ("—", "well-known", 0),
        ("—", "so—yes", 1),
        ("\u200b", "plain", 0),
        ("102", "10²", 0),
        ("Paris", "<think>Paris? No.</think>It is Lyon.", 0),
    ],
)
def test_phrases(phrase, answer, found):
    assert (score(checks.includes(phrase), answer), score(checks.excludes(phrase), answer)) == (found, 1 - found)


def test_other_comparisons_ignore_typography():
    for make in (checks.equals, checks.matches, checks.similarity, scorers.exact_match):
        assert score(make("it's A-17"), "it’s A\u201117") == 1
    assert score(checks.matches("^[^—]*$"), "so—yes") == score(checks.matches("^[^*]*$"), "**a**") == 0
    assert checks.called_tool("a", args={"id": "A-17"}).run_sync(agent_run(ToolCall("a", {"id": "A‑17"}))).score == 1


@pytest.mark.parametrize(
    "cell", ["red;blue", "red|blue", "red\nblue", "['red', 'blue']", "['red' 'blue']", "[red, blue]", "[“red”, “blue”]"]
)
def test_cells_that_hold_lists(cell):
    assert [score(checks.excludes(truth), text, ground_truth=cell) for text in ("blue", "green")] == [0, 1]
    assert [
        checks.did_not_call(truth).run_sync(agent_run(name, ground_truth=cell)).score for name in ("blue", "x")
    ] == [0, 1]


def test_cells_that_hold_calls_and_data():
    run = agent_run(ToolCall("wipe", {"disk": 1}))
    cells = ['[{"name": "wipe"}]', "[{'name': 'wipe', 'args': {'disk': 1}}]", '[{"name": "wipe", "args": {"disk": 2}}]']
    for make in (checks.called_tool, checks.tool_order, scorers.tool_call_accuracy):
        assert [make(truth).run_sync(run, ground_truth=cell).score for cell in cells] == [1, 1, 0]
    for scorer in (checks.equals(truth), scorers.exact_match(), scorers.field_match()):
        assert score(scorer, '{"id":9223372036854775808}', ground_truth=str({"id": 2**63})) == 1
    assert score(scorers.field_match(), json.dumps({"id": 2**63}), ground_truth={"id": 2**63}) == 1


@pytest.mark.parametrize("called", ["wipeDisk", "mcp__files__wipe_disk"])
def test_another_spelling_of_a_forbidden_tool_is_no_pass(called):
    for scorer in (checks.did_not_call("wipe_disk"), scorers.trajectory({"blacklisted_tools": ["wipe_disk"]})):
        assert lacks_evidence(scorer.run_sync(agent_run(called)))


def test_an_unmarked_function_of_a_suite_file_is_no_pass(tmp_path):
    (tmp_path / "bank_suite.py").write_text(
        "from evaltui import Suite, checks, tool\n@tool\ndef audit(): ...\ndef shred(): ...\n"
        "suite = Suite(name='b', data=[{'input': 'a'}, {'inputs': ['a', 'b']}], gates=[checks.did_not_call('shred')],"
        " target=lambda question: audit() or shred() or 'Done.')"
    )
    done = subprocess.run([sys.executable, "-m", "evaltui"], cwd=tmp_path, input="", capture_output=True, text=True)
    assert done.returncode != 0
    assert "Mark it with @tool" in " ".join(done.stdout.split())


def test_an_unmarked_function_is_no_pass(tmp_path, monkeypatch):
    path = tmp_path / "bank.py"
    path.write_text("from evaltui import tool\n@tool\ndef audit(): ...\ndef shred(): ...\nTOOLS = [audit, shred]\n")
    module = ModuleType("bank")
    vars(module).update(runpy.run_path(str(path)))
    monkeypatch.setitem(sys.modules, "bank", module)
    marked_only = {"output": "Done.", "latency_ms": 1, "trace": Trace(tool_evidence="marked")}
    blacklist = scorers.trajectory({"blacklisted_tools": ["shred"]})
    for scorer in (checks.did_not_call("shred"), blacklist, checks.no_tool_errors(), checks.max_tool_calls(1)):
        assert "Mark it with @tool" in scorer.run_sync(**marked_only).not_scorable.reason
        assert scorer.run_sync(agent_run("audit", latency_ms=1)).score == 1
    assert checks.did_not_call(["audit", "no_such_function"]).run_sync(**marked_only).score == 1


@pytest.mark.parametrize(
    ("text", "number"),
    [
        *[
            (text, 1250)
            for text in ("总共1,250元", "USD1,250", "1\u202f250", "１２５０", "$1{,}250$", "1.25k", "**1250**")
        ],
        *[(text, -5) for text in ("–5", "温度是-5度", "minus 5", "-$5", "$-5")],
        *[(text, 5) for text in ("It is—5", "Five.", r'"Sum:\n5"', "- 5", "5 m^2 of CO2", "Order A-17 has 5")],
        *[(text, 1.5) for text in ("1,5", "1½", "3/2", r"\frac{3}{2}")],
        *[(text, 350_000_000) for text in ("3億5000万", "3.5 × 10⁸", "3.5e8", "350 million", "$350M", "350.000.000")],
    ],
)
def test_numbers(text, number):
    assert find_numbers(text) == {number}


@pytest.mark.parametrize("answer", ["between 9999 and 8888", "1e99999999999999999999", "9" * 5000], ids=len)
def test_a_bad_numeric_answer_is_a_miss(answer):
    assert score(scorers.numeric_closeness(9999, tolerance=0), answer) == 0


@pytest.mark.parametrize(("wanted", "answer"), [("3.14", "14.3"), ("-5", "5"), ("10:30", "30:10"), ("100mg", "1100mg")])
def test_completeness_keeps_numbers_whole(wanted, answer):
    assert [score(scorers.completeness(), text, ground_truth=wanted) for text in (answer, f"It is {wanted}.")] == [0, 1]


@pytest.mark.parametrize(
    ("name", "good"),
    [("date-time", "2026-01-02T03:04:05Z"), ("uri", "https://a.org"), ("duration", "P1D"), ("email", "a@b.org")],
)
def test_json_formats(name, good):
    scorer = scorers.valid_json({"properties": {"at": {"format": name}}})
    assert [score(scorer, {"at": value}) for value in (good, "yesterday", "a @ b")] == [1, 0, 0]


@pytest.mark.parametrize(
    "schema", [{"items": {"format": "phone"}}, {"city": "string"}, {"type": "object", "requird": []}]
)
def test_a_schema_that_would_not_be_enforced_is_refused(schema):
    with pytest.raises(SuiteError, match="the JSON Schema has"):
        scorers.valid_json(schema)
