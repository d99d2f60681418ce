"""Follows the suites' label files. A label on an output that is scored already takes no run."""

import os
from collections.abc import Callable

from evaltui.core.errors import SuiteError
from evaltui.labels.files import label_files
from evaltui.results.suite_state import SuiteState
from evaltui.session.session import Listener, Session
from evaltui.watch.files import FolderWatcher


class LabelWatcher(Listener):
    """Calls `rerun` with a suite's file, its name and the cause, where new labels need scoring or are mistaken."""

    def __init__(self, session: Session, rerun: Callable[[str, str, str], None]) -> None:
        self._session, self._rerun = session, rerun
        self._seen: dict[tuple[str, str], object] = {}  # the state of each suite's files when they were last read
        self._rerun_for: dict[tuple[str, str], object] = {}
        self._files: dict[tuple[str, str], list[str]] = {}
        self._watcher = FolderWatcher(lambda _: session.post(self._check), lambda _: None)
        session.listeners.append(self)

    def close(self) -> None:
        self._watcher.close()

    def run_ended(self, ran: list[SuiteState]) -> None:
        for path, suite in self._session.registry:
            key = path, suite.name
            if suite in ran and suite.started:
                self._files[key] = label_files(suite.plan)
                self._seen.pop(key, None)  # a label may have come after the suite read them
            elif suite in ran:  # a bad row keeps it from loading, and the error names the file
                detail = suite.ending.error_detail if suite.ending else None
                named = [os.path.abspath(detail.file)] if detail and detail.file and detail.file[-3:] != ".py" else []
                self._files[key] = [*self._files.get(key, label_files(suite.plan)), *named]
                self._seen[key] = _state_of(self._files[key])
        self._watcher.watch(frozenset(os.path.dirname(file) for files in self._files.values() for file in files))
        self._session.post(self._check)

    def _check(self) -> None:
        for path, suite in list(self._session.registry):
            key = path, suite.name
            if key not in self._files or suite.running or (now := _state_of(self._files[key])) == self._seen.get(key):
                continue
            self._seen[key] = now
            has_labels = any(now) or (suite.ending and suite.ending.labelled)
            if (has_labels or not suite.started) and not self._load(suite) and self._rerun_for.get(key) != now:
                self._rerun_for[key] = now
                self._rerun(path, suite.name, "labels changed")

    def _load(self, suite: SuiteState) -> bool:
        from evaltui.labels.reloading import reload_labels

        before = suite.ending
        if not suite.started:
            return False
        if before is None or before.error is not None or before.cut_short or not suite.items:  # the next run reads them
            return True
        try:
            is_current = reload_labels(suite)
        except SuiteError:
            return False
        if suite.ending is not before:
            self._session.announce()
        return is_current


def _state_of(files: list[str]) -> list[tuple[int, int] | None]:
    states: list[tuple[int, int] | None] = []
    for file in dict.fromkeys(files):
        try:
            status = os.stat(file)
        except OSError:
            states.append(None)
        else:
            states.append((status.st_mtime_ns, status.st_size))
    return states
