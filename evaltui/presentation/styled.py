"""Styled text as plain data. Each display maps the style names to its own colours, and none parses markup."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

Style = Literal["", "bold", "dim", "good", "warn", "bad", "note"]  # the styles that every display has
StyledText = tuple[str, str]  # text, and the names of its styles
Cell = tuple[str, Style]  # of a table that every display can show
Line = Sequence[StyledText]

GAP: StyledText = ("  ", "")
_FOLDERS = re.compile(r"\S*/(?=\S)")


def text_of(line: Line) -> str:
    return "".join([text for text, _ in line])


def without_folders(text: str) -> str:
    """Shorten each path in the text to its file name."""
    return _FOLDERS.sub("", text)


def join(parts: Iterable[Line], separator: StyledText = (" · ", "faint")) -> list[StyledText]:
    line: list[StyledText] = []
    for part in parts:
        if any(text for text, _ in part):
            line += [separator, *part] if line else part
    return line


def styled(line: Line, style: str) -> list[StyledText]:
    return [(text, f"{own} {style}") for text, own in line]
