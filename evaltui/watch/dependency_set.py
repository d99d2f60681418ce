"""What one suite's last run depended on."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress

from evaltui.observe.signatures import describe_change, signature, split


class Signatures:
    """Signatures as they are now, each worked out once however many suites share it."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._known: dict[str, str] = {}

    def of(self, dependency: str) -> str:
        if dependency not in self._known:
            self._known[dependency] = signature(dependency, self._environment)
        return self._known[dependency]


class DependencySet:
    def __init__(self, root: str) -> None:
        self._root = root.rstrip(os.sep) + os.sep
        self.signatures: dict[str, str] = {}
        self.written: set[str] = set()
        self.folders: set[str] = set()
        self._by_path: dict[str, set[str]] = {}

    def add(self, signatures: Mapping[str, str], written: Iterable[str] = ()) -> None:
        self.written.update(written)
        for dependency, seen in signatures.items():
            if dependency in self.signatures:
                continue
            self.signatures[dependency] = seen
            kind, subject = split(dependency)
            if kind == "env":
                continue
            for path in {subject, os.path.realpath(subject)}:
                if kind in ("list", "packages"):
                    self.folders.add(path)
                # Follow the nearest folder that exists, and each one on the way down from it.
                while True:
                    self._by_path.setdefault(path, set()).add(dependency)
                    parent = os.path.dirname(path)
                    if os.path.isdir(parent) or parent == path:
                        break
                    self.folders.add(path := parent)  # watched from the moment that it is made
                self._follow_folder(parent, dependency)

    def _follow_folder(self, folder: str, dependency: str) -> None:
        """With those above it in the project, since one of them can be renamed or be a link that is pointed anew."""
        while True:
            self.folders.add(folder)
            self._by_path.setdefault(folder + os.sep, set()).add(dependency)
            folder = os.path.dirname(folder)
            if not folder.startswith(self._root) or folder == os.path.dirname(folder):
                return

    def concerned_by(self, paths: set[str] | None) -> set[str]:
        """The dependencies that a change of these paths could alter. None stands for any path."""
        if paths is None:
            return set(self.signatures)
        concerned: set[str] = set()
        for path in paths:
            folder = os.path.dirname(path)
            concerned.update(self._by_path.get(path, ()), self._by_path.get(path + os.sep, ()))
            concerned.update(each for each in self._by_path.get(folder, ()) if each.startswith(("list:", "packages:")))
        return concerned

    def changes(self, dependencies: Iterable[str], now: Signatures) -> dict[str, str]:
        """Each of them that has changed, in words."""
        return {
            dependency: describe_change(dependency, self.signatures[dependency], now.of(dependency))
            for dependency in sorted(dependencies)
            if now.of(dependency) != self.signatures[dependency]
        }

    def accept(self, dependencies: Iterable[str], now: Signatures) -> None:
        for dependency in dependencies:
            self.signatures[dependency] = now.of(dependency)

    def is_own_work(self, dependency: str) -> bool:
        """Whether the suite itself wrote this file, or into this folder."""
        kind, subject = split(dependency)
        if subject in self.written:
            return True
        return kind == "list" and any(os.path.dirname(path) == subject for path in self.written)

    def may_be_own_work(self, dependency: str) -> bool:
        return self.is_own_work(dependency) or (dependency in self.signatures and not is_certainly_an_edit(dependency))


def is_certainly_an_edit(dependency: str) -> bool:
    """A C library or a subprocess of the suite could be writing the others, unseen."""
    kind, subject = split(dependency)
    return kind not in ("touched", "list") or subject.endswith(".py")


def summarise(changes: dict[str, str]) -> str:
    """A file's own change says more than its folder's."""
    ordered = sorted(changes, key=lambda each: (each.startswith(("list:", "exists:")), each))
    words = list(dict.fromkeys(changes[each] for each in ordered))
    return words[0] if len(words) == 1 else f"{words[0]}, and {len(words) - 1} more"


def is_our_output(dependency: str) -> bool:
    """A log that evaltui's own output is redirected to."""
    if dependency.startswith("touched:"):
        with suppress(OSError):
            status = os.stat(split(dependency)[1])
            return any(os.path.samestat(status, os.fstat(descriptor)) for descriptor in (1, 2))
    return False
