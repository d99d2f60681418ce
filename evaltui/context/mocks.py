"""A case's answers for tool calls, which stand in for the tools themselves."""

import threading
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from evaltui.core.errors import EvaltuiError
from evaltui.core.text import one_line
from evaltui.core.values import private_copy, to_data, to_text
from evaltui.results.records import Span

Mock = Mapping[str, Any]  # "tool", optionally "args", and "result" or "error"


class ToolDenied(EvaltuiError):
    """A tool call has no mock, and its tool has other mocks in this case or the suite has `unmocked="deny"`."""


class ToolError(Exception):
    """What a mock's `error` is raised as."""


class Mocks:
    """One item's mocks. Each answers one call: the first that has its tool's name and its arguments."""

    def __init__(self, mocks: Sequence[Mock], *, deny: bool) -> None:
        self._mocks, self._deny = mocks, deny
        self._unused = list(range(len(mocks)))
        self._lock = threading.Lock()
        self.asked_of_agent: set[str] = set()  # the names of the tools that an `Agent` was asked for
        self.denied: ToolDenied | None = None  # the first refusal, which counts even if the agent catches it

    def covers(self, name: str) -> bool:
        """Whether this tool must never really run in this item."""
        return self._deny or any(mock["tool"] == name for mock in self._mocks)

    def take(self, name: str, arguments: Mapping[str, Any]) -> int | None:
        """Use up the mock for a call and return its index, or None to run the tool. Raises `ToolDenied`."""
        given = to_data(arguments)
        with self._lock:
            index = next((index for index in self._unused if _fits(self._mocks[index], name, given)), None)
            if index is not None:
                self._unused.remove(index)
            elif self.covers(name):
                denial = ToolDenied(f"{name}({one_line(to_text(given), 200)}) was not run: {self._why_none(name)}.")
                self.denied = self.denied or denial
                raise denial
        return index

    def answer(self, index: int) -> Any:
        """Return a mock's result, or raise its error."""
        mock = self._mocks[index]
        if (error := mock.get("error")) is not None:
            raise error if isinstance(error, BaseException) else ToolError(to_text(error))
        return private_copy(mock.get("result"))

    def check_none_bypassed(self, spans: Iterable[Span], marked: Container[str]) -> None:
        """Raise if the spans show that a mocked or denied tool really ran, because it has no `@tool`."""
        for name in (span.name for span in spans if span.kind == "tool" and span.finished):
            is_handoff = name.startswith("transfer_to_")  # between a framework's agents, with no effect of its own
            if self.covers(name) and name not in marked and name not in self.asked_of_agent and not is_handoff:
                raise EvaltuiError(f"{name} really ran, since evaltui cannot mock or deny it. Mark it with @tool.")

    def _why_none(self, name: str) -> str:
        named = [index for index, mock in enumerate(self._mocks) if mock["tool"] == name]
        if left := [index for index in named if index in self._unused]:
            wanted = one_line(to_text(self._mocks[left[0]].get("args")), 200)
            return f'its next mock is for {wanted}. Add a mock for this call, or one with no "args" for any call'
        if named:
            return "its mocks are used up. Each answers one call, so add another to the case"
        return 'it has no mock, and the suite has unmocked="deny"'


mocks_in_use: set[Mocks] = set()  # those of the targets that are running


def _fits(mock: Mock, name: str, given: dict[str, Any]) -> bool:
    wanted = to_data(mock.get("args") or {})
    return mock["tool"] == name and all(key in given and _same(given[key], value) for key, value in wanted.items())


def _same(one: Any, other: Any) -> bool:
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)
