"""Tells which files this process opens and changes, and which another one changes, with Linux's fanotify.

It sees what C libraries do too. It needs no privilege from Linux 5.13 on, but many containers forbid it.
"""

import ctypes
import os
import struct
import sys
import threading
from contextlib import suppress
from time import time_ns

from evaltui.worker.protocol import ChangeTimes

# From fanotify_init(2), fanotify_mark(2) and open_by_handle_at(2).
_CLOEXEC, _NONBLOCK, _REPORT_FOLDER_AND_NAME = 0x1, 0x2, 0xC00
_MARK_ADD, _WORKING_DIRECTORY = 0x1, -100
_MODIFY, _OPEN, _MOVED, _CREATE, _DELETE, _OVERFLOW, _ON_CHILD = 0x2, 0x20, 0xC0, 0x100, 0x200, 0x4000, 0x0800_0000
_CHANGES = _MODIFY | _MOVED | _CREATE | _DELETE
_FOLLOWED = ctypes.c_uint64(_CHANGES | _OPEN | _ON_CHILD)
_EVENT = struct.Struct("I4xQ4xi")  # its size, mask and process, which is 0 for another's without a privilege
_HANDLE_OFFSET = _EVENT.size + 12
_HANDLE = struct.Struct("I4x")  # the count of the bytes that follow
_MAX_HANDLE_BYTES = 128


class Fanotify:
    """Follows folders, but not their subfolders. Where the system does not tell, it reports nothing."""

    def __init__(self) -> None:
        self._pid, self._descriptor = os.getpid(), -1
        self._lock = threading.RLock()  # a signal handler or a finaliser may write too
        self._folders: dict[bytes, str] = {}  # by handle
        self._own: ChangeTimes = {}
        self._foreign: ChangeTimes = {}
        self._read_at = time_ns()
        self._opened: set[str] = set()
        self.has_lost_events = False
        if sys.platform == "linux":
            self._libc = ctypes.CDLL(None)
            self._descriptor = self._libc.fanotify_init(_CLOEXEC | _NONBLOCK | _REPORT_FOLDER_AND_NAME, 0)

    @property
    def is_listening(self) -> bool:
        return self._descriptor >= 0 and os.getpid() == self._pid  # a fork must not take its parent's events

    def follow_folder(self, folder: str) -> None:
        if self.is_listening and (handle := self._handle_of(folder)) and handle not in self._folders:
            mark = self._libc.fanotify_mark
            if mark(self._descriptor, _MARK_ADD, _FOLLOWED, _WORKING_DIRECTORY, os.fsencode(folder)) == 0:
                self._folders[handle] = folder

    def follow_file(self, path: str) -> None:
        self.follow_folder(os.path.dirname(os.path.realpath(path)))

    def note_foreign_change(self, path: str) -> None:
        """Add a change by another process at an unknown time, such as before the folder was followed."""
        with self._lock:
            self._foreign.setdefault(os.path.realpath(path), []).insert(0, (0, 0))

    def forget_foreign_changes(self, path: str) -> None:
        with self._lock:
            self.read_events()
            self._foreign.pop(os.path.realpath(path), None)

    def newly_opened(self) -> set[str]:
        """Return the files that this process has opened since the last call."""
        with self._lock:
            self.read_events()
            opened, self._opened = self._opened, set()
        return opened

    def changes(self) -> tuple[ChangeTimes, ChangeTimes]:
        """Return when this process has changed files, and when others have."""
        if not self.is_listening:
            return {}, {}
        with self._lock:
            self.read_events()
            # What happens in a folder that took the place of a followed one is not reported.
            folders = set() if self.has_lost_events else set(map(os.path.dirname, self._own))
            folders = {folder for folder in folders if self._handle_of(folder) in self._folders}
            own = {path: times for path, times in self._own.items() if os.path.dirname(path) in folders}
            return own, self._foreign.copy()

    def _handle_of(self, folder: str) -> bytes | None:
        """Return the bytes by which events name a folder."""
        handle = ctypes.create_string_buffer(_HANDLE.pack(_MAX_HANDLE_BYTES), _HANDLE.size + _MAX_HANDLE_BYTES)
        mount = ctypes.c_int()
        if self._libc.name_to_handle_at(_WORKING_DIRECTORY, os.fsencode(folder), handle, ctypes.byref(mount), 0):
            return None
        return _handle_at(handle.raw, 0)

    def read_events(self) -> None:
        """Take in what has happened. Events have no times, so each is dated between this call and the last."""
        if not self.is_listening:
            return
        with self._lock, suppress(BlockingIOError):
            since, self._read_at = self._read_at, time_ns()
            while data := os.read(self._descriptor, 65536):
                offset = 0
                while offset < len(data):
                    size, mask, pid = _EVENT.unpack_from(data, offset)
                    self._note(data[offset : offset + size], mask, pid, since)
                    offset += size

    def _note(self, event: bytes, mask: int, pid: int, since: int) -> None:
        if mask & _OVERFLOW:
            self.has_lost_events = True
        elif folder := self._folders.get(handle := _handle_at(event, _HANDLE_OFFSET)):
            name = os.fsdecode(event[_HANDLE_OFFSET + len(handle) :].partition(b"\0")[0])
            if mask & _OPEN and pid == self._pid:
                self._opened.add(os.path.join(folder, name))
            if mask & _CHANGES:
                changes = self._own if pid == self._pid else self._foreign
                times = changes.setdefault(os.path.join(os.path.realpath(folder), name), [])
                if times and times[-1][0] == since:
                    times.pop()
                times.append((since, time_ns()))


def _handle_at(data: bytes, offset: int) -> bytes:
    return data[offset : offset + _HANDLE.size + _HANDLE.unpack_from(data, offset)[0]]
