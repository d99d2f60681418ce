"""Widgets that draw their own lines, and repaint only those that changed."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, ClassVar, cast

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import BindingType
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from evaltui.base.text import clean
from evaltui.tui import keys
from evaltui.tui.inks import Inks
from evaltui.tui.lines import Line, Span, clip, fit, inked, width_of

if TYPE_CHECKING:
    from evaltui.tui.app import Dashboard
    from evaltui.tui.page import Page

_WHEEL_ROWS = 3


class Canvas(Widget):
    ALLOW_SELECT = False

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self.auto_links = False
        self._lines: list[Line] = []
        self._drawn_size = Size(0, 0)

    @property
    def page(self) -> Page:
        return cast("Page", self.screen)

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
        """It has no border or padding of Textual's, so the general path would only cost time."""
        inks, width = cast("Dashboard", self.app).inks, self.size.width
        filters, background = self.get_line_filters(), self.background_colors[1]
        strips = []
        for y in crop.line_range:
            strip = _strip(tuple(self._lines[y]) if y < len(self._lines) else (), width, inks)
            for each in filters:
                strip = strip.apply_filter(each, background)
            strips.append(strip.crop(*crop.column_span))
        return strips


@lru_cache(maxsize=1024)
def _strip(line: tuple[Span, ...], width: int, inks: Inks) -> Strip:
    """Cached, since scrolling shows the same lines again. Each segment costs an escape sequence, so they are joined."""
    segments: list[Segment] = []
    for text, ink in line:
        text, style = text if text.isprintable() else _harmless(text), inks[ink]
        if segments and (style is segments[-1].style or (not ink and text.isspace() and _is_flat(segments[-1], style))):
            segments[-1] = Segment(segments[-1].text + text, segments[-1].style)
        elif text:
            segments.append(Segment(text, style))
    return Strip(segments).adjust_cell_length(width, inks[""])


def _is_flat(segment: Segment, plain: Style) -> bool:
    """Whether a space in its style looks like a plain one."""
    style = segment.style
    return style is not None and style.bgcolor == plain.bgcolor and not (style.reverse or style.strike)


def _harmless(text: str) -> str:
    return clean(text).replace("\n", " ").replace("\t", " ")


class Panel(Canvas, can_focus=True):
    """A framed list with a cursor. Only the rows in sight are ever built, however many there are."""

    BINDINGS: ClassVar[list[BindingType]] = keys.bindings(keys.MOVE)

    def __init__(self, id: str) -> None:
        super().__init__(id)
        self.count = 0
        self.cursor = 0  # -1 for none
        self.top = 0
        self.heading: Line = ()
        self.corner: Line = ()  # at the top right
        self.caption: Line = ()  # in the bottom edge
        self.headers: Sequence[Line] = ()
        self.placeholder: Line = ()  # while there are no rows
        self._room = 1
        self._followed = 0  # the cursor's row when it was last drawn
        self._moved = True

    @property
    def is_active(self) -> bool:
        return self.page.panel is self

    @property
    def shows_cursor(self) -> bool:
        return True

    def prepare(self, width: int) -> None:
        """Set the count, the cursor and the frame's texts from the state."""

    def row(self, number: int, width: int) -> Line:
        raise NotImplementedError

    def select(self, number: int) -> None:
        self.cursor = number

    def clicked(self, x: int, number: int | None, *, twice: bool) -> None:
        """`number` is None for the header."""
        if twice and number is not None:
            self.action_enter()

    def paint(self, width: int, height: int) -> list[Line]:
        inner = max(width - 4, 1)
        self.prepare(inner)
        body: list[Line] = [[(" ", ""), *fit(each, inner + 1)] for each in self.headers[: max(height - 3, 0)]]
        self._room = max(height - 2 - len(body), 1)
        self._scroll_to_cursor()
        active = self.is_active
        for number in range(self.top, min(self.top + self._room, self.count)):
            line = fit(self.row(number, inner), inner)
            if number == self.cursor and self.shows_cursor:
                line = inked(
                    [("▌", "focus" if active else "faint"), *line, (" ", "")], "cursor" if active else "resting"
                )
                body.append(line)
            else:
                body.append([(" ", ""), *line, (" ", "")])
        if not self.count:
            body.append([(" ", ""), *fit(self.placeholder, inner + 1)])
        body += [[(" " * (inner + 2), "")]] * (height - 2 - len(body))
        ink, thumb = "focus" if active else "faint", self._thumb(height - 2)
        side, grip = ("│", ink), ("┃", "focus" if active else "dim")
        return [
            _edge("╭╮", inked(self.heading, "bold") if active else self.heading, self.corner, width, ink),
            *([side, *line, grip if y in thumb else side] for y, line in enumerate(body[: max(height - 2, 0)])),
            _edge("╰╯", self.caption, (), width, ink),
        ]

    def _scroll_to_cursor(self) -> None:
        """A row that the state moved keeps its place on the screen, and the wheel may leave the cursor behind."""
        if self.cursor >= 0:
            if self._moved:
                margin = min(2, (self._room - 1) // 2)
                self.top = min(max(self.top, self.cursor + margin - self._room + 1), self.cursor - margin)
            elif self.top <= self._followed < self.top + self._room:
                self.top += self.cursor - self._followed
            self._followed, self._moved = self.cursor, False
        self.top = max(min(self.top, self.count - self._room), 0)

    def reveal_cursor(self) -> None:
        self._moved = True

    def _thumb(self, track: int) -> range:
        if self.count <= self._room:
            return range(0)
        length = max(track * self._room // self.count, 1)
        start = round((track - length) * self.top / (self.count - self._room))
        return range(start, start + length)

    def go_to(self, number: int) -> None:
        if self.count:
            self.select(min(max(number, 0), self.count - 1))
            self.reveal_cursor()
        self.page.sync()

    def action_step(self, by: int) -> None:
        self.go_to(self.cursor + by)

    def action_page(self, by: int) -> None:
        self.top += by * self._room
        self.go_to(self.cursor + by * self._room)

    def action_edge(self, last: int) -> None:
        self.go_to(self.count * last)

    def action_sideways(self, by: int) -> None:
        pass

    def action_enter(self) -> None:
        self.page.enter(self)

    def scroll_rows(self, top: int) -> None:
        self.top = top
        self.page.sync()

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self.scroll_rows(self.top + _WHEEL_ROWS)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self.scroll_rows(self.top - _WHEEL_ROWS)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if event.x == self.size.width - 1 and self.count > self._room:
            self.capture_mouse()
            self._drag_to(event.y)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self.app.mouse_captured is self:
            self._drag_to(event.y)

    def on_mouse_up(self) -> None:
        self.release_mouse()

    def _drag_to(self, y: int) -> None:
        self.scroll_rows(round((y - 1) / max(self.size.height - 3, 1) * (self.count - self._room)))

    def on_click(self, event: events.Click) -> None:
        y = event.y - (self.size.height - 1 - self._room)
        if event.x < self.size.width - 1:
            if 0 <= y < min(self._room, self.count - self.top):
                self.select(self.top + y)
                self._followed = self.top + y
                self.clicked(event.x - 2, self.top + y, twice=event.chain == 2)
            elif y < 0 < event.y:
                self.clicked(event.x - 2, None, twice=False)
        self.page.show(self.page.panel)

    def focus_on_click(self) -> bool:
        self.page.panel = self  # the layout follows after the click, or the row would move from under it
        return True


def _edge(corners: str, left: Line, right: Line, width: int, ink: str) -> Line:
    def padded(line: Line, room: int) -> list[Span]:
        return [(" ", ""), *clip(line, room), (" ", "")] if line and room > 3 else []

    start = padded(left, width - 6)
    end = padded(right, width - 7 - width_of(start))
    rule = "─" * max(width - 4 - width_of(start) - width_of(end), 0)
    return [(corners[0] + "─", ink), *start, (rule, ink), *end, ("─" + corners[1], ink)]


class ListPanel(Panel):
    """A panel whose rows are few enough to build at once."""

    rows: list[Line]

    def set_rows(self, rows: list[Line]) -> None:
        self.rows, self.count = rows, len(rows)
        self.cursor = min(self.cursor, max(self.count - 1, 0))

    def row(self, number: int, width: int) -> Line:
        return self.rows[number]
