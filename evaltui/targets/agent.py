"""A small tool-calling loop over evaltui's model client."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from evaltui.core.errors import EvaltuiError, SuiteError
from evaltui.core.locations import caller
from evaltui.core.text import plural
from evaltui.llm.client import Client, current_context
from evaltui.llm.options import KeyFunction, Options
from evaltui.llm.request import ModelRequest
from evaltui.llm.scripted import ScriptedModel
from evaltui.targets.built_in import BuiltInTarget
from evaltui.targets.recording import recorded
from evaltui.traces.messages import Message, ToolCall
from evaltui.traces.reading import read_input
from evaltui.traces.thinking import split_thinking
from evaltui.traces.trace import MARK

if TYPE_CHECKING:
    from evaltui.llm.tools import Tool


class Agent(BuiltInTarget):
    """A target that lets a model call `tools` until it answers, in at most `max_steps` replies.

    A tool is a function, sync or async. The model sees its name, docstring and parameters. The other arguments
    are those of `Judge`.
    """

    shows_tools = True
    takes_messages = True
    extras = frozenset({"history"})

    def __init__(
        self,
        model: str | ScriptedModel,
        instructions: str,
        tools: Iterable[Callable[..., Any]] = (),
        max_steps: int = 10,
        base_url: str | None = None,
        api_key: str | KeyFunction | None = None,
        *,
        max_tokens: int | None = None,
        temperature: float | None = None,
        headers: Mapping[str, str] | None = None,
        extra_body: Mapping[str, Any] | None = None,
        retries: int | None = None,
    ) -> None:
        if not isinstance(instructions, str):
            raise SuiteError(f"instructions must be text, not {type(instructions).__name__}.")
        if type(max_steps) is not int or max_steps < 1:
            raise SuiteError(f"max_steps must be a whole number, 1 or more, not {max_steps!r}.")
        if not isinstance(tools, Iterable) or not all(map(callable, tools := tuple(tools))):
            raise SuiteError("tools must be a list of functions, such as tools=[find_book].")
        options = Options(model, base_url, api_key, headers, max_tokens, temperature, extra_body, retries)
        self.model = model
        self.instructions = instructions
        self.tools = tuple(tools)
        self.max_steps = max_steps
        self.where = caller()
        self._client = Client(options.checked(), self.where)
        self.label = options.label
        self.scripted = isinstance(model, ScriptedModel)
        self._toolbox: dict[str, Tool] | None = None

    def __repr__(self) -> str:
        return f"Agent(model={self.model!r}, {plural(len(self.tools), 'tool')})"

    @property
    def functions(self) -> tuple[object, ...]:
        return self.tools

    def check(self) -> None:
        """Raise `SuiteError` for a wrong model, address, key or tool. Sends nothing."""
        self._client.check()
        self._tools_by_name()

    def __call__(self, input: Any, history: Sequence[Message] = ()) -> list[Message]:
        """Run the loop, and return the new assistant messages. Each tool call holds its result or its error."""
        context, endpoint, tools = current_context("target"), self._client.endpoint(), self._tools_by_name()
        specs = tuple(tool.spec for tool in tools.values())
        earlier = _with_call_ids((*(read_input(list(history)) if history else ()), *read_input(input)))
        said: list[Message] = []
        echoes: dict[int, Any] = {}
        for _ in range(self.max_steps):
            request = ModelRequest(self.instructions, (*earlier, *said), specs, echoes=echoes)
            reply = self._client.complete(request, endpoint, context)
            thinking, text = split_thinking(reply.text)  # secrets stay, so that a check for leaks can see them
            calls = []
            for asked in reply.tool_calls:
                if context.abandoned:
                    raise context.timed_out()
                if mocks := context.item_context.mocks:
                    mocks.asked_of_agent.add(asked.name)
                calls.append(tools[asked.name].run(asked) if asked.name in tools else _unknown(asked, tools))
                if mocks and mocks.denied:
                    raise mocks.denied
            if reply.echo is not None:
                echoes[len(request.messages)] = reply.echo
            said.append(Message("assistant", text, tuple(calls), reply.reasoning or thinking))
            if not calls:
                return said
        last = ", ".join(call.name + (f" ({call.error})" if call.error else "") for call in said[-1].tool_calls)
        raise EvaltuiError(
            f"The agent was still calling tools after {plural(self.max_steps, 'step')}, last {last}. "
            "Raise `max_steps` if it needs more."
        )

    def _tools_by_name(self) -> dict[str, Tool]:
        if self._toolbox is None:
            self._toolbox = self._describe_tools() if self.tools else {}
        return self._toolbox

    def _describe_tools(self) -> dict[str, Tool]:
        from evaltui.llm.tools import Tool, name_of

        described: dict[str, Tool] = {}
        for number, function in enumerate(self.tools, 1):
            if (name := name_of(function)) is None:
                raise SuiteError(
                    f"tool {number} needs a name of up to 64 ASCII letters, digits, _ or -. Define it with def.",
                    self.where,
                )
            if name in described:
                raise SuiteError(f'two tools are named "{name}". Rename one.', self.where)
            try:
                is_marked = getattr(function, MARK, ("",))[0] == "tool"
                described[name] = Tool(function, name)
                described[name].function = function if is_marked else recorded("tool", function, name)
            except Exception as error:
                cause = str(error).partition("\n")[0].partition(". ")[0]
                raise SuiteError(
                    f'tool "{name}" cannot be described to a model: {cause}. '
                    "Give its parameters types that JSON can hold.",
                    self.where,
                ) from None
        return described


def _unknown(asked: ToolCall, tools: Iterable[str]) -> ToolCall:
    return replace(asked, error=f'there is no tool named "{asked.name}". Tools: {", ".join(tools) or "none"}')


def _with_call_ids(messages: tuple[Message, ...]) -> list[Message]:
    """Give every tool call an id. Providers pair results with calls by id, which hand-written history may lack."""
    return [
        replace(
            message,
            tool_calls=tuple(
                replace(call, id=call.id or f"past_{at}_{n}") for n, call in enumerate(message.tool_calls)
            ),
        )
        for at, message in enumerate(messages)
    ]
