"""One trial of one case, from its target call to its record."""

from __future__ import annotations

from time import monotonic
from typing import Any, Protocol

from msgspec.structs import replace

from evaltui.context.awaiting import Driver
from evaltui.context.call import CallContext, ItemContext, milliseconds
from evaltui.context.spans import TargetCall
from evaltui.core.errors import TimedOut
from evaltui.core.locations import Location
from evaltui.core.secrets import redact
from evaltui.core.values import to_data
from evaltui.results.events import ItemProgress
from evaltui.results.failures import describe
from evaltui.results.records import ErrorDetail, ItemResult, ScorerInfo, ScorerResult, Usage, total_usage
from evaltui.runner.answers import Answer, readable_turns, recorded_answer, spans_of_turns, turn_runs, whole_run
from evaltui.runner.item_record import answer_fields, case_record, reported_usage, span_fields
from evaltui.runner.produce import produce
from evaltui.scoring.pipeline import ScorerCall
from evaltui.scoring.run import Run
from evaltui.suites.planning import PlannedCase, RunnableSuite
from evaltui.targets.inspection import location_of

MAX_LOG_CHARACTERS = 100_000


class Outputs(Protocol):
    """Target outputs of earlier runs."""

    def recall(self, planned: PlannedCase, trial: int) -> tuple[list[Answer], str] | None:
        """The answers and what was printed, or None if the target must be called."""

    def keep(self, planned: PlannedCase, trial: int, answers: list[Answer], logs: str) -> None: ...


class Item:
    """Calls the target, then the scorers. After a time-out, `advance` is called again and goes on with the next."""

    __slots__ = (
        "_abandoned",
        "_described",
        "_failure",
        "_outputs",
        "_runnable",
        "_target_call",
        "_turns",
        "answers",
        "driver",
        "index",
        "item_context",
        "lacks_tool_evidence",
        "planned",
        "results",
        "reused",
        "run",
        "running",
    )
    driver: Driver[bool]  # while it is in flight

    def __init__(self, runnable: RunnableSuite, index: int, item_context: ItemContext, outputs: Outputs | None) -> None:
        self._runnable = runnable
        self._outputs = outputs
        self.index = index
        self.planned = runnable.cases[index // runnable.plan.repeat]
        self.item_context = item_context
        self.answers: list[Answer] = []
        self.reused = False
        self.lacks_tool_evidence = False  # some scorer has said so
        self.run: Run | None = None
        self.results: dict[str, ScorerResult] = {}
        # At most one entry. Whoever pops it, the item's thread or the watchdog, decides how the context ended.
        self.running: dict[CallContext, ScorerInfo | None] = {}
        self._abandoned = False
        self._turns: list[Run] = []
        self._failure: tuple[str, ErrorDetail] | None = None
        self._target_call: TargetCall | None = None
        self._described: ItemResult | None = None

    async def advance(self, *, tools_visible: bool) -> bool:
        """Call the target and the scorers that are left. False if a call was given up on the way."""
        if self.run is None and self._failure is None and not await self._get_answers(tools_visible):
            return False
        if self.run is None:  # a later turn's error must not hide an earlier turn's miss
            self._turns = readable_turns(self.planned, self.item_context.trial, self.answers, visible=tools_visible)
        for bound in self.planned.bound:
            info = bound.info
            run = self.run if info.turn is None else self._turns[info.turn] if info.turn < len(self._turns) else None
            if run is None or info.id in self.results:
                continue
            scoring = ScorerCall(self.item_context, info.id, bound.scorer, bound.judges, run)
            scoring.abandoned = self._abandoned
            self.running[scoring] = info
            result = await scoring.run()
            if self.running.pop(scoring, False) is False or self._abandoned:
                return False
            self._settle(info, result)
        return True

    async def _get_answers(self, tools_visible: bool) -> bool:
        context = self._target_call = TargetCall(self.item_context)
        context.abandoned = self._abandoned
        planned, trial, outputs = self.planned, self.item_context.trial, self._outputs
        self.running[context] = None
        try:
            if self._runnable.target is None:
                self.answers = [recorded_answer(planned)]
            elif outputs and (recalled := outputs.recall(planned, trial)):
                self.answers, self.reused = recalled[0], True
                self.item_context.logs.append(recalled[1])
            else:
                await produce(self._runnable, planned, context, self.answers)
            turns = turn_runs(planned, trial, self.answers, visible=tools_visible)
            run = whole_run(turns)
            described = self._describe(run, turns)  # it reads the output, and so fails here if that is unreadable
        except BaseException as error:  # sys.exit() in a target is that item's error
            if self.running.pop(context, False) is False:
                return False
            self.fail(error)
            return True
        if self.running.pop(context, False) is False:
            return False
        self.run, self._turns, self._described = run, turns, described
        if outputs and not self.reused and self._runnable.target is not None:
            outputs.keep(planned, trial, self.answers, described.logs)
        return True

    def fail(self, error: BaseException, step: str = "target", where: Location | None = None) -> None:
        target = self._runnable.target
        where = where or (location_of(target) if target else self.planned.case.where) or self._runnable.suite.where
        self._failure = describe(error, "timeout" if isinstance(error, TimedOut) else "target", step, where)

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
        else:
            if self._target_call and self._target_call.recorder:
                self._target_call.recorder.close()
            self.fail(error, where=stuck_at)
        return True

    def abandon(self) -> bool:
        """Make no more calls, and record nothing of the one in flight. Returns whether there is one to interrupt."""
        self._abandoned = True
        calls = [context for context in list(self.running) if self.running.pop(context, False) is not False]
        for context in calls:
            context.abandoned = True
        return bool(calls)

    def awaiting_tool_evidence(self) -> list[str]:
        """The scorers that would have a score if the target's tool calls were known to be visible."""
        if self.run is None or all(turn.trace.tool_evidence != "none" for turn in self._turns):
            return []
        return [key for key, result in self.results.items() if result.not_scorable and result.not_scorable.tools_unseen]

    def accept_tool_evidence(self) -> None:
        for key in self.awaiting_tool_evidence():
            del self.results[key]
        self._turns = turn_runs(self.planned, self.item_context.trial, self.answers, visible=True)
        self.run = whole_run(self._turns)

    def progress(self) -> ItemProgress | None:
        for context in list(self.running):
            elapsed = round((monotonic() - context.started) * 1000) if context.step else 0
            step = context.step or "target"
            steps = tuple(context.steps) if isinstance(context, ScorerCall) else ()
            return ItemProgress(self.record(), context.name or None, step, elapsed, steps, context.waiting)
        return None

    def record(self) -> ItemResult:
        described = self._described or self._describe(None, [])
        results = dict(self.results)
        if self._failure is None and not self.item_context.logs:
            return replace(described, results=results)
        error, detail = self._failure or (None, None)
        return replace(described, results=results, error=error, error_detail=detail, logs=self._logs())

    def _logs(self) -> str:
        logs = redact("".join(self.item_context.logs))
        return logs if len(logs) <= MAX_LOG_CHARACTERS else "…\n" + logs[-MAX_LOG_CHARACTERS:]

    def _describe(self, run: Run | None, turns: list[Run]) -> ItemResult:
        fields = self._unanswered_fields() if run is None else answer_fields(run, turns[-1])
        context = self._target_call
        if context and context.stats:
            fields.update(waited_ms=milliseconds(context.stats.waited), usage=total_usage(context.stats.usage))
        elif run is not None and type(run.output) is not str:
            fields["usage"] = total_usage(self.reported_usage(turns))
        if self.item_context.logs:
            fields["logs"] = self._logs()
        return case_record(self.planned, self.item_context.trial, reused=self.reused, **fields)

    def _unanswered_fields(self) -> dict[str, Any]:
        """What the target did before it failed."""
        context, turns = self._target_call, self._turns
        if not (context and context.recorder and self._failure):
            return {}
        spans = [turn.spans for turn in turns]
        if len(turns) < len(self.planned.case.questions):
            spans.append(context.recorder.close().spans)
        messages = turns[-1].messages if turns else ()
        return {"messages": tuple(map(to_data, messages)), **span_fields(spans_of_turns(spans))}

    def reported_usage(self, turns: list[Run] | None = None) -> list[Usage]:
        """The tokens that the target's own client reported, in this run."""
        return [] if self.reused or self._runnable.target is None else reported_usage(turns or self._turns)
