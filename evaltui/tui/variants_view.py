"""What the user is looking at among the variants of a suite."""

from __future__ import annotations

from evaltui.analysis.disagreements import CaseGrid, ItemKey, case_grid
from evaltui.analysis.leaderboard import groups, leaderboard, scorers_of, variant_of
from evaltui.core.text import one_line
from evaltui.presentation import leaderboard as board_text
from evaltui.presentation.styled import Cell, StyledText
from evaltui.results.plan_records import ScorerInfo
from evaltui.results.records import ItemResult
from evaltui.results.report_records import Leaderboard
from evaltui.results.suite_state import SuiteState
from evaltui.tui.view import View


class VariantsView:
    """The selected suite's group, and where the user is in it. The selected variant is the view's suite."""

    def __init__(self, view: View) -> None:
        self.view, self._cache = view, view.insights.cache
        self.members: list[SuiteState] = []
        self.suites: list[SuiteState] = []  # best first
        self.board: Leaderboard | None = None
        self.columns: list[board_text.Column] = []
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

        def rank() -> tuple[Leaderboard, list[SuiteState], list[board_text.Column], list[Cell]]:
            board = leaderboard(members)
            return (
                board,
                board_text.ranked(board, members),
                board_text.columns(board, members),
                board_text.conclusions(board, members),
            )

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


def variant_label(suite: SuiteState) -> list[StyledText]:
    """A variant's name, and its role if it is the control or the one to ship."""
    role = board_text.role_text(suite)
    return [(one_line(variant_of(suite).name, 60), ""), (f" {role}" if role else "", "note")]
