"""Metrics, confusion matrices, slices and hot spots, in the words and tables that every display shares."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from evaltui.analysis.hot_spots import hot_spots
from evaltui.core.text import one_line, plural
from evaltui.presentation import formatting
from evaltui.presentation.styled import Cell
from evaltui.results.metric_kinds import CLASS_KINDS, NUMBER_KINDS, PASS_KINDS
from evaltui.results.metric_tally import ClassTally, MetricTally
from evaltui.results.plan_records import MetricInfo
from evaltui.results.report_records import HotSpot
from evaltui.results.suite_state import SuiteState
from evaltui.results.totals import Totals

MAX_CLASSES = 8
MAX_SLICES = 12
COLUMN_NAME_LENGTH = 16


class Grid(NamedTuple):
    """A small table. The first row is its header, which like the first column holds outside text."""

    title: str
    rows: list[list[Cell]]
    note: str = ""
    field: str | None = None  # of a table of slices
    values: tuple[str, ...] = ()  # and the field's whole value in each row


def value_text(value: float | None, info: MetricInfo) -> str:
    """A metric's value in its unit, with more digits where rounding would take it across a bound."""
    if value is None:
        return "-"
    digits = 0 if abs(value) >= 100 or (info.of == "tokens" and value.is_integer()) else 2
    if info.of == "cost":
        digits = 2 if abs(value) >= 1 else 4
    bounds, hides_small = info.bounds, not info.of.endswith("_ms")  # rounding to 0 would mislead, but not for a time
    while digits < 10 and (
        (bounds and bounds.hold(round(value, digits)) != bounds.hold(value))
        or (hides_small and value and not round(value, digits))
    ):
        digits += 1
    return _with_unit(f"{value:,.{digits}f}", info)


def is_share(info: MetricInfo) -> bool:
    """Whether a metric runs from 0 to 1, and so has a scale to be drawn on."""
    return info.kind in CLASS_KINDS or info.kind in PASS_KINDS


def size_text(difference: float, info: MetricInfo) -> str:
    """The size of a change in a metric, without its sign."""
    return value_text(abs(difference), MetricInfo(info.id, info.kind, of=info.of))


def _with_unit(number: str, info: MetricInfo) -> str:
    return {"cost": f"${number}", "latency_ms": f"{number} ms", "first_token_ms": f"{number} ms"}.get(info.of, number)


def role_text(info: MetricInfo, *, brief: bool = False) -> str:
    """A metric's bounds, such as "≥ 0.70 in each topic", or "tracked"."""

    def number_text(end: float) -> str:
        return _with_unit(f"{end:.2f}" if not info.of and end == round(end, 2) else f"{end:,.10g}", info)

    return "tracked" if info.bounds is None else formatting.bounds_text(info.bounds, info.by, number_text, brief)


def mark(suite: SuiteState, metric_id: str) -> Cell:
    figure = suite.breakdown.figure(metric_id)
    if figure.problem is not None:
        return "!", "bad"
    if figure.bounds is None or suite.is_shard:
        return "·", "dim"
    if figure.held is False:
        return "◐", "warn"
    return ("✓", "good") if figure.held and suite.complete else ("?", "warn")


def coverage_text(suite: SuiteState, tally: MetricTally) -> str:
    return "" if tally.info.kind == "agreement" else f"{tally.covered:,} of {len(suite.items):,}"


def notes(suite: SuiteState, tally: MetricTally) -> list[str]:
    info = tally.info
    counted = "" if info.kind in NUMBER_KINDS and info.higher_is_better is None else ", counted as the worst case"
    uncomputed = info.kind == "custom" and tally.computed is None and tally is suite.metrics[info.id] and suite.items
    finished = suite.ending is not None and suite.all_items_finished
    applying = {
        plural(tally.errors, "error") + counted: tally.errors,
        f"{tally.missing_evidence:,} without evidence": tally.missing_evidence,
        "computed when every item has finished": uncomputed and not finished,
        "not computed, since no shard had all the items": uncomputed and finished,
    }
    return [note for note, applies in applying.items() if applies]


def describe(info: MetricInfo) -> str:
    """Say what a metric is, in a sentence."""
    source = info.scorer or info.of
    if info.kind in CLASS_KINDS:
        scope = f'of the class "{info.label}"' if info.label is not None else f"as a {info.average} average"
        name = "F1" if info.kind == "f1" else info.kind.capitalize()
        return "The share of items whose class is right." if info.kind == "accuracy" else f"{name}, {scope}."
    if info.kind in PASS_KINDS:
        which = "at least one" if info.kind == "pass_at" else "all"
        return f"The chance of full marks from {source} in {which} of {plural(info.k, 'trial')} of a case."
    if info.kind in NUMBER_KINDS:
        return f"Percentile {info.p:g} of {source}." if info.kind == "percentile" else f"The {info.kind} of {source}."
    return "Your own function of the items." if info.kind == "custom" else f"Cohen's kappa of {source} with the labels."


def main_score(suite: SuiteState) -> str:
    """The one number that stands for a suite: a missed gate, a bounded metric, a threshold, a gate, or any other."""
    ranks = {"threshold": 1, "gate": 2, "tracked": 4}
    ranked = [
        (-1 if tally.info.role == "gate" and tally.misses else ranks[tally.info.role], formatting.mean_text(tally))
        for tally in suite.tallies.values()
        if tally.scored
    ]
    for tally in suite.metrics.values():
        if tally.value is not None:
            rank = 5 if tally.info.of or tally.info.kind == "agreement" else 0 if tally.info.bounds else 3
            ranked.append((rank, value_text(tally.value, tally.info)))
    return min(ranked, key=lambda entry: entry[0])[1] if ranked else ""


def grids(suite: SuiteState) -> Iterator[Grid]:
    """A confusion matrix for each set of classes, then a table for each field of slices."""
    matrices = {
        tally.info.classes: tally for tally in reversed([*suite.metrics.values()]) if isinstance(tally, ClassTally)
    }
    for tally in reversed(matrices.values()):
        if grid := confusion_grid(tally):
            yield grid._replace(title=f"{grid.title} of {tally.info.id}") if len(matrices) > 1 else grid
    for field in suite.plan.slices if suite.arrivals else ():
        yield slice_grid(suite, field)


def confusion_grid(tally: ClassTally) -> Grid | None:
    """Build a confusion matrix, with expected classes as rows. Of many classes, those with most mistakes are shown."""
    confusion = dict(tally.confusion)
    mistakes = Counter[str]()
    for (truth, answer), count in confusion.items():
        for label in (truth, answer):
            if label is not None:
                mistakes[label] += count * (truth != answer)
    if not mistakes:
        return None
    ranked = sorted(mistakes, key=lambda label: (label != tally.info.label, -mistakes[label], label))
    names: dict[str | None, tuple[int, str]] = {label: (0, label) for label in ranked[:MAX_CLASSES]}
    cells = Counter[tuple[tuple[int, str], tuple[int, str]]]()
    other = (1, "(other)")
    for (truth, answer), count in confusion.items():
        row = (2, "(unknown)") if truth is None else names.get(truth, other)
        cells[row, (2, "(no answer)") if answer is None else names.get(answer, other)] += count
    down = sorted({row for row, _ in cells})
    across = sorted({column for _, column in cells} | {row for row in down if not row[0]})

    def cell(row: tuple[int, str], column: tuple[int, str]) -> Cell:
        count = cells[row, column]
        is_right = row == column and not row[0]
        return f"{count:,}", "dim" if not count or row == column == other else "good" if is_right else "warn"

    header: list[Cell] = [
        ("expected ↓", "dim"),
        *((one_line(name, COLUMN_NAME_LENGTH) or '""', "dim") for _, name in across),
    ]
    rows: list[list[Cell]] = [[(one_line(row[1], 24), ""), *(cell(row, column) for column in across)] for row in down]
    hidden = len(ranked) - MAX_CLASSES
    return Grid("confusion matrix", [header, *rows], f"(other) joins {hidden:,} more" if hidden > 0 else "")


def slice_grid(suite: SuiteState, field: str, only: str | None = None, limit: int = MAX_SLICES) -> Grid:
    """Each slice's means and metrics, or `only` one of them. Of many slices, those with the most misses are shown."""
    slices = suite.breakdown.slices(field)
    scorers = [key for key in suite.tallies if only in (None, key)]
    metrics = [key for key in suite.metrics if only in (None, key)]
    shown = list(slices)
    if len(shown) > limit:
        missed = {value for figure in suite.figures() if figure.by == field for value in figure.missed_slices()}
        shown = sorted(shown, key=lambda value: (value not in missed, -_miss_rate(slices[value])))[:limit]

    def cell(text: str, holds: bool | None, is_enforced: bool) -> Cell:
        return (f"{text} ◐" if is_enforced and not suite.is_shard else text, "warn") if holds is False else (text, "")

    rows: list[list[Cell]] = [[(one_line(name, 24), "dim") for name in (field, "items", *scorers, *metrics)]]
    for value in shown:
        totals = slices[value]
        row: list[Cell] = [(one_line(value, 32), ""), (f"{totals.items:,}", "dim")]
        for tally in map(totals.tallies.__getitem__, scorers):
            row.append(cell(formatting.mean_text(tally), tally.held, tally.info.by == field))
        for metric in map(totals.metrics.__getitem__, metrics):
            holds = metric.figure().held if metric.info.kind != "total" or metric.info.by == field else None
            row.append(cell(value_text(metric.value, metric.info), holds, metric.info.by == field))
        rows.append(row)
    rest = len(slices) - len(shown)
    note = f"and {plural(rest, 'more slice')}, with fewer misses" if rest else ""
    return Grid(f"by {one_line(field, 40)}", rows, note, field, tuple(shown))


def _miss_rate(totals: Totals) -> float:
    misses = sum(tally.misses for tally in totals.tallies.values()) + sum(m.misses for m in totals.metrics.values())
    return misses / totals.items if totals.items else 0.0


def filter_text(field: str, value: str) -> str:
    """What to type in the dashboard's filter to list a slice."""
    if " " in field:
        return f'"{field}:{value}"'
    return f'{field}:"{value}"' if " " in value else f"{field}:{value}"


def hot_spot_text(spot: HotSpot) -> str:
    if spot.field == "error" and spot.items == spot.failing:
        return f"{one_line(spot.value, 60)} is behind most failures ({plural(spot.items, 'item')})"
    share = f"{spot.failing:,} of {spot.items:,} ({spot.failing / spot.items:.0%})"
    return f"{one_line(filter_text(spot.field, spot.value), 100)} fails {share}"


def hot_spot_lines(suite: SuiteState, limit: int = 3) -> list[str]:
    return [hot_spot_text(spot) for spot in hot_spots(suite)[:limit]]
