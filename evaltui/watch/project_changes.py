"""Knows the project's files, and when each last changed during the watch."""

import os
import time
from collections.abc import Iterable

from evaltui.observe.project_files import FOLDER_STAMP, Stamp, is_litter, scan, stamp_at

_RECENT_NS = 2_000_000_000


class ProjectChanges:
    def __init__(self) -> None:
        self.began_ns = time.time_ns()
        self.folders: set[str] = set()
        self.ever_folders: set[str] = set()
        self.changed_at: dict[str, int] = {}  # in nanoseconds since 1970
        self.just_created: set[str] = set()  # the paths that the last update found new
        self.ever_deleted: set[str] = set()
        self._roots: list[str] = []
        self._stamps: dict[str, Stamp] = {}

    def follow(self, root: str) -> None:
        """Add a folder, with all that is in it."""
        if root not in self.folders and root not in self._roots:
            self._roots.append(root)
            found = dict(scan(root))
            self._stamps = found | self._stamps
            self.folders.update(path for path, stamp in found.items() if stamp == FOLDER_STAMP)
            self.ever_folders |= self.folders

    def update(self, paths: Iterable[str] | None) -> set[str]:
        """Look at these paths again, or at all. Return those that have changed."""
        now: dict[str, Stamp | None] = {}
        if paths is None:
            now = dict.fromkeys(self._stamps) | {path: stamp for root in self._roots for path, stamp in scan(root)}
        for path in paths or ():
            if path in self.folders:
                now |= {known: None for known in self._stamps if (known + os.sep).startswith(path + os.sep)}
            if (os.path.dirname(path) in self.folders or path in self._roots) and not is_litter(os.path.basename(path)):
                stamp = stamp_at(path)
                now |= dict(scan(path)) if stamp == FOLDER_STAMP and not os.path.islink(path) else {path: stamp}
        changed = {path for path, stamp in now.items() if stamp != self._stamps.get(path)}
        self.just_created = changed - self._stamps.keys()
        for path in changed:
            self._note(path, now[path])
        return changed

    def _note(self, path: str, stamp: Stamp | None) -> None:
        at = time.time_ns()
        if stamp is not None and at - stamp[0] < _RECENT_NS:  # a file in a moved folder keeps its old times
            at = stamp[0]
        self.changed_at[path] = at
        self.folders.discard(path)
        if stamp is None:
            del self._stamps[path]
            self.ever_deleted.add(path)
        else:
            self._stamps[path] = stamp
            if stamp == FOLDER_STAMP:
                self.folders.add(path)
                self.ever_folders.add(path)
