"""The main screen: the verdict, and the suites, scorers, items and trace of one run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from textual.binding import BindingType
from textual.geometry import Region

from evaltui.presentation.trace import failing_place, scorer_key
from evaltui.presentation.tree import FileLine, place_of
from evaltui.results.records import ItemResult
from evaltui.results.run_state import RunState
from evaltui.results.suite_state import SuiteState
from evaltui.tui import keys
from evaltui.tui.keys import Key
from evaltui.tui.listing import STATES, Query
from evaltui.tui.panels.detail import DetailPanel, Subject
from evaltui.tui.panels.items import ItemsPanel
from evaltui.tui.panels.leaderboard import ConclusionBar
from evaltui.tui.panels.scorers import ScorersPanel
from evaltui.tui.panels.suites import SuitesPanel, SuiteTabs
from evaltui.tui.screens.base import hints_for
from evaltui.tui.screens.run import NARROW, WIDE, RunScreen
from evaltui.tui.variants_view import VariantsView
from evaltui.tui.view import View
from evaltui.tui.widgets.canvas import Canvas
from evaltui.tui.widgets.panel import Panel

if TYPE_CHECKING:
    from evaltui.tui.widgets.prompts import FilterInput


class MainScreen(RunScreen):
    BINDINGS: ClassVar[list[BindingType]] = keys.bindings(keys.FIND + keys.COMPARE + keys.LABEL)
    COMMANDS_OFFERED = keys.RUN + keys.FIND + keys.COMPARE + keys.USE + keys.LABEL + keys.PANELS
    LAST_HINTS = tuple(hints_for("help", "quit"))

    def __init__(self, view: View) -> None:
        self.suites, self.scorers = SuitesPanel(view), ScorersPanel(view)
        self.items, self.trace = ItemsPanel(view), DetailPanel(view)
        self.tabs = SuiteTabs(view, self.sync)
        self.variants = VariantsView(view)
        self.conclusion = ConclusionBar(self.variants, brief=True)
        self._filter: FilterInput | None = None
        panels = [self.suites, self.scorers, self.items, self.trace]
        super().__init__(view, panels, self.items, [self.tabs, self.conclusion])

    def update(self) -> None:
        super().update()
        self.variants.update(with_grid=False)
        if self.panel is not self.trace:
            subjects: dict[Panel, Subject] = {self.suites: "suite", self.scorers: "scorer"}
            self.trace.subject = subjects.get(self.panel, "item")
        if self.view.listing is not None and self.view.listing.behind:
            self.app.sync_soon(0.01)

    def arrange_body(self, area: Region) -> dict[Canvas, Region]:
        view = self.view
        if view.suite is None:
            return {self.panel: Region(*area.offset, 0, 0), self.trace: area}
        if self.zoomed:
            return {self.panel: area}
        places: dict[Canvas, Region] = {}
        if self.variants.members:
            places[self.conclusion], area = area.split_horizontal(1)
        suites_width, suites_height = self.suites.wanted_size()
        narrow = area.width < NARROW
        sidebar = not narrow or self.panel is self.suites
        if narrow and len(view.suites) > 1:
            places[self.tabs], area = area.split_horizontal(1)
        if narrow and self.panel is self.trace:
            return {**places, self.trace: area}
        if area.width >= WIDE:
            area, places[self.trace] = area.split_vertical(area.width * 68 // 100)
        wanted = max(suites_height if sidebar else 0, len(view.scorers) + len(view.metrics) + 3)
        top, bottom = area.split_horizontal(max(min(wanted, area.height * 2 // 5), 4))
        if sidebar:
            places[self.suites], top = top.split_vertical(suites_width)
        places[self.scorers] = top
        if self.trace not in places:
            bottom, places[self.trace] = bottom.split_vertical(bottom.width * (60 if narrow else 50) // 100)
        return {**places, self.items: bottom}

    def hints(self) -> Sequence[Key]:
        view, watch = self.view, self.view.watch
        if view.suite is None:
            return hints_for("history")
        running = ["cancel" if view.state.running else "rerun_suite", "pause"] if watch else []
        back = ["back"] if self.zoomed or view.query != Query() or len(self.app.screen_stack) > 1 else []
        if self.panel is self.trace:
            return hints_for("enter", "back", "unfold_all", "copy", "edit", "open_text", "zoom", enter="fold")
        if self.panel is self.items:
            others = ["diff", "failure(1)", "filter", "cycle_state", "sort", "edit", "history", "label", "panel(1)"]
            pause = "resume" if watch and watch.paused else "pause"
            return hints_for(*back, "enter", *running, *others, enter="trace", pause=pause)
        enter = "worst items" if self.panel is self.scorers else "items"
        return hints_for(
            "enter", *running, "edit", "label", "calibration", "diff", "compare", "history", "panel(1)", enter=enter
        )

    def enter(self, panel: Panel) -> None:
        view = self.view
        if panel is self.scorers and view.metric is not None:
            view.set_query(view.query._replace(state="failing" if view.metric.bounds else "all"), from_the_top=True)
            self.items.reveal_cursor()
        elif panel is self.scorers and view.scorer is not None:
            view.select_scorer(self.scorers.cursor)
            view.set_query(view.query._replace(sort_by=view.scorer.id, best_first=False), from_the_top=True)
            self.items.reveal_cursor()
        if panel is self.items and view.picked_scorer is not None:
            self.trace.open_at((scorer_key(view.picked_scorer.id),))
        self.show(self.trace if panel is self.items else self.items)

    def place_to_edit(self) -> FileLine | None:
        view, suite, subject = self.view, self.view.suite, self.trace.subject
        if suite is None:
            return None
        row = self.trace.current if self.panel is self.trace else None
        return (
            (row.place if row else None)
            or (place_of(view.metric or view.scorer) if subject == "scorer" else None)
            or place_of(suite.ending.error_detail if suite.ending else None)
            or (failing_place(view.item) or place_of(view.item) if subject == "item" and view.item else None)
            or (suite.plan.path, suite.plan.line)
        )

    def value_at_cursor(self) -> Any:
        view = self.view
        if self.panel is self.trace:
            return super().value_at_cursor()
        if self.panel is self.items and view.item is not None:
            return view.item
        if self.panel is self.scorers and (picked := view.metric or view.scorer) is not None:
            return picked.id
        return view.suite and (view.suite.error or "\n".join(view.suite.reasons()) or view.suite.name)

    def action_back(self) -> None:
        view = self.view
        if self._filter is not None:
            self._set_text("")
            self.show(self.items)
        elif self.zoomed:
            self.action_zoom()
        elif self.panel is not self.items:
            self.show(self.items)
        elif view.query != Query():
            self._ask(Query())
        else:
            super().action_back()

    def show(self, panel: Panel) -> None:
        super().show(panel)
        if self._filter is not None:
            self._filter.remove()
            self._filter = None

    def _ask(self, query: Query) -> None:
        self.view.set_query(query)
        self.items.reveal_cursor()
        self.sync()

    def _set_text(self, text: str) -> None:
        if self._filter is not None:
            self._ask(self.view.query._replace(text=text))

    async def action_filter(self) -> None:
        from evaltui.tui.widgets.prompts import FilterInput

        self.show(self.items)
        self._filter = FilterInput(self.view.query.text, self._set_text, lambda: self.show(self.items))
        await self.mount(self._filter)
        self.set_focus(self._filter)

    def action_cycle_state(self) -> None:
        view = self.view
        states = [state for state in STATES if state != "unstable" or (view.shown and view.shown.plan.repeat > 1)]
        at = states.index(view.query.state) if view.query.state in states else -1
        self._ask(view.query._replace(state=states[(at + 1) % len(states)]))

    def action_sort(self) -> None:
        self.items.sort()
        self.sync()

    def action_failure(self, by: int) -> None:
        if not self.view.jump_to_failure(by):
            self.app.say("No listed item is failing.")
        self.items.reveal_cursor()
        self.suites.reveal_cursor()
        self.trace.subject = "item"
        self.show(self.trace if self.panel is self.trace else self.items)

    async def compare_with(self, label: str, find: Callable[[SuiteState], SuiteState | None]) -> None:
        """Open the diff screen. `find` gives the suite to compare with, and is asked again after each rerun."""
        from evaltui.tui.screens.diff import DiffScreen

        if self.view.suite is not None:
            await self.app.push_screen(DiffScreen(self.view, label, find))

    def open_run(self, state: RunState, title: str) -> None:
        self.app.push_screen(MainScreen(self.app.view_of(state, title)))

    async def action_diff(self) -> None:
        await self.compare_with("the last run", self.view.insights.previous)

    async def action_baseline(self) -> None:
        from evaltui.analysis.baselines import baseline_suite

        if (baseline := self.app.baseline) is None:
            self.app.say("There is no baseline. Start evaltui with --baseline FILE.", "warning")
        else:
            await self.compare_with("the baseline", lambda suite: baseline_suite(baseline, suite))

    async def action_compare(self) -> None:
        from evaltui.tui.screens.pickers import SuitePicker

        if len(self.view.suites) < 2:
            self.app.say("There is no other suite to compare with.", "warning")
        else:
            await self.app.push_screen(SuitePicker(self.view, self.compare_with))

    async def action_label(self, item: ItemResult | None = None) -> None:
        from evaltui.tui.screens.labelling import LabellingScreen, begin_labelling

        if labelling := begin_labelling(self.app, self.view, item):
            await self.app.push_screen(LabellingScreen(labelling))

    async def action_label_item(self) -> None:
        if self.view.item is not None:
            await self.action_label(self.view.item)

    def action_label_in_place(self, acceptable: bool) -> None:
        from evaltui.tui.screens.labelling import label_in_place

        label_in_place(self.app, self.view, acceptable)

    async def action_calibration(self) -> None:
        from evaltui.tui.screens.calibration import CalibrationScreen

        if self.view.scorers:
            await self.app.push_screen(CalibrationScreen(self.view))

    async def action_variants(self) -> None:
        from evaltui.tui.screens.variants import VariantsScreen

        view = self.view
        if not self.variants.members and (first := next((suite for suite in view.suites if suite.plan.variant), None)):
            view.select_suite(first.name)
        elif not self.variants.members:
            self.app.say("No suite has variants. Give one variants={…} to compare models or prompts.", "warning")
            return
        await self.app.push_screen(VariantsScreen(self.variants, lambda: self.enter(self.items)))

    async def action_history(self) -> None:
        from evaltui.tui.screens.pickers import HistoryScreen

        await self.app.push_screen(HistoryScreen(self.compare_with, self.open_run))
