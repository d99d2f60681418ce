"""The record of what a target did, and its views as tool calls and as a trajectory."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from evaltui.results.records import Span, Usage
from evaltui.traces.messages import ToolCall, TrajectoryStep

MARK = "__evaltui_records__"  # on a wrapper made by `@tool` or `@step`: its kind and its name

# What the absence of a call shows: nothing; that no `@tool` function was called; or that no tool was.
ToolEvidence = Literal["none", "marked", "all"]


class Trace(Struct, frozen=True):
    """Model calls, tool calls and steps in order of start. Their inputs and outputs are Python values, not yet JSON."""

    spans: tuple[Span, ...] = ()
    tool_evidence: ToolEvidence = "none"
    total_tokens: int | None = None  # where no model span tells them
    measures: dict[str, float] | None = None  # what the target gave to `measure`
    reported_usage: tuple[Usage, ...] = ()  # by the return values of turns whose model calls were not seen
    unseen_calls: str | None = None  # why the target may have made model calls that are not among the spans
    first_token_ms: float | None = None  # of a target that streams, from its start
    unseen_tools: str | None = None  # why an imported trace cannot show tool calls, whatever other items show
    problem: str | None = None  # why an imported trace has no answer to score

    @classmethod
    def of_steps(
        cls,
        steps: Iterable[TrajectoryStep],
        calls: Iterable[ToolCall] = (),
        tool_evidence: ToolEvidence = "all",
        total_tokens: int | None = None,
    ) -> "Trace":
        """Build a trace from a trajectory. `calls` may give its tool calls' exact arguments and results."""
        exact: dict[str, list[ToolCall]] = defaultdict(list)
        for call in calls:
            exact[call.name].append(call)
        spans: list[Span] = []

        def add(step: TrajectoryStep, parent_id: str | None) -> None:
            reports_failure = ToolCall(step.name, result=step.tool_result).failed
            error = step.error or (None if step.success or reports_failure else "it failed")
            span = new_span(str(len(spans) + 1), parent_id, "step", step.name, step.input)
            if step.step_type == "tool_call":
                args = {} if step.tool_args is None else step.tool_args
                call = ToolCall(step.name, args, step.tool_result, error, duration_ms=step.duration_ms)
                spans.append(span_of_call(span.id, parent_id, exact[step.name].pop(0) if exact[step.name] else call))
            else:
                spans.append(replace(span, output=step.output, error=error, duration_ms=step.duration_ms))
            for child in step.children:
                add(child, span.id)

        for step in steps:
            add(step, None)
        return cls(tuple(spans), tool_evidence, total_tokens)


EMPTY_TRACE = Trace()


def new_span(id: str, parent_id: str | None, kind: Literal["model", "tool", "step"], name: str, input: Any) -> Span:
    """Make a span with no times and no outcome yet."""
    return Span(id, parent_id, kind, name, None, None, input, None, None, None, False)


def span_of_call(id: str, parent_id: str | None, call: ToolCall) -> Span:
    return with_outcome(new_span(id, parent_id, "tool", call.name, call.args), call)


def with_outcome(span: Span, call: ToolCall) -> Span:
    """Give a tool span the result, error, duration and id of a call."""
    return replace(
        span,
        output=call.result,
        error=call.error,
        duration_ms=call.duration_ms,
        call_id=call.id,
        finished=call.finished,
    )


def call_of(span: Span) -> ToolCall:
    return ToolCall(span.name, span.input, span.output, span.error, span.call_id, span.finished, span.duration_ms)


def steps_of(spans: Sequence[Span]) -> tuple[TrajectoryStep, ...]:
    """Nest the tool and step spans as a trajectory."""
    children: dict[str | None, list[Span]] = defaultdict(list)
    for span in without(spans, {span.id for span in spans if span.kind == "model"}):
        children[span.parent_id].append(span)

    def step_of(span: Span) -> TrajectoryStep:
        nested = tuple(map(step_of, children[span.id]))
        if span.kind == "tool":
            return replace(TrajectoryStep.of_call(call_of(span)), children=nested)
        error = span.error if span.finished else "the step never finished"
        return TrajectoryStep(
            "workflow_step", span.name, not error, None, None, span.input, span.output, error, span.duration_ms, nested
        )

    return tuple(map(step_of, children[None]))


def without(spans: Iterable[Span], dropped: Collection[str]) -> Iterator[Span]:
    """Yield the spans whose ids are not `dropped`. What ran inside a dropped span moves up to its parent."""
    parents: dict[str | None, str | None] = {}
    for span in spans:
        parent_id = parents.get(span.parent_id, span.parent_id)
        if span.id in dropped:
            parents[span.id] = parent_id
        else:
            yield span if parent_id == span.parent_id else replace(span, parent_id=parent_id)


def inside(spans: Iterable[Span], outer: Span) -> Iterator[Span]:
    """Yield the spans that ran inside `outer`, at any depth, with its own children at the top."""
    ids = {outer.id}
    for span in spans:
        if span.parent_id in ids:
            ids.add(span.id)
            yield replace(span, parent_id=None) if span.parent_id == outer.id else span
