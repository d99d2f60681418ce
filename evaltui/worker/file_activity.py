"""Sets what the system reports of a worker's files against what Python was seen to do."""

import os
from collections.abc import Collection, Iterable

from evaltui.core.secret_names import is_secrets_file
from evaltui.observe.observer import Observer
from evaltui.observe.project_files import is_litter, is_run_output
from evaltui.observe.signatures import Dependency, signature
from evaltui.store.outputs import OutputStore
from evaltui.worker.fanotify import Fanotify
from evaltui.worker.protocol import ChangeTimes


class FileActivity:
    """Serves one job under a watch. Make it while the observer is paused."""

    def __init__(self, observer: Observer, store: OutputStore, folders: Iterable[str]) -> None:
        self._observer, self._store = observer, store
        self._followed: set[str] = set()
        self._fanotify = Fanotify()
        for folder in folders:
            self._fanotify.follow_folder(folder)

    def before_write(self, path: str) -> None:
        """From now on, tell who changes a file that this process may be about to write."""
        observer = self._observer
        if path in self._followed or observer.is_temporary(path) or not self._fanotify.is_listening:
            return
        self._followed.add(path)
        with observer.pause():
            self._fanotify.follow_file(path)
            seen = observer.signatures.get(read := Dependency("file", path))
            if is_run_output(path, self._store):  # such as the one that this run replaces
                self._fanotify.forget_foreign_changes(path)
            elif seen is not None and seen != signature(read, {}):
                self._fanotify.note_foreign_change(path)

    def tick(self) -> None:
        with self._observer.pause():
            self._fanotify.read_events()

    def changes(self) -> tuple[ChangeTimes, ChangeTimes]:
        """Return when this process has changed files, and when others have."""
        with self._observer.pause():
            return self._fanotify.changes()

    def has_opened_unseen(self, evaltuis_files: Collection[str]) -> bool:
        """Whether, since the last call, this process has opened a project file that Python was not seen to open."""
        observer = self._observer
        with observer.pause():
            opened = {
                path
                for path in self._fanotify.newly_opened()
                if _may_be_data(path) and path not in evaltuis_files and not self._is_known(path)
            }
            if opened:  # Python may know them under other names
                opened -= {os.path.realpath(path) for kind, path in observer.signatures.copy() if kind != "exists"}
            return bool(opened) or self._fanotify.has_lost_events

    def _is_known(self, path: str) -> bool:
        observer = self._observer
        return path in observer.written or ("file", path) in observer.signatures or observer.is_temporary(path)


def _may_be_data(path: str) -> bool:
    """Whether a file is neither source, nor litter, nor one that evaltui reads for itself."""
    name = os.path.basename(path)
    return not (name.endswith(".py") or name == "pyproject.toml" or is_litter(name) or is_secrets_file(name))
