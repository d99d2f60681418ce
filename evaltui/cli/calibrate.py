"""`evaltui calibrate`: scores the labelled outputs, with one judge model or several, and calls no target."""

import argparse
import sys

from msgspec.structs import replace

from evaltui.analysis.calibration import calibrations
from evaltui.cli.config import load_settings
from evaltui.cli.run import run_files
from evaltui.core.errors import UsageError
from evaltui.core.text import one_line
from evaltui.labels.files import shared_name
from evaltui.reports.calibration import print_calibration, print_ranking
from evaltui.reports.printer import Printer
from evaltui.reports.terminal import suite_failure_text
from evaltui.results.run_state import ExitCode, RunState
from evaltui.results.suite_state import SuiteState
from evaltui.session.launch import worker_environment


def calibrate(flags: argparse.Namespace) -> int:
    given = {name: value for name, value in vars(flags).items() if name not in ("command", "judges") and value != []}
    settings = replace(load_settings(given), labels_only=True)
    runs: dict[str, RunState] = {}
    for model in dict.fromkeys(getattr(flags, "judges", None) or [settings.judge]):
        state = runs[model or ""] = run_files(replace(settings, judge=model), worker_environment()).state
        if state.info.interrupted:
            return ExitCode.INTERRUPTED
        if broken := next((suite for suite in state.suites if suite.error is not None), None):
            Printer(sys.stderr).block(suite_failure_text(broken))
            return ExitCode.INCOMPLETE if broken.loaded else ExitCode.USAGE
        if settings.max_judge_calls is not None:  # the cap is for all the models together
            settings = replace(settings, max_judge_calls=settings.max_judge_calls - state.judge_calls().live)
    suites = [suite for state in runs.values() for suite in state.suites]
    if not any(map(calibrations, suites)):
        raise UsageError(
            "no suite has labels. Press m in the dashboard to label outputs, or name a table with Suite(labels=…)."
        )
    out = Printer(sys.stdout)
    for first in _one_of_each_group(next(iter(runs.values()))):
        _print_suite(out, first, {model: state.suite(first.name) or first for model, state in runs.items()})
    for cause in dict.fromkeys(suite.ending.cut_short for suite in suites if suite.ending and suite.ending.cut_short):
        out.wrapped(("cut short", "bad"), f": {one_line(cause, 400)}")
    errors = any(found.errors for suite in suites for found in calibrations(suite).values())
    return ExitCode.INCOMPLETE if errors else ExitCode.OK


def _one_of_each_group(state: RunState) -> list[SuiteState]:
    """Pick one suite of each group of variants, since they share their labels, scorers and calibration."""
    groups: dict[str, SuiteState] = {}
    for suite in state.suites:
        groups.setdefault(shared_name(suite.plan), suite)
    return list(groups.values())


def _print_suite(out: Printer, suite: SuiteState, by_model: dict[str, SuiteState]) -> None:
    for info in suite.plan.scorers:
        has_labels = info.id in calibrations(suite)
        if has_labels and info.judge_steps and len(by_model) > 1:
            print_ranking(out, by_model, info)
        elif has_labels or (info.judge_steps and info.turn is None):
            print_calibration(out, suite, info)
        else:
            continue
        out.line()
