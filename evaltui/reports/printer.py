"""Writes lines of text that a terminal or a CI runner only ever shows, and never obeys."""

import os
import re
from collections.abc import Sequence
from typing import TextIO
from unicodedata import combining, east_asian_width

from evaltui.core.text import clean
from evaltui.presentation.styled import Style

Printable = str | tuple[str, Style]

_CODES = {"bold": "1", "dim": "2", "good": "1;32", "warn": "1;33", "bad": "1;31", "note": "36"}
_GLYPHS = {"✓": "+", "✗": "x", "◐": "~", "·": "|", "…": "...", "≥": ">=", "≤": "<=", "→": "->", "━": "#", "─": "-"}
_ASCII = str.maketrans(_GLYPHS | {"▲": "^", "▼": "v", "↓": "v", "\ufffd": "?"})
# Each pattern ends where a space breaks the command.
_COMMANDS = (
    ("::", re.compile(r"^[^\w\n:]*:(?=:)", re.MULTILINE)),  # GitHub, also after white space
    ("##", re.compile(r"#(?=#\w*\[)")),  # GitHub, Azure and TeamCity, anywhere in a line
    ("section_", re.compile(r"section_(?:start|end)(?=:\d)")),  # GitLab
    ("[[ATTACHMENT", re.compile(r"\[(?=\[ATTACHMENT)")),  # GitLab and Jenkins, in JUnit reports
)


def defuse(text: str) -> str:
    """Break whatever a CI runner would take for a command. Call it on whole lines, since pieces can add up to one."""
    for sign, pattern in _COMMANDS:
        if sign in text:
            text = pattern.sub(r"\g<0> ", text)
    return text


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if combining(character) else 2 if east_asian_width(character) in "WF" else 1 for character in text)


def fit(text: str, width: int) -> str:
    """The longest start of `text` that fits."""
    text = text[:width]
    while (excess := width_of(text) - width) > 0:
        text = text[: -((excess + 1) // 2)]
    return text


def text_of(span: Printable) -> str:
    return span if isinstance(span, str) else span[0]


class Printer:
    """Colours and wraps on a terminal. In a pipe, lines are plain and whole."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream
        # The old Windows console shows escape sequences as text.
        obeys = os.environ.get("TERM") != "dumb" and (os.name != "nt" or bool({"WT_SESSION", "TERM"} & {*os.environ}))
        self.is_terminal = obeys and stream.isatty()
        forced = os.environ.get("FORCE_COLOR", "") not in ("", "0")
        self.colour = (self.is_terminal or forced) and not os.environ.get("NO_COLOR")
        self.encoding = getattr(stream, "encoding", None) or "utf-8"

    @property
    def width(self) -> int | None:
        if not self.is_terminal:
            return None
        try:
            return os.get_terminal_size(self.stream.fileno()).columns or 80
        except (OSError, ValueError):
            return 80

    def shown(self, text: str) -> str:
        """The text as it will appear, on one line."""
        text = clean(text).replace("\n", " ").expandtabs(4)
        if not self.encoding.lower().startswith("utf"):
            text = text.translate(_ASCII).encode(self.encoding, "backslashreplace").decode(self.encoding)
        return text

    def line(self, *spans: Printable, indent: int = 0) -> None:
        """Print one line, however long."""
        self._write([(self.shown(text_of(span)), _style_of(span)) for span in spans], indent)

    def wrapped(self, *spans: Printable, indent: int = 0, hang: int = 2) -> None:
        """Print one line. On a terminal it is broken between words, with later rows indented by `hang` more."""
        width = self.width
        if width is None:
            return self.line(*spans, indent=indent)
        row: list[tuple[str, Style]] = []
        margin = used = indent
        for span in spans:
            for word in re.findall(r" *[^ ]+| +", self.shown(text_of(span))):
                if row and used + width_of(word) > width and indent + hang + width_of(word) <= width:
                    self._write(row, margin)
                    row, word = [], word.lstrip()
                    margin = used = indent + hang
                if row and row[-1][1] == _style_of(span):
                    row[-1] = (row[-1][0] + word, row[-1][1])
                else:
                    row.append((word, _style_of(span)))
                used += width_of(word)
        self._write(row, margin)

    def block(self, text: str, style: Style = "", indent: int = 0) -> None:
        """Print text that has its own line breaks."""
        for line in clean(text).rstrip("\n").split("\n"):
            self.wrapped((line, style), indent=indent, hang=0)

    def table(self, rows: Sequence[Sequence[Printable]], indent: int = 0) -> None:
        """Print aligned columns, without the empty ones. Cells that overflow a terminal go on a line of their own."""
        sizes = [[width_of(self.shown(text_of(cell))) for cell in row] for row in rows]
        widths = [max(column) for column in zip(*sizes, strict=True)]
        limit = self.width
        for row, row_sizes in zip(rows, sizes, strict=True):
            spans: list[Printable] = []
            overflow: list[Printable] = []
            used = indent
            for cell, size, width in zip(row, row_sizes, widths, strict=True):
                if size and spans and (overflow or (limit is not None and used + size > limit)):
                    overflow += [cell, "  "]
                elif width:
                    spans += [cell, " " * (width - size + 2)]
                    used += width + 2
            self.line(*spans, indent=indent)
            if overflow:
                self.wrapped(*overflow[:-1], indent=indent + 4, hang=0)

    def _write(self, spans: list[tuple[str, Style]], indent: int) -> None:
        plain = "".join(text for text, _ in spans).rstrip()
        line = defuse(plain)
        if self.colour and line == plain:  # a line that held a command stays plain
            line = "".join(f"\x1b[{_CODES[style]}m{text}\x1b[0m" if style and text else text for text, style in spans)
        self.stream.write(f"{' ' * indent}{line}".rstrip() + "\n")


def _style_of(span: Printable) -> Style:
    return "" if isinstance(span, str) else span[1]
