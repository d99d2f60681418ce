"""Writes the CSV report: a row for each item, safe to open in a spreadsheet, and readable by `load_cases`."""

import csv
import errno
import io
import os
from collections.abc import Iterator
from typing import Any

from evaltui.analysis.item_changes import shown_output
from evaltui.core.media import hide_media
from evaltui.core.secrets import redact
from evaltui.core.text import clean
from evaltui.core.values import to_text
from evaltui.datasets.columns import loose
from evaltui.datasets.report_cells import LAST_COLUMN, escape
from evaltui.presentation import formatting
from evaltui.presentation.caveats import caveats
from evaltui.reports.destinations import own_stream, same_place
from evaltui.results.records import ItemResult
from evaltui.results.run_state import RunState
from evaltui.results.suite_state import SuiteState
from evaltui.suites.case import CASE_FIELDS

_MAX_CELL = 32_767  # Excel's limit, in UTF-16 units. It spills the rest of a longer cell into rows of its own
_CUT = " … (cut to fit a spreadsheet)"
_FIRST_COLUMNS = ("id", "status", "input", "output", "ground_truth", "error")
_CASE_COLUMNS = ("goal", "context", "expected_trajectory", "request_context", "mocks")
_FIGURES = ("latency_ms", "tokens", "cost_usd")
_PLACE = ("suite", "case", "trial")

Key = str | tuple[str, str]  # one of our own columns, or a kind and a name of the user's


def check_replaceable(path: str) -> None:
    """Raise `OSError` if the file holds anything but a CSV report, since it may well be the user's cases."""
    if os.path.isfile(path) and own_stream(path) is None:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            header = file.readline(1_000_000).strip()
        if header and not header.endswith(f'"{LAST_COLUMN}"'):
            raise FileExistsError(errno.EEXIST, "it holds data of your own")


def csv_chunks(state: RunState, path: str) -> Iterator[bytes]:
    if any(same_place(file, path) for file in {item.file for item in _items(state) if item.file}):
        raise FileExistsError(errno.EEXIST, "this run's cases come from it")
    rows = list(_rows(state))
    used = dict.fromkeys(key for row in rows for key in row)
    named = [key for key in used if isinstance(key, tuple)]
    keys: list[Key] = [
        *_FIRST_COLUMNS,
        *(key for key in named if key[0] != "metadata"),
        *(key for key in named if key[0] == "metadata"),
        *(key for key in _CASE_COLUMNS if key in used),
        *_FIGURES,
        *_PLACE,
    ]
    notes = ", ".join(caveats(state)).lower()
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow([*map(_cell, _header(keys)), LAST_COLUMN])
    writer.writerows([*(_cell(row.get(key)) for key in keys), notes] for row in rows)
    yield text.getvalue().encode("utf-8-sig")  # without the byte order mark, Excel guesses another encoding


def _items(state: RunState) -> Iterator[ItemResult]:
    return (item for suite in state.suites for item in suite.finished_items())


def _rows(state: RunState) -> Iterator[dict[Key, Any]]:
    """Yield a row for each planned item and each suite that has none, so that what is missing shows."""
    suites = formatting.shown_suites(state)
    for suite in suites:
        prefix, repeat = f"{suite.name}/" if len(suites) > 1 else "", suite.plan.repeat
        if suite.error and not suite.items:
            status = formatting.suite_outcome(suite)[0]
            yield {"id": suite.name, "status": status, "error": suite.error, "suite": suite.name}
        for index, item in enumerate(suite.items):
            case, trial = suite.case_id(index), index % repeat + 1
            yield {
                "id": prefix + case + (f"#{trial}" if repeat > 1 else ""),
                **dict(zip(_PLACE, (suite.name, case, trial), strict=True)),
                **(_item_cells(suite, item) if item else {"status": "did not finish"}),
            }


def _item_cells(suite: SuiteState, item: ItemResult) -> dict[Key, Any]:
    cells: dict[Key, Any] = {
        "status": suite.status_of(item),
        "input": item.input,
        "output": shown_output(item),
        "ground_truth": item.ground_truth,
        "error": item.error,
    }
    cells.update(zip(_FIGURES, (round(item.duration_ms, 3) or None, item.tokens, item.cost), strict=True))
    cells.update((name, value) for name in _CASE_COLUMNS if (value := getattr(item, name)))
    for key, result in item.results.items():
        cells["score", key] = result.score
        reason = formatting.result_reason(result)
        if result.score is None:
            reason = ": ".join(filter(None, [formatting.result_text(result, suite.tallies[key].info), reason]))
        cells["reason", key] = reason
    cells.update((("measure", name), value) for name, value in item.measures.items())
    cells.update((("metadata", name), value) for name, value in (item.metadata or {}).items())
    return cells


def _header(keys: list[Key]) -> Iterator[str]:
    """Name the columns, so that `load_cases` takes no two for the same, and none of the user's for a case's field."""
    taken = {loose(name) for name in (*CASE_FIELDS, LAST_COLUMN, *keys) if isinstance(name, str)}
    for key in keys:
        if isinstance(key, str):
            yield key
            continue
        kind, own = key[0], " ".join(key[1].split())
        name = own if kind == "metadata" and own and loose(own) not in taken else f"{kind}: {own}"
        unique, number = name, 1
        while loose(unique) in taken:
            number += 1
            unique = f"{name} ({number})"
        taken.add(loose(unique))
        yield unique


def _cell(value: Any) -> str | float | None:
    if value is None or type(value) in (int, float):
        return value  # type: ignore[no-any-return]
    text = escape(clean(redact(hide_media(value if type(value) is str else to_text(value)))))
    if len(text) > _MAX_CELL // 2 and len(units := text.encode("utf-16-le")) > _MAX_CELL * 2:
        return units[: (_MAX_CELL - len(_CUT)) * 2].decode("utf-16-le", "ignore") + _CUT
    return text
