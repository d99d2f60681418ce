"""The panels that compare the variants of a suite: the leaderboard, the grid of cases, and answers side by side."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice, zip_longest

from evaltui.analysis.disagreements import CaseGrid, ItemKey, case_grid
from evaltui.analysis.leaderboard import groups, leaderboard, scorers_of, variant_of
from evaltui.core.text import one_line
from evaltui.core.values import to_text
from evaltui.presentation import formatting, marks
from evaltui.presentation import leaderboard as words
from evaltui.presentation.styled import Cell, Line, StyledText, join, styled
from evaltui.results.records import ItemResult, Leaderboard, ScorerInfo
from evaltui.results.suite_state import SuiteState
from evaltui.tui.view import View
from evaltui.tui.widgets.canvas import Canvas
from evaltui.tui.widgets.lines import TableColumn, cells, clip, fit, table, wrap
from evaltui.tui.widgets.panel import ListPanel, Panel

_SCORE_WIDTH = 5  # so that 12 variants fit beside the cases in 80 columns
_ANSWER_WIDTH = 34
_MAX_ANSWER_ROWS = 400


class VariantsView:
    """The selected suite's group, and where the user is in it. The selected variant is the view's suite."""

    def __init__(self, view: View) -> None:
        self.view, self._cache = view, view.insights.cache
        self.members: list[SuiteState] = []
        self.suites: list[SuiteState] = []  # best first
        self.board: Leaderboard | None = None
        self.columns: list[words.Column] = []
        self.conclusions: list[Cell] = []
        self.grid: CaseGrid | None = None
        self.row = 0  # in `keys`
        self.only_disagreements = False
        self.scorer_number = 0
        self._key: ItemKey | None = None
        self._group: str | None = None

    def update(self, *, with_grid: bool) -> None:
        suite = self.view.suite
        if suite is None or suite.started:  # a variant that does not load stays with its group
            self._group = suite.plan.variant.group if suite and suite.plan.variant else None
        members = self.members = groups(self.view.suites).get(self._group or "", [])
        if not with_grid and any(member.running for member in members):  # one line is not worth slowing the run for
            self.conclusions = [("still running", "dim")]
            return
        version = [(member, len(member.arrivals), member.running, member.stale) for member in members]

        def rank() -> tuple[Leaderboard, list[SuiteState], list[words.Column], list[Cell]]:
            board = leaderboard(members)
            return board, words.ranked(board, members), words.columns(board, members), words.conclusions(board, members)

        found = self._cache.get(("board", self._group), version, rank, or_last=True) if members else None
        self.board, self.suites, self.columns, self.conclusions = found or (None, [], [], [])
        if with_grid:
            self.grid = None
            if members:
                self.grid = self._cache.get(("grid", self._group), version, lambda: case_grid(members), or_last=True)
            self._find_row()

    def _find_row(self) -> None:
        keys = self.keys
        if self._key is not None and self._key not in keys[self.row : self.row + 1] and self._key in keys:
            self.row = keys.index(self._key)
        self.row = max(min(self.row, len(keys) - 1), 0)

    @property
    def keys(self) -> list[ItemKey]:
        if self.grid is None:
            return []
        return self.grid.disagreements if self.only_disagreements else self.grid.keys

    @property
    def key(self) -> ItemKey | None:
        return self.keys[self.row] if self.row < len(self.keys) else None

    @property
    def column(self) -> int:
        name = self.view.suite.name if self.view.suite else None
        return next((number for number, suite in enumerate(self.suites) if suite.name == name), 0)

    @property
    def scorer(self) -> ScorerInfo | None:
        infos = scorers_of(self.members)
        return infos[self.scorer_number % len(infos)] if infos else None

    def item(self, suite: SuiteState, key: ItemKey | None) -> ItemResult | None:
        return self.grid.item(suite, key) if self.grid and key else None

    def select_row(self, number: int) -> None:
        if self.keys:
            self.row = min(max(number, 0), len(self.keys) - 1)
            self._key = self.keys[self.row]

    def select_column(self, number: int) -> None:
        if self.suites:
            self.view.select_suite(self.suites[min(max(number, 0), len(self.suites) - 1)].name)


def _name(suite: SuiteState) -> list[StyledText]:
    role = words.role_text(suite)
    return [(one_line(variant_of(suite).name, 60), ""), (f" {role}" if role else "", "note")]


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
        self.caption = [(words.LEGEND, "dim")]
        self.corner = [(words.facts(variants.members)[0], "dim")] if variants.members else ()
        if self._laid_out != (state := (variants.columns, suites, width)) or variants.view.state.running:
            self._laid_out = state
            ranks = [[(f"{number:>2} ", "dim"), marks.suite_mark(suite)] for number, suite in enumerate(suites, 1)]
            columns = [TableColumn("", ranks), TableColumn("variant", [_name(suite) for suite in suites], shrink_to=28)]
            for column in variants.columns:
                shrink_to = max(12, *(cells(text) for text, _ in column.cells)) if column.is_users_text else None
                columns.append(TableColumn(column.title, [[cell] for cell in column.cells], column.drop, shrink_to))
            header, rows = table(columns, width) if suites else ((), [])
            self.headers = [header] if rows else []
            self.set_rows(rows)
        self.cursor = variants.column

    def select(self, number: int) -> None:
        self._variants.select_column(number)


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
        self.corner = [(f"#{column + 1} ", "focus bold"), *_name(suites[column])] if suites else ()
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
        if (
            status in ("failed", "error")
            or info is None
            or (info.role == "gate" and result and result.score is not None)
        ):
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


class AnswersPanel(ListPanel):
    """One case's answers in columns. The control stays on the left, and the others scroll past it."""

    def __init__(self, variants: VariantsView) -> None:
        super().__init__("answers")
        self._variants = variants
        self._laid_out: object = None
        self.rows = []

    @property
    def shows_cursor(self) -> bool:
        return False

    def prepare(self, width: int) -> None:
        variants, key = self._variants, self._variants.key
        shown = self._in_sight(max((width + 3) // (_ANSWER_WIDTH + 3), 2)) if key else []
        items = [variants.item(suite, key) for suite in shown]
        state = (key, width, variants.column, shown, [id(item) for item in items])
        if state == self._laid_out:
            return
        self._laid_out, self.cursor, self.top = state, -1, 0
        name = formatting.trial_name(shown[0], *key) if shown and key else ""
        self.heading = [("Answers", ""), (f" · {name}" if name else "", "dim")]
        self.caption = [(f"{len(shown)} of {len(variants.suites)} variants; ← → for others", "dim")]
        if len(shown) in (0, len(variants.suites)):
            self.caption = ()
        column_width = (width + 3) // max(len(shown), 1) - 3
        selected = variants.suites[variants.column] if shown else None

        def across(parts: list[Line] | tuple[Line, ...]) -> Line:
            line = [piece for part in parts for piece in ((" │ ", "faint"), *fit(part, column_width))]
            return line[1:]

        self.headers = []
        if known := next(filter(None, items), None):
            for label, value in (("input", known.input), ("truth", known.ground_truth)):
                if value is not None:
                    self.headers += islice(
                        wrap([(f"{label} ", "dim"), (one_line(to_text(value), width * 2 - 30), "")], width), 2
                    )
        titles: list[Line] = [
            styled(
                [(f"#{variants.suites.index(suite) + 1} ", "dim"), *_name(suite)],
                "focus bold" if suite is selected else "bold",
            )
            for suite in shown
        ]
        self.headers += [across(titles)] if shown else []
        sides = [_answer_rows(suite, item, column_width) for suite, item in zip(shown, items, strict=True)]
        self.set_rows([across(parts) for parts in islice(zip_longest(*sides, fillvalue=()), _MAX_ANSWER_ROWS * 2)])

    def _in_sight(self, count: int) -> list[SuiteState]:
        suites = self._variants.suites
        control = [suite for suite in suites if variant_of(suite).is_control]
        others = [suite for suite in suites if suite not in control]
        room = count - len(control)
        position = min(sum(suite not in control for suite in suites[: self._variants.column]), len(others) - 1)
        first = max(min(position // room * room, len(others) - room), 0)
        return control + others[first : first + room]

    def go_to(self, number: int) -> None:
        self.scroll_rows(number)

    def action_step(self, by: int) -> None:
        self.scroll_rows(self.top + by)

    def action_page(self, by: int) -> None:
        self.scroll_rows(self.top + by * self._room)

    def action_sideways(self, by: int) -> None:
        self._variants.select_column(self._variants.column + by)
        self.host.sync()


def _answer_rows(suite: SuiteState, item: ItemResult | None, width: int) -> Iterator[Line]:
    """An item's answer, then its time, cost and tools, then each score with its reason."""
    if item is None:
        yield [("It has not finished." if suite.running else "It did not run.", "dim")]
        return
    text = (item.error, "error") if item.error is not None else (item.answer or to_text(item.output), "")
    rows = wrap([(text[0][: _MAX_ANSWER_ROWS * width], text[1])], width)
    yield from islice(rows, _MAX_ANSWER_ROWS)
    if next(rows, None) is not None or len(text[0]) > _MAX_ANSWER_ROWS * width:
        yield [("… press o for the rest", "note")]
    yield ()
    tools = ", ".join(span.name for span in item.spans if span.kind == "tool")
    cost = formatting.dollars_text(item.cost) if item.cost else ""
    if item.error is None:
        yield from wrap(
            [(formatting.joined([formatting.duration(item.duration_ms), cost, one_line(tools, 300)]), "dim")], width
        )
    for key, result in item.results.items():
        info = suite.tallies[key].info
        score = f" {formatting.result_text(result, info)} "
        yield clip([marks.result_mark(info, result), (score, "bold"), (one_line(key), "")], width)
        if why := result.error or result.reason or (result.not_scorable and result.not_scorable.reason):
            yield from ([("  ", ""), *row] for row in wrap([(one_line(why, 400), "dim")], width - 2))
