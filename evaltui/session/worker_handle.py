"""The parent's side of one worker process."""

from __future__ import annotations

import _socket
import os
import signal
import sys
import threading
from array import array
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

import msgspec

from evaltui.results.events import Event
from evaltui.session.launch import Connection
from evaltui.worker.protocol import Command, Fork, PreloadCommand, Ready, Reap, Reaped, WorkerExited, decode_event

_TAIL_BYTES = 4000
_PIPE_BYTES = 65536


class WorkerHandle:
    """Sends commands to a process. Its events reach `deliver` on a thread of its own, with `WorkerExited` last."""

    def __init__(
        self,
        connection: Connection,
        deliver: Callable[[WorkerHandle, Event], None],
        server: WorkerHandle | None = None,
    ) -> None:
        self._connection, self._deliver = connection, deliver
        self._server = server  # that forked it
        self._lock = threading.RLock()
        self._reaping = threading.Lock()
        self._reaped = SimpleQueue[int | None]()
        self._output = b""
        self._pid = connection.process.pid if connection.process else None
        self._busy = 1  # how many `Ready` events are still to come
        self._retired = self._killed = False
        self.forks = 0  # that are alive
        self.exit_code: int | None = None
        self.can_fork = False
        self.gone = False
        self.preloaded: PreloadCommand = server.preloaded if server else PreloadCommand()
        self._draining = threading.Thread(target=self._drain_output, daemon=True)
        self._draining.start()
        threading.Thread(target=self._read_events, daemon=True).start()

    @property
    def is_busy(self) -> bool:
        """Whether it is still starting or importing ahead, or was when it died."""
        return self._busy > 0

    def send(self, command: Command, descriptors: list[int] | None = None) -> None:
        data, commands = msgspec.json.encode(command) + b"\n", self._connection.commands
        with self._lock, suppress(OSError, ValueError):  # it is gone, and the reader reports that
            if isinstance(commands, _socket.socket):
                rights = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, array("i", descriptors))] if descriptors else []
                if rest := data[commands.sendmsg([data], rights) :]:
                    commands.sendall(rest)
            else:
                commands.write(data)
                commands.flush()

    def preload(self, command: PreloadCommand) -> None:
        with self._lock:
            self.preloaded = command
            self._busy += 1
            self.send(command)

    def fork(self, *, idle: bool = False) -> WorkerHandle:
        """Have the process fork. The new worker can be sent commands at once."""
        connection = Connection()
        with connection as far_ends, self._lock:
            self.forks += 1
            self.send(Fork(idle), far_ends)
        return WorkerHandle(connection, self._deliver, self)

    def output(self) -> str:
        """The end of what was written past Python's streams, such as the trace of a crash."""
        self._draining.join(0.05)
        return self._output.decode(errors="replace")

    def kill(self) -> None:
        """End the process, and all that it started but its forks."""
        with self._lock:
            self._killed = True
            if self._pid is not None:
                with suppress(OSError):
                    if sys.platform == "win32":
                        os.kill(self._pid, signal.SIGTERM)
                    else:
                        os.killpg(self._pid, signal.SIGKILL)

    def retire(self) -> None:
        """Kill the process once its forks have ended, since only it can learn their exit codes."""
        with self._lock:
            self._retired = True
            if not self.forks:
                self.kill()

    def _reap(self, pid: int | None) -> int | None:
        """Wait for the exit code of a fork whose channel has closed."""
        code = None
        with self._reaping:
            if pid is not None and not self.gone:
                self.send(Reap(pid))
                code = self._reaped.get()
        with self._lock:
            self.forks -= 1
            if self._retired:
                self.retire()
        return code

    def _read_events(self) -> None:
        with open(self._connection.events, "rb", buffering=_PIPE_BYTES) as lines:
            for line in lines:
                try:
                    event = decode_event(line)
                except msgspec.DecodeError:  # cut off by a kill; the missing items make the run incomplete
                    continue
                if isinstance(event, Reaped):
                    self._reaped.put(event.code)
                    continue
                if isinstance(event, Ready):
                    self._note_ready(event)
                self._deliver(self, event)
        self.exit_code = self._clean_up()
        self._deliver(self, WorkerExited())

    def _note_ready(self, event: Ready) -> None:
        with self._lock:
            self._pid, self.can_fork = event.pid, event.can_fork
            self._busy -= 1
            if self._killed:  # before its process id was known
                self.kill()

    def _clean_up(self) -> int | None:
        """End whatever the process left running, and return its exit code."""
        with self._lock:
            self.gone = True
            self.kill()
            pid, self._pid = self._pid, None  # once it is reaped, another process may get its id
            self._connection.close()
        self._reaped.put(None)
        if self._server is not None:
            return self._server._reap(pid)
        return self._connection.process.wait() if self._connection.process else None

    def _drain_output(self) -> None:
        with open(self._connection.output, "rb", buffering=0) as stream:
            while chunk := stream.read(_PIPE_BYTES):
                self._output = (self._output + chunk)[-_TAIL_BYTES:]
