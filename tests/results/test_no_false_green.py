"""A worse agent must never come out better, nor a check pass without having looked."""

import io
import json

import pytest
from junitparser import JUnitXml

from evaltui import Threshold, no_evidence, run_evals_sync, scorer, scorers
from evaltui.analysis.comparison import compare_runs
from evaltui.analysis.exit_code import exit_code
from evaltui.analysis.report import state_from_report
from evaltui.reports.github import annotations
from evaltui.reports.junit import junit_chunks
from evaltui.reports.markdown import markdown_report
from evaltui.reports.terminal import print_summary
from evaltui.results.plan_records import Bounds
from evaltui.results.records import RunInfo, SuiteEnd
from evaltui.results.report_records import RunReport
from evaltui.results.verdict import Coverage, Figure, decide
from tests.support.project import Project
from tests.support.states import errored, item, run, skipped, suite, suite_of_scores, threshold, tracked

UNSEEN = skipped("nothing to read", lacks_evidence=True)


def summary(state, comparison=None):
    stream = io.StringIO()
    print_summary(state, stream, comparison=comparison)
    return " ".join(stream.getvalue().split())


def junit_problems(state, comparison=None):
    parsed = JUnitXml.fromstring(b"".join(junit_chunks(state, comparison)))
    return parsed.errors + parsed.failures


def checked(before, after):
    comparison = compare_runs(before, after, enforced=True)
    code = exit_code(after, comparison)
    assert bool(junit_problems(after, comparison)) == bool(code)
    assert any(line.startswith("::error") for line in annotations(after, comparison)) == bool(code)
    return code, comparison


def test_the_verdict_is_a_function_of_figures():
    figures = [Figure("f1", "threshold", Bounds(min=0.8), 0.5, 9, missing_evidence=1)]
    decision = decide(figures, Coverage(10, 10, SuiteEnd(), unproven=1))
    assert (decision.verdict, decision.complete) == ("scored", False)
    assert [reason.kind for reason in decision.reasons] == ["threshold_missed", "missing_evidence"]


def test_a_threshold_without_evidence_is_incomplete_everywhere():
    state = run(suite_of_scores(threshold(), [1] + [UNSEEN] * 99))
    assert (state.verdict, state.exit_code()) == (None, 3)
    for text in (summary(state), markdown_report(state, None)):
        assert "threshold tone had no evidence on 99 items" in text
        assert "nothing to read" in text
        assert "scorer.when(" in text
    assert junit_problems(state) == 100


@pytest.mark.parametrize(
    ("scores", "code"),
    [([1, UNSEEN, UNSEEN], 0), ([1, UNSEEN, errored()], 0), ([1, UNSEEN, UNSEEN, errored()], 3), ([UNSEEN], 3)],
)
def test_errors_and_missing_evidence_share_max_errors(scores, code):
    state = run(suite_of_scores(threshold(), scores, max_errors=2))
    assert (state.exit_code(), bool(junit_problems(state))) == (code, bool(code))


def test_when_applies_a_threshold_to_some_cases():
    @scorer
    def right(run):
        return run.output == run.ground_truth if run.ground_truth else no_evidence("no ground truth")

    data = [{"input": "a", "ground_truth": "a"}, {"input": "b"}]
    assert not run_evals_sync(data=data, target=str.lower, scorers=[Threshold(right, min=1)]).complete
    narrowed = right.when(lambda run: run.ground_truth)
    result = run_evals_sync(data=data, target=str.lower, scorers=[Threshold(narrowed, min=1)])
    assert (result.verdict, result.summary.not_scorable, result.summary.missing_evidence) == (
        "passed",
        {"right": 1},
        {},
    )


@pytest.mark.parametrize("none", [UNSEEN, skipped(), errored()])
@pytest.mark.parametrize(("lost", "code"), [(1, 0), (99, 1)])
def test_a_case_that_lost_its_score_is_worse(none, lost, code):
    before = run(suite_of_scores(tracked(), [1] * 100))
    after = run(suite_of_scores(tracked(), [1] * (100 - lost) + [none] * lost, max_errors=100))
    found, comparison = checked(before, after)
    assert (found, len(comparison.suites[0].regressions)) == (code, lost)
    assert f"{lost} worse" in summary(after, comparison)


def test_lost_trials_count_and_lower_may_be_better():
    info = tracked(higher_is_better=False)
    before, after = (run(suite_of_scores(info, [trials] * 8)) for trials in ([0, 0], [0, UNSEEN]))
    assert checked(before, after)[0] == 1
    assert checked(after, before)[0] == 0


def test_scores_that_come_and_go_by_chance_are_no_regression():
    before, after = (run(suite_of_scores(tracked(), [*scores, 1])) for scores in ([1, UNSEEN] * 10, [UNSEEN, 1] * 10))
    assert checked(before, after)[0] == 0


def scored_by(*infos, name="demo", prefix="c", score=1):
    return suite(infos, [item(f"{prefix}{n}", {info.id: score for info in infos}) for n in range(6)], name=name)


KEPT = tracked("kept")


@pytest.mark.parametrize(
    ("after", "code", "said"),
    [
        ([scored_by(KEPT, tracked("judge(Polite.)"))], 3, "the baseline's judge(Polite) was not compared"),
        ([scored_by(KEPT, tracked("judge(Polite)"), name="renamed")], 3, "suite renamed was not compared"),
        ([scored_by(KEPT, tracked("judge(Polite)"), prefix="edited")], 3, "6 cases had no twin"),
        ([scored_by(KEPT, tracked("judge(Polite)"), score=skipped())], 3, "kept was not compared"),
        ([scored_by(KEPT)], 0, "only in the baseline: judge(Polite)"),
        ([scored_by(KEPT, tracked("judge(Polite)"), tracked("more"))], 0, "new, so not compared: more"),
        ([scored_by(KEPT, tracked("new id", former_ids=("judge(Polite)",)), score=0)], 1, "new id regressed"),
    ],
)
def test_what_was_not_compared_is_never_passed_in_silence(after, code, said):
    other = scored_by(KEPT, name="other", prefix="o")
    state = run(*after, other)
    found, comparison = checked(run(scored_by(KEPT, tracked("judge(Polite)")), other), state)
    assert found == code
    assert said in summary(state, comparison)


def test_nothing_to_pair_is_in_the_exit_code_of_the_report():
    assert checked(run(scored_by(KEPT)), run(scored_by(tracked("other"))))[0] == 2


@pytest.mark.parametrize("name", ["keyword_coverage", "completeness", "content_similarity", "textual_difference"])
def test_the_summary_says_when_the_question_stood_in_for_the_ground_truth(name):
    data = [{"input": "What is the capital of Peru?", "metadata": {"topic": "maps", "expected": "Lima"}}]
    result = run_evals_sync(data=data, target=lambda question: "No idea.", scorers=[getattr(scorers, name)()])
    text = summary(state_from_report(RunReport(1, None, True, 0, RunInfo(), [result])))
    assert f"{name} compared the answer with the question on 1 item" in text
    assert 'If "expected" holds the right answer' in text


def test_a_merge_keeps_the_flags_that_its_shards_could_not_apply(tmp_path):
    project = Project(tmp_path)
    source = """
        from evaltui import Suite, Threshold, checks
        suite = Suite(data=[{"input": str(n)} for n in range(12)], target=lambda question: "yes",
                      scorers=[Threshold(checks.includes("yes"), min=0.9)])
    """
    project.write("a_suite.py", source)
    assert project.command("--headless", "--json", "main.json").code == 0
    project.edit("a_suite.py", ': "yes"', ': "no"')

    def shards(*flags):
        for n in (1, 2):
            assert project.command("--headless", "--shard", f"{n}/2", "--json", f"{n}.json", *flags).code == 0

    shards("--strict")
    assert project.command("merge", "1.json", "2.json", "--json", "all.json").code == 1
    assert json.loads((project.root / "all.json").read_text())["exit_code"] == 1
    shards("--baseline", "main.json", "--fail-on-regression")
    refused = project.command("merge", "1.json", "2.json")
    assert (refused.code, "Add --baseline" in refused.text) == (2, True)
    assert project.command("merge", "1.json", "2.json", "--baseline", "main.json").code == 1
    assert project.command("compare", "1.json:a_suite", "main.json:a_suite", "--fail-on-regression").code == 2
