"""Reports changes in a set of folders, none of them followed into subfolders, so that a large tree costs nothing."""

import os
import threading
from collections.abc import Callable

_STEP_MS = 8  # the quiet time that ends a save; shorter costs idle processor time
_BURST_MS = 400  # the longest that a burst, such as a branch switch, is gathered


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
        import watchfiles

        polling = None
        self._replaced.wait()
        while not self._closed:
            self._replaced.clear()
            folders = {folder for folder in self._folders if os.path.isdir(folder)}
            missing = self._folders - folders
            try:
                changes = watchfiles.watch(
                    *folders or ["."],
                    watch_filter=None,
                    debounce=_BURST_MS,
                    step=_STEP_MS,
                    stop_event=self._replaced,
                    rust_timeout=_BURST_MS // 4,
                    yield_on_timeout=True,
                    raise_interrupt=False,
                    force_polling=polling,
                    recursive=False,
                    ignore_permission_denied=True,
                )
                for number, batch in enumerate(changes):
                    paths = {path for _, path in batch}
                    if number == 0:  # the watches are in place only now
                        self._report(None)
                    elif paths:
                        self._report(paths)
                    if any(path in folders and change != watchfiles.Change.modified for change, path in batch):
                        break  # a folder was deleted or replaced, and took its watch with it
                    if (paths or number == 0) and any(map(os.path.isdir, missing)):
                        break
            except FileNotFoundError:
                continue
            except (OSError, RuntimeError) as error:  # such as the system's limit on watches
                if polling:
                    self._warn(f"Files cannot be watched ({error}). Rerun by hand.")
                    return
                polling = True
