"""Reads cases from CSV and TSV. Every cell is text, except in the columns that hold lists and objects."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from json import JSONDecodeError
from typing import Any, NamedTuple

from evaltui.core.errors import SuiteError
from evaltui.core.text import one_line, plural
from evaltui.datasets.columns import Cells, Columns, loose, snake_case
from evaltui.datasets.report_cells import LAST_COLUMN, unescape
from evaltui.datasets.rows import MAX_BYTES, Row, Source
from evaltui.datasets.strict_json import decode_at

HEADER_WITHIN = 30  # rows

_SEPARATORS = (",", ";", "\t", "|")
_JSON_FIELDS = {"inputs", "turns", "messages", "expected_trajectory", "metadata", "mocks"}
# These fields hold text, unless a cell matches this pattern. "[1] A source" is text.
_JSON_PATTERNS = {
    "context": re.compile(r"""\[\s*((["'“{]|np\.str_\().*|\])""", re.DOTALL),
    "history": re.compile(r"\[\s*\{.*\]", re.DOTALL),
    "usage": re.compile(r"""\{\s*["'].*\}""", re.DOTALL),
    "request_context": re.compile(r"""\{\s*(["'“].*|\})""", re.DOTALL),
}


class Header(NamedTuple):
    line: int
    names: list[str]
    separator: str


class ColumnPlan(NamedTuple):
    name: str
    fields: tuple[str, ...]
    key: str  # in metadata
    is_json: bool
    json_pattern: re.Pattern[str] | None
    is_metadata: bool


def read_table(
    source: Source, columns: Columns, json_columns: Iterable[str], separator: str | None, usual: str
) -> Iterator[Row]:
    if separator is not None and (not isinstance(separator, str) or len(separator) != 1 or separator in '"\r\n '):
        raise SuiteError(f'separator must be one character, such as ";", not {separator!r}.')
    if not source.text.strip():
        return
    lines = source.text.split("\n")
    if declared := re.fullmatch(r'"?sep=([,;\t|])"?[,;\s]*', lines[0], re.IGNORECASE):  # Excel's hint
        separator, lines[0] = separator or declared[1], ""
    limit = csv.field_size_limit(MAX_BYTES)
    try:
        header = _find_header(source, lines, columns, [separator] if separator else [usual, *_SEPARATORS])
        yield from _read_rows(source, lines, header, _plan(source, header, columns, json_columns))
    finally:
        csv.field_size_limit(limit)


def _records(
    source: Source, lines: list[str], separator: str, start: int = 1, *, strict: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """Yield the records from line `start` on, with their line numbers. Strip spaces that are not in quotes."""
    reader = csv.reader(_lines_for_reader(lines, start), delimiter=separator, skipinitialspace=True, strict=strict)
    line = start
    try:
        for cells in reader:
            end = start + reader.line_num
            trimmed = list(map(str.strip, cells))
            if trimmed != cells:
                written = "\n".join(lines[line - 1 : end - 1])
                for index, cell in enumerate(cells):
                    if trimmed[index] and '"{}"'.format(cell.replace('"', '""')) in written:
                        trimmed[index] = cell
            yield line, trimmed
            line = end
    except csv.Error as error:
        cause = "is never closed" if "end of data" in str(error) else "has more text after its closing quote"
        advice = 'Put the whole cell in quotes, and write each quote inside it as "".'
        raise source.error(line, f"a cell that starts with a quote {cause}. {advice}") from None


def _lines_for_reader(lines: list[str], start: int) -> Iterator[str]:
    """Yield the lines without the stray spaces after a last quoted cell, which a strict reader would refuse."""
    in_quotes = False
    for line in islice(lines, start - 1, None):
        if '"' in line:
            in_quotes ^= line.count('"') % 2 == 1
            if not in_quotes and line.rstrip(" ").endswith('"'):
                line = line.rstrip(" ")
        yield line + "\n"


def _find_header(source: Source, lines: list[str], columns: Columns, separators: list[str]) -> Header:
    """Find the first row that names an input column, with the separator that splits it into the most cells."""
    top = lines[: HEADER_WITHIN * 5]
    starts = {
        separator: list(islice(_records(source, top, separator, strict=False), HEADER_WITHIN))
        for separator in dict.fromkeys(separators)
    }
    rows = [
        Header(line, cells, separator) for separator, records in starts.items() for line, cells in records if any(cells)
    ]
    if not rows:
        raise source.error(1, f"there is no header in the first {HEADER_WITHIN} rows.")
    headers = [row for row in rows if columns.has_input(row.names)]
    if not headers:
        likeliest = max(rows, key=lambda row: (min(_filled(row.names), 3), -row.line, _filled(row.names)))
        raise source.error(likeliest.line, columns.what_is_missing(list(filter(None, likeliest.names))) or "")
    # A title may be the one word "Messages", so a lone name gives way to a full header.
    header = min(headers, key=lambda row: (_filled(row.names) < 2, row.line, -len(row.names)))
    above = [cells for line, cells in starts[header.separator] if line < header.line]
    _refuse_cases_above(source, header, above)
    return header


def _filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def _refuse_cases_above(source: Source, header: Header, above: list[list[str]]) -> None:
    """Refuse a header that sorting has moved below some cases. A title is narrower, or set off by an empty row."""
    adjacent = above[max((index + 1 for index, cells in enumerate(above) if not any(cells)), default=0) :]
    width = _filled(header.names)
    full = [cells for cells in adjacent if _filled(cells) > width // 2 and not cells[0].startswith("#")]
    if len(full) > (1 if width == 1 else 0):
        raise source.error(
            header.line,
            "the rows above this header look like cases. Move the header to the top, or set them off by an empty row.",
        )


def _plan(source: Source, header: Header, columns: Columns, json_columns: Iterable[str]) -> list[ColumnPlan]:
    names = [name.strip() for name in header.names]
    if not names[0] and len(names) > 1:
        names[0] = "" if "index" in map(loose, names) else "index"  # as pandas writes it
    if problem := columns.what_is_missing(list(filter(None, names))):
        raise source.error(header.line, problem)
    as_json = {loose(name): name for name in ([json_columns] if isinstance(json_columns, str) else json_columns)}
    plan, seen = [], set()
    for name in names:
        if name and loose(name) in seen:
            raise source.error(header.line, f'two columns are named "{name}". Rename or delete one.')
        seen.add(loose(name))
        fields = columns.fields_of(name)
        asked = [as_json.pop(key) for key in {loose(name), *map(loose, fields)} if key in as_json]
        pattern = next((_JSON_PATTERNS[field] for field in fields if field in _JSON_PATTERNS), None)
        is_json = bool(asked or _JSON_FIELDS.intersection(fields) or columns.holds_path(name))
        plan.append(ColumnPlan(name, fields, snake_case(name), is_json, pattern, columns.is_metadata(name)))
    if unknown := list(as_json.values()):
        raise source.error(header.line, f'json_columns names "{unknown[0]}", but there is no such column.')
    return plan


def _read_rows(source: Source, lines: list[str], header: Header, plan: list[ColumnPlan]) -> Iterator[Row]:
    has_index = not header.names[0]
    structured = [(index, column) for index, column in enumerate(plan) if column.is_json or column.json_pattern]
    in_fields = [(field, index) for index, column in enumerate(plan) for field in column.fields]
    in_metadata = [(column.key, index) for index, column in enumerate(plan) if column.name and column.is_metadata]
    is_report = LAST_COLUMN in header.names
    for line, written in _checked_records(source, lines, header, plan):
        cells = list(map(unescape, written)) if is_report else written
        values: list[Any] = [cell or None for cell in cells]
        for index, (name, _, _, is_json, pattern, _) in structured:
            if cells[index] and (is_json or (pattern and pattern.fullmatch(cells[index].strip()))):
                values[index] = _json_cell(source, line, name, cells[index].strip())
        extras = Cells({key: values[index] for key, index in in_metadata})
        if has_index and not cells[0]:  # only a margin
            extras.pop(plan[0].key, None)
        yield line, {field: values[index] for field, index in in_fields}, extras


def _checked_records(
    source: Source, lines: list[str], header: Header, plan: list[ColumnPlan]
) -> Iterator[tuple[int, list[str]]]:
    """Yield the filled records below the header, and refuse one that does not fit it."""
    records = _records(source, lines, header.separator, header.line)
    next(records)
    needed = max(index for index, name in enumerate(header.names) if name) + 1
    unnamed = [index for index, column in enumerate(plan) if not column.name]
    for line, cells in records:
        if not any(cells):
            continue
        if not needed <= len(cells) <= len(plan):
            raise source.error(line, _describe_wrong_width(cells, header))
        for index in unnamed:
            if index < len(cells) and cells[index]:
                problem = f'"{one_line(cells[index], 40)}" is in column {index + 1}, which has no name in the header.'
                raise source.error(line, f"{problem} Name it, or put quotes around a cell that holds a separator.")
        if cells == header.names and needed > 1:
            raise source.error(line, "this row repeats the header. Delete it.")
        yield line, cells


def _describe_wrong_width(cells: list[str], header: Header) -> str:
    counts = f"this row has {plural(len(cells), 'cell')}, but the header has {len(header.names)}."
    mark = "a tab" if header.separator == "\t" else f'"{header.separator}"'
    if cells[0].startswith("```"):
        return f"{counts} Delete the code fence."
    if len(cells) > len(header.names):
        return f"{counts} Put quotes around a cell that holds {mark}."
    return f"{counts} Add {mark} for each blank cell, and put quotes around a cell that holds a line break."


def _json_cell(source: Source, line: int, name: str, cell: str) -> Any:
    try:
        value, end = decode_at(cell, 0)
    except JSONDecodeError:
        value, end = None, 0
    except ValueError as error:
        raise source.error(line, f'in "{name}", {error}') from None
    if end == len(cell):
        return value
    from evaltui.datasets.python_cells import NotALiteral, python_value

    try:
        return python_value(cell)
    except NotALiteral:
        pass
    except ValueError as error:
        raise source.error(line, f'in "{name}", {error}') from None
    need = "plain spaces, where it has no-break ones" if "\xa0" in cell else 'straight double quotes, as in ["a", "b"]'
    raise source.error(line, f'"{name}" must hold JSON, with {need}. It holds: {one_line(cell, 60)}')
