"""A suite's metrics, and its means and metrics in each slice. Items are counted in batches, when a value is read."""

from collections.abc import Mapping, Sequence

from evaltui.results.metric_tally import MetricTally, counting, new_tally
from evaltui.results.plan_records import SuitePlan
from evaltui.results.records import ComputedMetric, ItemResult
from evaltui.results.slices import NO_VALUE, split
from evaltui.results.tally import Tally
from evaltui.results.verdict import Figure


class Totals:
    """The means and metrics of some of a suite's items, such as a slice or those that a filter shows."""

    def __init__(self, plan: SuitePlan, items: Sequence[ItemResult] = ()) -> None:
        self.items = 0
        self.tallies = {info.id: Tally(info) for info in plan.scorers}
        self.metrics = {info.id: new_tally(info, plan) for info in plan.metrics}
        self.add_all(items)

    def add_all(self, items: Sequence[ItemResult]) -> None:
        self.items += len(items)
        tallies = self.tallies
        for item in items:
            for scorer_id, result in item.results.items():
                tallies[scorer_id].add(result)
        for metric in self.metrics.values():
            metric.add_all(items)

    def scores(self) -> dict[str, float]:
        return {key: mean for key, tally in self.tallies.items() if (mean := tally.mean) is not None}

    def metric_values(self) -> dict[str, float]:
        return {key: value for key, tally in self.metrics.items() if (value := tally.value) is not None}


class Breakdown:
    """Keeps a suite's metrics and slices up to date as its list of finished items grows."""

    def __init__(self, plan: SuitePlan, items: Sequence[ItemResult | None], arrivals: Sequence[int]) -> None:
        self._plan, self._items, self._arrivals = plan, items, arrivals
        self._metrics = {info.id: new_tally(info, plan) for info in plan.metrics}
        self._slices: dict[str, dict[str, Totals]] = {}
        self._counted: dict[str | None, int] = {}  # arrivals so far, for each field and (None) for the metrics
        self._thresholds = [info for info in plan.scorers if info.role == "threshold"]
        self._unproven = 0
        self.computed: Mapping[str, ComputedMetric] = {}

    def _new_items(self, field: str | None) -> list[ItemResult]:
        start, end = self._counted.get(field, 0), len(self._arrivals)
        self._counted[field] = end
        return [item for index in self._arrivals[start:end] if (item := self._items[index]) is not None]

    def catch_up(self) -> None:
        """Count the new items now, so that no display has to."""
        self.metrics()
        for field in self._plan.slices:
            self.slices(field)

    def metrics(self) -> Mapping[str, MetricTally]:
        if not self._metrics:
            return self._metrics
        with counting:
            if items := self._new_items(None):
                without_evidence: dict[int, ItemResult] = {}
                for tally in self._metrics.values():
                    without_evidence |= {
                        id(item): item for item in tally.add_all(items) if tally.info.bounds is not None
                    }
                self._unproven += sum(not self._is_counted_already(item) for item in without_evidence.values())
        for key, computed in self.computed.items():
            self._metrics[key].computed = computed
        return self._metrics

    def _is_counted_already(self, item: ItemResult) -> bool:
        results = item.results
        return item.has_error or any(
            info.needs_evidence(results[info.id]) for info in self._thresholds if info.id in results
        )

    def unproven(self) -> int:
        """How many items have no error, and lack evidence for a bounded metric alone."""
        self.metrics()
        return self._unproven

    def slices(self, field: str) -> Mapping[str, Totals]:
        """The slices of any metadata field, in order of name."""
        with counting:
            slices, groups = self._slices.get(field, {}), split(self._new_items(field), field)
            if not groups.keys() <= slices.keys():  # a new dict, since a display may be reading the old one
                values = sorted(slices.keys() | groups.keys(), key=_name_order)
                slices = self._slices[field] = {value: slices.get(value) or Totals(self._plan) for value in values}
            for value, items in groups.items():
                slices[value].add_all(items)
        for key, computed in self.computed.items():
            for value, totals in slices.items():
                totals.metrics[key].computed = computed.slices.get(field, {}).get(value)
        return slices

    def figure(self, metric_id: str) -> Figure:
        """A metric's totals for the verdict, with those of each slice in which its bounds must hold."""
        tally = self.metrics()[metric_id]
        if (field := tally.info.by) is None:
            return tally.figure()
        parts = {value: totals.metrics[metric_id].figure() for value, totals in self.slices(field).items()}
        return tally.figure()._replace(by=field, slices=parts)


def _name_order(value: str) -> tuple[bool, int, str]:
    """Whole numbers by size, then other names, then the cases with no value."""
    return value == NO_VALUE, len(value) if value.isdecimal() else 1_000_000, value.casefold() + value
