"""What a scorer sees of one item."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from msgspec.structs import replace

from evaltui.context.call import current
from evaltui.core.values import private_copy
from evaltui.scoring.steps import EvidenceMissing, ToolsUnseen
from evaltui.traces.messages import (
    NOTHING_RECORDED,
    Conversation,
    Message,
    Reading,
    Recorded,
    ToolCall,
    Trajectory,
    TrajectoryStep,
)
from evaltui.traces.reading import read_input, read_output, without_closing_turns
from evaltui.traces.thinking import split_thinking

if TYPE_CHECKING:
    from functools import cached_property as lazy
else:

    class lazy:
        """`cached_property`, which before Python 3.12 makes all threads share one lock."""

        def __init__(self, compute: Any) -> None:
            self.compute, self.__doc__ = compute, compute.__doc__

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            value = instance.__dict__[self.compute.__name__] = self.compute(instance)
            return value


_CHANGEABLE = ("input", "output", "ground_truth", "context", "expected_trajectory", "request_context", "metadata")


@dataclass(frozen=True, kw_only=True)
class Run:
    """`input` and `output` as given and as returned, the case's other fields, and one normalised view of them."""

    output: Any
    input: Any = None
    ground_truth: Any = None
    context: Any = None
    expected_trajectory: Any = None
    request_context: Any = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    id: str | None = None
    trial: int = 0
    latency_ms: float | None = None
    history: tuple[Message, ...] = ()  # the earlier turns, for a turn's own scorers
    recorded: Recorded = field(default=NOTHING_RECORDED, repr=False)

    def replace(self, **changes: Any) -> Run:
        """A copy with some fields changed, as `prepare_run` returns."""
        return self._with_same_id(dataclasses.replace(self, **changes))

    def _with_same_id(self, copy: Run) -> Run:
        if "run_id" in self.__dict__:
            copy.__dict__["run_id"] = self.run_id
        return copy

    @lazy
    def run_id(self) -> str:
        return str(uuid4())

    @lazy
    def input_messages(self) -> tuple[Message, ...]:
        """All that came in with the input: system prompts, history and the question."""
        return self.history + read_input(self.input)

    @lazy
    def reading(self) -> Reading:
        return read_output(self.output, self.input_messages)

    @lazy
    def new_messages(self) -> tuple[Message, ...]:
        """All that followed the input, with the later user turns of a conversation."""
        return _with_recorded_calls(self.reading.messages, self.recorded.tool_calls)

    @lazy
    def messages(self) -> tuple[Message, ...]:
        """The whole conversation, in order."""
        return self.input_messages + self.new_messages

    @lazy
    def output_messages(self) -> tuple[Message, ...]:
        """The assistant's messages. History that came in with the input is not among them."""
        return tuple(message for message in self.new_messages if message.role == "assistant")

    @lazy
    def input_text(self) -> str:
        """The user message that the final answer replies to."""
        messages = self.input_messages + self._answered_messages
        return next((message.content for message in reversed(messages) if message.role == "user"), "")

    @property
    def _answered_messages(self) -> tuple[Message, ...]:
        """`new_messages`, without the user's closing words in a dialogue that the target returned."""
        return self.new_messages if isinstance(self.output, Conversation) else without_closing_turns(self.new_messages)

    @lazy
    def output_text(self) -> str:
        """The final answer: the last assistant text after the last user message."""
        if type(self.output) is str:
            return split_thinking(self.output)[1]
        for message in reversed(self._answered_messages):
            if message.role == "user":
                break
            if message.role == "assistant" and message.content:
                return message.content
        return ""

    @lazy
    def assistant_text(self) -> str:
        """Everything that the assistant said, joined by spaces."""
        if type(self.output) is str:
            return split_thinking(self.output)[1]
        return " ".join(message.content for message in self.output_messages if message.content)

    @lazy
    def seen_tool_calls(self) -> tuple[ToolCall, ...]:
        """The calls that are known of, which may not be all that were made."""
        if type(self.output) is str:
            return self.recorded.tool_calls
        return tuple(call for message in self.output_messages for call in message.tool_calls)

    @property
    def _unread(self) -> str | None:
        """The name of a block or field in the assistant's messages that no reader knows, if there is one."""
        if type(self.output) is str:
            return None
        return next((name for message in self.output_messages for name in message.unread), None)

    @property
    def tools_visible(self) -> bool:
        """Whether the absence of a tool call means that none was made."""
        if self._unread:
            return False
        if self.recorded.tools_visible or self.recorded.tool_calls:
            return True
        return type(self.output) is not str and (self.reading.shows_tools or bool(self.seen_tool_calls))

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        """All calls in order, failed ones too. Where they cannot be seen, a step that asks ends without evidence."""
        self._need_tools()
        return self.seen_tool_calls

    @property
    def trajectory(self) -> Trajectory:
        """Tool calls and `@step`s in order. It needs evidence as `tool_calls` does."""
        if not self.recorded.steps or self._unread:
            self._need_tools()
        return self.seen_trajectory

    @lazy
    def seen_trajectory(self) -> Trajectory:
        steps = self.recorded.steps
        if len(self.seen_tool_calls) > len(self.recorded.tool_calls) or not steps:
            # The transcript has calls that `@tool` did not see, so only it knows their order.
            workflow = tuple(_without_calls(step) for step in steps if step.step_type == "workflow_step")
            steps = workflow + tuple(map(TrajectoryStep.of_call, self.seen_tool_calls))
        tokens = self.recorded.total_tokens
        if tokens is None and self.reading.input_tokens is not None:
            tokens = self.reading.input_tokens + (self.reading.output_tokens or 0)
        return Trajectory(steps, tokens, self.latency_ms)

    def _need_tools(self) -> None:
        context = current.get()
        if context is not None and context.role != "target" and not self.tools_visible:
            if unread := self._unread:
                raise EvidenceMissing(
                    f'the target\'s tool calls cannot be seen: an assistant message holds "{unread}", which evaltui '
                    "cannot read. Leave it out, or return it as a tool call"
                )
            raise ToolsUnseen

    def private(self) -> Run:
        """A copy whose values a scorer may change without affecting the next one."""
        values = self.__dict__
        copy = object.__new__(Run)
        copy.__dict__.update({name: private_copy(values[name]) for name in _CHANGEABLE})
        recorded = private_copy(self.recorded) if self.recorded.steps else self.recorded
        copy.__dict__.update(
            id=self.id, trial=self.trial, latency_ms=self.latency_ms, history=self.history, recorded=recorded
        )
        return self._with_same_id(copy)


def _without_calls(step: TrajectoryStep) -> TrajectoryStep:
    kept = tuple(_without_calls(child) for child in step.children if child.step_type == "workflow_step")
    return replace(step, children=kept)


def _with_recorded_calls(messages: tuple[Message, ...], recorded: tuple[ToolCall, ...]) -> tuple[Message, ...]:
    """Join what `@tool` saw with what the transcript shows, counting a call that is in both once."""
    if not recorded:
        return messages
    waiting: dict[str, dict[int, ToolCall]] = {}  # by name, then by position in `recorded`
    for position, call in enumerate(recorded):
        waiting.setdefault(call.name, {})[position] = call

    def joined(call: ToolCall) -> ToolCall:
        namesakes = waiting.get(call.name)
        if not namesakes:
            return call
        same = (position for position, other in namesakes.items() if _same_arguments(other, call))
        twin = namesakes.pop(next(same, next(iter(namesakes))))
        return replace(twin, id=call.id, args=call.args, error=twin.error or call.error)

    messages = tuple(replace(message, tool_calls=tuple(map(joined, message.tool_calls))) for message in messages)
    unmatched = tuple(call for position, call in enumerate(recorded) if position in waiting[call.name])
    if not unmatched:
        return messages
    last = max(len(without_closing_turns(messages)) - 1, 0)
    return (*messages[:last], Message("assistant", tool_calls=unmatched), *messages[last:])


def _same_arguments(one: ToolCall, other: ToolCall) -> bool:
    try:
        return bool(one.args == other.args)
    except Exception:  # arrays have no single truth value
        return False
