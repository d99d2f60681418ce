"""A tree of labelled values that fold, and how it becomes rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from evaltui.base.text import one_line, plural
from evaltui.tui.values import KEY, STRING, highlighted, preview
from evaltui.tui.widgets.lines import GAP, Line, StyledText, clip, text_of, width_of, wrap

Path = tuple[str, ...]
FileLine = tuple[str, int | None]  # a file and a line

MAX_CHARACTERS = 20_000
MAX_MEMBERS = 200
MAX_ROWS = 5000
_FOLDED_ROWS = 8
_OPEN_MEMBERS = 12


@dataclass(slots=True)
class Node:
    """It has `children`, or `text`, or is one line. `value` is what copying it gives."""

    key: str
    head: Line
    value: Any = None
    text: Line | None = None
    children: Callable[[], Iterable[Node | None]] | None = None
    summary: Line = ()  # follows the head while the children are folded
    is_data: bool = False  # then the summary is made from `value`
    open: bool = True
    place: FileLine | None = None
    left_out: int = 0  # characters


class Row(NamedTuple):
    path: Path
    part: int  # 0 for a node's first row
    line: Line
    node: Node
    place: FileLine | None
    is_open: bool | None  # None if it does not fold


def field(label: str, value: Any, style: str = "", *, open: bool = True, place: FileLine | None = None) -> Node | None:
    """Nothing for None. Long text starts clipped unless `open`."""
    if value is None:
        return None
    node = _value_node(label, [(one_line(label).ljust(min(len(label), 12)), "dim")], value, style, open)
    node.place = place
    return node


def note(key: str, text: str, style: str = "dim") -> Node:
    return _value_node(key, (), text, style, True)


def _value_node(key: str, head: Line, value: Any, style: str, open: bool) -> Node:
    if isinstance(value, str):
        text = highlighted(value[:MAX_CHARACTERS].rstrip("\n"), style) if value else [("(empty)", "faint")]
        return Node(key, head, value, text=text, open=open, left_out=max(len(value) - MAX_CHARACTERS, 0))
    if not isinstance(value, dict | list | tuple) or not value:
        return Node(key, [*head, GAP, *preview(value, 40)], value)
    return Node(
        key, head, value, children=lambda: _members(value), is_data=True, open=open and len(value) <= _OPEN_MEMBERS
    )


def _members(value: Any) -> Iterator[Node]:
    pairs = value.items() if isinstance(value, dict) else enumerate(value)
    for key, member in islice(pairs, MAX_MEMBERS):
        head = [(one_line(str(key), 60), KEY if isinstance(value, dict) else "dim")]
        yield _value_node(str(key), head, member, STRING, False)
    if len(value) > MAX_MEMBERS:
        yield Node("…", [(f"… {len(value) - MAX_MEMBERS:,} more: o opens them all", "note")], value)


class RowBuilder:
    """`folds` holds the user's choices. With `unfolded`, all else is open."""

    def __init__(self, width: int, folds: Mapping[Path, bool], unfolded: bool) -> None:
        self._width, self._folds, self._unfolded = width, folds, unfolded

    def rows(self, nodes: Iterable[Node | None]) -> list[Row]:
        rows = list(islice(self._rows(nodes, (), None), MAX_ROWS + 1))
        if len(rows) > MAX_ROWS:
            rows[-1] = rows[-1]._replace(line=[("… too long to show: fold a part above", "note")])
        return rows

    def _rows(self, nodes: Iterable[Node | None], parent: Path, inherited: FileLine | None) -> Iterator[Row]:
        indent = " " * min(len(parent) * 2, self._width // 2)
        room = max(self._width - len(indent) - 2, 4)
        for node in nodes:
            if node is None:
                continue
            path, place = (*parent, node.key), node.place or inherited
            wanted = self._folds.get(path, node.open or self._unfolded)
            lines, is_open = _text_lines(node, room, wanted) if node.text is not None else _head(node, room, wanted)
            for part, line in enumerate(lines):
                mark = "  " if part or is_open is None else "▾ " if is_open else "▸ "
                yield Row(path, part, [(indent + mark, "dim"), *line], node, place, is_open)
            if is_open and node.children is not None:
                yield from self._rows(node.children(), path, place)


def _head(node: Node, room: int, wanted: bool) -> tuple[list[Line], bool | None]:
    summary = node.summary
    if node.is_data:
        summary = preview(node.value, max(room - width_of(node.head) - 2, 1))
        shown = text_of(summary)
        if not shown.endswith("…") and "\\n" not in shown:
            return [[*node.head, GAP, *summary]], None
        if wanted:
            size = plural(len(node.value), "key" if isinstance(node.value, dict) else "item")
            return [[*node.head, GAP, (size, "dim")]], True
    if node.children is not None and not wanted:
        return [clip([*node.head, GAP, *summary] if summary else node.head, room)], False
    lines: list[Line] = [node.head]
    if width_of(node.head) > room:
        first, *rest = wrap(node.head, room - 2, room)
        lines = [first, *([GAP, *line] for line in rest)]
    return lines, None if node.children is None else True


def _text_lines(node: Node, room: int, wanted: bool) -> tuple[list[Line], bool | None]:
    assert node.text is not None
    gutter: list[StyledText] = [("│ ", "faint")] if node.head else []
    lead = [*node.head, GAP] if node.head else []
    lines: list[Line]
    limit = None if wanted else _FOLDED_ROWS + 1
    if node.head and (width_of(lead) > room // 2 or any("\n" in text for text, _ in node.text)):
        lines = [node.head, *([*gutter, *line] for line in islice(wrap(node.text, room - 2), limit))]
    else:
        hang = width_of(lead) if width_of(lead) <= room // 4 else 2
        first, *rest = islice(wrap(node.text, room - hang, room - width_of(lead)), limit)
        lines = [[*lead, *first], *([(" " * hang, ""), *line] for line in rest)]
    if len(lines) <= _FOLDED_ROWS:
        return lines, None
    if not wanted:
        size = plural(len(node.value), "character") if isinstance(node.value, str) else "more"
        return [*lines[: _FOLDED_ROWS - 1], [*gutter, (f"… {size}", "note")]], False
    if node.left_out:
        lines.append([(f"… {node.left_out:,} more characters: o opens them all", "note")])
    return lines, True
