"""Describes a Python function to a model, and runs the calls that the model asks for."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from time import perf_counter
from typing import Annotated, Any

from msgspec.structs import replace
from pydantic import ConfigDict, Field, ValidationError, create_model
from pydantic.fields import FieldInfo

from evaltui.context.awaiting import call
from evaltui.context.call import milliseconds
from evaltui.core.errors import ModelError, TimedOut
from evaltui.core.secrets import redact
from evaltui.core.values import private_copy, snapshot
from evaltui.llm.request import ToolSpec
from evaltui.llm.schemas import describe_problems
from evaltui.traces.messages import ToolCall


def name_of(function: Any) -> str | None:
    """A function's name, if providers take it as a tool's."""
    name = getattr(function, "__name__", None) or getattr(getattr(function, "func", None), "__name__", "")
    return name if re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) else None


class Tool:
    """A function, with its description for the model and the validator of its arguments."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self.function = function
        declared = inspect.signature(function, eval_str=True).parameters.values()
        fixed = getattr(function, "keywords", None) or {}  # of a functools.partial: not the model's to see or set
        named = [param for param in declared if param.kind not in (param.VAR_POSITIONAL, param.VAR_KEYWORD)]
        self.fixed = set(fixed)
        # Aliases, because a parameter may have a name that pydantic keeps for itself.
        self.parameters = {f"field_{n}": param for n, param in enumerate(named) if param.name not in fixed}
        fields: dict[str, Any] = {
            field: (
                Annotated[Any if param.annotation is param.empty else param.annotation, Field(alias=param.name)],
                ... if param.default is param.empty else param.default,
            )
            for field, param in self.parameters.items()
        }
        takes_more = any(param.kind is param.VAR_KEYWORD for param in declared)
        self.model = create_model(name, __config__=ConfigDict(extra="allow" if takes_more else "forbid"), **fields)
        schema = self.model.model_json_schema()
        del schema["title"]
        if not takes_more:
            del schema["additionalProperties"]  # not every provider knows the keyword
        self.spec = ToolSpec(name, inspect.getdoc(getattr(function, "func", function)) or "", schema)

    def run(self, asked: ToolCall) -> ToolCall:
        """Run a call, and return it with its result or with the error to tell the model."""
        if not isinstance(asked.args, dict):
            return replace(asked, error="the arguments are not a valid JSON object")
        try:
            given = self.model.model_validate(private_copy(asked.args))
        except ValidationError as error:
            return replace(asked, error=f"wrong arguments: {describe_problems(error.errors())}")
        args = []
        kwargs = {name: value for name, value in (given.model_extra or {}).items() if name not in self.fixed}
        for field, parameter in self.parameters.items():
            if parameter.kind is parameter.POSITIONAL_ONLY:
                args.append(getattr(given, field))
            elif parameter.name in asked.args or isinstance(parameter.default, FieldInfo):
                kwargs[parameter.name] = getattr(given, field)
        started = perf_counter()
        result = problem = None
        try:
            result = snapshot(call(self.function, *args, **kwargs))
        except (TimedOut, ModelError):  # the run's trouble, not the tool's answer
            raise
        except Exception as error:
            problem = redact(f"{type(error).__name__}: {error}")
        return replace(asked, result=result, error=problem, duration_ms=milliseconds(perf_counter() - started))
