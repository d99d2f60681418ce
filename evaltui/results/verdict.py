"""Decides a suite's verdict from plain figures. It knows nothing of items, events or displays."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from evaltui.core.text import one_line, plural
from evaltui.results.plan_records import Bounds, Role
from evaltui.results.records import SuiteEnd, Verdict

STALE = "its files have changed since it ran"

ReasonKind = Literal[
    "gate_missed",
    "threshold_missed",
    "did_not_load",
    "broke_off",
    "cut_short",
    "stale",
    "errors",
    "missing_evidence",
    "nothing_scored",
    "metric_error",
]


class Reason(NamedTuple):
    """One thing that stands between a suite and `passed`. Code reads `kind`; `text` is for people."""

    kind: ReasonKind
    text: str
    figure_id: str | None = None

    @property
    def is_miss(self) -> bool:
        """Whether a bound was missed. Every other reason leaves the suite incomplete."""
        return self.kind in ("gate_missed", "threshold_missed")


class Figure(NamedTuple):
    """One number of a suite, a scorer's mean or a metric, with the bounds that it must keep."""

    id: str
    role: Role | Literal["metric"]
    bounds: Bounds | None
    value: float | None  # None until an item is scored
    scored: int = 0  # items behind the value
    misses: int = 0  # of those, outside the bounds
    missing_evidence: int = 0  # items that it should cover and does not
    on_step: str | None = None
    errors: int = 0  # items whose error kept them from giving a value
    problem: str | None = None  # why a metric could not be computed
    by: str | None = None  # the metadata field in each of whose slices the bounds must hold
    slices: "Mapping[str, Figure] | None" = None

    @property
    def held(self) -> bool | None:
        """Whether the gate or threshold holds. None if it is tracked only, or has no value."""
        if self.slices is not None:
            held = {part.held for part in self.slices.values()} - {None}
            return all(held) if held else None
        if self.value is None or self.bounds is None:
            return None
        return self.misses == 0 if self.role == "gate" else self.bounds.hold(self.value)

    def missed_slices(self) -> dict[str, float]:
        """The values of the slices that are outside the bounds, the farthest first."""
        bounds = self.bounds or Bounds()
        parts = (self.slices or {}).items()
        missed = [(name, part.value) for name, part in parts if part.held is False and part.value is not None]
        return dict(sorted(missed, key=lambda named: (-bounds.distance(named[1]), named[0])))


class Coverage(NamedTuple):
    """How much of a suite ran, and how much of that can be trusted."""

    planned: int
    finished: int
    ending: SuiteEnd | None  # None while it runs
    errors: int = 0  # items with an error
    unproven: int = 0  # other items that gave a threshold or a bounded metric no evidence
    max_errors: int = 0
    any_results: bool = True  # some scorer or metric covered some item
    stale: bool = False
    is_shard: bool = False  # then thresholds and emptiness are left to the merge

    @property
    def within_max_errors(self) -> bool:
        return self.errors + self.unproven <= self.max_errors


class SuiteVerdict(NamedTuple):
    """A verdict with its reasons. While the suite runs, those are missed bounds and what later items cannot mend."""

    verdict: Verdict | None
    complete: bool
    reasons: list[Reason]  # missed gates, missed thresholds, then why it is incomplete


def decide(figures: Sequence[Figure], coverage: Coverage) -> SuiteVerdict:
    """Give a suite's verdict and completeness, with the reasons for them."""
    missed = [figure for figure in figures if figure.held is False]
    gates = [_missed_gate(figure) for figure in missed if figure.role == "gate"]
    thresholds = [_missed_threshold(figure) for figure in missed if figure.role != "gate" and not coverage.is_shard]
    incomplete = list(_unfinished(coverage))
    may_be_empty = coverage.ending is None or coverage.is_shard or bool(incomplete)
    incomplete += _unsupported(figures, coverage, may_be_empty)
    incomplete += [reason for figure in figures if not may_be_empty and (reason := _unscored_slices(figure))]
    if coverage.planned and not (may_be_empty or incomplete or coverage.any_results):
        incomplete.append(Reason("nothing_scored", "nothing was scored"))
    verdict: Verdict | None = None
    if gates:
        verdict = "failed"
    elif thresholds:
        verdict = "scored"
    elif not (incomplete or coverage.is_shard) and any(figure.held for figure in figures):
        verdict = "passed"
    return SuiteVerdict(verdict, coverage.ending is not None and not incomplete, gates + thresholds + incomplete)


def _missed_gate(figure: Figure) -> Reason:
    return Reason("gate_missed", f"gate {figure.id} missed on {figure.misses:,} of {figure.scored:,}", figure.id)


def _missed_threshold(figure: Figure) -> Reason:
    value, bounds, where = figure.value, figure.bounds, ""
    if missed := figure.missed_slices():
        value, where = next(iter(missed.values())), f" for {_slices_text(figure, list(missed))}"
    assert value is not None and bounds is not None
    side, limit = ("under", bounds.min) if bounds.min is not None and value < bounds.min else ("over", bounds.max or 0)
    digits = next((n for n in range(2, 10) if not math.isclose(round(value, n), round(limit, n))), 10)
    text = f"{figure.id} {value:,.{digits}f} is {side} {limit:,.{digits}f}{where}"
    return Reason("threshold_missed", text, figure.id)


def _slices_text(figure: Figure, names: list[str]) -> str:
    others = f" and {plural(len(names) - 1, 'more slice')}" if len(names) > 1 else ""
    return f"{figure.by}:{one_line(names[0], 60)}{others}"


def _unscored_slices(figure: Figure) -> Reason | None:
    """Return a reason if a slice has no value, unless the suite itself chose to skip all of that slice's items."""
    parts = (figure.slices or {}).items()
    names = [
        name for name, part in parts if part.value is None and (part.errors or part.missing_evidence or part.problem)
    ]
    if not names or figure.value is None:
        return None
    return Reason(
        "nothing_scored", f"{figure.id} had nothing to score for {_slices_text(figure, sorted(names))}", figure.id
    )


def _unfinished(coverage: Coverage) -> Iterator[Reason]:
    """Reasons that concern the suite as a whole."""
    ending = coverage.ending
    if ending is not None and ending.error is not None:
        loaded = ending.error_detail is None or ending.error_detail.kind != "suite"
        yield Reason("broke_off", "the run broke off") if loaded else Reason("did_not_load", "the suite did not load")
    elif ending is not None and (ending.cut_short or coverage.finished < coverage.planned):
        cause = f": {ending.cut_short}" if ending.cut_short else ""
        yield Reason("cut_short", f"cut short after {coverage.finished:,} of {plural(coverage.planned, 'item')}{cause}")
    if coverage.stale:
        yield Reason("stale", STALE)
    if coverage.errors and not coverage.within_max_errors:
        yield Reason("errors", f"{plural(coverage.errors, 'item')} had an error{_allowance(coverage)}")


def _unsupported(figures: Sequence[Figure], coverage: Coverage, may_be_empty: bool) -> Iterator[Reason]:
    """Reasons for the figures that cover fewer items than they should."""
    for figure in figures:
        name, is_gate = f"{figure.role} {figure.id}", figure.role == "gate"
        if figure.problem is not None:
            yield Reason("metric_error", f"{name} failed: {one_line(figure.problem, 200)}", figure.id)
        elif figure.missing_evidence and figure.bounds is not None and (is_gate or not coverage.within_max_errors):
            text = f"{name} had no evidence on {plural(figure.missing_evidence, 'item')}"
            yield Reason("missing_evidence", text if is_gate else text + _allowance(coverage), figure.id)
        elif may_be_empty or figure.value is not None:
            continue
        elif figure.bounds is not None:
            yield Reason("nothing_scored", f"{name} had nothing to score", figure.id)
        elif figure.on_step and figure.missing_evidence:
            yield Reason("nothing_scored", f'{figure.id} never saw a step named "{figure.on_step}"', figure.id)


def _allowance(coverage: Coverage) -> str:
    return f" (max_errors is {coverage.max_errors})" if coverage.max_errors else ""
