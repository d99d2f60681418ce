"""What the user is looking at. The selection is kept by name, so that streaming and reruns never move it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from evaltui.analysis.item_changes import ItemFinder
from evaltui.results.events import ItemProgress
from evaltui.results.plan_records import MetricInfo, ScorerInfo
from evaltui.results.records import ItemResult
from evaltui.results.run_state import RunState
from evaltui.results.suite_state import SuiteState
from evaltui.results.totals import Totals
from evaltui.tui.insights import NO_NOISE, Insights
from evaltui.tui.listing import Listing, Query

if TYPE_CHECKING:
    from evaltui.watch.watch import Watch


@dataclass
class _SuiteCursor:
    """Where the user is in one suite."""

    case: tuple[str, int, int] | None = None  # its id, its trial, and the position that it last had
    scorer_id: str | None = None
    metric_id: str | None = None  # while the cursor of the scorers' table is on a metric
    query: Query = field(default_factory=Query)


class View:
    """The selected suite, item and scorer. `update` reads the run's state; attributes are consistent until then."""

    def __init__(self, state: RunState, insights: Insights, watch: Watch | None = None, title: str = "") -> None:
        self.state, self.insights, self.watch, self.title = state, insights, watch, title
        self.suites: list[SuiteState] = []
        self.suite: SuiteState | None = None
        self.shown: SuiteState | None = None  # the suite, or its last good run if it did not start
        self.before: ItemFinder | None = None  # the run before the one shown
        self.noise = NO_NOISE
        self.listing: Listing | None = None
        self.index: int | None = None  # of the selected item
        self._name: str | None = None
        self._places: dict[str, _SuiteCursor] = {}
        self._finder: ItemFinder | None = None
        self._listed: tuple[object, ...] = ()
        self._query_is_new = False

    @property
    def _cursor(self) -> _SuiteCursor:
        return self._places.setdefault(self.suite.name if self.suite else "", _SuiteCursor())

    @property
    def query(self) -> Query:
        return self._cursor.query

    @property
    def stale(self) -> bool:
        return self.suite is not None and (self.suite.stale or self.shown is not self.suite)

    @property
    def scorers(self) -> tuple[ScorerInfo, ...]:
        return self.shown.plan.scorers if self.shown else ()

    @property
    def scorer(self) -> ScorerInfo | None:
        """The scorer that the user picked, or else the first."""
        return self.picked_scorer or next(iter(self.scorers), None)

    @property
    def picked_scorer(self) -> ScorerInfo | None:
        tally = self.shown.tallies.get(self._cursor.scorer_id or "") if self.shown else None
        return tally.info if tally else None

    @property
    def metrics(self) -> tuple[MetricInfo, ...]:
        return self.shown.plan.metrics if self.shown else ()

    @property
    def metric(self) -> MetricInfo | None:
        """The metric that the user picked, or the first where there is no scorer."""
        picked = next((info for info in self.metrics if info.id == self._cursor.metric_id), None)
        return picked or (None if self.scorers else next(iter(self.metrics), None))

    @property
    def filtered(self) -> Totals | None:
        """The means and metrics of the items that match the filter's text, once they are all known."""
        return None if self.listing is None or self.listing.scanning else self.listing.totals

    @property
    def item(self) -> ItemResult | None:
        return None if self.index is None else self.item_at(self.index)[0]

    def item_at(self, index: int) -> tuple[ItemResult | None, ItemProgress | None]:
        """The item as far as it has come, and its progress if it is under way."""
        assert self.shown is not None
        item = self.shown.items[index]
        progress = self.shown.active.get(index) if item is None else None
        return progress.item if progress else item, progress

    def update(self) -> None:
        self.suites = list(self.state.suites)
        first = self.suites[0] if self.suites else None
        suite = next((known for known in self.suites if known.name == self._name), first)
        self.suite = self.shown = suite
        if suite is None:
            self.listing = self.index = self.before = self._finder = None
            self._listed = ()
            return
        previous = self.insights.previous(suite)
        if suite.ending is not None and not suite.plan.case_ids and not suite.started and previous is not None:
            self.shown, previous = previous, None
        assert self.shown is not None
        if previous is not (self.before.suite if self.before else None):
            self.before = ItemFinder(previous) if previous else None
        if self._finder is None or self._finder.suite is not self.shown:
            self._finder = ItemFinder(self.shown)
        self.noise = self.insights.noise(self.shown)
        self._update_listing(self._finder)

    def _update_listing(self, finder: ItemFinder) -> None:
        place, suite = self._cursor, finder.suite
        index = None
        if place.case is not None:
            case_id, trial, position = place.case
            index = finder.index(case_id, min(trial, suite.plan.repeat - 1), position)
        state = place.query.state
        listed = suite, place.query, state == "changed" and self.before, state == "unstable" and self.noise.unstable
        if self.listing is None or listed != self._listed:
            kept = None if self._query_is_new else index
            self._listed, self.listing = listed, Listing(suite, place.query, self.before, self.noise.unstable, kept)
        self.listing.catch_up()
        if index is not None and self.listing.row_of(index) is not None:
            self.index = index
        elif len(self.listing):
            # A case that is gone may come back with the next save, so its place is remembered.
            near = place.case[2] * suite.plan.repeat if place.case and index is None else 0
            self.index = self.listing[min(near, len(self.listing) - 1)]
            if not self.listing.behind and (place.case is None or index is not None):
                self.select_item(self.index)
        else:
            self.index = None
        self._query_is_new = self._query_is_new and self.listing.behind

    def keep_suite(self) -> None:
        """Stay on the suite that is shown. Until then the view shows the top suite, as suites load in any order."""
        if self._name is None and self.suite is not None:
            self._name = self.suite.name

    def select_suite(self, name: str) -> None:
        self._name = name
        self.update()

    def select_item(self, index: int) -> None:
        assert self.shown is not None
        position, trial = divmod(index, self.shown.plan.repeat)
        self._cursor.case, self.index = (self.shown.case_id(index), trial, position), index

    def select_case(self, case_id: str, trial: int) -> bool:
        """Select an item by its case, and clear a filter that hides it. False if the suite has no such item."""
        index = self._finder.index(case_id, trial) if self._finder else None
        if index is None or self.listing is None:
            return False
        if self.listing.row_of(index) is None:
            self.set_query(self.query._replace(text="", state="all"))
        self.select_item(index)
        return True

    def select_metric(self, number: int) -> None:
        self._cursor.metric_id = self.metrics[number].id

    def select_scorer(self, number: int) -> None:
        self._cursor.metric_id = None
        if self.scorers:
            self._cursor.scorer_id = self.scorers[min(max(number, 0), len(self.scorers) - 1)].id

    def set_query(self, query: Query, *, from_the_top: bool = False) -> None:
        self._cursor.query, self._query_is_new = query, True
        if from_the_top:
            self._cursor.case = None
        self.update()

    def jump_to_failure(self, by: int) -> bool:
        """Select the next or previous failing item, wrapping through all suites. False if nothing fails."""
        if self.suite is None:
            return False
        start, at = self.suite, self.suites.index(self.suite)
        row = self.listing.row_of(self.index) if self.listing and self.index is not None else None
        if self._select_failure(by, row):
            return True
        others = [self.suites[(at + by * step) % len(self.suites)] for step in range(1, len(self.suites) + 1)]
        for suite in filter(has_failures, others):
            self.select_suite(suite.name)
            if self._select_failure(by, None) or suite.error:
                return True
        self.select_suite(start.name)
        return False

    def _select_failure(self, by: int, after: int | None) -> bool:
        suite, listing = self.shown, self.listing
        if suite is None or listing is None or suite is not self.suite or not has_failures(suite):
            return False
        first, end = (0, len(listing)) if by > 0 else (len(listing) - 1, -1)
        for row in range(first if after is None else after + by, end, by):
            item = suite.items[listing[row]]
            if item is not None and suite.status_of(item) != "passed":
                self.select_item(listing[row])
                return True
        return False


def has_failures(suite: SuiteState) -> bool:
    return bool(suite.error) or suite.has_failing_items
