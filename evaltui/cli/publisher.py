"""Ends a run: compares it with the baseline, writes its reports and prints its summary."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection
from contextlib import suppress
from typing import TYPE_CHECKING, TextIO

from msgspec.structs import replace

from evaltui.analysis.exit_code import exit_code
from evaltui.core.errors import UsageError
from evaltui.core.settings import Settings
from evaltui.reports.destinations import own_stream, same_place
from evaltui.reports.printer import Printer
from evaltui.reports.publish import check_destinations, publish
from evaltui.reports.terminal import print_summary
from evaltui.results.run_state import ExitCode, RunState

if TYPE_CHECKING:
    from evaltui.analysis.comparison import RunComparison


class RunPublisher:
    """Publishes a run's results. It is made before the run, so that a wrong path or baseline costs nothing."""

    def __init__(self, settings: Settings) -> None:
        self._settings = Settings()
        self.baseline: RunState | None = None
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        check_destinations(settings)
        if not settings.baseline:
            self.baseline = None
            if settings.fail_on_regression:
                raise UsageError("--fail-on-regression needs --baseline FILE or --baseline last to compare with.")
        elif not (settings.baseline == self._settings.baseline == "last"):  # under watch, it stays the same run
            self.baseline = _open_baseline(settings.baseline, enforced=settings.fail_on_regression)
        self._settings = settings
        reports = settings.reports.values()
        # A report on the standard output must be all that is there.
        self.stream: TextIO = sys.stderr if any(own_stream(path) == 1 for path in reports) else sys.stdout

    def publish(self, state: RunState) -> list[str]:
        """Write the reports. Returns a message for each that could not be written."""
        return self._publish(state, self._compare(state))

    def conclude(self, state: RunState, only: Collection[str] | None = None) -> int:
        """Write the reports, print the summary and return the exit code. A report that is missing fails the job."""
        comparison = self._compare(state)
        code = exit_code(state, comparison)
        problems = self._publish(state, comparison)
        if code is ExitCode.USAGE and state.exit_code() is ExitCode.OK:
            problems.append(f"No score pairs up with one in {self._settings.baseline}, so no regression could show.")
        if comparison and comparison.enforced and (comparison.regressed or not comparison.complete):
            from evaltui.cli.run_references import reject_run

            reject_run(state.info.id)
        try:
            if self._settings.baseline == "last":
                Printer(self.stream).line((self._last_run_text(), "dim"))
            report = self._settings.json if state.info.id is None and not problems else None
            report = report if report and os.path.isfile(report) and own_stream(report) is None else None
            print_summary(state, self.stream, comparison=comparison, only=only, report=report)
        except OSError:  # a closed pipe changes no verdict
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.stream.fileno())
        with suppress(OSError):
            for problem in problems:
                Printer(sys.stderr).line(("evaltui:", "bad"), f" {problem}")
        return ExitCode.USAGE if problems and code == ExitCode.OK else code

    def _last_run_text(self) -> str:
        if self.baseline is None:
            return "There is no earlier whole run, so nothing is compared."
        older = ", or an older one for a suite that it lacks" if self.baseline.from_older_runs else ""
        return f"The baseline is run {self.baseline.info.id}{older}."

    def _compare(self, state: RunState) -> RunComparison | None:
        if self.baseline is None:
            return None
        from evaltui.analysis.comparison import compare_runs

        return compare_runs(self.baseline, state, enforced=self._settings.fail_on_regression)

    def _publish(self, state: RunState, comparison: RunComparison | None) -> list[str]:
        if self._settings.fail_on_regression and state.info.selection.shard:
            state.info = replace(state.info, fail_on_regression=True)
        state.slice_by(self._settings.by)
        settings = self._settings
        if why := self._reason_to_keep_baseline(state, comparison):
            kept = f"{settings.json} is the baseline, and was left as it is: {why}"
            return [kept, *publish(state, replace(settings, json=None), comparison, self.baseline)]
        return publish(state, settings, comparison, self.baseline)

    def _reason_to_keep_baseline(self, state: RunState, comparison: RunComparison | None) -> str | None:
        """Why the JSON report may not replace the baseline. A run that failed against it would pass against itself."""
        settings = self._settings
        if not (settings.json and settings.baseline and same_place(settings.json, settings.baseline)):
            return None
        if settings.fail_on_regression and exit_code(state, comparison) is not ExitCode.OK:
            return "this run did not pass. To accept its results, run once without --fail-on-regression."
        try:
            from evaltui.analysis.baselines import check_baseline

            check_baseline(state, "this run")
        except UsageError as error:
            return str(error)
        return None


def _open_baseline(reference: str, *, enforced: bool) -> RunState | None:
    from evaltui.cli.run_references import NO_LAST_RUN, open_baseline

    if (baseline := open_baseline(reference, enforced=enforced)) is not None:
        from evaltui.analysis.baselines import check_baseline

        check_baseline(baseline, f"The baseline {reference}")
    elif enforced:
        raise UsageError(f"{NO_LAST_RUN}. Run once without --fail-on-regression.")
    return baseline
