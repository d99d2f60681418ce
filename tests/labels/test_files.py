"""Reading and writing label files, and what a scorer sees of a labelled output."""

import json
import subprocess
from random import Random

import pytest

from evaltui import Case, ScriptedModel, Suite, checks, create_scorer, run_evals_sync, scorers, tool
from evaltui.analysis.calibration import calibrations
from evaltui.analysis.report import state_from_report
from evaltui.core.errors import SuiteError
from evaltui.labels import labelling
from evaltui.labels.labelling import Labelling
from evaltui.results.records import RunInfo
from evaltui.results.report_records import RunReport

KIND = create_scorer("kind").generate_score(lambda ctx: "kind" in ctx.run.output_text)


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "desk.labels.jsonl"


def run(labels, data=({"input": "q", "output": "a"},), scorers=(KIND,), **arguments):
    return run_evals_sync(Suite("desk", data, scorers=scorers, labels=labels, **arguments), cache=False)


def cells(result, scorer="kind"):
    found = result.calibration[scorer]
    return found.tp, found.fn, found.fp, found.tn


def sitting(result, seed=0):
    suite = state_from_report(RunReport(1, None, result.complete, 0, RunInfo(), [result])).suites[0]
    started = Labelling(suite, suite.plan.scorers[0], Random(seed))
    started.begin()
    return started


@pytest.mark.parametrize(
    ("good", "bad"), [("Yes", "NO"), ("PASS", "fail"), ("1", "0"), ("TRUE", "False"), ("1.0", " n ")]
)
def test_a_spreadsheet_gives_the_same_result_as_clean_rows(file, good, bad):
    table = file.with_name("labels.csv")
    rows = [f"a;kind a;{good};", f"b;rude b;{good};", f"c;rude c;{bad};curt", f"d;rude d;{bad};"]
    table.write_text("\r\n".join(["My labels", "", "Input;Output;Label ;Note", *rows]), encoding="utf-8-sig")
    assert cells(run(table)) == (1, 1, 0, 2)


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("b,x,maybe,", '"maybe" is not a label'),
        ("b,x,,", "the label is empty"),
        ("b,x,0.5,", '"0.5" is not a label'),
        ("b,,yes,", "there is no output"),
        ("b,x,yes,kidn", 'Did you mean "kind"'),
    ],
)
def test_a_bad_row_is_an_error_with_its_line(file, row, problem):
    table = file.with_name("labels.csv")
    table.write_text(f"input,output,label,scorer\na,x,yes,\n{row}\n")
    with pytest.raises(SuiteError, match=f"labels.csv:3: .*{problem}"):
        run(table)


def test_a_row_must_name_its_scorer_where_several_could_be_meant(file):
    file.write_text('{"input": "q", "output": "a", "label": true}')
    with pytest.raises(SuiteError, match="names no scorer"):
        run(file, scorers=[KIND, checks.includes("x")])


def test_a_missing_table_is_an_error(file):
    with pytest.raises(SuiteError, match="no such file"):
        run(file.with_name("typo.csv"))


def test_conflicts_are_kept_and_the_majority_decides(file):
    votes = [("kind 1", "Ann", True), ("kind 1", "Bo", False), ("kind 2", "Ann", False), ("kind 2", "Bo", False)]
    rows = [{"input": "q", "output": text, "by": by, "label": label} for text, by, label in votes]
    file.write_text("\n".join(map(json.dumps, [*rows, {**rows[2], "by": "Cy", "label": True}])))
    result = run(file)
    assert (cells(result), result.calibration["kind"].conflicts) == ((0, 0, 1, 0), 2)
    assert [len(output.labels) for output in result.ending.labelled] == [2, 3]


def test_a_scorer_gets_the_facts_of_the_case_and_never_the_label(file):
    seen = []
    spy = create_scorer("spy").generate_score(lambda ctx: seen.append(ctx.run) or 1)
    file.write_text('{"input": "q", "output": "old", "label": false, "note": "n", "by": "Ann", "topic": "t"}')
    run(file, [Case("q", output="new", ground_truth="truth", metadata={"label": "spam"})], [spy], concurrency=1)
    assert (seen[1].output, seen[1].ground_truth) == ("old", "truth")
    assert seen[1].metadata == {"topic": "t", "label": "spam"}


@tool
def look_up(order):
    return {"status": "sent"}


def with_tool(question):
    return f"{look_up(question)['status']} {question}"


def as_messages(question):
    call = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"n": 1}'}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "found"},
        {"role": "assistant", "content": "Done."},
    ]


HISTORY = [
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Hello"},
    {"role": "user", "content": "?"},
]


@pytest.mark.parametrize(
    ("case", "target"),
    [
        (Case("A-1", metadata={"label": "spam", "note": "mine"}), with_tool),
        (Case(inputs=["A-1", "A-2"]), with_tool),
        (Case(HISTORY), lambda messages: "Yes."),
        (Case("q"), as_messages),
        (Case("q", history=HISTORY[:2]), lambda question, history: "Yes."),
        (Case({"n": 1}, ground_truth=2), lambda given: {"sum": 2}),
        (Case("q"), lambda question: "<think>Hm.</think>Yes."),
        (Case("q"), lambda question: ""),
        (Case(messages=[*HISTORY, {"role": "assistant", "content": "Bye"}]), None),
    ],
)
def test_a_saved_output_reaches_the_scorer_as_it_was(file, case, target):
    seen = []

    def note(ctx):
        given = ctx.run
        said = [(one.role, one.content, [(c.name, c.args, c.result) for c in one.tool_calls]) for one in given.messages]
        seen.append(
            (said, given.input_text, given.assistant_text, given.tools_visible, given.metadata, given.ground_truth)
        )
        return 1

    spy = create_scorer("spy").generate_score(note)
    sitting(run(file, [case], [spy], target=target)).answer(True)
    result = run(file, [case], [spy], target=target, concurrency=1)
    assert seen == [seen[0]] * 3
    assert result.calibration["spy"].corrected.estimate == 1


def test_a_key_is_never_written(file, monkeypatch):
    key = "sk-proj-" + "a1B2c3D4" * 6
    monkeypatch.setenv("OPENAI_API_KEY", key)
    data = [{"input": f"use {key}", "output": f"kind {key}"}]
    sitting(run(file, data)).answer(True, f"it shows {key}")
    assert key[:20] not in file.read_text()
    assert run(file, data).calibration["kind"].corrected.estimate == 1


@pytest.mark.parametrize("with_attributes", [True, False])
def test_a_git_merge_loses_no_label(file, monkeypatch, with_attributes):
    def git(*arguments):
        identity = ["-c", "user.name=T", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
        return subprocess.run(["git", *identity, *arguments], capture_output=True, check=False).returncode

    def label_one(seed):
        monkeypatch.setattr(labelling, "labeller", lambda: f"person {seed}")
        sitting(run(file, data), seed).answer(True)
        if not with_attributes:
            file.with_name(".gitattributes").unlink(missing_ok=True)
        git("add", "-A")
        git("commit", "-m", "Label")

    data = [{"input": str(n), "output": f"kind {n}"} for n in range(50)]
    git("init", "-b", "main")
    label_one(1)
    git("switch", "-c", "other")
    label_one(2)
    git("switch", "main")
    label_one(3)
    assert (git("merge", "other") == 0) is with_attributes
    assert cells(run(file, data)) == (3, 0, 0, 0)


def test_two_sittings_at_once_see_each_other_and_lose_nothing(file):
    data = [{"input": str(n), "output": f"kind {n}"} for n in range(30)]
    first, second = sitting(run(file, data), 1), sitting(run(file, data), 2)
    while first.current or second.current:
        first.answer(True)
        second.answer(True)
    assert cells(run(file, data)) == (30, 0, 0, 0)
    assert len(file.read_text().splitlines()) <= 36


def test_drawn_labels_are_weighted_and_correct_only_their_own_run(file):
    """The judge passes 180 of 200. People accept three in four of those, and none of the rest."""
    data = [{"input": str(n), "output": f"{'kind' if n < 180 else 'rude'} {n}"} for n in range(200)]
    person = sitting(run(file, data))
    for _ in range(36):
        number = int(person.current.input)
        person.answer(number < 180 and number % 4 > 0)
    result = run(file, data)
    found, (tp, _, fp, tn) = result.calibration["kind"], cells(result)
    assert found == calibrations(person.suite)["kind"]
    assert found.tnr == pytest.approx(20 / (20 + 180 * fp / (tp + fp)))
    assert found.tnr < tn / (tn + fp) - 0.2
    assert found.corrected.estimate == pytest.approx(0.9 * tp / (tp + fp))
    assert run(file, [*data[1:], {"input": "0", "output": "changed"}]).calibration["kind"].corrected is None


def test_hand_picked_labels_correct_nothing_and_random_ones_do(file):
    data = [{"input": str(n), "output": f"kind {n}"} for n in range(10)]
    for chosen, estimate in ((None, None), ("Random", 0.75)):
        file.write_text("\n".join(json.dumps({**data[n], "label": n > 0, "chosen": chosen}) for n in range(4)))
        corrected = run(file, data).calibration["kind"].corrected
        assert (corrected and corrected.estimate) == estimate


def test_labels_follow_a_judge_whose_id_is_its_criterion(file):
    model = ScriptedModel(lambda request: {"reason": "", "verdict": "yes"})
    sitting(run(file, scorers=[scorers.judge("Is kind", model)])).answer(True)
    assert cells(run(file, scorers=[scorers.judge("Is very kind", model)]), "judge(Is very kind)") == (1, 0, 0, 0)


def test_a_preference_is_checked_against_rows_with_a_control(file):
    def prefers_kind(request):
        return {"reason": "", "winner": "A" if request.prompt.index("kind!") < request.prompt.index("rude!") else "B"}

    rows = [
        {"output": "kind!", "control": "rude!", "label": True},
        {"output": "rude!", "control": "kind!", "label": False},
    ]
    file.write_text("\n".join(json.dumps({"input": "q", **row}) for row in rows))
    better = scorers.preference("Better", ScriptedModel(prefers_kind), id="better")
    assert cells(run(file, scorers=[better]), "better") == (1, 0, 0, 1)


def test_looking_without_answering_writes_nothing(file):
    data = [{"input": str(n), "output": f"kind {n}"} for n in range(20)]
    file.write_text(text := "\n".join(json.dumps({**row, "label": True}) for row in data[1:]))
    person = sitting(run(file, data))
    person.answer(None)
    assert file.read_text() == text
