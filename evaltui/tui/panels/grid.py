"""The grid of cases by variants."""

from __future__ import annotations

from evaltui.analysis.leaderboard import variant_of
from evaltui.core.text import one_line
from evaltui.presentation import marks
from evaltui.presentation.styled import Line, StyledText, styled
from evaltui.results.plan_records import ScorerInfo
from evaltui.results.records import ItemResult
from evaltui.results.suite_state import SuiteState
from evaltui.tui.variants_view import VariantsView, variant_label
from evaltui.tui.widgets.lines import cells, fit
from evaltui.tui.widgets.panel import Panel

_SCORE_WIDTH = 5  # so that 12 variants fit beside the cases in 80 columns


class GridPanel(Panel):
    """A grid with a row for each case and a column for each variant. Where names do not fit, ranks head it."""

    def __init__(self, variants: VariantsView) -> None:
        super().__init__("grid")
        self._variants = variants
        self._shown = range(0)
        self._case_width = self._cell_width = 0
        self._scorer: ScorerInfo | None = None
        self._selected = 0

    def wanted_width(self) -> int:
        suites = self._variants.suites
        longest = max((cells(one_line(variant_of(suite).name, 24)) for suite in suites), default=0)
        return min(max(max(longest + 2, _SCORE_WIDTH) * len(suites) + 24, 48), 84)

    def prepare(self, width: int) -> None:
        variants = self._variants
        suites, grid, column = variants.suites, variants.grid, variants.column
        self.count, self.cursor = len(variants.keys) if suites else 0, variants.row
        self._scorer, self._selected = variants.scorer, column
        names = [one_line(variant_of(suite).name, 24) for suite in suites]
        longest = max((cells(case_id[:30]) + (3 if trial else 0) for case_id, trial in variants.keys[:200]), default=0)
        named_width = max(_SCORE_WIDTH, *(cells(name) + 2 for name in names), 0)
        fits_names = named_width * len(names) + min(longest, 16) <= width
        self._cell_width = named_width if fits_names else _SCORE_WIDTH
        self._case_width = max(min(max(longest, 4), max(width - self._cell_width * len(names), 14)), 1)
        room = max((width - self._case_width) // self._cell_width, 1)
        first = max(min(self._shown.start, column, len(suites) - room), column - room + 1, 0)
        self._shown = range(first, min(first + room, len(suites)))
        header = fit([("case", "dim")], self._case_width)
        for number in self._shown:
            title = (names[number] if fits_names else f"#{number + 1}", "focus bold" if number == column else "dim")
            header += fit([title], self._cell_width, right=True)
        self.headers = [header] if suites else []
        self.heading = [("Cases", ""), (f" · {one_line(self._scorer.id, 30)}" if self._scorer else "", "dim")]
        self.corner = [(f"#{column + 1} ", "focus bold"), *variant_label(suites[column])] if suites else ()
        self.placeholder = [("The variants agree on every case." if grid and grid.keys else "", "dim")]
        self.caption = ()
        if grid is not None:
            counts = f"they disagree on {len(grid.disagreements):,} of {len(grid.keys):,}"
            self.caption = [
                (f"{counts}; only those are shown", "note") if variants.only_disagreements else (counts, "dim")
            ]

    def row(self, number: int, width: int) -> Line:
        variants = self._variants
        key = variants.keys[number]
        trial = f" {key[1] + 1}" if variants.suites[0].plan.repeat > 1 else ""
        line = [*fit([(one_line(key[0]), "")], self._case_width - len(trial)), (trial, "dim")]
        for column in self._shown:
            suite = variants.suites[column]
            cell = self._cell(suite, variants.item(suite, key))
            if number == self.cursor and column == self._selected:
                cell = styled(cell, "bold")
                cell.insert(0, ("›", "focus bold"))
            line += fit(cell, self._cell_width, right=True)
        return line

    def _cell(self, suite: SuiteState, item: ItemResult | None) -> list[StyledText]:
        """The chosen scorer's score, unless the item has an error or missed a gate."""
        if item is None:
            return [marks.WAITING]
        status, info = suite.status_of(item), self._scorer
        result = item.results.get(info.id) if info else None
        is_scored_gate = info and info.role == "gate" and result and result.score is not None
        if status in ("failed", "error") or info is None or is_scored_gate:
            return [marks.STATUS[status if status != "low" else "passed"]]
        if result is None or result.score is None:
            return [("–", "dim")]
        if info.pairwise:
            return [{1.0: ("win", "good"), 0.0: ("loss", "bad")}.get(result.score, ("tie", "dim"))]
        style = marks.miss_style(info) if info.misses(result) else "dim" if info.is_full_marks(result.score) else ""
        return [(f"{result.score:.2f}"[: _SCORE_WIDTH - 1].rstrip("."), style)]

    def select(self, number: int) -> None:
        self._variants.select_row(number)

    def action_sideways(self, by: int) -> None:
        self._variants.select_column(self._variants.column + by)
        self.host.sync()

    def clicked(self, x: int, number: int | None, *, twice: bool) -> None:
        if x >= self._case_width:
            self._variants.select_column(self._shown.start + (x - self._case_width) // self._cell_width)
        super().clicked(x, number, twice=twice)
