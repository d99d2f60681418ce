"""Keeps the record of what a suite reads and writes in this process, and of who did it."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from evaltui.context.call import current
from evaltui.core.locations import Site, call_sites, is_installed, is_users, stack
from evaltui.observe.signatures import code_signature, hash_of, signature, split
from evaltui.store.database import FOLDER

_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/")
_FORGETFUL = ("evaltui", "jinja2", "yaml")  # they keep a file's content only in an object that their caller holds


class Read(NamedTuple):
    """A read whose bearing on the target can be judged only by the code that made it."""

    dependency: str
    sites: tuple[Site, ...]
    by_library: bool = False  # through an installed package, which may keep it for the target


class Observer:
    def __init__(self, environment: dict[str, str]) -> None:
        self.environment = environment  # as it was before any of the user's code ran
        self.loading = True
        self.signatures: dict[str, str] = {}  # each dependency, as it was when first read
        self.written: set[str] = set()
        self.sources: dict[str, bytes] = {}  # the user's modules, in the order of their import
        self.import_sites: dict[str, Site] = {}  # where each was first imported
        self.load_reads: list[Read] = []
        self.load_writes: list[Site] = []
        self.load_lookups: set[tuple[str, str]] = set()  # a module's file, and a name that a library took from it
        self.on_lookup: Callable[[str, str], None] = lambda path, name: self.load_lookups.add((path, name))
        self.temporary: set[str] = set()  # files and folders that `tempfile` made for this process
        self.library_imports_users_code = False
        self.target_reads: set[str] = set()
        self.changed_environment = False
        self.on_subprocess: Callable[[], None] | None = None
        self.started_subprocess = False
        self.on_import: Callable[[], None] = lambda: None
        self.before_write: Callable[[str], None] = lambda path: None
        self.reaches_target: Callable[[Read], bool] = lambda read: True
        self._judged: set[Read] = set()
        self._local = threading.local()

    def inherit(self, earlier: Observer) -> None:
        """What libraries read as a standby imported them, the suite's own import would have read."""
        self.environment = earlier.environment
        for dependency in list(earlier.signatures):  # as it is now; `Preloader` notices one that has changed since
            self.read_for_target(dependency)
        self.written |= earlier.written
        self.started_subprocess |= earlier.started_subprocess

    @property
    def paused(self) -> bool:
        return getattr(self._local, "paused", False)

    @paused.setter
    def paused(self, paused: bool) -> None:
        self._local.paused = paused

    @contextmanager
    def pause(self) -> Iterator[None]:
        """For evaltui's own reads on this thread."""
        before, self._local.paused = self.paused, True
        try:
            yield
        finally:
            self._local.paused = before

    def path_of(self, given: object) -> str | None:
        """The absolute path, if it is one that a suite can depend on."""
        if not isinstance(given, str | bytes | os.PathLike):
            return None
        try:
            path = os.path.abspath(os.fsdecode(given))
        except (TypeError, OSError):
            return None
        foreign = path.startswith(_SYSTEM_FOLDERS) or f"{os.sep}{FOLDER}" in path or "__pycache__" in path
        foreign = foreign or (bool(self.temporary) and self._is_temporary(path))
        return path if not foreign and is_users(path + os.sep) else None

    def _is_temporary(self, path: str) -> bool:
        while path not in self.temporary:
            path, name = os.path.split(path)
            if not name:
                return False
        return True

    def note(self, dependency: str) -> None:
        """Rerun the suite when this changes. It says nothing about the target."""
        if dependency not in self.signatures:
            with self.pause():
                self.signatures.setdefault(dependency, signature(dependency, self.environment))

    def read(self, dependency: str) -> None:
        if dependency in self.target_reads:
            return
        self.note(dependency)
        if self.loading:
            self.load_reads.append(Read(dependency, call_sites()))
            return
        context = current.get()
        if context is not None and context.role != "target":
            read = Read(dependency, call_sites(), _inside_library())
            if read in self._judged:
                return
            self._judged.add(read)
            with self.pause():
                if not self.reaches_target(read):
                    return
        self.target_reads.add(dependency)

    def read_for_target(self, dependency: str) -> None:
        self.note(dependency)
        self.target_reads.add(dependency)

    def wrote(self, path: str) -> None:
        self.written.add(path)
        if self.loading:
            self.load_writes += call_sites()

    def imported(self, path: str, source: bytes) -> None:
        """`source` is the very text that will run, so a save in between cannot go unnoticed."""
        self.signatures.setdefault(f"file:{path}", hash_of(source))
        importer = loading_file()
        self.library_imports_users_code |= importer is not None and is_installed(importer)
        if not self.loading:
            self.runs_for_target(path, source)
        elif path not in self.sources:
            self.sources[path] = source
            if site := next((site for site in call_sites() if site.at_module_level), None):
                self.import_sites[path] = site
            self.on_import()

    def runs_for_target(self, path: str, source: bytes) -> None:
        if f"code:{path}" not in self.target_reads:
            self.signatures.setdefault(f"code:{path}", code_signature(source))
            self.target_reads.add(f"code:{path}")

    def changed_since_read(self, kinds: tuple[str, ...]) -> list[str]:
        """Dependencies that someone else has changed under the suite."""
        with self.pause():
            return [
                dependency
                for dependency, seen in self.signatures.copy().items()
                if (parts := split(dependency))[0] in kinds
                and parts[1] not in self.written
                and signature(dependency, self.environment) != seen
            ]


def loading_file() -> str | None:
    """The file of the innermost module whose top-level code is running."""
    return next((frame.f_code.co_filename for frame in stack() if frame.f_code.co_name == "<module>"), None)


def _inside_library() -> bool:
    """Whether an installed package stands between the user's innermost frame and the read."""
    found = False
    for frame in stack(sys._getframe(2)):
        path = frame.f_code.co_filename
        if is_users(path):
            return found
        found = found or (is_installed(path) and not frame.f_globals.get("__name__", "").startswith(_FORGETFUL))
    return False
