"""Reads the tools and calls that a check expects: from text, from the tool itself, or from a function of the run."""

import inspect
from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from typing import Any, NamedTuple

from evaltui.core.errors import SuiteError
from evaltui.core.lazy import lazy_pattern
from evaltui.core.text import one_line
from evaltui.core.values import to_data, to_text
from evaltui.scorers.code.characters import plain
from evaltui.scorers.code.comparing import as_data, parse_json, same_data
from evaltui.scorers.factory import expectation, listed
from evaltui.scoring.filtering import name_of_tool
from evaltui.scoring.run import Run
from evaltui.traces.messages import ToolCall
from evaltui.traces.trace import MARK

Tool = str | Callable[..., Any]

_SEPARATOR = lazy_pattern(r"[,;|\n、→]|->")
_NAME_KEYS = ("name", "tool", "tool_name")
_ARGUMENT_KEYS = ("args", "arguments", "tool_args", "input")
_DEFINITION_KEYS = ("id", "type", "description", "parameters", "input_schema", "strict")


class ExpectedCall(NamedTuple):
    name: str
    args: dict[str, Any]  # a call may have others too

    def matches(self, call: ToolCall) -> bool:
        if call.name != self.name or not self.args:
            return call.name == self.name
        given = to_data(call.args)
        if isinstance(given, str):
            with suppress(ValueError):
                given = parse_json(given)
        return isinstance(given, dict) and all(
            key in given and same_data(value, given[key]) for key, value in self.args.items()
        )

    def __str__(self) -> str:
        return f"{self.name} with {to_text(self.args)}" if self.args else self.name


def tool_name(tool: Any) -> str:
    name = tool if isinstance(tool, str) else name_of_tool(tool)
    if not isinstance(name, str) or not plain(name).strip() or name == "<lambda>":
        raise ValueError(f"must be a tool or its name, not {tool!r}.")
    return plain(name).strip()


def tool_names(tools: Any) -> list[str]:
    return [call.name for call in parse_calls(tools)]


def parse_calls(tools: Any) -> list[ExpectedCall]:
    """Read one tool, a list, or text that holds a list or names between separators. An entry may be a dict."""
    if isinstance(tools, str):
        data = as_data(tools)
        tools = _split_names(data) if isinstance(data, str) else data
    elif isinstance(tools, Set):
        tools = sorted(tools, key=tool_name)
    elif hasattr(tools, "tolist"):
        tools = tools.tolist()
    return [_parse_call(tool) for tool in (tools if isinstance(tools, list | tuple) else [tools])]


def _split_names(text: str) -> list[str]:
    parts = [part.strip(" \t\r[]()'\"`").removeprefix("- ") for part in _SEPARATOR.split(plain(text))]
    if any(mark in part for part in parts for mark in '{}[]("'):
        raise ValueError(f'must be names of tools, or a list such as ["find", "lend"], not {one_line(repr(text))}.')
    return [part for part in parts if part] or [""]


def _parse_call(tool: Any) -> ExpectedCall:
    if not isinstance(tool, Mapping):
        return ExpectedCall(tool_name(tool), {})
    fields = tool["function"] if isinstance(tool.get("function"), Mapping) else tool  # OpenAI's chat format nests it
    name = next((fields[key] for key in _NAME_KEYS if key in fields), None)
    args: Any = next((fields[key] for key in _ARGUMENT_KEYS if fields.get(key)), {})
    if name is None or fields.keys() - {*_NAME_KEYS, *_ARGUMENT_KEYS, *_DEFINITION_KEYS}:
        raise ValueError(f'must have a "name" and at most "args", not {one_line(repr(tool))}.')
    if isinstance(values := fields.get("parameters"), Mapping) and values.get("type") != "object":
        args = args or values  # no schema, so the arguments themselves
    return ExpectedCall(tool_name(name), parse_arguments(args))


def parse_arguments(value: Any) -> dict[str, Any]:
    data = as_data(value)
    if not isinstance(data, dict):
        raise ValueError(f'must be a dict such as {{"title": "Dune"}}, not {one_line(repr(value))}.')
    return data


def expected_calls(given: Any, what: str) -> tuple[Callable[[Run], list[ExpectedCall]], Any]:
    """Return a function that gives a run's expected calls, and their label for a scorer's id."""
    if callable(given) and reads_run(given):
        return expectation(given, what, parse_calls), given
    read = expectation([given] if callable(given) else given, what, parse_calls)
    return read, ", ".join(map(str, parse_calls(given)))


def calls_made(names: list[str]) -> str:
    return f"called {listed(names, 8)}" if names else "called no tool"


def reads_run(function: Callable[..., Any]) -> bool:
    """Whether a function reads the run, or else is a tool. A doubtful one is refused: a wrong guess always passes."""
    name = getattr(function, "__name__", None)
    if hasattr(function, MARK) or isinstance(getattr(function, "name", None), str):
        return False
    if name in (None, "<lambda>"):
        return True
    parameters = list(inspect.signature(function).parameters.values())
    if not parameters or any(parameter.default is parameter.empty for parameter in parameters[1:]):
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
