"""Messages, tool calls and trajectories, whatever framework made them."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from msgspec import Struct, field

from evaltui.traces.shapes import parsed

MessageRole = Literal["system", "user", "assistant"]


class ToolCall(Struct, frozen=True, omit_defaults=True):
    """A call together with its result. One that never got a result is not `finished`."""

    name: str
    args: Any = field(default_factory=dict)
    result: Any = None
    error: str | None = None
    id: str = ""
    finished: bool = True
    duration_ms: float | None = None

    @property
    def failed(self) -> bool:
        """Whether the call raised, was flagged, never finished, or returned an `error` or MCP's `isError`."""
        if self.error is not None or not self.finished:
            return True
        result = parsed(self.result)
        return isinstance(result, Mapping) and (bool(result.get("error")) or result.get("isError") is True)

    @property
    def problem(self) -> str | None:
        """The call's error, or a sentence that says it never finished, or None."""
        return self.error if self.finished else self.error or "the call never finished"


class Message(Struct, frozen=True, omit_defaults=True):
    """One message of a conversation. There is no tool role: a result is part of the call that asked for it."""

    role: MessageRole
    content: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    reasoning: str | None = None
    id: str = ""
    attachments: tuple[str, ...] = ()  # each is its kind, such as "image". Those that were read are `Attachment`s.
    unread: tuple[str, ...] = ()  # blocks and fields that no reader knows, which may hold tool calls


class Conversation(tuple[Message, ...]):
    """Messages that all count as output, with any later user turns among them. No history is cut from them."""

    __slots__ = ()


class TrajectoryStep(Struct, frozen=True, omit_defaults=True):
    """A tool call, or a `@step`. Steps and calls made inside a `@step` are its `children`."""

    step_type: Literal["tool_call", "workflow_step"]
    name: str
    success: bool = True
    tool_args: Any = None
    tool_result: Any = None
    input: Any = None
    output: Any = None
    error: str | None = None
    duration_ms: float | None = None
    children: tuple["TrajectoryStep", ...] = ()

    @property
    def status(self) -> Literal["success", "failed"]:
        return "success" if self.success else "failed"

    @classmethod
    def of_call(cls, call: ToolCall) -> "TrajectoryStep":
        def as_object(payload: Any) -> Any:
            return payload if payload is None or isinstance(payload, Mapping) else {"value": payload}

        return cls(
            "tool_call",
            call.name,
            success=not call.failed,
            tool_args=as_object(call.args),
            tool_result=as_object(call.result),
            error=call.problem,
            duration_ms=call.duration_ms,
        )


class Trajectory(Struct, frozen=True):
    """What a target did, in order. The totals are None where they were not measured."""

    steps: tuple[TrajectoryStep, ...] = ()
    total_tokens: int | None = None
    total_duration_ms: float | None = None

    def __iter__(self) -> Iterator[TrajectoryStep]:
        return iter(self.steps)

    def __len__(self) -> int:
        return len(self.steps)

    def walk(self) -> Iterator[TrajectoryStep]:
        """Yield every step at any depth, parents first."""
        for step in self.steps:
            yield step
            yield from Trajectory(step.children).walk()


class ParsedOutput(Struct, frozen=True):
    """The messages, model and token counts that were read from a target's return value."""

    messages: tuple[Message, ...]
    shows_tools: bool = False  # the value is a whole transcript, so a call that it lacks was not made
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    system: str | None = None  # the system prompt, if the value has one
    tools_in_doubt: tuple[str, ...] = ()  # called before a repeat of the question, in this run or in a remembered one
