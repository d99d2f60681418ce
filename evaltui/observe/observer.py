"""Keeps the record of what a suite reads and writes in this process, and of who did it."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from evaltui.context.call import current
from evaltui.core.locations import Site, is_installed, is_users, site_of, stack
from evaltui.observe.signatures import Dependency, DependencyKind, hash_of, signature
from evaltui.store.database import FOLDER

_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/")
_OWN_FOLDERS = (f"{os.sep}{FOLDER}{os.sep}", f"{os.sep}__pycache__{os.sep}")
_LIBRARY_FOLDERS = tuple(
    folder + os.sep for folder in sys.path if os.path.isabs(folder) and not is_users(folder + os.sep)
)


class _ThreadState(threading.local):
    paused = False


class Observer:
    def __init__(self, environment: dict[str, str]) -> None:
        self.environment = environment  # as it was before any of the user's code ran
        self.started_ns = time.time_ns()
        self.loading = True
        self.signatures: dict[Dependency, str] = {}  # each as it was when first read
        self.target_reads: set[Dependency] = set()
        self.written: set[str] = set()
        self.temporary: set[str] = set()  # files and folders that `tempfile` made for this process
        self.sources: dict[tuple[str, str], bytes] = {}  # the user's modules in order, by name and file
        self.late_modules: list[str] = []  # the names of those that were imported after loading
        self.load_reads: set[tuple[Dependency, Site | None]] = set()
        self.load_effects: set[Site | None] = set()  # statements that wrote, connected or set a variable
        self.local_ports: set[int] = set()  # of servers on this machine that the target connected to
        self.started_subprocess = False
        self.uses_native_code = False
        self.changed_environment = False
        self.library_imports_users_code = False
        self.on_import: Callable[[], None] = lambda: None
        self.on_start_process: Callable[[], None] = lambda: None
        self.before_write: Callable[[str], None] = lambda path: None  # it may be about to write the file
        self.before_logging: Callable[[str], None] = lambda path: None  # in its place, for a logging library
        self.on_write: Callable[[str], None] = lambda path: None  # it is about to, for the first time
        # The user's code reaches out of the process, in no target call: how, in words, and the file if it only reads.
        self.on_scorer_access: Callable[[str, str | None], None] | None = None
        self._local = _ThreadState()

    def inherit(self, earlier: Observer) -> None:
        """Take over what libraries read as they were imported ahead, since the suite's own import would have."""
        self.environment = earlier.environment
        for dependency in list(earlier.signatures):  # as it is now; `Preloader` notices one that has changed since
            self.read_for_target(dependency)
        self.written |= earlier.written
        self.started_subprocess |= earlier.started_subprocess

    @property
    def paused(self) -> bool:
        return self._local.paused

    @paused.setter
    def paused(self, paused: bool) -> None:
        self._local.paused = paused

    @contextmanager
    def pause(self) -> Iterator[None]:
        """Leave out evaltui's own reads on this thread."""
        before, self._local.paused = self.paused, True
        try:
            yield
        finally:
            self._local.paused = before

    def path_of(self, given: object) -> str | None:
        """Return the absolute path, unless it belongs to the system, an installed package or evaltui."""
        if type(given) is str:
            if given.startswith(_LIBRARY_FOLDERS) and os.pardir not in given:  # most are, as a library is imported
                return None
        elif not isinstance(given, str | bytes | os.PathLike):
            return None
        try:
            path = os.path.abspath(os.fsdecode(given))
        except (TypeError, OSError):
            return None
        foreign = path.startswith(_SYSTEM_FOLDERS) or any(folder in path + os.sep for folder in _OWN_FOLDERS)
        return path if not foreign and is_users(path + os.sep) else None

    def is_temporary(self, path: str) -> bool:
        while self.temporary and path not in self.temporary:
            path, name = os.path.split(path)
            if not name:
                return False
        return bool(self.temporary)

    def note(self, dependency: Dependency) -> None:
        """Have the suite rerun when this changes. It says nothing about the target."""
        if dependency not in self.signatures:
            with self.pause():
                self.signatures.setdefault(dependency, signature(dependency, self.environment))

    def read(self, kind: DependencyKind, subject: str) -> None:
        dependency = Dependency(kind, subject)
        if dependency in self.target_reads or self.is_temporary(subject):
            return
        self.note(dependency)
        if self.loading:
            self.load_reads.add((dependency, loading_site()))
        elif not in_scorer():
            self.target_reads.add(dependency)

    def read_for_target(self, dependency: Dependency) -> None:
        self.note(dependency)
        self.target_reads.add(dependency)

    def had_effect(self) -> None:
        if self.loading:
            self.load_effects.add(loading_site())

    def wrote(self, path: str) -> None:
        self.had_effect()
        if path not in self.written:
            self.written.add(path)
            with self.pause():
                self.on_write(path)

    def imported(self, name: str, path: str, source: bytes) -> None:
        """Note one of the user's modules. `source` is the very text that will run, so no save can slip between."""
        self.signatures.setdefault(Dependency("file", path), hash_of(source))
        importer = loading_file()
        self.library_imports_users_code |= importer is not None and is_installed(importer)
        if (name, path) in self.sources or (self.is_temporary(path) and not self.loading):
            return
        self.sources[name, path] = source
        if self.loading:
            self.on_import()
        else:
            self.late_modules.append(name)
            self.read_for_target(Dependency("code", path))

    def changed_since_read(self, *kinds: DependencyKind) -> list[Dependency]:
        """List the dependencies that someone else has changed under the suite."""
        with self.pause():
            return [
                dependency
                for dependency, seen in self.signatures.copy().items()
                if dependency.kind in kinds
                and dependency.subject not in self.written
                and signature(dependency, self.environment) != seen
            ]


def in_scorer() -> bool:
    return (context := current.get()) is not None and context.role == "scorer"


def loading_file() -> str | None:
    """Return the file of the innermost module whose top-level code is running."""
    return next((frame.f_code.co_filename for frame in stack() if frame.f_code.co_name == "<module>"), None)


def loading_site() -> Site | None:
    """Return the innermost top-level code of the user's that is running."""
    frames = (frame for frame in stack() if frame.f_code.co_name == "<module>" and is_users(frame.f_code.co_filename))
    return next(map(site_of, frames), None)
