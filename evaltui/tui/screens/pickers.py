"""Screens that choose another run or suite, to open or to compare with."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import datetime
from typing import ClassVar

from textual.binding import BindingType

from evaltui.analysis.baselines import baseline_suite
from evaltui.core.text import one_line
from evaltui.presentation import formatting, marks
from evaltui.presentation.styled import Line, without_folders
from evaltui.reports.json_report import read_report
from evaltui.results.run_state import RunState
from evaltui.results.suite_state import SuiteState
from evaltui.store.history import PastRun
from evaltui.tui import keys
from evaltui.tui.background import BackgroundCache
from evaltui.tui.keys import Key
from evaltui.tui.screens.base import PanelScreen, hints_for
from evaltui.tui.view import View
from evaltui.tui.widgets.lines import TableColumn
from evaltui.tui.widgets.panel import ListPanel, Panel
from evaltui.tui.widgets.prompts import PathPrompt

CompareWith = Callable[[str, Callable[[SuiteState], SuiteState | None]], Awaitable[None]]


class _TablePanel(ListPanel):
    def __init__(self, id: str, heading: str) -> None:
        super().__init__(id)
        self.heading = [(one_line(heading), "")]
        self.columns: list[TableColumn] = []

    def prepare(self, width: int) -> None:
        self.set_table(self.columns, width)


class SuitePicker(PanelScreen):
    def __init__(self, view: View, compare_with: CompareWith) -> None:
        assert view.suite is not None
        self._state, self._compare_with = view.state, compare_with
        others = [suite for suite in view.suites if suite is not view.suite]
        own = set(view.suite.plan.case_ids)
        shared = {suite.name: len(own.intersection(suite.plan.case_ids)) for suite in others}
        others.sort(key=lambda suite: -shared[suite.name])
        self._names = [suite.name for suite in others]
        panel = _TablePanel("others", f"Compare {view.suite.name} with")
        panel.columns = [
            TableColumn(
                "  suite",
                [[marks.suite_mark(suite), (f" {one_line(suite.name)}", "")] for suite in others],
                shrink_to=20,
            ),
            TableColumn("cases in common", [[(f"{shared[suite.name]:,}", "")] for suite in others], right=True),
            TableColumn(
                "target", [[(one_line(suite.plan.target or ""), "dim")] for suite in others], drop=1, shrink_to=10
            ),
        ]
        super().__init__([panel], panel)

    def hints(self) -> Sequence[Key]:
        return hints_for("enter", enter="compare")

    def enter(self, panel: Panel) -> None:
        name = self._names[panel.cursor]
        self.app.pop_screen()
        self.app.call_next(self._compare_with, name, lambda suite: self._state.suite(name))


class HistoryScreen(PanelScreen):
    BINDINGS: ClassVar[list[BindingType]] = keys.bindings(keys.HISTORY)
    COMMANDS_OFFERED = keys.HISTORY

    def __init__(self, compare_with: CompareWith, open_run: Callable[[RunState, str], None]) -> None:
        self._compare_with, self._open_run = compare_with, open_run
        self._table = _TablePanel("runs", "History")
        self._runs: list[PastRun] = []
        super().__init__([self._table], self._table)
        self._cache = BackgroundCache(self.app.background)

    def hints(self) -> Sequence[Key]:
        return [*hints_for("enter"), *keys.HISTORY]

    def update(self) -> None:
        history, state = self.app.history, self.app.state
        inputs = state.info.id, state.running

        def read() -> list[PastRun]:
            if history is None:
                return []
            if (watch := self.app.watcher) is not None:
                with watch.lock:  # a run that has just ended is being written
                    pass
            return history.runs()

        runs = self._cache.get("runs", inputs, read, or_last=True)
        self._table.placeholder = [("Loading…" if runs is None else "No run is stored here yet.", "dim")]
        if runs is None or runs is self._runs:
            return
        chosen = self._runs[self._table.cursor].id if self._runs else None
        self._runs = runs
        self._table.cursor = next((number for number, run in enumerate(runs) if run.id == chosen), 0)
        self._table.columns = _columns(runs)

    def enter(self, panel: Panel) -> None:
        self.app.call_next(self._open)

    async def _load(self) -> RunState | None:
        history = self.app.history
        if history is None or not self._runs:
            return None
        run_id = self._runs[self._table.cursor].id
        if (state := await asyncio.to_thread(history.load, run_id)) is None:
            self.app.say(f"Run {run_id} is no longer in the history.", "warning")
        return state

    async def _open(self) -> None:
        if (state := await self._load()) is not None:
            self._open_run(state, f"run {state.info.id}")

    async def action_compare_run(self) -> None:
        if (state := await self._load()) is not None:
            await self._compare_with(f"run {state.info.id}", lambda suite: baseline_suite(state, suite))

    async def action_open_report(self) -> None:
        app = self.app

        async def open_report(path: str) -> None:
            state = await asyncio.to_thread(read_report, os.path.expanduser(path))
            if isinstance(app.screen, PathPrompt):
                app.pop_screen()
                self._open_run(state, os.path.basename(path))

        await app.push_screen(PathPrompt("Open the JSON report at", app.settings.json or "", open_report))


def _columns(runs: list[PastRun]) -> list[TableColumn]:
    def cells(texts: Iterable[str], style: str = "dim") -> list[Line]:
        return [[(one_line(text, 80), style)] for text in texts]

    outcomes = [run.outcome for run in runs]
    took = [formatting.duration(run.info.duration_ms) if run.outcome else "" for run in runs]
    why = [without_folders(one_line(outcome.trigger or "", 300)) if outcome else "" for outcome in outcomes]
    return [
        TableColumn("run", cells((str(run.id) for run in runs), ""), right=True),
        TableColumn("verdict", [_verdict(run) for run in runs]),
        TableColumn("started", cells((_local_time(run.info.started_at) for run in runs), "")),
        TableColumn("took", cells(took), drop=3, right=True),
        TableColumn(
            "items", cells(f"{outcome.items:,}" if outcome else "" for outcome in outcomes), drop=2, right=True
        ),
        TableColumn("commit", cells((run.info.commit or "")[:8] for run in runs), drop=4),
        TableColumn("why", cells(why, "note"), drop=1, shrink_to=24),
        TableColumn(
            "suites",
            cells(formatting.listing(outcome.suites) if outcome else "" for outcome in outcomes),
            drop=5,
            shrink_to=12,
        ),
    ]


def _verdict(run: PastRun) -> Line:
    outcome = run.outcome
    if outcome is None:
        return [("· unfinished", "dim")]
    if outcome.verdict != "failed" and not outcome.complete:
        return [("! incomplete", "error")]
    glyph, style = marks.STATUS.get("low" if outcome.verdict == "scored" else outcome.verdict or "", ("·", "dim"))
    return [(f"{glyph} {outcome.verdict or 'tracked only'}", style)]


def _local_time(stamp: str) -> str:
    return datetime.fromisoformat(stamp).astimezone().strftime("%b %d %H:%M:%S") if stamp else ""
