"""Starts a worker process.

The command line calls this before anything else, and the whole run waits for it. So it imports only what Python has
loaded anyway: `subprocess`, `socket` and `typing` would add a tenth to a short run.
"""

import _socket
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from subprocess import Popen
    from typing import BinaryIO

_BOOT = (
    "import gc, sys; gc.disable(); from evaltui.worker.fork_server import ForkServer;"
    "gc.freeze(); gc.enable(); ForkServer().serve()"
)
_FORKS = sys.platform == "linux"
_OPEN_FILES = "/proc/self/fd"
_SIGKILL = 9
DOTENV = ".env"


def worker_environment() -> dict[str, str]:
    """Merge the environment over `.env`, and pin the hash seed so that a set in a prompt keeps its order."""
    from_file: dict[str, str] = {}
    if os.path.isfile(DOTENV):
        from dotenv import dotenv_values

        from evaltui.core.errors import UsageError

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


class SpawnedProcess:
    """The parts of `subprocess.Popen` that a worker needs. Linux only."""

    def __init__(self, command: list[str], environment: dict[str, str], streams: list[int], passed: int) -> None:
        """`streams` become its standard streams, and `passed` is the only other file that it inherits."""
        os.set_inheritable(passed, True)
        others = [number for number in map(int, os.listdir(_OPEN_FILES)) if number > 2 and number != passed]
        actions: list[tuple[int, ...]] = [(os.POSIX_SPAWN_DUP2, end, number) for number, end in enumerate(streams)]
        actions += [(os.POSIX_SPAWN_CLOSE, number) for number in others]
        self.pid = os.posix_spawn(command[0], command, environment, file_actions=actions, setsid=True)
        self._exit_code: int | None = None

    def kill(self) -> None:
        try:
            if self._exit_code is None:  # once it is reaped, another process may get its id
                os.kill(self.pid, _SIGKILL)
        except ProcessLookupError:
            return

    def wait(self) -> int:
        try:
            self._exit_code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        except ChildProcessError:  # SIGCHLD is ignored, so the system has kept no exit code
            self._exit_code = 0
        return self._exit_code


class Connection:
    """The parent's ends of a worker's pipes. A `with` block lends out the worker's ends, and then closes them."""

    def __init__(self) -> None:
        self.commands: _socket.socket | BinaryIO
        if _FORKS:  # only a socket can carry the ends of the next fork's pipes
            self.commands, far_socket = _socket.socketpair()
            self.commands.setblocking(True)
            far_commands = far_socket.detach()
        else:
            far_commands, near_commands = os.pipe()
            self.commands = open(near_commands, "wb")  # noqa: SIM115 - `close` closes it
        self.events, far_events = os.pipe()
        self.output, far_output = os.pipe()
        far_lifeline, self._lifeline = os.pipe()
        self._far_ends = [far_commands, far_events, far_output, far_lifeline]
        self.process: SpawnedProcess | Popen[bytes] | None = None  # None for a fork

    def __enter__(self) -> list[int]:
        """Return the worker's ends: commands, events, raw output and the lifeline."""
        return self._far_ends

    def __exit__(self, *_: object) -> None:
        for descriptor in self._far_ends:
            os.close(descriptor)

    def close(self) -> None:
        """Close the ends that no thread reads. The worker takes that as the parent's exit."""
        os.close(self._lifeline)
        try:
            self.commands.close()
        except OSError:  # the worker is gone, with a command unread
            return


def launch(environment: dict[str, str]) -> Connection:
    """Start a worker process in a session of its own, so that Ctrl-C reaches only the parent."""
    connection = Connection()
    with connection as (*streams, lifeline):
        connection.process = _start(environment, streams, lifeline)
    return connection


def _start(environment: dict[str, str], streams: list[int], lifeline: int) -> "SpawnedProcess | Popen[bytes]":
    command = [sys.executable, "-P", "-c", _BOOT, *([str(lifeline)] if _FORKS else [])]
    if _FORKS and os.path.isdir(_OPEN_FILES):
        try:
            return SpawnedProcess(command, environment, streams, lifeline)
        except NotImplementedError:  # this Python was built for a C library that cannot spawn into a new session
            pass
    import subprocess

    return subprocess.Popen(
        command,
        stdin=streams[0],
        stdout=streams[1],
        stderr=streams[2],
        pass_fds=[lifeline] if _FORKS else [],
        env=environment,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
