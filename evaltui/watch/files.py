"""Reports changes in a set of folders, none of them followed into subfolders."""

import os
import platform
import sys
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from time import monotonic

from evaltui.observe.project_files import FOLDER_STAMP, Stamp, stamp_of

_STEP_MS = 4  # the quiet time that ends a save under watchfiles; shorter costs idle processor time
_BURST_MS = 400  # the longest that a burst, such as a branch switch, is gathered
_POLL_SECONDS = 0.1


class FolderWatcher:
    """Calls `report` on its own thread with the changed paths, or with None when anything may have changed."""

    def __init__(self, report: Callable[[set[str] | None], None], warn: Callable[[str], None]) -> None:
        self._report = report
        self._warn = warn
        self._folders: frozenset[str] = frozenset()
        self._replaced = threading.Event()
        self._wake = os.eventfd(0) if sys.platform == "linux" else None  # the same signal, for a wait on inotify
        self._closed = False
        self._thread = threading.Thread(target=self._follow, name="evaltui-watcher", daemon=True)
        self._thread.start()

    def watch(self, folders: frozenset[str]) -> None:
        if folders != self._folders:
            self._folders = folders
            self._interrupt()

    def close(self) -> None:
        self._closed = True
        self._interrupt()
        self._thread.join(2)
        if self._wake is not None and not self._thread.is_alive():
            os.close(self._wake)
            self._wake = None

    def _interrupt(self) -> None:
        self._replaced.set()
        if sys.platform == "linux" and self._wake is not None:
            os.eventfd_write(self._wake, 1)

    def _follow(self) -> None:
        follow = self._poll if _must_poll() else self._listen if self._wake is None else self._listen_on_linux
        self._replaced.wait()
        while not self._closed:
            self._replaced.clear()
            try:
                follow(self._folders)
            except FileNotFoundError:
                continue
            except (OSError, RuntimeError) as error:  # such as the system's limit on watches
                self._warn(f"The system does not report file changes ({error}), so saves are noticed more slowly.")
                follow = self._poll

    def _listen_on_linux(self, wanted: frozenset[str]) -> None:
        from evaltui.watch.inotify import Inotify

        assert self._wake is not None
        folders = set(filter(os.path.isdir, wanted))
        with closing(Inotify(folders, self._wake)) as inotify:
            self._report(None)  # the watches are in place only now
            while not (self._replaced.is_set() or inotify.is_broken or any(map(os.path.isdir, wanted - folders))):
                if paths := inotify.next_change():
                    self._report(paths)
                if not paths.isdisjoint(folders):
                    return  # a folder, or a link to one, may have been replaced

    def _listen(self, wanted: frozenset[str]) -> None:
        import watchfiles

        folders = set(filter(os.path.isdir, wanted))
        changes = watchfiles.watch(
            *folders or ["."],
            watch_filter=None,
            debounce=_BURST_MS,
            step=_STEP_MS,
            stop_event=self._replaced,
            rust_timeout=_BURST_MS // 4,
            yield_on_timeout=True,
            raise_interrupt=False,
            force_polling=False,
            recursive=False,
            ignore_permission_denied=True,
        )
        for number, batch in enumerate(changes):
            paths = {path for _, path in batch}
            if paths:
                self._report(paths)
            if number == 0:  # the watches are in place only now
                self._report(None)
            if any(path in folders and change != watchfiles.Change.modified for change, path in batch):
                return  # a folder was deleted or replaced, and took its watch with it
            if (paths or number == 0) and any(map(os.path.isdir, wanted - folders)):
                return

    def _poll(self, folders: frozenset[str]) -> None:
        """Compare stamps. The polling of watchfiles compares whole seconds, and so misses a quick second save."""
        before, took = _stamps(folders), 0.0
        self._report(None)
        while not self._replaced.wait(max(_POLL_SECONDS, 4 * took)):
            started = monotonic()
            now = _stamps(folders)
            took = monotonic() - started
            if now != before:
                self._report({path for path, _ in now.items() ^ before.items()})
            before = now


def is_polling_forced() -> bool:
    """Whether the user says that the system does not report edits, as on a network drive."""
    return bool(os.environ.get("WATCHFILES_FORCE_POLLING")) and _must_poll()


def _must_poll() -> bool:
    """Decide as watchfiles does: WSL reports no changes on Windows drives."""
    if forced := os.environ.get("WATCHFILES_FORCE_POLLING"):
        return forced.lower() not in ("false", "disable", "disabled")
    return "microsoft-standard" in platform.uname().release.lower()


def _stamps(folders: frozenset[str]) -> dict[str, Stamp]:
    stamps = {}
    for folder in folders:
        with suppress(OSError):
            for entry in list(os.scandir(folder)):
                with suppress(OSError):
                    is_folder = entry.is_dir(follow_symlinks=False)
                    stamps[entry.path] = FOLDER_STAMP if is_folder else stamp_of(entry.stat(follow_symlinks=False))
    return stamps
