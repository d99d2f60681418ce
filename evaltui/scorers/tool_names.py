"""Tools named by text, by the tool itself, or by a function of the run."""

import inspect
from collections.abc import Callable
from typing import Any

from evaltui.base.errors import SuiteError
from evaltui.scorers.building import expectation, listed
from evaltui.scorers.comparing import as_data
from evaltui.scoring.filtering import name_of_tool
from evaltui.scoring.run import Run
from evaltui.targets.recording import declared

Tool = str | Callable[..., Any]


def tool_name(tool: Any) -> str:
    name = tool if isinstance(tool, str) else name_of_tool(tool)
    if not isinstance(name, str) or not name.strip() or name == "<lambda>":
        raise ValueError(f"must be a tool or its name, not {tool!r}.")
    return name.strip()


def tool_names(tools: Any) -> list[str]:
    """From one tool, a list, or a cell that holds a JSON list or names between commas."""
    if isinstance(tools, str):
        data = as_data(tools)
        tools = data if isinstance(data, list) else tools.split(",")
    return [tool_name(each) for each in (tools if isinstance(tools, list | tuple) else [tools])]


def expected_tools(given: Any, what: str) -> tuple[Callable[[Run], list[str]], Any]:
    """A reader of the names, and what stands for them in an id."""
    if callable(given) and reads_run(given):
        return expectation(given, what, tool_names), given
    read = expectation([given] if callable(given) else given, what, tool_names)
    names = tool_names(given)
    return read, ", ".join(names)


def calls_made(names: list[str]) -> str:
    return f"called {listed(names, 8)}" if names else "called no tool"


def reads_run(function: Callable[..., Any]) -> bool:
    """Taking one kind for the other could pass `did_not_call` for ever, so a doubtful function is refused."""
    name = getattr(function, "__name__", None)
    if hasattr(function, "__evaltui_records__") or isinstance(getattr(function, "name", None), str):
        return False
    if name in (None, "<lambda>"):
        return True
    parameters = list(inspect.signature(function).parameters.values())
    if not parameters or any(each.default is each.empty for each in parameters[1:]):
        return False
    first = parameters[0]
    if first.name == "run" or first.annotation is Run or str(first.annotation).rpartition(".")[2] == "Run":
        return True
    if first.annotation in (first.empty, Any, "Any"):
        raise SuiteError(
            f'{name} could be a tool, or a function of the run that names one. For a tool, write "{name}" in quotes; '
            f"otherwise call its parameter `run`."
        )
    return False


def misspelling(forbidden: list[str], called: list[str]) -> str | None:
    """Why a forbidden name may mean a `@tool` that was called. A misspelt name would pass on every item."""
    from difflib import get_close_matches

    marked = {name.casefold(): name for name in called if ("tool", name) in declared}
    for name in forbidden:
        if ("tool", name) not in declared and (close := get_close_matches(name.casefold(), marked, 1, 0.9)):
            return f'"{marked[close[0]]}" was called, and no @tool is named "{name}". Mend it, or pass the tool itself'
    return None
