"""A worker's connection to the parent."""

from __future__ import annotations

import _socket  # `socket` takes much longer to import
import faulthandler
import os
import signal
import sys
import threading
from array import array
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from typing import NoReturn

import msgspec

from evaltui.results.events import Event, encode_event
from evaltui.worker.protocol import AnyCommand

_decode = msgspec.json.Decoder(AnyCommand).decode
_USUAL_PIPE_BYTES, _WIDE_PIPE_BYTES = 2**16, 2**20
_DESCRIPTOR_BYTES = 4 * array("i").itemsize  # that come with a fork: commands, events, raw output and the lifeline


class Channel:
    """On Linux, commands come over a socket, which can carry file descriptors, and there is a `lifeline`.

    That is a pipe to which the parent never writes. When it closes, the kernel ends this process group, even while C
    code holds the interpreter. Elsewhere, the thread that `listen` starts does so at the end of the commands.
    """

    def __init__(self, lifeline: int | None) -> None:
        # The standard streams are the user's to misuse, so the conversation moves to private copies.
        self._commands, self._events, self._lifeline = os.dup(0), os.dup(1), lifeline
        self._socket = None if lifeline is None else _socket.socket(fileno=self._commands)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        faulthandler.enable(2)
        self._sending = threading.RLock()  # the garbage collector may end a dropped stream, which is then reported
        self._lines: deque[bytes] = deque()
        self._partial_line = b""
        self._descriptors: deque[list[int]] = deque()
        self._pid = os.getpid()
        self._may_widen_pipe = True  # it is tried once
        self.listening = False
        self._hold_lifeline()
        if hasattr(os, "register_at_fork"):  # a fork of the user's own must not hold the pipe whose end tells of ours
            os.register_at_fork(after_in_child=lambda: os.dup2(0, self._events, inheritable=False))

    @property
    def is_ours(self) -> bool:
        """Whether this is the worker's process, and not a fork that the user's code made."""
        return os.getpid() == self._pid

    def fileno(self) -> int:
        return self._commands

    def send(self, event: Event) -> None:
        if not self.is_ours:
            os._exit(0)
        data = memoryview(encode_event(event))
        try:
            with self._sending:
                if self._may_widen_pipe and len(data) > _USUAL_PIPE_BYTES:
                    self._widen_pipe()
                while data:
                    data = data[os.write(self._events, data) :]
        except OSError:
            _end_process_group()

    def _widen_pipe(self) -> None:
        """Make room for a large event, so that the run goes on while the parent reads it."""
        self._may_widen_pipe = False
        if sys.platform == "linux":
            import fcntl

            with suppress(OSError):
                fcntl.fcntl(self._events, fcntl.F_SETPIPE_SZ, _WIDE_PIPE_BYTES)

    def receive(self) -> AnyCommand:
        """Wait for the next command. The process ends if the parent has gone."""
        while not self._lines:
            try:
                if self._socket is None:
                    data = os.read(self._commands, 65536)
                else:
                    data, rights, _, _ = self._socket.recvmsg(65536, _socket.CMSG_LEN(_DESCRIPTOR_BYTES))
                    self._descriptors += [list(array("i", packed)) for _, _, packed in rights]
            except OSError:
                data = b""
            if not data:
                _end_process_group()
            *lines, self._partial_line = (self._partial_line + data).split(b"\n")
            self._lines += lines
        command: AnyCommand = _decode(self._lines.popleft())
        return command

    def listen(self, handle: Callable[[AnyCommand], None]) -> None:
        """Hand each further command to `handle`, on a thread of its own. The process can then no longer fork."""

        def serve() -> NoReturn:
            while True:
                handle(self.receive())

        with self._sending:
            was_listening, self.listening = self.listening, True
        if not was_listening:
            Context().run(threading.Thread(target=serve, name="evaltui-commands", daemon=True).start)

    def fork(self) -> bool:
        """Fork for a `Fork` command. Returns True in the child, whose channel is then the one that came with it."""
        descriptors = self._descriptors.popleft()
        is_child = os.fork() == 0
        if is_child:
            assert self._lifeline is not None
            os.setpgid(0, 0)
            commands, events, output, lifeline = descriptors
            for new, old in ((commands, self._commands), (events, self._events), (lifeline, self._lifeline)):
                os.dup2(new, old, inheritable=False)
            os.dup2(output, 1)
            os.dup2(output, 2)
            self._lines.clear()
            self._partial_line, self._pid = b"", os.getpid()
            self._hold_lifeline()
        for descriptor in descriptors:
            os.close(descriptor)
        return is_child

    def _hold_lifeline(self) -> None:
        if self._lifeline is not None:
            import fcntl

            os.set_inheritable(self._lifeline, False)
            with suppress(OSError):
                fcntl.fcntl(self._lifeline, fcntl.F_SETOWN, -os.getpid())
                fcntl.fcntl(self._lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _end_process_group() -> NoReturn:
    if sys.platform != "win32" and os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)
    os._exit(1)
