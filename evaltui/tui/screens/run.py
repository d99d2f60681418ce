"""A screen about one run: the verdict on top, and the actions on the selected suite and item."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, ClassVar

from textual.binding import BindingType
from textual.geometry import Region

from evaltui.core.text import plural
from evaltui.presentation.tree import FileLine
from evaltui.presentation.values import whole_text
from evaltui.tui import keys
from evaltui.tui.panels.verdict import VerdictBar
from evaltui.tui.screens.base import PanelScreen
from evaltui.tui.view import View
from evaltui.tui.widgets.canvas import Canvas
from evaltui.tui.widgets.outline_panel import OutlinePanel
from evaltui.tui.widgets.panel import Panel

NARROW, WIDE = 100, 180  # columns
_RUN_ACTIONS = {key.action for key in keys.RUN}


class RunScreen(PanelScreen):
    BINDINGS: ClassVar[list[BindingType]] = keys.bindings(keys.RUN + keys.USE)
    COMMANDS_OFFERED: ClassVar[tuple[keys.Key, ...]] = keys.RUN + keys.USE + keys.PANELS

    def __init__(self, view: View, panels: Sequence[Panel], active: Panel, bars: Sequence[Canvas] = ()) -> None:
        self.view = view
        self._outline = next((panel for panel in panels if isinstance(panel, OutlinePanel)), None)
        self.verdict = VerdictBar(view)
        super().__init__(panels, active, [self.verdict, *bars])

    def update(self) -> None:
        self.view.update()

    def arrange_panels(self, area: Region) -> dict[Canvas, Region]:
        top, body = area.split_horizontal(self.verdict.height_at(area.width))
        return {self.verdict: top, **self.arrange_body(body)}

    def arrange_body(self, area: Region) -> dict[Canvas, Region]:
        raise NotImplementedError

    def place_to_edit(self) -> FileLine | None:
        raise NotImplementedError

    def select_at_cursor(self) -> bool:
        """Make the item under the cursor the view's selection, for the actions on an item. False if there is none."""
        return True

    def value_at_cursor(self) -> Any:
        row = None if self._outline is None else self._outline.current
        return None if row is None else row.node.value

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.view.watch is not None or action not in _RUN_ACTIONS

    def _rerun(self, items: Sequence[str] = (), *, fresh_judge: bool = False) -> None:
        if self.view.watch is not None and self.view.suite is not None:
            self.view.watch.rerun([self.view.suite.name], items, fresh_judge=fresh_judge)

    def action_rerun_suite(self) -> None:
        self._rerun()

    def action_rerun_afresh(self) -> None:
        self._rerun(fresh_judge=True)

    def action_rerun_all(self) -> None:
        if self.view.watch is not None:
            self.view.watch.rerun()

    def action_rerun_failed(self) -> None:
        suite = self.view.suite
        failed = [item.id for item in suite.items if item and suite.status_of(item) != "passed"] if suite else []
        if failed:
            self._rerun(list(dict.fromkeys(failed)))
        else:
            self.app.say("No item of this suite is failing.")

    def action_rerun_item(self) -> None:
        if self.select_at_cursor() and self.view.shown is not None and self.view.index is not None:
            self._rerun([self.view.shown.case_id(self.view.index)])

    def action_cancel(self) -> None:
        if self.view.watch is not None:
            self.view.watch.cancel()

    def action_pause(self) -> None:
        self.app.toggle_pause()

    def action_suite(self, by: int) -> None:
        view = self.view
        if view.suite is not None:
            view.select_suite(view.suites[(view.suites.index(view.suite) + by) % len(view.suites)].name)
            for panel in self.panels:
                panel.reveal_cursor()
            self.sync()

    def action_unfold_all(self) -> None:
        if self._outline is not None:
            self._outline.toggle_all()
            self.sync()

    def action_edit(self) -> None:
        from evaltui.tui.desktop import edit

        if (place := self.place_to_edit()) is not None:
            edit(self.app, *place)

    def action_open_text(self) -> None:
        from evaltui.tui.desktop import open_text

        if (value := self.value_at_cursor()) is not None:
            open_text(self.app, whole_text(value), ".txt" if isinstance(value, str) else ".json")

    def action_copy(self) -> None:
        from evaltui.tui.desktop import copy

        if (value := self.value_at_cursor()) is not None:
            text = whole_text(value)
            copy(self.app, text)
            self.app.say(f"Copied {plural(len(text), 'character')}.")

    async def action_append_case(self) -> None:
        from evaltui.tui.widgets.case_form import CaseForm

        item = self.view.item if self.select_at_cursor() else None
        suite, listing, app = self.view.shown, self.view.listing, self.app
        if suite is None or item is None or listing is None:
            app.say("Select an item that has run.", "warning")
            return

        def done(path: str, written: str) -> None:
            app.case_file = path
            app.say(written)

        listed = [shown for index in listing.matching() if (shown := suite.items[index])]
        folder = os.path.dirname(suite.plan.path)
        suggested = app.case_file or os.path.join(folder if os.path.isdir(folder) else "", "regressions.jsonl")
        await app.push_screen(CaseForm(suite, item, listed, suggested, done))
