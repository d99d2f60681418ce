"""What coding agents and scripts rely on: commands to paste, JSON, `--baseline last`, and a dry run with no key."""

import json
import shlex
import subprocess
import sys

import pytest

from tests.support.model_server import ModelServer, Say
from tests.support.project import Project

SUITE = """
from evaltui import Case, Suite, Threshold, checks, create_scorer

ANSWER = "good"
rated = create_scorer(id="rated").generate_score(lambda ctx: 1 if "good" in ctx.run.output_text else 0.6)
cases = [Case(str(n), id=f"q{n}") for n in range(12)]
suite = Suite(data=cases, target=lambda text: ANSWER, scorers=[Threshold(rated, min=0.5)])
"""
FAILING = """
from evaltui import Case, Suite, checks

cases = [Case("bad " + "long " * 900 + "end", id=ID), Case("fine", id=ID + "0")]
variants = {"it's": lambda text: text, "b": lambda text: "bad"}
suite = Suite(data=cases, variants=variants, ship="it's", gates=[checks.excludes("bad")])
"""


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.write("a_suite.py", SUITE)
    return project


def suggested(text):
    return shlex.split(text.split("To see why: ")[1].splitlines()[0])[1:]


@pytest.mark.parametrize("case_id", ["q1", "-x 'y' $HOME;", "two\nlines ##[error]"])
def test_the_summary_names_a_command_that_explains_that_item_of_that_run(tmp_path, case_id):
    project = Project(tmp_path)
    project.write("a_suite.py", FAILING.replace("ID", repr(case_id)))
    command = suggested(project.run().stdout)
    project.edit("a_suite.py", '"bad " + ', "")
    project.run()

    brief = project.command(*command).stdout
    assert brief.count('includes "bad"') == 1 and "[b]" not in brief
    assert "more characters" in brief and len(brief) < 2500
    assert "long " * 900 in project.command(*command, "--full").stdout
    found = json.loads(project.command(*command, "--json").stdout)["items"]
    assert (found[0]["suite"], found[0]["status"], found[0]["item"]["id"]) == ("a_suite[it's]", "failed", case_id)
    assert len(found) == (1 if case_id.isprintable() else 2)


def test_a_report_is_explained_from_its_file_and_not_from_the_run_of_its_number(project):
    project.edit("a_suite.py", "ANSWER, s", "1 / 0, s")
    project.command("--json", "my report.json")
    assert suggested(project.command("show", "my report.json").stdout) == ["show", "my report.json", "-k", "q0"]


def test_last_is_each_suites_latest_whole_run_and_a_regression_fails_again(project):
    first = project.run("--baseline", "last")
    assert first.code == 0 and "nothing is compared" in first.stdout
    project.write("b_suite.py", SUITE)
    project.run("b_suite.py")
    project.edit("a_suite.py", 'ANSWER = "good"', 'ANSWER = "poor"')
    project.run("-k", "q1")

    for _ in range(2):
        run = project.run("--baseline", "last", "--fail-on-regression")
        assert (run.code, run.report["comparison"]["regressed"]) == (1, True)
    project.run()
    assert project.run("--baseline", "last", "--fail-on-regression").code == 0
    assert project.run("--baseline", "1", "--fail-on-regression").code == 1


def test_there_is_no_pass_against_a_last_run_that_does_not_exist(project):
    run = project.run("--baseline", "last", "--fail-on-regression")
    assert run.code == 2 and "no earlier whole run" in run.stderr


def test_pytest_takes_last_from_the_settings(project):
    project.run()
    project.write("pyproject.toml", '[tool.evaltui]\nbaseline = "last"\nfail_on_regression = true\n')
    project.edit("a_suite.py", 'ANSWER = "good"', 'ANSWER = "poor"')
    for _ in range(2):
        command = [sys.executable, "-m", "pytest", "--evaltui", "a_suite.py"]
        ran = subprocess.run(command, cwd=project.root, env=project.environment, capture_output=True, text=True)
        assert ran.returncode == 1 and "rated regressed" in ran.stdout


def test_past_runs_are_compared_with_the_one_before_and_print_json(project):
    project.run()
    project.edit("a_suite.py", 'ANSWER = "good"', 'ANSWER = "poor"')
    project.command("--baseline", "last", "--json", "out.json")

    def printed(*arguments):
        return json.loads(project.command(*arguments, "--json").stdout)

    assert [(run["id"], run["verdict"]) for run in printed("runs")["runs"]] == [(2, "passed"), (1, "passed")]
    for shown in ("last", "2", "out.json"):
        assert printed("show", shown, "--baseline", "last")["comparison"]["regressed"]
        assert printed("compare", "last", shown)["regressed"]
    assert project.command("show", "1", "--baseline", "last").code == 2
    assert project.command("compare", "1", "2", "--json", "--fail-on-regression").code == 1
    assert "rated regressed" in project.command("show", "out.json").stdout
    assert printed("show", "out.json") == json.loads((project.root / "out.json").read_text())


def test_a_dry_run_needs_no_key_and_says_which_a_real_run_needs(project):
    project.edit(
        "a_suite.py", "ANSWER = ", "import os\nos.environ['SHOP_API_KEY']\nfrom evaltui import scorers\nANSWER = "
    )
    project.edit("a_suite.py", "scorers=[", "scorers=[scorers.judge('Kind', model='openai/gpt-5-mini'), ")
    planned = project.command("--dry-run")
    assert planned.code == 0 and "needs SHOP_API_KEY and OPENAI_API_KEY" in planned.stdout
    assert "up to 12 judge calls" in planned.stdout


def test_a_dry_run_sends_no_placeholder(project):
    project.edit("a_suite.py", '= "good"', "= __import__('openai').OpenAI().responses.create(model='m', input='Hi')")
    with ModelServer() as server:
        project.environment["OPENAI_BASE_URL"] = server.url + "/v1"
        assert (project.command("--dry-run").code, server.requests) == (2, [])


def test_an_uninstalled_src_layout_runs_and_is_watched_in_place_of_an_old_copy(tmp_path):
    project = Project(tmp_path, {"PYTHONPATH": str(tmp_path / "old")})
    project.write("../old/shop_bot/__init__.py", "ANSWER = 'stale'")
    project.write("pyproject.toml", '[project]\nname = "Shop-Bot"')
    project.write("src/shop_bot/__init__.py", "ANSWER = 'good'")
    project.write("evals/a_suite.py", SUITE.replace('ANSWER = "good"', "from shop_bot import ANSWER"))
    with project.watch() as watch:
        assert watch.next().suite["items"][0]["output"] == "good"
        project.edit("src/shop_bot/__init__.py", "good", "edited")
        assert watch.next().suite["items"][0]["output"] == "edited"


def test_a_module_in_src_does_not_hide_a_library(project):
    project.write("src/colorsys.py", "raise SystemExit")
    project.write("src/bot.py", "import colorsys\nANSWER = 'good'")
    project.edit("a_suite.py", 'ANSWER = "good"', "from bot import ANSWER")
    assert project.run().code == 0


def test_a_tool_whose_result_goes_straight_to_the_user_is_no_evidence_of_an_error(tmp_path):
    project = Project(tmp_path)
    project.write(
        "a_suite.py",
        """
        import httpx, os
        from evaltui import Case, Suite, checks

        def answer(text):
            tools = [{"type": "function", "function": {"name": "find"}}]
            body = {"model": "m", "messages": [{"role": "user", "content": text}], "tools": tools}
            httpx.post(os.environ["URL"] + "/v1/chat/completions", json=body)
            return "Shipped."

        suite = Suite(data=[Case("Where?")], target=answer, gates=[checks.no_tool_errors(), checks.called_tool("find")])
        """,
    )
    with ModelServer(lambda request: Say(calls=[("find", {})])) as server:
        project.environment["URL"] = server.url
        run = project.run()
    assert (run.code, run.report["verdict"]) == (3, None)
    assert "no model was sent its result" in run.stdout


def test_a_judge_is_not_told_that_a_tool_returned_if_its_result_was_not_seen(tmp_path):
    project = Project(tmp_path)
    project.write(
        "a_suite.py",
        """
        import httpx, os
        from evaltui import Case, ScriptedModel, Suite, scorers

        def answer(text):
            body = {"model": "m", "messages": [{"role": "user", "content": text}]}
            httpx.post(os.environ["URL"] + "/v1/chat/completions", json=body)
            return "Refunded."

        suite = Suite(data=[Case("Refund?")], target=answer, gates=[scorers.faithfulness(ScriptedModel(print))])
        """,
    )
    with ModelServer(lambda request: Say(calls=[("refund", {})])) as server:
        project.environment["URL"] = server.url
        run = project.run()
    assert run.code == 3 and "no tool result was seen" in run.stdout
