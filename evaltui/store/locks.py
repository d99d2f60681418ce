"""Stands in for SQLite's locks on a store, which are dropped when an agent searches or copies the project folder."""

from __future__ import annotations

import os
import sqlite3
from contextlib import suppress
from io import FileIO
from time import monotonic, sleep
from typing import Literal, NamedTuple
from weakref import WeakSet

from evaltui.core.file_locks import HAS_LOCKS, LockKind, try_lock

Work = Literal["read", "write", "upkeep"]  # upkeep is to open, checkpoint or close
_BRIEF_SECONDS = 0.5


class _Bytes(NamedTuple):
    suffix: str  # of the file's name
    start: int
    length: int = 1


# The offsets are those of sqlite.org/walformat.html and of the file format's lock-byte page.
_KEEPS_THE_LOG = _Bytes("", 2**30 + 2, 510)  # or else a process that closes takes itself for the last, and deletes it
_KEEPS_THE_INDEX = _Bytes("-shm", 128)  # or else a process that opens takes itself for the first, and empties it
_HOLDS_OFF_CHECKPOINTS = _Bytes("-shm", 123)
# These two bytes are evaltui's own, since an exclusive lock on SQLite's would shut out our own connection too.
_WRITE, _UPKEEP = _Bytes("", 2**30 + 512), _Bytes("", 2**30 + 513)
_WRITE_AND_UPKEEP = _WRITE._replace(length=2)  # any write may end in a checkpoint


class Locks:
    """The locks of one connection. Where the system or the file allows none, SQLite's own have to do."""

    def __init__(self, path: str, busy_seconds: float) -> None:
        self._path, self._busy_seconds = os.path.realpath(path), busy_seconds
        self._files: dict[str, FileIO] = {}
        self._given_up: set[_Bytes] = set()
        self._open("")
        _all_locks.add(self)

    def join_log(self) -> None:
        """Count as a user of the `-wal` file, which the connection has opened."""
        self._open("-shm")
        self._set_soon(_KEEPS_THE_LOG, "shared")
        self._set_soon(_KEEPS_THE_INDEX, "shared")

    def leave_log(self) -> None:
        """Let the connection delete the `-wal` file if it is the last to close. SQLite may test either lock."""
        self._set(_KEEPS_THE_LOG, "none")
        self._set(_KEEPS_THE_INDEX, "none")

    def acquire(self, work: Work) -> None:
        """Wait until no other process can spoil the work. A read does not wait for a write."""
        if work == "read":
            self._set_soon(_HOLDS_OFF_CHECKPOINTS, "shared")
        elif work == "upkeep":
            self._set_soon(_UPKEEP, "exclusive")
        elif not (self._set_soon(_WRITE_AND_UPKEEP, "exclusive") or self._set(_WRITE, "exclusive", self._busy_seconds)):
            raise sqlite3.OperationalError("database is locked")

    def release(self, work: Work) -> None:
        self._set(_HOLDS_OFF_CHECKPOINTS if work == "read" else _WRITE_AND_UPKEEP, "none")

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()

    def _open(self, suffix: str) -> None:
        if HAS_LOCKS:
            with suppress(OSError):
                self._files[suffix] = FileIO(self._path + suffix, "r+")

    def _set_soon(self, where: _Bytes, kind: LockKind) -> bool:
        """Wait briefly, and only once for the same holder: Ctrl-Z may have stopped it in a checkpoint."""
        is_set = self._set(where, kind, 0 if where in self._given_up else min(self._busy_seconds, _BRIEF_SECONDS))
        (self._given_up.discard if is_set else self._given_up.add)(where)
        return is_set

    def _set(self, where: _Bytes, kind: LockKind, seconds: float = 0) -> bool:
        file, deadline = self._files.get(where.suffix), monotonic() + seconds
        while file is not None and not try_lock(file, where.start, where.length, kind):
            if monotonic() >= deadline:
                return False
            sleep(0.001)
        return True


def _close_parents_locks() -> None:
    """A fork shares the open files, and would keep their locks after its parent was killed."""
    for locks in list(_all_locks):
        locks.close()


_all_locks: WeakSet[Locks] = WeakSet()
if HAS_LOCKS:
    os.register_at_fork(after_in_child=_close_parents_locks)
