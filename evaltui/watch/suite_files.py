"""Keeps the list of suite files as they come and go."""

import os
from collections.abc import Sequence

from evaltui.suites.discovery import SUFFIX, discover


class SuiteFiles:
    def __init__(self) -> None:
        self.paths: set[str] = set()
        self.once_deleted: set[str] = set()
        self.searched_folders: set[str] = set()
        self._given: set[str] = set()

    def search(self, given: tuple[str, ...]) -> tuple[Sequence[str], set[str]]:
        """Search the given files and folders again. Return the new suite files, and those that are gone."""
        found, self.searched_folders = discover(given)
        new, gone = [path for path in found if path not in self.paths], self.paths - set(found)
        self.paths, self._given = set(found), set(map(os.path.abspath, given))
        self.once_deleted |= gone
        return new, gone

    def may_differ_after(self, changed: str) -> bool:
        """Whether a change at this path calls for a new search."""
        if changed in self.paths:
            return not os.path.isfile(changed)
        if changed.endswith(SUFFIX) or changed in self._given:
            return True
        return (changed in self.searched_folders) != os.path.isdir(changed)
