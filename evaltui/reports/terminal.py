"""The text that a headless run prints."""

from __future__ import annotations

from collections.abc import Collection
from io import StringIO
from typing import TYPE_CHECKING, TextIO

from evaltui.analysis.statistics import estimate
from evaltui.core.text import one_line, plural
from evaltui.presentation import formatting, metrics, spending
from evaltui.presentation.calibration import agreement_notes
from evaltui.presentation.findings import ErrorGroup, error_groups, failing_items, hints
from evaltui.reports.explain_command import run_reference, show_command, suite_reference
from evaltui.reports.printer import Printable, Printer
from evaltui.results.run_state import RunState
from evaltui.results.suite_state import SuiteState

if TYPE_CHECKING:
    from evaltui.analysis.comparison import RunComparison


__all__ = ["print_plan", "print_summary", "suite_failure_text"]

MAX_ITEMS = 10
MAX_ERRORS = 5
_MAX_MISSES = 5  # of one item
_CRASH_LINES = 6


def print_summary(
    state: RunState,
    stream: TextIO,
    *,
    comparison: RunComparison | None = None,
    only: Collection[str] | None = None,
    report: str | None = None,
) -> None:
    """Print each suite, or those in `only`, then the verdict of all. `report` is the file that holds this run."""
    out = Printer(stream)
    saved = run_reference(state, report)
    elsewhere = f"`{show_command(saved)}`" if saved is not None else "the --json report"
    suites = formatting.shown_suites(state)
    tables: dict[SuiteState, list[SuiteState]] = {}
    if any(suite.plan.variant for suite in suites):
        from evaltui.analysis.leaderboard import groups as variant_groups

        tables = {members[0]: members for members in variant_groups(suites).values() if len(members) > 1}
    in_tables = {suite for members in tables.values() for suite in members}
    for suite in suites:
        if (members := tables.get(suite)) and (only is None or any(member.name in only for member in members)):
            from evaltui.presentation.leaderboard import one_to_detail
            from evaltui.reports.leaderboard import print_leaderboard

            print_leaderboard(out, members)
            if detailed := one_to_detail(members):
                out.line()
                out.wrapped(("In ", "dim"), (one_line(detailed.name), "bold"), (":", "dim"), indent=2)
                _print_findings(out, detailed, elsewhere, suite_reference(saved, state, detailed))
            out.line()
        elif suite not in in_tables and (only is None or suite.name in only):
            _print_suite(out, suite)
            _print_findings(out, suite, elsewhere, suite_reference(saved, state, suite))
            out.line()
    if comparison is not None:
        from evaltui.reports.comparison import print_comparison

        print_comparison(comparison, stream, only=only)
        out.line()
    _print_warnings(out, state)
    if len(state.suites) > 1 and not state.is_empty:
        out.wrapped((formatting.joined([formatting.totals_text(state), spending.spent_text(state.spenders)]), "dim"))
    if replayed := spending.replay_text(state):
        out.wrapped((replayed, "note"))
    label, style, reasons = formatting.run_outcome(state, comparison)
    out.wrapped((label, style), "  ", formatting.listing(reasons, 6, "; ", 200))
    stream.flush()


def print_plan(state: RunState, stream: TextIO) -> None:
    """Print what a run would do, for --dry-run."""
    out = Printer(stream)
    items = calls = 0
    for suite in formatting.shown_suites(state):
        if suite.error is not None:
            _print_suite(out, suite)
            _print_findings(out, suite, "")
            out.line()
            continue
        plan = suite.plan
        target = f"target {plan.target}" if plan.target else "recorded outputs"
        out.wrapped(
            (suite.name, "bold"), "  ", (formatting.joined([plan.path, formatting.size_text(suite), target]), "dim")
        )
        rows: list[list[Printable]] = []
        for info in plan.scorers:
            count = formatting.applies_to(suite, info)
            labelled = plan.labelled.get(info.id, 0)
            planned = (count + labelled) * info.judge_steps
            size = plural(count, "item") + (f" and {plural(labelled, 'labelled output')}" if labelled else "")
            judges = ", ".join(info.models)  # a scripted model's label says so
            spend = f"up to {plural(planned, 'judge call')}" if planned else "0 judge calls"
            rows.append([one_line(info.id, 48), formatting.role_text(info), size, spend, (judges, "dim")])
            calls += planned
        rows += [[one_line(info.id, 48), metrics.role_text(info), "metric", "", ""] for info in plan.metrics]
        out.table(rows, indent=2)
        out.line()
        items += len(suite.items)
    _print_warnings(out, state)
    if broken := [suite.name for suite in state.suites if suite.error is not None]:
        out.line(("DRY RUN", "bad"), f"  did not load: {formatting.listing(broken)}")
    elif state.is_empty:
        label, style, reasons = formatting.run_outcome(state)
        out.line((label, style), "  ", *reasons)
    else:
        spend = f"up to {plural(calls, 'judge call')} before retries" if calls else "0 judge calls"
        out.line(("DRY RUN", "note"), f"  {plural(items, 'item')}, {spend}; nothing was called")
    stream.flush()


def suite_failure_text(suite: SuiteState, reference: str | None = None) -> str:
    """A suite's reasons, failing items and errors, as plain text."""
    stream = StringIO()
    out = Printer(stream)
    out.colour = False
    head, reasons = f"{suite.name}: {formatting.suite_outcome(suite)[0]}", suite.reasons()
    out.line(f"{head} ({'; '.join(reasons)})" if reasons else head)
    _print_metrics(out, suite)
    _print_findings(out, suite, "", reference)
    return stream.getvalue().rstrip()


def _print_warnings(out: Printer, state: RunState) -> None:
    for warning in state.warnings:
        out.wrapped(("warning", "warn"), ": ", one_line(warning, 1000))


def _print_suite(out: Printer, suite: SuiteState) -> None:
    facts = [suite.plan.path]
    if suite.loaded:
        took = suite.ending and suite.ending.duration_ms
        facts += [formatting.size_text(suite), formatting.duration(took) if took else ""]
    out.wrapped((suite.name, "bold"), "  ", formatting.suite_outcome(suite), "  ", (formatting.joined(facts), "dim"))
    if suite.stale:
        out.wrapped(("stale", "warn"), ": its files have changed since these results", indent=2)
    if suite.trigger or suite.target_note:
        out.wrapped((formatting.joined([suite.trigger, suite.target_note]), "note"), indent=2)
    rows: list[list[Printable]] = []
    unstable: dict[str, None] = {}
    for key, tally in suite.tallies.items():
        noise = estimate(suite, key)
        unstable |= dict.fromkeys(noise.unstable_items)
        mark, style = formatting.scorer_mark(suite, tally)
        rows.append(
            [
                (f"{mark} {one_line(key, 48)}", style if style in ("bad", "warn") else ""),
                (formatting.role_text(tally.info), "dim"),
                (formatting.mean_text(tally), "bold" if style == "dim" else style),
                (formatting.interval_text(tally.info, noise), "dim"),
                (formatting.coverage_text(suite, tally), "" if tally.scored < len(suite.items) else "dim"),
                f"judge {formatting.judge_text(suite, tally.info)}",
                (", ".join(formatting.scorer_notes(tally, noise) + agreement_notes(suite, tally.info)), "note"),
            ]
        )
    out.table(rows, indent=2)
    _print_metrics(out, suite)
    if spent := spending.suite_spending(suite):
        out.wrapped((formatting.joined(spent), "dim"), indent=2)
    if unstable:
        out.wrapped(("unstable", "warn"), f" across trials: {formatting.listing(list(unstable))}", indent=2)


def _print_metrics(out: Printer, suite: SuiteState) -> None:
    rows: list[list[Printable]] = []
    for key, tally in suite.metrics.items():
        mark, style = metrics.mark(suite, key)
        rows.append(
            [
                (f"{mark} {one_line(key, 48)}", style if style in ("bad", "warn") else ""),
                (metrics.role_text(tally.info), "dim"),
                (metrics.value_text(tally.value, tally.info), "bold" if style == "dim" else style),
                (metrics.coverage_text(suite, tally), "dim"),
                (", ".join(metrics.notes(suite, tally)), "note"),
            ]
        )
    out.table(rows, indent=2)


def _print_findings(out: Printer, suite: SuiteState, elsewhere: str, reference: str | None = None) -> None:
    """Print a suite's tables, failing items and errors. `reference` is what `evaltui show` finds the suite by."""
    for grid in metrics.grids(suite):
        out.line()
        out.wrapped((grid.title, "bold"), (f"  {grid.note}", "dim"), indent=2)
        out.table(grid.rows, indent=4)
    if spots := metrics.hot_spot_lines(suite):
        out.line()
    for spot in spots:
        out.wrapped(("hot spot", "warn"), f": {spot}", indent=2)
    where = f"; see {elsewhere}" if elsewhere else ""
    failing, more = failing_items(suite, MAX_ITEMS)
    for entry in failing:
        item = entry.item
        out.line()
        mark: Printable = ("✗ ", "bad") if entry.missed_gate else ("◐ ", "warn")
        name = formatting.item_name(suite, item)
        out.wrapped(mark, (name, "bold"), "  ", (formatting.place(item.file, item.line), "dim"), indent=2)
        from evaltui.presentation.inputs import question_text

        out.wrapped(("input   ", "dim"), one_line(question_text(item.input), 200), indent=4, hang=8)
        out.wrapped(("output  ", "dim"), one_line(formatting.answer_text(item), 200), indent=4, hang=8)
        for miss in entry.misses[:_MAX_MISSES]:
            out.wrapped(miss.text(), indent=4)
        if rest := [miss.info.id for miss in entry.misses[_MAX_MISSES:]]:
            out.wrapped(f"also missed: {formatting.listing(rest)}", indent=4)
    if more:
        out.line()
        out.wrapped((f"… and {plural(more, 'more failing item')}{where}", "note"), indent=2)
    for hint in hints(suite):
        out.line()
        out.wrapped(("note", "warn"), ": ", hint, indent=2)
    groups = error_groups(suite)
    for group in groups[:MAX_ERRORS]:
        out.line()
        _print_error(out, group)
    if len(groups) > MAX_ERRORS:
        out.line()
        out.wrapped((f"… and {plural(len(groups) - MAX_ERRORS, 'more distinct error')}{where}", "note"), indent=2)
    if reference is not None and (failing or suite.errors):
        worst = failing[0].item if failing else next((item for item in suite.finished_items() if item.has_error), None)
        if worst is not None:
            out.line()
            out.line(("To see why: ", "dim"), show_command(reference, worst.id), indent=2)


def _print_error(out: Printer, group: ErrorGroup) -> None:
    hit = f" on {plural(len(group.items), 'item')}: {formatting.listing(group.items, 3)}" if group.items else ""
    out.wrapped(("! error", "bad"), f" in {one_line(group.source, 200)}{hit}", indent=2)
    out.block(group.text(2000), indent=4)
    if group.reply is not None:
        out.wrapped(("the judge replied: ", "dim"), one_line(group.reply, 300) or "(nothing)", indent=4)
    if (detail := group.detail) is not None and detail.file:
        out.line((formatting.place(detail.file, detail.line), "note"), indent=4)
        if detail.kind != "judge":  # the user's code is not at fault there
            for line in (detail.excerpt or "").splitlines():
                out.line((line, "" if line.startswith(">") else "dim"), indent=4)
    elif detail is not None and detail.traceback:  # what a worker wrote as it crashed
        _, heading, rest = detail.traceback.rpartition("Current thread")  # Python's own dump, the innermost call first
        lines = (heading + rest).splitlines()
        out.block("\n".join(lines[:_CRASH_LINES] if heading else lines[-_CRASH_LINES:]), indent=4)
