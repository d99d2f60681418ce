"""The main loop of a worker process.

A process that has imported ahead, or has loaded a file with several suites, forks a copy of itself for each job. Where
forking is not safe, the process does one job and ends.
"""

from __future__ import annotations

import gc
import os
import signal
import sys
from contextlib import nullcontext, suppress
from typing import NoReturn

from evaltui.core.gc import collect_rarely
from evaltui.worker import forks
from evaltui.worker.capture import Capture
from evaltui.worker.channel import Channel
from evaltui.worker.preloader import Preloader
from evaltui.worker.protocol import Fork, Job, PreloadCommand, Ready, Reap, Reaped
from evaltui.worker.suite_process import SuiteProcess


class ForkServer:
    def __init__(self) -> None:
        self._channel = Channel(int(sys.argv.pop()) if sys.argv[1:] else None)
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a KeyboardInterrupt would pass for a fault of the user's code
        _allow_many_sockets()
        collect_rarely()
        self._capture = Capture()
        self._preloader = Preloader()
        self._loaded: SuiteProcess | None = None

    def serve(self) -> NoReturn:
        self._report_ready()
        try:
            while True:
                match self._channel.receive():
                    case PreloadCommand() as command:
                        self._preloader.preload(command)
                        self._report_ready()
                    case Fork(idle):
                        self._fork(idle=idle)
                    case Reap(pid):
                        self._channel.send(Reaped(forks.reap(pid)))
                    case Job() as job:
                        self._work(job)
        except BaseException:
            import traceback

            traceback.print_exc(file=sys.__stderr__)
        os._exit(1)

    def _report_ready(self) -> None:
        self._channel.send(Ready(os.getpid(), forks.can_fork()))

    def _fork(self, *, idle: bool) -> None:
        gc.freeze()  # so that the child does not walk these objects to collect garbage
        with self._loaded.unobserved() if self._loaded else nullcontext():
            is_child = self._channel.fork()
        if is_child:
            self._report_ready()
            if idle:
                forks.take_own_pages(until=self._channel.fileno())

    def _work(self, job: Job) -> None:
        """Run the job's suite and end the process, unless the file is to be shared by forks."""
        if self._loaded is None:
            self._capture.outside_items.clear()
            self._loaded = SuiteProcess(job, self._channel, self._preloader, self._capture)
            if self._loaded.load():
                return
        self._loaded.run(job)


def _allow_many_sockets() -> None:
    """Raise the limit on open files: each item may hold a connection, and some systems allow only 256."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            wanted = 8192 if hard == resource.RLIM_INFINITY else min(hard, 8192)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
