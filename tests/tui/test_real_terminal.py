"""The real command in a pseudo-terminal."""

import signal
import sys

import psutil
import pytest

from tests.support.project import COMMAND, wait_until

pytest.importorskip("termios")
from tests.support.terminal import Terminal

SUITE = """
from evaltui import Suite, checks

suite = Suite(data=[{"id": "greeting", "input": "hi"}], target=lambda text: "hello", gates=[checks.includes("hello")])
"""
PASSED = "PASSED +every gate and threshold held"


def dashboard(project, *arguments):
    return Terminal([*COMMAND, *arguments], project.root, project.environment)


def gone(processes):
    return wait_until(lambda: not any(each.is_running() and each.status() != "zombie" for each in processes))


def test_a_save_changes_the_verdict_and_a_broken_suite_recovers(project):
    project.environment["VISUAL"] = f'"{sys.executable}" -c "import sys; print(\'editing\', sys.argv[1])"'
    project.write("hello_suite.py", SUITE)
    with dashboard(project) as terminal:
        terminal.expect(PASSED)
        terminal.forget()
        project.edit("hello_suite.py", ': "hello"', ': "\\x1b]0;owned\\x07 bye"')
        terminal.expect("FAILED +gate includes.* missed on 1 of 1 .*hello_suite.py changed")
        terminal.expect("owned")
        terminal.forget()
        project.write("hello_suite.py", "def (")
        terminal.expect("SyntaxError")
        terminal.expect("STALE")
        terminal.forget()
        project.write("hello_suite.py", SUITE)
        terminal.expect(PASSED)
        terminal.type("e")
        terminal.expect(r"(?s)editing \+3.*q quit")
        terminal.type("q")
        assert terminal.wait() == 0 and terminal.restored and b"\x1b]0;owned" not in terminal.raw


def test_an_empty_folder_says_so_and_runs_the_first_suite_that_is_saved(project):
    with dashboard(project) as terminal:
        terminal.expect("There is no file named")
        project.write("hello_suite.py", SUITE)
        terminal.expect(PASSED)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_during_a_run_leaves_the_terminal_restored_and_no_worker(project, number):
    project.write("slow_suite.py", SUITE.replace('"hello",', '__import__("time").sleep(100),'))
    with dashboard(project) as terminal:
        terminal.expect("target…")
        workers = psutil.Process(terminal.process.pid).children(recursive=True)
        if number == signal.SIGHUP:
            terminal.hang_up()
        terminal.process.send_signal(number)
        code = terminal.process.wait(30) if number == signal.SIGHUP else terminal.wait()
        assert code == 128 + number and (number == signal.SIGHUP or terminal.restored)
        assert workers and gone(workers)


def test_a_watch_that_dies_ends_the_dashboard_with_its_error(project):
    program = """
from evaltui.core.settings import Settings
from evaltui.session.launch import worker_environment
from evaltui.tui.launch import run_dashboard
from evaltui.watch.watch import Watch

watch = Watch(Settings(), worker_environment())
watch.cancel = lambda: watch.session.post(lambda: 1 / 0)
run_dashboard(watch)
"""
    with Terminal([sys.executable, "-c", program], project.root, project.environment) as terminal:
        terminal.expect("evaltui init")
        terminal.type("x")
        assert terminal.wait() == 1 and terminal.restored and b"ZeroDivisionError" in terminal.raw


def test_show_opens_a_report_and_runs_no_user_code(project):
    project.write("hello_suite.py", SUITE)
    project.run()
    project.write("hello_suite.py", "open('ran', 'w')")
    with dashboard(project, "show", str(project.outside / "report.json")) as terminal:
        terminal.expect(f"(?s){PASSED}.*report.json read-only")
        terminal.type("raq")
        assert terminal.wait() == 0 and terminal.restored and not (project.root / "ran").exists()
