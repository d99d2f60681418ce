"""One trial of one case, from its target call to its record."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial
from time import monotonic
from typing import Any, Protocol

from msgspec import Struct
from msgspec.structs import replace

from evaltui.context.awaiting import ON_LOOP, ON_THREAD, Driver, is_async
from evaltui.context.call import CallContext, CallRole, ItemContext, current, milliseconds
from evaltui.context.spans import TargetCall
from evaltui.core.errors import TimedOut
from evaltui.core.locations import Location
from evaltui.core.secrets import redact
from evaltui.core.values import private_copy
from evaltui.results.events import ItemProgress
from evaltui.results.failures import describe
from evaltui.results.plan_records import ScorerInfo
from evaltui.results.records import ErrorDetail, ErrorKind, ItemResult, ScorerResult, Usage, total_usage
from evaltui.runner.answers import Answer, readable_turns, recorded_answer, turn_runs, whole_run
from evaltui.runner.item_record import (
    answer_fields,
    case_record,
    failed_fields,
    reported_usages,
    running_fields,
    span_fields,
)
from evaltui.runner.metric_code import Classes, read_classes, summed_measures
from evaltui.runner.produce import SIMULATED_USER, Dialogue, Running, SimulatorFailed
from evaltui.scoring.pipeline import ScorerCall
from evaltui.scoring.run import Run
from evaltui.suites.planning import PlannedCase, RunnableSuite
from evaltui.targets.fixture import OpenFixture
from evaltui.targets.inspection import location_of
from evaltui.targets.recording import declared

MAX_LOG_CHARACTERS = 100_000
_ERROR_KINDS: dict[CallRole, ErrorKind] = {"simulator": "simulator", "scorer": "scorer", "fixture": "fixture"}


class Outputs(Protocol):
    """Target outputs of earlier runs."""

    def recall(self, planned: PlannedCase, trial: int) -> tuple[list[Answer], str] | None:
        """The answers and what was printed, or None if the target must be called."""

    def keep(self, planned: PlannedCase, trial: int, answers: list[Answer], logs: str) -> None: ...


class Item(Struct, eq=False):
    """Sets up the fixture, calls the target, then the scorers, and tears down.

    After a time-out, `advance` is called again and goes on with what is left.
    """

    _runnable: RunnableSuite
    index: int
    planned: PlannedCase
    item_context: ItemContext
    _outputs: Outputs | None
    driver: Driver[bool] = None  # type: ignore[assignment]  # while it is in flight
    answers: list[Answer] = []
    reused: bool = False
    shows_tools: bool = False
    lacks_tool_evidence: bool = False  # some scorer has said so
    run: Run | None = None
    results: dict[str, ScorerResult] = {}
    running: Running = {}
    _abandoned: bool = False
    _turns: list[Run] = []
    _failure: tuple[str, ErrorDetail] | None = None
    _fixture: OpenFixture | None = None
    _dialogue: Dialogue | None = None
    _described: ItemResult | None = None
    _classes: Classes | None = None
    _failed_after_ms: float = 0.0
    _results_if_unseen: dict[str, ScorerResult] | None = None

    @property
    def needs_tear_down(self) -> bool:
        return self._fixture is not None and self._fixture.needs_tear_down

    async def advance(self, *, tools_visible: bool) -> bool:
        """Do what is left. False if a call was given up on the way, or the item was abandoned."""
        if self._runnable.suite.fixture is not None and not await self._set_up(self._runnable.suite.fixture):
            return False
        if not self._abandoned:
            if self.run is None and self._failure is None and not await self._produce(tools_visible):
                return False
            if not await self._score(tools_visible):
                return False
            if self._runnable.class_readers and self._classes is None and not await self._read_classes():
                return False
        if self._fixture is not None and self._fixture.needs_tear_down:
            if not self._abandoned and not await self._score_as_if_tools_were_seen():
                return False
            if not await self._run_fixture("fixture tear-down", self._fixture.tear_down):
                return False
        return not self._abandoned

    async def _set_up(self, function: Callable[..., Any]) -> bool:
        if self._fixture is None and not self._abandoned:
            self._fixture = OpenFixture()
            arguments = {"case": private_copy(self.planned.case)} if self._runnable.fixture_wants_case else {}
            if not await self._run_fixture("fixture set-up", partial(self._fixture.set_up, function, arguments)):
                return False
        if self._fixture is not None:
            target = self._runnable.target
            await (ON_LOOP if target is not None and is_async(target) else ON_THREAD)
            self._fixture.share_variables()
        return True

    async def _run_fixture(self, step: str, work: Callable[[], Awaitable[None]]) -> bool:
        context = CallContext(self.item_context, "fixture", "fixture")
        context.begin(step)
        self.running[context] = None
        current.set(context)
        try:
            await work()
        except BaseException as error:
            if context in self.running:
                self.fail(error, "fixture", step)
        finally:
            current.set(None)
        return self.running.pop(context, False) is not False

    async def _produce(self, tools_visible: bool) -> bool:
        """Get the answers, from the case, the store or the target."""
        dialogue = self._dialogue = Dialogue(TargetCall(self.item_context, "target"))
        context, planned, trial, outputs = dialogue.context, self.planned, self.item_context.trial, self._outputs
        self.running[context] = None
        context.abandoned = self._abandoned
        try:
            if self._runnable.target is None:
                self.answers = [recorded_answer(planned)]
            elif outputs and (recalled := outputs.recall(planned, trial)):
                self.answers, self.reused = recalled[0], True
                self.item_context.logs.append(recalled[1])
            else:
                self.answers = dialogue.answers
                await dialogue.produce(self._runnable, planned, self._fixture and self._fixture.value, self.running)
            turns = self._with_fixture(turn_runs(planned, trial, self.answers, visible=tools_visible))
            run = whole_run(turns)
            if mocks := self.item_context.mocks:
                mocks.check_none_bypassed(run.spans, {name for kind, name in declared if kind == "tool"})
            described = self._describe(run, turns)  # it reads the output, and so fails here if that is unreadable
        except BaseException as error:  # sys.exit() in a target is that item's error
            if self.running.pop(context, False) is False or self._abandoned:
                return False
            if isinstance(error, SimulatorFailed):
                self.fail(error, "simulator", SIMULATED_USER)
            else:
                self.fail(error, "target", "target")
            return True
        if self.running.pop(context, False) is False:
            return False
        self.run, self._turns, self._described, self.shows_tools = run, turns, described, run.tools_visible
        if outputs and not self.reused and self._runnable.target is not None:
            outputs.keep(planned, trial, self.answers, described.logs)
        return True

    async def _score(self, tools_visible: bool) -> bool:
        if self.run is None:  # a later turn's error must not hide an earlier turn's miss
            turns = readable_turns(self.planned, self.item_context.trial, self.answers, visible=tools_visible)
            self._turns = self._with_fixture(turns)
        item_context, running, runnable, results = self.item_context, self.running, self._runnable, self.results
        has_control = runnable.control is not None or runnable.plan.variant is not None
        for info, scorer, judges in self.planned.bound:
            run = self.run if info.turn is None else self._turns[info.turn] if info.turn < len(self._turns) else None
            if run is None or info.id in results:
                continue
            if has_control:
                from evaltui.runner.control import offer_control

                offer_control(run, runnable.control, self.planned, info.turn)
            scoring = ScorerCall(item_context, "scorer", info.id, scorer=scorer, judges=judges)
            running[scoring] = info
            if self._abandoned:
                scoring.abandoned = True
            result = await scoring.run(run, self.driver.thread_id is not None)
            if running.pop(scoring, False) is False or self._abandoned:
                return False
            if item_context.refusal:  # in place of whatever the scorer made of it
                self._settle(info, scoring.failed(item_context.refusal))
                item_context.refusal = None
            elif result.score is None:
                self._settle(info, result)
            else:
                results[info.id] = result
        current.set(None)
        return True

    async def _read_classes(self) -> bool:
        context = CallContext(self.item_context, "scorer", "metrics")
        self._classes, self.running[context] = {}, None
        try:
            await read_classes(self._runnable.class_readers, self.planned, self.run, context, self._classes)
        except BaseException as error:
            if context in self.running:
                self.fail(error, "scorer", context.step)
        return self.running.pop(context, False) is not False

    async def _score_as_if_tools_were_seen(self) -> bool:
        """Work out both outcomes now, since the fixture will be gone when another item vouches for the tools."""
        if self._results_if_unseen is None and self.awaits_tool_evidence():
            results = dict(self.results)
            self.accept_tool_evidence()
            self._results_if_unseen = results
        return await self._score(tools_visible=False)

    def _with_fixture(self, turns: list[Run]) -> list[Run]:
        return turns if self._fixture is None else [turn.replace(fixture=self._fixture.value) for turn in turns]

    def fail(self, error: BaseException, role: CallRole, step: str, where: Location | None = None) -> None:
        """Record the error that a call in this role raised, unless the item has an error already."""
        suite, kind = self._runnable.suite, _ERROR_KINDS.get(role, "target")
        function = suite.fixture if kind == "fixture" else suite.target if kind == "target" else None
        where = where or (location_of(function) if function else self.planned.case.where) or suite.where
        if (
            self._failure is None
            and role == "target"
            and self._dialogue
            and (started := self._dialogue.context.started)
        ):
            self._failed_after_ms = milliseconds(monotonic() - started)  # so that a slow failure counts as slow
        self._failure = self._failure or describe(
            error, "timeout" if isinstance(error, TimedOut) else kind, step, where
        )

    def _settle(self, info: ScorerInfo, result: ScorerResult) -> None:
        if result.error is not None and info.role == "gate" and result.raised:
            result = replace(result, score=0.0 if info.higher_is_better else info.scale)
        elif result.not_scorable is not None and result.not_scorable.tools_unseen:
            self.lacks_tool_evidence = True
        self.results[info.id] = result

    def give_up(self, context: CallContext, error: TimedOut, stuck_at: Location | None) -> bool:
        """End a call with a time-out. False if it has just ended by itself."""
        info = self.running.pop(context, False)
        if info is False:
            return False
        context.abandoned = True
        if isinstance(context, ScorerCall) and isinstance(info, ScorerInfo):
            self._settle(info, context.failed(error, stuck_at))
            return True
        if self._dialogue is not None:
            target_call = self._dialogue.context
            target_call.abandoned = True
            self.running.pop(target_call, None)
            if target_call.recorder:
                target_call.recorder.close()
        self.fail(error, context.role, context.step or "target", stuck_at)
        return True

    def abandon(self) -> bool:
        """Make no more calls but the fixture's, and record none in flight. Returns whether one is to be interrupted."""
        self._abandoned = True
        calls = [context for context in list(self.running) if context.role != "fixture"]
        calls = [context for context in calls if self.running.pop(context, False) is not False]
        for context in calls:
            context.abandoned = True
        return bool(calls)

    def awaits_tool_evidence(self) -> bool:
        """Whether a scorer would have a score if the target's tool calls were known to be visible."""
        if self._results_if_unseen is not None:
            return True
        return self.lacks_tool_evidence and self.run is not None and not all(map(_is_vouched_for, self._turns))

    def accept_tool_evidence(self) -> None:
        """Take the target's tool calls as visible. `advance` then runs the scorers that lacked them."""
        if self._results_if_unseen is None:
            for key, result in list(self.results.items()):
                if result.not_scorable and result.not_scorable.tools_unseen:
                    del self.results[key]
            turns = turn_runs(self.planned, self.item_context.trial, self.answers, visible=True)
            self._turns = self._with_fixture(turns)
            self.run = whole_run(self._turns)
        self._results_if_unseen = None

    def progress(self) -> ItemProgress | None:
        for context in reversed(list(self.running)):
            elapsed = round((monotonic() - context.started) * 1000) if context.step else 0
            if isinstance(context, ScorerCall):
                return ItemProgress(
                    self.record(), context.name, context.step, elapsed, tuple(context.steps), context.waiting
                )
            return ItemProgress(self.record(), None, context.step or "target", elapsed, (), context.waiting)
        return None

    def record(self) -> ItemResult:
        described = self._described or self._describe(None, [])
        results = (self._results_if_unseen or self.results).copy()
        if self._classes or self.item_context.measures:
            by_scorers = [measures for _, measures in list(self.item_context.measures.values())]
            measures = summed_measures([described.measures, *by_scorers])
            described = replace(described, measures=measures, classes=dict(self._classes or {}))
        if self._failure is None and not self.item_context.logs:
            return replace(described, results=results)
        error, detail = self._failure or (None, None)
        return replace(described, results=results, error=error, error_detail=detail, logs=self._logs())

    def _logs(self) -> str:
        logs = redact("".join(self.item_context.logs))
        return logs if len(logs) <= MAX_LOG_CHARACTERS else "…\n" + logs[-MAX_LOG_CHARACTERS:]

    def _describe(self, run: Run | None, turns: list[Run]) -> ItemResult:
        fields = self._unanswered_fields() if run is None else answer_fields(run, turns[-1])
        context = self._dialogue and self._dialogue.context
        if context and context.stats:
            fields.update(waited_ms=milliseconds(context.stats.waited), usage=total_usage(context.stats.usage))
        elif run is not None and type(run.output) is not str:
            fields["usage"] = total_usage(self.reported_usage(turns))
        for answer in self.answers:
            if answer.trace.measures:
                fields["measures"] = summed_measures([fields.get("measures", {}), answer.trace.measures])
        if self.item_context.logs:
            fields["logs"] = self._logs()
        return replace(case_record(self.planned, self.item_context.trial, self.reused), **fields)

    def _unanswered_fields(self) -> dict[str, Any]:
        """What the target has done so far, or did before it failed."""
        dialogue = self._dialogue
        if self._runnable.target is None and (imported := self.planned.case.trace):
            return span_fields(imported.spans)
        if dialogue is None:
            return {}
        if self._failure is None:
            return running_fields(dialogue, self.planned.case)
        return failed_fields(dialogue, self._turns, self._failed_after_ms)

    def reported_usage(self, turns: list[Run] | None = None) -> list[Usage]:
        """The tokens that the target's own client reported, in this run."""
        return [] if self.reused or self._runnable.target is None else reported_usages(turns or self._turns)


def _is_vouched_for(turn: Run) -> bool:
    return turn.trace.tool_evidence != "none"
