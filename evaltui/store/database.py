"""One SQLite file under `.evaltui/`. When it cannot be used, the run goes on without it and says why."""

from __future__ import annotations

import os
import sqlite3
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from time import monotonic, sleep
from typing import Any, TypeVar

from evaltui.store.locks import Locks, Work

T = TypeVar("T")

FOLDER = ".evaltui"


class NewerStore(Exception):
    pass


class Database:
    """A SQLite file that opens on first use, and is safe to share between threads and processes.

    `migrations[n]` holds the statements that take the file from version n to n + 1. Add to it; never edit an entry.
    With None, the file is taken at whatever version it has.
    """

    def __init__(
        self,
        root: str,
        name: str,
        migrations: Sequence[str] | None,
        warn: Callable[[str], None],
        busy_seconds: float = 20,
    ) -> None:
        self.path = os.path.join(root, FOLDER, name)
        self._migrations = migrations
        self._warn = warn
        self._busy_seconds = busy_seconds
        self._lock = threading.RLock()
        self._opened: tuple[sqlite3.Connection, Locks] | None = None
        self._unusable = False
        self._warned = False

    def open(self) -> None:
        """Make the file and connect to it, ahead of its first use."""
        if self._opened is None:
            self._attempt(lambda connection: None, "read")

    def read(self, query: str, *parameters: Any) -> list[Any]:
        if self._opened is None and not os.path.exists(self.path):
            return []
        return self._attempt(lambda connection: connection.execute(query, parameters).fetchall(), "read") or []

    def execute(self, statement: str, *parameters: Any) -> int | None:
        """Run one statement in a transaction of its own. Return the id of the row that it inserted."""
        return self._attempt(lambda connection: connection.execute(statement, parameters).lastrowid)

    def changes_a_row(self, statement: str, *parameters: Any) -> bool:
        """Run one statement as `execute` does. Return whether it changed anything."""
        return bool(self._attempt(lambda connection: connection.execute(statement, parameters).rowcount))

    def write(self, *batches: tuple[str, Iterable[Sequence[Any]]]) -> None:
        """Run each statement with its rows, all in one transaction."""

        def transact(connection: sqlite3.Connection) -> None:
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                for statement, rows in batches:
                    connection.executemany(statement, rows)

        self._attempt(transact)

    def checkpoint(self) -> None:
        """Copy the rows of the `-wal` file into the database."""
        self._attempt(_checkpoint, "upkeep")

    def close(self) -> None:
        with self._lock:
            opened, self._opened, self._unusable = self._opened, None, True
            if opened is None:
                return
            connection, locks = opened
            with closing(locks), closing(connection):
                locks.acquire("upkeep")
                _checkpoint(connection)  # SQLite does so by itself only if no other process has the file open
                locks.leave_log()

    def _attempt(self, action: Callable[[sqlite3.Connection], T], work: Work = "write") -> T | None:
        with self._lock:
            if self._unusable:
                return None
            try:
                connection, locks = self._opened = self._opened or self._connect()
                try:
                    locks.acquire(work)
                    return action(connection)
                finally:
                    locks.release(work)
            except (sqlite3.Error, OSError, NewerStore) as error:
                self._unusable = self._opened is None  # a full disk may mend, and reading still works
                self.report(error)
                return None

    def report(self, error: Exception) -> None:
        if not self._warned:
            self._warned = True
            self._warn(f"{FOLDER}/{os.path.basename(self.path)} {_explain(error)}")

    def _connect(self) -> tuple[sqlite3.Connection, Locks]:
        folder = os.path.dirname(self.path)
        if not os.path.exists(os.path.join(folder, ".gitignore")):
            os.makedirs(folder, exist_ok=True)
            with open(os.path.join(folder, ".gitignore"), "w") as ignore:
                ignore.write("*\n")
        connection = sqlite3.connect(
            self.path, timeout=self._busy_seconds, isolation_level=None, check_same_thread=False
        )
        locks = Locks(self.path, self._busy_seconds)
        try:
            locks.acquire("upkeep")
            if self._migrations is not None and _version(connection, self._migrations) != len(self._migrations):
                locks.acquire("write")
                self._migrate(connection, self._migrations)
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute("PRAGMA foreign_keys = ON")
            if connection.execute("PRAGMA journal_mode").fetchone()[0] == "wal":
                locks.join_log()
            locks.release("upkeep")
        except BaseException:
            connection.close()
            locks.close()
            raise
        return connection, locks

    def _migrate(self, connection: sqlite3.Connection, migrations: Sequence[str]) -> None:
        if _version(connection, migrations) == 0:
            connection.execute("PRAGMA synchronous = OFF")  # an empty file has nothing to lose
        deadline = monotonic() + self._busy_seconds
        while True:
            try:
                connection.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:  # this pragma does not wait for a lock by itself
                if "locked" not in str(error) or monotonic() > deadline:
                    raise
                sleep(0.01)
        connection.execute("BEGIN IMMEDIATE")
        with connection:
            for migration in migrations[_version(connection, migrations) :]:
                for statement in migration.split(";"):
                    connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {len(migrations)}")


def _version(connection: sqlite3.Connection, migrations: Sequence[str]) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > len(migrations):
        raise NewerStore
    return version


def _checkpoint(connection: sqlite3.Connection) -> None:
    with suppress(sqlite3.Error):  # the log still holds the rows, for the next reader
        connection.execute("PRAGMA wal_checkpoint")


def _explain(error: Exception) -> str:
    if isinstance(error, NewerStore):
        return "was written by a newer evaltui, and is left as it is. Upgrade evaltui to use it."
    if isinstance(error, OSError | sqlite3.OperationalError):
        cause = getattr(error, "strerror", None) or error
        return f"cannot be written ({cause}), so this run is not fully saved. Check permissions and free space."
    return f"is damaged ({error}), and is left as it is. Move it away, or run `evaltui clean`."
