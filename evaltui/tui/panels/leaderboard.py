"""The leaderboard of a suite's variants, and its conclusion in words."""

from __future__ import annotations

from evaltui.core.text import one_line
from evaltui.presentation import leaderboard as board_text
from evaltui.presentation import marks
from evaltui.presentation.styled import Line, join
from evaltui.tui.variants_view import VariantsView, variant_label
from evaltui.tui.widgets.canvas import Canvas
from evaltui.tui.widgets.lines import TableColumn, cells, clip, wrap
from evaltui.tui.widgets.panel import ListPanel


class ConclusionBar(Canvas):
    """Says in words how the variants compare. On the main screen, it also names the key that opens them."""

    def __init__(self, variants: VariantsView, *, brief: bool) -> None:
        super().__init__("conclusion")
        self._variants, self._brief = variants, brief

    def lines(self, width: int) -> list[Line]:
        found = self._variants.conclusions
        if self._brief:
            key: Line = [(" V", "focus bold"), (" variants  ", "dim")]
            return (
                [clip([*key, *join(([text] for text in found), (" ", ""))], width - 1)]
                if self._variants.members
                else []
            )
        return [[(" ", ""), *row] for text in found for row in wrap([text], width - 2)]

    def paint(self, width: int, height: int) -> list[Line]:
        lines = self.lines(width)
        return lines if len(lines) <= height else [*lines[: max(height - 1, 0)], [(" … press + for the rest", "dim")]]


class LeaderboardPanel(ListPanel):
    def __init__(self, variants: VariantsView) -> None:
        super().__init__("leaderboard")
        self._variants = variants
        self._laid_out: object = None

    def prepare(self, width: int) -> None:
        variants = self._variants
        board, suites = variants.board, variants.suites
        self.heading = [("Leaderboard", ""), (f" · {one_line(board.group)}" if board else "", "dim")]
        self.placeholder = [("Ranking…" if variants.members else "This suite has no variants that loaded.", "dim")]
        self.caption = [(board_text.LEGEND, "dim")]
        self.corner = [(board_text.facts(variants.members)[0], "dim")] if variants.members else ()
        if self._laid_out != (state := (variants.columns, suites, width)) or variants.view.state.running:
            self._laid_out = state
            ranks = [[(f"{number:>2} ", "dim"), marks.suite_mark(suite)] for number, suite in enumerate(suites, 1)]
            columns = [
                TableColumn("", ranks),
                TableColumn("variant", [variant_label(suite) for suite in suites], shrink_to=28),
            ]
            for column in variants.columns:
                shrink_to = max(12, *(cells(text) for text, _ in column.cells)) if column.is_users_text else None
                columns.append(TableColumn(column.title, [[cell] for cell in column.cells], column.drop, shrink_to))
            self.set_table(columns if suites else (), width)
        self.cursor = variants.column

    def select(self, number: int) -> None:
        self._variants.select_column(number)
