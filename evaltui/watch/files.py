"""Reports changes in a set of folders, none of them followed into subfolders."""

import os
import platform
import threading
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from evaltui.observe.project_files import FOLDER_STAMP, Stamp, stamp_of

_STEP_MS = 4  # the quiet time that ends a save; shorter costs idle processor time
_BURST_MS = 400  # the longest that a burst, such as a branch switch, is gathered
_POLL_SECONDS = 0.1


class FolderWatcher:
    """Calls `report` on its own thread with the changed paths, or with None when anything may have changed."""

    def __init__(self, report: Callable[[set[str] | None], None], warn: Callable[[str], None]) -> None:
        self._report = report
        self._warn = warn
        self._folders: frozenset[str] = frozenset()
        self._replaced = threading.Event()
        self._closed = False
        self._thread = threading.Thread(target=self._follow, name="evaltui-watcher", daemon=True)
        self._thread.start()

    def watch(self, folders: frozenset[str]) -> None:
        if folders != self._folders:
            self._folders = folders
            self._replaced.set()

    def close(self) -> None:
        self._closed = True
        self._replaced.set()
        self._thread.join(2)

    def _follow(self) -> None:
        follow = self._poll if _must_poll() else self._listen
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
