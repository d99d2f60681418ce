"""Starts a worker process. It imports little, so that the command line can call it before anything else."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from evaltui.core.errors import UsageError

_BOOT = (
    "import gc, sys; gc.disable(); from evaltui.worker.fork_server import ForkServer;"
    "gc.freeze(); gc.enable(); ForkServer().serve()"
)
_FORKS = sys.platform == "linux"
DOTENV = ".env"


def worker_environment() -> dict[str, str]:
    """Merge the environment over `.env`, and pin the hash seed so that a set in a prompt keeps its order."""
    from_file: dict[str, str] = {}
    if os.path.isfile(DOTENV):
        from dotenv import dotenv_values

        try:
            values = dotenv_values(DOTENV, encoding="utf-8-sig")
        except (OSError, UnicodeError) as error:
            cause = "it is not UTF-8 text. Save it as UTF-8" if isinstance(error, UnicodeError) else error.strerror
            raise UsageError(f"{DOTENV} cannot be read: {cause}.") from None
        from_file = {name: value for name, value in values.items() if value is not None}
        if any("\0" in name + value for name, value in from_file.items()):
            raise UsageError(f"{DOTENV} cannot be read: it is not UTF-8 text. Save it as UTF-8.")
        if os.name == "nt":
            from_file = {name.upper(): value for name, value in from_file.items()}
    return {"PYTHONHASHSEED": "0", **from_file, **os.environ}


class Connection:
    """The parent's ends of a worker's pipes."""

    def __init__(self, commands: "socket.socket | BinaryIO", events: int, output: int, lifeline: int) -> None:
        self.commands, self.events, self.output, self._lifeline = commands, events, output, lifeline
        self.process: subprocess.Popen[bytes] | None = None  # None for a fork

    def close(self) -> None:
        """Close the ends that no thread reads. The worker takes that as the parent's exit."""
        os.close(self._lifeline)
        with suppress(OSError):
            self.commands.close()


@contextmanager
def connect() -> Iterator[tuple[Connection, list[int]]]:
    """Make a connection, and lend out the worker's ends: commands, events, raw output and the lifeline."""
    commands: socket.socket | BinaryIO
    if _FORKS:  # only a socket can carry the ends of the next fork's pipes
        commands, far_socket = socket.socketpair()
        commands.setblocking(True)
        far_commands = far_socket.detach()
    else:
        far_commands, near_commands = os.pipe()
        commands = open(near_commands, "wb")  # noqa: SIM115 - the connection closes it
    (events, far_events), (output, far_output), (far_lifeline, lifeline) = os.pipe(), os.pipe(), os.pipe()
    far_ends = [far_commands, far_events, far_output, far_lifeline]
    try:
        yield Connection(commands, events, output, lifeline), far_ends
    finally:
        for descriptor in far_ends:
            os.close(descriptor)


def launch(environment: dict[str, str]) -> Connection:
    """Start a worker process in a session of its own, so that Ctrl-C reaches only the parent."""
    with connect() as (connection, (commands, events, output, lifeline)):
        connection.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOT, *([str(lifeline)] if _FORKS else [])],
            stdin=commands,
            stdout=events,
            stderr=output,
            pass_fds=[lifeline] if _FORKS else [],
            env=environment,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
    return connection
