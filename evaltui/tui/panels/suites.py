"""The list of suites, and the tabs that replace it in a narrow terminal."""

from collections.abc import Callable

from textual import events

from evaltui.core.text import one_line
from evaltui.presentation import marks, metrics
from evaltui.presentation.leaderboard import short_name
from evaltui.presentation.styled import Line, StyledText, styled
from evaltui.results.suite_state import SuiteState
from evaltui.tui.view import View
from evaltui.tui.widgets.canvas import Canvas
from evaltui.tui.widgets.lines import cells, fit, width_of
from evaltui.tui.widgets.panel import ListPanel


class SuitesPanel(ListPanel):
    def __init__(self, view: View) -> None:
        super().__init__("suites")
        self.view = view
        self.heading = [("Suites", "")]

    def _unloaded(self) -> list[str]:
        known = {suite.plan.path for suite in self.view.suites}
        paths = [path for path in self.view.state.pending if path not in known]
        return [one_line(path.rpartition("/")[2].removesuffix("_suite.py"), 40) for path in paths]

    def _size_width(self) -> int:
        return max((max(len(f"{len(suite.items):,}"), 3 * suite.running) for suite in self.view.suites), default=0)

    def wanted_size(self) -> tuple[int, int]:
        names = [one_line(short_name(suite), 40) for suite in self.view.suites] + self._unloaded()
        score = max((len(metrics.main_score(suite)) for suite in self.view.suites), default=0)
        figures = max(score, 4) + max(self._size_width(), 3)  # as wide before the first score as after it
        return min(max(max(map(cells, names), default=0) + figures + 8, 22), 42), len(names) + 2

    def prepare(self, width: int) -> None:
        view = self.view
        size_width = self._size_width()
        waiting: list[Line] = [[marks.WAITING, (f" {name}", "dim")] for name in self._unloaded()]
        self.set_rows([*(self._suite_row(suite, width, size_width) for suite in view.suites), *waiting])
        self.cursor = view.suites.index(view.suite) if view.suite else -1

    def _suite_row(self, suite: SuiteState, width: int, size_width: int) -> Line:
        total = len(suite.items)
        size = ""
        if total:
            size = f"{len(suite.arrivals) * 100 // total}%" if suite.running else f"{total:,}"
        name = [marks.suite_mark(suite), (" ", ""), (one_line(short_name(suite)), "dim" if suite.stale else "")]
        score = metrics.main_score(suite)
        figures = [(f" {score}" if score else "", "dim" if suite.stale else "bold"), (f" {size:>{size_width}}", "dim")]
        return [*fit(name, width - width_of(figures)), *figures]

    def select(self, number: int) -> None:
        if suites := self.view.suites:
            self.view.select_suite(suites[min(number, len(suites) - 1)].name)


class SuiteTabs(Canvas):
    def __init__(self, view: View, redraw: Callable[[], None]) -> None:
        super().__init__("tabs")
        self.view, self._redraw = view, redraw
        self._ends: list[tuple[int, str]] = []

    def paint(self, width: int, height: int) -> list[Line]:
        suites = self.view.suites
        tabs = [
            [
                (" ", ""),
                marks.suite_mark(suite),
                (f" {one_line(short_name(suite), 36 if suite.plan.variant else 24)} ", ""),
            ]
            for suite in suites
        ]
        at = suites.index(self.view.suite) if self.view.suite else 0
        first = 0
        while first < at and sum(map(width_of, tabs[first : at + 2])) > width - 2:
            first += 1
        line: list[StyledText] = [("‹" if first else " ", "dim")]
        self._ends = []
        for number in range(first, len(tabs)):
            line += styled(tabs[number], "cursor bold") if number == at else tabs[number]
            self._ends.append((width_of(line), suites[number].name))
        return [fit(line, width)]

    def on_click(self, event: events.Click) -> None:
        if name := next((name for end, name in self._ends if event.x < end), None):
            self.view.select_suite(name)
            self._redraw()
