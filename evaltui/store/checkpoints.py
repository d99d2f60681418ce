"""Moves what was written from the `-wal` files into the databases, so that each can be copied by itself.

Workers end without closing their connections, and some are killed, so the parent does it for them.
"""

import os
import sqlite3
import threading
from contextlib import suppress
from queue import Empty, SimpleQueue

from evaltui.store.database import FOLDER, checkpoint

_EVERY_SECONDS = 0.1


class Checkpoints:
    """`close` does all that is left. After `start`, a thread does most of it while the suites run."""

    def __init__(self, root: str) -> None:
        self._folder = os.path.join(root, FOLDER)
        # They stay open, since SQLite forgets how far it got once the last connection to a file is gone.
        self._connections: dict[str, sqlite3.Connection] = {}
        self._go_on: SimpleQueue[bool] = SimpleQueue()
        self._thread = threading.Thread(target=self._repeat, name="evaltui-checkpoints", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def hurry(self) -> None:
        """Have the thread do the next one now."""
        if self._thread.is_alive():
            self._go_on.put(True)

    def close(self) -> None:
        if self._thread.is_alive():
            self._go_on.put(False)
            self._thread.join()
        self._checkpoint_each()
        while self._connections:
            self._connections.popitem()[1].close()

    def _repeat(self) -> None:
        while True:
            with suppress(Empty):
                if not self._go_on.get(timeout=_EVERY_SECONDS):
                    return
            self._checkpoint_each()

    def _checkpoint_each(self) -> None:
        with suppress(OSError):
            for name in os.listdir(self._folder):
                path = os.path.join(self._folder, name.removesuffix("-wal"))
                if name.endswith(".db-wal") and os.path.isfile(path):
                    with suppress(sqlite3.Error):
                        if path not in self._connections:
                            self._connections[path] = sqlite3.connect(path, timeout=1, check_same_thread=False)
                        checkpoint(self._connections[path])
