"""Notices when someone else changes a file between two of this process's own writes to it, or after the last."""

import os
import stat
import threading
from contextlib import suppress

from evaltui.observe.project_files import Stamp

_DESCRIPTORS = "/dev/fd"


class OutsideEdits:
    """Nothing tells when a write ends. So a file is taken as finished once it has been closed for a whole tick."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # a signal handler or a finaliser may write too
        self._pid = os.getpid()
        self._recent: set[str] = set()  # written since the last tick
        self._unfinished: set[str] = set()
        self._left: dict[str, Stamp | None] = {}  # each finished file, as this process left it
        self._edited: set[str] = set()

    def before_write(self, path: str) -> None:
        if os.getpid() != self._pid:  # a fork may have copied the lock while it was held
            return
        path = os.path.realpath(path)
        with self._lock:
            inside = [file for file in self._left if file.startswith(path + os.sep)] if os.path.isdir(path) else []
            for file in (path, *inside):
                self._compare(file)
                self._left.pop(file, None)
                self._recent.add(file)

    def tick(self) -> None:
        with self._lock:
            quiet = self._unfinished - self._recent
            self._unfinished, self._recent = self._unfinished | self._recent, set()
            if quiet and os.path.isdir(_DESCRIPTORS):
                open_inodes = _open_inodes()
                for path in quiet:
                    stamp = _content_stamp(path)
                    if stamp is None or stamp[2] not in open_inodes:
                        self._left[path] = stamp
                        self._unfinished.remove(path)

    def edited(self) -> set[str]:
        """Return the real paths of the files that were edited."""
        with self._lock:
            for path in self._left:
                self._compare(path)
            return self._edited.copy()

    def _compare(self, path: str) -> None:
        # A file that is gone does not count: `rmtree` removes it under a name that is not its path.
        if path in self._left and _content_stamp(path) not in (self._left[path], None):
            self._edited.add(path)


def _content_stamp(path: str) -> Stamp | None:
    """Stamp a regular file, in a way that a new mode or link leaves alone."""
    with suppress(OSError, ValueError):
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode):
            return status.st_mtime_ns, status.st_size, status.st_ino
    return None


def _open_inodes() -> set[int]:
    inodes = set()
    for descriptor in os.listdir(_DESCRIPTORS):
        with suppress(OSError):
            inodes.add(os.fstat(int(descriptor)).st_ino)
    return inodes
