"""A process that closes any handle on a file loses SQLite's locks on it, as an agent does that searches the project."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from evaltui.core.file_locks import HAS_LOCKS, try_lock
from evaltui.store.database import Database
from evaltui.store.locks import Locks

pytestmark = pytest.mark.skipif(not HAS_LOCKS, reason="needs locks that belong to one handle")
MIGRATIONS = ["CREATE TABLE notes (text TEXT)"]
INSERT = "INSERT INTO notes VALUES (?)"
OPENS = f"""
from evaltui.store.database import Database
database = Database(".", "a.db", {MIGRATIONS}, print, busy_seconds=0.05)
"""
WRITES = f"{OPENS}database.execute({INSERT!r}, 'theirs'); database.close()"


@pytest.fixture
def database(tmp_path):
    with closing(Database(str(tmp_path), "a.db", MIGRATIONS, pytest.fail)) as database:
        database.execute(INSERT, "first")
        yield database


def search(folder):
    for path in folder.glob(".evaltui/*"):
        path.read_bytes()


def in_another_process(code, folder):
    return subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True, check=True).stdout


def test_rows_are_kept_when_another_process_comes_and_goes(database, tmp_path):
    search(tmp_path)
    assert in_another_process(WRITES, tmp_path) == ""
    database.execute(INSERT, "last")
    stored = in_another_process(f"{OPENS}print(database.read('SELECT text FROM notes'))", tmp_path)
    assert stored == "[('first',), ('theirs',), ('last',)]\n"


def test_another_process_does_not_empty_the_index_that_this_one_has_mapped(database, tmp_path):
    index = tmp_path / ".evaltui/a.db-shm"
    with index.open("ab") as file:
        file.write(b"mark")
    in_another_process(f"{OPENS}database.open()", tmp_path)
    assert index.read_bytes().endswith(b"mark")


def test_no_other_process_writes_in_the_middle_of_a_write(database, tmp_path):
    def rows():
        yield ["before"]
        search(tmp_path)
        assert "database is locked" in in_another_process(WRITES, tmp_path)
        yield ["after"]

    database.write((INSERT, rows()))
    assert in_another_process(WRITES, tmp_path) == ""
    assert database.read("SELECT text FROM notes") == [("first",), ("before",), ("after",), ("theirs",)]


def test_a_read_holds_off_checkpoints_but_not_writes(database, tmp_path):
    count_copied = "import sqlite3; print(next(sqlite3.connect('.evaltui/a.db').execute('PRAGMA wal_checkpoint'))[2])"

    class Meanwhile:
        def __conform__(self, protocol):
            search(tmp_path)
            return in_another_process(WRITES, tmp_path) + in_another_process(count_copied, tmp_path)

    assert database.read("SELECT ?", Meanwhile()) == [("0\n",)]
    assert int(in_another_process(count_copied, tmp_path)) > 0


def test_a_process_that_is_stopped_in_a_checkpoint_locks_nobody_out(database, tmp_path):
    with closing(Locks(database.path, 1)) as stopped, open(f"{database.path}-shm", "r+b", buffering=0) as index:
        stopped.acquire("upkeep")
        assert try_lock(index, 123, 1, "exclusive")  # as SQLite does in a checkpoint
        database.execute(INSERT, "mine")
        reads = f"{OPENS}database.execute({INSERT!r}, 'theirs'); print(database.read('SELECT count(*) FROM notes'))"
        assert in_another_process(reads, tmp_path) == "[(3,)]\n"


def test_a_fork_does_not_keep_the_lock_of_a_parent_that_died_in_a_write(tmp_path):
    dies = f"""{OPENS}
import os, sys
def rows():
    yield ["lost"]
    if os.fork() == 0:
        print("forked", flush=True)
        sys.stdin.read()
    os._exit(0)
database.write(({INSERT!r}, rows()))
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", dies], cwd=tmp_path, **pipes) as parent:
        assert parent.stdout.readline() == b"forked\n"
        parent.wait()
        assert in_another_process(WRITES, tmp_path) == ""


def test_the_last_to_close_removes_the_log(database, tmp_path):
    database.close()
    assert sorted(os.listdir(tmp_path / ".evaltui")) == [".gitignore", "a.db"]


def test_a_store_that_was_copied_without_a_log_can_be_written(database, tmp_path):
    database.close()
    with closing(sqlite3.connect(database.path)) as connection:
        connection.execute("PRAGMA journal_mode = DELETE")
    assert in_another_process(WRITES, tmp_path) == ""
