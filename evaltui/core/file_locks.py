"""Locks on bytes of a file that belong to one handle, on Linux and macOS.

The usual locks, which SQLite and other engines take, belong to the process. POSIX drops them all as soon as the process
closes any handle on the file, and two processes may then damage it. evaltui shares its process with the user's code, so
each could do that to the other. Windows has no such rule.
"""

from __future__ import annotations

import os
import struct
import sys
from functools import cache
from io import FileIO
from typing import Literal

if sys.platform != "win32":
    import fcntl

LockKind = Literal["shared", "exclusive", "none"]
HAS_LOCKS = sys.platform in ("linux", "darwin")
_IS_MACOS = sys.platform == "darwin"
# F_OFD_GETLK and F_OFD_SETLK, which not every build of Python names, and the layout of C's `struct flock`.
_GET_LOCK, _SET_LOCK, _FLOCK = (92, 90, "qqihh") if _IS_MACOS else (36, 37, "hhqqi4x")


def try_lock(file: FileIO, start: int, length: int, kind: LockKind) -> bool:
    """Set or remove a lock. False only if another lock is in the way, and not where the file system has none."""
    try:
        fcntl.fcntl(file, _SET_LOCK, _flock(start, length, kind))
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True


def is_locked(file: FileIO) -> bool:
    """Whether any part of the file is locked other than through this handle, also by this process."""
    try:
        found = struct.unpack(_FLOCK, fcntl.fcntl(file, _GET_LOCK, _flock(0, 0, "exclusive")))
    except OSError:
        return False
    return bool(found[3 if _IS_MACOS else 0] != fcntl.F_UNLCK)


@cache
def _flock(start: int, length: int, kind: LockKind) -> bytes:
    code = {"shared": fcntl.F_RDLCK, "exclusive": fcntl.F_WRLCK, "none": fcntl.F_UNLCK}[kind]
    fields = (start, length, 0, code, os.SEEK_SET) if _IS_MACOS else (code, os.SEEK_SET, start, length, 0)
    return struct.pack(_FLOCK, *fields)
