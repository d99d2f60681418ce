"""Reads cases from CSV, TSV, JSON, JSON Lines, YAML, Excel and Parquet files."""

import os
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path

from evaltui.core.errors import SuiteError
from evaltui.core.gc import gc_paused
from evaltui.core.locations import display_path
from evaltui.datasets.columns import Columns
from evaltui.datasets.documents import read_json, read_parquet, read_yaml
from evaltui.datasets.paths import calling_folder
from evaltui.datasets.rows import MAX_BYTES, MAX_CASES, Row, Source, build_cases
from evaltui.datasets.tables import read_table
from evaltui.datasets.text_files import decode
from evaltui.suites.case import Case

__all__ = ["load_cases"]

_TABLES = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": "\t"}  # Excel saves tab-separated text as .txt
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_DOCUMENTS = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), read_json),
    **dict.fromkeys((".yaml", ".yml"), read_yaml),
    ".parquet": read_parquet,
}


def load_cases(
    path: str | os.PathLike[str],
    columns: Mapping[str, str | None] | None = None,
    *,
    json_columns: Iterable[str] = (),
    separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> list[Case]:
    """Read the cases of a data file, whose path is relative to the calling file.

    Columns named like `Case`'s fields fill them, whatever their case and spacing, and the rest go to `metadata`.
    `columns={"input": "Question"}` maps other names, or dotted paths. In a table, the cells of `json_columns` are
    read as JSON. `separator`, `encoding` and a workbook's `sheet` are needed only where the file leaves doubt.
    """
    if not isinstance(path, str | os.PathLike):
        raise SuiteError(f"load_cases takes the path of a file, not {type(path).__name__}.")
    file = Path(os.path.abspath(calling_folder() / os.path.expanduser(path)))
    names = Columns(columns or {})
    source, rows = read_rows(file, names, json_columns, separator, encoding, sheet)
    with gc_paused():
        found = list(islice(names.follow_paths(source, rows) if names.paths else rows, MAX_CASES + 1))
        if len(found) > MAX_CASES:
            raise source.error(found[-1][0], f"the file has more than {MAX_CASES:,} cases. Split it.")
        if not found:
            raise source.error(1, "the file has no cases.")
        return build_cases(source, found)


def read_rows(
    file: Path,
    columns: Columns,
    json_columns: Iterable[str] = (),
    separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> tuple[Source, Iterable[Row]]:
    """Read a file of any format into rows, which are not yet cases."""
    suffix = file.suffix.lower()
    if suffix not in (*_TABLES, *_WORKBOOKS, *_DOCUMENTS):
        advice = " Export the sheet as .xlsx or CSV." if suffix == ".numbers" else ""
        formats = ".csv, .tsv, .json, .jsonl, .yaml, .xlsx and .parquet"
        raise SuiteError(f'load_cases reads {formats}, not "{file.name}".{advice}')
    data = _read_bytes(file)
    if suffix in _WORKBOOKS:
        from evaltui.datasets.workbooks import read_sheet

        source = read_sheet(str(file), data, columns, sheet)
        return source, read_table(source, columns, json_columns, ",", usual=",")
    if sheet is not None:
        raise SuiteError(f'sheet is for workbooks, not for "{file.name}".')
    source = Source(str(file), "" if suffix == ".parquet" else decode(str(file), data, encoding))
    if suffix in _TABLES:
        return source, read_table(source, columns, json_columns, separator, usual=_TABLES[suffix])
    if json_columns or separator:
        raise SuiteError(f'json_columns and separator are for CSV and TSV files, not for "{file.name}".')
    return source, _DOCUMENTS[suffix](source, columns)


def _read_bytes(file: Path) -> bytes:
    shown = display_path(str(file))
    try:
        if not file.is_file():
            raise SuiteError(f'there is no file "{shown}". The path is relative to the file that calls load_cases.')
        if file.stat().st_size > MAX_BYTES:
            raise SuiteError(f'"{shown}" is over the limit of {MAX_BYTES // 10**6} MB. Split it.')
        return file.read_bytes()
    except OSError as error:
        raise SuiteError(f'"{shown}" cannot be read: {error.strerror}.') from None
