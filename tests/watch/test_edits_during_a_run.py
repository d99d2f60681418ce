"""A file that both a run and the user change: the edit is never taken for the run's own write."""

import sqlite3
from contextlib import closing, contextmanager

import psutil
import pytest

from evaltui.store.outputs import WRITING, OutputStore
from evaltui.worker.fanotify import Fanotify
from tests.support.project import wait_until
from tests.support.reruns import COUNT, calls, gate, is_stale, suite_text, target_calls

HOLD = """
import atexit, shutil, sqlite3, subprocess, time
from evaltui.observe import hooks
notes = Path('notes.txt')
def append():
    with notes.open('a') as file:
        file.write(' ')
def hold(meanwhile=lambda: None):
    with hooks.observer.pause():
        Path('..', 'started').touch()
    while True:
        meanwhile()
        with hooks.observer.pause():
            if not Path('..', 'hold').exists():  # in one string, it would be a dependency
                return
        time.sleep(0.001)
"""
IS_GOOD = gate("ctx.run.output == 'good'")


@pytest.fixture
def tells_writers(tmp_path):
    fanotify = Fanotify()
    fanotify.follow_folder(str(tmp_path))
    (tmp_path / "probe").touch()
    if not any(fanotify.changes()):
        pytest.skip("this system does not tell which process writes a file")


@contextmanager
def held_watch(project, edit):
    """Starts a watch, and makes the edit while its run waits in `hold()`."""
    (project.outside / "hold").touch()
    with project.watch() as watching:
        wait_until((project.outside / "started").exists)
        edit()
        (project.outside / "hold").unlink()
        yield watching


def write_notes_suite(project, steps):
    project.write("notes.txt", "good")
    answer = f"def answer(_):\n    text = notes.read_text().strip()\n    {steps}\n    return text"
    project.write("x_suite.py", suite_text(HOLD + answer, scorers=IS_GOOD))


OWN_WRITES = {
    "before the edit": "append(); hold()",
    "before and after": "append(); hold(); append()",
    "all the time": "append(); hold(append)",
    "through a file that stays open": "f = notes.open('a'); hold(lambda: (f.write(' '), f.flush()))",
    "replaced": "Path('draft').write_text(notes.read_text()); Path('draft').replace(notes); hold()",
    "beside a scratch folder": "shutil.rmtree('w'); os.mkdir('w'); append(); hold(); Path('w/f').touch()",
    "touched after": "append(); hold(); notes.touch(); notes.chmod(0o600)",
    "beside a child process": "os.system('true'); append(); hold(append)",
}


@pytest.mark.parametrize("is_edited", [True, False])
@pytest.mark.parametrize("name", OWN_WRITES)
def test_an_edit_to_a_file_that_the_target_also_writes_makes_the_result_stale(project, tells_writers, name, is_edited):
    write_notes_suite(project, OWN_WRITES[name])
    (project.root / "w").mkdir()
    with held_watch(project, lambda: is_edited and project.write("notes.txt", "bad")) as watching:
        assert is_stale(watching.next().suite) == is_edited
        project.edit("x_suite.py", "subprocess, time", "subprocess, time  # a comment")
        assert watching.next().report["verdict"] == ("scored" if is_edited else "passed")


@pytest.mark.parametrize("polls", ["", "1"])
def test_an_edit_after_the_result_and_before_the_worker_exits_is_seen(project, polls):
    project.environment["WATCHFILES_FORCE_POLLING"] = polls
    write_notes_suite(project, "notes.write_text('good'); atexit.register(hold)")
    (project.outside / "hold").touch()
    with project.watch() as watching:
        wait_until((project.outside / "started").exists)
        project.write("notes.txt", "bad")
        (project.outside / "hold").unlink()
        watching.until(lambda finished: is_stale(finished.suite) or finished.report["verdict"] == "scored")


@pytest.mark.parametrize("is_edited", [True, False])
@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_an_edit_to_a_database_that_the_target_writes_is_seen(project, tells_writers, journal, is_edited):
    def execute(script):
        with closing(sqlite3.connect(project.root / "memory.db", timeout=30)) as database:
            database.executescript(script)

    execute(f"PRAGMA journal_mode={journal}; CREATE TABLE t (w); INSERT INTO t VALUES ('good'); CREATE TABLE log (n)")
    answer = """def answer(_):
    db = sqlite3.connect('memory.db', isolation_level=None)
    text = db.execute('SELECT w FROM t').fetchall()[0][0]
    db.execute('INSERT INTO log VALUES (1)'); hold(); db.execute('INSERT INTO log VALUES (2)')
    return text"""
    project.write("x_suite.py", suite_text(HOLD + answer, scorers=IS_GOOD))
    with held_watch(project, lambda: is_edited and execute("UPDATE t SET w = 'bad'")) as watching:
        assert is_stale(watching.next().suite) == is_edited


@pytest.mark.parametrize("is_edited", [True, False])
def test_what_a_c_library_writes_is_told_from_an_edit(project, tells_writers, is_edited):
    answer = """import ctypes
def answer(_):
    libc = ctypes.CDLL(None)
    libc.write(libc.open(b'index/' + b'data', os.O_WRONLY | os.O_APPEND), b'\\0', 1)
    hold()
    return 'good'"""
    project.write("index/data", "\0")
    project.write("x_suite.py", suite_text(HOLD + answer, scorers=IS_GOOD))
    with held_watch(project, lambda: is_edited and project.write("index/data", "\0 rebuilt")) as watching:
        assert is_stale(watching.next().suite) == is_edited


def write_suite_beside_others(project, name, body):
    project.write(name, suite_text(body).replace("concurrency=1", "concurrency=2"))


# As a vector store does: it writes as it is opened, from C, in a folder that the code names.
STORE = """import ctypes
libc = ctypes.CDLL(None)
libc.write(libc.open(os.fsencode(os.path.join('index', 'data')), os.O_WRONLY | os.O_APPEND), b'\\0', 1)
"""


def test_suites_that_open_one_store_at_once_are_not_stale_and_a_comment_calls_no_target(project, tells_writers):
    project.write("index/data", "\0")
    project.write("store.py", f"import os\n{STORE}answer = lambda _: 'good'")
    for name in "ab":
        write_suite_beside_others(project, f"{name}/x_suite.py", "from store import answer")
    with project.watch() as watching:
        assert watching.next().code == 0
        for number in range(3):
            project.edit("store.py", "import os", f"# {number}\nimport os")
            finished = watching.next()
            assert (finished.code, target_calls(finished, 0), target_calls(finished, 1)) == (0, 0, 0), finished.text


def test_variants_that_share_a_load_which_writes_a_store_call_no_target_for_a_comment(project, tells_writers):
    project.write("index/data", "\0")
    body = STORE.replace("libc.write(", "libc.write(store := ") + "libc.close(store)\nanswer = lambda _, n: str(n)"
    project.write("x_suite.py", suite_text(body).replace("concurrency=1", "variants=grid(n=[1, 2])"))
    with project.watch() as watching:
        assert watching.next().code == 0
        project.edit("x_suite.py", "import ctypes", "import ctypes  # a comment")
        finished = watching.next()
    assert (finished.code, target_calls(finished, 0), target_calls(finished, 1)) == (0, 0, 0), finished.text


TAKES_TURNS = """
def tell(step):
    with hooks.observer.pause():
        Path('..', step).write_text(str(os.getpid()))
def wait_for(step):
    with hooks.observer.pause():
        while not ((path := Path('..', step)).exists() and (pid := path.read_text())):
            time.sleep(0.001)
    return int(pid)
"""


def test_a_file_that_one_suite_writes_while_another_exits_makes_neither_stale(project, tells_writers):
    exits = """import ctypes
def answer(_):
    ctypes.CDLL(None)
    wait_for('first')
    atexit.register(lambda: (tell('exiting'), wait_for('release')))
    return 'good'"""
    writes = """def answer(_):
    notes.read_text(); append(); tell('first')
    wait_for('settled'); append(); tell('release')
    wait_for('gone')
    return 'good'"""
    project.write("notes.txt", "good")
    write_suite_beside_others(project, "a/x_suite.py", HOLD + TAKES_TURNS + exits)
    write_suite_beside_others(project, "b/x_suite.py", HOLD + TAKES_TURNS + writes)
    with project.watch() as watching:
        pid = int(wait_until(lambda: (exiting := project.outside / "exiting").exists() and exiting.read_text()))
        with closing(OutputStore(str(project.root), pytest.fail)) as store:  # until the watch has weighed a's result
            wait_until(lambda: store.written_stamp(str(project.root / "notes.txt")) not in (None, WRITING))
        (project.outside / "settled").write_text("1")
        wait_until(lambda: not psutil.pid_exists(pid))
        (project.outside / "gone").write_text("1")
        assert (finished := watching.next()).code == 0, finished.text


def test_an_edit_to_a_store_is_not_hidden_by_a_suite_that_opens_it_later_and_ends_last(project, tells_writers):
    beats = "import fcntl\nbeats = libc.open(b'../beats', os.O_WRONLY)\nlock = lambda: fcntl.flock(beats, 2)\n"
    first = "answer = lambda _: lock() or hold(lambda: os.write(beats, b'.')) or 'good'"
    last = "answer = lambda _: str(Path('..', 'opened').touch() or lock())"

    def edit():
        project.write("index/data", "\0 rebuilt")
        seen = (project.outside / "beats").stat().st_size
        wait_until(lambda: (project.outside / "beats").stat().st_size > seen + 200)  # changes are dated by the tick
        write_suite_beside_others(project, "b/x_suite.py", STORE + beats + last)
        wait_until((project.outside / "opened").exists)

    (project.outside / "beats").touch()
    project.write("index/data", "\0")
    write_suite_beside_others(project, "a/x_suite.py", HOLD + STORE + beats + first)
    write_suite_beside_others(project, "b/x_suite.py", "answer = str")
    with held_watch(project, edit) as watching:
        assert is_stale(watching.next().suite)


UNSEEN_READS = {
    "the system tells of it": ("", "import ssl\ndef read(path):\n    ssl.SSLContext(16).load_verify_locations(path)"),
    "a database engine is loaded": ("1", "sys.modules['lmdb'] = sys\nread = str"),
}


@pytest.mark.parametrize("name", UNSEEN_READS)
def test_a_file_that_a_wrapped_c_library_reads_is_never_left_green(project, tells_writers, name):
    project.environment["WATCHFILES_FORCE_POLLING"], reader = UNSEEN_READS[name]
    answer = "def answer(_):\n    with contextlib.suppress(OSError):\n        read('x'.join('ab'))\n    return 'good'"
    project.write("axb", "old")
    project.write("x_suite.py", suite_text(f"import contextlib\n{reader}\n{answer}"))
    with project.watch() as watching:
        assert watching.next().code == 0
        project.write("axb", "new")
        assert is_stale(watching.next().suite)


def test_the_index_of_a_write_ahead_log_is_no_input(project):
    project.write("app.db", "")
    project.write("app.db-shm", "one")
    project.write("x_suite.py", suite_text("answer = lambda _: str(len(Path('app.db-shm').read_bytes()))"))
    project.run()
    project.write("app.db-shm", "two")
    assert target_calls(project.run("--resume")) == 0


def test_suites_that_hold_a_database_with_a_write_ahead_log_open_start_no_run(project, tells_writers):
    body = f"""import sqlite3\n{COUNT}
held = sqlite3.connect('memory.db')
held.execute('PRAGMA journal_mode=wal')
def answer(text):
    with sqlite3.connect('memory.db') as database:
        database.execute('INSERT INTO t VALUES (1)')
    return str(count())"""
    with closing(sqlite3.connect(project.root / "memory.db")) as database:
        database.execute("CREATE TABLE t (n)")
    project.write("agent.py", body)
    for name in "ab":
        write_suite_beside_others(project, f"{name}/x_suite.py", "from agent import answer")
    with project.watch() as watching:
        assert watching.next().code == 0
        for _ in range(3):
            project.edit("agent.py", "return ", "return 'x' + ")
            finished = watching.next()
            assert finished.code == 0 and "memory.db" not in finished.text.split("target called again")[0]
    assert calls(project) == 8


@pytest.mark.parametrize(
    ("exists", "setting", "stale"), [(True, "", True), (True, "written_by_runs = '*.txt'", False), (False, "", False)]
)
def test_where_writers_are_not_told_only_a_made_or_listed_file_is_the_runs_own(project, exists, setting, stale):
    project.environment["WATCHFILES_FORCE_POLLING"] = "1"
    project.write("pyproject.toml", f"[tool.evaltui]\n{setting}")
    project.write("x_suite.py", suite_text(HOLD + "answer = lambda _: append() or notes.read_text()"))
    if exists:
        project.write("notes.txt", "good")
    assert project.run().code == 0
    with project.watch() as watching:
        finished = watching.next()
    assert (is_stale(finished.suite), "list it in written_by_runs" in finished.text) == (stale, stale)


def test_a_database_that_is_changed_in_place_beside_a_child_process_is_never_the_childs_own(project):
    def execute(script):
        with closing(sqlite3.connect(project.root / "kb.db")) as database:
            database.executescript(script)

    execute("CREATE TABLE t (w)")
    write_child_suite(project, "")
    with project.watch() as watching:
        watching.next()
        for number in range(3):
            with held_run(project):
                execute(f"INSERT INTO t VALUES ({number})")
            assert is_stale(watching.next().suite)


def test_a_log_costs_nothing_and_what_a_child_writes_starts_no_run(project):
    project.write("server.log", "")
    project.write("state.txt", "")
    project.write(
        "x_suite.py", suite_text(f"{COUNT}answer = lambda _: str(count() or os.system('echo x > state.txt'))")
    )
    with project.watch() as watching:
        first = watching.next()
        assert is_stale(first.suite) and "state.txt changed during the run" in first.text
        project.edit("x_suite.py", "echo x", "echo  x")
        assert watching.next().code == 0  # the run has left it as it was, so no edit can hide there
        project.write("notes.txt", "The child may read this.")
        assert "STALE" in watching.next().text
        project.edit("x_suite.py", "echo  x", "echo  x")
        assert watching.next().code == 0
        project.write("server.log", "GET /")
        project.edit("x_suite.py", "ctx: 1", "ctx: True")
        assert watching.next().code == 0
    assert calls(project) <= 4


CHILD = """
import pathlib, time
state, outside = pathlib.Path("state.txt"), pathlib.Path("..")
print(state.read_text().split()[-1] if state.exists() else "good", end="")
WRITE
(outside / "written").touch()
while (outside / "hold").exists():
    time.sleep(0.01)
"""
WRITES = {
    "appends": "with state.open('a') as file: file.write('good ' + chr(10))",
    "rewrites": "state.write_text('good')",
    "only reads": "",
}


@contextmanager
def held_run(project):
    """Starts a run of the child, and keeps it going, past its own write, until the block ends."""
    (project.outside / "written").unlink()
    (project.outside / "hold").touch()
    project.edit("child.py", "import", "import ")
    wait_until((project.outside / "written").exists)
    yield
    (project.outside / "hold").unlink()


def write_child_suite(project, write):
    project.write("child.py", CHILD.replace("WRITE", write))
    run = "import subprocess\nanswer = lambda _: subprocess.check_output([sys.executable, '-S', 'child.py'], text=True)"
    project.write("x_suite.py", suite_text(run, scorers=gate("ctx.run.output == 'good'")))


@pytest.mark.parametrize("exists", [True, False])
@pytest.mark.parametrize("name", WRITES)
def test_an_edit_during_a_run_is_never_taken_for_the_childs_write(project, name, exists):
    write_child_suite(project, WRITES[name])
    if exists or not WRITES[name]:
        project.write("state.txt", "good \n")
    with project.watch() as watching:
        watching.next()
        with held_run(project):
            pass
        assert is_stale(watching.next().suite) == (exists and name == "appends")
        for word in ("bad", "worse", "worst"):
            with held_run(project), (project.root / "state.txt").open("a") as file:
                file.write(f" {word}\n")
            assert is_stale(watching.next().suite)


def test_a_file_that_a_child_made_is_its_own_in_the_next_watch_too(project):
    write_child_suite(project, "state.write_text(f'{time.time_ns()} good')")
    for _ in range(2):
        with project.watch() as watching:
            assert watching.next().report["verdict"] == "passed"
