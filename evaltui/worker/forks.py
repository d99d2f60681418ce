"""A worker that is forked before its job is known. Linux only."""

from __future__ import annotations

import gc
import os
import select
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

_MADV_POPULATE_READ, _MADV_POPULATE_WRITE = 22, 23
_MAX_COPIED_BYTES = 250_000_000
_CHUNK_BYTES = 2**21


def can_fork() -> bool:
    """Only Linux tells for sure that no library has started a thread."""
    try:
        return sys.platform == "linux" and len(os.listdir("/proc/self/task")) == 1
    except OSError:
        return False


class Fork:
    """The child leads a process group of its own. It ends without a job if this process goes, or calls `discard`."""

    def __init__(self, work: Callable[[bytes], NoReturn], *, idle: bool) -> None:
        gc.freeze()  # so that the child does not walk these objects to collect garbage
        job, self._job = os.pipe()
        self._ended, alive = os.pipe()
        self._pid = os.fork()
        if self._pid == 0:
            os.close(self._job)
            os.close(self._ended)
            os.setpgid(0, 0)
            if idle:
                _take_own_pages(until=job)
            with open(job, "rb") as pipe:
                order = pipe.readline()
            work(order) if order else os._exit(0)
        os.close(job)
        os.close(alive)

    def run(self, order: bytes, parent: int) -> int:
        """The child's exit code. The parent sends nothing during a job, so its pipe turns readable only as it goes."""
        with suppress(OSError), open(self._job, "wb") as pipe:
            pipe.write(order)
        readable: list[int] = []
        while not readable and os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None:
            readable = select.select([parent, self._ended], [], [], 0.2)[0]
        return self._reap(kill=parent in readable)

    def discard(self) -> None:
        os.close(self._job)
        self._reap(kill=True)

    @property
    def is_alive(self) -> bool:
        return not select.select([self._ended], [], [], 0)[0]

    def _reap(self, *, kill: bool) -> int:
        os.close(self._ended)
        if kill:
            os.kill(self._pid, signal.SIGKILL)
        os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOWAIT)
        with suppress(OSError):
            os.killpg(self._pid, signal.SIGKILL)  # whatever it started
        return os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])


def _take_own_pages(until: int) -> None:
    """A fork faults on each page that it first touches, which takes half of a short run. Do that while waiting."""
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


def end_when_readable(descriptor: int) -> None:
    """Have the kernel end this process group when the parent goes, even while C code holds the interpreter."""
    import fcntl

    with suppress(OSError):
        fcntl.fcntl(descriptor, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(descriptor, fcntl.F_SETFL, fcntl.fcntl(descriptor, fcntl.F_GETFL) | os.O_ASYNC)
