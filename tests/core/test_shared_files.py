"""evaltui reads files in the agent's process, and must leave the agent's locks on them in place."""

import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from evaltui.core.shared_files import open_shared
from evaltui.replay.validity import digest_of_files

fcntl = pytest.importorskip("fcntl", reason="only POSIX drops locks in this way")

SUITE = """
import sqlite3, subprocess, sys
from evaltui import Suite, checks

COUNT = "import sqlite3; c = sqlite3.connect('app.db'); print(*next(c.execute('SELECT count(*) FROM t'))); c.close()"
database = sqlite3.connect("app.db", check_same_thread=False, isolation_level=None)
database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (x)")

def agent(question):
    database.execute("INSERT INTO t VALUES (?)", [question])
    return subprocess.check_output([sys.executable, "-c", COUNT], text=True).strip()

cases = [dict(input=f"q{n}", ground_truth=str(n)) for n in (1, 2, 3)]
suite = Suite("a", cases, agent, gates=[checks.equals(lambda run: run.ground_truth)], concurrency=1)
"""


def read(path):
    with open_shared(str(path)) as file:
        return file.read()


def is_free(path):
    code = "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    return subprocess.run([sys.executable, "-c", code, path], capture_output=True).returncode == 0


def test_an_agents_rows_are_seen_by_another_process_and_kept(project):
    project.write("a_suite.py", SUITE)
    finished = project.run()
    assert finished.code == 0, finished.text
    with closing(sqlite3.connect(project.root / "app.db")) as database:
        assert database.execute("SELECT count(*) FROM t").fetchone() == (3,)


@pytest.mark.parametrize("reader", [read, lambda path: digest_of_files(str(path.parent), [path.name])])
def test_a_lock_outlives_any_number_of_reads(tmp_path, reader):
    with (path := tmp_path / "index.lock").open("w") as held:
        fcntl.lockf(held, fcntl.LOCK_EX)
        reader(path)
        before = psutil.Process().num_fds()
        for _ in range(50):
            reader(path)
        assert psutil.Process().num_fds() <= before
        assert not is_free(path)
    assert is_free(path)


def test_a_file_that_was_left_open_is_read_as_it_is_now(tmp_path):
    with (path := tmp_path / "data").open("wb", buffering=0) as held:
        fcntl.lockf(held, fcntl.LOCK_EX)
        held.write(b"one")
        assert read(path) == b"one"
        held.write(b" two")
        assert read(path) == b"one two"
        path.unlink()
        path.write_bytes(b"new")
        assert read(path) == b"new"


def test_a_transaction_that_begins_as_a_read_ends_keeps_its_lock(tmp_path, monkeypatch):
    monkeypatch.setattr(threading, "active_count", lambda: 2)
    monkeypatch.setattr("evaltui.core.shared_files.is_locked", lambda file: False)  # as it was a moment before
    with closing(sqlite3.connect(path := tmp_path / "app.db", isolation_level=None)) as database:
        database.executescript("CREATE TABLE t (x); BEGIN IMMEDIATE")
        read(path)
        assert not is_free(path)


def test_few_of_many_databases_stay_open_but_a_locked_one_does(tmp_path):
    paths = [tmp_path / f"{number}.db" for number in range(100)]
    for path in paths:
        path.write_bytes(b"SQLite format 3\0")
    before = psutil.Process().num_fds()
    with paths[0].open("a") as held, ThreadPoolExecutor(1) as thread:
        fcntl.lockf(held, fcntl.LOCK_EX)
        assert set(thread.map(read, paths)) == {b"SQLite format 3\0"}
        assert psutil.Process().num_fds() < before + 30
        assert not is_free(paths[0])
