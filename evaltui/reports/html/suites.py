"""Builds a suite's card: its scores, metrics, slices, failures and judge agreement."""

from collections.abc import Iterator, Sequence

from evaltui.analysis.calibration import JudgedOutput, calibrations
from evaltui.analysis.hot_spots import group_field, hot_spots
from evaltui.analysis.statistics import estimate
from evaltui.core.text import one_line, plural
from evaltui.presentation import calibration, formatting, judged_outputs, metrics, spending
from evaltui.presentation.findings import error_groups, failing_items, hints
from evaltui.presentation.styled import StyledText
from evaltui.reports.html import charts
from evaltui.reports.html.items import group_name, item_key
from evaltui.reports.html.markup import Content, Html, badge, bullets, items_link, part, span, table, tag
from evaltui.results.metric_tally import MetricTally
from evaltui.results.report_records import Calibration
from evaltui.results.suite_state import SuiteState
from evaltui.results.tally import Tally

_MAX_LISTED = 5
_MAX_DISAGREEMENTS = 20


def suite_card(suite: SuiteState, *, unfolded: bool) -> Html:
    size = formatting.size_text(suite) if suite.loaded else None
    facts = formatting.joined([suite.plan.path, size, *spending.suite_spending(suite)])
    return tag(
        "details.card",
        tag("summary", tag("h2", suite.name), badge(formatting.suite_outcome(suite)), tag("span.facts", facts)),
        part("Scores", (_scorer_row(suite, tally) for tally in suite.tallies.values())),
        part("Metrics", (_metric_row(suite, tally) for tally in suite.metrics.values())),
        (_grid(suite, grid) for grid in metrics.grids(suite)),
        part("Where failures gather", bullets(_hot_spots(suite))),
        part("Items to look at first", _failures(suite)),
        part("Errors", _errors(suite)),
        part("Advice", bullets(hints(suite))),
        (_agreement(suite, key, found) for key, found in calibrations(suite).items()),
        open=unfolded,
    )


def _figure_row(mark: StyledText, name: Content, about: str, value: str, drawn: Content, notes: list[str]) -> Html:
    return tag(
        "div.figure",
        tag("div.name", span(mark), " ", tag("b", name), tag("div.small.dim", about)),
        tag(f"div.value.{mark[1] if mark[1] != 'dim' else ''}", value),
        tag("div.drawn", tag("div.charts", drawn), tag("div.small.dim", formatting.joined(notes))),
    )


def _scorer_row(suite: SuiteState, tally: Tally) -> Html:
    info, noise = tally.info, estimate(suite, tally.info.id)
    interval = formatting.interval_text(info, noise)
    return _figure_row(
        formatting.scorer_mark(suite, tally),
        items_link(info.id, suite=suite.name, sort=f"low {info.id}"),
        formatting.joined([formatting.role_text(info), one_line(info.description, 200)]),
        formatting.mean_text(tally),
        [charts.score_bar(tally, noise.interval if interval and noise.interval else ()), charts.histogram(tally)],
        [
            f"{formatting.coverage_text(suite, tally)} items",
            interval and f"95% interval {interval}",
            f"judge {formatting.judge_text(suite, info)}" if info.judge_steps else "",
            *formatting.scorer_notes(tally, noise),
            *calibration.agreement_notes(suite, info),
        ],
    )


def _metric_row(suite: SuiteState, tally: MetricTally) -> Html:
    info, mark, covered = tally.info, metrics.mark(suite, tally.info.id), metrics.coverage_text(suite, tally)
    about = formatting.joined([metrics.role_text(info), metrics.describe(info)])
    notes = [covered and f"{covered} items", *metrics.notes(suite, tally)]
    drawn = charts.metric_bar(tally, None if suite.is_shard else suite.breakdown.figure(info.id).held)
    return _figure_row(mark, info.id, about, metrics.value_text(tally.value, info), drawn, notes)


def _grid(suite: SuiteState, grid: metrics.Grid) -> Html | None:
    if grid.field is None:
        return part(grid.title, _matrix(grid.title, grid.rows), grid.note and tag("p.small.dim", grid.note))
    slices, (head, *body) = suite.breakdown.slices(grid.field), grid.rows
    rows: list[list[Content]] = []
    for value, ((name, _), size, *cells) in zip(grid.values, body, strict=True):
        totals = slices[value]
        bars = [charts.score_bar(totals.tallies[key]) for key in suite.tallies]
        bars += [charts.metric_bar(metric, metric.figure().held) for metric in totals.metrics.values()]
        link = items_link(name, suite=suite.name, group=group_name(group_field(grid.field), value))
        rows.append([link, span(size), *([span(cell), drawn] for cell, drawn in zip(cells, bars, strict=True))])
    return part(grid.title, table(grid.title, [text for text, _ in head], rows), tag("p.small.dim", grid.note))


def _matrix(label: str, rows: Sequence[Sequence[StyledText]]) -> Html:
    return tag("div.matrix", _table_of(label, rows))


def _table_of(label: str, rows: Sequence[Sequence[StyledText]]) -> Html | None:
    head, *body = rows
    return table(label, [text for text, _ in head], ([*map(span, row)] for row in body))


def _hot_spots(suite: SuiteState) -> Iterator[Html]:
    for spot in hot_spots(suite)[:_MAX_LISTED]:
        yield items_link(metrics.hot_spot_text(spot), suite=suite.name, group=group_name(spot.field, spot.value))


def _failures(suite: SuiteState) -> Iterator[Html]:
    failing, more = failing_items(suite, _MAX_LISTED)
    for item, misses in failing:
        link = items_link(
            formatting.item_name(suite, item), suite=suite.name, item=item_key(suite.name, item.id, item.trial)
        )
        yield tag("div.finding", link, (tag("div", miss.text(300)) for miss in misses[:3]))
    if more:
        yield tag("p", items_link(f"and {plural(more, 'more failing item')}", suite=suite.name, status="not passed"))


def _errors(suite: SuiteState) -> Iterator[Html]:
    groups = error_groups(suite)
    for group in groups[:_MAX_LISTED]:
        hit = f" on {plural(len(group.items), 'item')}: {formatting.listing(group.items, 3)}" if group.items else ""
        where = formatting.place(group.detail.file, group.detail.line) if group.detail else None
        yield tag("div.finding", tag("b", group.source), hit, tag("pre", group.text(2000)), tag("div.small.dim", where))
    if len(groups) > _MAX_LISTED:
        more = plural(len(groups) - _MAX_LISTED, "more distinct error")
        yield tag("p", items_link(f"and {more}", suite=suite.name, status="error"))


def _agreement(suite: SuiteState, scorer_id: str, found: Calibration) -> Html | None:
    pairs = judged_outputs.disagreements(suite, scorer_id)
    listed = [*map(_disagreement, pairs[:_MAX_DISAGREEMENTS])]
    more = tag("p.dim", f"and {len(pairs) - len(listed):,} more") if len(pairs) > len(listed) else None
    title = f"{plural(len(pairs), 'disagreement')} in the part that is not held out"
    return part(
        f"How far {scorer_id} agrees with people",
        tag(
            "div.columns",
            _matrix("Verdicts of the judge and of people", calibration.matrix_rows(found)),
            _table_of("Agreement", calibration.figure_rows(found)),
        ),
        bullets(map(span, calibration.remarks(found))),
        tag("details", tag("summary", title), listed, more) if pairs else None,
    )


def _disagreement(pair: JudgedOutput) -> Html:
    output = pair.output
    texts = judged_outputs.output_texts(output)
    rows = ([tag("dt", name), tag("dd", one_line(text, 1000))] for name, text in texts.items())
    return tag("div.finding", badge(judged_outputs.verdict_text(pair)), " ", tag("b", output.case), tag("dl", rows))
