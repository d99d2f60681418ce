"""Decides which files hold suites, and makes a test of each suite."""

from __future__ import annotations

import os
import warnings
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from evaltui.core.errors import UsageError
from evaltui.core.text import one_line
from evaltui.pytest_plugin.runs import PytestRuns
from evaltui.reports.terminal import suite_failure_text
from evaltui.results.suite_state import SuiteState
from evaltui.session.requests import suite_files
from evaltui.suites.discovery import SUFFIX, discover

_FLAGS = ("strict", "record", "replay")
_SCORED_WARNING = pytest.StashKey[type[Warning]]()
_RUNS = pytest.StashKey[PytestRuns]()


class Collector:
    """The hooks that are registered only when the plugin is on."""

    def __init__(self, config: pytest.Config, scored_warning: type[Warning]) -> None:
        self._config = config
        config.stash[_SCORED_WARNING] = scored_warning
        self._configured_files: set[str] | None = None
        self._seen: dict[str, Path] = {}

    @pytest.hookimpl(tryfirst=True)  # before pytest-xdist starts its processes
    def pytest_sessionstart(self) -> None:
        config = self._config
        worker = getattr(config, "workerinput", None)
        share = (int(worker["workerid"].removeprefix("gw")), worker["workercount"]) if worker else (0, 1)
        try:
            flags = {name: value for name in _FLAGS if (value := config.getoption(f"evaltui_{name}"))}
            runs = PytestRuns(str(config.invocation_params.dir), flags, share=share)
            config.stash[_RUNS] = runs
            self._choose_paths(runs.settings.paths)
        except UsageError as error:
            raise pytest.UsageError(f"evaltui: {error}") from None

    def _choose_paths(self, configured: tuple[str, ...]) -> None:
        """Find suites under the command line's paths, else `[tool.evaltui]`'s. Raises if there are none."""
        config = self._config
        paths = [os.path.abspath(argument.partition("::")[0]) for argument in config.args]
        if config.args_source is not pytest.Config.ArgsSource.ARGS and configured != (".",):
            self._configured_files = set(suite_files(configured))
            config.args += [file for file in sorted(self._configured_files) if not _is_within(file, paths)]
            return
        typed = any(argument.startswith("--evaltui") for argument in config.invocation_params.args)
        whole_project = config.args_source is pytest.Config.ArgsSource.TESTPATHS
        if not (typed or whole_project) or config.getoption("pyargs") or not all(map(os.path.exists, paths)):
            return
        if not any(map(_is_suite_file, discover(paths)[0])):
            mend = "Add their folder to testpaths, or to paths under [tool.evaltui]."
            where = ", ".join(map(os.path.relpath, paths))
            raise UsageError(
                f"there is no *{SUFFIX} file in {where}. {mend if whole_project else '`evaltui init` writes one.'}"
            )

    @pytest.hookimpl(wrapper=True)
    def pytest_collect_file(
        self, file_path: Path, parent: pytest.Collector
    ) -> Generator[None, list[pytest.Collector], list[pytest.Collector]]:
        others = yield
        path = str(file_path)
        if not (_is_suite_file(path) if self._configured_files is None else path in self._configured_files):
            return others
        # pytest imports any Python file that the command line names. Only a test module is its to import.
        is_test_module = any(map(file_path.match, self._config.getini("python_files")))
        kept = [collector for collector in others if is_test_module or not isinstance(collector, pytest.Module)]
        if self._seen.setdefault(os.path.realpath(path), file_path) != file_path:  # a link to a file already collected
            return kept
        return [*kept, SuiteFile.from_parent(parent, path=file_path, is_test_module=is_test_module)]

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if file := self._config.getoption("evaltui_replay"):
            terminalreporter.write_line(f"evaltui: a replay of {file}, with no model request")
        if _RUNS in self._config.stash and (text := self._config.stash[_RUNS].leaderboards_text()):
            terminalreporter.section("evaltui variants")
            terminalreporter.write(text)

    def pytest_unconfigure(self) -> None:
        if _RUNS in self._config.stash:
            self._config.stash[_RUNS].close()


class SuiteFile(pytest.File):
    def __init__(self, *, is_test_module: bool, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._is_test_module = is_test_module

    def collect(self) -> Iterator[pytest.Item]:
        try:
            found = self.config.stash[_RUNS].suites_in(str(self.path))
        except UsageError as error:
            raise self.CollectError(f"evaltui: {error}") from None
        if not isinstance(found, SuiteState):
            yield from (SuiteTest.from_parent(self, name=one_line(name, 200), suite=name) for name in found)
        elif not self._holds_only_tests(found):
            if self._is_selected_from():  # pytest would say only that it found no such test
                raise self.CollectError(suite_failure_text(found))
            yield LoadFailure.from_parent(self, name="did_not_load", text=suite_failure_text(found))

    def _holds_only_tests(self, unloaded: SuiteState) -> bool:
        """Whether a file that did not load is just a test module whose name fits too, such as test_login_suite.py."""
        return self._is_test_module and (unloaded.error_cause == "no_suite" or b"evaltui" not in self.path.read_bytes())

    def _is_selected_from(self) -> bool:
        selections = (argument.partition("::") for argument in self.config.args)
        return any(
            name not in ("", "did_not_load") and Path(path).absolute() == self.path for path, _, name in selections
        )


class _Test(pytest.Item):
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.add_marker("evaltui")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class LoadFailure(_Test):
    """Reports a file that did not load as a failing test, not a collection error, so that other suites still run."""

    def __init__(self, *, text: str, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._text = text

    def runtest(self) -> None:
        pytest.fail(self._text, pytrace=False)


class SuiteTest(_Test):
    def __init__(self, *, suite: str, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._suite = suite

    def runtest(self) -> None:
        runs = self.config.stash[_RUNS]
        suite = runs.run(str(self.path), self._suite)
        if suite is None:
            pytest.fail(f'the file no longer has a suite named "{self.name}". Give it a fixed name=.', pytrace=False)
        self.user_properties.append(("verdict", suite.verdict or "none"))
        if failure := runs.failure(suite):
            pytest.fail(failure, pytrace=False)
        if not suite.counts and (reasons := suite.reasons()):
            pytest.skip(one_line(f"this variant does not decide the verdict: {'; '.join(reasons)}", 1000))
        for message in runs.new_warnings():
            self._warn(UserWarning(one_line(message, 1000)))
        if suite.verdict == "scored":
            warning = self.config.stash[_SCORED_WARNING]
            self._warn(warning(one_line(f"{suite.name} is scored: {'; '.join(suite.reasons())}", 1000)))

    def _warn(self, warning: Warning) -> None:
        try:
            warnings.warn_explicit(warning, type(warning), str(self.path), 0)
        except Warning:  # a filter made it an error, whose traceback would show only pytest's own code
            raise pytest.fail.Exception(f"{type(warning).__name__}: {warning}", pytrace=False) from None


def _is_suite_file(path: str) -> bool:
    return path.endswith(SUFFIX) and not os.path.basename(path).startswith(".")


def _is_within(path: str, folders: list[str]) -> bool:
    return any(map(Path(path).is_relative_to, folders))
