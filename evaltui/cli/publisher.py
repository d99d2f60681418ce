"""Ends a run: compares it with the baseline, writes its reports and prints its summary."""

import os
import sys
from collections.abc import Collection
from contextlib import suppress
from typing import TextIO

from msgspec.structs import replace

from evaltui.analysis.comparison import RunComparison, check_baseline, compare_runs, exit_code
from evaltui.core.errors import UsageError
from evaltui.core.settings import Settings
from evaltui.reports.destinations import own_stream, same_place
from evaltui.reports.printer import Printer
from evaltui.reports.publish import check_destinations, publish
from evaltui.reports.terminal import print_summary
from evaltui.results.run_state import ExitCode, RunState


class RunPublisher:
    """Made before the run, so that a wrong path or baseline costs nothing."""

    def __init__(self, settings: Settings) -> None:
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        check_destinations(settings)
        self.baseline: RunState | None = None
        if settings.baseline:
            from evaltui.reports.json_report import read_report

            self.baseline = read_report(settings.baseline)
            check_baseline(self.baseline, f"The baseline {settings.baseline}")
        elif settings.fail_on_regression:
            raise UsageError("--fail-on-regression needs --baseline FILE to compare with.")
        self._settings = settings
        reports = filter(None, (settings.json, settings.junit, settings.markdown))
        # A report on the standard output must be all that is there.
        self.stream: TextIO = sys.stderr if any(own_stream(path) == 1 for path in reports) else sys.stdout

    def publish(self, state: RunState) -> list[str]:
        """Write the reports. Returns a message for each that could not be written."""
        return self._publish(state, self._compare(state))

    def conclude(self, state: RunState, only: Collection[str] | None = None) -> int:
        """The exit code. A report that was asked for and is missing must not leave a job green."""
        comparison = self._compare(state)
        code = exit_code(state, comparison)
        problems = self._publish(state, comparison)
        if code is ExitCode.USAGE and state.exit_code() is ExitCode.OK:
            problems.append(f"No score pairs up with one in {self._settings.baseline}, so no regression could show.")
        try:
            print_summary(state, self.stream, comparison=comparison, only=only)
        except OSError:  # a closed pipe changes no verdict
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.stream.fileno())
        with suppress(OSError):
            for problem in problems:
                Printer(sys.stderr).line(("evaltui:", "bad"), f" {problem}")
        return ExitCode.USAGE if problems and code == ExitCode.OK else code

    def _compare(self, state: RunState) -> RunComparison | None:
        if self.baseline is None:
            return None
        return compare_runs(self.baseline, state, enforced=self._settings.fail_on_regression)

    def _publish(self, state: RunState, comparison: RunComparison | None) -> list[str]:
        if self._settings.fail_on_regression and state.info.selection.shard:
            state.info = replace(state.info, fail_on_regression=True)
        state.slice_by(self._settings.by)
        settings = self._settings
        if why := self._reason_to_keep_baseline(state, comparison):
            kept = f"{settings.json} is the baseline, and was left as it is: {why}"
            return [kept, *publish(state, replace(settings, json=None), comparison)]
        return publish(state, settings, comparison)

    def _reason_to_keep_baseline(self, state: RunState, comparison: RunComparison | None) -> str | None:
        """Why the JSON report may not replace the baseline. A run that failed against it would pass against itself."""
        settings = self._settings
        if not (settings.json and settings.baseline and same_place(settings.json, settings.baseline)):
            return None
        if settings.fail_on_regression and exit_code(state, comparison) is not ExitCode.OK:
            return "this run did not pass. To accept its results, run once without --fail-on-regression."
        try:
            check_baseline(state, "this run")
        except UsageError as error:
            return str(error)
        return None
