"""Spares the garbage collector's work in code that makes many objects and few cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from evaltui.core.patches import SharedSetup

_OBJECTS_PER_COLLECTION = 20_000  # Python's own 700 or 2,000 has it walk a large suite's cases again and again
_usual_thresholds: list[tuple[int, int, int]] = []


def collect_rarely() -> None:
    """Have the garbage collector run less often. It otherwise takes an eighth of the time of importing an SDK."""
    _usual_thresholds.append(usual := gc.get_threshold())
    gc.set_threshold(usual[0] and max(usual[0], _OBJECTS_PER_COLLECTION))  # 0 means that it is off


# The same for a `with` block, in a process that is not evaltui's own.
rare_collections = SharedSetup(collect_rarely, lambda: gc.set_threshold(*_usual_thresholds.pop()))


@contextmanager
def gc_paused() -> Iterator[None]:
    """Turn the garbage collector off in a block. Its passes over new objects can take a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
