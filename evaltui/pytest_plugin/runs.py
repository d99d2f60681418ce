"""Runs suites one at a time, as pytest asks for them, in one session that lasts as long as the process."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import chdir
from io import StringIO

from msgspec.structs import replace

from evaltui.analysis.comparison import compare_runs
from evaltui.analysis.leaderboard import groups
from evaltui.cli.config import load_settings
from evaltui.cli.publisher import RunPublisher
from evaltui.cli.run_references import is_stored_run, reject_run
from evaltui.core.errors import UsageError
from evaltui.core.settings import ProviderLimits, Settings
from evaltui.core.text import one_line
from evaltui.reports.leaderboard import print_leaderboard
from evaltui.reports.printer import Printer
from evaltui.reports.terminal import suite_failure_text
from evaltui.results.records import RunInfo
from evaltui.results.run_state import RunState
from evaltui.results.suite_state import SuiteState
from evaltui.session.launch import worker_environment
from evaltui.session.requests import first_request
from evaltui.session.session import Session
from evaltui.worker.protocol import RunRequest


class PytestRuns:
    """Lists and runs suites for pytest. `share` is this process's number, from 0, and pytest-xdist's process count."""

    def __init__(self, root: str, flags: Mapping[str, object], *, share: tuple[int, int]) -> None:
        self._root = root
        with chdir(root):
            settings = load_settings(flags)
            # pytest writes its own reports, and its selection of tests must not pass for a whole run.
            self.settings = _share_limits(replace(settings, **dict.fromkeys(settings.reports)), *share)
            baseline = settings.baseline or ""
            is_used = settings.fail_on_regression or os.path.isfile(baseline) or is_stored_run(baseline)
            self._baseline = RunPublisher(self.settings).baseline if is_used else None
        self._session: _OneRun | None = None
        self._live_since = first_request("", self.settings).live_since
        self._names: dict[str, list[str]] = {}
        self._asked: set[tuple[str, str]] = set()
        self._warned: set[str] = set()
        self._has_regressed = False

    def suites_in(self, path: str) -> list[str] | SuiteState:
        """The names of a file's suites, or the state that tells why it did not load."""
        if path not in self._names:
            registry = self._serve(RunRequest(path=path, list_only=True, live_since=self._live_since)).registry
            if unloaded := registry.states(path, None):
                registry.remove(path)
                return unloaded[0]
            self._names[path] = registry.names(path)
        return self._names[path]

    def run(self, path: str, name: str) -> SuiteState | None:
        """Run a suite, unless it is a control that has just run for the test of another variant."""
        is_first_time = (path, name) not in self._asked
        self._asked.add((path, name))
        if is_first_time and self._session and (ran := self._session.registry.states(path, name)) and ran[0].started:
            return ran[0]
        request = first_request(path, self.settings, name)
        if is_first_time:  # so that it replays what the file asked a model as it was listed
            request = replace(request, live_since=self._live_since)
        return next(iter(self._serve(request).registry.states(path, name)), None)

    def failure(self, suite: SuiteState) -> str | None:
        """Why the command line would exit with an error for this suite, if it would."""
        state = RunState(RunInfo(strict=self.settings.strict), [suite])
        regression = self._regression(suite, state)
        self._has_regressed = self._has_regressed or regression is not None
        if state.exit_code():
            run_id = self._session.state.info.id if self._session and os.getcwd() == self._root else None
            return suite_failure_text(suite, None if run_id is None else f"{run_id}:{suite.name}")
        return regression

    def _regression(self, suite: SuiteState, state: RunState) -> str | None:
        if self._baseline is None or not (self.settings.fail_on_regression and suite.counts):
            return None
        known = {old.name.partition("[")[0] for old in self._baseline.suites}  # variants may have come or gone
        if not any(name.partition("[")[0] in known for names in self._names.values() for name in names):
            return f"The baseline {self.settings.baseline} has none of this run's suites."
        # The suites that run as other tests are not missing from this run.
        others = {name for names in self._names.values() for name in names} - {suite.name}
        baseline = RunState(self._baseline.info, [old for old in self._baseline.suites if old.name not in others])
        baseline.from_older_runs = self._baseline.from_older_runs
        reasons = compare_runs(baseline, state).reasons()
        return one_line(f"{suite.name}: {'; '.join(reasons)}", 1000) if reasons else None

    def leaderboards_text(self) -> str:
        """The leaderboards of the variants that this process ran."""
        stream = StringIO()
        for members in groups(self._session.state.suites if self._session else ()).values():
            print_leaderboard(Printer(stream), members)
        return stream.getvalue()

    def new_warnings(self) -> list[str]:
        new = [text for text in self._session.state.warnings if text not in self._warned] if self._session else []
        self._warned.update(new)
        return new

    def close(self) -> None:
        if self._session is not None:
            self._session.close()
            if self._has_regressed:
                with chdir(self._root):
                    reject_run(self._session.state.info.id)

    def _serve(self, request: RunRequest) -> Session:
        with chdir(self._root):  # another test may have left it
            if self._session is None:  # only now, so that workers get the variables that conftest.py sets
                self._session = _OneRun(self.settings, worker_environment())
                self._session.controls.baseline = self._baseline
            self._session.serve_one(request)
        return self._session


class _OneRun(Session):
    """A session that records all the tests as one run, under one cap on judge calls. Listing is not recorded."""

    def __init__(self, settings: Settings, environment: dict[str, str]) -> None:
        super().__init__(settings, environment)
        self.records, self.serves_one_by_one = False, True

    def serve_one(self, request: RunRequest) -> None:
        self.records = self.holds_run = self.records or not request.list_only
        self.scheduler.keeps_last_file = self.records
        self.scheduler.queue.append(request)  # as it is: under pytest-xdist, this session may not have listed the file
        try:
            self.serve(until=lambda: self.idle)
        except KeyboardInterrupt:
            self.interrupt()
            raise
        except BaseException:  # such as pytest-timeout's, after which the next test runs
            self.cancel("stopped by pytest")
            raise

    def close(self) -> None:
        try:
            self.serve(until=lambda: self.idle)  # for the `finally` blocks of a suite that was stopped
            self.end_run()
        finally:
            super().close()
        if self.recording_files.problem:
            raise UsageError(self.recording_files.problem)


def _share_limits(settings: Settings, number: int, processes: int) -> Settings:
    """Split the limits on calls, so that the processes together keep to them."""
    is_first = number < processes  # a process that replaces a crashed one cannot know what that one spent

    def share_of(calls: int | None) -> int | None:
        return calls and (calls // processes + (number < calls % processes)) * is_first

    providers = {
        name: ProviderLimits(
            requests_per_minute=limits.requests_per_minute and limits.requests_per_minute / processes,
            max_in_flight=limits.max_in_flight and max(limits.max_in_flight // processes, 1),
        )
        for name, limits in settings.providers.items()
    }
    return replace(
        settings,
        max_judge_calls=share_of(settings.max_judge_calls),
        max_calls=share_of(settings.max_calls),
        max_cost=settings.max_cost and settings.max_cost / processes * is_first,
        providers=providers,
    )
