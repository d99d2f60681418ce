"""Loads a suite's last run, trend, intervals and hot spots in the background, for the panels."""

from typing import NamedTuple

from evaltui.analysis.hot_spots import hot_spots
from evaltui.analysis.item_changes import mean_changes
from evaltui.analysis.statistics import estimate
from evaltui.results.report_records import Estimate, HotSpot
from evaltui.results.suite_state import SuiteState
from evaltui.store.history import History
from evaltui.tui.background import BackgroundCache

NO_ESTIMATE = Estimate(None)
_LARGE = 2000  # items; loading a past run of more would slow the run under way


class Past(NamedTuple):
    previous: SuiteState | None
    trend: list[dict[str, float]]


class Noise(NamedTuple):
    """How far a finished suite's results can be told from chance."""

    estimates: dict[str, Estimate]  # by scorer
    unstable: frozenset[str]  # the cases whose trials disagree
    hot_spots: tuple[HotSpot, ...] = ()


NO_NOISE = Noise({}, frozenset())


class Insights:
    """Gives the figures known so far, and starts a background job for those that are missing."""

    def __init__(self, cache: BackgroundCache, history: History | None) -> None:
        self.cache, self._history = cache, history

    def past(self, suite: SuiteState) -> Past | None:
        """The suite's last run and its past means, or None while they load."""
        history, known = self._history, suite.previous
        if history is None or suite.history_id is None:  # a report from elsewhere has no past here
            return Past(known, [])
        loads = known is None and not (suite.running and len(suite.items) > _LARGE)

        def load() -> Past:
            return Past(history.previous(suite) if loads else known, history.trend(suite))

        return self.cache.get(("past", suite.name), (suite.history_id, loads), load)

    def previous(self, suite: SuiteState) -> SuiteState | None:
        past = self.past(suite)
        return suite.previous or (past.previous if past else None)

    def noise(self, suite: SuiteState) -> Noise:
        def work() -> Noise:
            estimates = {key: estimate(suite, key) for key, tally in suite.tallies.items() if tally.scored}
            unstable = frozenset(case for found in estimates.values() for case in found.unstable_items)
            return Noise(estimates, unstable, tuple(hot_spots(suite)))

        return NO_NOISE if suite.running else self.cache.get(("noise", suite.name), suite, work) or NO_NOISE

    def changes(self, suite: SuiteState) -> dict[str, float]:
        """How each mean has moved since the last run. If either run is partial, on the cases that both have."""
        before = self.previous(suite)
        if before is None or suite.running:
            return {}
        if (changes := mean_changes(before, suite)) is not None:
            return changes

        def paired() -> dict[str, float]:
            from evaltui.analysis.comparison import compare_suites

            comparison = compare_suites(before, suite)
            metrics = {metric.id: metric.difference for metric in comparison.metrics}
            return {scorer.id: scorer.difference for scorer in comparison.scorers} | metrics

        return self.cache.get(("changes", suite.name), (before, suite), paired) or {}
