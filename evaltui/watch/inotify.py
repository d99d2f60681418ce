"""Waits for changes in folders with Linux's inotify, which costs nothing while idle and tells when a save is complete.

watchfiles wakes at intervals to look for events, so it is either slow to notice a save or busy while idle.
"""

import ctypes
import os
import select
import struct
from collections.abc import Iterable
from time import monotonic

from evaltui.observe.project_files import is_litter

# From inotify(7).
_MODIFY, _ATTRIB, _CLOSE_WRITE, _MOVED_FROM, _MOVED_TO, _CREATE, _DELETE = 0x2, 0x4, 0x8, 0x40, 0x80, 0x100, 0x200
_FOLDER_GONE, _OVERFLOW = 0x400 | 0x800, 0x4000
_CHANGES = _MODIFY | _ATTRIB | _CLOSE_WRITE | _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE | _FOLDER_GONE
_HEADER = struct.Struct("iIII")

_QUIET_SECONDS = 0.005  # the silence that ends any change but a complete save of Python files
_OPEN_SECONDS = 0.05  # the silence after which a file that is still open counts as written, as a database is
_BURST_SECONDS = 0.4  # the longest that a burst, such as a branch switch, is gathered


class Inotify:
    """Follows a set of folders, but not their subfolders. `wake` is an eventfd that ends any wait."""

    def __init__(self, folders: Iterable[str], wake: int) -> None:
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._descriptor = _checked(self._libc.inotify_init1(os.O_CLOEXEC))
        self._wake, self._poll = wake, select.poll()
        for descriptor in (self._descriptor, wake):
            self._poll.register(descriptor, select.POLLIN)
        self._folders: dict[int, list[str]] = {}  # a folder and a link to it share one watch
        self._last_change = 0.0
        self.is_broken = False  # events were lost, or a folder took its watch with it
        try:
            for folder in folders:
                self._add(folder)
        except OSError:
            self.close()
            raise

    def _add(self, folder: str) -> None:
        try:
            watch = _checked(self._libc.inotify_add_watch(self._descriptor, os.fsencode(folder), _CHANGES))
        except PermissionError:
            return
        self._folders.setdefault(watch, []).append(folder)

    def close(self) -> None:
        os.close(self._descriptor)

    def next_change(self) -> set[str]:
        """Wait for a change and for its end, and return its paths. There are none if the wait was ended."""
        events: dict[str, list[int]] = {}
        if not self._read(events, None):
            return set()
        began = monotonic()
        in_burst = began - self._last_change < _OPEN_SECONDS
        while monotonic() - began < _BURST_SECONDS and self._read(events, _silence_needed(events, in_burst)):
            pass
        if not all(is_litter(os.path.basename(path)) for path in events):
            self._last_change = monotonic()
        return set(events)

    def _read(self, events: dict[str, list[int]], seconds: float | None) -> bool:
        """Add the events that come within this time to those of their paths. Return whether there were any."""
        ready = dict(self._poll.poll(seconds and seconds * 1000))
        if self._wake in ready:
            os.read(self._wake, 8)
            return False
        if not ready:
            return False
        data, offset = os.read(self._descriptor, 65536), 0
        while offset < len(data):
            watch, mask, _, size = _HEADER.unpack_from(data, offset)
            offset += _HEADER.size + size
            name = os.fsdecode(data[offset - size : offset].rstrip(b"\0"))
            self.is_broken |= bool(mask & (_FOLDER_GONE | _OVERFLOW))
            for folder in self._folders.get(watch, ()):
                events.setdefault(os.path.join(folder, name) if name else folder, []).append(mask)
        return True


def _silence_needed(events: dict[str, list[int]], in_burst: bool) -> float:
    """Say how long to wait for more events. An editor may truncate or remove a file first, or write a draft."""
    last = {path: masks[-1] for path, masks in events.items() if not is_litter(os.path.basename(path))}
    if _MODIFY in last.values():
        return _OPEN_SECONDS
    drafts = {path for path in last if events[path][0] == _CREATE and last[path] & (_MOVED_FROM | _DELETE)}
    saved = {path for path in last if path.endswith(".py") and last[path] & (_CLOSE_WRITE | _MOVED_TO)}
    return 0 if saved and not in_burst and last.keys() == saved | drafts else _QUIET_SECONDS


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
