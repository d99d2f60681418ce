"""What a batch of stored outputs depends on, and whether all of that is still as it was."""

from __future__ import annotations

import os
import pickle
from functools import cached_property
from zlib import crc32

import msgspec
from msgspec import Struct

from evaltui.core.locations import display_path
from evaltui.observe.observer import Observer
from evaltui.observe.project import Unit
from evaltui.observe.project_files import FOLDER_STAMP, fixed_part, is_log, is_run_output, matches, scan
from evaltui.observe.signatures import Dependency, Signatures, describe_change
from evaltui.suites.discovery import SUFFIX
from evaltui.worker.observations import Observations
from evaltui.worker.protocol import Job, UnseenReads

_SETTINGS_FILES = ("pyproject.toml", ".env")  # evaltui reads these itself


class Basis(Struct, kw_only=True):
    started_ns: int
    code: list[str]
    dependencies: list[tuple[Dependency, str]]
    prices: str
    unseen: UnseenReads
    late_modules: list[str]  # the user's modules that the calls imported
    marked: list[tuple[str, str]]  # the `@tool` and `@step` functions that existed after the calls
    cases: str | None = None  # a hash of all the cases, if one call can affect the next
    obstacle: str | None = None  # to any reuse
    files: list[int] = []  # a checksum of each path in the project, if the target may read any of them

    def encode(self) -> bytes:
        return pickle.dumps(msgspec.to_builtins(self))  # JSON cannot hold every file name

    @classmethod
    def decode(cls, stored: bytes | None) -> Basis | None:
        try:
            return msgspec.convert(pickle.loads(stored), cls) if stored else None
        except msgspec.ValidationError:
            return None


class Changes:
    """Finds what has changed since a batch was stored."""

    def __init__(self, job: Job, observer: Observer, observations: Observations, own_files: set[str]) -> None:
        self._job, self._observer, self._observations = job, observer, observations
        self._own_files = own_files | {os.path.join(job.root, name) for name in _SETTINGS_FILES}
        self._now = Signatures(observer.environment)

    def in_dependencies(self, basis: Basis) -> str | None:
        changed = (entry for entry in basis.dependencies if self._now[entry[0]] != entry[1])
        return next((describe_change(name, before, self._now[name]) for name, before in changed), None)

    def in_project(self, basis: Basis) -> str | None:
        """Name a changed file that the target may have read unseen."""
        if paths := self.unexplained(basis):
            return f"{display_path(max(paths, key=paths.__getitem__))} changed, which the target may read"
        if basis.files and self._job.project_changes is None and not set(basis.files) <= set(self.checksums()):
            return "a file was deleted, which the target may read"
        return None

    def unexplained(self, basis: Basis) -> dict[str, int]:
        """Return the time of each change since the batch began that no known read or write accounts for."""
        changes, store = self._job.project_changes, self._observations.store
        changed = {path: at for path, at in (self._scanned if changes is None else changes).items() if at > basis.started_ns}
        known = self._own_files | {name.subject for name in (*self._observer.signatures, *dict(basis.dependencies))}
        declared = {path for path in changed if matches(path, self._observations.declared)}
        others = {path for path in changed.keys() - known if not (path.endswith(SUFFIX) or is_log(path))}
        if others and not basis.unseen.may_read_any_file:
            others -= {path for path in store.files_read() & others if not matches(path, self._observations.named)}
        return {path: changed[path] for path in declared | others if not is_run_output(path, store)}

    def checksums(self) -> list[int]:
        paths = (path for path in self._scanned if not is_log(path) and path not in self._own_files)
        return [crc32(os.fsencode(path)) for path in paths if path not in self._observer.written]

    @cached_property
    def _scanned(self) -> dict[str, int]:
        roots = [self._job.root, os.path.dirname(self._job.request.path), *map(fixed_part, self._observations.declared)]
        roots = [root for index, root in enumerate(roots) if not matches(root, roots[:index])]
        return {path: stamp[0] for root in roots for path, stamp in scan(root) if stamp != FOLDER_STAMP}


def change_in_code(before: list[str], now: dict[str, Unit]) -> str | None:
    if list(now) == before:
        return None
    known = set(before)
    if new := next((unit for key, unit in now.items() if key not in known), None):
        return f"{new} changed"
    gone = known - now.keys()
    return f"code was removed from {min(gone).rpartition('#')[0]}" if gone else "statements were reordered"
