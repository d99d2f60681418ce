"""Says which processes changed a file during one run, from what its worker and those beside it have reported."""

from __future__ import annotations

import os
from bisect import bisect_left
from typing import NamedTuple

from evaltui.worker.protocol import ChangeTimes


class _ForeignChanges(NamedTuple):
    """When one worker saw others change a file, and the workers that may have done it."""

    spans: list[tuple[int, int]]
    suspects: list[Writers]


class Writers:
    """The system tells a worker only whether a change is its own. So another worker's is known by its time."""

    def __init__(self) -> None:
        self.own: ChangeTimes = {}
        self.foreign: ChangeTimes = {}
        self._beside: list[Writers] = []  # of the other workers that were alive meanwhile
        self._handed_over: dict[str, list[_ForeignChanges]] = {}

    def begin_beside(self, other: Writers) -> None:
        self._beside.append(other)
        other._beside.append(self)

    def end(self) -> None:
        """Let go of the other workers, or each run would keep all the earlier ones in memory."""
        self._beside, self._handed_over = [], {}

    def hand_over(self, path: str, other: Writers) -> None:
        """Have a worker that goes on answer for the changes that this one has seen."""
        real = os.path.realpath(path)
        other._handed_over.setdefault(real, []).extend(self._foreign_changes(real))

    def has_outsider(self, path: str) -> bool:
        """Whether a process other than the watch's workers has changed the file."""
        real = os.path.realpath(path)
        return any(
            not any(_overlaps(span, worker.own.get(real, [])) for worker in suspects)
            for spans, suspects in self._foreign_changes(real)
            for span in spans
        )

    def has_outsider_in_own_file(self, path: str) -> bool:
        return os.path.realpath(path) in self.own and self.has_outsider(path)

    def has_only_workers(self, path: str) -> bool:
        """Whether the file is known to have changed, and only by the watch's workers."""
        real = os.path.realpath(path)
        return (real in self.own or real in self.foreign) and not self.has_outsider(path)

    def _foreign_changes(self, real: str) -> list[_ForeignChanges]:
        return [_ForeignChanges(self.foreign.get(real, []), self._beside), *self._handed_over.get(real, ())]


def _overlaps(span: tuple[int, int], spans: list[tuple[int, int]]) -> bool:
    first = bisect_left(spans, span[0], key=lambda other: other[1])
    return first < len(spans) and spans[first][0] <= span[1]
