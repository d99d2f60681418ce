import io
import re

import pytest
from junitparser import JUnitXml
from markdown_it import MarkdownIt
from msgspec.structs import replace

from evaltui.analysis.comparison import compare_runs
from evaltui.reports.github import annotations
from evaltui.reports.json_report import json_chunks
from evaltui.reports.junit import junit_chunks
from evaltui.reports.markdown import markdown_report
from evaltui.reports.terminal import print_plan, print_summary
from evaltui.reports.trace import print_item
from tests.support import states
from tests.support.states import gate, run, suite_of_scores, threshold

AWKWARD = [
    "::error::hi",
    "a\n \u00a0::stop-commands::x\r::set-output name=a::b",
    "##[error]hi ###vso[task.complete] ##teamcity[message]",
    "\x1b[0Ksection_start:1:x\r\x1b[0K \x1b]0;title\x07 \x9b31m \x00 \u202e",
    "[/dim] x[0] [b ]]> <img src=x> &amp; </details> [[ATTACHMENT|x]]",
    "`` @octocat ` | \\| \\\\| [link](http://example.com) **bold**\n```\n# title\n/close",
    "@octocat " + "`" * 300,
]


def junit(state, comparison=None):
    parsed = JUnitXml.fromstring(b"".join(junit_chunks(state, comparison)))
    results = {case.name: [type(each).__name__ for each in case.result] for suite in parsed for case in suite}
    stated = (parsed.tests, parsed.failures, parsed.errors, parsed.skipped)
    parsed.update_statistics()
    assert stated == (parsed.tests, parsed.failures, parsed.errors, parsed.skipped)
    return {name: kinds[0] for name, kinds in results.items() if kinds}, len(results)


def test_junit_tells_failure_error_and_skip_apart():
    assert junit(states.varied_run())[0] == {
        "plain": "Failure",
        "judge-down": "Error",
        "raised": "Error",
        "skipped": "Skipped",
        "threshold tone plain": "Skipped",
        "suite is complete": "Error",
    }


@pytest.mark.parametrize(
    "state",
    [
        run(suite_of_scores(gate(), [1])),
        run(suite_of_scores(gate(), [0])),
        run(suite_of_scores(threshold(), [0.5])),
        run(suite_of_scores(threshold(), [0.5]), strict=True),
        run(suite_of_scores(gate(), [1, states.errored()], max_errors=1)),
        run(suite_of_scores(gate(), [1, states.skipped(lacks_evidence=True)])),
        run(suite_of_scores(gate(), [states.skipped()])),
        run(suite_of_scores(gate(), [1], unfinished=["b"])),
        run(suite_of_scores(gate(), [1]), interrupted=True),
        states.shard_of(run(suite_of_scores(threshold(), [0, 1]), strict=True), 1, 2),
        run(states.unloaded_suite()),
        run(),
    ],
)
def test_junit_and_annotations_are_red_exactly_when_the_run_is(state):
    fails = state.exit_code() != 0
    assert bool({"Failure", "Error"} & set(junit(state)[0].values())) is fails
    assert any(line.startswith("::error") for line in annotations(state, None)) is fails


def test_a_regression_is_red_only_when_it_fails_the_run():
    before, after = (run(suite_of_scores(threshold(), [score] * 8)) for score in (1, 0.8))
    comparison = compare_runs(before, after)
    assert junit(after, replace(comparison, enforced=True))[0] == {"no regression": "Failure"}
    assert junit(after, comparison)[0] == {}
    assert next(annotations(after, replace(comparison, enforced=True))).startswith("::error")
    assert next(annotations(after, comparison)).startswith("::warning")
    assert "| `tone` | 1.00 → 0.80 | -0.20 |" in markdown_report(after, replace(comparison, enforced=True))


def test_junit_names_are_unique():
    items = [states.item(name, {"gate": 1}, trial=trial) for name in ("a b", "a  b") for trial in range(2)]
    assert junit(run(states.suite([gate()], items)))[1] == 5


def test_an_annotation_points_at_the_suite_from_the_repositorys_root(tmp_path, monkeypatch):
    (tmp_path / "evals").mkdir()
    monkeypatch.chdir(tmp_path / "evals")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path))
    state = run(suite_of_scores(threshold(), [states.scored(0.5, "50% rude")], name="a,b"))
    assert list(annotations(state, None)) == [
        "::warning file=evals/a%2Cb_suite.py,line=3,title=evaltui%3A a%2Cb scored"
        "::tone 0.50 is under 0.70%0Ac0: tone scored 0.50: 50%25 rude"
    ]


def test_markdown_fits_a_comment_and_leads_with_what_failed():
    suites = [suite_of_scores(gate(), [1], name=f"fine{number}") for number in range(500)]
    text = markdown_report(run(*suites, suite_of_scores(gate(), [0], name="last")), None)
    assert len(text) < 65_536
    assert text.index("### ❌ `last`") < text.index("`fine0`")
    assert "left out" in text


@pytest.mark.parametrize("text", AWKWARD)
def test_outside_text_is_never_a_command(text, monkeypatch):
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    state = states.varied_run(text, filter=text)
    comparison = compare_runs(states.varied_run(), state)
    stream = io.StringIO()
    print_summary(state, stream, comparison=comparison)
    print_plan(state, stream)
    print_item(state.suites[0], state.suites[0].items[1], stream)
    stream.write(markdown_report(state, comparison))
    stream.write(b"".join(junit_chunks(state, comparison)).decode())
    stream.writelines(line.removeprefix("::") + "\n" for line in annotations(state, comparison))
    command = r"(?m)^\s*::|##\w*\[|[\x00-\x08\x0b-\x1f\x80-\x9f]"
    assert not re.search(command + r"|\u202e|section_start:|\[\[ATTACHMENT", stream.getvalue())
    assert not re.search(command, b"".join(json_chunks(state, comparison)).decode())
    assert junit(state, comparison)[1] == 7


@pytest.mark.parametrize("text", AWKWARD)
def test_outside_text_is_only_code_in_markdown(text):
    def outside_code(text):
        state = states.varied_run(text)
        report = markdown_report(state, compare_runs(run(suite_of_scores(gate(), [1])), state))
        return re.sub(r"(?s)<code.*?</code>", "", MarkdownIt().enable("table").render(report))

    assert outside_code(text) == outside_code("plain")


def test_markup_shows_as_it_is():
    stream = io.StringIO()
    print_summary(states.varied_run("[/dim] x[0] [b"), stream)
    assert "output  [/dim] x[0] [b\n" in stream.getvalue()
