"""Gathers the model replies of a run, and brings the `--record` file up to date with them."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping

import msgspec

from evaltui.core.errors import UsageError
from evaltui.replay.record_file import RecordFile, updating
from evaltui.replay.recording import Owner, Recording
from evaltui.results.suite_state import SuiteState


class RecordWriter:
    """Updates the file. It removes only what a run replaced, so shards can share it and a failed run loses nothing."""

    def __init__(self, name: str, *, is_partial: bool = False) -> None:
        """`is_partial` says that flags leave some cases or trials out, which are then not gone."""
        self._is_partial = is_partial
        self._name, self._path = name, os.path.abspath(name)
        self._recordings: list[Recording] = []
        RecordFile(name, "--record", must_exist=False)  # a wrong file must be refused before anything is paid for
        folder = os.path.dirname(self._path)
        while not os.path.exists(folder):
            folder = os.path.dirname(folder)
        if not os.access(folder, os.W_OK):
            raise UsageError(f"--record {name} cannot be written: there is no permission to write in {folder}.")

    def add(self, recording: Recording) -> None:
        self._recordings.append(recording)

    def add_encoded(self, recording: msgspec.Raw) -> None:
        self.add(msgspec.json.decode(recording, type=Recording))

    def begin_suite(self, path: str, name: str) -> None:
        """Drop the replies of an earlier start of this suite."""
        self._recordings = [call for call in self._recordings if (call.owner.path, call.owner.suite) != (path, name)]

    def save(
        self,
        ran: Iterable[tuple[str, SuiteState]],
        names: Mapping[str, Collection[str]] | None,
        environment: Mapping[str, str],
    ) -> None:
        """Write the new replies. `ran` pairs each suite with its file, and `names` lists each loaded file's suites."""
        new, self._recordings = self._recordings, []
        redone: set[Owner] = set()
        whole: set[tuple[str, str]] = set()
        for path, suite in ran:
            items = [item for item in suite.finished_items() if not item.has_error]
            redone.update(Owner(path, suite.name, item.id, item.trial) for item in items)
            if items and not self._is_partial and len(items) == suite.plan.total_cases * suite.plan.repeat:
                whole.add((path, suite.name))
                redone.add(Owner(path))

        def is_outdated(owner: Owner) -> bool:
            if owner in redone or (owner.path, owner.suite) in whole:
                return True
            if names is None:
                return False
            known = names.get(owner.path)
            return not os.path.exists(owner.path) or bool(known and owner.suite and owner.suite not in known)

        try:
            with updating(self._path) as file:
                file.save(new, is_outdated, [name for name, value in environment.items() if value])
        except OSError as error:
            raise UsageError(f"--record {self._name} cannot be written: {error.strerror}.") from None
