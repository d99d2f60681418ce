import signal
import sqlite3
import sys

import psutil
import pytest

from evaltui.store.database import Database
from tests.support import stand_in
from tests.support.project import Project, wait_until
from tests.support.reruns import target_calls

SUITE = """
import time
from evaltui import Judge, Prompt, Suite, checks, create_scorer

def answer(text):
    time.sleep(0.006)
    return text

graded = create_scorer("graded", judge=Judge("openai/m", "Grade.", retries=0)).generate_score(
    Prompt(create_prompt=lambda ctx: ctx.run.output_text)
)
suite = Suite("ten", [{"id": f"q{n}", "input": f"q{n}"} for n in range(10)], answer, gates=[graded], concurrency=1)
"""
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="sends signals")


@pytest.fixture
def project(tmp_path, server):
    project = Project(tmp_path, server.environment)
    project.write("ten_suite.py", SUITE)
    return project


def all_gone(processes):
    def gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(gone, processes))


@posix_only
@pytest.mark.parametrize(("name", "code"), [("SIGINT", 130), ("SIGTERM", 130), ("SIGKILL", -9)])
def test_resume_does_only_what_a_signal_left_undone(project, server, name, code):
    server.queue(*[{"score": 1}] * 5, stand_in.stall())
    with project.start("--headless", "--json", "out.json") as process:
        server.wait_for_requests(6)
        workers = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(getattr(signal, name))
        assert process.wait() == code
    assert workers
    wait_until(lambda: all_gone(workers))
    assert (project.root / "out.json").exists() == (code == 130)
    assert "INTERRUPTED" in project.command("show").stdout
    finished = project.run("--resume")
    assert (finished.code, target_calls(finished), finished.suite["judge_calls"]["graded"]) == (
        0,
        4,
        {"live": 5, "cached": 5},
    )


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere this takes a thread, which C code can stop")
def test_a_stuck_worker_and_its_children_end_with_the_parent_and_the_fork_server(project):
    stuck = "import subprocess, re; subprocess.Popen(['sleep', '99']); open('stuck', 'w'); "
    stuck += "re.match('(a+)+$', 'a' * 99 + 'b')"
    project.edit("ten_suite.py", "time.sleep(0.006)", stuck)
    with project.start("--headless") as process:
        wait_until((project.root / "stuck").exists)
        workers = psutil.Process(process.pid).children(recursive=True)
        workers[0].suspend()
        process.kill()
        process.wait()  # the server may be the worker itself, and then it must outlast the parent
        workers[0].kill()
    wait_until(lambda: all_gone(workers))


def test_resume_retries_only_the_errors(project, server):
    project.edit(
        "ten_suite.py",
        "return text",
        "return text if text != 'q3' else __import__('httpx').post(URL).raise_for_status().text",
    )
    project.edit("ten_suite.py", "def answer", f"URL = '{server.url}/chat/completions'\ndef answer")
    server.queue(*[{"score": 1}] * 3, stand_in.error(500), stand_in.error(500))
    assert project.run().suite["summary"]["errors"] == 2
    finished = project.run("--resume")
    assert (finished.code, target_calls(finished), finished.suite["judge_calls"]["graded"]) == (
        0,
        1,
        {"live": 2, "cached": 8},
    )


def test_a_plain_run_always_calls_the_target_and_resume_notices_an_edit(project):
    assert [target_calls(project.run(*flags)) for flags in ((), (), ("-k", "q1"), ("--resume",))] == [10, 10, 1, 0]
    project.edit("ten_suite.py", "return text", "return text.upper()")
    finished = project.run("--resume")
    assert target_calls(finished) == 10
    assert "ten_suite.py:4 changed" in finished.stdout


def test_rescore_never_calls_the_target(project):
    assert project.run("--rescore").code == 3
    project.run()
    project.edit("ten_suite.py", "return text", "return 1 / 0")
    project.edit("ten_suite.py", "gates=[graded]", "gates=[graded, checks.includes('q')]")
    finished = project.run("--rescore")
    assert (finished.code, target_calls(finished), len(finished.suite["gate_results"])) == (0, 0, 2)
    assert project.run("--resume").code == 3


def test_processes_share_a_new_store(project):
    processes = [project.start("--headless") for _ in range(3)]
    outputs = [process.communicate()[0] for process in processes]
    assert [process.returncode for process in processes] == [0, 0, 0]
    assert "warning" not in "".join(outputs)
    assert project.command("runs").stdout.count("passed") == 3


def test_runs_show_and_clean(project):
    project.write("pyproject.toml", "[tool.evaltui]\nkeep_runs = 2")
    first = project.run()
    project.run("-k", "q1")
    assert first.stdout == project.command("show", "1").stdout == project.command("show", "1", "--headless").stdout
    assert "Grade." in project.command("show", "1", "-k", "q7", "--full").stdout
    project.run()
    assert [line.split()[0] for line in project.command("runs").stdout.splitlines()] == ["run", "3", "2"]
    assert "no run 1" in project.command("show", "1").stderr
    project.command("clean", "--history")
    assert "No runs" in project.command("runs").stdout
    assert project.run().suite["judge_calls"]["graded"]["live"] == 0
    project.command("clean")
    assert [path.name for path in (project.root / ".evaltui").iterdir()] == [".gitignore"]


@pytest.mark.parametrize("name", ["history.db", "outputs.db", "judgements.db"])
def test_a_damaged_store_is_named_and_left_alone(project, name):
    path = project.write(f".evaltui/{name}", "not a database " * 500)
    finished = project.run()
    assert finished.code == 0
    assert f".evaltui/{name} is damaged" in finished.stdout
    assert path.read_text() == "not a database " * 500


def test_a_store_that_cannot_be_made_changes_no_verdict(project):
    project.write(".evaltui", "a file is in the way")
    finished = project.run()
    assert finished.code == 0
    assert "cannot be written" in finished.stdout


def test_a_full_disk_warns_once_and_keeps_what_was_saved(tmp_path):
    warnings = []
    database = Database(str(tmp_path), "x.db", ["CREATE TABLE t (n)"], warnings.append)
    database.execute("INSERT INTO t VALUES (1)")
    database.execute("PRAGMA max_page_count = 2")
    for _ in range(2):
        database.write(("INSERT INTO t VALUES (?)", [(b"x" * 100_000,)]))
    assert database.read("SELECT n FROM t") == [(1,)]
    assert len(warnings) == 1
    assert "disk is full" in warnings[0]


def test_migrations_run_once_and_a_newer_store_is_not_touched(tmp_path):
    steps, warnings = ["CREATE TABLE t (n); INSERT INTO t VALUES (1)", "UPDATE t SET n = n + 1"], []
    for count in (1, 2, 2, 1):
        database = Database(str(tmp_path), "x.db", steps[:count], warnings.append)
        database.execute("UPDATE t SET n = n * 10")
        database.close()
    assert sqlite3.connect(database.path).execute("SELECT n FROM t").fetchall() == [(1100,)]
    assert "newer evaltui" in warnings[0]


def test_killing_one_of_two_processes_loses_no_saved_judgement(project, server):
    server.queue(*[{"score": 1}] * 5, stand_in.stall())
    with project.start("--headless") as first:
        server.wait_for_requests(6)
        assert project.run().suite["judge_calls"]["graded"] == {"live": 5, "cached": 5}
        first.kill()
    finished = project.run()
    assert (finished.suite["judge_calls"]["graded"], "warning" in finished.text) == ({"live": 0, "cached": 10}, False)


def test_what_a_watch_paid_for_serves_a_headless_run(project):
    with project.watch() as watching:
        watched = watching.next()
    finished = project.run()
    assert finished.report["verdict"] == watched.report["verdict"] == "passed"
    assert "0 live, 10 cached" in finished.stdout
