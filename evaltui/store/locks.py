"""Stands in for SQLite's locks on a store, which are dropped when an agent searches or copies the project folder."""

from __future__ import annotations

import os
import sqlite3
from contextlib import suppress
from io import FileIO
from time import monotonic, sleep
from typing import NamedTuple
from weakref import WeakSet

from evaltui.core.file_locks import HAS_LOCKS, LockKind, try_lock


class _Bytes(NamedTuple):
    suffix: str  # of the file's name
    start: int
    length: int = 1


# The offsets are those of sqlite.org/walformat.html and of the file format's lock-byte page.
_KEEPS_THE_LOG = _Bytes("", 2**30 + 2, 510)  # or else a process that closes takes itself for the last, and deletes it
_KEEPS_THE_INDEX = _Bytes("-shm", 128)  # or else a process that opens takes itself for the first, and empties it
_HOLDS_OFF_CHECKPOINTS = _Bytes("-shm", 123)
_ONE_WRITER = _Bytes("", 2**30 + 512)  # evaltui's own byte: a lock on SQLite's would shut out our own connection


class Locks:
    """The locks of one connection. Where the system or the file allows none, SQLite's own have to do."""

    def __init__(self, path: str, busy_seconds: float) -> None:
        self._path, self._busy_seconds = os.path.realpath(path), busy_seconds
        self._files: dict[str, FileIO] = {}
        self._open("")
        _all_locks.add(self)

    def join_log(self) -> None:
        """Count as a user of the `-wal` file, which the connection has opened."""
        self._open("-shm")
        self._set(_KEEPS_THE_LOG, "shared")
        self._set(_KEEPS_THE_INDEX, "shared")

    def leave_log(self) -> None:
        self._set(_KEEPS_THE_LOG, "none")

    def acquire(self, *, to_write: bool) -> None:
        """Wait until no other process can spoil a read, or a write. Readers and writers do not wait for each other."""
        if to_write:
            self._set(_ONE_WRITER, "exclusive")
        else:
            self._set(_HOLDS_OFF_CHECKPOINTS, "shared")

    def release(self, *, to_write: bool) -> None:
        self._set(_ONE_WRITER if to_write else _HOLDS_OFF_CHECKPOINTS, "none")

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()

    def _open(self, suffix: str) -> None:
        if HAS_LOCKS:
            with suppress(OSError):
                self._files[suffix] = FileIO(self._path + suffix, "r+")

    def _set(self, where: _Bytes, kind: LockKind) -> None:
        file, deadline = self._files.get(where.suffix), monotonic() + self._busy_seconds
        while file is not None and not try_lock(file, where.start, where.length, kind):
            if monotonic() > deadline:
                raise sqlite3.OperationalError("database is locked")
            sleep(0.001)


def _close_parents_locks() -> None:
    """A fork shares the open files, and would keep their locks after its parent was killed."""
    for locks in list(_all_locks):
        locks.close()


_all_locks: WeakSet[Locks] = WeakSet()
if HAS_LOCKS:
    os.register_at_fork(after_in_child=_close_parents_locks)
