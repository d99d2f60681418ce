"""Stores each suite's latest target outputs, with what they depend on."""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import NamedTuple

import msgspec

from evaltui.store.database import Database

NAME = "outputs.db"
_ROWS_AT_ONCE = 400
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
)


class Generation(NamedTuple):
    """Outputs that one version of a target made."""

    id: int
    code: list[str]
    dependencies: list[tuple[str, str]]


def _bytes(name: str) -> bytes:
    return name.encode(errors="surrogatepass")  # file names need not be valid text


def _insert_outputs(count: int) -> str:
    rows = ", ".join(["(?, ?)"] * count)
    return f"INSERT OR REPLACE INTO outputs SELECT id, column1, column2 FROM (VALUES {rows}), generations WHERE id = ?"


class OutputStore:
    """Reads and writes `outputs.db`. A write to a generation that another process has replaced does nothing."""

    def __init__(self, root: str, warn: Callable[[str], None]) -> None:
        self._database = Database(root, NAME, _MIGRATIONS, warn)

    def latest(self, suite: str) -> Generation | None:
        for generation, code in self._database.read("SELECT id, code FROM generations WHERE suite = ?", suite):
            rows = self._database.read("SELECT name, signature FROM dependencies WHERE generation = ?", generation)
            named = [(name.decode(errors="surrogatepass"), signature) for name, signature in rows]
            return Generation(generation, msgspec.json.decode(code), named)
        return None

    def replace(self, suite: str, code: list[str]) -> int | None:
        statement = "INSERT OR REPLACE INTO generations (suite, code) VALUES (?, ?)"
        return self._database.execute(statement, suite, msgspec.json.encode(code))

    def outputs(self, generation: int) -> dict[str, bytes]:
        return dict(self._database.read("SELECT item, answers FROM outputs WHERE generation = ?", generation))

    def forget(self, generation: int, items: Iterable[str]) -> None:
        rows = [(generation, item) for item in items]
        self._database.write(("DELETE FROM outputs WHERE generation = ? AND item = ?", rows))

    def add(self, generation: int, dependencies: Iterable[tuple[str, str]], outputs: list[tuple[str, bytes]]) -> None:
        """Store outputs and their dependencies in one transaction, so that no output is stored without them."""
        # Many rows to a statement: SQLite lets go of the interpreter for each, and a busy run is slow to hand it back.
        parts = (outputs[start : start + _ROWS_AT_ONCE] for start in range(0, len(outputs), _ROWS_AT_ONCE))
        self._database.write(
            (
                "INSERT OR IGNORE INTO dependencies SELECT id, ?, ? FROM generations WHERE id = ?",
                [(_bytes(name), signature, generation) for name, signature in dependencies],
            ),
            *((_insert_outputs(len(part)), [(*chain.from_iterable(part), generation)]) for part in parts),
        )

    def outline(self, path: str, source_hash: str) -> bytes | None:
        query = "SELECT outline FROM outlines WHERE path = ? AND source_hash = ?"
        return next((row[0] for row in self._database.read(query, _bytes(path), source_hash)), None)

    def save_outline(self, path: str, source_hash: str, outline: bytes) -> None:
        self._database.execute("INSERT OR REPLACE INTO outlines VALUES (?, ?, ?)", _bytes(path), source_hash, outline)

    def close(self) -> None:
        self._database.close()
