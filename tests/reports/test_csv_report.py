"""The CSV report, as a spreadsheet and `load_cases` read it."""

import csv
import io

import pytest

from evaltui import load_cases
from evaltui.reports.csv_report import csv_chunks
from tests.support.states import errored, gate, item, run, skipped, suite, suite_of_scores, tracked, unloaded_suite

FORMULAS = ["=1+1", "+1", "- a list", "@SUM(A1)", "\tx", "  =1", "\n=1", "＝1", "-1+1", "'=1", "''-a"]
PLAIN = ["-5", "it's", "'quoted'", 'a "b", c', "two\nlines", " spaced ", "Größe 東京 🙂"]


def data_of(state):
    return b"".join(csv_chunks(state, "report.csv"))


def rows_of(state):
    return list(csv.DictReader(io.StringIO(data_of(state).decode("utf-8-sig"), newline="")))


def cases_of(state, tmp_path, **options):
    (tmp_path / "report.csv").write_bytes(data_of(state))
    return list(load_cases(tmp_path / "report.csv", **options))


@pytest.mark.parametrize("text", FORMULAS + PLAIN)
def test_text_is_no_formula_and_reads_back_as_it_was(text, tmp_path):
    one = item("a", {text: 1}, input=text, output=text, ground_truth=text, metadata={"note": text, "=x": "y"})
    state = run(suite([gate(text)], [one], name=text))
    [row] = rows_of(state)
    assert row["output"] == row["note"] == row["suite"] == (f"'{text}" if text in FORMULAS else text)
    assert row["'=x"] == "y"
    [case] = cases_of(state, tmp_path)
    assert (case.id, case.input, case.output, case.ground_truth, case.metadata["note"]) == ("a", *[text] * 4)


def test_an_apostrophe_stays_in_any_other_file(tmp_path):
    (tmp_path / "cases.csv").write_text("input\n'=1\n")
    assert next(iter(load_cases(tmp_path / "cases.csv"))).input == "'=1"


def test_the_file_starts_with_the_mark_that_excel_needs():
    assert data_of(run(suite_of_scores(gate(), [1]))).startswith(b'\xef\xbb\xbf"id","status"')


def test_what_is_missing_shows():
    items = [item("a", {"gate": errored("boom"), "tracked": skipped("no tools", lacks_evidence=True)})]
    rows = rows_of(run(suite([gate(), tracked()], items, unfinished=["b"]), unloaded_suite()))
    assert [(row["id"], row["status"], row["evaltui_notes"]) for row in rows] == [
        ("demo/a", "error", "incomplete"),
        ("demo/b", "did not finish", "incomplete"),
        ("broken", "did not load", "incomplete"),
    ]
    found = [rows[0][name] for name in ("score: gate", "reason: gate", "reason: tracked")]
    assert found == ["", "error: boom", "no evidence: no tools"]


def test_suites_and_trials_read_back_as_cases_of_their_own(tmp_path):
    state = run(suite_of_scores(gate(), [[1, 0]], name="one"), suite_of_scores(tracked(), [0.25], name="two"))
    cases = cases_of(state, tmp_path)
    assert [(case.id, case.metadata["status"]) for case in cases] == [
        ("one/c0#1", "passed"),
        ("one/c0#2", "failed"),
        ("two/c0", "passed"),
    ]
    assert rows_of(state)[2]["score: tracked"] == "0.25"


def test_names_that_clash_get_columns_of_their_own(tmp_path):
    metadata = {"Output": "mine", "status": "open", "messages": "3", "a b": "1", "a_b": "2", "": "blank"}
    one = item("a", {"x y": 1, "x_y": 0}, input={"q": [1]}, context=["doc"], metadata=metadata)
    [case] = cases_of(run(suite([tracked("x y"), tracked("x_y")], [one])), tmp_path, json_columns=["input"])
    assert (case.input, case.output, case.context, case.messages) == ({"q": [1]}, "answer", ["doc"], None)
    assert {*metadata.values(), "1.0", "0.0"} <= set(case.metadata.values())


def test_a_long_cell_is_cut_where_excel_would_spill_it():
    [row] = rows_of(run(suite([gate()], [item("a", {"gate": 1}, output="🙂" * 20_000 + "\n=1")])))
    assert 65_000 < len(row["output"].encode("utf-16-le")) <= 32_767 * 2
    assert row["output"].endswith("🙂 … (cut to fit a spreadsheet)")


def test_keys_are_masked_and_control_characters_replaced():
    key = "sk-ant-api03-" + "aB3x" * 20
    [row] = rows_of(run(suite([gate()], [item("a", {"gate": 1}, output=f"{key} \x00\r=1")])))
    assert row["output"] == "[redacted] \ufffd\ufffd=1"


def test_an_image_is_a_placeholder():
    [row] = rows_of(run(suite([gate()], [item("a", {"gate": 1}, input=f"data:image/png;base64,{'A' * 4000}")])))
    assert row["input"] == "[image/png, 3 KB]"
