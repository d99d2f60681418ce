"""Stores judges' replies, by the hash of the exact request."""

from collections.abc import Callable

from evaltui.store.database import Database

NAME = "judgements.db"
_MIGRATIONS = ("CREATE TABLE replies (request TEXT PRIMARY KEY, reply BLOB NOT NULL)",)


class JudgeCache:
    def __init__(self, root: str, warn: Callable[[str], None]) -> None:
        self._database = Database(root, NAME, _MIGRATIONS, warn)

    def get(self, key: str) -> str | None:
        rows = self._database.read("SELECT reply FROM replies WHERE request = ?", key)
        return rows[0][0].decode(errors="replace") if rows else None

    def put(self, key: str, reply: str) -> None:
        """Save a reply at once, so that it is not paid for again if the process is killed."""
        self._database.execute("INSERT OR REPLACE INTO replies VALUES (?, ?)", key, reply.encode(errors="replace"))

    def close(self) -> None:
        self._database.close()
