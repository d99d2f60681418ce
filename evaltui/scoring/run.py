"""What a scorer sees of one item."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from msgspec.structs import replace

from evaltui.context.call import current
from evaltui.core.lazy import lazy
from evaltui.core.media import hide_media
from evaltui.core.values import frozen_instance, private_copy
from evaltui.results.records import Ended, Span
from evaltui.scoring.evidence import EvidenceMissing, ToolsUnseen
from evaltui.scoring.model_use import ModelUse, first_token_ms, model_use
from evaltui.traces.messages import Conversation, Message, ToolCall, Trajectory
from evaltui.traces.reading import read_input, without_closing_turns
from evaltui.traces.thinking import split_thinking
from evaltui.traces.trace import EMPTY_TRACE, Trace, steps_of
from evaltui.traces.view import TraceView

_CHANGEABLE = ("input", "output", "ground_truth", "context", "expected_trajectory", "request_context", "metadata")
_UNCHANGEABLE_TYPES = frozenset({str, type(None)})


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
    ended: Ended | None = None  # why a simulated user stopped
    fixture: Any = field(default=None, repr=False)  # the very object that the target had
    trace: Trace = field(default=EMPTY_TRACE, repr=False)  # what was recorded as the target ran
    find_control: Callable[[Run], Run] | None = field(default=None, repr=False, compare=False)

    def replace(self, **changes: Any) -> Run:
        """A copy with some fields changed, as `prepare_run` returns."""
        copy = dataclasses.replace(self, **changes)
        if "run_id" in self.__dict__:
            copy.__dict__["run_id"] = self.run_id
        return copy

    @lazy
    def run_id(self) -> str:
        return str(uuid4())

    @lazy
    def control(self) -> Run | None:
        """The run of the control variant, or else of the baseline, for this case and trial. None if there is neither.

        If the control lacks this item or had an error on it, a step that asks ends without evidence.
        """
        return None if self.find_control is None else self.find_control(self)

    @lazy
    def input_messages(self) -> tuple[Message, ...]:
        """All that came in with the input: system prompts, history and the question."""
        return self.history + read_input(self.input)

    @lazy
    def _view(self) -> TraceView:
        return TraceView(self.trace, self.output, self.input_messages)

    @property
    def new_messages(self) -> tuple[Message, ...]:
        """All that followed the input, with the later user turns of a conversation."""
        return self._view.messages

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
            return hide_media(split_thinking(self.output)[1])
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
            return hide_media(split_thinking(self.output)[1])
        return " ".join(message.content for message in self.output_messages if message.content)

    @property
    def spans(self) -> tuple[Span, ...]:
        """The model calls, tool calls and steps that were seen, in order of start."""
        return self._view.spans

    @property
    def model_calls(self) -> int:
        """How many model calls of the target were seen, live or replayed."""
        return sum(span.kind == "model" for span in self.trace.spans)

    @property
    def tokens(self) -> int | None:
        """The tokens of those calls, in and out. None if no call was seen, or some may have been missed."""
        return model_use_of(self).tokens

    @property
    def cost(self) -> float | None:
        """US dollars for the answer, even if it was replayed. None as for `tokens`, or if a price is unknown."""
        return model_use_of(self).cost

    @property
    def first_token_ms(self) -> float | None:
        """The time until the answer began to stream. None if it was not streamed."""
        return first_token_ms(self.trace)

    @property
    def tools_visible(self) -> bool:
        """Whether the absence of a tool call means that none was made."""
        if type(self.output) is str and not self.trace.spans:
            return self.trace.tool_evidence != "none"
        return self._view.tool_evidence != "none"

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        """All calls in order, failed ones too. Where they cannot be seen, a step that asks ends without evidence."""
        self._need_tools()
        return self._view.tool_calls

    @property
    def trajectory(self) -> Trajectory:
        """Tool calls and `@step`s in order. It needs evidence as `tool_calls` does."""
        view = self._view
        if view.unread or self.trace.unseen_tools or not any(span.kind == "step" for span in view.spans):
            self._need_tools()
        return Trajectory(steps_of(view.spans), view.total_tokens, self.latency_ms)

    def _need_tools(self) -> None:
        context = current.get()
        if context is not None and context.role != "target" and not self.tools_visible:
            if self.trace.unseen_tools:
                raise EvidenceMissing(f"tool calls cannot be seen: {self.trace.unseen_tools}")
            if unread := self._view.unread:
                raise EvidenceMissing(
                    f'the target\'s tool calls cannot be seen: an assistant message holds "{unread}", which evaltui '
                    "cannot read. Leave it out, or return it as a tool call"
                )
            if self._view.tools_in_doubt:
                raise EvidenceMissing(
                    "the transcript asks the question twice, so its first tool calls may be this run's or a "
                    "remembered one's. Give each item its own thread_id, and word a retry differently"
                )
            raise ToolsUnseen


_FIELDS = frozenset(Run.__dataclass_fields__)


def view_of(run: Run) -> TraceView:
    """Return what is known of a run's calls and messages, with no check that it is all."""
    return run._view


def model_use_of(run: Run) -> ModelUse:
    return model_use(run.trace, None if type(run.output) is str else run._view)


def with_trajectory_as_output(run: Run) -> Run:
    """Return the run as a scorer of type "trajectory" sees it. Its messages and texts stay as they were."""
    changed = run.replace(output=run.trajectory)
    changed.__dict__["_view"] = run._view
    return changed


def private_run(run: Run) -> Run:
    """Return a copy whose values a scorer may change without affecting the next one."""
    fields = run.__dict__.copy()
    if len(fields) > len(_FIELDS) + ("output_text" in fields):  # other values made on first use may be shared
        fields = {name: value for name, value in fields.items() if name in _FIELDS or name == "run_id"}
    for name in _CHANGEABLE:
        if type(fields[name]) not in _UNCHANGEABLE_TYPES:
            fields[name] = private_copy(fields[name])
    if run.trace.spans:
        fields["trace"] = replace(run.trace, spans=tuple(map(_private_span, run.trace.spans)))
    return frozen_instance(Run, fields)


def _private_span(span: Span) -> Span:
    if span.kind == "model":  # its messages are immutable, and copying each request would cost more than scoring
        return span
    return replace(span, input=private_copy(span.input), output=private_copy(span.output))
