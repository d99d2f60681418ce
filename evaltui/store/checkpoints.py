"""Moves what was written from the `-wal` files into the databases, so that each can be copied by itself.

Workers end without closing their connections, and some are killed, so the parent does it for them.
"""

import os
import sqlite3
import threading
from contextlib import suppress

from evaltui.store.database import FOLDER, checkpoint


class Checkpoints:
    """`finish` does the work. Call `begin` just before, to have a thread do most of it while the last workers exit."""

    def __init__(self, root: str) -> None:
        self._folder = os.path.join(root, FOLDER)
        # They stay open in between, since SQLite forgets how far it got once the last connection to a file is gone.
        self._connections: dict[str, sqlite3.Connection] = {}
        self._thread: threading.Thread | None = None

    def begin(self) -> None:
        if self._thread is None:
            self._thread = threading.Thread(target=self._checkpoint_each, name="evaltui-checkpoints", daemon=True)
            self._thread.start()

    def finish(self) -> None:
        if self._thread is not None:
            self._thread.join()
        self._checkpoint_each()
        while self._connections:
            self._connections.popitem()[1].close()

    def _checkpoint_each(self) -> None:
        with suppress(OSError):
            for name in os.listdir(self._folder):
                path = os.path.join(self._folder, name.removesuffix("-wal"))
                if name.endswith(".db-wal") and os.path.isfile(path):
                    with suppress(sqlite3.Error):
                        if path not in self._connections:
                            self._connections[path] = sqlite3.connect(path, timeout=1, check_same_thread=False)
                        checkpoint(self._connections[path])
