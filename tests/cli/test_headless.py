import json
import sys

import pytest

from tests.support import stand_in
from tests.support.project import Project
from tests.support.stand_in import KEY

SUITE = """
from evaltui import Suite, Threshold, checks

def answer(text):
    return "hello " + text

suite = Suite(
    name="greeting",
    data=[{"id": name, "input": name} for name in ("ann", "bob", "cy")],
    target=answer,
    gates=[checks.includes("hello")],
    scorers=[Threshold(checks.includes("n"), min=0.3)],
)
"""
JUDGED = """
from evaltui import Judge, Prompt, Suite, create_scorer

judge = Judge("openai/m", "Grade.")
ask = Prompt(create_prompt=lambda ctx: ctx.run.output_text)
explain = Prompt(create_prompt=lambda ctx: "why " + ctx.run.output_text)
graded = create_scorer("graded", judge=judge).generate_score(ask).generate_reason(explain)
suite = Suite(data=[{"input": f"q{n}"} for n in range(10)], target=str, gates=[graded])
"""


@pytest.fixture
def greeting(project):
    project.write("greeting_suite.py", SUITE)
    return project


@pytest.fixture
def judged(tmp_path, server):
    project = Project(tmp_path, server.environment)
    project.write("judged_suite.py", JUDGED)
    return project


def test_the_report_keeps_the_public_shape(greeting):
    finished = greeting.run()
    assert (finished.code, finished.stdout.splitlines()[-1].split()[0]) == (0, "PASSED")
    assert finished.report | {"schema": 1, "verdict": "passed", "complete": True, "exit_code": 0} == finished.report
    suite, item = finished.suite, finished.suite["items"][0]
    assert (suite["name"], suite["path"], suite["error"]) == ("greeting", "greeting_suite.py", None)
    assert suite["gate_results"] == [{"id": "includes(hello)", "passed": True, "score": 1.0}]
    assert suite["threshold_results"][0]["threshold"] == {"min": 0.3}
    assert suite["judge_calls"]["includes(hello)"] == {"live": 0, "cached": 0}
    assert (
        item | {"id": "ann", "trial": 0, "input": "ann", "output": "hello ann", "reused": False, "error": None} == item
    )
    result = item["results"]["includes(hello)"]
    assert {"score", "reason", "error", "not_scorable", "steps"} <= set(result)
    assert {"name", "kind", "result", "prompt", "reply", "judge_calls", "duration_ms"} <= set(result["steps"][0])


@pytest.mark.parametrize(
    ("old", "new", "flags", "verdict", "code"),
    [
        ("min=0.3", "min=0.9", (), "scored", 0),
        ("min=0.3", "min=0.9", ("--strict",), "scored", 1),
        ('"hello " + text', "text", (), "failed", 1),
        ('"hello " + text', '"hello " + {"ann": "n", "bob": "n"}[text]', (), None, 3),
        ('"hello " + text', '"hello " + {"ann": "n", "bob": "n"}[text]', ("--max-errors", "1"), "passed", 0),
        ("def answer", "def def", (), None, 2),
        ("def answer", "raise SystemExit(0)\ndef answer", (), None, 2),
        ("def answer", "import os; os._exit(0)\ndef answer", (), None, 2),
        ("suite = Suite(", "dict(", (), None, 2),
        ('("ann", "bob", "cy")', "()", (), None, 2),
        ("ann", "ann", ("-k", "nobody"), None, 2),
    ],
)
def test_exit_codes(greeting, old, new, flags, verdict, code):
    greeting.edit("greeting_suite.py", old, new)
    finished = greeting.run(*flags)
    assert (finished.code, finished.report["exit_code"], finished.report["verdict"]) == (code, code, verdict)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["greting_suite.py"], 'nothing ran. Did you mean "greeting_suite.py"?'),
        (["empty"], "no *_suite.py file in empty, so nothing ran"),
        (["--shard", "3/2"], "I from 1 to N"),
        (["--concurrency", "99999"], "from 1 to 1,024"),
        (["--baseline", "gone.json"], "gone.json"),
        (["--fail-on-regression"], "needs --baseline"),
    ],
)
def test_bad_usage(greeting, arguments, message):
    (greeting.root / "empty").mkdir()
    finished = greeting.run(*arguments)
    assert finished.code == 2
    assert message in finished.stderr


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("import os; os._exit(0)", "exited with code 0"),
        pytest.param(
            "import ctypes; ctypes.string_at(0)",
            "SIGSEGV",
            marks=pytest.mark.skipif(sys.platform == "win32", reason="signals"),
        ),
        ("import threading; threading.Event().wait()", "no result within 0.3 s"),
        ("import re; re.match('(a+)+$', 'a' * 99 + 'b')", "held the interpreter"),
    ],
)
def test_a_target_that_hangs_or_kills_its_process_is_an_error(greeting, body, message):
    greeting.edit("greeting_suite.py", 'return "hello " + text', body)
    greeting.write("other_suite.py", SUITE.replace('"greeting"', '"other"'))
    finished = greeting.run("--timeout", "0.3")
    assert (finished.code, [suite["verdict"] for suite in finished.report["suites"]]) == (3, [None, "passed"])
    assert message in finished.stdout


def test_errors_point_at_the_users_line(greeting):
    greeting.edit("greeting_suite.py", "min=0.3", "min=70")
    finished = greeting.run()
    assert "greeting_suite.py:11" in finished.stdout
    assert 'Threshold(checks.includes("n"), min=70)' in finished.stdout


def test_what_user_code_prints_goes_to_its_items_trace(greeting):
    noise = (
        "import logging, os; print('::error::', text); logging.warning('careful'); os.write(1, b'PASSED\\n'); return"
    )
    greeting.edit("greeting_suite.py", "return", noise)
    finished = greeting.run()
    assert finished.suite["items"][1]["logs"] == "::error:: bob\nWARNING:root:careful\n"
    assert "::error::" not in finished.text


def test_two_folders_each_have_their_own_agent_module(project):
    for name in ("one", "two"):
        project.write(f"{name}/agent.py", f"def answer(text): return 'hello n {name}'")
        project.write(
            f"{name}/x_suite.py",
            SUITE.replace("greeting", name).replace("suite =", "from agent import answer\nsuite ="),
        )
    assert [suite["items"][0]["output"] for suite in project.run().report["suites"]] == ["hello n one", "hello n two"]


def test_suites_in_a_list_each_get_a_fresh_process(project):
    project.write(
        "many_suite.py",
        """
        from evaltui import Suite, checks
        calls = []
        def count(text):
            calls.append(text)
            return len(calls)
        suites = [Suite(name, [{"input": "a"}], count, [checks.equals("1")]) for name in ("z", "y", "x")]
        """,
    )
    assert [(suite["name"], suite["verdict"]) for suite in project.run().report["suites"]] == [
        (n, "passed") for n in "zyx"
    ]


def test_two_suites_of_one_name_are_an_error(greeting):
    greeting.write("twin_suite.py", SUITE)
    finished = greeting.run()
    assert (finished.code, finished.report["verdict"]) == (2, None)
    assert "the other is in greeting_suite.py" in finished.stdout


def test_a_suite_in_a_package_can_import_relatively(project):
    project.write("evals/__init__.py", "")
    project.write("evals/agent.py", "def answer(text): return 'hello n'")
    project.write("evals/x_suite.py", SUITE.replace("suite =", "from .agent import answer\nsuite ="))
    assert project.run().code == 0


def test_objects_made_at_import_stay_on_their_thread_with_concurrency_one(greeting):
    greeting.edit("greeting_suite.py", "def answer", "import sqlite3\ndb = sqlite3.connect(':memory:')\ndef answer")
    greeting.edit("greeting_suite.py", "+ text", "+ db.execute('select ?', [text]).fetchone()[0]")
    assert greeting.run("--concurrency", "1").code == 0


def test_the_users_open_files_and_exit_handlers_are_finished(greeting):
    setup = "import atexit\nlog = open('log.txt', 'w')\natexit.register(log.write, 'end')\n"
    greeting.edit("greeting_suite.py", "def answer(text):", setup + "def answer(text):\n    log.write('x')")
    greeting.run()
    assert (greeting.root / "log.txt").read_text() == "xxxend"


def test_a_filter_selects_by_suite_id_or_input_and_is_recorded(greeting):
    finished = greeting.run("-k", "ANN")
    assert ([item["id"] for item in finished.suite["items"]], finished.report["run"]["selection"]) == (
        ["ann"],
        {"filter": "ANN"},
    )


def test_flags_beat_the_project_file(greeting):
    greeting.write("pyproject.toml", "\ufeff[tool.evaltui]\nrepeat = 2\nmax-errors = 1")
    assert [greeting.run(*flags).suite["summary"]["total_items"] for flags in ((), ("--repeat", "3"))] == [6, 9]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("concurency = 2", 'Did you mean "concurrency"'),
        ('timeout = "9"', "timeout"),
        ("shard = 1", "flag only"),
        ("a =", "line 2"),
    ],
)
def test_a_mistake_in_the_project_file_is_named(greeting, line, message):
    greeting.write("pyproject.toml", f"[tool.evaltui]\n{line}\n")
    finished = greeting.run()
    assert finished.code == 2
    assert message in finished.stderr


def test_dotenv_fills_in_and_never_overrides(greeting):
    greeting.edit("greeting_suite.py", "+ text", "+ __import__('os').path.expandvars('$FIRST $SECOND')")
    (greeting.root / ".env").write_bytes(b"\xef\xbb\xbfFIRST=one\r\nexport SECOND=file\r\n")
    greeting.environment["SECOND"] = "environment"
    assert greeting.run().suite["items"][0]["output"] == "hello one environment"


def test_a_dry_run_prints_the_plan_and_calls_nothing(judged, server):
    finished = judged.run("--dry-run")
    assert (finished.code, server.requests, finished.report) == (0, [], None)
    assert "up to 20 judge calls before retries" in finished.stdout


def test_the_cap_on_judge_calls_holds_across_suites(judged, server):
    judged.write("second_suite.py", JUDGED.replace('f"q', 'f"r'))
    finished = judged.run("--max-judge-calls", "25")
    assert (finished.code, finished.report["verdict"], len(server.requests)) == (3, None, 25)


def test_the_judge_flag_replaces_the_model(judged, server):
    assert judged.run("--judge", "anthropic/other").code == 0
    assert {(request.protocol, request.model) for request in server.requests} == {("anthropic", "other")}


def test_no_cache_asks_again(judged, server):
    calls = [judged.run(*flags).suite["judge_calls"]["graded"] for flags in ((), (), ("--no-cache",))]
    assert calls == [{"live": 20, "cached": 0}, {"live": 0, "cached": 20}, {"live": 20, "cached": 0}]


def test_a_key_appears_nowhere_even_when_everyone_repeats_it(judged, server):
    server.answer = lambda request: (
        stand_in.echo_key() if "q9" in request.prompt else {"score": 1} if request.schema else KEY
    )
    leak = "import os\ndef leak(text):\n    print(os.environ)\n    return text + os.environ['OPENAI_API_KEY']\nsuite ="
    judged.edit("judged_suite.py", "suite =", leak)
    judged.edit("judged_suite.py", "target=str", "target=leak")
    judged.write("broken_suite.py", f'judge = Judge(api_key="{KEY}x"')
    finished = judged.run("--junit", "out.xml", "--markdown", "out.md")
    shown = judged.command("show", "-k", "q", "--full").text
    assert "[redacted]" in shown
    files = [*judged.root.glob(".evaltui/*"), *judged.root.glob("out.*")]
    for text in (finished.text, shown, json.dumps(finished.report), *(path.read_text("latin-1") for path in files)):
        assert KEY not in text


def test_shards_merge_into_the_unsplit_result(project):
    project.write("x_suite.py", SUITE.replace('("ann", "bob", "cy")', '["n"] + [f"x{n}" for n in range(6)]'))
    whole = project.run("--repeat", "2")
    codes = [project.command("--shard", f"{n}/9", "--repeat", "2", "--json", f"{n}.json").code for n in range(1, 10)]
    assert (codes, whole.report["verdict"]) == ([0] * 9, "scored")
    shards = [f"{n}.json" for n in range(1, 10)]
    assert project.command("merge", *shards, "--strict", "--json", "all.json").code == 1
    merged = json.loads((project.root / "all.json").read_text())["suites"][0]
    for field in ("verdict", "scores", "gate_results", "threshold_results", "summary", "estimates"):
        assert merged[field] == whole.suite[field]
    assert [item["id"] for item in merged["items"]] == [item["id"] for item in whole.suite["items"]]
    assert [project.command("merge", *files).code for files in (shards[1:], shards + shards[:1])] == [2, 2]


def test_a_baseline_pairs_items_by_id(greeting):
    greeting.command("--json", "base.json")
    greeting.edit("greeting_suite.py", '("ann", "bob", "cy")', '("cy", "dan", "bob", "ann")')
    assert greeting.run("--baseline", "base.json", "--fail-on-regression").code == 0
    greeting.edit("greeting_suite.py", '"hello " + text', '"hello " * (text != "bob") + text')
    compared = greeting.run("--baseline", "base.json").report["comparison"]["suites"][0]
    assert ([(item["id"], item["direction"]) for item in compared["items"]], compared["new_items"]) == (
        [("bob", "worse")],
        ["dan"],
    )
    assert [greeting.command("compare", "1", run, "--fail-on-regression").code for run in ("2", "last:greeting")] == [
        0,
        1,
    ]


def test_the_headless_parent_imports_no_heavy_library(greeting):
    greeting.environment["PYTHONPROFILEIMPORTTIME"] = "1"
    imported = {line.rpartition("|")[2].strip() for line in greeting.run().stderr.splitlines()}
    assert "msgspec" in imported
    assert not imported & {"textual", "rich", "pydantic", "httpx", "asyncio", "watchfiles"}


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_completion_knows_flags_and_commands(project, shell):
    script = project.command("completion", shell).stdout
    assert "--max-judge-calls" in script
    assert "merge" in script
