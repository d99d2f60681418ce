"""Lays out a presentation tree as rows that fold."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from evaltui.core.text import one_line, plural
from evaltui.presentation.styled import GAP, Line, StyledText, text_of
from evaltui.presentation.tree import ChangedField, Field, FileLine, Node, Nodes, Section, visible
from evaltui.presentation.values import KEY, STRING, highlighted, preview, whole_text
from evaltui.tui.widgets.lines import clip, width_of, wrap

Path = tuple[str, ...]
_Drawn = tuple[list[Line], bool | None]  # a node's lines, and whether it is open; None if it does not fold

MAX_CHARACTERS = 20_000
MAX_MEMBERS = 200
MAX_ROWS = 5000
_FOLDED_ROWS = 8
_OPEN_MEMBERS = 12


class Row(NamedTuple):
    path: Path
    part: int  # 0 for a node's first row
    line: Line
    node: Node
    place: FileLine | None
    is_open: bool | None  # None if it does not fold


class RowBuilder(NamedTuple):
    width: int
    folds: Mapping[Path, bool]  # the user's choices
    unfolded: bool  # all else is open
    brackets: bool  # diffs are marked without colour

    def rows(self, nodes: Iterable[Node]) -> list[Row]:
        rows = list(islice(self._rows(nodes, (), None, "dim"), MAX_ROWS + 1))
        if len(rows) > MAX_ROWS:
            rows[-1] = rows[-1]._replace(line=[("… too long to show: fold a part above", "note")])
        return rows

    def _rows(self, nodes: Iterable[Node], parent: Path, inherited: FileLine | None, label_style: str) -> Iterator[Row]:
        indent = " " * min(len(parent) * 2, self.width // 2)
        room = max(self.width - len(indent) - 2, 4)
        seen: dict[str, int] = {}
        for node in visible(nodes):
            key = node.key if isinstance(node, Section) else node.label
            seen[key] = seen.get(key, 0) + 1
            path = (*parent, key if seen[key] == 1 else f"{key}\n{seen[key]}")
            place = inherited if isinstance(node, ChangedField) else node.place or inherited
            lines, is_open = self._draw(node, room, self.folds.get(path, self._starts_open(node)), label_style)
            for part, line in enumerate(lines):
                mark = "  " if part or is_open is None else "▾ " if is_open else "▸ "
                yield Row(path, part, [(indent + mark, "dim"), *line], node, place, is_open)
            if is_open and isinstance(node, Section) and node.children is not None:
                children = node.children_within(room - 2) if node.children_within else node.children()
                yield from self._rows(children, path, place, "dim")
            elif is_open and isinstance(node, Field) and _has_members(node.value):
                yield from self._rows(_members(node.value), path, place, KEY if isinstance(node.value, dict) else "dim")

    def _starts_open(self, node: Node) -> bool:
        if isinstance(node, Section):
            return node.open or (self.unfolded and not node.repeats)
        if isinstance(node, ChangedField) or self.unfolded:
            return True
        return node.open and not (_has_members(node.value) and len(node.value) > _OPEN_MEMBERS)

    def _draw(self, node: Node, room: int, wanted: bool, label_style: str) -> _Drawn:
        if isinstance(node, Section):
            return _section(node, room, wanted)
        value = node.value
        head = [(one_line(node.label).ljust(min(len(node.label), 12)), label_style)] if node.label else []
        if isinstance(node, ChangedField):
            from evaltui.presentation.word_diff import word_diff  # its pattern takes milliseconds to compile

            old, new = ("" if side is None else whole_text(side) for side in (node.before, value))
            return _text(head, word_diff(old, new, brackets=self.brackets), None, room, wanted)
        if not isinstance(value, str):
            return _data(head, value, room, wanted)
        text = highlighted(value[:MAX_CHARACTERS].rstrip("\n"), node.style) if value else [("(empty)", "faint")]
        lines, is_open = _text(head, text, len(value), room, wanted)
        if len(lines) > 1 and node.only_in_full and not node.open:  # background, such as a system prompt
            return (lines, True) if wanted else ([clip([*head, GAP, (one_line(value, room), "")], room)], False)
        return lines, is_open


def _has_members(value: Any) -> bool:
    return isinstance(value, dict | list | tuple) and bool(value)


def _members(value: Any) -> Nodes:
    for key, member in islice(value.items() if isinstance(value, dict) else enumerate(value), MAX_MEMBERS):
        if member is None:  # a field of None would be left out
            yield Section(str(key), [(one_line(str(key), 60), KEY), GAP, *preview(None, 4)])
        else:
            yield Field(str(key), member, STRING, open=False)
    if len(value) > MAX_MEMBERS:
        yield Section("…", [(f"… {len(value) - MAX_MEMBERS:,} more: o opens them all", "note")], value)


def _section(section: Section, room: int, wanted: bool) -> _Drawn:
    if section.children is not None and not wanted:
        return [clip([*section.head, GAP, *section.summary] if section.summary else section.head, room)], False
    lines: list[Line] = [section.head]
    if width_of(section.head) > room:
        first, *rest = wrap(section.head, room - 2, room)
        lines = [first, *([GAP, *line] for line in rest)]
    return lines, None if section.children is None else True


def _data(head: Line, value: Any, room: int, wanted: bool) -> _Drawn:
    """Draw JSON data on one line. It folds only if that line cannot show all of it."""
    line = clip([*head, GAP, *preview(value, room)], room)
    shown = text_of(line)
    if not _has_members(value) or not (shown.endswith("…") or "\\n" in shown):
        return [line], None
    if not wanted:
        return [line], False
    return [[*head, GAP, (plural(len(value), "key" if isinstance(value, dict) else "item"), "dim")]], True


def _text(head: Line, text: Line, length: int | None, room: int, wanted: bool) -> _Drawn:
    """Wrap text beside or under its label. `length` is that of the whole text, of which `text` may be the start."""
    gutter: list[StyledText] = [("│ ", "faint")] if head else []
    lead = [*head, GAP] if head else []
    lines: list[Line]
    limit = None if wanted else _FOLDED_ROWS + 1
    if head and (width_of(lead) > room // 2 or any("\n" in piece for piece, _ in text)):
        lines = [head, *([*gutter, *line] for line in islice(wrap(text, room - 2), limit))]
    else:
        hang = width_of(lead) if width_of(lead) <= room // 4 else 2
        first, *rest = islice(wrap(text, room - hang, room - width_of(lead)), limit)
        lines = [[*lead, *first], *([(" " * hang, ""), *line] for line in rest)]
    if len(lines) <= _FOLDED_ROWS:
        return lines, None
    if not wanted:
        size = plural(length, "character") if length else "more"
        return [*lines[: _FOLDED_ROWS - 1], [*gutter, (f"… {size}", "note")]], False
    if length and length > MAX_CHARACTERS:
        lines.append([(f"… {length - MAX_CHARACTERS:,} more characters: o opens them all", "note")])
    return lines, True
