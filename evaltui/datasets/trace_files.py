"""Finds the files of exported traces, and reads their JSON values a piece at a time."""

import glob
import gzip
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from evaltui.core.errors import SuiteError
from evaltui.core.locations import Location, display_path
from evaltui.datasets.parquet import parquet_rows

_DATA_SUFFIXES = (".json", ".jsonl", ".ndjson", ".parquet")
_CHUNK = 1 << 20  # characters
_GAP = re.compile(r"[\s\ufeff,]*")
_OPENING = re.compile(r'\{\s*(["}]|\Z)|\[\s*(\{|\Z)')
_UNDECODED = re.compile("[\udc80-\udcff]")
_decode = json.JSONDecoder().raw_decode


def find_files(folder: Path, path: str) -> list[str]:
    """Return the file at `path`, the data files in that folder and below it, or what it matches as a glob."""
    whole = os.path.abspath(folder / path)
    if os.path.isfile(whole):
        return [whole]
    if os.path.isdir(whole):
        names = glob.glob("**", root_dir=whole, recursive=True)
        files = [os.path.join(whole, name) for name in names if is_data(name) or name.endswith((".log", ".txt"))]
    else:
        files = [os.path.abspath(folder / name) for name in glob.glob(path, root_dir=folder, recursive=True)]
    if files := sorted(filter(os.path.isfile, files)):
        return files
    shown = display_path(whole)
    raise SuiteError(
        f'there is no file of traces at "{shown}". The path is relative to the file that calls load_traces.'
    )


def is_data(file: str) -> bool:
    """Whether a file holds nothing but data. Any other may be a program's output, with spans among its lines."""
    return file.lower().removesuffix(".gz").endswith(_DATA_SUFFIXES)


def values_in(file: str) -> Iterator[tuple[int, Any]]:
    """Yield each JSON value of a file, or each member of a list, with its line."""
    if file.lower().endswith(".parquet"):
        yield from enumerate(parquet_rows(file), 1)
        return
    opener: Any = gzip.open if file.lower().endswith(".gz") else open
    try:
        with opener(file, "rb") as start:
            encoding = json.detect_encoding(start.read(4))
        with opener(file, "rt", encoding=encoding, errors="surrogateescape") as stream:
            yield from _ValueStream(file, stream).values()
    except (OSError, EOFError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise SuiteError(f'"{display_path(file)}" cannot be read: {cause}.') from None


class _ValueStream:
    def __init__(self, file: str, stream: TextIO) -> None:
        self.file, self.stream = file, stream
        self.text, self.position, self.line = "", 0, 1
        self.ended = False
        self.broken_at: int | None = None  # the first byte that was not UTF-8, which a line being written may end in

    def values(self) -> Iterator[tuple[int, Any]]:
        is_strict, open_lists = is_data(self.file), 0
        while first := self._peek():
            if not is_strict and not open_lists and not _OPENING.match(self.text, self.position):
                self._skip_line()
            elif first == "[" or (first == "]" and open_lists):
                open_lists += 1 if first == "[" else -1
                self.position += 1
            elif (found := self._value()) is not None:
                yield found
        if open_lists:
            raise SuiteError("the file ends inside a list. Export it again.", Location(self.file, self.line))

    def _value(self) -> tuple[int, Any] | None:
        """Return the next value, or None if it is the last and is still being written."""
        while True:
            try:
                value, end = _decode(self.text, self.position)
            except RecursionError:
                raise SuiteError("the values are nested too deep.", Location(self.file, self.line)) from None
            except json.JSONDecodeError as error:
                if not _is_cut_short(error):
                    problem = f"this is not valid JSON: {error.msg.removesuffix(' at')}. Export the traces as JSON."
                    raise SuiteError(problem, Location(self.file, self.line)) from None
                if not self._read_more():
                    self.position = len(self.text)
                    return None
            else:
                line = self.line
                self._move(end)
                self._refuse_broken_text(line, end)
                return line, value

    def _refuse_broken_text(self, line: int, end: int) -> None:
        if self.broken_at is not None and self.broken_at < end and is_data(self.file):
            raise SuiteError("the text is not valid UTF-8. Export the traces again.", Location(self.file, line))

    def _peek(self) -> str:
        while True:
            gap = _GAP.match(self.text, self.position)
            self._move(gap.end() if gap else self.position)
            if self.position < len(self.text) or not self._read_more():
                return self.text[self.position : self.position + 1]

    def _skip_line(self) -> None:
        while (end := self.text.find("\n", self.position)) < 0 and self._read_more():
            pass
        self._move(len(self.text) if end < 0 else end)

    def _move(self, position: int) -> None:
        self.line += self.text.count("\n", self.position, position)
        self.position = position

    def _read_more(self) -> bool:
        """Read at least as much again, so that a large value is not parsed many times. Stop at the first end seen."""
        size = max(_CHUNK, 4 * (len(self.text) - self.position))
        more = "" if self.ended else self.stream.read(size)
        self.ended = len(more) < size
        if more:
            self.text, self.position = self.text[self.position :] + more, 0
            broken = None if self.text.isascii() else _UNDECODED.search(self.text)
            self.broken_at = broken.start() if broken else None
        return bool(more)


def _is_cut_short(error: json.JSONDecodeError) -> bool:
    """Whether the text ends inside a value: in a string, or in a word, number or escape of a few characters."""
    rest = error.doc[error.pos : error.pos + 12]
    return error.msg.startswith("Unterminated") or (len(rest) < 12 and "\n" not in rest)
