"""The base of every screen: panels at computed places, one of them active, and a footer of keys."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import ClassVar

from textual import getters
from textual.binding import BindingType
from textual.geometry import Region, Size
from textual.screen import Screen
from textual.widget import Widget

from evaltui.tui import keys
from evaltui.tui.base_app import BaseDashboard
from evaltui.tui.keys import Key
from evaltui.tui.widgets.canvas import Canvas
from evaltui.tui.widgets.footer import Footer
from evaltui.tui.widgets.panel import Panel


class PanelScreen(Screen[None]):
    app = getters.app(BaseDashboard)

    AUTO_FOCUS = ""
    DEFAULT_CSS = "PanelScreen { overflow: hidden; } PanelScreen > Canvas { position: absolute; }"
    BINDINGS: ClassVar[list[BindingType]] = keys.bindings(keys.PANELS)
    COMMANDS_OFFERED: ClassVar[tuple[Key, ...]] = keys.PANELS
    LAST_HINTS: ClassVar[tuple[Key, ...]] = (keys.BY_ACTION["help"], keys.BY_ACTION["back"])

    def __init__(self, panels: Sequence[Panel], active: Panel, bars: Sequence[Canvas] = ()) -> None:
        super().__init__()
        self.panels, self.panel = panels, active
        for panel in panels:
            panel.host = self
        self.zoomed = False
        self.footer = Footer(self.hints, self.LAST_HINTS)
        self._canvases = [*bars, *panels, self.footer]
        self._places: dict[Canvas, Region] = {}
        self._ready = False
        self._synced_at: Size | None = None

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
        """Handle Enter on the panel's row."""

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
