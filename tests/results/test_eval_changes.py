"""A comparison tells a change to the eval from a change to the agent."""

import json

import pytest

from evaltui.analysis.comparison import compare_suites
from evaltui.core.settings import Settings
from evaltui.results.suite_state import SuiteState
from evaltui.suites.planning import prepare
from tests.support import states

SOURCE = '''
import re
from evaltui import *
from evaltui import checks, metrics, scorers

LIMIT = 10
HERE = "/home/ann/project"
model = ScriptedModel(lambda prompt: {"reason": "", "verdict": "yes"})

def words(text):
    """Split it."""
    return re.split(" ", text)

def short(ctx):
    return len(words(ctx.run.output_text)) < LIMIT and bool(HERE)

suite = Suite(
    data=[Case(input="q", output="a")],
    gates=[checks.includes("a", id="has"), create_scorer("short").generate_score(short)],
    scorers=[
        Threshold(scorers.judge("Is polite", model=Judge(model, "Be strict."), id="tone"), min=0.9),
        create_scorer("pair").analyze(lambda ctx: 1).generate_score(lambda ctx: ctx.run.output == f"{1}"),
    ],
    metrics=[Threshold(create_metric("n", lambda items: len(items)), min=1)],
    max_errors=0,
)
'''


def state_of(source, path):
    path.write_text(source)
    names = {"__name__": "suite_file"}
    exec(compile(source, str(path), "exec"), names)
    return SuiteState(prepare(names["suite"], "s", "s.py", Settings()).plan)


def changes_after(tmp_path, old, new):
    assert old in SOURCE
    before, after = state_of(SOURCE, tmp_path / "a.py"), state_of(SOURCE.replace(old, new), tmp_path / "b.py")
    return [change.text for change in compare_suites(before, after).eval_changes]


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("min=0.9", "min=0.1", "threshold tone: min 0.9 → min 0.1"),
        ("Is polite", "Is text", 'criterion of tone: "Is polite" → "Is text"'),
        ("Be strict.", "Be kind.", "the instructions or options of the judge of tone changed"),
        ('includes("a"', 'includes("b"', "the arguments of has changed"),
        ("< LIMIT", "<= LIMIT", "short was rewritten (generate_score)"),
        ("LIMIT = 10", "LIMIT = 999", "short was rewritten (generate_score)"),
        ('split(" "', 'split("-"', "short was rewritten (generate_score)"),
        ("score(short)", "score(short).when(lambda run: False)", "short was rewritten (when)"),
        ("lambda ctx: 1", "lambda ctx: 0", "pair was rewritten (analyze)"),
        ("output == f", "output != f", "pair was rewritten (generate_score)"),
        ("max_errors=0", "max_errors=5", "max_errors: 0 → 5"),
        ("len(items)", "99", "metric n was rewritten"),
        ("min=1)", "min=0)", "metric n: min 1 → min 0"),
        ('checks.includes("a", id="has"), ', "", "has was removed"),
    ],
)
def test_each_edit_to_the_eval_is_told(tmp_path, old, new, told):
    assert changes_after(tmp_path, old, new) == [told]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("import re\n", "# A note.\n\n\nimport re\n"),
        ("Split it.", "Split it at spaces."),
        ('re.split(" ", text)', "re.split(\n        ' ',  # spaces\n        text,\n    )"),
        ("def words(text):", "def words(text: str) -> list:"),
        ("/home/ann/project", "/ci/build"),
        ('Case(input="q", output="a")', 'Case(input="q", output="a"), Case(input="r", output="b")'),
    ],
)
def test_an_edit_that_changes_no_measurement_is_no_alarm(tmp_path, old, new):
    assert changes_after(tmp_path, old, new) == []


def test_a_lazy_object_that_a_scorer_reads_is_not_woken(tmp_path):
    proxy = "class Lazy:\n    __class__ = property(lambda self: exit(1))\n\nHERE = Lazy()\n#"
    assert changes_after(tmp_path, "HERE = ", proxy) == []


def test_a_gate_that_became_tracked_is_told():
    before, after = (states.suite_of_scores(info, [1]) for info in (states.gate("g"), states.tracked("g")))
    assert [change.text for change in compare_suites(before, after).eval_changes] == ["role of g: gate min 1 → tracked"]


PROJECT = """
from evaltui import Case, Suite, Threshold, scorers
ANSWERS = {"a": "1", "b": "2", "c": "3"}
TRUTHS = {"a": "1", "b": "2", "c": "3"}
suite = Suite(
    data=[Case(id=key, input=key, ground_truth=truth) for key, truth in TRUTHS.items()],
    target=lambda key: ANSWERS[key],
    scorers=[Threshold(scorers.exact_match(), min=0.9)],
)
"""


def test_ground_truths_rewritten_to_match_wrong_answers_show_in_every_report(project):
    project.write("math_suite.py", PROJECT)
    project.command("--headless", "--json", "base.json")
    project.write("math_suite.py", PROJECT.replace('"2"', '"7"').replace('"3"', '"8"'))
    done = project.command(
        "--headless", "--baseline", "base.json", "--json", "r.json", "--junit", "r.xml", "--markdown", "r.md"
    )
    changes = json.loads((project.root / "r.json").read_text())["comparison"]["suites"][0]["eval_changes"]
    assert [(change["kind"], change["cases"]) for change in changes] == [
        ("ground_truth", ["b", "c"]),
        ("outputs", ["b", "c"]),
    ]
    assert "but the eval itself changed" in done.text and "2 outputs changed" in done.text
    for text in (done.text, *((project.root / name).read_text() for name in ("r.xml", "r.md"))):
        assert "the ground truth of 2 cases changed" in text


def test_a_regression_does_not_replace_its_own_baseline(project):
    project.write(
        "math_suite.py",
        PROJECT.replace("scorers=[Threshold(scorers.exact_match(), min=0.9)]", "gates=[scorers.exact_match()]"),
    )
    baseline, flags = project.root / "b.json", ["--headless", "--json", "b.json", "--baseline", "./b.json"]
    project.command(*flags[:3])
    first = baseline.read_text()
    assert project.command(*flags, "--fail-on-regression").code == 0 and baseline.read_text() != first

    kept = baseline.read_text()
    project.edit("math_suite.py", 'ANSWERS = {"a": "1"', 'ANSWERS = {"a": "0"')
    for _ in range(2):
        done = project.command(*flags, "--fail-on-regression")
        assert "newly misses" in done.text and "left as it is" in done.text and baseline.read_text() == kept

    project.edit("math_suite.py", "ANSWERS = ", "ANSWERS == ")
    assert "did not load" in project.command(*flags).text and baseline.read_text() == kept
