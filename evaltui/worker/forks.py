"""What forking workers needs from the system. Linux only."""

from __future__ import annotations

import os
import select
import signal
import sys
from contextlib import suppress

_MADV_POPULATE_READ, _MADV_POPULATE_WRITE = 22, 23
_MAX_COPIED_BYTES = 250_000_000
_CHUNK_BYTES = 2**21


def can_fork() -> bool:
    """Whether this process has a single thread. Only Linux tells that for sure."""
    try:
        return sys.platform == "linux" and len(os.listdir("/proc/self/task")) == 1
    except OSError:
        return False


def open_files() -> set[str]:
    """The file descriptors of this process, which its forks would share."""
    return set(os.listdir("/proc/self/fd")) if can_fork() else set()


def reap(pid: int) -> int:
    """End a fork's process group, and return the fork's exit code."""
    with suppress(OSError):
        os.killpg(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def take_own_pages(until: int) -> None:
    """Copy the shared memory pages until a command comes. Faulting on each later would take half of a short run."""
    with suppress(ImportError, OSError):
        import ctypes

        madvise = ctypes.CDLL(None).madvise
        budget = _MAX_COPIED_BYTES
        with open("/proc/self/maps") as maps:
            regions = [line.split()[:2] for line in maps]
        for span, access in regions:
            start, end = (int(address, 16) for address in span.split("-"))
            for address in range(start, end, _CHUNK_BYTES) if access[0] + access[3] == "rp" else ():
                size = min(end - address, _CHUNK_BYTES)
                budget -= size
                if budget < 0 or select.select([until], [], [], 0)[0]:
                    return
                advice = _MADV_POPULATE_WRITE if access[1] == "w" else _MADV_POPULATE_READ
                madvise(ctypes.c_void_p(address), ctypes.c_size_t(size), advice)
