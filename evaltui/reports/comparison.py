"""Prints a comparison of two runs as text."""

from collections.abc import Collection
from typing import TextIO

from evaltui.analysis.comparison import RunComparison, SuiteComparison
from evaltui.analysis.score_changes import ItemChange
from evaltui.core.text import one_line
from evaltui.presentation import changes
from evaltui.presentation.formatting import listing
from evaltui.reports.printer import Printable, Printer


def print_comparison(
    comparison: RunComparison | SuiteComparison, stream: TextIO, *, only: Collection[str] | None = None
) -> None:
    if isinstance(comparison, SuiteComparison):
        comparison = RunComparison([comparison])
    out = Printer(stream)
    for suite in comparison.suites:
        if only is None or suite.name in only:
            _print_suite(out, suite)
            out.line()
    for note in changes.run_notes(comparison):
        out.wrapped(note)
    label, style = changes.conclusion(comparison)
    out.wrapped((label, style), "  ", listing(comparison.reasons(), 6, "; ", 200))
    stream.flush()


def _print_suite(out: Printer, suite: SuiteComparison) -> None:
    against = " against the baseline" if suite.before_name == suite.name else ""
    out.wrapped((changes.title(suite), "bold"), against, "  ", (changes.counts_text(suite), "dim"))
    for line in changes.eval_change_lines(suite):
        out.wrapped(("eval changed", "warn"), "  ", one_line(line, 400), indent=2, hang=14)
    rows: list[list[Printable]] = []
    for row in changes.change_rows(suite):
        fewer = f"on {row.cases:,}" if row.cases is not None and row.cases < suite.paired_items else ""
        rows.append(
            [one_line(row.change.id, 48), row.values, row.difference, (row.interval, "dim"), fewer, row.finding]
        )
    out.table(rows, indent=2)
    sides: list[tuple[str, Printable, list[ItemChange]]] = [
        ("worse", ("▼ ", "bad"), suite.regressions),
        ("better", ("▲ ", "good"), suite.improvements),
    ]
    for word, mark, items in sides:
        for item in changes.largest(items):
            out.wrapped(mark, (one_line(item.id, 60), "bold"), "  ", changes.item_text(item), indent=2)
        if len(items) > changes.MAX_CHANGES:
            out.line((f"… and {len(items) - changes.MAX_CHANGES:,} more got {word}", "note"), indent=2)
    for change in suite.prompt_changes[: changes.MAX_PROMPT_CHANGES]:
        out.wrapped((changes.prompt_change_title(change), "note"), indent=2)
        out.wrapped("".join(text for text, _ in changes.prompt_change_words(change, brackets=True)), indent=4)
    for note in changes.suite_notes(suite):
        out.wrapped(note, indent=2)
