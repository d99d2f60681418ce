"""Reads cases from CSV, TSV, JSON, JSON Lines and YAML files."""

import os
from collections.abc import Iterable, Mapping
from itertools import islice
from json import detect_encoding
from pathlib import Path

from evaltui.core.errors import SuiteError
from evaltui.core.gc import gc_paused
from evaltui.core.locations import Location, caller, display_path
from evaltui.datasets.columns import Columns
from evaltui.datasets.documents import read_json, read_yaml
from evaltui.datasets.rows import MAX_BYTES, MAX_CASES, Row, Source, build_cases
from evaltui.datasets.tables import read_table
from evaltui.suites.case import Case

__all__ = ["load_cases"]

_TABLES = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": "\t"}  # Excel saves tab-separated text as .txt
_JSON = (".json", ".jsonl", ".ndjson")
_YAML = (".yaml", ".yml")


def load_cases(
    path: str | os.PathLike[str],
    columns: Mapping[str, str | None] | None = None,
    *,
    json_columns: Iterable[str] = (),
    separator: str | None = None,
    encoding: str | None = None,
) -> list[Case]:
    """Read the cases of a data file, whose path is relative to the calling file.

    Columns named like `Case`'s fields fill them, whatever their case and spacing, and the rest go to `metadata`.
    `columns={"input": "Question"}` maps other names. In a table, the cells of `json_columns` are read as JSON.
    `separator` is found from the header unless given. A file that is not UTF-8 or UTF-16 needs its `encoding`.
    """
    if not isinstance(path, str | os.PathLike):
        raise SuiteError(f"load_cases takes the path of a file, not {type(path).__name__}.")
    file = Path(os.path.abspath(_calling_folder() / os.path.expanduser(path)))
    suffix = file.suffix.lower()
    if suffix not in (*_TABLES, *_JSON, *_YAML):
        advice = "Save the sheet as CSV." if suffix in (".xlsx", ".xls", ".ods", ".numbers") else ""
        raise SuiteError(f'load_cases reads .csv, .tsv, .json, .jsonl and .yaml, not "{file.name}". {advice}'.strip())
    names = Columns(columns or {})
    source = Source(str(file), _read_text(file, encoding))
    rows: Iterable[Row]
    if suffix in _TABLES:
        rows = read_table(source, names, json_columns, separator, usual=_TABLES[suffix])
    elif json_columns or separator:
        raise SuiteError(f'json_columns and separator are for CSV and TSV files, not for "{file.name}".')
    else:
        rows = (read_json if suffix in _JSON else read_yaml)(source, names)
    with gc_paused():
        found = list(islice(rows, MAX_CASES + 1))
        if len(found) > MAX_CASES:
            raise source.error(found[-1][0], f"the file has more than {MAX_CASES:,} cases. Split it.")
        if not found:
            raise source.error(1, "the file has no cases.")
        return build_cases(source, found)


def _calling_folder() -> Path:
    origin = caller()
    return Path(origin.file).parent if origin and os.path.isfile(origin.file) else Path.cwd()  # a notebook has none


def _read_text(file: Path, encoding: str | None) -> str:
    shown = display_path(str(file))
    try:
        if not file.is_file():
            raise SuiteError(f'there is no file "{shown}". The path is relative to the file that calls load_cases.')
        if file.stat().st_size > MAX_BYTES:
            raise SuiteError(f'"{shown}" is over the limit of {MAX_BYTES // 10**6} MB. Split it.')
        data = file.read_bytes()
    except OSError as error:
        raise SuiteError(f'"{shown}" cannot be read: {error.strerror}.') from None
    # Only Unicode is recognised. The older code pages cannot be told apart, and a wrong guess changes the cases.
    encoding = encoding or detect_encoding(data)
    try:
        text = data.decode(encoding)
    except LookupError:
        raise SuiteError(f'there is no encoding "{encoding}".') from None
    except UnicodeDecodeError as error:
        line = len(data[: error.end].splitlines())
        raise SuiteError(
            f"the text is not valid {encoding.removesuffix('-sig')}. Save it as UTF-8 (in Excel, as "
            '"CSV UTF-8"), or name its encoding in load_cases, such as encoding="cp1252" for Western Windows.',
            Location(str(file), line),
        ) from None
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
