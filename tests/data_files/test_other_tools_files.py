"""Files as pandas, NumPy, Excel and other eval tools save them."""

import datetime
import json

import numpy
import openpyxl
import pandas
import pytest

from evaltui import SuiteError, checks, load_cases, run_evals_sync

TEXTS = ['It\'s "one",\nreally.', "Two. " * 30, "é"]


@pytest.fixture
def load(tmp_path):
    def load(name, content, *args, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_cases(tmp_path / name, *args, **options)

    return load


@pytest.mark.parametrize(
    "cell", [TEXTS, numpy.array(TEXTS), numpy.array(TEXTS, dtype=object), list(numpy.array(TEXTS))], ids=repr
)
def test_a_list_as_pandas_writes_it(load, cell):
    [case] = load("a.csv", pandas.DataFrame({"input": ["q"], "context": [cell]}).to_csv())
    assert case.context == TEXTS


def test_nested_arrays_and_dicts(load):
    truth = {"ids": numpy.array([1, -2]), "ok": True, "none": None, "blank": float("nan"), "n": numpy.float64(0.5)}
    table = pandas.DataFrame({"input": ["q"], "ground_truth": [truth], "grid": [numpy.array([[1, -2], [3, 4]])]})
    [case] = load("a.csv", table.to_csv(index=False), json_columns=["ground_truth", "grid"])
    assert case.ground_truth == {"ids": [1, -2], "ok": True, "none": None, "blank": None, "n": 0.5}
    assert case.metadata["grid"] == [[1, -2], [3, 4]]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("['a' 'b' ... 'z']", "left out members"),
        ("['a', open('x')]", "must hold JSON"),
        ("['It''s']", "must hold JSON"),
    ],
)
def test_a_cell_that_is_no_whole_literal_is_refused(load, cell, cause):
    with pytest.raises(SuiteError, match=f"a.csv:2: .*{cause}"):
        load("a.csv", f'input,context\nq,"{cell}"\n')


def test_cases_beside_other_lists(load):
    text = "cases:\n- name: a\n  inputs: {prompt: Hi, now: x}\n  expected_output: Hello\nevaluators:\n- Judge: {a: b}\n"
    assert load("a.yaml", text)[0].input == {"prompt": "Hi", "now": "x"}
    [case] = load("a.yaml", text, {"id": "name", "input": "inputs.prompt", "ground_truth": "expected_output"})
    assert (case.id, case.input, case.ground_truth, case.metadata) == ("a", "Hi", "Hello", {"inputs": {"now": "x"}})
    config = {
        "prompts": ["{{q}}"],
        "providers": [{"id": "a"}],
        "tests": [{"vars": {"q": "Hi"}, "assert": [{"value": "x"}]}],
    }
    [case] = load("a.json", json.dumps(config), {"input": "vars.q", "ground_truth": "assert.0.value"})
    assert (case.input, case.ground_truth) == ("Hi", "x")


def test_two_lists_of_cases_are_refused(load):
    with pytest.raises(SuiteError, match="no input column"):
        load("a.json", '{"train": [{"input": "a"}], "test": [{"input": "b"}]}')


def test_dotted_paths(load):
    chat = [{"role": "user", "content": "Hi"}]
    row = {"request": {"messages": chat, "model": "m"}, "response": {"choices": [{"text": "Yo"}]}, "a.b": "dotted"}
    columns = {"input": "request.messages", "output": "response.choices.-1.text", "context": "a.b"}
    cells = {name: [value if name == "a.b" else json.dumps(value)] for name, value in row.items()}
    for name, text in (("a.jsonl", json.dumps(row)), ("a.csv", pandas.DataFrame(cells).to_csv(index=False))):
        [case] = load(name, text, columns)
        assert (case.input, case.output, case.context) == (chat, "Yo", "dotted")
        assert case.metadata["request"] == {"model": "m"}
    with pytest.raises(SuiteError, match=r'no row has a value at "response\.txt"'):
        load("a.jsonl", json.dumps(row), columns | {"output": "response.txt"})


def test_goals_and_mocks(load):
    mock = {"tool": "find", "result": 1}
    for name, text in (
        ("a.csv", 'goal;mocks\nRefund;[{"tool": "find", "result": 1}]\n'),
        ("a.jsonl", json.dumps({"goal": "Refund", "mocks": [mock]})),
        ("a.yaml", "- goal: Refund\n  mocks: [{tool: find, result: 1}]"),
    ):
        [case] = load(name, text)
        assert (case.input, case.goal, list(case.mocks)) == (None, "Refund", [mock])


def test_columns_named_like_newer_fields_stay_in_metadata(load):
    [case] = load("a.csv", "input,history,usage,latency_ms,trace\nq,none known,daily,12,abc\n")
    assert case.metadata == {"history": "none known", "usage": "daily", "latency_ms": "12", "trace": "abc"}
    assert case.history is case.trace is None


SHAREGPT = [
    {"from": "human", "value": "Where is A-17?"},
    {"from": "function_call", "value": '{"name": "find", "arguments": {"id": "A-17"}}'},
    {"from": "observation", "value": "shipped"},
    {"from": "gpt", "value": "It shipped."},
]
GENAI = [
    {"role": "user", "parts": [{"type": "text", "content": "Where is A-17?"}]},
    {"role": "assistant", "parts": [{"type": "tool_call", "id": "1", "name": "find", "arguments": {"id": "A-17"}}]},
    {"role": "tool", "parts": [{"type": "tool_call_response", "id": "1", "response": "shipped"}]},
    {"role": "assistant", "parts": [{"type": "text", "content": "It shipped."}], "finish_reason": "stop"},
]


@pytest.mark.parametrize("messages", [SHAREGPT, GENAI], ids=["sharegpt", "genai"])
def test_other_forms_of_messages(load, messages):
    data = load("a.jsonl", json.dumps({"messages": messages}))
    result = run_evals_sync(data=data, gates=[checks.called_tool("find"), checks.no_tool_errors()])
    result.assert_passed()
    [item] = result.items
    assert item.id.startswith("where-is-a-17-") and item.answer == "It shipped."
    assert [(span.input, span.output) for span in item.spans] == [({"id": "A-17"}, "shipped")]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook(tmp_path):
    rows = [["Our cases"], [], ["ID", "Input", "Ground truth", "Context"], ["007", "Two\nlines", 42, "['a', 'b']"]]
    rows += [[8, "When?", datetime.date(2025, 3, 1)], [9, "Sum?", 0.1 + 0.2], [10, "Is it?", True]]
    cases = load_cases(workbook(tmp_path / "a.xlsx", Notes=[["Read me"]], Cases=rows))
    assert [(case.id, case.ground_truth, case.where.line) for case in cases] == [
        ("007", "42", 4),
        ("8", "2025-03-01", 5),
        ("9", "0.3", 6),
        ("10", "TRUE", 7),
    ]
    assert (cases[0].input, cases[0].context) == ("Two\nlines", ["a", "b"])


def test_a_workbook_with_two_sheets_of_cases_needs_a_name(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Old=[["input"], ["a"]], New=[["input"], ["b"]])
    with pytest.raises(SuiteError, match=r'"Old", "New"\. Name one'):
        load_cases(path)
    with pytest.raises(SuiteError, match='no sheet "Neu"'):
        load_cases(path, sheet="Neu")
    assert load_cases(path, sheet="New")[0].input == "b"


def test_parquet(tmp_path):
    table = {"id": [1, 2], "input": ["a", "b"], "context": [["x", "y"], []], "day": [datetime.date(2025, 3, 1), None]}
    pandas.DataFrame(table | {"ground_truth": [1.5, float("nan")]}).to_parquet(tmp_path / "a.parquet")
    first, second = load_cases(tmp_path / "a.parquet")
    assert (first.id, first.context, first.ground_truth, first.metadata) == (
        "1",
        ["x", "y"],
        1.5,
        {"day": "2025-03-01"},
    )
    assert second.ground_truth is None
    (tmp_path / "a.parquet").write_text("input\nq\n")
    with pytest.raises(SuiteError, match="cannot be read as Parquet"):
        load_cases(tmp_path / "a.parquet")
