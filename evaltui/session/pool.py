"""The parent's side of the standby processes."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from subprocess import Popen

import msgspec

from evaltui.results.events import Event, WarmUp, WorkerExited, WorkerStarted, decode_event
from evaltui.session.launch import launch
from evaltui.worker.protocol import LIBRARIES, Job, Preload

_MAX_DEDICATED = 3
_TAIL_BYTES = 4000


class Standby:
    """One process, and the worker that it becomes or forks. Events reach `deliver` on a thread of its own."""

    def __init__(self, process: Popen[bytes], deliver: Callable[[Standby, Event], None]) -> None:
        self._process = process
        self._deliver = deliver
        self._worker: int | None = None
        self._output = b""
        self.gone = False
        self.preloaded = Preload()
        self._draining = threading.Thread(target=self._drain_output, daemon=True)
        self._draining.start()
        threading.Thread(target=self._read_events, daemon=True).start()

    def send(self, order: Job | Preload) -> None:
        assert self._process.stdin is not None
        if isinstance(order, Job):
            self._output = b""
        with suppress(OSError, ValueError):  # it is gone, and the reader reports that
            self._process.stdin.write(msgspec.json.encode(order) + b"\n")
            self._process.stdin.flush()

    def output(self) -> str:
        """The end of what was written past Python's streams, such as the trace of a crash."""
        self._draining.join(0.05)
        return self._output.decode(errors="replace")

    def kill_worker(self) -> None:
        if (worker := self._worker) is None:
            self.kill()
        else:
            _kill_group(worker)

    def kill(self) -> None:
        self.gone = True
        if (worker := self._worker) is not None:
            _kill_group(worker)
        if self._process.returncode is None:
            _kill_group(self._process.pid)

    def _read_events(self) -> None:
        assert self._process.stdout is not None and self._process.stdin is not None
        with self._process.stdout as lines:
            for line in lines:
                try:
                    event = decode_event(line)
                except msgspec.DecodeError:  # cut off by a kill; the missing items make the run incomplete
                    continue
                if isinstance(event, WorkerStarted | WorkerExited):
                    self._worker = event.pid if isinstance(event, WorkerStarted) else None
                    if self.gone:  # it was killed just after forking, before the worker was known
                        self.kill()
                self._deliver(self, event)
        self.gone = True
        code = self._process.wait()
        self.kill()
        self._worker = None
        with suppress(OSError):
            self._process.stdin.close()
        self._deliver(self, WorkerExited(code))

    def _drain_output(self) -> None:
        assert self._process.stderr is not None
        with self._process.stderr as stream:
            while chunk := os.read(stream.fileno(), 65536):
                self._output = (self._output + chunk)[-_TAIL_BYTES:]


def _kill_group(pid: int) -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            os.kill(pid, signal.SIGTERM)
        else:
            os.killpg(pid, signal.SIGKILL)


class Standbys:
    """One standby for any suite, and a few that have imported the third-party modules of particular ones."""

    def __init__(
        self, environment: dict[str, str], deliver: Callable[[Standby, Event], None], first: Popen[bytes] | None
    ) -> None:
        self.environment = environment
        self.libraries: tuple[str, ...] = ()
        self._watching = False
        self._deliver = deliver
        self._kept: dict[tuple[str, ...], Standby] = {(): Standby(first, deliver)} if first else {}
        self._at_work: Standby | None = None

    def take(self, warm_up: WarmUp | None) -> Standby:
        """A standby, warmed for `warm_up` if there is one. With None, a new one that has imported nothing ahead."""
        if warm_up is None:
            self._at_work = Standby(launch(self.environment), self._deliver)
        else:
            self._at_work = self._ready(warm_up if _key(warm_up) in self._kept else WarmUp())
        return self._at_work

    def release(self) -> None:
        """The worker of the one that was taken has ended."""
        if self._at_work is not None and self._at_work not in self._kept.values():
            self._at_work.kill()
        self._at_work = None

    def prepare_for(self, warm_ups: list[WarmUp]) -> None:
        """Have standbys ready for the last few of these, and for any other suite."""
        self.libraries, self._watching = LIBRARIES, True
        dedicated = list({_key(each): each for each in warm_ups if each.modules}.values())[-_MAX_DEDICATED:]
        wanted = {_key(each): each for each in (*dedicated, WarmUp())}
        for key in self._kept.keys() - wanted.keys():
            self._kept.pop(key).kill()
        for warm_up in wanted.values():
            self._ready(warm_up)

    def _ready(self, warm_up: WarmUp) -> Standby:
        standby = self._kept.get(_key(warm_up))
        if standby is None or standby.gone:
            standby = self._kept[_key(warm_up)] = Standby(launch(self.environment), self._deliver)
        order = Preload(self.libraries, warm_up if warm_up.modules else WarmUp(), self._watching)
        if order != standby.preloaded:
            standby.preloaded = order
            standby.send(order)
        return standby

    def restart(self, environment: dict[str, str]) -> None:
        """What they have imported is out of date. One that is at work finishes first."""
        self.environment = environment
        for standby in self._kept.values():
            if standby is not self._at_work:
                standby.kill()
        self._kept = {}

    def close(self) -> None:
        self.restart(self.environment)
        self.release()


def _key(warm_up: WarmUp) -> tuple[str, ...]:
    if not warm_up.modules:
        return ()
    return (*sorted({name.partition(".")[0] for name in warm_up.modules}), "/", *warm_up.imports)
