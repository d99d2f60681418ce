"""Which of a suite's items are listed, and in what order. The list is built a few milliseconds at a time."""

import math
from bisect import bisect_left, insort
from operator import itemgetter
from time import perf_counter
from typing import Literal, NamedTuple

from evaltui.analysis.item_changes import ItemFinder, differs, lower_is_better
from evaltui.results.records import ItemResult
from evaltui.results.suite_state import SuiteState
from evaltui.results.totals import Totals
from evaltui.tui.item_filter import ItemFilter

State = Literal["all", "failing", "errored", "changed", "unstable"]
STATES: tuple[State, ...] = ("all", "failing", "errored", "changed", "unstable")

_SLICE_SECONDS = 0.008
_BATCH = 100
_PLACED_ONE_BY_ONE = 200  # in a first pass; sorting the others at its end is far quicker
_UNSCORED = 1e300  # after every score, and before the unfinished


class Query(NamedTuple):
    text: str = ""
    state: State = "all"
    sort_by: str | None = None
    best_first: bool = False

    @property
    def narrows(self) -> bool:
        return bool(self.text.removeprefix("!").strip()) or self.state != "all"


class Listing:
    def __init__(
        self, suite: SuiteState, query: Query, before: ItemFinder | None, unstable: frozenset[str], kept: int | None
    ) -> None:
        """List the items that match `query`. Item `kept` is listed whether or not, so a rerun keeps the selection."""
        self._suite, self._query, self._before, self._unstable, self._kept = suite, query, before, unstable, kept
        self._filter = ItemFilter(query.text)
        self.totals = Totals(suite.plan) if self._filter else None  # of the finished items that match
        self._counted = bytearray(len(suite.items))  # by index; a set this large would slow the garbage collector
        tally = suite.tallies.get(query.sort_by or "")
        self._sign = 0  # rows go by score times this, so 0 leaves them unsorted
        if tally is not None:
            self._sign = -1 if lower_is_better(tally.info) != query.best_first else 1
        self._plain = not (query.narrows or self._sign)
        self._rows: list[tuple[float, int]] = []
        self._ranks: dict[int, float] = {}
        self._unplaced: list[tuple[float, int]] = []
        self._kept_matches = True
        self._seen = len(suite.arrivals)
        self._scanned = 0
        if kept is not None and not self._plain:
            self._examine([kept])

    def __len__(self) -> int:
        return len(self._suite.items) if self._plain else len(self._rows)

    def __getitem__(self, row: int) -> int:
        return row if self._plain else self._rows[row][1]

    @property
    def matches(self) -> int:
        return len(self) - (not self._kept_matches)

    @property
    def behind(self) -> bool:
        return not self._plain and (self._scanned < len(self._suite.items) or self._seen < len(self._suite.arrivals))

    def matching(self) -> list[int]:
        """The indexes of all items that match the query, even those that the list has not caught up with."""
        while self.behind:
            self.catch_up()
        return [self[row] for row in range(len(self)) if self._kept_matches or self[row] != self._kept]

    @property
    def scanning(self) -> bool:
        """Whether the first pass over the items is still under way."""
        return not self._plain and self._scanned < len(self._suite.items)

    def row_of(self, index: int) -> int | None:
        if self._plain:
            return index
        return bisect_left(self._rows, (self._ranks[index], index)) if index in self._ranks else None

    def catch_up(self) -> None:
        deadline, suite = perf_counter() + _SLICE_SECONDS, self._suite
        while self.behind and perf_counter() < deadline:
            if self._scanned < len(suite.items):
                batch = list(range(self._scanned, len(suite.items))[:_BATCH])
                self._scanned += len(batch)
            else:
                batch = suite.arrivals[self._seen : self._seen + _BATCH]
                self._seen += len(batch)
            self._examine(batch)
            if self._unplaced and self._scanned == len(suite.items):
                self._place_the_rest()

    def _place_the_rest(self) -> None:
        self._unplaced.sort(key=itemgetter(0))
        self._ranks.update({index: rank for rank, index in self._unplaced})
        self._rows += self._unplaced
        self._rows.sort()  # two sorted runs, which are only merged
        self._unplaced = []

    def _examine(self, indexes: list[int]) -> None:
        rows, ranks, items = self._rows, self._ranks, self._suite.items
        defers = self._sign and len(rows) > _PLACED_ONE_BY_ONE and self._scanned < len(items)
        found = []
        for index in indexes:
            item = items[index]
            if index in ranks:
                del rows[bisect_left(rows, (ranks.pop(index), index))]
            matches = self._in_state(item) and (
                not self._filter or self._filter.matches(self._suite.case_id(index), item)
            )
            if matches and item is not None and self.totals is not None and not self._counted[index]:
                self._counted[index] = True
                found.append(item)
            if index == self._kept:
                self._kept_matches = matches
            elif not matches:
                continue
            rank = self._rank(item)
            if defers and index != self._kept:
                self._unplaced.append((rank, index))
            else:
                ranks[index] = rank
                insort(rows, (rank, index))
        if self.totals is not None:
            self.totals.add_all(found)

    def _rank(self, item: ItemResult | None) -> float:
        if not self._sign:
            return 0.0
        if item is None:
            return math.inf
        result = item.results.get(self._query.sort_by or "")
        return _UNSCORED if result is None or result.score is None else result.score * self._sign

    def _in_state(self, item: ItemResult | None) -> bool:
        state = self._query.state
        if state == "all" or item is None:
            return state == "all"
        if state == "failing":
            return self._suite.status_of(item) != "passed"
        if state == "errored":
            return item.has_error or self._suite.status_of(item) == "error"
        if state == "changed":
            return self._before is not None and differs(self._before.counterpart(item), item)
        return item.id in self._unstable
