"""The bottom line, which lists the most useful keys. Each can be clicked."""

from collections.abc import Callable, Sequence

from textual import events

from evaltui.presentation.styled import Line, StyledText
from evaltui.tui.keys import Key
from evaltui.tui.widgets.canvas import Canvas
from evaltui.tui.widgets.lines import cells


class Footer(Canvas):
    """Shows as many of `hints` as fit, and then always `last`."""

    def __init__(self, hints: Callable[[], Sequence[Key]], last: Sequence[Key]) -> None:
        super().__init__("footer")
        self._hints, self._last = hints, last
        self._ends: list[tuple[int, str]] = []

    def paint(self, width: int, height: int) -> list[Line]:
        hints, last = list(self._hints()), self._last

        def size(key: Key) -> int:
            return cells(key.shown[0]) + cells(key.hint) + 3

        while hints and sum(map(size, [*hints, *last])) > width:
            hints.pop()
        line: list[StyledText] = []
        self._ends, x = [], 0
        for key in (*hints, *last):
            line += [(f" {key.shown[0]}", "focus bold"), (f" {key.hint} ", "dim")]
            x += size(key)
            self._ends.append((x, key.keys.split(",")[0]))
        return [line]

    def on_click(self, event: events.Click) -> None:
        if key := next((key for end, key in self._ends if event.x < end), None):
            self.app.simulate_key(key)
