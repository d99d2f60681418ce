"""The text of the dashboard's filter: words to find anywhere in an item, and terms such as `topic:refund`."""

import re

from evaltui.analysis.hot_spots import METADATA_PREFIX, TRACE_FIELDS, error_labels, groups_of
from evaltui.presentation.search import searched_text
from evaltui.results.records import ItemResult
from evaltui.results.slices import NO_VALUE, slice_values

_TERM = re.compile(r'([^\s:"]+):"([^"]*)"?|"([^:"]+):([^"]*)"|\S+')


class ItemFilter:
    """Matches the items that have every term, ignoring case. A leading ! inverts the whole."""

    def __init__(self, text: str) -> None:
        self._inverted = text.startswith("!")
        self._words: list[str] = []
        self._fields: list[tuple[str, str]] = []
        for term in _TERM.finditer(text.removeprefix("!").casefold()):
            field, _, value = term[0].partition(":")
            if term.lastindex:
                field, value = term[1] or term[3], term[2] or term[4] or ""
            if field and value:
                self._fields.append((field, value))
            else:
                self._words.append(term[0])

    def __bool__(self) -> bool:
        return bool(self._words or self._fields)

    def matches(self, case_id: str, item: ItemResult | None) -> bool:
        words = self._words
        for field, value in self._fields:
            values = None if item is None else _values_of(item, field)
            if values is None and not (item and value == NO_VALUE):
                words = [*words, f"{field}:{value}"]  # no field of this item, so it may be text such as 10:30
            elif values is not None and value not in values:
                return self._inverted
        text = searched_text(case_id, item).casefold() if words else ""
        return all(word in text for word in words) != self._inverted


def _values_of(item: ItemResult, field: str) -> list[str] | None:
    """An item's values for a field, in lower case. None if it has no such field."""
    if field in TRACE_FIELDS:
        values = error_labels(item) if field == "error" else [value for name, value in groups_of(item) if name == field]
        return [value.casefold() for value in values] or None
    for name in item.metadata or ():
        if field in (name.casefold(), METADATA_PREFIX + name.casefold()):
            return [value.casefold() for value in slice_values(item.metadata, name)]
    return None
