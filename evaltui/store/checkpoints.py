"""Moves what was written from the `-wal` files into the databases, so that each can be copied by itself.

Workers end without closing their connections, and some are killed, so the parent does it for them. It does not do so
during a run: a process that reads these files loses its locks on them, and its log could then be deleted under it.
"""

import os
import sqlite3
import threading
from contextlib import suppress

from evaltui.store.database import FOLDER, checkpoint


class Checkpoints:
    """`finish` does the work. Call `begin` just before, to have threads do most of it while the last workers exit."""

    def __init__(self, root: str) -> None:
        self._folder = os.path.join(root, FOLDER)
        # They stay open in between, since SQLite forgets how far it got once the last connection to a file is gone.
        self._connections: dict[str, sqlite3.Connection] = {}
        self._threads: list[threading.Thread] = []

    def begin(self) -> None:
        if not self._threads:
            self._threads = [threading.Thread(target=self._checkpoint, args=[path]) for path in self._with_logs()]
            for thread in self._threads:
                thread.start()

    def finish(self) -> None:
        for thread in self._threads:
            thread.join()
        for path in self._with_logs():
            self._checkpoint(path)
        while self._connections:
            self._connections.popitem()[1].close()

    def _with_logs(self) -> list[str]:
        try:
            names = [name.removesuffix("-wal") for name in os.listdir(self._folder) if name.endswith(".db-wal")]
        except OSError:
            return []
        return [path for name in names if os.path.isfile(path := os.path.join(self._folder, name))]

    def _checkpoint(self, path: str) -> None:
        with suppress(sqlite3.Error):
            if path not in self._connections:
                self._connections[path] = sqlite3.connect(path, timeout=1, check_same_thread=False)
            checkpoint(self._connections[path])
