"""A process that waits, with its imports done, for a suite to run.

Where forking is safe, each suite gets a fork and the standby stays. Elsewhere the standby runs one suite and ends.
"""

from __future__ import annotations

import faulthandler
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import BinaryIO, NoReturn

import msgspec

from evaltui.results.events import Event, WorkerExited, WorkerStarted, encode_event
from evaltui.worker import forks
from evaltui.worker.capture import Capture
from evaltui.worker.preloader import Warmth
from evaltui.worker.protocol import Job, Preload
from evaltui.worker.suite_process import SuiteProcess

_decode = msgspec.json.Decoder(Job | Preload).decode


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
        self._spare: forks.Fork | None = None
        self._sender = os.getpid()

    def serve(self) -> NoReturn:
        for line in self._orders:
            order = _decode(line)
            if isinstance(order, Preload):
                self._discard_spare()
                self._warmth.preload(order)
            elif forks.can_fork():
                self._run_in_fork(line)
            else:
                self._run_here(order)
            if order.watching and forks.can_fork():
                self._spare = forks.Fork(self._run_forked, idle=True)
        os._exit(0)

    def _discard_spare(self) -> None:
        if self._spare is not None:
            self._spare.discard()
            self._spare = None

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
            forks.end_when_readable(self._orders.fileno())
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

    def _run_in_fork(self, order: bytes) -> None:
        if self._spare is not None and not self._spare.is_alive:
            self._discard_spare()
        fork, self._spare = self._spare or forks.Fork(self._run_forked, idle=False), None
        code = fork.run(order, self._orders.fileno())
        with suppress(OSError):
            self._events.write(b"\n")  # ends a line that it was killed in the middle of
        self._send(WorkerExited(code))

    def _run_forked(self, order: bytes) -> NoReturn:
        job = _decode(order)
        assert isinstance(job, Job)
        self._run_here(job, forked=True)


def _allow_many_sockets() -> None:
    """Each item in flight may hold a connection, and some systems start with room for only 256."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            wanted = 8192 if hard == resource.RLIM_INFINITY else min(hard, 8192)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _end_process_group() -> NoReturn:
    if sys.platform != "win32" and os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)
    os._exit(1)
