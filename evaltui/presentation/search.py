"""Gives the text of an item that a search looks through."""

from evaltui.analysis.item_changes import shown_output
from evaltui.core.media import hide_media
from evaltui.core.values import to_text
from evaltui.results.records import ItemResult


def searched_text(case_id: str, item: ItemResult | None) -> str:
    parts: list[object] = [case_id]
    if item is not None:
        parts += [item.input, shown_output(item), item.ground_truth, item.metadata, item.error]
        parts += [text for result in item.results.values() for text in (result.reason, result.error)]
    return hide_media("\n".join([part if type(part) is str else to_text(part) for part in parts if part]))
