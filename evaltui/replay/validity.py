"""Decides which stored recordings may stand in for a live request."""

from __future__ import annotations

import gc
import glob
import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from hashlib import sha256
from time import time
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct

from evaltui.core.shared_files import open_shared
from evaltui.core.sockets import listening_sockets
from evaltui.replay.recording import Recording

PUBLIC_SECONDS = 24 * 3600
_PRIVATE_ENDINGS = (".localhost", ".local", ".internal", ".lan", ".home.arpa", ".svc", ".test", ".ts.net")
_WHOLE_BYTES = 8_000_000  # a larger file, such as a model's weights, is sampled
_SAMPLES, _SAMPLE_BYTES = 64, 65_536


class Validity(Struct, frozen=True):
    """What the session says about its recordings."""

    session: str = ""
    live_since: Mapping[str, float] = {}  # by case id, or "" for all: only what this session sent since then serves
    local_since: float = 0.0  # when a file that a local server may read last changed
    resume: bool = False
    partial_replies: bool = True  # False once the code has read a stream further than it was recorded

    def is_live(self, case: str) -> bool:
        return "" in self.live_since or case in self.live_since

    def not_before(self, case: str) -> float:
        return max(self.live_since.get("", 0.0), self.live_since.get(case, 0.0))

    def objection(self, recording: Recording, case: str) -> str | None:
        """Say why a recording of the right request may not serve this case, or return None if it may."""
        is_ours = recording.session == self.session
        if self.is_live(case) and not (is_ours and recording.sent_at >= self.not_before(case)):
            return "a live run was asked for"
        if recording.reply.is_partial and not self.partial_replies:
            return "only a part of its stream was recorded"
        is_local = is_private(recording.server)
        if is_local and recording.sent_at < self.local_since:
            return "a file that the local server may read has changed"
        if is_ours or self.resume:
            return None
        if is_local:
            return "a local server's recordings serve only the watch that made them, and --resume"
        return "its recording is over 24 hours old" if time() - recording.sent_at > PUBLIC_SECONDS else None


@cache
def is_private(url: str) -> bool:
    """Whether the host is this machine or on its network, where a model can change under the same name."""
    from ipaddress import ip_address

    host = (urlsplit(url).hostname or "").rstrip(".")
    try:
        return not ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith(_PRIVATE_ENDINGS)


def is_served_by_this_process(url: str) -> bool:
    """Whether the user's own code listens at a private address, and so changes with any edit."""
    address = urlsplit(url)
    wanted = address.port or (443 if address.scheme == "https" else 80)
    if sys.platform != "linux":  # only Linux lists a process's sockets
        return any(_port_of(value) == wanted for value in gc.get_objects() if type(value).__name__.endswith("ocket"))
    listeners = {socket for port, socket in listening_sockets() if port == wanted}
    for descriptor in glob.glob("/proc/self/fd/*") if listeners else ():
        with suppress(OSError):
            if os.readlink(descriptor) in listeners:
                return True
    return False


def _port_of(socket: Any) -> object:
    with suppress(Exception):  # it is closed, or no socket
        return socket.getsockname()[1]
    return None


def digest_of_files(folder: str, patterns: Iterable[str]) -> str:
    """Digest the files that `depends_on` names.

    The part before the colon is the same on any machine. The rest holds the change times of files that were sampled.
    """
    content, times = sha256(), sha256()
    for pattern in patterns:
        for path in sorted(_files(os.path.join(glob.escape(folder), pattern))):
            with suppress(OSError), open_shared(path) as file:
                status = os.fstat(file.fileno())
                content.update(ascii((os.path.relpath(path, folder).replace(os.sep, "/"), status.st_size)).encode())
                if status.st_size <= _WHOLE_BYTES:
                    content.update(file.read())
                    continue
                times.update(str(status.st_mtime_ns).encode())
                for offset in range(0, status.st_size, status.st_size // _SAMPLES):
                    file.seek(offset)
                    content.update(file.read(_SAMPLE_BYTES))
    return f"{content.hexdigest()[:16]}:{times.hexdigest()[:16]}" if patterns else ""


def _files(pattern: str) -> Iterable[str]:
    for match in glob.glob(pattern, recursive=True, include_hidden=True):
        paths = [os.path.join(folder, name) for folder, _, names in os.walk(match) for name in names] or [match]
        for path in paths:
            parts = set(os.path.normpath(path).split(os.sep))
            if os.path.isfile(path) and not parts & {"__pycache__", ".evaltui", ".git"}:
                yield path
