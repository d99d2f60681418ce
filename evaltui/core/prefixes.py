"""Measures how far two texts agree."""

from bisect import bisect_left


def shared_start(one: str | bytes, other: str | bytes) -> int:
    """Count the characters that both start with. It bisects, so that a megabyte does not hold up a key press."""
    return bisect_left(range(min(len(one), len(other))), True, key=lambda at: one[: at + 1] != other[: at + 1])
