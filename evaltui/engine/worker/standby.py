"""A process that waits, with its imports done, for a suite to run.

Where forking is safe, each suite gets a fork and the standby stays. Elsewhere the standby runs one suite and ends.
"""

from __future__ import annotations

import faulthandler
import gc
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import BinaryIO, NoReturn

import msgspec

from evaltui.engine.job import Job, Preload
from evaltui.engine.worker.capture import Capture
from evaltui.engine.worker.suite_process import SuiteProcess
from evaltui.engine.worker.warming import Warmth
from evaltui.results.events import Event, WorkerExited, WorkerStarted, encode_event


class Standby:
    def __init__(self) -> None:
        # The standard streams are the user's to misuse, so the conversation moves to private copies.
        self._orders: BinaryIO = open(os.dup(0), "rb")  # noqa: SIM115 - open for the life of the process
        self._events: BinaryIO = open(os.dup(1), "wb")  # noqa: SIM115
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        faulthandler.enable(2)
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a KeyboardInterrupt would pass for a fault of the user's code
        _allow_many_sockets()
        self._sending = threading.Lock()
        self._capture = Capture()
        self._warmth = Warmth()
        self._sender = os.getpid()

    def serve(self) -> NoReturn:
        decode = msgspec.json.Decoder(Job | Preload).decode
        for line in self._orders:
            order = decode(line)
            if isinstance(order, Preload):
                self._warmth.preload(order)
            elif _can_fork():
                self._run_in_fork(order)
            else:
                self._run_here(order)
        os._exit(0)

    def _send(self, event: Event) -> None:
        if os.getpid() != self._sender:  # a fork of the user's own
            os._exit(0)
        try:
            with self._sending:
                self._events.write(encode_event(event))
                self._events.flush()
        except OSError:
            _end_process_group()

    def _run_here(self, job: Job, *, forked: bool = False) -> NoReturn:
        self._sender = os.getpid()
        self._send(WorkerStarted(os.getpid()))
        if sys.platform == "linux":
            _end_when_readable(self._orders.fileno())
        if sys.platform != "win32":  # a fork of the user's own must not hold the pipe whose end tells of ours
            os.register_at_fork(after_in_child=lambda: os.dup2(0, self._events.fileno(), inheritable=False))
        if not forked:
            threading.Thread(target=self._end_with_parent, name="evaltui-lifeline", daemon=True).start()
        self._capture.outside_items.clear()
        try:
            SuiteProcess(job, self._send, self._warmth, self._capture).run()
        except BaseException:
            import traceback

            traceback.print_exc(file=sys.__stderr__)
        os._exit(1)

    def _end_with_parent(self) -> None:
        while os.read(self._orders.fileno(), 4096):
            pass
        _end_process_group()

    def _run_in_fork(self, job: Job) -> None:
        import select

        gc.freeze()  # so that the fork does not copy these pages just to collect garbage
        ended, alive = os.pipe()
        if (child := os.fork()) == 0:
            os.close(ended)
            os.setpgid(0, 0)
            self._run_here(job, forked=True)
        os.close(alive)
        # The parent sends nothing during a job, so its pipe turns readable only when the parent is gone.
        while (status := os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT)) is None:
            readable = select.select([self._orders.fileno(), ended], [], [], 0.2)[0]
            if readable:
                break
        os.close(ended)
        if status is None and self._orders.fileno() in readable:
            os.kill(child, signal.SIGKILL)
        os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
        with suppress(OSError):
            os.killpg(child, signal.SIGKILL)  # and whatever it started
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        with suppress(OSError):
            self._events.write(b"\n")  # ends a line that it was killed in the middle of
        self._send(WorkerExited(code))


def _allow_many_sockets() -> None:
    """Each item in flight may hold a connection, and some systems start with room for only 256."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            wanted = 8192 if hard == resource.RLIM_INFINITY else min(hard, 8192)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _can_fork() -> bool:
    """Only Linux tells for sure that no library has started a thread."""
    try:
        return sys.platform == "linux" and len(os.listdir("/proc/self/task")) == 1
    except OSError:
        return False


def _end_when_readable(descriptor: int) -> None:
    """Have the kernel end this process group when the parent goes, even while C code holds the interpreter."""
    import fcntl

    with suppress(OSError):
        fcntl.fcntl(descriptor, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(descriptor, fcntl.F_SETFL, fcntl.fcntl(descriptor, fcntl.F_GETFL) | os.O_ASYNC)


def _end_process_group() -> NoReturn:
    if sys.platform != "win32" and os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)
    os._exit(1)
