"""Finds out about the servers on this machine that a target connects to, where the system tells (Linux)."""

import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from glob import glob
from pathlib import Path
from time import monotonic, time_ns

from evaltui.core.sockets import listening_sockets

_OLLAMA_PORT = 11434
_LOOK_SECONDS = 0.5


def is_plainly_foreign(port: int, root: str) -> bool:
    """Whether the server is Ollama, or a process that neither runs in the project nor names it."""
    if port == _OLLAMA_PORT:
        return True
    socket = dict(listening_sockets()).get(port)
    for descriptor in glob("/proc/[0-9]*/fd/*") if socket else ():
        with suppress(OSError):
            if os.readlink(descriptor) == socket:
                process = Path(descriptor).parents[1]
                folder = os.readlink(process / "cwd")
                words = os.fsdecode((process / "cmdline").read_bytes()).split("\0")
                paths = [folder, *(os.path.abspath(os.path.join(folder, word)) for word in words[1:])]
                in_container = any(word in words[0] for word in ("docker", "podman", "rootlessport"))
                return not in_container and not any((path + os.sep).startswith(root + os.sep) for path in paths)
    return False


class LocalServers:
    """Notices when a server that a target connects to is restarted, and whether it may run the project's code."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._sockets: dict[int, tuple[str, int]] = {}  # the id of each, and when it was first seen
        self._foreign: set[int] = set()
        self._next_look = 0.0

    def may_be_the_projects(self, ports: Iterable[int]) -> bool:
        for port in set(ports) - self._foreign:
            if not is_plainly_foreign(port, self._root):
                return True
            self._foreign.add(port)
        return False

    def follow(self, ports: Collection[int], since_ns: int) -> None:
        if new := set(ports) - self._sockets.keys():
            listening = dict(listening_sockets())
            self._sockets |= {port: (listening.get(port, ""), since_ns) for port in new}

    def restarted(self, ports: set[int]) -> dict[int, int]:
        """Return the ports that have a new server, each with the time when the one before was first seen."""
        if not ports or monotonic() < self._next_look:
            return {}
        self._next_look = monotonic() + _LOOK_SECONDS
        listening, restarted = dict(listening_sockets()), {}
        for port in ports & listening.keys() & self._sockets.keys():
            before, since = self._sockets[port]
            if listening[port] != before:
                self._sockets[port], restarted[port] = (listening[port], time_ns()), since
        return restarted
