"""A framed, scrolling list with a cursor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, Protocol

from textual import events
from textual.binding import BindingType

from evaltui.presentation.styled import Line, StyledText, styled
from evaltui.tui import keys
from evaltui.tui.widgets.canvas import Canvas
from evaltui.tui.widgets.lines import TableColumn, clip, fit, table, width_of

_WHEEL_ROWS = 3


class PanelHost(Protocol):
    """What a panel needs from its screen. Calls are direct, since messages could be overtaken by the next key."""

    panel: Panel  # the active one

    def sync(self) -> None: ...
    def show(self, panel: Panel) -> None: ...
    def enter(self, panel: Panel) -> None: ...


class Panel(Canvas, can_focus=True):
    """A framed list with a cursor. Only the rows in sight are ever built, however many there are."""

    BINDINGS: ClassVar[list[BindingType]] = keys.bindings(keys.MOVE)
    host: PanelHost  # set by the screen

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
        return self.host.panel is self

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
        """Handle a click on row `number`, or on the header if it is None."""
        if twice and number is not None:
            self.action_enter()

    def paint(self, width: int, height: int) -> list[Line]:
        inner = max(width - 4, 1)
        self.prepare(inner)
        body: list[Line] = [[(" ", ""), *fit(header, inner + 1)] for header in self.headers[: max(height - 3, 0)]]
        self._room = max(height - 2 - len(body), 1)
        self._scroll_to_cursor()
        active = self.is_active
        for number in range(self.top, min(self.top + self._room, self.count)):
            line = fit(self.row(number, inner), inner)
            if number == self.cursor and self.shows_cursor:
                line = styled(
                    [("▌", "focus" if active else "faint"), *line, (" ", "")], "cursor" if active else "resting"
                )
                body.append(line)
            else:
                body.append([(" ", ""), *line, (" ", "")])
        if not self.count:
            body.append([(" ", ""), *fit(self.placeholder, inner + 1)])
        body += [[(" " * (inner + 2), "")]] * (height - 2 - len(body))
        style, thumb = "focus" if active else "faint", self._thumb(height - 2)
        side, grip = ("│", style), ("┃", "focus" if active else "dim")
        return [
            _edge("╭╮", styled(self.heading, "bold") if active else self.heading, self.corner, width, style),
            *([side, *line, grip if y in thumb else side] for y, line in enumerate(body[: max(height - 2, 0)])),
            _edge("╰╯", self.caption, (), width, style),
        ]

    def _scroll_to_cursor(self) -> None:
        """Scroll to the cursor after a key moved it. If new results moved its row, keep the row in place on screen."""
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
        self.host.sync()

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
        self.host.enter(self)

    def scroll_rows(self, top: int) -> None:
        self.top = top
        self.host.sync()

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
        self.host.show(self.host.panel)

    def focus_on_click(self) -> bool:
        self.host.panel = self  # the layout follows after the click, or the row would move from under it
        return True


def _edge(corners: str, left: Line, right: Line, width: int, style: str) -> Line:
    def padded(line: Line, room: int) -> list[StyledText]:
        return [(" ", ""), *clip(line, room), (" ", "")] if line and room > 3 else []

    start = padded(left, width - 6)
    end = padded(right, width - 7 - width_of(start))
    rule = "─" * max(width - 4 - width_of(start) - width_of(end), 0)
    return [(corners[0] + "─", style), *start, (rule, style), *end, ("─" + corners[1], style)]


class ListPanel(Panel):
    """A panel whose rows are few enough to build at once."""

    rows: list[Line]

    def set_rows(self, rows: list[Line]) -> None:
        self.rows, self.count = rows, len(rows)
        self.cursor = min(self.cursor, max(self.count - 1, 0))

    def set_table(self, columns: Sequence[TableColumn], width: int) -> None:
        header, rows = table(columns, width)
        self.headers = [header] if rows else []
        self.set_rows(rows)

    def row(self, number: int, width: int) -> Line:
        return self.rows[number]


class TextPanel(ListPanel):
    """A panel with nothing to select, in which the keys scroll."""

    @property
    def shows_cursor(self) -> bool:
        return False

    def action_step(self, by: int) -> None:
        self.scroll_rows(self.top + by)

    def action_page(self, by: int) -> None:
        self.scroll_rows(self.top + by * self._room)

    def action_edge(self, last: int) -> None:
        self.scroll_rows(self.count * last)
