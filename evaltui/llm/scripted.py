"""A model that answers offline, from a function."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count
from typing import Any

from msgspec.structs import replace

from evaltui.context.awaiting import call
from evaltui.core.errors import ModelError, SuiteError, TimedOut
from evaltui.core.secrets import redact
from evaltui.core.values import to_data, to_text
from evaltui.llm.request import ModelReply, ModelRequest
from evaltui.traces.messages import ToolCall


class ScriptedModel:
    """Answers with `function(request)`, sync or async. For samples, and for unit tests of scorers.

    The request has `instructions`, `prompt`, `messages`, `attachments`, `tools` and `schema`. Return text, or a dict or
    pydantic model, which is validated like any reply. For an `Agent`, a `ToolCall` or a list of them calls tools.
    """

    __slots__ = ("function", "label")

    def __init__(self, function: Callable[[ModelRequest], Any]) -> None:
        if not callable(function):
            raise SuiteError('ScriptedModel takes a function of the request, such as `lambda request: "yes"`.')
        self.function = function
        name = getattr(function, "__name__", "")
        self.label = f"scripted/{name}" if name.isidentifier() else "scripted"

    def __repr__(self) -> str:
        return f"<ScriptedModel {self.label}>"

    def answer(self, request: ModelRequest) -> ModelReply:
        try:
            value = call(self.function, request)
        except TimedOut:
            raise
        except Exception as error:  # the model failed, so a gate must not score 0 for it
            raise ModelError(redact(f"{self.label} raised {type(error).__name__}: {error}")) from error
        if value is None:
            raise ModelError(f"{self.label} returned None. Return text, a dict, a pydantic model or a ToolCall.")
        calls = value if isinstance(value, list | tuple) else [value]
        if calls and all(isinstance(asked, ToolCall) for asked in calls):
            numbers = count(1 + sum(len(message.tool_calls) for message in request.messages))
            named = [
                replace(asked, id=asked.id or f"call_{next(numbers)}", args=to_data(asked.args)) for asked in calls
            ]
            return ModelReply("", tuple(named))
        if hasattr(value, "model_dump_json"):
            return ModelReply(value.model_dump_json(by_alias=True))
        return ModelReply(to_text(value))
