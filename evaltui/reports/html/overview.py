"""Builds the cards about the whole run: leaderboards, the comparison with a baseline, and cost."""

from collections.abc import Iterator, Sequence

from evaltui.analysis.bill import bill
from evaltui.analysis.comparison import RunComparison, SuiteComparison
from evaltui.analysis.leaderboard import leaderboard, scorers_of, variant_of
from evaltui.core.text import one_line, plural
from evaltui.presentation import changes, formatting, spending
from evaltui.presentation import leaderboard as board_text
from evaltui.presentation.marks import Gauge
from evaltui.reports.html import charts
from evaltui.reports.html.items import item_key
from evaltui.reports.html.markup import Content, Html, badge, bullets, items_link, span, table, tag
from evaltui.results.plan_records import ScorerInfo
from evaltui.results.report_records import Leaderboard
from evaltui.results.run_state import RunState
from evaltui.results.suite_state import SuiteState


def leaderboard_card(members: Sequence[SuiteState]) -> Html:
    board = leaderboard(members)
    suites, columns = board_text.ranked(board, members), board_text.columns(board, members)
    rows: list[list[Content]] = [
        [
            [
                items_link(variant_of(suite).name, suite=suite.name),
                " ",
                tag("span.small.dim", board_text.role_text(suite)),
            ],
            *(span(column.cells[at]) for column in columns),
        ]
        for at, suite in enumerate(suites)
    ]
    facts = formatting.joined([members[0].plan.path, *board_text.facts(members)])
    return tag(
        "div.card",
        tag("header", tag("h2", f"Leaderboard of {board.group}"), tag("span.facts", facts)),
        (tag("p.lead", span(conclusion)) for conclusion in board_text.conclusions(board, members)),
        table("Leaderboard", ["variant", *(column.title for column in columns)], rows),
        tag("p.small.dim", board_text.LEGEND) if board_text.has_clear_difference(board) else None,
        bullets([tag("b", suite.name), f": {why}"] for suite, why in board_text.troubles(suites)),
        tag("div.columns.part", (_variant_charts(board, suites, info) for info in scorers_of(members)[:1])),
    )


def _variant_charts(board: Leaderboard, suites: Sequence[SuiteState], info: ScorerInfo) -> Iterator[Html]:
    """Draw the score that ranks the variants, alone and against their cost, or else their time."""
    by_cost = any(row.cost_per_item for row in board.rows)
    bars, points = [], []
    for rank, (row, suite) in enumerate(zip(board.rows, suites, strict=True), 1):
        if (mean := (row.scores | row.gates).get(info.id)) is not None:
            style = formatting.suite_outcome(suite)[1]
            bars.append(_bar_row(f"{rank}. {row.variant}", mean / info.scale, style, formatting.score_text(mean, info)))
            if (x := row.cost_per_item if by_cost else row.latency_ms.get("p50")) is not None:
                points.append(charts.Point(rank, row.variant, x, mean / info.scale, style))
    name = one_line(info.id, 60)
    if len(bars) > 1:
        yield tag("figure", tag("figcaption", f"{name}, by variant"), tag("div.bars", bars))
    if len(points) > 1 and any(point.x for point in points):
        title = f"{name} against the {'cost' if by_cost else 'median time'} of an item"
        yield charts.scatter(points, title, info.scale, formatting.dollars_text if by_cost else formatting.duration)


def _bar_row(name: str, share: float | None, style: str, value: Content) -> Content:
    return [tag("span", name), tag("span") if share is None else charts.bar(Gauge(share, style)), tag("span", value)]


def comparison_card(comparison: RunComparison) -> Html:
    commit = comparison.baseline_commit and f"commit {comparison.baseline_commit[:12]}"
    return tag(
        "div.card",
        tag("header", tag("h2", "Against the baseline"), tag("span.facts", commit)),
        tag("p.lead", span(changes.conclusion(comparison))),
        bullets([*comparison.reasons(), *changes.run_notes(comparison)]),
        map(_compared_suite, sorted(comparison.suites, key=lambda suite: (not suite.regressed, _is_same(suite)))),
    )


def _is_same(suite: SuiteComparison) -> bool:
    return not (suite.items or suite.eval_changes or suite.prompt_changes or suite.reasons())


def _compared_suite(suite: SuiteComparison) -> Html:
    summary = tag("summary", tag("b", changes.title(suite)), " ", tag("span.dim", changes.counts_text(suite)))
    return tag("details.compared", summary, _suite_changes(suite), open=not _is_same(suite))


def _suite_changes(suite: SuiteComparison) -> Iterator[Content]:
    if lines := changes.eval_change_lines(suite):
        yield tag("div.notice", tag("b", "The eval itself changed"), bullets(lines))
    rows: list[list[Content]] = [
        [row.change.id, badge(row.finding), row.values, row.difference, row.interval, row.cases_text]
        for row in changes.change_rows(suite)
    ]
    yield table("Changes", ["score", "finding", "before → now", "difference", "95% interval", "cases"], rows)
    for word, items in (("worse", suite.regressions), ("better", suite.improvements)):
        if items:
            listed: list[Content] = [
                [
                    items_link(item.id, suite=suite.name, item=item_key(suite.name, item.id)),
                    " ",
                    changes.item_text(item),
                ]
                for item in changes.largest(items)
            ]
            listed.append(items_link("List them all", suite=suite.name, change=word))
            yield tag("details", tag("summary", f"{plural(len(items), 'case')} got {word}"), bullets(listed))
    for change in suite.prompt_changes[: changes.MAX_PROMPT_CHANGES]:
        words = map(span, changes.prompt_change_words(change, brackets=False))
        yield tag("div.finding", tag("b", changes.prompt_change_title(change)), tag("pre", words))
    yield from (tag("p.small.dim", note) for note in changes.suite_notes(suite))


def cost_card(state: RunState) -> Html | None:
    """Chart what each suite's target, judges and simulated user spent, or return None if none used a model."""
    charges = [
        (f"{suite.name} · {spender}" if len(state.spenders) > 1 else spender, charge)
        for suite in state.spenders
        for spender, charge in bill([suite]).items()
        if spending.usage_and_cost_text(charge)
    ]
    if not charges:
        return None
    most = max(charge.dollars or 0 for _, charge in charges)
    rows = [
        _bar_row(name, charge.dollars / most if charge.dollars else None, "note", spending.usage_and_cost_text(charge))
        for name, charge in charges
    ]
    header = tag("header", tag("h2", "Cost"), tag("span.facts", spending.spent_text(state.spenders)))
    return tag("div.card", header, tag("div.bars.costs", rows))
