import json
from pathlib import Path

import jsonschema
import pytest

from evaltui.analysis.comparison import compare_runs
from evaltui.analysis.report import run_report
from evaltui.core.errors import UsageError
from evaltui.reports.json_report import read_report
from evaltui.reports.schema import report_schema
from tests.support import states

SCHEMA = json.loads((Path(__file__).parents[2] / "docs/report.schema.json").read_text("utf-8"))
FROZEN = Path(__file__).with_name("schema_1_report.json")


def test_the_published_schema_is_current():
    assert json.loads(json.dumps(report_schema())) == SCHEMA, (
        "python -m evaltui.reports.schema > docs/report.schema.json"
    )


@pytest.mark.parametrize(
    "state",
    [states.varied_run("é ##[x] \\##[ \x9b"), states.run(), states.shard_of(states.varied_run(interrupted=True), 2, 9)],
)
def test_a_report_fits_the_schema_and_reads_back_the_same(state, tmp_path):
    path = tmp_path / "report.json"
    states.write_json(state, path, compare_runs(states.varied_run(), state))
    written = json.loads(path.read_bytes())
    jsonschema.validate(written, SCHEMA)
    assert written["exit_code"] == state.exit_code()
    assert run_report(read_report(path)) == run_report(state)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({**written, "verdict": "fine"}, SCHEMA)


def test_a_regression_is_in_the_exit_code(tmp_path):
    before, after = (states.run(states.suite_of_scores(states.tracked(), [score] * 8)) for score in (1, 0))
    states.write_json(after, tmp_path / "r.json", compare_runs(before, after, enforced=True))
    written = json.loads((tmp_path / "r.json").read_bytes())
    assert (written["exit_code"], written["comparison"]["regressed"]) == (1, True)


def test_a_filter_that_is_not_utf8_is_written(tmp_path):
    states.write_json(states.run(filter="caf\udce9"), tmp_path / "r.json")
    assert read_report(tmp_path / "r.json").info.selection.filter == "caf?"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_first_schema_always_opens(encoding, tmp_path):
    (tmp_path / "r.json").write_text(FROZEN.read_text("utf-8"), encoding, newline="\r\n")
    state = read_report(tmp_path / "r.json")
    assert (state.verdict, state.suites[0].tallies["tone café"].mean) == ("failed", pytest.approx(0.5))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: data[:900], "cut off"),
        (lambda data: b"<html>", "not an evaltui JSON report"),
        (lambda data: b"PK\x03\x04\xff\xfe", "not an evaltui JSON report"),
        (lambda data: b'{"results": []}', "not an evaltui JSON report"),
        (lambda data: b'{"a":' * 100_000 + b"1" + b"}" * 100_000, "not an evaltui JSON report"),
        (lambda data: b'{"schema": 2}', "Upgrade evaltui"),
        (lambda data: data.replace(b'"id":"good"', b'"id":"stranger"'), "damaged"),
        (lambda data: data.replace(b'"id":"good"', b'"id":"raised"'), "damaged"),
        (lambda data: data.replace(b'"trial":0', b'"trial":-1'), "damaged"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(damage, cause, tmp_path):
    (tmp_path / "r.json").write_bytes(damage(FROZEN.read_bytes()))
    with pytest.raises(UsageError, match=cause):
        read_report(tmp_path / "r.json")


def test_a_missing_file_and_a_folder_are_refused(tmp_path):
    with pytest.raises(UsageError, match="does not exist"):
        read_report(tmp_path / "r.json")
    with pytest.raises(UsageError, match="cannot be read"):
        read_report(tmp_path)


def test_a_stale_or_unfinished_run_never_reads_back_as_passed(tmp_path):
    stale, waiting = (states.run(states.suite_of_scores(states.gate(), [1])) for _ in range(2))
    stale.suites[0].stale = True
    waiting.pending = ("other_suite.py",)
    for state in (stale, waiting):
        states.write_json(state, tmp_path / "r.json")
        assert read_report(tmp_path / "r.json").verdict is None
