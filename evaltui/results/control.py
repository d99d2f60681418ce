"""The results that a suite's scorers compare with."""

from collections.abc import Iterable
from typing import NamedTuple

from evaltui.results.records import ItemResult


class Control(NamedTuple):
    """The finished items of the suite that another is compared with."""

    items: dict[tuple[str, int], ItemResult]  # by case id and trial
    is_baseline: bool
    same_target: bool  # then its tool calls can be seen wherever ours can

    @classmethod
    def of(cls, items: Iterable[ItemResult], *, is_baseline: bool, same_target: bool) -> "Control":
        return cls({(item.id, item.trial): item for item in items}, is_baseline, same_target)
