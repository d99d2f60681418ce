"""One scorer's running totals."""

from evaltui.results.plan_records import ScorerInfo
from evaltui.results.preferences import with_result
from evaltui.results.records import ItemResult, PreferenceCounts, ScorerResult
from evaltui.results.slices import slice_values
from evaltui.results.verdict import Figure

_UNIT = 2.0**90  # scores are summed as integers, so a mean does not depend on the order of the items
BUCKETS = 10


class Tally:
    __slots__ = (
        "_total",
        "compared_with_question",
        "errors",
        "histogram",
        "info",
        "misses",
        "missing_evidence",
        "preferences",
        "score_counts",
        "scored",
        "skipped",
        "slices",
        "used_network",
    )

    def __init__(self, info: ScorerInfo) -> None:
        self.info = info
        self.scored = 0
        self.score_counts: dict[float, int] = {}  # how many items have each score
        self.misses = 0  # items outside the bounds
        self.errors = 0
        self.skipped = 0  # not scorable, for whatever cause
        self.missing_evidence = 0  # of those, for lack of evidence
        self.compared_with_question = 0  # items with no ground truth, where a text scorer took the question for it
        self.used_network = False
        self.histogram = [0] * BUCKETS
        self.slices: dict[str, Tally] = {}  # of a threshold that must hold in each slice of a field
        self.preferences = PreferenceCounts(0, 0, 0, 0, 0, 0) if info.pairwise else None
        self._total = 0

    def add(self, result: ScorerResult) -> None:
        score = result.score
        if score is not None:
            self.scored += 1
            self.score_counts[score] = self.score_counts.get(score, 0) + 1
            self._total += int(score * _UNIT)
            self.misses += self.info.misses(result)
            self.histogram[min(int(score / self.info.scale * BUCKETS), BUCKETS - 1)] += 1
        elif result.not_scorable is not None:
            self.skipped += 1
            self.missing_evidence += result.not_scorable.lacks_evidence
        if self.preferences is not None:
            self.preferences = with_result(self.preferences, result)
        if result.error is not None:
            self.errors += 1
        for step in result.steps:
            if step.used_network:
                self.used_network = True
            if type(step.result) is dict and step.result.get("compared_with") == "question":
                self.compared_with_question += 1

    def add_to_slices(self, item: ItemResult) -> None:
        result = item.results.get(self.info.id)
        for value in slice_values(item.metadata, self.info.by or ""):
            if value not in self.slices:
                self.slices[value] = Tally(self.info)
            if result is not None:
                self.slices[value].add(result)
            elif item.error is not None:
                self.slices[value].errors += 1

    @property
    def mean(self) -> float | None:
        return self._total / (self.scored * int(_UNIT)) if self.scored else None

    @property
    def held(self) -> bool | None:
        """Whether the gate or threshold holds so far. None if it is tracked only, or has no score yet."""
        return self.figure().held

    def figure(self) -> Figure:
        """The totals that the verdict is decided on."""
        info = self.info
        return Figure(
            info.id,
            info.role,
            info.bounds,
            self.mean,
            self.scored,
            self.misses,
            self.missing_evidence,
            info.on_step,
            self.errors,
            by=info.by,
            slices={value: part.figure() for value, part in self.slices.copy().items()} or None,
        )
