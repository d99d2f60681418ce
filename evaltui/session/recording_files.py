"""The parent's side of `--record` and `--replay`. Without those flags it does nothing, and imports nothing."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import msgspec

from evaltui.core.errors import UsageError
from evaltui.core.settings import Settings
from evaltui.results.suite_state import SuiteState
from evaltui.session.registry import SuiteRegistry

if TYPE_CHECKING:
    from evaltui.replay.record_file import RecordFile
    from evaltui.replay.record_writer import RecordWriter


class RecordingFiles:
    def __init__(self, settings: Settings) -> None:
        self.problem: str | None = None  # why the `--record` file could not be written
        self._writer: RecordWriter | None = None
        self._replayed: RecordFile | None = None
        if settings.record and not settings.dry_run:
            from evaltui.replay.record_writer import RecordWriter

            is_partial = bool(settings.filter or settings.sample or settings.repeat)
            self._writer = RecordWriter(settings.record, is_partial=is_partial)
        if settings.replay:
            from evaltui.replay.record_file import RecordFile

            self._replayed = RecordFile(settings.replay)

    def placeholder_keys(self, environment: Mapping[str, str]) -> dict[str, str]:
        return {} if self._replayed is None else self._replayed.placeholder_keys(environment)

    def begin_suite(self, path: str, name: str) -> None:
        if self._writer is not None:
            self._writer.begin_suite(path, name)

    def add(self, recording: msgspec.Raw) -> None:
        if self._writer is not None:
            self._writer.add_encoded(recording)

    def save(self, registry: SuiteRegistry, ran: list[SuiteState], environment: Mapping[str, str]) -> str | None:
        """Write the replies of the suites that `ran`. Returns why that failed, if it did."""
        if self._writer is not None:
            names = {path: registry.names(path) for path, _ in registry}
            try:
                self._writer.save([pair for pair in registry if pair[1] in ran], names, environment)
            except UsageError as error:
                self.problem = str(error)
                return self.problem
        return None
