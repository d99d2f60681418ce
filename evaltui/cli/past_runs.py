"""`evaltui runs`, `show` and `compare`: the commands that read past runs and reports."""

import argparse
import os
import sys
from contextlib import closing
from datetime import datetime

from msgspec.structs import asdict

from evaltui.analysis.baselines import baseline_suite, check_baseline
from evaltui.analysis.comparison import RunComparison, compare_runs, compare_suites
from evaltui.cli.config import load_settings
from evaltui.cli.run_references import (
    NO_LAST_RUN,
    is_stored_run,
    open_baseline,
    open_history,
    open_run_or_suite,
    split_reference,
)
from evaltui.cli.terminal_guard import guarding_terminal
from evaltui.core.errors import UsageError
from evaltui.core.settings import Settings
from evaltui.core.text import one_line, plural
from evaltui.presentation import changes, formatting
from evaltui.presentation.styled import Style
from evaltui.reports import terminal
from evaltui.reports.comparison import print_comparison
from evaltui.reports.destinations import own_stream, write_file
from evaltui.reports.json_report import comparison_data, json_chunks, json_line, saved_comparison
from evaltui.reports.printer import Printable, Printer
from evaltui.reports.publish import check_destinations, write_reports
from evaltui.results.run_state import ExitCode, RunState
from evaltui.results.suite_state import SuiteState
from evaltui.store.history import History, PastRun, RunSummary


def runs(flags: argparse.Namespace) -> int:
    with open_history() as past:
        found = past.runs(flags.limit)
    out = Printer(sys.stdout)
    if flags.json:
        write_file("-", [json_line({"runs": list(map(_data_of, found))})])
    elif found:
        header: list[Printable] = [(name, "dim") for name in ("run", "started", "verdict", "items", "commit", "suites")]
        out.table([header, *map(_row_of, found)], indent=0)
    else:
        out.line("No runs yet in this folder.")
    return ExitCode.OK


def _data_of(run: PastRun) -> dict[str, object]:
    outcome = asdict(run.outcome) if run.outcome else dict.fromkeys(RunSummary.__struct_fields__)
    return asdict(run.info) | outcome | {"id": run.id, "status": run.label}


def _row_of(run: PastRun) -> list[Printable]:
    started = datetime.fromisoformat(run.info.started_at).astimezone().strftime("%Y-%m-%d %H:%M:%S")
    outcome, selection = run.outcome, run.info.selection
    styles: dict[str, Style] = {"passed": "good", "scored": "warn", "failed": "bad"}
    notes = [
        formatting.listing(outcome.suites, 3) if outcome else None,
        f"-k {one_line(selection.filter, 20)}" if selection.filter else None,
        f"--sample {selection.sample}" if selection.sample else None,
        "shard {}/{}".format(*selection.shard) if selection.shard else None,
        one_line(outcome.trigger, 50) if outcome and outcome.trigger else None,
    ]
    return [
        str(run.id),
        started,
        (run.label, styles.get(run.label, "")),
        f"{outcome.items:,}" if outcome else "",
        (run.info.commit or "")[:7],
        formatting.joined(notes),
    ]


def show(flags: argparse.Namespace) -> int:
    (state, part), settings = open_run_or_suite(flags.run), load_settings({})
    source = split_reference(flags.run)[0]
    if isinstance(part, SuiteState) and flags.item is None:
        raise UsageError(f"RUN:SUITE picks the suite for -k. Add -k ID, or show all of {source}.")
    if flags.full and flags.item is None:
        raise UsageError("--full prints the whole trace of an item. Name one with -k ID.")
    if flags.item is not None and (flags.html or flags.csv):
        raise UsageError("--html and --csv hold every item of the run. Leave out -k.")
    baseline = _baseline_for(state, flags.baseline) if flags.baseline else None
    state.slice_by(flags.by or ())
    if flags.item is not None:
        _show_items([part] if isinstance(part, SuiteState) else state.suites, flags)
        return ExitCode.OK
    comparison = compare_runs(baseline, state) if baseline else saved_comparison(state)
    if flags.html or flags.csv:
        _share(flags, state, comparison, baseline)
    elif flags.json:
        write_file("-", json_chunks(state, comparison))
    elif flags.headless or not (sys.stdin.isatty() and sys.stdout.isatty()):
        terminal.print_summary(
            state, sys.stdout, comparison=comparison, report=None if is_stored_run(source) else source
        )
    else:
        from evaltui.tui.launch import show_run

        if comparison and not baseline:  # the file has the changes, but not the baseline's items to set beside its own
            found = formatting.joined([changes.conclusion(comparison)[0], formatting.listing(comparison.reasons(), 3)])
            state.warn(f"Against its baseline: {found}. --headless prints the comparison.")
        title = f"run {state.info.id}" if is_stored_run(source) else source
        with guarding_terminal(), closing(History(os.getcwd(), state.warn)) as past:
            show_run(state, title=title, settings=settings, history=past, baseline=baseline)
    return ExitCode.OK


def _share(
    flags: argparse.Namespace, state: RunState, comparison: RunComparison | None, baseline: RunState | None
) -> None:
    """Write --html and --csv. The settings' files are left alone, since they hold the latest run."""
    if flags.json:
        raise UsageError("--json prints, and --html and --csv write a file instead. Run the command once for each.")
    settings = Settings(html=flags.html, csv=flags.csv)
    check_destinations(settings)
    if problems := write_reports(state, settings, comparison, baseline):
        raise UsageError(" ".join(problems))
    for path in settings.reports.values():
        if own_stream(path) is None:
            Printer(sys.stderr).line(f"wrote {path}")


def _baseline_for(state: RunState, reference: str, *, enforced: bool = False) -> RunState:
    if (baseline := open_baseline(reference, state.info, enforced=enforced)) is None:
        raise UsageError(f"{NO_LAST_RUN}. `evaltui runs` lists those that are kept.")
    return baseline


def _show_items(suites: list[SuiteState], flags: argparse.Namespace) -> None:
    from evaltui.reports.trace import print_item

    found = [(suite, item) for suite in suites for item in suite.finished_items() if flags.item in item.id]
    found = [(suite, item) for suite, item in found if item.id == flags.item] or found
    if not found:
        raise UsageError(f'no item\'s id has "{flags.item}".')
    if flags.json:
        items = [{"suite": suite.name, "status": suite.status_of(item), "item": item} for suite, item in found]
        write_file("-", [json_line({"items": items})])
        return
    for suite, item in found:
        print_item(suite, item, sys.stdout, brief=not flags.full)
    if not flags.full:
        Printer(sys.stdout).line(("Add --full for every message, prompt and step.", "dim"))


def compare(flags: argparse.Namespace) -> int:
    (before_run, before), (after_run, after) = open_run_or_suite(flags.before), open_run_or_suite(flags.after)
    is_one_run = (before_run.info.id, before_run.info.started_at) == (after_run.info.id, after_run.info.started_at)
    if flags.before == "last" and isinstance(after, RunState) and is_one_run:
        before = _baseline_for(after, "last", enforced=flags.fail_on_regression)  # and not the run against itself
    if isinstance(before, RunState) and isinstance(after, RunState):
        if flags.fail_on_regression:
            check_baseline(before, flags.before)
        comparison = compare_runs(before, after)
        complete = before.complete and after.complete
    else:
        first, second = _as_suite(before, after, flags.before), _as_suite(after, before, flags.after)
        if flags.fail_on_regression:
            check_baseline(RunState(before_run.info, [first]), flags.before)
        comparison = RunComparison([compare_suites(first, second)])
        complete = first.complete and second.complete
    if not comparison.suites:
        raise UsageError("the two have no suite in common. To compare two suites, name them: RUN:SUITE RUN:SUITE.")
    comparison.enforced = flags.fail_on_regression
    if is_shared := flags.html or flags.csv:
        _share(flags, after_run, comparison, before if isinstance(before, RunState) else before_run)
    elif flags.json:
        write_file("-", [json_line(comparison_data(comparison) | {"complete": complete and comparison.complete})])
    else:
        print_comparison(comparison, sys.stdout)
    if not flags.fail_on_regression:
        return ExitCode.OK
    if not comparison.has_pairs:
        raise UsageError("no score pairs up, so no regression could show. Items pair by id.")
    if not (comparison.regressed or complete or flags.json or is_shared):
        Printer(sys.stdout).line(("INCOMPLETE", "bad"), "  one side is incomplete, and could hide a regression")
    if comparison.regressed:
        return ExitCode.FAILED
    return ExitCode.OK if complete and comparison.complete else ExitCode.INCOMPLETE


def _as_suite(side: RunState | SuiteState, other: RunState | SuiteState, reference: str) -> SuiteState:
    """Return the suite to compare with `other`. A whole run gives its suite of that name, or its only one."""
    if isinstance(side, SuiteState):
        return side
    assert isinstance(other, SuiteState)
    suite = side.suites[0] if len(side.suites) == 1 else baseline_suite(side, other)
    if suite is None:
        raise UsageError(f"{reference} has {plural(len(side.suites), 'suite')}. Name one, as in {reference}:SUITE.")
    return suite
