"""Checks the mocks of a case, and that a suite's tools can be mocked at all."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

from evaltui.context.mocks import Mock
from evaltui.core.errors import SuiteError
from evaltui.core.locations import Location
from evaltui.core.text import did_you_mean
from evaltui.scoring.filtering import name_of_tool
from evaltui.targets.recording import declared

_EXAMPLE = '{"tool": "find_order", "args": {"id": "A-17"}, "result": …}'
_FIELDS = ["tool", "args", "result", "error"]


def checked_mocks(mocks: Any, label: str, where: Location | None) -> tuple[Mock, ...]:
    """Return a case's mocks with each tool as its name. Raises `SuiteError` for one of another shape."""
    if not isinstance(mocks, list | tuple):
        raise SuiteError(f"mocks of {label} must be a list, such as [{_EXAMPLE}].", where)
    for number, mock in enumerate(mocks, 1):
        if problem := _problem_of(mock):
            raise SuiteError(f"mock {number} of {label} {problem}", where)
    return tuple({**mock, "tool": name_of_tool(mock["tool"])} for mock in mocks)


def _problem_of(mock: Any) -> str | None:
    if not isinstance(mock, Mapping) or not isinstance(name_of_tool(mock.get("tool")), str):
        return f"must name its tool, as in {_EXAMPLE}."
    for key in mock.keys() - _FIELDS:
        return (
            f'has the unknown field "{key}".{did_you_mean(str(key), _FIELDS) or " It may have args, result or error."}'
        )
    if not isinstance(mock.get("args"), Mapping | None):
        return "must have a dict as its args."
    has_error = mock.get("error") is not None
    if (has_error and mock.get("result") is not None) or not (has_error or "result" in mock):
        return "must have either a result or an error."
    return None


def check_tools_can_be_mocked(
    mocked: Iterable[tuple[str, Location | None]],
    agents_tools: Iterable[object] | None,
    deny: bool,
    where: Location | None,
) -> None:
    """Refuse mocks and `deny` that no call would reach, since the real tools would then run.

    `agents_tools` is given where the target is an `Agent`. A function may build one as it runs, with any tools.
    """
    if agents_tools is None and "evaltui.targets.agent" in sys.modules:
        return
    known = sorted({*(name for kind, name in declared if kind == "tool"), *map(name_of_tool, agents_tools or ())})
    mend = " Mark it with @tool, and import it before the suite is built."
    for name, case_where in mocked:
        if name not in known:
            raise SuiteError(
                f'no tool is named "{name}", so its mock would not be used.{did_you_mean(name, known) or mend}',
                case_where,
            )
    if deny and not known:
        raise SuiteError(
            'unmocked="deny" can stop only functions with @tool and an Agent\'s tools, and there are none.', where
        )
