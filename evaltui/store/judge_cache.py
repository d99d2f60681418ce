"""Stores judges' replies, by the hash of the exact request."""

from collections.abc import Callable
from functools import cache
from time import time

from evaltui.store.database import Database

NAME = "judgements.db"
_MIGRATIONS = (
    "CREATE TABLE replies (request TEXT PRIMARY KEY, reply BLOB NOT NULL)",
    "ALTER TABLE replies ADD COLUMN saved_at REAL NOT NULL DEFAULT 0",
)
_SAVE = """
    INSERT INTO replies VALUES (?1, ?2, ?3) ON CONFLICT (request) DO UPDATE SET reply = ?2, saved_at = ?3
    WHERE saved_at < ?4
"""


class JudgeCache:
    def __init__(self, root: str, warn: Callable[[str], None]) -> None:
        warn = cache(warn)  # once, though both connections meet the fault
        self._database = Database(root, NAME, _MIGRATIONS, warn)
        self._for_reading = Database(root, NAME, _MIGRATIONS, warn)  # so that no look-up queues behind the writes

    def get(self, key: str, since: float = 0.0) -> str | None:
        rows = self._for_reading.read("SELECT reply FROM replies WHERE request = ? AND saved_at >= ?", key, since)
        if not rows:
            self._database.open()  # now, or else all the first replies would queue behind the making of the file
        return rows[0][0].decode(errors="replace") if rows else None

    def put(self, key: str, reply: str, since: float = 0.0) -> bool:
        """Save a reply at once, so that a kill does not lose it. False if one since `since` is kept instead."""
        return self._database.changes_a_row(_SAVE, key, reply.encode(errors="replace"), time(), since)

    def close(self) -> None:
        self._for_reading.close()
        self._database.close()
