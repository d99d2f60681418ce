"""Finds out about the servers on this machine that a target connects to, where the system tells (Linux)."""

import os
from contextlib import suppress
from glob import glob
from pathlib import Path

_OLLAMA_PORT = 11434
_LISTENING = "0A"


def listening_sockets() -> dict[int, str]:
    """Return an id of the socket behind each port. It changes when the server is restarted."""
    sockets = {}
    for table in ("/proc/net/tcp6", "/proc/net/tcp"):
        with suppress(OSError):
            for row in map(str.split, Path(table).read_text().splitlines()[1:]):
                if row[3] == _LISTENING:
                    sockets[int(row[1].rpartition(":")[2], 16)] = row[9]
    return sockets


def is_plainly_foreign(port: int, root: str) -> bool:
    """Whether the server is Ollama, or a process that neither runs in the project nor names it."""
    if port == _OLLAMA_PORT:
        return True
    socket = listening_sockets().get(port)
    for descriptor in glob("/proc/[0-9]*/fd/*") if socket else ():
        with suppress(OSError):
            if os.readlink(descriptor) == f"socket:[{socket}]":
                process = Path(descriptor).parents[1]
                folder = os.readlink(process / "cwd")
                words = os.fsdecode((process / "cmdline").read_bytes()).split("\0")
                paths = [folder, *(os.path.abspath(os.path.join(folder, word)) for word in words[1:])]
                in_container = any(word in words[0] for word in ("docker", "podman", "rootlessport"))
                return not in_container and not any((path + os.sep).startswith(root + os.sep) for path in paths)
    return False
