"""Which suites each file has, and the latest state of each."""

import os
from collections.abc import Iterator, Sequence

from evaltui.core.locations import display_path
from evaltui.results.plan_records import SuitePlan
from evaltui.results.records import ErrorDetail, SuiteEnd
from evaltui.results.run_state import RunState
from evaltui.results.suite_state import SuiteState


class SuiteRegistry:
    """Keeps `state.suites` in the order of the files, and of the suites in them."""

    def __init__(self, state: RunState, root: str) -> None:
        self._state = state
        self._root = root
        self._files: dict[str, dict[str, SuiteState | None]] = {}
        self._lines: dict[str, dict[str, int | None]] = {}
        self._broken: dict[str, SuiteState] = {}  # for a file that has never loaded

    def __iter__(self) -> Iterator[tuple[str, SuiteState]]:
        for path in sorted(self._files.keys() | self._broken.keys()):
            for suite in (self._broken.get(path), *self._files.get(path, {}).values()):
                if suite is not None:
                    yield path, suite

    def names(self, path: str) -> list[str]:
        return list(self._files.get(path, ()))

    def states(self, path: str, name: str | None) -> list[SuiteState]:
        """The state of one suite, or with no `name`, of all the file's suites."""
        named = self._files.get(path, {})
        states = (self._broken.get(path), *named.values()) if name is None else (named.get(name),)
        return [suite for suite in states if suite is not None]

    def clashes(self, path: str) -> Iterator[tuple[str, str, SuiteEnd]]:
        """Yield the file, name and error of each suite whose name an earlier file has, for the names in `path`."""
        for name in self.names(path):
            first, *others = sorted(other for other, names in self._files.items() if name in names)
            problem = f'two suites are named "{name}"; the other is in {display_path(first, self._root)}.'
            for other in others:
                file, line = display_path(other, self._root), self._lines[other][name]
                detail = ErrorDetail("suite", file=file, line=line, cause="name_clash")
                yield other, name, SuiteEnd(error=f"{problem} Give each its own name=.", error_detail=detail)

    def _first_file_with(self, name: str) -> str | None:
        return min((path for path, names in self._files.items() if name in names), default=None)

    def set_names(self, path: str, names: dict[str, int | None]) -> None:
        """Note a file's suites, with the line of each."""
        self._lines[path] = names
        before = self._files.get(path, {})
        self._files[path] = {name: before.get(name) for name in names}
        self._broken.pop(path, None)
        self._publish()

    def put(self, path: str, name: str, suite: SuiteState) -> None:
        """Set a suite's state. The one before becomes its `previous`, if that one ran to its end."""
        if (before := self._files[path].get(name)) is not None:
            whole = before.loaded and before.items and before.all_items_finished
            suite.previous, before.previous = before if whole else before.previous, None
        self._files[path][name] = suite
        self._publish()

    def put_unrun(self, path: str, name: str | None, ending: SuiteEnd, trigger: str | None) -> list[SuiteState]:
        """Set the state of a suite that never started, or with no `name`, of all the file's suites."""
        suites = []
        names: Sequence[str | None] = [name] if name else self.names(path)
        for known_name in names or [None]:
            shown = known_name or os.path.splitext(os.path.basename(path))[0]
            if self._first_file_with(shown) not in (None, path) or any(
                other != path and suite.name == shown for other, suite in self
            ):
                shown = f"{shown} ({display_path(path, self._root)})"
            suite = SuiteState(SuitePlan(shown, display_path(path, self._root)))
            suite.trigger = trigger
            suite.end(ending)
            suites.append(suite)
            if known_name is None:
                self._broken[path] = suite
                self._publish()
            else:
                self.put(path, known_name, suite)
        return suites

    def remove(self, path: str) -> None:
        self._files.pop(path, None)
        self._broken.pop(path, None)
        self._publish()

    def _publish(self) -> None:
        # A suite that -k leaves empty is no part of the run. An empty shard is, for the merge to count.
        self._state.suites = [suite for _, suite in self if suite.plan.total_cases or not suite.started]
