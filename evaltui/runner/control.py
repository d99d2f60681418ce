"""Rebuilds `run.control` from the records of the control variant, or of the baseline."""

from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from evaltui.core.secrets import redact_json
from evaltui.core.text import one_line
from evaltui.core.values import private_copy, to_data
from evaltui.results.control import Control
from evaltui.results.records import ItemResult, Span
from evaltui.scoring.evidence import EvidenceMissing
from evaltui.scoring.run import Run
from evaltui.suites.planning import PlannedCase
from evaltui.traces.messages import Conversation, Message
from evaltui.traces.reading import read_input
from evaltui.traces.trace import ToolEvidence, Trace
from evaltui.traces.view import TraceView


def offer_control(run: Run, source: Callable[[], Control] | None, planned: PlannedCase, turn: int | None) -> None:
    """Let a run's scorers find its control, which is fetched only if one asks. With no `source`, it is its own."""
    finder = _itself if source is None else partial(_control_run, source, planned, turn, run.input, run.history)
    vars(run)["find_control"] = finder


def _itself(run: Run) -> Run:
    return run


def _control_run(
    source: Callable[[], Control],
    planned: PlannedCase,
    turn: int | None,
    question: Any,
    history: tuple[Message, ...],
    run: Run,
) -> Run:
    control = source()
    item = _usable_item(control, planned, run.trial)
    asked = read_input(question)
    before, said = _split(item, history + asked, one_turn=turn is not None)
    is_part = turn is not None and len(planned.case.questions) > 1
    spans = tuple(_readable(span) for span in item.spans if not is_part or span.turn == turn)
    evidence: ToolEvidence = "none"
    if any(span.kind == "tool" for span in spans) or (control.same_target and run.tools_visible):
        evidence = "marked"
    output = private_copy(item.output)
    if is_part:
        output = said[-1].content if said else ""
    elif any(message.role == "user" for message in said):
        output = Conversation(said)
    rebuilt = run.replace(
        input=question,
        output=output,
        latency_ms=None if is_part else item.duration_ms,
        history=before[: len(before) - len(asked)] if history else (),
        trace=Trace(spans, evidence),
        find_control=_itself,
    )
    # The record's output is plain data by now, so the messages come from the record and not from reading it again.
    vars(rebuilt)["_view"] = TraceView(rebuilt.trace, Conversation(said), rebuilt.input_messages)
    vars(rebuilt).pop("run_id", None)
    return rebuilt


def _usable_item(control: Control, planned: PlannedCase, trial: int) -> ItemResult:
    name = "the baseline" if control.is_baseline else "the control"
    item = control.items.get((planned.id, trial))
    if item is None:
        raise EvidenceMissing(f"{name} has no answer to this case" + (f" in trial {trial + 1}" if trial else ""))
    if item.error is not None:
        raise EvidenceMissing(f"{name} had an error on this case: {one_line(item.error, 200)}")
    if control.is_baseline and planned.case.messages is None:
        given = planned.case.questions if planned.case.input is None else planned.case.input
        if msgspec.json.decode(redact_json(msgspec.json.encode(to_data(given)))) != item.input:
            raise EvidenceMissing("the baseline answered another input under this case's id")
    return item


def _split(
    item: ItemResult, input_messages: tuple[Message, ...], *, one_turn: bool
) -> tuple[tuple[Message, ...], tuple[Message, ...]]:
    """Split a record's conversation into its input and what followed, up to the next question if `one_turn`."""
    if not item.messages:
        return input_messages, (Message("assistant", item.answer),)
    messages = msgspec.convert(item.messages, tuple[Message, ...])
    # The index after each user message, and after the system prompts that stand before the first.
    opening = next((index for index, message in enumerate(messages) if message.role != "system"), len(messages))
    ends = [opening, *(index + 1 for index, message in enumerate(messages) if message.role == "user")]
    questions = min(sum(message.role == "user" for message in input_messages), len(ends) - 1)
    end = ends[questions + 1] - 1 if one_turn and questions + 1 < len(ends) else len(messages)
    return messages[: ends[questions]], messages[ends[questions] : end]


def _readable(span: Span) -> Span:
    if span.kind == "model" and isinstance(span.output, dict):
        return replace(span, output=msgspec.convert(span.output, Message))
    return replace(span, input=private_copy(span.input), output=private_copy(span.output))
