"""What one run of a suite depended on."""

import os
import time
from collections.abc import Iterable

from evaltui.observe.signatures import Dependency, Signatures, describe_change
from evaltui.watch.writers import Writers
from evaltui.worker.protocol import UnseenReads


class DependencySet:
    def __init__(self, root: str) -> None:
        self._root = root.rstrip(os.sep) + os.sep
        self.began_ns = time.time_ns()
        self.signatures: dict[Dependency, str] = {}
        self.unseen = UnseenReads()
        self.may_start_process = False  # the last run did, and the news of this one's may come after its writes
        self.may_use_native_code = False  # likewise
        self.is_first_load = False  # so nothing is known yet of what it does
        self.changed: set[str] = set()  # the project's files that changed during the run, by whoever
        self.created: set[str] = set()  # those of them that were missing when it began
        self.written: set[str] = set()  # by this run of the suite, or by an earlier one
        self.written_from_python: set[str] = set()  # by this run
        self.writers = Writers()
        self.taken_as_own: dict[str, str] | None = None  # with their stamps, once the result is in
        self.has_result = self.has_exited = False
        self.read_on_load: set[str] = set()
        self.edits_before: dict[str, int] = {}  # the times of the last edits, when it began
        self.undecided: set[str] = set()  # paths that changed during the run, which may have written them
        self.folders: set[str] = set()  # to watch
        self._by_path: dict[str, set[Dependency]] = {}

    def add(self, signatures: Iterable[tuple[Dependency, str]]) -> None:
        for dependency, seen in signatures:
            if dependency not in self.signatures:
                self.signatures[dependency] = seen
                for path in (
                    () if dependency.kind == "env" else {dependency.subject, os.path.realpath(dependency.subject)}
                ):
                    self._follow(path, dependency)

    def _follow(self, path: str, dependency: Dependency) -> None:
        """Follow the nearest folder that exists, and each one on the way down from it."""
        if dependency.kind in ("list", "packages"):
            self.folders.add(path)
        while True:
            self._by_path.setdefault(path, set()).add(dependency)
            folder = os.path.dirname(path)
            if os.path.isdir(folder) or folder == path:
                break
            self.folders.add(path := folder)  # watched from the moment that it is made
        while True:  # a folder above it in the project can be renamed, or be a link that is pointed anew
            self.folders.add(folder)
            self._by_path.setdefault(folder + os.sep, set()).add(dependency)
            folder = os.path.dirname(folder)
            if not folder.startswith(self._root) or folder == os.path.dirname(folder):
                return

    def reads(self, path: str) -> bool:
        return any(dependency.kind != "exists" for dependency in self._by_path.get(path, ()))

    def may_have_read(self, path: str) -> bool:
        return self.reads(path) or (self.unseen.may_read_any_file and path in self.changed)

    def changes(self, paths: set[str] | None, now: Signatures) -> dict[Dependency, str]:
        """Describe each dependency that a change of these paths has altered. None stands for any path."""
        concerned = set(self.signatures if paths is None else ())
        for path in paths or ():
            listings = self._by_path.get(os.path.dirname(path), ())
            concerned.update(self._by_path.get(path, ()), self._by_path.get(path + os.sep, ()))
            concerned.update(dependency for dependency in listings if dependency.kind in ("list", "packages"))
        return {
            dependency: describe_change(dependency, self.signatures[dependency], now[dependency])
            for dependency in sorted(concerned, key=lambda name: (name.kind in ("list", "exists"), name))
            if now[dependency] != self.signatures[dependency]
        }
