"""Shows JSON data and text, highlighted, without ever reading more of a large value than fits."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from evaltui.core.media import hide_media
from evaltui.core.text import one_line
from evaltui.presentation.styled import Line, StyledText

_TOKENS = re.compile(r'("(?:[^"\\\n]|\\.)*+"?)(\s*:)?|(-?\d[\d.eE+-]*|\btrue\b|\bfalse\b|\bnull\b)')
_JSON_START = re.compile(r'\s*(?:```\w*\s*)?(?:\{\s*["}]|\[\s*[\[{"])')
KEY, STRING, LITERAL = "focus", "good", "warn"


def preview(value: Any, limit: int, *, quoted: bool = True) -> list[StyledText]:
    """A value on one line of about `limit` characters, which ends in an ellipsis if anything is left out."""
    if isinstance(value, str) and not quoted:
        return [(one_line(value, limit), "")]
    line: list[StyledText] = []
    room = limit
    for text, style in _compact(value, limit + 1):
        if len(text) > room:
            return [*line, (text[: max(room - 1, 0)] + "…", style)]
        line.append((text, style))
        room -= len(text)
    return line


def _compact(value: Any, limit: int) -> Iterator[StyledText]:
    if isinstance(value, dict):
        yield "{", "dim"
        for number, (key, member) in enumerate(value.items()):
            yield from ((", " if number else "", "dim"), (one_line(str(key), limit), KEY), (": ", "dim"))
            yield from _compact(member, limit)
        yield "}", "dim"
    elif isinstance(value, list | tuple):
        yield "[", "dim"
        for number, member in enumerate(value):
            yield ", " if number else "", "dim"
            yield from _compact(member, limit)
        yield "]", "dim"
    elif isinstance(value, str):
        yield '"' + one_line(hide_media(value)[:limit].replace("\n", "\\n"), limit * 2) + '"', STRING
    else:
        yield msgspec.json.encode(value).decode(), LITERAL


def highlighted(text: str, style: str = "") -> Line:
    """Colour text that looks like JSON, such as a raw reply, without changing it."""
    if style or not _JSON_START.match(text):
        return [(text, style)]
    line, at = [], 0
    for token in _TOKENS.finditer(text):
        word = token[1] or token[3]
        line += [(text[at : token.start()], "dim"), (word, KEY if token[2] else STRING if token[1] else LITERAL)]
        at = token.start() + len(word)
    return [*line, (text[at:], "dim")]


def whole_text(value: Any) -> str:
    """Text as it is, and any other value as indented JSON."""
    return value if isinstance(value, str) else msgspec.json.format(msgspec.json.encode(value), indent=2).decode()
