"""Opens files that the user's code may have locked, without dropping those locks. See `file_locks`."""

import atexit
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO

from evaltui.core.file_locks import HAS_LOCKS, is_locked

_SQLITE_HEADER = b"SQLite format 3\0"
_KEPT_UNLOCKED = 16  # of the handles that are left open, the newest stay so even if their file has no lock
_left_open: dict[FileIO, os.stat_result] = {}  # the oldest first. A thread that pops a handle has it to itself.


@contextmanager
def open_shared(path: str) -> Iterator[FileIO]:
    """Open a file to read. If closing it could drop a lock, it is left open, and serves the next read."""
    file = _take_left_open(path) or FileIO(path)
    try:
        yield file
    finally:
        if HAS_LOCKS and (_may_be_locked_soon(file) or is_locked(file)):
            _left_open[file] = os.fstat(file.fileno())
            _close_unlocked(list(_left_open)[:-_KEPT_UNLOCKED])
        else:
            file.close()


def _take_left_open(path: str) -> FileIO | None:
    if _left_open:
        wanted = os.stat(path)
        for file, status in _left_open.copy().items():
            if os.path.samestat(status, wanted) and _left_open.pop(file, None) is not None:
                file.seek(0)
                return file
    return None


def _may_be_locked_soon(file: FileIO) -> bool:
    """Whether this is a database on which another thread could begin a transaction at any moment."""
    with suppress(OSError):
        return threading.active_count() > 1 and os.pread(file.fileno(), len(_SQLITE_HEADER), 0) == _SQLITE_HEADER
    return False


def _close_unlocked(files: list[FileIO]) -> None:
    for file in files:
        if status := _left_open.pop(file, None):
            if is_locked(file):
                _left_open[file] = status
            else:
                file.close()


def _close_all() -> None:
    while _left_open:
        _left_open.popitem()[0].close()


if HAS_LOCKS:
    atexit.register(_close_all)
    os.register_at_fork(after_in_child=_close_all)  # it has none of the locks, and would share its place in each file
