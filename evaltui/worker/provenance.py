"""What a batch of stored outputs depends on, and whether all of that is still as it was."""

from __future__ import annotations

import os
import pickle
from functools import cached_property

import msgspec
from msgspec import Struct

from evaltui.core.locations import display_path
from evaltui.observe.observer import Observer
from evaltui.observe.project_files import FOLDER_STAMP, fixed_part, is_log, is_run_output, matches, scan
from evaltui.observe.signatures import Dependency, Signatures, describe_change
from evaltui.observe.statements import Statement
from evaltui.suites.discovery import SUFFIX
from evaltui.worker.observations import Observations
from evaltui.worker.protocol import Job, UnseenReads

_SETTINGS_FILES = ("pyproject.toml", ".env")  # evaltui reads these itself


class Provenance(Struct, kw_only=True):
    """All that a batch of outputs came from."""

    started_ns: int
    code: list[str]
    dependencies: list[tuple[Dependency, str]]
    prices: str
    unseen: UnseenReads
    late_modules: list[str]  # the user's modules that the calls imported
    marked: list[tuple[str, str]]  # the `@tool` and `@step` functions that existed after the calls
    cases: str | None = None  # a hash of all the cases, if one call can affect the next
    obstacle: str | None = None  # to any reuse
    estimated_times: bool = False  # replays were served at once, and their recorded times added
    files: list[int] = []  # a checksum of each path in the project, if the target may read any of them

    def encode(self) -> bytes:
        return pickle.dumps(msgspec.to_builtins(self))  # JSON cannot hold every file name

    @classmethod
    def decode(cls, stored: bytes | None) -> Provenance | None:
        try:
            return msgspec.convert(pickle.loads(stored), cls) if stored else None
        except msgspec.ValidationError:
            return None


class Changes:
    """Finds what has changed since a batch was stored."""

    def __init__(self, job: Job, observer: Observer, observations: Observations, own_files: set[str]) -> None:
        self._job, self._observer, self._observations = job, observer, observations
        self._own_files = own_files | {os.path.join(job.root, name) for name in _SETTINGS_FILES}
        self._watched = None if job.settings.resume else job.project_changes
        self._now = Signatures(observer.environment)

    def in_dependencies(self, provenance: Provenance) -> str | None:
        changed = (entry for entry in provenance.dependencies if self._now[entry[0]] != entry[1])
        return next((describe_change(name, before, self._now[name]) for name, before in changed), None)

    def in_project(self, provenance: Provenance) -> str | None:
        """Name a changed file that the target may have read unseen."""
        if latest := self.latest_unexplained(provenance, provenance.started_ns):
            return f"{display_path(latest[0])} changed, which the target may depend on"
        if provenance.files and self._watched is None and not set(provenance.files) <= set(self.checksums()):
            return "a file was deleted, which the target may depend on"
        return None

    def latest_unexplained(self, provenance: Provenance | None, since_ns: int = 0) -> tuple[str, int] | None:
        """Find the latest change, and its time, that `depends_on` names or that no known read or write accounts for."""
        observations, store = self._observations, self._observations.store
        changes = self._scanned if self._watched is None else self._watched
        recent = sorted(((at, path) for path, at in changes.items() if at > since_ns), reverse=True)
        if not recent:
            return None
        dependencies = [*self._observer.signatures, *dict(provenance.dependencies if provenance else ())]
        known = self._own_files | {dependency.subject for dependency in dependencies if dependency.kind != "exists"}
        unseen = provenance.unseen if provenance else observations.unseen
        of_others = set() if unseen.child_process or unseen.http_target or unseen.native_code else store.files_read()
        for at, path in recent:
            is_explained = path in known or path.endswith(SUFFIX) or is_log(path)
            is_explained = is_explained or (path in of_others and not matches(path, observations.named))
            counts = not is_explained or (matches(path, observations.declared) and path not in self._own_files)
            if counts and not is_run_output(path, store):
                return path, at
        return None

    def checksums(self) -> list[int]:
        from zlib import crc32

        paths = (path for path in self._scanned if not is_log(path) and path not in self._own_files)
        return [crc32(os.fsencode(path)) for path in paths if path not in self._observer.written]

    @cached_property
    def _scanned(self) -> dict[str, int]:
        roots = [self._job.root, os.path.dirname(self._job.request.path), *map(fixed_part, self._observations.declared)]
        roots = [root for index, root in enumerate(roots) if not matches(root, roots[:index])]
        return {path: stamp[0] for root in roots for path, stamp in scan(root) if stamp != FOLDER_STAMP}


def change_in_code(before: list[str], now: dict[str, Statement]) -> str | None:
    if list(now) == before:
        return None
    known = set(before)
    if new := next((statement for key, statement in now.items() if key not in known), None):
        return f"{new} changed"
    gone = known - now.keys()
    return f"code was removed from {min(gone).rpartition('#')[0]}" if gone else "statements were reordered"
