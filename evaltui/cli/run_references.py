"""Opens the run that a command names: a report's path, a run's number, or `last`."""

import os
from contextlib import closing

from evaltui.analysis.baselines import check_baseline
from evaltui.core.errors import UsageError
from evaltui.core.text import did_you_mean
from evaltui.presentation import formatting
from evaltui.reports.json_report import read_report
from evaltui.results.records import RunInfo
from evaltui.results.run_state import RunState
from evaltui.results.suite_state import SuiteState
from evaltui.store.history import History

NO_LAST_RUN = "--baseline last found no earlier whole run in this folder"


def open_history() -> closing[History]:
    def refuse(problem: str) -> None:
        raise UsageError(problem)

    return closing(History(os.getcwd(), refuse))


def is_stored_run(reference: str) -> bool:
    return (reference.isdecimal() or reference == "last") and not os.path.exists(reference)


def open_run(reference: str) -> RunState:
    if not is_stored_run(reference):
        return read_report(reference)
    with open_history() as past:
        run_id = next((run.id for run in past.runs(1)), 0) if reference == "last" else min(int(reference), 2**62)
        state = past.load(run_id)
    if state is None:
        problem = "no run has been made" if reference == "last" else f"there is no run {reference}"
        raise UsageError(f"{problem} in this folder. `evaltui runs` lists those that are kept.")
    return state


def split_reference(reference: str) -> tuple[str, str | None]:
    """Split `RUN:SUITE`. A path and a suite's name may both hold colons."""
    splits = [(reference[:index], reference[index + 1 :]) for index, mark in enumerate(reference) if mark == ":"]
    for run, name in [] if os.path.exists(reference) else splits:
        if is_stored_run(run) or os.path.isfile(run):
            return run, name
    return reference, None


def open_run_or_suite(reference: str) -> tuple[RunState, RunState | SuiteState]:
    """Return the run that `reference` names, and the part of it that is meant: all, or the suite after a colon."""
    run, name = split_reference(reference)
    state = open_run(run)
    if name is None:
        return state, state
    if (suite := state.suite(name)) is None:
        names = [suite.name for suite in state.suites]
        hint = did_you_mean(name, names) or f" It has: {formatting.listing(names)}."
        raise UsageError(f'{run} has no suite "{name}".{hint}')
    return state, suite


def open_baseline(reference: str, later: RunInfo | None = None, *, enforced: bool = False) -> RunState | None:
    """Open a baseline for the run `later`, or for a new run. None if `last` finds nothing.

    `last` is each suite's latest whole result before that run. Under --fail-on-regression it passes over the runs
    that this flag rejected, or a regression would pass against itself on the second try.
    """
    if reference != "last" or not is_stored_run(reference):
        return open_run(reference)
    baseline: RunState | None = None
    with open_history() as past:
        runs = past.runs()
        own = (run.id for run in runs if later and (run.id, run.info.started_at) == (later.id, later.started_at))
        end = next(own, 2**62)
        for run in runs:
            if run.id >= end or run.outcome is None or (enforced and run.outcome.rejected):
                continue
            wanted = {name for name in run.outcome.suites if not (baseline and _has_later_result(baseline, name))}
            if not wanted or run.info.selection.narrows or (state := past.load(run.id)) is None:
                continue
            whole = [suite for suite in state.suites if suite.name in wanted and _is_whole(state.info, suite)]
            if baseline is not None:
                baseline.suites += whole
                baseline.from_older_runs.update(suite.name for suite in whole)
            elif whole:
                baseline = RunState(state.info, whole)
    return baseline


def reject_run(run_id: int | None) -> None:
    """Note that --fail-on-regression rejected a run. A history that cannot be written has been warned of already."""
    if run_id is not None:
        with closing(History(os.getcwd(), lambda problem: None)) as past:
            past.reject(run_id)


def _has_later_result(baseline: RunState, name: str) -> bool:
    """Whether the baseline has this suite, also if variants were added to it or removed from it since."""
    return any(
        name in (suite.name, suite.plan.variant.group)
        if suite.plan.variant
        else name == suite.name or name.startswith(f"{suite.name}[")
        for suite in baseline.suites
    )


def _is_whole(info: RunInfo, suite: SuiteState) -> bool:
    try:
        check_baseline(RunState(info, [suite]))
    except UsageError:
        return False
    return not suite.stale
