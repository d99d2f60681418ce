"""Turns a target's answers into the runs that scorers see."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple, replace

from evaltui.core.errors import EvaltuiError
from evaltui.core.values import frozen_instance
from evaltui.results.records import Ended, Span
from evaltui.runner.recorded import recorded_latency, recorded_trace
from evaltui.scoring.model_use import reported_usage
from evaltui.scoring.run import Run, view_of
from evaltui.suites.planning import PlannedCase
from evaltui.traces import reading
from evaltui.traces.messages import Conversation, Message
from evaltui.traces.trace import EMPTY_TRACE, ToolEvidence, Trace


class Answer(Struct, frozen=True):
    """The outcome of one target call. A conversation has one for each turn."""

    output: Any
    duration_ms: float | None  # None for an output that came with the case
    trace: Trace = EMPTY_TRACE
    question: Any = None  # where a simulated user's conversation makes it part of the outcome
    ended: Ended | None = None  # on the last answer of such a conversation

    def as_row(self) -> tuple[Any, ...]:
        """Return the arguments that make it again. Most answers record nothing, and are then much quicker to store."""
        is_plain = self.trace is EMPTY_TRACE and self.question is None
        return (self.output, self.duration_ms) if is_plain else astuple(self)


def recorded_answer(planned: PlannedCase) -> Answer:
    """The answer that a case carries. A log shows every call, and all of it after the first question is output."""
    case = planned.case
    trace = recorded_trace(case, EMPTY_TRACE if case.messages is None else Trace(tool_evidence="all"))
    if case.messages is None:
        return Answer(case.output, recorded_latency(case), trace)
    log = reading.read_log(case.messages)
    output = reading.without_closing_turns(log[len(_opening(log)) :])
    if not output:
        raise EvaltuiError(
            "the log has no assistant message after its first user message, so there is nothing to score."
        )
    return Answer(Conversation(output), recorded_latency(case), trace)


def _opening(log: tuple[Message, ...]) -> tuple[Message, ...]:
    """Return the messages of a log that come before the assistant's first."""
    return log[: next((index for index, message in enumerate(log) if message.role == "assistant"), len(log))]


def turn_runs(planned: PlannedCase, trial: int, answers: list[Answer], *, visible: bool) -> list[Run]:
    """Return one run for each answer, with the earlier turns as its history."""
    if planned.case.input is not None and len(answers) == 1:  # the common case, without a generator
        return [turn_run(planned, trial, planned.case.input, answers[0], (), visible=visible)]
    return list(_each_turn(planned, trial, answers, visible=visible))


def _each_turn(planned: PlannedCase, trial: int, answers: list[Answer], *, visible: bool) -> Iterator[Run]:
    case = planned.case
    questions = case.questions if case.messages is None else [list(_opening(reading.read_log(case.messages)))]
    if case.goal is not None:
        questions = [answer.question for answer in answers]
    run = None
    for question, answer in zip(questions, answers, strict=False):
        run = turn_run(planned, trial, question, answer, run.messages if run else (), visible=visible)
        yield run


def turn_run(
    planned: PlannedCase, trial: int, question: Any, answer: Answer, history: tuple[Message, ...], *, visible: bool
) -> Run:
    case, trace = planned.case, answer.trace
    if visible and trace.tool_evidence == "none":
        trace = replace(trace, tool_evidence="marked")
    return frozen_instance(
        Run,
        {
            "input": question,
            "output": answer.output,
            "ground_truth": case.ground_truth,
            "context": case.context,
            "expected_trajectory": case.expected_trajectory,
            "request_context": case.request_context,
            "metadata": case.metadata,
            "id": planned.id,
            "trial": trial,
            "latency_ms": answer.duration_ms,
            "history": history or (reading.read_log(case.history) if case.history else ()),
            "ended": answer.ended,
            "trace": trace,
            "fixture": None,
            "find_control": None,
        },
    )


def readable_turns(planned: PlannedCase, trial: int, answers: list[Answer], *, visible: bool) -> list[Run]:
    """The turns that were answered before a conversation broke off."""
    turns: list[Run] = []
    with suppress(Exception):  # an unreadable answer may be what broke it off
        for turn in _each_turn(planned, trial, answers, visible=visible):
            _ = turn.messages
            turns.append(turn)
    return turns


def whole_run(turns: list[Run]) -> Run:
    """A conversation as one run: its first input, and all that followed as the output."""
    first = turns[0]
    if len(turns) == 1:
        return first
    views = [view_of(turn) for turn in turns]
    tokens, evidence = [view.total_tokens for view in views], {view.tool_evidence for view in views}
    best: ToolEvidence = "all" if "all" in evidence else "marked" if "marked" in evidence else "none"
    spans = spans_of_turns([view.spans for view in views])
    reported = [reported_usage(view) for view in views]
    unseen = (turn.trace.unseen_calls for turn, usage in zip(turns, reported, strict=True) if usage is None)
    trace = Trace(
        spans,
        best,
        None if None in tokens else sum(filter(None, tokens)),
        reported_usage=tuple(filter(None, reported)),
        unseen_calls=next(filter(None, unseen), None),
        first_token_ms=first.first_token_ms,
    )
    return first.replace(
        output=Conversation(reading.without_closing_turns(turns[-1].messages[len(first.input_messages) :])),
        latency_ms=sum(turn.latency_ms or 0 for turn in turns),
        ended=turns[-1].ended,
        trace=trace,
    )


def spans_of_turns(turns: list[tuple[Span, ...]]) -> tuple[Span, ...]:
    """Join the spans of a conversation's turns, giving each its turn and an id that no other turn has."""
    if len(turns) == 1:
        return turns[0]
    return tuple(
        replace(
            span, turn=turn, id=f"{turn + 1}:{span.id}", parent_id=span.parent_id and f"{turn + 1}:{span.parent_id}"
        )
        for turn, spans in enumerate(turns)
        for span in spans
    )
