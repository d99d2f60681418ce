"""Calls the target for one case."""

import math
import os
from time import monotonic
from typing import Any
from uuid import UUID

from evaltui.context.awaiting import ON_THREAD, invoke
from evaltui.context.call import current, milliseconds
from evaltui.context.spans import SpanRecorder, TargetCall
from evaltui.core.errors import EvaltuiError
from evaltui.core.values import private_copy
from evaltui.runner.answers import Answer, turn_run
from evaltui.suites.planning import PlannedCase, RunnableSuite
from evaltui.targets.built_in import BuiltInTarget
from evaltui.traces import reading
from evaltui.traces.messages import Message


async def produce(runnable: RunnableSuite, planned: PlannedCase, context: TargetCall, answers: list[Answer]) -> None:
    """Append each turn's answer as it comes, so that an error leaves the earlier ones. Raises what the target does."""
    target, wanted = runnable.target, runnable.extras
    assert target is not None
    extras: dict[str, Any] = {}
    if "case" in wanted:
        extras["case"] = private_copy(planned.case)
    if "thread_id" in wanted:
        extras["thread_id"] = str(UUID(bytes=os.urandom(16), version=4))
    history: tuple[Message, ...] = ()
    current.set(context)
    try:
        for question in planned.case.questions:
            if "history" in wanted:
                if answers:  # read only the newest answer, as each may repeat the whole conversation
                    asked = planned.case.questions[len(answers) - 1]
                    history = turn_run(planned, 0, asked, answers[-1], history, visible=False).messages
                extras["history"] = (
                    history if isinstance(target, BuiltInTarget) and target.takes_messages else reading.to_chat(history)
                )
            answers.append(await _call_once(target, private_copy(question), extras, context))
    finally:
        current.set(None)


async def _call_once(target: Any, question: Any, extras: dict[str, Any], context: TargetCall) -> Answer:
    stats = context.stats
    waited = stats.waited if stats else 0.0
    context.begin("target")
    context.stats = stats  # it covers all the turns
    recorder = context.recorder = SpanRecorder(context.origin)
    try:
        output = await invoke(target, question, **extras)
    finally:
        ended = monotonic()
        trace = recorder.close()
    if ended > context.deadline:
        raise context.timed_out()
    if output is None:
        raise EvaltuiError("the target returned None. Return its answer: text, structured data or messages.")
    context.deadline = math.inf  # the check may wait for another item
    if recorder.borrowed or recorder.stray:
        await ON_THREAD
        recorder.check_attribution()
    if stats := context.stats:
        ended -= stats.waited - waited
    # The target may return an object that it goes on to change, such as its own message list.
    return Answer(private_copy(output), milliseconds(max(ended - context.started, 0)), trace)
