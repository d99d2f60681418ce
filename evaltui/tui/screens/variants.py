"""The screen that compares the variants of the selected suite."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from textual.binding import BindingType
from textual.geometry import Region

from evaltui.presentation.tree import FileLine, place_of
from evaltui.tui import keys
from evaltui.tui.keys import Key
from evaltui.tui.panels.answers import AnswersPanel
from evaltui.tui.panels.grid import GridPanel
from evaltui.tui.panels.leaderboard import ConclusionBar, LeaderboardPanel
from evaltui.tui.screens.base import hints_for
from evaltui.tui.screens.run import RunScreen
from evaltui.tui.variants_view import VariantsView
from evaltui.tui.widgets.canvas import Canvas
from evaltui.tui.widgets.panel import Panel

_MIN_GRID_ROWS = 8
_ANSWERS_WIDTH = 76  # that the answers need to stand beside the grid


class VariantsScreen(RunScreen):
    """Shows the leaderboard, the grid and a case's answers. Enter leads from each to the next, then to the trace."""

    BINDINGS: ClassVar[list[BindingType]] = keys.bindings((*keys.VARIANTS, *hints_for("variants")))
    COMMANDS_OFFERED = keys.VARIANTS + keys.RUN + keys.USE + keys.PANELS

    def __init__(self, variants: VariantsView, open_trace: Callable[[], None]) -> None:
        self.variants, self._open_trace = variants, open_trace
        self.board, self.grid, self.answers = LeaderboardPanel(variants), GridPanel(variants), AnswersPanel(variants)
        self.conclusion = ConclusionBar(variants, brief=False)
        panels = [self.board, self.grid, self.answers]
        super().__init__(variants.view, panels, self.board, [self.conclusion])

    def update(self) -> None:
        super().update()
        self.variants.update(with_grid=True)

    def arrange_body(self, area: Region) -> dict[Canvas, Region]:
        if self.zoomed and self.panel is self.board:  # the conclusion is whole, and the table scrolls
            top, bottom = area.split_horizontal(max(area.height - len(self.conclusion.lines(area.width)), 4))
            return {self.board: top, self.conclusion: bottom}
        if self.zoomed:
            return {self.panel: area}
        board_height = max(len(self.variants.suites), 1) + 3
        words_height = min(len(self.conclusion.lines(area.width)), max(area.height - board_height, 3))
        spare = area.height - board_height - words_height
        places: dict[Canvas, Region] = {}
        if self.panel is self.board or spare >= _MIN_GRID_ROWS * 2:
            places[self.board], area = area.split_horizontal(board_height + min(spare, 0))
            places[self.conclusion], area = area.split_horizontal(words_height)
            if spare < _MIN_GRID_ROWS - 2:
                return places
        if area.width >= self.grid.wanted_width() + _ANSWERS_WIDTH:
            places[self.grid], places[self.answers] = area.split_vertical(self.grid.wanted_width())
        elif self.panel is self.answers:
            places[self.answers] = area
        elif area.height >= _MIN_GRID_ROWS * 2 + 2:
            places[self.grid], places[self.answers] = area.split_horizontal(area.height // 2)
        else:
            places[self.grid] = area
        return places

    def hints(self) -> Sequence[Key]:
        if self.panel is self.answers:
            return hints_for(
                "enter", "sideways(1)", "case(1)", "copy", "open_text", enter="trace", **{"sideways(1)": "variant"}
            )
        if self.panel is self.grid:
            shown = "all cases" if self.variants.only_disagreements else "disagreements"
            return hints_for("enter", "disagreements", "grid_scorer", "zoom", enter="answers", disagreements=shown)
        return hints_for("enter", "disagreements", *(["rerun_suite"] if self.view.watch else []), "edit", enter="cases")

    def enter(self, panel: Panel) -> None:
        if panel is not self.answers:
            self.show(self.grid if panel is self.board else self.answers)
        elif self.select_at_cursor():
            self.app.pop_screen()
            self._open_trace()

    def select_at_cursor(self) -> bool:
        key = self.variants.key
        return key is not None and self.view.select_case(*key) and self.view.item is not None

    def place_to_edit(self) -> FileLine | None:
        suite = self.view.suite
        case = place_of(self.view.item) if self.panel is not self.board and self.select_at_cursor() else None
        return case or ((suite.plan.path, suite.plan.line) if suite else None)

    def value_at_cursor(self) -> Any:
        if self.panel is self.board:
            return "\n".join(text for text, _ in self.variants.conclusions)
        item = self.view.item if self.select_at_cursor() else None
        return item and (item.error or item.answer or item.output)

    def action_disagreements(self) -> None:
        self.variants.only_disagreements = not self.variants.only_disagreements
        self.grid.reveal_cursor()
        self.show(self.grid if self.panel is self.board else self.panel)

    def action_grid_scorer(self) -> None:
        self.variants.scorer_number += 1
        self.sync()

    def action_case(self, by: int) -> None:
        self.grid.go_to(self.variants.row + by)

    def action_variants(self) -> None:
        self.app.pop_screen()

    def action_back(self) -> None:
        if self.zoomed or self.panel is self.board:
            super().action_back()
        else:
            self.show(self.grid if self.panel is self.answers else self.board)
