"""Follows the suites' label files. A label on an output that is scored already takes no run."""

import os
from collections.abc import Callable

from evaltui.core.errors import SuiteError
from evaltui.labels.files import label_files
from evaltui.results.suite_state import SuiteState
from evaltui.session.listener import Listener
from evaltui.session.session import Session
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
        changed = []
        for path, suite in list(self._session.registry):
            key = path, suite.name
            if key not in self._files or suite.running or (now := _state_of(self._files[key])) == self._seen.get(key):
                continue
            was_edited, before = key in self._seen, suite.ending
            self._seen[key] = now
            if suite.started and not (any(now) or (before and before.labelled)):
                continue
            if _reload(suite):
                changed += [suite] if was_edited or suite.ending is not before else []
            elif self._rerun_for.get(key) != now:
                self._rerun_for[key] = now
                self._rerun(path, suite.name, "labels changed")
        if changed:
            self._publish(changed)

    def _publish(self, suites: list[SuiteState]) -> None:
        """Have the reports written again, as after a run, since the verdict may be another."""
        self._session.announce()
        for listener in self._session.listeners if not self._session.state.running else ():
            if listener is not self:
                listener.run_ended(suites)


def _reload(suite: SuiteState) -> bool:
    """Bring a suite up to date with its labels. False if that takes a run."""
    from evaltui.labels.reloading import reload_labels

    ending = suite.ending
    if not suite.started:
        return False
    if ending is None or ending.error is not None or ending.cut_short or not suite.items:  # the next run reads them
        return True
    try:
        return reload_labels(suite)
    except SuiteError:
        return False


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
