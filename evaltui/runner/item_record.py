"""Turns an item's case and what its target did into the record that reports and the history hold."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from evaltui.core.locations import display_path
from evaltui.core.media import Attachment, hide_media
from evaltui.core.values import to_data
from evaltui.results.records import ItemResult, Span, Usage
from evaltui.runner.answers import spans_of_turns
from evaltui.runner.produce import Dialogue
from evaltui.scoring.model_use import ModelUse, model_use, reported_usage
from evaltui.scoring.run import Run, model_use_of, view_of
from evaltui.suites.case import Case
from evaltui.suites.planning import PlannedCase
from evaltui.traces.messages import Message
from evaltui.traces.reading import read_input
from evaltui.traces.trace import EMPTY_TRACE, Trace, steps_of


def case_record(planned: PlannedCase, trial: int, reused: bool = False) -> ItemResult:
    """Describe the case, with nothing yet of what the target did."""
    case, where = planned.case, planned.case.where
    record = ItemResult(
        planned.id,
        trial,
        to_data(case.input if case.input is not None else case.messages or case.questions),
        None,
        reused,
        None,
        {},
        planned.position,
        ground_truth=to_data(case.ground_truth),
        metadata=to_data(case.metadata) if case.metadata else None,
        file=where and display_path(where.file),
        line=where and where.line,
    )
    if case.context is case.expected_trajectory is case.request_context is None and not (case.mocks or case.goal):
        return record
    return replace(
        record,
        context=to_data(case.context),
        expected_trajectory=to_data(case.expected_trajectory),
        request_context=to_data(case.request_context),
        mocks=tuple(map(to_data, case.mocks or ())),
        goal=case.goal,
    )


def answer_fields(run: Run, last_turn: Run) -> dict[str, Any]:
    """The fields of a record that tell of the target's answer."""
    output, trace, is_text = last_turn.output, run.trace, type(run.output) is str
    fields: dict[str, Any] = {"output": to_data(output), "duration_ms": run.latency_ms or 0.0}
    if run.ended is not None:
        fields |= {"input": to_data(run.input), "ended": run.ended}
    if trace is not EMPTY_TRACE or not is_text:
        fields.update(_use_fields(model_use_of(run)), first_token_ms=run.first_token_ms)
        fields["unseen_calls"] = trace.unseen_calls
    if run.output_text is not output:
        fields["output_text"] = to_data(run.output_text)
    elif is_text and type(run.input) is str and not (trace.spans or run.history):
        return fields
    messages, system = run.messages, view_of(last_turn).parsed.system
    if system and not any(message.role == "system" for message in messages):
        messages = (Message("system", system), *messages)
    if len(messages) > 2 or any(message.tool_calls or message.reasoning or message.attachments for message in messages):
        fields["messages"] = _message_records(messages)
    return fields | span_fields(view_of(run).spans)


def running_fields(dialogue: Dialogue, case: Case) -> dict[str, Any]:
    """The conversation so far, of a target that is still running. Its spans would cost too much at every tick."""
    if dialogue.context.recorder is None or not (dialogue.history or case.goal):
        return {}
    return {"messages": _message_records((*dialogue.history, *read_input(dialogue.question)))}


def failed_fields(dialogue: Dialogue, turns: Sequence[Run], failed_after_ms: float) -> dict[str, Any]:
    """What a target did before it failed. `turns` are those that it answered."""
    if (recorder := dialogue.context.recorder) is None:
        return {}
    spans = [turn.spans for turn in turns]
    measures = dict(recorder.measures) if len(dialogue.answers) < dialogue.turns_begun else {}
    if len(spans) < dialogue.turns_begun:
        spans.append(recorder.close().spans)
    trace = Trace(spans_of_turns(spans))
    return {
        "messages": _message_records(turns[-1].messages if turns else ()),
        "measures": measures,
        "duration_ms": failed_after_ms,
        **span_fields(trace.spans),
        **_use_fields(model_use(trace)),
    }


def _message_records(messages: Sequence[Message]) -> tuple[Any, ...]:
    """Messages as data, with only the kind of each attachment. Its content is in the item's input or output."""
    return tuple(
        to_data(replace(message, attachments=tuple(map(str, message.attachments))) if message.attachments else message)
        for message in messages
    )


def span_fields(spans: Sequence[Span]) -> dict[str, Any]:
    return {"spans": tuple(map(_as_data, spans)), "trajectory": tuple(map(to_data, steps_of(spans)))}


def _use_fields(use: ModelUse) -> dict[str, Any]:
    return {"model_calls": use.calls or None, "tokens": use.tokens, "cost": use.cost}


def reported_usages(turns: Sequence[Run]) -> list[Usage]:
    """The tokens that the target's return values tell of."""
    return [usage for turn in turns if type(turn.output) is not str and (usage := reported_usage(view_of(turn)))]


def _as_data(span: Span) -> Span:
    convert = _without_defaults if span.kind == "model" else to_data
    return replace(span, input=convert(span.input), output=convert(span.output))


def _without_defaults(value: Any) -> Any:
    """Convert messages quickly and briefly, since each request repeats the conversation."""
    try:
        return hide_media(msgspec.to_builtins(value, enc_hook=_brief_data, str_keys=True))
    except (TypeError, ValueError, RecursionError):
        return hide_media(to_data(value))


def _brief_data(value: Any) -> Any:
    return value.placeholder if isinstance(value, Attachment) else to_data(value)
