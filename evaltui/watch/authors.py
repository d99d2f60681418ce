"""Tells the user's edits from what runs write, in this process or another."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Literal

from evaltui.observe.project_files import is_log, is_run_output, matches, stamp_at
from evaltui.observe.signatures import hash_of
from evaltui.store.outputs import OutputStore
from evaltui.suites.discovery import SUFFIX
from evaltui.watch.dependency_set import DependencySet
from evaltui.watch.project_changes import ProjectChanges

# "unknown" is a change during a run whose child process, C library or server may have made it.
Author = Literal["user", "run", "unknown", "not yet known"]
_MAX_COMPARED_BYTES = 20_000_000


class Authors:
    """Says who changed a file. No system tells which process wrote, so during a run that may be "unknown"."""

    def __init__(self, store: OutputStore, project: ProjectChanges, own_files: Callable[[], set[str]]) -> None:
        self._store, self._project, self._own_files = store, project, own_files
        self.running: Collection[DependencySet] = ()
        self._doubted: dict[str, str] = {}  # each with the stamp that it had
        self._contents: dict[str, str] = {}  # of the files that have changed during a run, as last seen
        self._steady: set[str] = set()  # the files that a run has written and left with the same lines

    def of(self, path: str) -> Author:
        if self.is_evaltuis(path) or any(path in run.written for run in self.running):
            return "run"
        if self._doubted.get(path) == str(stamp_at(path)):
            return "unknown"
        if is_run_output(path, self._store):
            return "run"
        return "not yet known" if any(self._may_write(run, path) for run in self.running) else "user"

    def is_evaltuis(self, path: str) -> bool:
        """Whether it is a report or a label file, the draft of one, or where the standard output goes."""
        folder, name = os.path.split(path)
        drafts = (own for own in self._own_files() if os.path.dirname(own) == folder and os.path.basename(own) in name)
        return any(path == own or not os.path.exists(path) for own in drafts) or _is_own_stream(path)

    def note_changes(self, paths: set[str]) -> None:
        """Take in changed files. One that the user has edited once may be edited again, during a run too."""
        for run in self.running:
            run.created |= (paths - run.changed) & self._project.just_created
            run.changed |= paths
        for path in paths:
            if (path in self._contents or self._store.was_made_by_run(path)) and self.of(path) == "user":
                self._contents[path] = _contents_of(path)
                self._store.note_made_by_run([path], is_made=False)

    def _may_write(self, run: DependencySet, path: str) -> bool:
        if path not in run.changed or path in run.read_on_load or path.endswith(SUFFIX):
            return False
        if path.endswith(".py") and path not in run.created:
            return False
        if run.unseen.child_process or run.unseen.native_code or (run.may_start_process and run in self.running):
            return True
        is_input = run.reads(path) or matches(path, (*run.unseen.declared, *run.unseen.named))
        return bool(run.unseen.local_ports) and not is_input

    def settle(self, run: DependencySet, *, called_target: bool) -> None:
        """Decide who changed each file during a run that has ended.

        A file is the run's own if it is a log, if it has the same lines as before, or if a run made it. Any other
        change may hide an edit.
        """
        paths = [path for path in run.changed - run.written if self._may_write(run, path)]
        paths = [path for path in paths if not self.is_evaltuis(path)]
        self._store.note_made_by_run(path for path in paths if called_target and path in run.created)
        own = {}
        for path in paths:
            stamp = str(stamp_at(path))
            # An editor may remove a file, which starts a run, and then write it anew.
            is_back = path in run.created and path in self._project.ever_deleted and os.path.exists(path)
            trusts_made = called_target and not is_back
            if is_log(path) or is_run_output(path, self._store) or self._is_as_runs_leave_it(path, trusts_made):
                own[path] = stamp
                self._doubted.pop(path, None)
            else:
                self._doubted[path] = stamp
        self._store.note_written(own)
        run.written.update(own)

    def _is_as_runs_leave_it(self, path: str, trusts_made: bool) -> bool:
        before, self._contents[path] = self._contents.get(path), _contents_of(path)
        if self._contents[path] == before:
            self._steady.add(path)
            return True
        if path in self._steady:  # runs leave it alike, so this looks like an edit
            self._store.note_made_by_run([path], is_made=False)
        return trusts_made and self._store.was_made_by_run(path)


def _contents_of(path: str) -> str:
    """Hash a text file's distinct lines. Nobody edits a binary file by hand, so it changes only by being replaced."""
    stamp = stamp_at(path)
    if stamp is not None and os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            if b"\0" in file.peek():
                return f"binary {stamp[2]}"
            if stamp[1] <= _MAX_COMPARED_BYTES:
                return hash_of(b"".join(dict.fromkeys(file)))
    return str(stamp)


def _is_own_stream(path: str) -> bool:
    """Whether evaltui's own output is redirected to this file."""
    with suppress(OSError):
        status = os.stat(path)
        return any(os.path.samestat(status, os.fstat(descriptor)) for descriptor in (1, 2))
    return False
