"""Tells the user's edits from what runs write, in this process or another."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import product
from typing import Literal, NamedTuple

from evaltui.observe.project_files import is_log, is_run_output, matches, stamp_at
from evaltui.observe.signatures import Dependency, hash_of, signature
from evaltui.store.outputs import OutputStore
from evaltui.suites.discovery import SUFFIX
from evaltui.watch.dependency_set import DependencySet
from evaltui.watch.project_changes import ProjectChanges

# "unknown" is a change during a run whose child process, C library or server may have made it.
Author = Literal["user", "run", "unknown", "not yet known"]
_MAX_COMPARED_BYTES = 20_000_000


class _Contents(NamedTuple):
    whole: str
    distinct_lines: str


class Authors:
    """Says who changed a file. During a run that may be "unknown", since only a worker's own writes can be told."""

    def __init__(self, store: OutputStore, project: ProjectChanges, own_files: Callable[[], set[str]]) -> None:
        self._store, self._project, self._own_files = store, project, own_files
        self.running: Collection[DependencySet] = ()
        self.alive: Collection[DependencySet] = ()  # those too that have a result, until their workers have exited
        self.written_by_runs: Collection[str] = ()  # the setting, as absolute paths and globs
        self.edited_at: dict[str, int] = {}  # when each file last changed other than by a run, in nanoseconds
        self.undecided: set[str] = set()  # changed files whose author is not yet known
        self._doubted: dict[str, str] = {}  # each with the stamp that it had
        self._contents: dict[str, _Contents] = {}  # of the files that have changed during a run, as last seen
        self._steady: set[str] = set()  # the files that a run has written and left with the same lines

    def of(self, path: str) -> Author:
        if self.is_evaltuis(path):
            return "run"
        if self._doubted.get(path) == str(stamp_at(path)):
            return "unknown"
        if self._is_being_written(path) or is_run_output(path, self._store):
            return "run"
        may_be_at_exit = any(path in (run.taken_as_own or ()) and not run.has_exited for run in self.alive)
        return "not yet known" if may_be_at_exit or any(self._may_write(run, path) for run in self.running) else "user"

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
        self.date_edits(paths)

    def date_edits(self, paths: Collection[str] = ()) -> None:
        """Note the times of these changes, and of those that were left open, where they are no run's own."""
        authors = {path: self.of(path) for path in self.undecided.union(paths) if path in self._project.changed_at}
        self.undecided = {path for path, author in authors.items() if author == "not yet known"}
        edits = (path for path, author in authors.items() if author in ("user", "unknown"))
        self.edited_at.update({path: self._project.changed_at[path] for path in edits})

    def _may_write(self, run: DependencySet, path: str) -> bool:
        if path not in run.changed or path in run.read_on_load or path.endswith(SUFFIX):
            return False
        if path.endswith(".py") and path not in run.created:
            return False
        if run.unseen.child_process or run.unseen.native_code or self._is_listed(path):
            return True
        # The news that it has started a process, or that a C library is at work, may come after their first writes.
        is_in_named_folder = matches(path, run.unseen.named) and not run.reads(path)
        if run in self.running and (is_in_named_folder or run.is_first_load):
            return True
        if not run.has_result and (run.may_start_process or run.may_use_native_code):
            return True
        is_input = run.reads(path) or matches(path, (*run.unseen.declared, *run.unseen.named))
        return bool(run.unseen.local_ports) and not is_input

    def _is_being_written(self, path: str) -> bool:
        """Whether a run that goes on has written the file from Python."""
        return any(path in run.written_from_python for run in self.running)

    def _is_listed(self, path: str) -> bool:
        return matches(_database_of(path), self.written_by_runs) or matches(path, self.written_by_runs)

    def settle(self, run: DependencySet, has_server: Callable[[], bool], *, called_target: bool) -> set[str]:
        """Decide who changed each file during a run that has ended, and return those that may hide an edit.

        A later call looks again at the files that were taken as the run's own, which its exit may have changed.
        """
        earlier, is_first = run.taken_as_own or {}, run.taken_as_own is None
        paths = set(earlier)
        if is_first:
            paths = {path for path in run.changed - run.written_from_python if self._may_write(run, path)}
            self._store.note_made_by_run(paths & run.created if called_target else ())
        inputs = {path for path in run.written_from_python if run.has_result and run.may_have_read(path)}
        inputs -= self._project.ever_folders
        self._store.note_made_by_run(inputs & run.created - self._project.ever_deleted)
        starts_process = run.unseen.child_process or run.may_start_process
        shared = self._leave_to_running(run, paths)
        paths -= shared
        stamps = {path: str(stamp_at(path)) for path in paths | inputs if not self.is_evaltuis(path)}

        def is_own(path: str) -> bool:
            if is_log(path) or run.writers.has_only_workers(path) or self._is_listed(path):
                return True
            is_anothers = path not in inputs and (
                self._is_being_written(path) or (path not in earlier and is_run_output(path, self._store))
            )
            if is_anothers and not run.writers.has_outsider_in_own_file(path):
                return True
            if run.writers.has_outsider(path) and not (starts_process or has_server()):
                return False
            if is_first:
                return self._looks_like_output(run, path, called_target)
            return earlier.get(path) == stamps[path] or self._store.was_made_by_run(_database_of(path))

        run.taken_as_own = own = {path: stamps[path] for path in filter(is_own, stamps)}
        run.written.update(own, shared)
        self._doubted = {path: stamp for path, stamp in (self._doubted | stamps).items() if path not in own}
        # The worker stamps what Python wrote, as it exits.
        self._store.note_written({path: own[path] for path in own.keys() - inputs if own[path] != earlier.get(path)})
        doubted = stamps.keys() - own
        self.date_edits(doubted)
        return doubted

    def _leave_to_running(self, run: DependencySet, paths: set[str]) -> set[str]:
        """Return the changed files that a run which goes on may have written. The last to end decides on them."""
        shared = set()
        for other, path in product(self.running, paths):
            if self._may_write(other, path):
                run.writers.hand_over(path, other.writers)
                shared.add(path)
        return shared

    def _looks_like_output(self, run: DependencySet, path: str, called_target: bool) -> bool:
        """Whether a file whose writer is not known is as it was before, or is one that a run has made."""
        # An editor may remove a file, which starts a run, and then write it anew.
        is_back = path in run.created and path in self._project.ever_deleted and os.path.exists(path)
        trusts_made = called_target and not is_back
        before, now = self._contents.get(path), _contents_of(path)
        self._contents[path] = now
        if before and now.distinct_lines == before.distinct_lines:
            self._steady.add(path)
        elif path in self._steady:  # runs leave it alike, so this looks like an edit
            self._store.note_made_by_run([path], is_made=False)
        return now == before or (trusts_made and self._store.was_made_by_run(_database_of(path)))


def _database_of(path: str) -> str:
    """Return the database whose write-ahead log a file is, or else the file itself."""
    return path.removesuffix("-wal").removesuffix(".wal")


def _contents_of(path: str) -> _Contents:
    whole = lines = signature(Dependency("file", path), {})
    with suppress(OSError):
        if os.path.isfile(path) and os.path.getsize(path) <= _MAX_COMPARED_BYTES:
            with open(path, "rb") as file:
                lines = "binary" if b"\0" in file.peek() else hash_of(b"".join(dict.fromkeys(file)))
    return _Contents(whole, lines)


def _is_own_stream(path: str) -> bool:
    """Whether evaltui's own output is redirected to this file."""
    with suppress(OSError):
        status = os.stat(path)
        return any(os.path.samestat(status, os.fstat(descriptor)) for descriptor in (1, 2))
    return False
