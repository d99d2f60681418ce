"""Screens that choose another run or suite, to open or to compare with."""

import asyncio
import os
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import ClassVar

from textual.binding import BindingType

from evaltui.base.text import one_line
from evaltui.reports import wording
from evaltui.reports.json_report import read_report
from evaltui.results.run_state import RunState
from evaltui.store.history import PastRun
from evaltui.tui import keys, marks
from evaltui.tui.background import Answers
from evaltui.tui.board import Board
from evaltui.tui.canvas import ListPanel, Panel
from evaltui.tui.keys import Key
from evaltui.tui.lines import Column, Line, table, without_folders
from evaltui.tui.page import Page, hints_for
from evaltui.tui.prompts import PathPrompt


class _Table(ListPanel):
    def __init__(self, id: str, heading: str) -> None:
        super().__init__(id)
        self.heading = [(one_line(heading), "")]
        self.columns: list[Column] = []

    def prepare(self, width: int) -> None:
        header, rows = table(self.columns, width)
        self.headers = [header] if rows else []
        self.set_rows(rows)


class SuitePicker(Page):
    def __init__(self, board: Board) -> None:
        view = board.view
        assert view.suite is not None
        self._board = board
        others = [suite for suite in view.suites if suite is not view.suite]
        own = set(view.suite.plan.case_ids)
        shared = {suite.name: len(own.intersection(suite.plan.case_ids)) for suite in others}
        others.sort(key=lambda suite: -shared[suite.name])
        self._names = [suite.name for suite in others]
        panel = _Table("others", f"Compare {view.suite.name} with")
        panel.columns = [
            Column(
                "  suite", [[marks.suite_mark(each), (f" {one_line(each.name)}", "")] for each in others], shrink_to=20
            ),
            Column("cases in common", [[(f"{shared[each.name]:,}", "")] for each in others], right=True),
            Column("target", [[(one_line(each.plan.target or ""), "dim")] for each in others], drop=1, shrink_to=10),
        ]
        super().__init__([panel], panel)

    def hints(self) -> Sequence[Key]:
        return hints_for("enter", enter="compare")

    def enter(self, panel: Panel) -> None:
        name, board = self._names[panel.cursor], self._board
        self.app.pop_screen()
        self.app.call_next(board.compare_with, name, lambda suite: board.view.state.suite(name))


class HistoryPage(Page):
    BINDINGS: ClassVar[list[BindingType]] = keys.bindings(keys.HISTORY)
    COMMANDS_OFFERED = keys.HISTORY

    def __init__(self, board: Board) -> None:
        self._board = board
        self._table = _Table("runs", "History")
        self._runs: list[PastRun] = []
        self._answers = Answers(board.dashboard.background)
        super().__init__([self._table], self._table)

    def hints(self) -> Sequence[Key]:
        return [*hints_for("enter"), *keys.HISTORY]

    def update(self) -> None:
        history, state = self.dashboard.history, self.dashboard.state
        question = state.info.id, state.running

        def read() -> list[PastRun]:
            if history is None:
                return []
            if (watch := self.dashboard.watcher) is not None:
                with watch.lock:  # a run that has just ended is being written
                    pass
            return history.runs()

        runs = self._answers.get("runs", question, read, or_last=True)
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
        history = self.dashboard.history
        if history is None or not self._runs:
            return None
        run_id = self._runs[self._table.cursor].id
        if (state := await asyncio.to_thread(history.load, run_id)) is None:
            self.dashboard.say(f"Run {run_id} is no longer in the history.", "warning")
        return state

    async def _open(self) -> None:
        if (state := await self._load()) is not None:
            await self.app.push_screen(self.dashboard.board_for(state, f"run {state.info.id}"))

    async def action_compare_run(self) -> None:
        if (state := await self._load()) is not None:
            await self._board.compare_with(f"run {state.info.id}", lambda suite: state.suite(suite.name))

    async def action_open_report(self) -> None:
        app = self.dashboard

        async def open_report(path: str) -> None:
            state = await asyncio.to_thread(read_report, os.path.expanduser(path))
            if isinstance(app.screen, PathPrompt):
                app.pop_screen()
                app.push_screen(app.board_for(state, os.path.basename(path)))

        await app.push_screen(PathPrompt("Open the JSON report at", app.settings.json or "", open_report))


def _columns(runs: list[PastRun]) -> list[Column]:
    def cells(texts: Iterable[str], ink: str = "dim") -> list[Line]:
        return [[(one_line(text, 80), ink)] for text in texts]

    outcomes = [run.outcome for run in runs]
    took = [wording.duration(run.info.duration_ms) if run.outcome else "" for run in runs]
    why = [without_folders(one_line(each.trigger or "", 300)) if each else "" for each in outcomes]
    return [
        Column("run", cells((str(run.id) for run in runs), ""), right=True),
        Column("verdict", [_verdict(run) for run in runs]),
        Column("started", cells((_local_time(run.info.started_at) for run in runs), "")),
        Column("took", cells(took), drop=3, right=True),
        Column("items", cells(f"{each.items:,}" if each else "" for each in outcomes), drop=2, right=True),
        Column("commit", cells((run.info.commit or "")[:8] for run in runs), drop=4),
        Column("why", cells(why, "note"), drop=1, shrink_to=24),
        Column(
            "suites", cells(wording.listing(each.suites) if each else "" for each in outcomes), drop=5, shrink_to=12
        ),
    ]


def _verdict(run: PastRun) -> Line:
    outcome = run.outcome
    if outcome is None:
        return [("· unfinished", "dim")]
    if outcome.verdict != "failed" and not outcome.complete:
        return [("! incomplete", "error")]
    glyph, ink = marks.STATUS.get("low" if outcome.verdict == "scored" else outcome.verdict or "", ("·", "dim"))
    return [(f"{glyph} {outcome.verdict or 'tracked only'}", ink)]


def _local_time(stamp: str) -> str:
    return datetime.fromisoformat(stamp).astimezone().strftime("%b %d %H:%M:%S") if stamp else ""
