"""Packs the items as compressed JSON for the page's script, which unpacks a trace only when it is opened."""

import zlib
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from evaltui.analysis.comparison import RunComparison
from evaltui.analysis.hot_spots import error_labels, group_field, groups_of, hot_spots
from evaltui.analysis.item_changes import shown_output
from evaltui.core.media import hide_media, may_hold_media
from evaltui.core.secrets import redact_json
from evaltui.core.values import to_data
from evaltui.presentation import formatting, marks
from evaltui.presentation.differences import KINDS, Differences, case_nodes, find_differences
from evaltui.presentation.inputs import question_text
from evaltui.presentation.search import searched_text
from evaltui.presentation.trace import item_nodes
from evaltui.presentation.tree import ChangedField, Field, Node, Section
from evaltui.presentation.values import preview, whole_text
from evaltui.presentation.word_diff import word_diff
from evaltui.reports.html.images import Images
from evaltui.results.records import ItemResult
from evaltui.results.run_state import RunState
from evaltui.results.slices import slice_values
from evaltui.results.suite_state import SuiteState

TRACES_PER_BLOCK = 100
_MAX_VALUES = 50  # a field with more is text or an id, and is offered as a filter only where it is a slice


def item_key(suite_name: str, case_id: str, trial: int = 0) -> str:
    return f"{suite_name}/{case_id}/{trial}"


def group_name(field: str, value: str) -> str:
    return f"{field}: {value}"


def item_blocks(state: RunState, comparison: RunComparison | None, baseline: RunState | None) -> Iterator[bytes]:
    """Yield the data elements: the traces in blocks, the images, the texts to search, and the rows of the list."""
    suites = [suite for suite in formatting.shown_suites(state) if suite.arrivals]
    rows, texts, traces, blocks, images = [], [], [], 0, Images()
    for number, suite in enumerate(suites):
        compared = comparison.suite(suite.name) if comparison else None
        before = baseline.suite(compared.before_name) if baseline and compared else None
        found = find_differences(before, suite) if before else None
        changed: dict[str, str] = {item.id: item.direction for item in compared.items} if compared else {}
        changed |= {entry.id: entry.kind for entry in found.entries} if found else {}
        items = suite.finished_items()
        for item, groups in zip(items, _groups(suite, items), strict=True):
            rows.append({"suite": number, "change": changed.get(item.id), "groups": groups, **_row(suite, item)})
            texts.append(searched_text(item.id, item))
            traces.append([*_pictures(item, images), *_packed(_trace(suite, item, found))])
            if len(traces) == TRACES_PER_BLOCK:
                yield _block(f"traces-{blocks}", traces)
                traces, blocks = [], blocks + 1
    yield _block(f"traces-{blocks}", traces)
    yield from images.elements()
    yield _block("texts", texts)
    yield _block(
        "index",
        {
            "suites": [{"name": suite.name, "scorers": list(suite.tallies)} for suite in suites],
            "statuses": marks.STATUS,
            "changes": KINDS,
            "tracesPerBlock": TRACES_PER_BLOCK,
            "rows": rows,
        },
    )


def _block(name: str, data: object) -> bytes:
    try:
        encoded = msgspec.json.encode(data)
    except UnicodeEncodeError:  # a lone surrogate, as in a file name that is not UTF-8
        encoded = msgspec.json.encode(to_data(data))
    packed = b64encode(zlib.compress(redact_json(encoded), 3))
    return b'<script type="application/octet-stream" id="data-%s">%s</script>\n' % (name.encode(), packed)


def _row(suite: SuiteState, item: ItemResult) -> dict[str, Any]:
    results = [(tally.info, item.results.get(key)) for key, tally in suite.tallies.items()]
    return {
        "key": item_key(suite.name, item.id, item.trial),
        "name": formatting.item_name(suite, item),
        "status": suite.status_of(item),
        "input": _preview(question_text(item.input)),
        "output": _preview(item.error or shown_output(item)),
        "scores": [result and result.score for _, result in results],
        "cells": [result and marks.result_cell(info, result, colourless=True) for info, result in results],
        "time": item.duration_ms,
        "cost": item.cost,
    }


def _preview(value: object) -> str:
    return "".join([text for text, _ in preview(value, 160, quoted=False)])


def _groups(suite: SuiteState, items: list[ItemResult]) -> list[list[str]]:
    """Name the slices, tools and kinds of error that each item can be filtered by."""
    spots = {(spot.field, spot.value) for spot in hot_spots(suite)}
    with_errors = any(field == "error" for field, _ in spots)
    found, values = [], defaultdict(set)
    for item in items:
        groups = set(groups_of(item))
        for field in suite.plan.slices:
            groups.update((group_field(field), value) for value in slice_values(item.metadata, field))
        groups.update(("error", label) for label in (error_labels(item) if with_errors else ()))
        for field, value in groups:
            values[field].add(value)
        found.append(groups)
    fields = {field for field in values if len(values[field]) <= _MAX_VALUES}.union(map(group_field, suite.plan.slices))
    return [sorted(group_name(*group) for group in groups if group[0] in fields or group in spots) for groups in found]


def _pictures(item: ItemResult, images: Images) -> Iterator[dict[str, Any]]:
    for label, value in (("input image", item.input), ("output image", shown_output(item))):
        if may_hold_media(whole_text(value)) and (digests := images.add(value)):
            yield {"label": label, "images": digests}


def _trace(suite: SuiteState, item: ItemResult, found: Differences | None) -> Iterator[Node]:
    yield from item_nodes(suite, item, before=found.before.counterpart(item) if found else None)
    yield Field("case", formatting.place(item.file, item.line) or None, "dim")
    if found and item.id in found.rows and (entry := found.entries[found.rows[item.id]]).kind != "new":
        head = [("against the baseline  ", "bold"), (entry.summary, KINDS[entry.kind][1])]
        yield Section("baseline", head, children=lambda: case_nodes(found, item.id))


def _packed(nodes: Iterable[Node]) -> list[Any]:
    """Turn a tree into JSON data, with a plain field as `[label, text, style]`.

    Sections that repeat what is shown elsewhere are left out.
    """
    packed: list[Any] = []
    for node in nodes:
        if type(node) is Field:
            if node.value is not None:
                text = whole_text(node.value)
                text = whole_text(hide_media(node.value)) if may_hold_media(text) else text
                packed.append((node.label, text, node.style))
        elif isinstance(node, ChangedField):
            packed.append({"label": node.label, "line": word_diff(whole_text(node.before), whole_text(node.value))})
        elif isinstance(node, Section) and not node.repeats:
            children = _packed(node.children()) if node.children else ()
            packed.append({"head": node.head, "summary": node.summary, "open": node.open, "children": children})
    return packed
