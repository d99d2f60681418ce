"""Stores targets' outputs with what they depend on, and which files the runs in a project read and write."""

import time
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from evaltui.store.database import Database

NAME = "outputs.db"
WRITING = "writing"  # in place of a file's stamp, while the run that writes it goes on
REPORT = "report"  # in place of the stamp of a file that evaltui writes after each run
_ROWS_AT_ONCE = 400
_OUTPUTS_KEPT = 3  # of each item
_WORTH_PACKING_BYTES = 4000
_BATCHES_KEPT = 50  # of each suite
_LONGEST_RUN_SECONDS = 6 * 3600  # a file that is still marked WRITING then belongs to a run that was killed
_FILES_KEPT_SECONDS = 30 * 86400
_MIGRATIONS = (
    """
    CREATE TABLE generations (id INTEGER PRIMARY KEY AUTOINCREMENT, suite TEXT NOT NULL UNIQUE, code BLOB NOT NULL);
    CREATE TABLE dependencies (
        generation INTEGER REFERENCES generations ON DELETE CASCADE, name BLOB, signature TEXT,
        PRIMARY KEY (generation, name, signature)
    );
    CREATE TABLE outputs (
        generation INTEGER REFERENCES generations ON DELETE CASCADE, item TEXT, answers BLOB NOT NULL,
        UNIQUE (generation, item)
    );
    CREATE TABLE outlines (path BLOB PRIMARY KEY, source_hash TEXT NOT NULL, outline BLOB NOT NULL)
    """,
    """
    CREATE TABLE batches (id INTEGER PRIMARY KEY AUTOINCREMENT, suite TEXT NOT NULL, basis BLOB);
    CREATE TABLE answers (
        batch INTEGER REFERENCES batches ON DELETE CASCADE, item TEXT, answers BLOB NOT NULL,
        set_aside INTEGER NOT NULL DEFAULT 0, UNIQUE (batch, item)
    );
    CREATE TABLE files_read (path BLOB PRIMARY KEY);
    CREATE TABLE files_written (path BLOB PRIMARY KEY, stamp TEXT NOT NULL, at REAL NOT NULL);
    INSERT INTO batches SELECT id, suite, NULL FROM generations;
    INSERT INTO answers SELECT generation, item, answers, 0 FROM outputs;
    DROP TABLE outputs;
    DROP TABLE dependencies;
    DROP TABLE generations
    """,
    "CREATE TABLE files_made (path BLOB PRIMARY KEY)",
    "ALTER TABLE batches RENAME COLUMN basis TO provenance",
)
_OF_SUITE = "batch IN (SELECT id FROM batches WHERE suite = ?)"


class Batch(NamedTuple):
    """The outputs that one run got from its target."""

    id: int
    provenance: bytes | None  # what they depend on; None for those of an earlier evaltui


def _bytes(name: str) -> bytes:
    return name.encode(errors="surrogatepass")  # file names need not be valid text


def _unpacked(stored: bytes) -> bytes:
    if stored.startswith(b"x"):  # as zlib's data does, and no pickle
        with suppress(zlib.error):  # it then fails to load, and the target is called again
            return zlib.decompress(stored)
    return stored


def _insert_outputs(count: int) -> str:
    rows = ", ".join(["(?, ?)"] * count)
    return f"INSERT OR REPLACE INTO answers SELECT id, column1, column2, 0 FROM (VALUES {rows}), batches WHERE id = ?"


class OutputStore:
    """Reads and writes `outputs.db`. An output goes only when newer ones of its item have been stored."""

    def __init__(self, root: str, warn: Callable[[str], None]) -> None:
        self._database = Database(root, NAME, _MIGRATIONS, warn)

    def batches(self, suite: str) -> list[Batch]:
        """List a suite's batches, the newest first."""
        rows = self._database.read("SELECT id, provenance FROM batches WHERE suite = ? ORDER BY id DESC", suite)
        return [Batch(*row) for row in rows]

    def begin_batch(self, suite: str, provenance: bytes) -> int | None:
        return self._database.execute("INSERT INTO batches (suite, provenance) VALUES (?, ?)", suite, provenance)

    def outputs(self, batch: int, *, set_aside_too: bool) -> dict[str, bytes]:
        query = "SELECT item, answers FROM answers WHERE batch = ? AND set_aside <= ?"
        return {item: _unpacked(stored) for item, stored in self._database.read(query, batch, set_aside_too)}

    def set_aside(self, suite: str, case_ids: Collection[str] | None) -> None:
        """Keep the outputs of these cases, or of all, from serving after a save, since fresh ones were asked for."""
        statement = f"UPDATE answers SET set_aside = 1 WHERE NOT set_aside AND {_OF_SUITE}"
        if case_ids is None:
            self._database.execute(statement, suite)
        else:  # an item is its case's id, a slash and its trial, and "0" is the character after the slash
            rows = [(suite, f"{case_id}/", f"{case_id}0") for case_id in case_ids]
            self._database.write((f"{statement} AND item >= ? AND item < ?", rows))

    def add(self, batch: int, provenance: bytes | None, outputs: list[tuple[str, bytes]]) -> None:
        """Store outputs and any new provenance in one transaction, so that no output is stored without it."""
        outputs = [row if len(row[1]) < _WORTH_PACKING_BYTES else (row[0], zlib.compress(row[1], 1)) for row in outputs]
        # Many rows to a statement: SQLite lets go of the interpreter for each, and a busy run is slow to hand it back.
        parts = (outputs[start : start + _ROWS_AT_ONCE] for start in range(0, len(outputs), _ROWS_AT_ONCE))
        self._database.write(
            ("UPDATE batches SET provenance = ? WHERE id = ?", [(provenance, batch)] if provenance else []),
            *((_insert_outputs(len(part)), [(*chain.from_iterable(part), batch)]) for part in parts),
        )

    def prune(self, suite: str) -> None:
        age = "rank() OVER (PARTITION BY item ORDER BY batch DESC)"
        ranked = f"SELECT rowid AS n, {age} AS age FROM answers WHERE {_OF_SUITE}"
        kept = "SELECT id FROM batches WHERE suite = ?1 AND EXISTS (SELECT 1 FROM answers WHERE batch = id)"
        # A batch holds an item once, so with few batches there is no need to rank a large suite's outputs.
        may_have_old = len(self._database.read("SELECT id FROM batches WHERE suite = ?", suite)) > _OUTPUTS_KEPT
        self._database.write(
            (
                f"DELETE FROM answers WHERE rowid IN (SELECT n FROM ({ranked}) WHERE age > ?)",
                [(suite, _OUTPUTS_KEPT)] if may_have_old else [],
            ),
            (
                f"DELETE FROM batches WHERE suite = ?1 AND id NOT IN ({kept} ORDER BY id DESC LIMIT ?2)",
                [(suite, _BATCHES_KEPT)],
            ),
            ("DELETE FROM files_written WHERE at < ?", [(time.time() - _FILES_KEPT_SECONDS,)]),
        )

    def files_read(self) -> set[str]:
        """Return the files that some suite of the project is known to read."""
        return {path.decode(errors="surrogatepass") for (path,) in self._database.read("SELECT path FROM files_read")}

    def note_read(self, paths: Iterable[str]) -> None:
        if new := set(paths) - self.files_read():
            self._database.write(("INSERT OR IGNORE INTO files_read VALUES (?)", [(_bytes(path),) for path in new]))

    def written_stamp(self, path: str) -> str | None:
        """Return the stamp with which a run last left a file. None if no run is known to write it."""
        query = "SELECT stamp FROM files_written WHERE path = ? AND (stamp != ? OR at > ?)"
        rows = self._database.read(query, _bytes(path), WRITING, time.time() - _LONGEST_RUN_SECONDS)
        return rows[0][0] if rows else None

    def note_written(self, stamps: Mapping[str, str]) -> None:
        if rows := [(_bytes(path), stamp, time.time()) for path, stamp in stamps.items()]:
            self._database.write(("INSERT OR REPLACE INTO files_written VALUES (?, ?, ?)", rows))

    def was_made_by_run(self, path: str) -> bool:
        """Whether a file first appeared during a run, and has not been edited by hand since."""
        return bool(self._database.read("SELECT 1 FROM files_made WHERE path = ?", _bytes(path)))

    def note_made_by_run(self, paths: Iterable[str], *, is_made: bool = True) -> None:
        statement = (
            "INSERT OR IGNORE INTO files_made VALUES (?)" if is_made else "DELETE FROM files_made WHERE path = ?"
        )
        if rows := [(_bytes(path),) for path in paths]:
            self._database.write((statement, rows))

    def outline(self, path: str, source_hash: str) -> bytes | None:
        query = "SELECT outline FROM outlines WHERE path = ? AND source_hash = ?"
        return next((row[0] for row in self._database.read(query, _bytes(path), source_hash)), None)

    def save_outline(self, path: str, source_hash: str, outline: bytes) -> None:
        self._database.execute("INSERT OR REPLACE INTO outlines VALUES (?, ?, ?)", _bytes(path), source_hash, outline)

    def close(self) -> None:
        self._database.close()
