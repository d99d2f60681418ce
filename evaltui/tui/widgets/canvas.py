"""A widget that draws its own lines, and repaints only those that changed."""

from __future__ import annotations

from functools import lru_cache

from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from evaltui.core.text import clean
from evaltui.presentation.styled import Line, StyledText
from evaltui.tui.palette import Palette, palette_of


class Canvas(Widget):
    ALLOW_SELECT = False

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self.auto_links = False
        self._lines: list[Line] = []
        self._drawn_size = Size(0, 0)

    def paint(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def draw(self, size: Size) -> None:
        before, self._lines = self._lines, self.paint(*size)
        if size != self._drawn_size or len(before) != len(self._lines):
            self._drawn_size = size
            self.refresh()
        elif changed := [Region(0, y, size.width, 1) for y, line in enumerate(self._lines) if line != before[y]]:
            self.refresh(*changed)

    def render_lines(self, crop: Region) -> list[Strip]:
        """Render the lines directly, skipping Textual's slower path for borders and padding."""
        palette, width = palette_of(self.app.current_theme), self.size.width
        filters, background = self.get_line_filters(), self.background_colors[1]
        strips = []
        for y in crop.line_range:
            strip = _strip(tuple(self._lines[y]) if y < len(self._lines) else (), width, palette)
            for line_filter in filters:
                strip = strip.apply_filter(line_filter, background)
            strips.append(strip.crop(*crop.column_span))
        return strips


@lru_cache(maxsize=1024)
def _strip(line: tuple[StyledText, ...], width: int, palette: Palette) -> Strip:
    """Convert a line to Rich segments. Neighbours of one style are joined, to save escape sequences."""
    segments: list[Segment] = []
    for text, names in line:
        text, style = text if text.isprintable() else _printable(text), palette[names]
        if segments and (
            style is segments[-1].style or (not names and text.isspace() and _is_flat(segments[-1], style))
        ):
            segments[-1] = Segment(segments[-1].text + text, segments[-1].style)
        elif text:
            segments.append(Segment(text, style))
    return Strip(segments).adjust_cell_length(width, palette[""])


def _is_flat(segment: Segment, plain: Style) -> bool:
    """Whether a space in its style looks like a plain one."""
    style = segment.style
    return style is not None and style.bgcolor == plain.bgcolor and not (style.reverse or style.strike)


def _printable(text: str) -> str:
    return clean(text).replace("\n", " ").replace("\t", " ")
