"""The commands that run no suite."""

import argparse
import os
import re
import sys
from contextlib import closing
from datetime import datetime

from msgspec.structs import replace

from evaltui.analysis.comparison import RunComparison, check_baseline, compare_runs, compare_suites
from evaltui.cli.arguments import add_commands, run_parser
from evaltui.cli.config import load_settings
from evaltui.cli.publisher import RunPublisher
from evaltui.cli.terminal_guard import guarding_terminal
from evaltui.core.errors import UsageError
from evaltui.core.text import did_you_mean, one_line, plural
from evaltui.presentation import formatting
from evaltui.presentation.styled import Style
from evaltui.reports import terminal
from evaltui.reports.json_report import read_report
from evaltui.reports.printer import Printable, Printer
from evaltui.results.run_state import ExitCode, RunState
from evaltui.results.suite_state import SuiteState
from evaltui.store import history, judge_cache, outputs, recordings
from evaltui.store.database import FOLDER
from evaltui.store.history import History, PastRun


def run_command(arguments: list[str]) -> int:
    flags = add_commands(argparse.ArgumentParser(prog="evaltui")).parse_args(arguments)
    handlers = {"init": _init, "runs": _runs, "show": _show, "compare": _compare, "merge": _merge}
    return (handlers | {"calibrate": _calibrate, "clean": _clean, "completion": _completion})[flags.command](flags)


def _refuse(problem: str) -> None:
    raise UsageError(problem)


def _init(flags: argparse.Namespace) -> int:
    from evaltui.cli.init import init

    out = Printer(sys.stdout)
    for path in init(flags.folder):
        out.line(f"wrote {path}")
    out.line("Run it with `evaltui`, or once with `evaltui --headless`.")
    return ExitCode.OK


def _runs(flags: argparse.Namespace) -> int:
    with closing(History(os.getcwd(), _refuse)) as past:
        runs = past.runs(flags.limit)
    out = Printer(sys.stdout)
    if not runs:
        out.line("No runs yet in this folder.")
        return ExitCode.OK
    header: list[Printable] = [(name, "dim") for name in ("run", "started", "verdict", "items", "commit", "suites")]
    out.table([header, *map(_row_of, runs)], indent=0)
    return ExitCode.OK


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


def _open_run(reference: str) -> RunState:
    """A report's path, a run's number, or "last"."""
    if os.path.exists(reference) or not (reference.isdecimal() or reference == "last"):
        return read_report(reference)
    with closing(History(os.getcwd(), _refuse)) as past:
        run_id = next((run.id for run in past.runs(1)), 0) if reference == "last" else min(int(reference), 2**62)
        state = past.load(run_id)
    if state is None:
        problem = "no run has been made" if reference == "last" else f"there is no run {reference}"
        raise UsageError(f"{problem} in this folder. `evaltui runs` lists those that are kept.")
    return state


def _open_run_or_suite(reference: str) -> tuple[RunState, RunState | SuiteState]:
    """The run that `reference` names, and the part of it that is meant: all, or the suite after a colon."""
    splits = [(reference[:index], reference[index + 1 :]) for index, mark in enumerate(reference) if mark == ":"]
    for run, name in [] if os.path.exists(reference) else splits:
        if run.isdecimal() or run == "last" or os.path.isfile(run):
            state = _open_run(run)
            names = [suite.name for suite in state.suites]
            if (suite := state.suite(name)) is None:
                hint = did_you_mean(name, names) or f" It has: {formatting.listing(names)}."
                raise UsageError(f'{run} has no suite "{name}".{hint}')
            return state, suite
    state = _open_run(reference)
    return state, state


def _show(flags: argparse.Namespace) -> int:
    state, settings = _open_run(flags.run), load_settings({})
    baseline = _open_run(flags.baseline) if flags.baseline else None
    state.slice_by(flags.by or ())
    if flags.item is not None:
        found = [(suite, item) for suite in state.suites for item in suite.finished_items() if flags.item in item.id]
        if not found:
            raise UsageError(f'no item\'s id has "{flags.item}".')
        from evaltui.reports.trace import print_item

        for suite, item in found:
            print_item(suite, item, sys.stdout)
    elif flags.headless or not (sys.stdin.isatty() and sys.stdout.isatty()):
        comparison = compare_runs(baseline, state) if baseline else None
        terminal.print_summary(state, sys.stdout, comparison=comparison)
    else:
        from evaltui.tui.launch import show_run

        title = flags.run if os.path.exists(flags.run) else f"run {state.info.id}"
        with guarding_terminal(), closing(History(os.getcwd(), state.warn)) as past:
            show_run(state, title=title, settings=settings, history=past, baseline=baseline)
    return ExitCode.OK


def _compare(flags: argparse.Namespace) -> int:
    (before_run, before), (_, after) = _open_run_or_suite(flags.before), _open_run_or_suite(flags.after)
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
    terminal.print_comparison(comparison, sys.stdout)
    if not flags.fail_on_regression:
        return ExitCode.OK
    if not comparison.has_pairs:
        raise UsageError("no score pairs up, so no regression could show. Items pair by id.")
    if not (comparison.regressed or complete):
        Printer(sys.stdout).line(("INCOMPLETE", "bad"), "  one side is incomplete, and could hide a regression")
    if comparison.regressed:
        return ExitCode.FAILED
    return ExitCode.OK if complete and comparison.complete else ExitCode.INCOMPLETE


def _as_suite(side: RunState | SuiteState, other: RunState | SuiteState, reference: str) -> SuiteState:
    """A run that is compared with a suite stands for its suite of that name, or for its only one."""
    if isinstance(side, SuiteState):
        return side
    assert isinstance(other, SuiteState)
    suite = side.suites[0] if len(side.suites) == 1 else side.suite(other.name)
    if suite is None:
        raise UsageError(f"{reference} has {plural(len(side.suites), 'suite')}. Name one, as in {reference}:SUITE.")
    return suite


def _merge(flags: argparse.Namespace) -> int:
    from evaltui.analysis.merging import merge

    settings = load_settings({name: value for name, value in vars(flags).items() if name not in ("command", "files")})
    state = merge([(path, read_report(path)) for path in flags.files])
    # A shard leaves thresholds and means to the merge, so the flags that it was given for them hold here.
    if state.info.fail_on_regression:
        if not settings.baseline:
            raise UsageError(
                "the shards ran with --fail-on-regression, which only the merge can decide. Add --baseline."
            )
        settings = replace(settings, fail_on_regression=True)
    state.info = replace(state.info, strict=settings.strict or state.info.strict)
    return RunPublisher(settings).conclude(state)


def _calibrate(flags: argparse.Namespace) -> int:
    from evaltui.cli.calibrate import calibrate

    return calibrate(flags)


def _clean(flags: argparse.Namespace) -> int:
    parts = {
        "history": history.NAME,
        "outputs": outputs.NAME,
        "judgements": judge_cache.NAME,
        "recordings": recordings.NAME,
    }
    chosen = [part for part in parts if getattr(flags, part)] or list(parts)
    out = Printer(sys.stdout)
    for part in chosen:
        paths = [os.path.join(FOLDER, parts[part] + suffix) for suffix in ("-wal", "-shm", "")]
        paths = list(filter(os.path.exists, paths))
        size = sum(map(os.path.getsize, paths))
        try:
            for path in paths:
                os.remove(path)
        except OSError as error:
            raise UsageError(f"{error.filename} cannot be deleted: {error.strerror}.") from None
        out.line(f"{part}: deleted {size / 1e6:.2f} MB" if paths else f"{part}: nothing stored")
    return ExitCode.OK


def _completion(flags: argparse.Namespace) -> int:
    import shtab

    script = shtab.complete(add_commands(run_parser(paths=False)), shell=flags.shell)
    # shtab cannot offer commands and paths in one position, so bash falls back to its own completion of paths.
    print(re.sub(r"(?m)^complete (?=.*-F _shtab_evaltui)", "complete -o default ", script))
    return ExitCode.OK
