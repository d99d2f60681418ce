"""What every screen shares: panels at computed places, one of them active, and a footer of keys."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar, cast

from textual import events
from textual.binding import BindingType
from textual.geometry import Region, Size
from textual.screen import Screen
from textual.widget import Widget

from evaltui.tui import keys
from evaltui.tui.canvas import Canvas, Panel
from evaltui.tui.keys import Key
from evaltui.tui.lines import Line, Span, cells

if TYPE_CHECKING:
    from evaltui.tui.app import Dashboard


class Footer(Canvas):
    """The keys that matter most here. Each can be clicked."""

    def __init__(self) -> None:
        super().__init__("footer")
        self._ends: list[tuple[int, str]] = []

    def paint(self, width: int, height: int) -> list[Line]:
        hints, last = list(self.page.hints()), self.page.LAST_HINTS

        def size(key: Key) -> int:
            return cells(key.shown[0]) + cells(key.hint) + 3

        while hints and sum(map(size, [*hints, *last])) > width:
            hints.pop()
        line: list[Span] = []
        self._ends, x = [], 0
        for key in (*hints, *last):
            line += [(f" {key.shown[0]}", "focus bold"), (f" {key.hint} ", "dim")]
            x += size(key)
            self._ends.append((x, key.keys.split(",")[0]))
        return [line]

    def on_click(self, event: events.Click) -> None:
        if key := next((key for end, key in self._ends if event.x < end), None):
            self.app.simulate_key(key)


class Page(Screen[None]):
    AUTO_FOCUS = ""
    DEFAULT_CSS = "Page { overflow: hidden; } Page > Canvas { position: absolute; }"
    BINDINGS: ClassVar[list[BindingType]] = keys.bindings(keys.PANELS)
    COMMANDS_OFFERED: ClassVar[tuple[Key, ...]] = keys.PANELS
    LAST_HINTS: ClassVar[tuple[Key, ...]] = (keys.BY_ACTION["help"], keys.BY_ACTION["back"])

    def __init__(self, panels: Sequence[Panel], active: Panel, bars: Sequence[Canvas] = ()) -> None:
        super().__init__()
        self.panels, self.panel = panels, active
        self.zoomed = False
        self.footer = Footer()
        self._canvases = [*bars, *panels, self.footer]
        self._places: dict[Canvas, Region] = {}
        self._ready = False
        self._synced_at: Size | None = None

    @property
    def dashboard(self) -> Dashboard:
        return cast("Dashboard", self.app)

    def compose(self) -> Iterator[Widget]:
        yield from self._canvases

    def on_mount(self) -> None:
        self._ready = True
        self.show(self.panel)

    def on_resize(self) -> None:
        if self._synced_at != self.app.size:
            self.sync()

    def on_screen_suspend(self) -> None:
        self._synced_at = None

    def on_screen_resume(self) -> None:
        self.on_resize()

    def update(self) -> None:
        """Catch up with the state, before anything is drawn."""

    def arrange_panels(self, area: Region) -> dict[Canvas, Region]:
        return {self.panel: area}

    def hints(self) -> Sequence[Key]:
        return ()

    def enter(self, panel: Panel) -> None:
        """Enter was pressed on the panel's row."""

    def sync(self) -> None:
        if not self._ready or not self.is_attached:
            return
        self.update()
        self._synced_at = self.app.size if self.is_active else None
        area, footer = self.app.size.region.split_horizontal(max(self.app.size.height - 1, 0))
        places = {**self.arrange_panels(area), self.footer: footer}
        for canvas in self._canvases:
            place = places.get(canvas)
            canvas.display = place is not None
            if place is None:
                continue
            if place != self._places.get(canvas):
                styles = canvas.styles
                styles.offset, styles.width, styles.height = place.offset, max(place.width, 0), max(place.height, 0)
                if isinstance(canvas, Panel):
                    canvas.reveal_cursor()
            canvas.draw(place.size)
        self._places = places

    def show(self, panel: Panel) -> None:
        self.panel = panel
        self.sync()
        self.set_focus(panel, scroll_visible=False)

    def action_panel(self, by: int) -> None:
        self.show(self.panels[(self.panels.index(self.panel) + by) % len(self.panels)])

    def action_zoom(self) -> None:
        self.zoomed = not self.zoomed
        self.sync()

    def action_unfold_all(self) -> None:
        pass

    def action_back(self) -> None:
        if self.zoomed:
            self.action_zoom()
        elif len(self.app.screen_stack) > 1:
            self.app.pop_screen()


def hints_for(*actions: str, **renamed: str) -> list[Key]:
    chosen = [keys.BY_ACTION[action] for action in actions]
    return [key._replace(hint=renamed.get(key.action, key.hint)) for key in chosen]
