"""Moves what was written from the `-wal` files into the databases, so that each can be copied by itself.

Workers end without closing their connections, and some are killed, so the parent does it for them.
"""

import os
import threading

from evaltui.store.database import FOLDER, Database


class Checkpoints:
    """`finish` does the work. Call `begin` just before, to have threads do most of it while the last workers exit."""

    def __init__(self, root: str) -> None:
        self._root = root
        # They stay open in between, since SQLite forgets how far it got once the last connection to a file is gone.
        self._databases: dict[str, Database] = {}
        self._threads: list[threading.Thread] = []

    def begin(self) -> None:
        if not self._threads:
            self._add_those_with_logs()
            self._threads = [threading.Thread(target=database.checkpoint) for database in self._databases.values()]
            for thread in self._threads:
                thread.start()

    def finish(self) -> None:
        for thread in self._threads:
            thread.join()
        self._add_those_with_logs()
        while self._databases:
            database = self._databases.popitem()[1]
            database.open()
            database.close()

    def _add_those_with_logs(self) -> None:
        folder = os.path.join(self._root, FOLDER)
        try:
            names = [name.removesuffix("-wal") for name in os.listdir(folder) if name.endswith(".db-wal")]
        except OSError:
            return
        for name in names:
            if name not in self._databases and os.path.isfile(os.path.join(folder, name)):
                self._databases[name] = Database(self._root, name, None, lambda warning: None, busy_seconds=1)
