"""Calls the target for one case."""

from __future__ import annotations

import math
import os
from time import monotonic
from typing import TYPE_CHECKING, Any
from uuid import UUID

from msgspec import Struct
from msgspec.structs import replace

from evaltui.context.awaiting import ON_THREAD, invoke
from evaltui.context.call import CallContext, current, milliseconds
from evaltui.context.mocks import Mocks, mocks_in_use
from evaltui.context.spans import SpanRecorder, TargetCall, open_recorders
from evaltui.core.errors import EvaltuiError
from evaltui.core.values import private_copy
from evaltui.results.plan_records import ScorerInfo
from evaltui.runner.answers import Answer, turn_run
from evaltui.suites.case import Case
from evaltui.suites.planning import PlannedCase, RunnableSuite
from evaltui.targets.built_in import BuiltInTarget
from evaltui.targets.streams import is_stream, read_stream
from evaltui.traces import reading
from evaltui.traces.messages import Message

if TYPE_CHECKING:
    from evaltui.targets.simulated_user import SimulatedUser

# The calls in flight. Whoever pops one, the item or the watchdog, decides how it ended.
Running = dict[CallContext, ScorerInfo | None]
SIMULATED_USER = "simulated user"  # the name of its step


class Dialogue(Struct, eq=False):
    """A target's calls for one item. It keeps each turn's answer as it comes, so an error leaves the earlier ones."""

    context: TargetCall
    answers: list[Answer] = []
    history: tuple[Message, ...] = ()  # of the turns before the one in progress
    question: Any = None  # of the turn in progress
    turns_begun: int = 0

    async def produce(self, runnable: RunnableSuite, planned: PlannedCase, fixture: Any, running: Running) -> None:
        """Put the case's questions, or the simulated user's, to the target. Raises what either does."""
        case, context = planned.case, self.context
        extras = self._extras(runnable.extras, case, fixture) if runnable.extras else {}
        if case.mocks or runnable.suite.unmocked == "deny":
            context.item_context.mocks = Mocks(case.mocks or (), deny=runnable.suite.unmocked == "deny")
        if case.history:
            self.history = reading.read_log(case.history)
        current.set(context)
        try:
            if case.goal is not None:
                await self._simulate(runnable, planned, extras, running)
                return
            for question in case.questions if case.input is None else (case.input,):
                if self.answers:
                    self._end_turn(planned)
                self.question = question
                # Such a target has no other way to hear of the history.
                if case.history and runnable.extras.isdisjoint(("history", "case")):
                    question = reading.to_chat((*self.history, *reading.read_input(question)))
                self.answers.append(await self._call_target(runnable, question, extras))
        finally:
            current.set(None)

    def _extras(self, wanted: frozenset[str], case: Case, fixture: Any) -> dict[str, Any]:
        """The keyword arguments that the target asks for, and that are the same in every turn."""
        extras: dict[str, Any] = {}
        if "case" in wanted:
            extras["case"] = private_copy(case)
        if "thread_id" in wanted:
            extras["thread_id"] = self.context.item_context.thread_id = str(UUID(bytes=os.urandom(16), version=4))
        if "fixture" in wanted:
            extras["fixture"] = fixture
        return extras

    async def _simulate(
        self, runnable: RunnableSuite, planned: PlannedCase, extras: dict[str, Any], running: Running
    ) -> None:
        """Let the simulated user speak until it is done or out of turns. Its last words are answered too."""
        user, question, done = runnable.suite.user, planned.case.input, False
        assert user is not None
        while not done and len(self.answers) < user.max_turns:
            if self.answers:
                self._end_turn(planned)
            if self.answers or question is None:
                question, done = await self._ask_user(user, planned, running)
            if question != "":
                self.question = question
                answer = await self._call_target(runnable, question, extras)
                self.answers.append(replace(answer, question=question))
        self.answers[-1] = replace(self.answers[-1], ended="done" if done else "max_turns")

    async def _ask_user(self, user: SimulatedUser, planned: PlannedCase, running: Running) -> tuple[str, bool]:
        await ON_THREAD
        context = CallContext(self.context.item_context, "simulator", SIMULATED_USER)
        context.abandoned = self.context.abandoned
        self.context.deadline = math.inf
        context.begin(SIMULATED_USER)
        running[context] = None
        current.set(context)
        try:
            turn = user.next_turn(planned.case.goal or "", self.history)
        except Exception as error:
            raise SimulatorFailed(f"the simulated user failed, so the target is not judged: {error}") from error
        finally:
            current.set(self.context)
            running.pop(context, None)
        return turn.message.strip(), turn.done

    def _end_turn(self, planned: PlannedCase) -> None:
        """Add the newest answer to the history. Only that one is read, as each may repeat the whole conversation."""
        self.history = turn_run(planned, 0, self.question, self.answers[-1], self.history, visible=False).messages
        self.question = None

    async def _call_target(self, runnable: RunnableSuite, question: Any, extras: dict[str, Any]) -> Answer:
        context, target = self.context, runnable.target
        mocks, stats, first_token = context.item_context.mocks, context.stats, None
        assert target is not None
        self.turns_begun += 1
        if "history" in runnable.extras:
            takes_messages = isinstance(target, BuiltInTarget) and target.takes_messages
            extras["history"] = self.history if takes_messages else reading.to_chat(self.history)
        question = private_copy(question)
        waited = stats.waited if stats else 0.0
        context.begin("target")
        context.stats = stats  # it covers all the turns
        recorder = context.recorder = SpanRecorder(context.origin, context)
        open_recorders.add(recorder)
        try:
            if mocks is not None:
                mocks_in_use.add(mocks)
            output = await invoke(target, question, **extras)
            if type(output) is not str and is_stream(output):
                output, first_token = await _read_timed(output, recorder, context.started)
        finally:
            ended = monotonic() + recorder.added_seconds
            context.origin -= recorder.added_seconds
            trace = recorder.close()
            if mocks is not None:
                mocks_in_use.discard(mocks)
            if refusal := context.item_context.refusal:  # in place of whatever the target made of it
                context.item_context.refusal = None
                raise refusal from None
        if mocks is not None and mocks.denied:
            raise mocks.denied
        if ended > context.deadline:
            raise context.timed_out()
        if output is None:
            raise EvaltuiError("the target returned None. Return its answer: text, structured data or messages.")
        context.deadline = math.inf  # the check may wait for another item
        if recorder.borrowed or recorder.stray:
            await ON_THREAD
            recorder.check_attribution()
        if context.stats:
            ended -= context.stats.waited - waited
        seconds = ended - context.started if ended > context.started else 0.0
        if first_token is not None:
            trace = replace(trace, first_token_ms=milliseconds(min(first_token, seconds)))
        # The target may return an object that it goes on to change, such as its own message list.
        return Answer(private_copy(output), milliseconds(seconds), trace)


class SimulatorFailed(EvaltuiError):
    """The simulated user gave no usable message."""


async def _read_timed(stream: Any, recorder: SpanRecorder, started: float) -> tuple[Any, float]:
    """Read a streamed answer. Returns it with the seconds until its first piece."""
    first_token: list[float] = []

    def note_content() -> None:
        if not first_token:
            first_token.append(monotonic() + recorder.added_seconds - started)

    output = await read_stream(stream, note_content)
    note_content()  # where no chunk was a piece of the answer, it all came at the end
    return output, first_token[0]
