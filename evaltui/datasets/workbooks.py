"""Reads a sheet of an Excel or OpenDocument workbook as CSV text, so that one reader serves all tables."""

import csv
import io
from collections.abc import Iterator
from datetime import datetime, time
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from evaltui.core.errors import SuiteError
from evaltui.core.locations import display_path
from evaltui.datasets.columns import Columns
from evaltui.datasets.rows import Source
from evaltui.datasets.tables import HEADER_WITHIN


def read_sheet(file: str, data: bytes, columns: Columns, name: str | None) -> Source:
    """Return the sheet of this name, or else the only visible one that has an input column."""
    shown = display_path(file)
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        if name is not None and name not in workbook.sheet_names:
            raise SuiteError(f'"{shown}" has no sheet "{name}". Its sheets are {_listed(workbook.sheet_names)}.')
        visible = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = {
            title: [list(map(_text, row)) for row in _cells(workbook, title)]
            for title in (visible if name is None else [name])
        }
    except CalamineError as error:
        raise SuiteError(f'"{shown}" cannot be read as a workbook: {error}. Save it again, with no password.') from None
    with_cases = [title for title, rows in sheets.items() if any(map(columns.has_input, rows[:HEADER_WITHIN]))]
    if len(with_cases) > 1:
        raise SuiteError(f'"{shown}" has cases in the sheets {_listed(with_cases)}. Name one with sheet=.')
    rows = sheets[with_cases[0]] if with_cases else next(filter(None, sheets.values()), [])
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL).writerows(rows)
    return Source(file, text.getvalue(), tuple(_row_of_each_line(rows)))


def _cells(workbook: CalamineWorkbook, title: str) -> list[list[Any]]:
    return workbook.get_sheet_by_name(title, load_merged_cells=False).to_python(skip_empty_area=False)


def _row_of_each_line(rows: list[list[str]]) -> Iterator[int]:
    for number, row in enumerate(rows, 1):
        yield from [number] * (1 + sum(cell.count("\n") for cell in row))


def _listed(names: list[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def _text(cell: Any) -> str:
    """Write a cell as Excel's general format shows it."""
    if type(cell) is bool:
        return str(cell).upper()
    if type(cell) is float:
        return str(int(cell)) if cell.is_integer() else f"{cell:.15g}"
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    return str(cell).replace("\r\n", "\n").replace("\r", "\n")
