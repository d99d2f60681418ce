import json
import signal
import subprocess
import sys
from xml.etree import ElementTree

import psutil
import pytest

from tests.support.project import Finished, Project, wait_until
from tests.support.stand_in import StandIn

PYTEST = [sys.executable, "-m", "pytest", "-p", "evaltui", "-p", "no:cacheprovider"]
HEADER = """\
import os, time
from evaltui import Suite, Threshold, checks, scorers

def make(name, target=str.upper, **roles):
    return Suite(name, [{"id": "a", "input": name}], target, **roles or {"gates": [checks.includes(name)]})

def judged(name):
    return make(name, gates=[scorers.judge("Is loud.", model="openai/any")])

"""
SCORED = 'low = make("low", scorers=[Threshold(checks.includes("no"), min=0.5)])'
YES = {"reason": "It is.", "verdict": "yes"}


class PytestProject(Project):
    def __init__(self, root):
        super().__init__(root, {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
        self.write("pyproject.toml", "")

    def suites(self, name, *lines):
        self.write(name, HEADER + "\n".join(lines) + "\n")

    def pytest(self, *arguments):
        """`report` maps each test's name to why it failed, or to None."""
        junit = self.outside / "junit.xml"
        junit.unlink(missing_ok=True)
        command = [*PYTEST, f"--junitxml={junit}", *arguments]
        done = subprocess.run(command, cwd=self.root, env=self.environment, capture_output=True, text=True, timeout=120)
        cases = ElementTree.parse(junit).iter("testcase") if junit.exists() else ()
        report = {f"{case.get('classname')}.{case.get('name')}": case.findtext("failure") for case in cases}
        return Finished(done.returncode, done.stdout, done.stderr, report)


@pytest.fixture
def project(tmp_path):
    return PytestProject(tmp_path)


def test_off_it_collects_and_imports_nothing(project):
    project.suites("a_suite.py", 'suite = make("one")')
    project.write(
        "test_imports.py",
        """
        import sys
        def test_it():
            assert {name for name in sys.modules if "evaltui" in name} == {"evaltui", "evaltui.pytest_plugin"}
        """,
    )

    assert project.pytest().report == {"test_imports.test_it": None}


@pytest.mark.parametrize("options", [[], ["-p", "xdist", "-n", "2"]], ids=["alone", "xdist"])
def test_each_suite_is_a_test_with_its_reasons(project, options):
    project.suites(
        "a_suite.py",
        'keyless = judged("keyless")',
        'good = make("good", lambda text: print("called", file=open("calls", "a")) or text)',
        'bad = make("bad", lambda text: "nothing")',
        'errs = make("errs", lambda text: 1 / 0)',
        'exits = make("exits", lambda text: os._exit(0))',
        'tracked = make("tracked", scorers=[checks.includes("no")])',
        SCORED,
    )
    project.suites("b_suite.py", 'twin = make("good")')
    project.suites("c_suite.py", "undefined")

    run = project.pytest("--evaltui", *options)

    assert run.code == 1
    failures = {name: text for name, text in run.report.items() if text}
    assert run.report.keys() - failures == {"a_suite.good", "a_suite.tracked", "a_suite.low"}
    assert len(failures) == 6
    assert "OPENAI_API_KEY" in failures["a_suite.keyless"]
    assert "gate includes(bad) missed" in failures["a_suite.bad"] and "nothing" in failures["a_suite.bad"]
    assert "incomplete" in failures["a_suite.errs"] and "ZeroDivisionError" in failures["a_suite.errs"]
    assert "exited with code 0" in failures["a_suite.exits"]
    assert 'two suites are named "good"; the other is in a_suite.py' in failures["b_suite.good"]
    assert "c_suite.py:10" in failures["c_suite.did_not_load"] and "NameError" in failures["c_suite.did_not_load"]
    assert "ScoredWarning: low is scored" in run.stdout
    assert (project.root / "calls").read_text() == "called\n"


def test_strict_fails_a_scored_suite_and_x_stops_there(project):
    project.suites("a_suite.py", SCORED, 'later = make("later", lambda text: open("called", "w") and text)')

    run = project.pytest("--evaltui-strict", "-x")

    assert list(run.report) == ["a_suite.low"]
    assert "low: scored" in run.report["a_suite.low"]
    assert not (project.root / "called").exists()


def test_a_named_file_is_never_imported_by_pytest_and_tests_can_be_selected(project):
    guard = 'import sys; assert "_pytest" not in sys.modules'
    project.suites("a_suite.py", guard, 'suites = [make(name) for name in ("one", "two [fast]", "three")]')
    project.suites("b_suite.py", guard, 'suites = [make(name) for name in ("four", "five")]')

    run = project.pytest("--evaltui", "--doctest-modules", "a_suite.py::two [fast]", "b_suite.py", "-k", "not five")

    assert (run.code, run.report) == (0, {"a_suite.two [fast]": None, "b_suite.four": None}), run.text


def test_a_node_id_in_a_broken_file_shows_the_cause(project):
    project.suites("a_suite.py", "undefined")

    run = project.pytest("--evaltui", "a_suite.py::one")

    assert run.code != 0 and "a_suite.py:10" in run.text


def test_collecting_calls_nothing_and_leaves_test_modules_to_pytest(project):
    project.write("pytest.ini", "[pytest]\nevaltui = true\n")
    project.suites("a_suite.py", 'suite = make("one", lambda text: open("called", "w"))')
    project.suites("test_both_suite.py", 'suite = make("two")', "def test_it(): pass")
    project.write("test_plain_suite.py", "import evaltui\ndef test_it(): pass\n")

    run = project.pytest("--collect-only", "-q")

    tests = {line for line in run.stdout.splitlines() if "::" in line}
    both = {"test_both_suite.py::test_it", "test_both_suite.py::two"}
    assert tests == {"a_suite.py::one", "test_plain_suite.py::test_it", *both}
    assert not (project.root / "called").exists()
    assert "No runs yet" in project.command("runs").stdout


def test_settings_dotenv_and_the_judge_cache_are_those_of_the_command_line(project):
    settings = '[tool.evaltui]\npaths = ["evals"]\nrepeat = 2\njudge = "openai/other"\n'
    project.write("pyproject.toml", f'[tool.pytest.ini_options]\ntestpaths = ["tests"]\n{settings}')
    project.suites("evals/a_suite.py", 'suites = [judged("one"), judged("two")]')
    project.suites("tests/unlisted_suite.py", "undefined")
    project.write("tests/test_wander.py", "import os\ndef test_it(): os.chdir('..')\n")
    with StandIn(YES) as server:
        project.write(".env", "".join(f"{name}={value}\n" for name, value in server.environment.items()))
        run = project.pytest("--evaltui")
        recorded = project.command("show", "--headless")
        headless = project.run()

    assert run.report == dict.fromkeys(["tests.test_wander.test_it", "evals.a_suite.one", "evals.a_suite.two"])
    assert [request.model for request in server.requests] == ["other"] * 4
    assert list(headless.suite["judge_calls"].values()) == [{"live": 0, "cached": 2}]
    assert "2 suites" in recorded.stdout


@pytest.mark.parametrize("options", [[], ["-p", "xdist", "-n", "2"]], ids=["alone", "xdist"])
def test_the_cap_on_judge_calls_holds_over_all_tests(project, options):
    project.write("pyproject.toml", "[tool.evaltui]\nmax_judge_calls = 2\n")
    project.suites("a_suite.py", 'suites = [judged(name) for name in "abcd"]')
    with StandIn(YES) as server:
        project.environment |= server.environment
        run = project.pytest("--evaltui", *options)

    assert len(server.requests) == 2
    assert sum("incomplete" in text for text in run.report.values() if text) == 2


def test_a_model_call_of_a_files_load_is_paid_once_in_each_run(project):
    asks = "import httpx, os\nhttpx.post(os.environ['OPENAI_BASE_URL'] + '/chat/completions', json=BODY)\n"
    body = "BODY = {'model': 'm', 'messages': [{'role': 'user', 'content': 'hi'}]}\n"
    suite = "from evaltui import *\ns = Suite(data=[{'input': 'a'}], target=str, gates=[checks.includes('a')])"
    project.write("loads_suite.py", body + asks + suite)
    with StandIn(YES) as server:
        project.environment |= server.environment
        for runs in (1, 2):
            assert project.pytest("--evaltui").code == 0
            assert len(server.requests) == runs


def test_a_regression_fails_when_the_settings_say_so(project):
    source = 'suite = Suite("one", [{{"input": n}} for n in range(20)], lambda n: "{}", scorers=[checks.equals("yes")])'
    project.suites("a_suite.py", source.format("yes"))
    project.write("main.json", json.dumps(project.run().report))
    project.write("pyproject.toml", '[tool.evaltui]\nbaseline = "main.json"\nfail_on_regression = true\n')
    project.suites("a_suite.py", source.format("no"))

    assert "regressed by 1" in project.pytest("--evaltui").report["a_suite.one"]


@pytest.mark.parametrize(
    ("settings", "problem"),
    [("", "there is no *_suite.py file"), ("[tool.evaltui]\nrepeet = 2", 'no setting "repeet"')],
)
def test_a_wrong_setting_or_no_suite_is_a_usage_error(project, settings, problem):
    project.write("pyproject.toml", settings)
    project.write("test_plain.py", "def test_it(): pass\n")

    run = project.pytest("--evaltui")

    assert run.code == pytest.ExitCode.USAGE_ERROR and problem in run.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT to one process")
def test_ctrl_c_leaves_no_process_behind(project):
    project.suites("a_suite.py", 'suite = make("slow", lambda text: open("began", "w") and time.sleep(600))')
    # A shell starts a background job with SIGINT ignored, and children inherit that.
    project.write("conftest.py", "import signal\nsignal.signal(signal.SIGINT, signal.default_int_handler)")
    with subprocess.Popen([*PYTEST, "--evaltui"], cwd=project.root, env=project.environment) as process:
        try:
            wait_until((project.root / "began").exists)
            workers = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == pytest.ExitCode.INTERRUPTED
        finally:
            process.kill()

    assert workers
    wait_until(lambda: not any(map(is_alive, workers)))
    assert "interrupted" in project.command("runs").stdout


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
