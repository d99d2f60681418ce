"""What the dashboard shows of metrics, slices and hot spots: rows of the scorers' table, and details."""

from collections.abc import Mapping, Sequence
from functools import partial
from sys import maxsize
from typing import NamedTuple

from evaltui.core.text import one_line
from evaltui.presentation import formatting, marks, metrics
from evaltui.presentation.styled import GAP, Cell, Line, join
from evaltui.presentation.trace import error_nodes
from evaltui.presentation.tree import Field, Nodes, Section, place_of
from evaltui.results.metric_tally import ClassTally, MetricTally
from evaltui.results.plan_records import MetricInfo
from evaltui.results.records import TOLERANCE
from evaltui.results.report_records import HotSpot
from evaltui.results.suite_state import SuiteState
from evaltui.tui.widgets.lines import TableColumn, cells, fit

_MAX_SLICES = 100
_LEAST_NAME = 16  # characters of a row's name that stay in a narrow table
_LEAST_MS = 1.0  # a smaller change in a time is jitter


class MetricHistory(NamedTuple):
    past: Sequence[Mapping[str, float]]  # the values of earlier runs, oldest first
    changes: Mapping[str, float]  # since the last run


def with_metric_rows(
    columns: list[TableColumn], suite: SuiteState, tallies: Mapping[str, MetricTally], history: MetricHistory, bar: int
) -> list[TableColumn]:
    """Add a row for each metric under the scorers' rows. Its cells go by the columns' titles."""
    if not tallies:
        return columns
    rows = [_cells(suite, tally, history, bar) for tally in tallies.values()]
    blank: list[Line] = [()] * len(suite.tallies)
    titles = {"mean": "value", "  scorer": "  scorer or metric" if blank else "  metric"}
    return [
        column._replace(
            title=titles.get(column.title, column.title),
            cells=[*(column.cells or blank), *(row.get(column.title, ()) for row in rows)],
        )
        for column in columns
    ]


def _cells(suite: SuiteState, tally: MetricTally, history: MetricHistory, bar: int) -> dict[str, Line]:
    info, value = tally.info, tally.value
    whole = tally is suite.metrics[info.id]
    held = suite.breakdown.figure(info.id).held if whole else tally.figure().held
    past = [values[info.id] for values in history.past if info.id in values]
    row: dict[str, Line] = {
        "  scorer": [metrics.mark(suite, info.id), (f" {one_line(info.id, 48)}", "")],
        "role": [(metrics.role_text(info, brief=True), "dim")],
        "mean": [(metrics.value_text(value, info), "warn bold" if held is False else "bold")],
        "change": _change(info, history.changes.get(info.id)),
        "trend": _trend(info, past, None if suite.running else value),
    }
    if whole and not suite.running and (tally.errors or tally.missing_evidence):
        row["items"] = [(f"{tally.covered:,}/{len(suite.items):,}", "dim")]
    if metrics.is_share(info):
        row[""] = marks.bar(marks.metric_gauge(tally, held), bar)
    return row


def _change(info: MetricInfo, difference: float | None) -> Line:
    if difference is None:
        return ()
    if abs(difference) <= (_LEAST_MS if info.of.endswith("_ms") else TOLERANCE):
        return [("=", "faint")]
    style = "note" if info.higher_is_better is None else "good" if (difference > 0) == info.higher_is_better else "bad"
    return [(("▲" if difference > 0 else "▼") + metrics.size_text(difference, info), style)]


def _trend(info: MetricInfo, past: list[float], now: float | None) -> Line:
    """A chart of the metric: past runs in soft colours, then this one."""
    values = past if now is None or not past else [*past, now]
    top = 1.0 if metrics.is_share(info) else max(map(abs, values), default=0) or 1.0
    styles = ["note" if info.bounds is None else "good" if info.bounds.hold(value) else "warn" for value in values]
    return [(marks.level(value / top), styles[n] + "-soft" * (n < len(past))) for n, value in enumerate(values)]


def metric_nodes(suite: SuiteState, tally: MetricTally, past: Sequence[Mapping[str, float]], *, whole: bool) -> Nodes:
    """All that is known of a metric: over the `whole` suite, or over the items that a filter shows."""
    info = tally.info
    earlier = [metrics.value_text(values[info.id], info) for values in past if info.id in values]
    scope = metrics.coverage_text(suite, tally)
    yield Field("", metrics.describe(info))
    yield Field("role ", metrics.role_text(info))
    yield Field("value", metrics.value_text(tally.value, info) + (f" over {scope}" if scope else ""))
    yield Field("notes", formatting.joined(metrics.notes(suite, tally)) or None, "warn")
    yield Field("past ", "  ".join(earlier[-10:]) or None)
    yield Field("at   ", formatting.place(info.file, info.line) or None, place=place_of(info))
    if tally.computed is not None:
        yield from error_nodes(tally.computed.error, tally.computed.error_detail)
    if isinstance(tally, ClassTally) and (grid := metrics.confusion_grid(tally)):
        yield _grid_section(grid)
    if whole:
        yield from slice_nodes(suite, info.id)


def slice_nodes(suite: SuiteState, only: str | None = None) -> Nodes:
    """A table for each field of slices, with every mean and metric or `only` one."""
    for field in suite.plan.slices:
        yield _grid_section(metrics.slice_grid(suite, field, only, _MAX_SLICES))


def hot_spot_nodes(spots: Sequence[HotSpot]) -> Nodes:
    yield from (Field("hot spot", metrics.hot_spot_text(spot), "warn") for spot in spots)


def _grid_section(grid: metrics.Grid) -> Section:
    head = [(grid.title, "dim"), (f"  {grid.note}", "faint")]
    texts = [[text for text, _ in row] for row in grid.rows]
    lines = partial(_grid_lines, grid)
    return Section(grid.title, head, texts, children=lines, children_within=lines)


def _grid_lines(grid: metrics.Grid, room: int = maxsize) -> Nodes:
    """A table's rows. Columns that do not fit in `room` go to a further table below, with the first one repeated."""
    rows = grid.rows
    if sum(_widths(rows)) + len(GAP[0]) * (len(rows[0]) - 1) > room:
        rows = _with_numbered_classes(rows)
    first, *others = _widths(rows)
    beside = room - len(GAP[0])  # for the first column and at least one other, whose names are cut if need be
    first = min(first, max(room - sum(others) - len(GAP[0]) * len(others), min(beside // 2, _LEAST_NAME)))
    widths = [first, *(min(width, beside - first) for width in others)]
    tables = [[0]]
    for column, width in enumerate(widths[1:], 1):
        if len(tables[-1]) > 1 and sum(widths[shown] + len(GAP[0]) for shown in tables[-1]) + width > room:
            tables.append([0])
        tables[-1].append(column)
    for columns in tables:
        for number, row in enumerate(rows):
            yield Section(str(number), join((fit([row[column]], widths[column]) for column in columns), GAP))


def _widths(rows: list[list[Cell]]) -> list[int]:
    return [max(cells(text) for text, _ in column) for column in zip(*rows, strict=True)]


def _with_numbered_classes(rows: list[list[Cell]]) -> list[list[Cell]]:
    """Number the rows of a confusion matrix, and head each column that names one row with that row's number."""
    header, *body = rows
    names = [one_line(row[0][0], metrics.COLUMN_NAME_LENGTH) for row in body]
    short = [(f"#{names.index(text) + 1}" if names.count(text) == 1 else text, style) for text, style in header]
    if short == header:
        return rows
    return [short, *([(f"{number} {row[0][0]}", row[0][1]), *row[1:]] for number, row in enumerate(body, 1))]
