"""Ways in which a watch could show a result that a fresh run would not give, or spend with nobody editing."""

import socket
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from tests.support.project import Project, wait_until
from tests.support.reruns import COUNT, calls, gate, is_stale, suite_text, target_calls


def output(finished):
    return finished.suite["items"][0]["output"]


EFFECTS = {
    "a large dict": ("DB = {n: 0 for n in range(200)}\nanswer = lambda _: str(DB.update({120: 1}))", "not DB[120]"),
    "a temporary folder": (
        "import tempfile\nOUT = Path(tempfile.mkdtemp(dir='..'))\nanswer = lambda _: str((OUT / 'f').touch())",
        "not os.listdir(OUT)",
    ),
    "a file": (
        "Path('f').unlink(missing_ok=True)\nanswer = lambda _: str(Path('f').touch())",
        "not os.path.exists('f')",
    ),
    "a class attribute": ("class S:\n    n = 0\ndef answer(_):\n    S.n += 1\n    return 'a'", "not S.n"),
    "a rebound global": ("N = 0\ndef answer(_):\n    global N\n    N = 1\n    return 'a'", "not N"),
    "a variable": ("answer = lambda _: os.environ.setdefault('DONE', 'a')", "not os.getenv('DONE')"),
}


@pytest.mark.parametrize("name", EFFECTS)
def test_a_scorer_that_is_added_to_check_an_effect_sees_it(project, name):
    body, test = EFFECTS[name]
    project.write("x_suite.py", suite_text(body, scorers=gate("True")))
    with project.watch() as watching:
        assert watching.next().report["verdict"] == "passed"
        project.edit("x_suite.py", "ctx: True", f"ctx: {test}")
        assert watching.next().report["verdict"] == "scored"
        project.edit("x_suite.py", "suite = ", "# a comment\nsuite = ")
        assert watching.next().report["verdict"] == "scored"
    assert project.run("--resume").report["verdict"] == "scored"


def test_a_failing_target_erases_no_output_and_a_new_path_costs_nothing(project):
    body = f"{COUNT}def answer(text):\n    assert os.environ['KEY'] == 'good'\n    count()\n    return text"
    project.write("x_suite.py", suite_text(body + "\nos.environ['PATH']"))
    for key, code in (("good", 0), ("expired", 3)):
        project.environment["KEY"] = key
        assert project.run().code == code
    project.environment |= {"KEY": "good", "PATH": "/other:" + project.environment["PATH"]}
    assert (project.run("--resume").code, project.run("--rescore").code, calls(project)) == (0, 0, 1)


def test_one_more_suite_in_a_file_runs_only_its_own_target(project):
    project.write("x_suite.py", suite_text("STORE = {}\nanswer = lambda text: STORE.get(text, text)"))
    with project.watch() as watching:
        watching.next()
        other = "def second(text):\n    return text * 2\nother = Suite('z', [{'input': 'b'}], second, [fine])\n"
        project.write("x_suite.py", (project.root / "x_suite.py").read_text() + other)
        finished = watching.next()
    assert [target_calls(finished, index) for index in (0, 1)] == [0, 1]


def test_an_unknown_argument_of_suite_counts_as_the_targets():
    from evaltui.observe.statements import split_module

    def digest(arguments):
        return split_module("x.py", "x", f"from evaltui import Suite\nSuite({arguments})".encode())[1].digest

    assert digest("target=f, slices=['a']") == digest("target=f, slices=['b']")
    assert digest("target=f, novelty=1") != digest("target=f, novelty=2")


def test_unmarked_tools_of_a_module_imported_in_the_call_are_found_on_a_rescore(project):
    project.write("tools.py", "from evaltui import tool\n@tool\ndef find(): return 'a'\ndef delete(): pass")
    body = "def answer(_):\n    import tools\n    tools.delete()\n    return tools.find()"
    project.write("x_suite.py", suite_text(body, scorers="[Threshold(checks.did_not_call('delete'), min=1)]"))
    runs = [project.run(*flags) for flags in ([], ["--resume"], ["--rescore"])]
    assert [(run.code, target_calls(run)) for run in runs] == [(3, 1), (3, 0), (3, 0)]


def test_a_database_that_is_rebuilt_during_a_run_reruns_it(project):
    def build(word):
        with closing(sqlite3.connect(project.outside / "new.db")) as database:
            database.executescript(f"CREATE TABLE t (w); INSERT INTO t VALUES ('{word}')")
        (project.outside / "new.db").replace(project.root / "kb.db")

    body = """
        import sqlite3, time
        def answer(_):
            word = sqlite3.connect('kb.db').execute('SELECT w FROM t').fetchone()[0]
            Path('../started').touch()
            while word == 'old':
                time.sleep(0.01)
            return word
    """
    build("old")
    project.write("x_suite.py", suite_text(body))
    with project.watch() as watching:
        wait_until((project.outside / "started").exists)
        build("new")
        assert output(watching.next()) == "new"


def test_suites_and_watchers_that_write_one_database_never_rerun_each_other(project, tmp_path):
    body = f"""import sqlite3\n{COUNT}
def answer(text):
    sqlite3.connect('memory.db').executescript('create table if not exists t(n); insert into t values (1)')
    count()
    return text"""
    for name in "abc":
        project.write(f"{name}/x_suite.py", suite_text(body))
    (tmp_path / "other").mkdir()
    other = Project(tmp_path / "other")
    other.root = project.root
    with project.watch("a", "b") as watching:
        assert watching.next().code == 0
        with other.watch("c") as second:
            assert second.next().code == 0
            before = calls(project)
            project.edit("a/x_suite.py", "return text", "return text * 2")
            assert output(watching.next()) == "aa"
            project.edit("c/x_suite.py", "return text", "return text * 3")
            assert output(second.next()) == "aaa"
    assert calls(project) == before + 2


def test_a_file_that_is_saved_in_steps_ends_with_the_result_of_its_last_step(project):
    project.write("agent.py", "answer = lambda _: 'old'")
    project.write("x_suite.py", suite_text("from agent import answer"))
    agent = project.root / "agent.py"
    with project.watch() as watching:
        watching.next()
        agent.rename(project.root / "agent.py~")
        with agent.open("w") as file:
            print("answer = lambda _: 'half'", file=file, flush=True)
            watching.until(lambda finished: finished.code == 0 and output(finished) == "half")
            print("answer = lambda _: 'whole'", file=file)
        assert output(watching.next()) == "whole"


SERVER = """
import http.server, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"old")
server = http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
print(flush=True)
server.serve_forever()
"""


@contextmanager
def serving(project, port):
    command = [sys.executable, "server.py", str(port)]
    with subprocess.Popen(command, cwd=project.root, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            process.stdout.readline()
            yield lambda: (process.kill(), process.wait())
        finally:
            process.kill()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows that a server was restarted")
def test_an_edit_to_a_local_server_is_stale_until_the_server_restarts(project):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    project.write("server.py", SERVER)
    project.write("x_suite.py", suite_text(target=f"HttpTarget('http://127.0.0.1:{port}')"))
    with serving(project, port) as stop, project.watch() as watching:
        assert output(watching.next()) == "old"
        project.edit("server.py", "old", "new")
        finished = watching.next()
        assert is_stale(finished.suite) and "STALE" in finished.text and "server.py changed" in finished.text
        stop()
        with serving(project, port):
            assert output(watching.next()) == "new"


def test_a_note_beside_a_model_server_leaves_the_result_standing(project, server):
    post = f"import httpx\nanswer = lambda text: httpx.post('{server.url}/chat/completions', json={{}}).text"
    project.write("a/x_suite.py", suite_text(post))
    project.write("b/x_suite.py", suite_text("answer = str"))
    with project.watch() as watching:
        watching.next()
        project.write("notes.md", "An idea.")
        project.edit("b/x_suite.py", "ctx: 1", "ctx: True")
        assert watching.next().code == (0 if sys.platform == "linux" else 3)


def test_polling_sees_two_saves_within_a_second(project):
    project.environment["WATCHFILES_FORCE_POLLING"] = "1"
    project.write("x_suite.py", suite_text("answer = lambda _: 'v0'"))
    with project.watch() as watching:
        for number in range(4):
            assert output(watching.next()) == f"v{number}"
            path = project.root / "x_suite.py"
            with path.open("r+") as file:
                file.write(path.read_text().replace(f"v{number}", f"v{number + 1}"))


def test_an_edit_to_the_settings_takes_effect(project):
    project.write("x_suite.py", suite_text("answer = str"))
    with project.watch() as watching:
        watching.next()
        project.write("pyproject.toml", "[tool.evaltui]\nrepeat = 'x'")
        assert is_stale(watching.next().suite)
        project.write("pyproject.toml", "[tool.evaltui]\nrepeat = 3")
        finished = watching.next()
    assert (finished.code, len(finished.suite["items"]), target_calls(finished)) == (0, 3, 2)


def test_a_file_that_keeps_changing_pauses_the_watch_until_a_real_edit(project):
    project.write("clock.txt", "0")
    project.write("x_suite.py", suite_text("answer = lambda _: open('clock.txt').read()"))
    with project.watch() as watching:
        for number in range(1, 100):
            if "paused, because clock.txt keeps changing" in (finished := watching.next()).text:
                break
            project.write("clock.txt", str(number))
        assert number < 50 and is_stale(finished.suite)
        project.edit("x_suite.py", "ctx: 1", "ctx: True")
        assert watching.next().code == 0


def test_a_rescored_report_is_marked_and_is_no_baseline(project):
    project.write("x_suite.py", suite_text("answer = str", scorers=gate("True")))
    assert "rescored" not in project.run().report["run"]
    finished = project.run("--rescore")
    assert finished.report["run"]["rescored"] and "--rescore" in finished.stdout.splitlines()[-1]
    (project.outside / "report.json").rename(project.outside / "base.json")
    refused = project.run("--baseline", "../base.json")
    assert refused.code == 2 and "--rescore" in refused.stderr
