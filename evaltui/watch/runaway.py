"""Notices a file that keeps starting reruns at a pace that no person edits at."""

from collections.abc import Collection
from itertools import pairwise
from time import monotonic

_RERUNS_ALLOWED = 5
_QUICK_SECONDS = 1.5  # after the last run ended
_FORGOTTEN_SECONDS = 600


class RunawayGuard:
    def __init__(self) -> None:
        self._streaks: dict[str, list[tuple[float, bool]]] = {}  # when each change came, and whether it came quickly
        self._last_busy = 0.0

    def note_busy(self) -> None:
        self._last_busy = monotonic()

    def forget(self) -> None:
        self._streaks.clear()

    def restless(self, paths: Collection[str]) -> str | None:
        """Count a rerun for these paths. Return one of them if no edit explains it."""
        now = monotonic()
        change = now, now - self._last_busy < _QUICK_SECONDS
        earlier = {path: streak for path, streak in self._streaks.items() if now - streak[-1][0] < _FORGOTTEN_SECONDS}
        self._streaks = {path: streak for path, streak in earlier.items() if _is_mechanical(streak)}
        for path in paths:
            if path not in self._streaks and not path.endswith(".py"):
                self._streaks[path] = [*earlier.get(path, ())[-_RERUNS_ALLOWED:], change]
        return min(paths) if all(_is_mechanical(self._streaks.get(path, [])) for path in paths) else None


def _is_mechanical(streak: list[tuple[float, bool]]) -> bool:
    """Whether the changes follow on the heels of the runs, or come as evenly as a timer's."""
    if len(streak) <= _RERUNS_ALLOWED:
        return False
    gaps = [later[0] - earlier[0] for earlier, later in pairwise(streak)]
    return all(quick for _, quick in streak[1:]) or max(gaps) < 1.1 * min(gaps)
