"""No suite vanishes, and no worker runs on, whatever happens between the processes."""

import pytest

from evaltui.core.settings import Settings
from evaltui.session import worker_handle
from evaltui.session.session import Session
from evaltui.worker.protocol import RunRequest

HEAD = "import os, threading\nfrom evaltui import Suite, checks\n"


def suite(name, word, target="str"):
    return f"Suite({name}, [dict(input='hi')], {target}, [checks.includes('{word}')])\n"


def test_a_suite_whose_name_looks_like_a_key_still_runs(project):
    project.environment["SONAR_PROJECT_KEY"] = "support-bot"
    project.write("a_suite.py", HEAD + "a = " + suite("'ok'", "hi") + "b = " + suite("'support-bot'", "nope"))
    assert project.run().code == 1


@pytest.mark.parametrize(
    "second",
    [
        "b = " + suite("f'b{os.getpid()}'", "hi"),
        "if not os.path.exists('../seen'):\n    open('../seen', 'w').close()\n    b = " + suite("'b'", "hi"),
    ],
)
def test_a_file_whose_suites_differ_between_loads_is_an_error(project, second):
    project.write("a_suite.py", HEAD + "held = open(__file__)\na = " + suite("'a'", "hi") + second)
    finished = project.run()
    assert finished.code == 2
    assert "changed between two loads" in finished.stdout


def serve(project, monkeypatch, intercept):
    monkeypatch.chdir(project.root)
    session, decode = Session(Settings(), project.environment), worker_handle.decode_event
    monkeypatch.setattr(worker_handle, "decode_event", lambda line: decode(intercept(session, line)))
    session.enqueue(RunRequest(path=str(path)) for path in sorted(project.root.glob("*_suite.py")))
    try:
        session.serve(until=lambda: session.idle)
    finally:
        session.close()
    return session.state


def test_a_suite_whose_start_is_unreadable_is_an_error(project, monkeypatch):
    for name in "ab":
        project.write(f"{name}_suite.py", HEAD + "s = " + suite(f"'{name}'", "hi"))
    state = serve(project, monkeypatch, lambda _, line: b"" if b"SuiteStarted" in line and b"b_suite" in line else line)
    assert (state.verdict, state.exit_code()) == (None, 2)


def test_an_interrupt_just_after_the_fork_still_ends_the_worker(project, monkeypatch):
    project.write("a_suite.py", HEAD + "s = " + suite("'a'", "hi", "lambda _: threading.Event().wait()"))

    interrupted = []

    def interrupt_first(session, line):
        with session.lock:  # the fork's `Ready` may come before its job is listed, and then the next line serves
            if session.scheduler.jobs and not interrupted:
                interrupted.append(line)
                session.interrupt()
        return line

    assert serve(project, monkeypatch, interrupt_first).exit_code() == 130


def with_library(project, tmp_path_factory):
    """Install a library that notes the id of each process that imports it, and what it finds in $MODE."""
    folder = tmp_path_factory.mktemp("env") / "site-packages"
    folder.mkdir()
    (folder / "sdk.py").write_text("import os\nIMPORTER = f'by {os.getpid()}'\nMODE = os.getenv('MODE', 'plain')\n")
    project.environment["PYTHONPATH"] = str(folder)


def outputs(project):
    return [suite["items"][0]["output"] for suite in project.run("--jobs", "1").report["suites"]]


def test_files_that_import_one_library_share_its_import(project, tmp_path_factory):
    with_library(project, tmp_path_factory)
    for name in "abcdef":
        project.write(f"{name}_suite.py", HEAD + "import sdk\ns = " + suite("None", "by", "lambda _: sdk.IMPORTER"))
    assert len(set(outputs(project))) == 3


def test_a_file_that_prepares_for_its_import_shares_none(project, tmp_path_factory):
    with_library(project, tmp_path_factory)
    for name in "abcde":
        before = "os.environ['MODE'] = 'special'\n" if name == "d" else ""
        project.write(f"{name}_suite.py", HEAD + before + "import sdk\ns = " + suite("None", "l", "lambda _: sdk.MODE"))
    assert outputs(project) == ["plain", "plain", "plain", "special", "plain"]


def test_a_key_that_a_worker_fetched_is_masked_in_its_crash(project):
    target = """
def target(_):
    key = os.environ["VAULT_API_KEY"] = "".join(reversed("9x8w7v6u5t4s3r"))
    os.write(2, f"fatal: rejected {key}".encode())
    os._exit(9)
"""
    project.write("a_suite.py", HEAD + target + "s = " + suite("'a'", "hi", "target"))
    finished = project.run()
    assert "fatal: rejected [redacted]" in finished.stdout
    assert "r3s4t5u6v7w8x9" not in finished.stdout + str(finished.report)
