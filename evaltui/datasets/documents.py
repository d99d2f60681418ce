"""Reads cases from JSON, JSON Lines, YAML and Parquet: a list, a series of documents, or a list under a key."""

import re
from collections.abc import Generator, Iterable, Iterator
from json import JSONDecodeError
from typing import Any

from evaltui.core.values import to_data
from evaltui.datasets.columns import Columns
from evaltui.datasets.parquet import parquet_rows
from evaltui.datasets.rows import Row, Source
from evaltui.datasets.strict_json import decode_at

Entry = tuple[int, Any]  # a line, and the value that starts on it

_USUAL = ("cases", "tests")  # as pydantic-evals and promptfoo name their lists
_GAP = re.compile(r"[\s\ufeff]*")  # files that were joined keep their byte-order marks


def read_json(source: Source, columns: Columns) -> Iterator[Row]:
    return _rows(source, _JsonScanner(source).entries(columns), columns)


def read_yaml(source: Source, columns: Columns) -> Iterator[Row]:
    from evaltui.datasets.strict_yaml import NumberedList, read_documents

    def entries() -> Iterator[Entry]:
        for line, document in read_documents(source):
            key = _key_of_cases(document, columns)
            listed = document if key is None else document[key]
            if isinstance(listed, NumberedList):
                yield from listed.entries()
            elif listed is not None:
                yield line, listed

    return _rows(source, entries(), columns)


def read_parquet(source: Source, columns: Columns) -> Iterator[Row]:
    return _rows(source, enumerate(map(_as_json, parquet_rows(source.file)), 1), columns)


def _as_json(value: Any) -> Any:
    """Convert dates and decimals to text, and NaN to None. Bytes, such as an image's, stay."""
    if isinstance(value, dict):
        return {str(key): _as_json(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(_as_json, value))
    return value if isinstance(value, bytes) else None if value != value else to_data(value)


def _key_of_cases(document: Any, columns: Columns) -> str | None:
    """Find the key under which an object such as `{"name": "smoke", "cases": […]}` keeps its cases."""
    if not isinstance(document, dict):
        return None
    if any(not columns.is_metadata(key) or columns.holds_path(key) for key in document.keys() - {"id", "metadata"}):
        return None
    keys = [key for key, value in document.items() if isinstance(value, list | dict) and value and key != "metadata"]
    if len(keys) > 1:  # other lists, such as evaluators or providers, stand beside the cases
        keys = [key for key in keys if _holds_cases(document[key], columns)] or [key for key in keys if key in _USUAL]
    if len(keys) != 1 or not isinstance(listed := document[keys[0]], list):
        return None
    return str(keys[0]) if isinstance(listed[0], dict) or len(document) == 1 else None


def _holds_cases(value: Any, columns: Columns) -> bool:
    return isinstance(value, list) and any(isinstance(entry, dict) and columns.has_input(entry) for entry in value)


def _rows(source: Source, entries: Iterable[Entry], columns: Columns) -> Iterator[Row]:
    fields_by_key: dict[str, tuple[str, ...]] = {}
    in_metadata: set[str] = set()
    first = 0
    for line, entry in entries:
        first = first or line
        if isinstance(entry, str) and not columns.mapped:
            entry = {"input": entry}
        elif not isinstance(entry, dict):
            kind = "null" if entry is None else f"a {type(entry).__name__}"
            raise source.error(line, f'a case must be an object, such as {{"input": "…"}}, not {kind}.')
        fields, extras = dict[str, Any](), {}
        for key, value in entry.items():
            if key not in fields_by_key:
                fields_by_key[key] = columns.fields_of(key)
                in_metadata.update([key] * columns.is_metadata(key))
            if key in in_metadata:
                extras[key] = value
            for field in fields_by_key[key]:
                if field in fields:
                    raise source.error(line, f"two keys stand for {field}. Keep one.")
                fields[field] = value
        yield line, fields, extras
    if first and (problem := columns.what_is_missing(fields_by_key)):
        raise source.error(first, problem)


class _JsonScanner:
    """Yields a JSON file's cases with their line numbers, which `json` does not give."""

    def __init__(self, source: Source) -> None:
        self.source, self.text = source, source.text
        self.position, self.line = 0, 1

    def entries(self, columns: Columns) -> Iterator[Entry]:
        while opening := self._peek():
            if opening == "[":
                yield from self._members()
                continue
            start, line = self.position, self.line
            value = self._value()
            is_alone = not self._peek() and _GAP.fullmatch(self.text, 0, start)
            if is_alone and (key := _key_of_cases(value, columns)) is not None:
                self.position, self.line = start, line
                self._enter(key)
                yield from self._members()
                return
            yield line, value

    def _members(self) -> Generator[Entry, None, None]:
        self.position += 1
        while self._peek() != "]":
            yield self.line, self._value()
            if self._peek() == ",":
                self.position += 1
            elif self._peek() != "]":
                raise self.source.error(self.line, 'this is not valid JSON: "," or "]" is missing before here.')
        self.position += 1

    def _enter(self, key: str) -> None:
        """Move from the start of a valid object to the value of `key`."""
        while True:
            self.position += 1  # the brace, or a comma
            found = self._value() == key
            self._peek()
            self.position += 1  # the colon
            self._peek()
            if found:
                return
            self._value()
            self._peek()

    def _peek(self) -> str:
        gap = _GAP.match(self.text, self.position)
        self._move(gap.end() if gap else self.position)
        return self.text[self.position : self.position + 1]

    def _move(self, position: int) -> None:
        self.line += self.text.count("\n", self.position, position)
        self.position = position

    def _value(self) -> Any:
        self._peek()
        try:
            value, end = decode_at(self.text, self.position)
        except JSONDecodeError as error:
            # In JSON Lines, a row that was cut short is only found out on the next line.
            line = self.line if self.source.file.lower().endswith((".jsonl", ".ndjson")) else error.lineno
            raise self.source.error(line, _describe(error)) from None
        except ValueError as error:
            raise self.source.error(self.line, str(error)) from None
        self._move(end)
        return value


def _describe(error: JSONDecodeError) -> str:
    rest = error.doc[error.pos : error.pos + 3]
    hints = {
        ("//", "/*", "#"): "JSON has no comments.",
        ("```",): "Delete the code fence.",
        ("'", "“", "”"): "JSON needs straight double quotes.",
        ("}", "]", ","): "Is there a comma too many?",
    }
    hint = next((text for starts, text in hints.items() if rest.startswith(starts)), "" if rest else "It ends early.")
    cause = error.msg.removesuffix(" at")
    return f"this is not valid JSON: {cause} at line {error.lineno}, column {error.colno}. {hint}".strip()
