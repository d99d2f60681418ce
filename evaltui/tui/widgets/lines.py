"""Fits styled lines into terminal cells: cutting, padding, wrapping and tables."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len, chop_cells

from evaltui.core.text import clean
from evaltui.presentation.styled import GAP, Line, StyledText, join, text_of


def cells(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def width_of(line: Line) -> int:
    return sum([cells(text) for text, _ in line])


def _fitting(text: str, width: int) -> str:
    """The longest start of `text` that takes at most `width` cells."""
    head = text[:width]
    if head.isascii() and text[width : width + 1].isascii():
        return head
    head = chop_cells(text[: width * 2 + 8], max(width, 2))[0]
    return head if cells(head) <= width else ""


def clip(line: Line, width: int) -> list[StyledText]:
    """Cut a line to at most `width` cells, ending in an ellipsis."""
    if width_of(line) <= width:
        return list(line)
    kept, room = [], width - 1
    for text, style in line if width > 0 else ():
        if cells(text) > room:
            kept.append((_fitting(text, room) + "…", style))
            break
        kept.append((text, style))
        room -= cells(text)
    return kept


def fit(line: Line, width: int, *, right: bool = False) -> list[StyledText]:
    """Cut or pad a line to exactly `width` cells."""
    spare = width - width_of(line)
    if spare < 0:
        line = clip(line, width)
        spare = width - width_of(line)
    if spare <= 0:
        return list(line)
    return [(" " * spare, ""), *line] if right else [*line, (" " * spare, "")]


def spread(left: Line, right: Line, width: int) -> list[StyledText]:
    """Put one part at each end of a line. The right one is cut first, down to a third of the width."""
    right = clip(right, max(width - width_of(left) - 2, width // 3))
    return [*fit(left, width - width_of(right) - 2), GAP, *right] if right else fit(left, width)


def wrap(line: Line, width: int, first_width: int | None = None) -> Iterator[list[StyledText]]:
    """Clean outside text, and break it at newlines and between words."""
    spans = [(clean(text).replace("\t", "    "), style) for text, style in line]
    at = offset = 0  # the span that the next row starts in, and where that span starts
    for start, end in _rows(text_of(spans), max(width, 2), max(first_width or width, 2)):
        row = []
        while at < len(spans):
            text, style = spans[at]
            if piece := text[max(start - offset, 0) : max(end - offset, 0)]:
                row.append((piece, style))
            if offset + len(text) > end:
                break
            at, offset = at + 1, offset + len(text)
        yield row


def _rows(text: str, width: int, room: int) -> Iterator[tuple[int, int]]:
    start = 0
    for paragraph in text.split("\n"):
        end = start + len(paragraph)
        while (stop := start + max(len(_fitting(text[start : min(end, start + room * 3)], room)), 1)) < end:
            space = text.rfind(" ", start + room // 3, stop + 1)
            yield start, (space if space > start else stop)
            start, room = (space + 1 if space > start else stop), width
        yield start, end
        start, room = end + 1, width


class TableColumn(NamedTuple):
    title: str
    cells: Sequence[Line]
    drop: int = 0  # where room is short, the highest goes first; 0 stays
    shrink_to: int | None = None  # it is cut down to this before any column goes
    right: bool = False


def table(columns: Sequence[TableColumn], width: int) -> tuple[Line, list[Line]]:
    """Lay out a header and rows. Empty columns are left out."""
    filled = [column for column in columns if any(text for cell in column.cells for text, _ in cell)]
    sized = [(column, max(cells(column.title), *map(width_of, column.cells))) for column in filled]
    gap = GAP if width >= 90 or sum(natural + 2 for _, natural in sized) - 2 <= width else (" ", "")

    def least(column: TableColumn, natural: int) -> int:
        return min(natural, column.shrink_to or natural)

    shown: dict[int, int] = {}
    spare = width + len(gap[0])
    for number in sorted(range(len(sized)), key=lambda number: sized[number][0].drop):
        needed = least(*sized[number])
        if needed + len(gap[0]) <= spare or not sized[number][0].drop:
            shown[number] = needed
            spare -= needed + len(gap[0])
    for number in shown:
        extra = max(min(sized[number][1] - shown[number], spare), 0)
        shown[number] += extra
        spare -= extra
    kept = [(sized[number][0], shown[number]) for number in sorted(shown)]
    header = join((fit([(column.title, "dim")], size, right=column.right) for column, size in kept), gap)
    count = len(filled[0].cells) if filled else 0
    rows: list[Line] = [
        join((fit(column.cells[row], size, right=column.right) for column, size in kept), gap) for row in range(count)
    ]
    return header, rows
