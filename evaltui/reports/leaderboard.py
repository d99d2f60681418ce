"""Prints the variants of a suite as one table, with its conclusion."""

from collections.abc import Sequence

from evaltui.analysis.leaderboard import leaderboard, variant_of
from evaltui.core.text import one_line
from evaltui.presentation import formatting
from evaltui.presentation.leaderboard import (
    LEGEND,
    columns,
    conclusions,
    facts,
    has_clear_difference,
    ranked,
    role_text,
    troubles,
)
from evaltui.reports.printer import Printable, Printer, width_of
from evaltui.results.suite_state import SuiteState


def print_leaderboard(out: Printer, members: Sequence[SuiteState]) -> None:
    board = leaderboard(members)
    suites, shown = ranked(board, members), columns(board, members)
    out.wrapped((board.group, "bold"), "  ", (formatting.joined([members[0].plan.path, *facts(members)]), "dim"))
    if triggers := dict.fromkeys(note for suite in members for note in (suite.trigger, suite.target_note) if note):
        out.wrapped((formatting.listing(list(triggers), 3, " · ", 200), "note"), indent=2)
    names = [
        one_line(variant_of(suite).name, 40) + (f" ({role})" if (role := role_text(suite)) else "") for suite in suites
    ]
    # Columns that a terminal has no room for go in a further table, so that no row wraps.
    room = (out.width or 10_000) - 2 - max(map(width_of, ["variant", *names]))
    while shown:
        used, count = 0, 0
        for column in shown:
            used += 2 + max(map(width_of, [column.title, *(text for text, _ in column.cells)]))
            count += used <= room or not count
        page, shown = shown[:count], shown[count:]
        header: list[Printable] = [(title, "dim") for title in ("variant", *(column.title for column in page))]
        rows: list[list[Printable]] = [[name, *(column.cells[at] for column in page)] for at, name in enumerate(names)]
        out.table([header, *rows], indent=2)
        out.line()
    for conclusion in conclusions(board, members):
        out.wrapped(conclusion, indent=2)
    if has_clear_difference(board):
        out.wrapped((LEGEND, "dim"), indent=2)
    for suite, why in troubles(suites):
        out.wrapped(
            (one_line(suite.name), formatting.suite_outcome(suite)[1] if suite.counts else "dim"), f": {why}", indent=2
        )
