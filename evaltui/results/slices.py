"""Says which slices an item belongs to: one for each value of a field of its case's metadata."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from evaltui.core.values import to_text
from evaltui.results.records import ItemResult

NO_VALUE = "(none)"  # the slice of the cases that lack the field, so that none of them escapes a threshold


def label_text(value: Any) -> str:
    """Write a class or a slice's value as text. 1, 1.0 and " 1" are the same label."""
    if type(value) is str:
        return value.strip()
    if type(value) is int:
        return str(value)
    return str(int(value)) if isinstance(value, float) and value.is_integer() else to_text(value).strip()


def slice_values(metadata: Mapping[str, Any] | None, field: str) -> tuple[str, ...]:
    """Name a case's slices. A list, such as tags, puts it in one slice for each member."""
    value = metadata.get(field) if metadata else None
    if type(value) is list:
        return tuple(dict.fromkeys(label_text(member) or NO_VALUE for member in value)) or (NO_VALUE,)
    return (NO_VALUE if value is None else label_text(value) or NO_VALUE,)


def split(items: Iterable[ItemResult], field: str) -> dict[str, list[ItemResult]]:
    groups: dict[str, list[ItemResult]] = defaultdict(list)
    for item in items:
        for value in slice_values(item.metadata, field):
            groups[value].append(item)
    return groups
