"""Variants through the real command, with calls counted at a server."""

import json
import subprocess
import sys
import threading
from collections import Counter
from xml.etree import ElementTree

import pytest

from tests.support.project import Project, wait_until
from tests.support.stand_in import StandIn

SUITE = """
import os
from evaltui import Agent, Suite, checks, create_scorer, grid

def answer(question, model):
    return Agent(model=f"openai/{{model}}", instructions="Answer.", base_url=os.environ["SERVER"])(question)

longer = create_scorer(id="longer").generate_score(lambda ctx: {score})
suite = Suite(
    name="desk",
    data=[{{"id": f"q{{n}}", "input": f"Question {{n}}"}} for n in range(8)],
    target=answer,
    gates=[checks.excludes("rude")],
    scorers=[longer],
    {options}
)
"""
READS = "len(ctx.run.output_text) > len(ctx.run.control.output_text)"
HIDDEN = READS.replace("ctx.run.control", "getattr(ctx.run, 'con' + 'trol')")
ALONE = "len(ctx.run.output_text) > 4"
TWO = 'variants=grid(model=["mini", "larger"])'


@pytest.fixture
def project(tmp_path):
    answers, calls = {}, Counter()

    def reply(request):
        calls.update([request.model])
        return answers.get(request.model, request.model)

    with StandIn(reply) as server:
        project = Project(tmp_path, {"SERVER": server.url})
        project.answers, project.calls = answers, calls
        project.suite = lambda options=TWO, score=READS: project.write(
            "desk_suite.py", SUITE.format(options=options, score=score)
        )
        yield project


def scores(report):
    return {suite["name"]: suite["scores"].get("longer") for suite in report["suites"]}


def test_one_leaderboard_names_the_winner_and_each_target_is_called_once(project):
    project.suite()
    run = project.run("--markdown", "out.md")

    assert run.code == 0, run.text
    assert project.calls == {"mini": 8, "larger": 8}
    assert [(suite["group"], suite["variant"]) for suite in run.report["suites"]] == [
        ("desk", "mini"),
        ("desk", "larger"),
    ]
    (board,) = run.report["leaderboards"]
    assert (board["control"], board["rows"][0]["variant"]) == ("mini", "larger")
    for text in (run.stdout, (project.root / "out.md").read_text(), project.command("show", "--headless").stdout):
        assert "larger is better than mini on longer, beyond noise." in text and "desk[" not in text


@pytest.mark.parametrize("flags", [(), ("--jobs", "1")])
def test_a_scorer_that_hides_its_use_of_the_control_gets_it_too(project, flags):
    project.suite('variants=grid(model=["larger", "mini", "largest"]), ship="mini"', HIDDEN)
    run = project.run(*flags)
    assert scores(run.report) == {"desk[mini]": 0, "desk[larger]": 1, "desk[largest]": 1}, run.text
    assert project.calls["mini"] == 8


def test_only_the_shipped_variant_fails_the_job(project):
    project.suite('variants=grid(model=["mini", "rude"])')
    assert project.run().code == 1
    project.suite('variants=grid(model=["rude", "mini"]), ship="mini"')
    run = project.run("--junit", "out.xml")
    assert (run.code, run.report["verdict"]) == (0, "passed") and "missed a gate" not in run.stdout.splitlines()[-1]
    assert ElementTree.parse(project.root / "out.xml").getroot().get("failures") == "0"
    assert project.run("--variant", "rude").code == project.run("-k", "rude").code == 1


def test_variant_selects_and_brings_the_control_only_if_it_is_read(project):
    project.suite(score=ALONE)
    assert scores(project.run("--variant", "larger").report) == {"desk[larger]": 1}
    assert project.calls == {"larger": 8}
    project.suite()
    assert scores(project.run("--variant", "larger").report) == {"desk[mini]": 0, "desk[larger]": 1}
    typo = project.run("--variant", "mini", "--variant", "lager")
    assert typo.code == 2 and "--variant lager selects nothing" in typo.stdout


def test_merged_shards_give_the_leaderboard_of_the_whole(project):
    project.suite()
    for number in (1, 2):
        shard = project.command("--headless", "--shard", f"{number}/2", "--json", f"{number}.json")
        assert "one shard" in shard.stdout
    assert project.command("merge", "1.json", "2.json", "--json", "all.json").code == 0
    test = json.loads((project.root / "all.json").read_text())["leaderboards"][0]["rows"][0]["against_control"][
        "longer"
    ]
    assert (test["cases"], test["p_value"], test["significant"]) == (8, pytest.approx(2 / 2**8), True)


def test_without_variants_the_baseline_is_the_control(project):
    project.suite(score=ALONE, options="")
    project.edit("desk_suite.py", "question, model", "question, model='mini'")
    project.command("--headless", "--json", "base.json")
    project.answers["mini"] = "a longer answer"
    project.edit("desk_suite.py", ALONE, READS)
    project.edit("desk_suite.py", 'f"Question {n}"', 'f"Question {n or None}"')

    suite = project.run("--baseline", "base.json").suite

    assert (suite["scores"], suite["summary"]["missing_evidence"]) == ({"longer": 1}, {"longer": 1})
    assert "another input" in suite["items"][0]["results"]["longer"]["not_scorable"]["reason"]


def test_only_the_shipped_variant_can_regress(project):
    project.suite(TWO + ', ship="mini"', ALONE)
    project.command("--headless", "--json", "base.json")
    project.answers["larger"] = "rude"
    assert project.run("--baseline", "base.json", "--fail-on-regression").code == 0


def test_a_rerun_of_the_control_scores_its_readers_again_for_free(project, monkeypatch):
    from evaltui.core.settings import Settings
    from evaltui.watch.watch import Watch

    project.suite()
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("SERVER", project.environment["SERVER"])
    watch = Watch(Settings(), project.environment)
    thread = threading.Thread(target=watch.serve)
    thread.start()

    def settles_at(mean):
        with watch.lock:
            suite = watch.state.suite("desk[larger]")
            return suite and watch.state.complete and suite.tallies["longer"].mean == mean

    try:
        wait_until(lambda: settles_at(1))
        project.answers["mini"] = "the longest answer of all"
        watch.rerun(["desk[mini]"])
        wait_until(lambda: settles_at(0))
    finally:
        watch.stop()
        thread.join()
    assert project.calls == {"mini": 16, "larger": 8}


def test_adding_a_variant_pays_only_for_that_one(project):
    project.suite()
    with project.watch() as watching:
        watching.next()
        project.edit("desk_suite.py", '"larger"]', '"larger", "largest"]')
        watching.until(lambda run: run.code == 0 and len(run.report["suites"]) == 3)
    assert project.calls == {"mini": 8, "larger": 8, "largest": 8}


def test_pytest_runs_the_control_once_even_if_its_test_is_not_selected(project):
    project.suite('variants=grid(model=["mini", "larger", "rude"]), ship="mini"')
    command = [sys.executable, "-m", "pytest", "--evaltui", "-k", "not mini"]
    run = subprocess.run(
        command, cwd=project.root, env=project.environment, capture_output=True, text=True, timeout=120
    )
    assert "1 passed, 1 skipped" in run.stdout and "larger is better than mini" in run.stdout, run.stdout
    assert project.calls == {"mini": 8, "larger": 8, "rude": 8}


def test_an_edit_to_a_variants_arguments_is_never_answered_from_before(project):
    project.suite('variants={"old": {"model": "mini"}, "new": {"model": NEW}}')
    project.edit("desk_suite.py", "import os", 'import os\nNEW = "larger"')
    with project.watch() as watching:
        assert scores(watching.next().report)["desk[new]"] == 1
        project.edit("desk_suite.py", 'NEW = "larger"', 'NEW = "xs"')
        watching.until(lambda run: run.code == 0 and scores(run.report)["desk[new]"] == 0)
        project.edit("desk_suite.py", '"model": "mini"', '"model": "s"')
        watching.until(lambda run: run.code == 0 and scores(run.report)["desk[new]"] == 1)
    assert project.calls == {"mini": 8, "larger": 8, "xs": 8, "s": 8}


SIZED = """
from evaltui import Suite, create_scorer

long = create_scorer(id="long").generate_score(lambda ctx: len(ctx.run.output_text) / 10)
suite = Suite(name="desk", data=[dict(input=f"Q{{n}}") for n in range(8)], scorers=[long], {target})
"""


def sized(project, *sizes):
    """Write a suite whose score is a tenth of the size, with variants if several sizes are given."""
    variants = {f"v{number}": {"size": size} for number, size in enumerate(sizes)}
    target = f"target=lambda text, size={sizes[0]}: 'x' * size" + (f", variants={variants}" if sizes[1:] else "")
    project.write("desk_suite.py", SIZED.format(target=target))


@pytest.mark.parametrize(
    ("before", "after", "code"),
    [
        ([5], [5, 2], 0),
        ([5], [2, 9], 1),
        ([5, 9], [5], 0),  # the control's own outputs
        ([5, 9], [2], 1),
        ([5, 9], [9], 0),
        ([5, 9], [7], 3),  # it may be the better variant, which has got worse
    ],
)
def test_the_control_stands_for_a_suite_that_gains_or_loses_variants(project, before, after, code):
    sized(project, *before)
    project.run()
    sized(project, *after)
    finished = project.run("--baseline", "last", "--fail-on-regression")
    assert finished.code == code, finished.text
    (compared,) = finished.report["comparison"]["suites"]
    assert {compared["before_name"], compared["name"]} == {"desk", "desk[v0]"}


def test_the_last_run_is_not_an_older_one_from_before_the_variants(project):
    for sizes in ([2], [8, 1]):
        sized(project, *sizes)
        project.run()
    sized(project, 2)
    assert project.run("--baseline", "last", "--fail-on-regression").code == 1


@pytest.mark.parametrize(("after", "failures"), [([5, 2], 0), ([2, 9], 1)])
def test_pytest_compares_the_control_with_the_suite_before_its_variants(project, after, failures):
    sized(project, 5)
    project.run()
    sized(project, *after)
    project.write("pyproject.toml", '[tool.evaltui]\nbaseline = "last"\nfail_on_regression = true\n')
    command = [sys.executable, "-m", "pytest", "--evaltui"]
    finished = subprocess.run(command, cwd=project.root, env=project.environment, capture_output=True, text=True)
    assert (finished.returncode, f"{2 - failures} passed" in finished.stdout) == (failures, True), finished.stdout
