"""Runs one scorer's steps on one run."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from evaltui.context.awaiting import ON_LOOP, ON_THREAD, NeedsThread, invoke, is_awaitable, would_block_loop
from evaltui.context.call import CallContext, ItemContext, current, milliseconds
from evaltui.core.errors import EvaltuiError, MediaNotShown, ModelError, SuiteError, TimedOut
from evaltui.core.locations import Location
from evaltui.core.media import hide_media
from evaltui.core.text import one_line
from evaltui.core.values import to_data, to_text
from evaltui.results.failures import describe
from evaltui.results.records import (
    NO_CALLS,
    TOLERANCE,
    ErrorKind,
    JudgeCalls,
    NotScorable,
    ScorerResult,
    StepName,
    StepResult,
    total_usage,
)
from evaltui.scoring.definition import ScorerDefinition
from evaltui.scoring.evidence import EvidenceMissing, ToolsUnseen
from evaltui.scoring.explained import Explained
from evaltui.scoring.outcome import ScoreResult, ScorerRunError
from evaltui.scoring.run import Run, private_run, view_of, with_trajectory_as_output
from evaltui.scoring.steps import Context, Known, Prompt, Skip, no_evidence, not_scorable
from evaltui.traces.messages import Trajectory
from evaltui.traces.trace import Trace, inside

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from evaltui.llm.judge import Judge


class InvalidScore(EvaltuiError):
    pass


def judges_of(scorer: ScorerDefinition, model: str | None = None) -> dict[StepName, Judge]:
    """Each prompt step's judge, with `model` in place of its own if given. Raises if the scorer cannot run."""
    if "generate_score" not in scorer.steps:
        raise SuiteError(f'scorer "{scorer.id}" has no generate_score step. Add .generate_score(…).', scorer.where)
    judges = {}
    for name, step in scorer.steps.items():
        if not isinstance(step, Prompt):
            continue
        judge = scorer.judge.overridden_by(step.judge) if scorer.judge else step.judge
        if judge is not None and model is not None:
            judge = judge.with_model(model)
        if judge is None or judge.model is None or not judge.instructions:
            lack = "judge" if judge is None else "model" if judge.model is None else "instructions"
            raise SuiteError(
                f'the {name} step of "{scorer.id}" is a prompt, but has no {lack}. '
                'Pass judge=Judge(model="provider/name", instructions="…") to create_scorer or to the Prompt.',
                step.where or scorer.where,
            )
        judges[name] = judge
    return judges


async def score_alone(scorer: ScorerDefinition, run: Run, loop: AbstractEventLoop | None) -> ScoreResult[Any, Any]:
    """Score outside a suite, or inside another scorer's step, whose judge calls these then are too."""
    outer = current.get()
    in_scorer = isinstance(outer, ScorerCall)
    judges = judges_of(scorer, outer.item_context.judge if outer and in_scorer else None)
    item_context = outer.item_context if outer else ItemContext(loop=loop)
    scoring = ScorerCall(item_context, "scorer", (outer and outer.name) or scorer.id, scorer=scorer, judges=judges)
    try:
        record = await scoring.run(run)
    finally:
        current.set(outer)
    if outer is not None and record.judge_calls != NO_CALLS:
        outer.ensure_stats().live += record.judge_calls.live
        outer.ensure_stats().cached += record.judge_calls.cached
        outer.ensure_stats().usage += [usage for step in record.steps for usage in step.usage]
    if in_scorer and record.not_scorable and record.not_scorable.tools_unseen:
        raise ToolsUnseen  # as if the outer step had asked for the calls itself
    result = ScoreResult(scoring.ctx, record)
    if scoring.failure is None:
        return result
    if scoring.step == "prepare_run" or not isinstance(scoring.failure, Exception):
        raise scoring.failure
    raise ScorerRunError(scorer.id, scoring.step, record.error or "", result) from scoring.failure


class ScorerCall(CallContext, kw_only=True):
    """One scorer at work on one run. Whatever goes wrong becomes part of the result."""

    scorer: ScorerDefinition
    judges: dict[StepName, Judge]
    ctx: Context[Any, Any] = None  # type: ignore[assignment]  # once it runs
    steps: list[StepResult] = []  # that have finished
    score: float | None = None
    reason: str | None = None
    prompts: dict[str, str] = {}  # by step
    failure: BaseException | None = None

    async def run(self, run: Run, on_thread: bool = False) -> ScorerResult:
        """Run the steps in order, and leave this as the `current` call. A `Driver` runs this coroutine.

        A caller that knows it to start `on_thread` spares each step the check for an event loop.
        """
        scorer = self.scorer
        ctx = self.ctx = Context(run if scorer.read_only else private_run(run))
        current.set(self)
        try:
            if scorer.conditions or scorer.step_name or scorer.prepare_run or scorer.type == "trajectory":
                self.begin("prepare_run")
                if skip := await self._prepare():
                    return self._skipped(skip)
                on_thread = False
            for name, step in scorer.steps.items():
                self.begin(name)
                if isinstance(step, Prompt):
                    value, on_thread = await self._ask(name, step), False
                else:  # written out here, as a coroutine for each step would cost more than most steps do
                    if on_thread:
                        value = step(ctx)
                    elif (value := self._call_here(step)) is ON_THREAD:
                        await ON_THREAD
                        value = step(ctx)
                    if value is not True and is_awaitable(value):
                        await ON_LOOP
                        value, on_thread = await value, False
                    if monotonic() > self.deadline:  # it ended late, between two looks of the watchdog
                        raise self.timed_out()
                if name == "generate_score" and type(value) is bool:
                    value = self.score = ctx.score = float(value)
                elif type(value) is Skip:
                    self.steps.append(self._step_result(None))
                    return self._skipped(value)
                else:
                    value = self._accept(name, value)
                self.steps.append(self._step_result(value))
            return ScorerResult(self.score, self.reason, None, None, tuple(self.steps))
        except EvidenceMissing as missing:
            self.steps.append(self._step_result(None))
            return self._skipped(Skip(str(missing), lacks_evidence=True, tools_unseen=isinstance(missing, ToolsUnseen)))
        except BaseException as error:  # sys.exit() in a step is that step's error
            self.failure = error
            return self.failed(error)

    def failed(self, error: BaseException, where: Location | None = None) -> ScorerResult:
        """The result if the step in progress ends in `error`."""
        message, detail = describe(error, _kind_of(error), self.step, where or self.scorer.where)
        return ScorerResult(self.score, None, message, None, (*self.steps, self._step_result(None)), detail)

    def _accept(self, name: StepName, value: Any) -> Any:
        """Hand a step's value on to the later steps. Returns it as the step's record is to hold it."""
        if name == "generate_score":
            self.reason = value.reason if type(value) is Explained else None
            self.score = self.ctx.score = _checked_score(value, self.scorer.scale)
            return self.score
        if name == "generate_reason":
            value = self.reason = None if value is None else to_text(value)
        elif name == "analyze":
            self.ctx.results.analyze_step_result = value
        else:
            self.ctx.results.preprocess_step_result = value
        return hide_media(to_data(value))

    async def _prepare(self) -> Skip | None:
        scorer, run = self.scorer, self.ctx.run
        for condition in scorer.conditions:
            if isinstance(applies := await invoke(condition, run), Skip):
                return applies
            if not applies:
                return not_scorable("its when() condition does not hold")
        if scorer.step_name:
            run_or_skip = _run_of_step(run, scorer.step_name)
            if isinstance(run_or_skip, Skip):
                return run_or_skip
            run = run_or_skip
        if scorer.prepare_run:
            prepared = await invoke(scorer.prepare_run, run)
            if isinstance(prepared, Skip):
                return prepared
            if not isinstance(prepared, Run):
                raise TypeError(f"prepare_run must return a Run, such as run.replace(…), not {type(prepared).__name__}")
            run = prepared
            if self.used_network or self.stats:
                self.steps.append(self._step_result(None))
        if scorer.type == "trajectory" and not isinstance(run.output, Trajectory):
            run = with_trajectory_as_output(run)
        self.ctx.run = run
        return None

    def _call_here(self, step: Callable[[Any], Any]) -> Any:
        """Call a function step, or return `ON_THREAD` if it might block the event loop that this is."""
        if self.scorer.read_only:  # built in, so it blocks only if it calls a function of the user's
            self.may_start_over = True
            try:
                return step(self.ctx)
            except NeedsThread:
                return ON_THREAD
            finally:
                self.may_start_over = False
        return ON_THREAD if would_block_loop(step) else step(self.ctx)

    async def _ask(self, name: StepName, step: Prompt[Any, Any]) -> Any:
        """Run a prompt step."""
        prompt = await invoke(step.create_prompt, self.ctx)
        if isinstance(prompt, Skip):
            return prompt
        if not isinstance(prompt, str | Known):
            raise TypeError(f"create_prompt must return text, not {type(prompt).__name__}")
        from evaltui.scoring.attachments import with_attachments

        shown = with_attachments(prompt if isinstance(prompt, str) else "", self.ctx.run)
        if isinstance(shown, Skip):
            return shown
        if isinstance(prompt, Known):
            return prompt.value
        text, attachments = shown
        self.prompts[name] = text
        validate, ctx = step.validate, self.ctx
        check = None if validate is None else lambda reply: validate(reply, ctx)
        await ON_THREAD
        try:
            if name == "generate_score":
                from evaltui.scoring.score_reply import score_reply

                return self.judges[name].ask(text, score_reply(self.scorer.scale), check, attachments).score
            return self.judges[name].ask(text, step.output_schema, check, attachments)
        except MediaNotShown as error:
            self.steps.append(self._step_result(None))
            return no_evidence(str(error))

    def _skipped(self, skip: Skip) -> ScorerResult:
        if self.score is not None:  # only the reason had nothing to say, and that must not hide a miss
            return ScorerResult(self.score, None, None, None, tuple(self.steps))
        reason = None if skip.reason is None else to_text(skip.reason)
        return ScorerResult(
            None,
            None,
            None,
            NotScorable(self.step, reason, skip.lacks_evidence, skip.tools_unseen),
            tuple(self.steps),
        )

    def _step_result(self, data: Any) -> StepResult:
        name: Any = self.step
        elapsed = milliseconds(monotonic() - self.started)
        if name not in self.judges and self.stats is None and not self.used_network:
            return StepResult(name, "function", data, None, None, NO_CALLS, elapsed)
        judge, stats, prompt = self.judges.get(name), self.stats, self.prompts.get(name)
        result = StepResult(name, "prompt" if judge else "function", data, prompt, None, NO_CALLS, elapsed)
        if stats is not None:
            return replace(
                result,
                reply=stats.reply,
                judge_calls=JudgeCalls(stats.live, stats.cached),
                instructions=judge.instructions if judge else None,
                model=stats.model,
                usage=total_usage(stats.usage),
                attempts=tuple(stats.attempts),
                waited_ms=milliseconds(stats.waited),
            )
        return replace(result, used_network=True) if self.used_network else result


def _kind_of(error: BaseException) -> ErrorKind:
    """Return the kind of the innermost error, however many scorers and task groups have wrapped it."""
    if isinstance(error, ScorerRunError) and error.__cause__ is not None:
        return _kind_of(error.__cause__)
    if isinstance(error, BaseExceptionGroup):
        kinds = [_kind_of(member) for member in error.exceptions]
        return "scorer" if "scorer" in kinds else kinds[0]
    if isinstance(error, ModelError):
        return "judge"
    return "timeout" if isinstance(error, TimedOut) else "score" if isinstance(error, InvalidScore) else "scorer"


def _checked_score(value: Any, scale: float) -> float:
    try:
        number = float(value) if hasattr(value, "__float__") and not isinstance(value, str) else None
    except (TypeError, ValueError, OverflowError):
        number = None
    if number is None or not -TOLERANCE <= number <= scale + TOLERANCE:
        raise InvalidScore(
            f"generate_score gave {one_line(repr(value), 80)}. A score is a bool or a number from 0 to {scale:g}."
        )
    return min(max(number, 0.0), float(scale))


def _run_of_step(run: Run, name: str) -> Run | Skip:
    step = next((span for span in reversed(run.trace.spans) if span.name == name and span.kind == "step"), None)
    if step is None:
        return no_evidence(f'no @step named "{name}" ran')
    if step.error or not step.finished:
        return no_evidence(f'step "{name}" failed: {step.error or "it never finished"}')
    # A transcript does not tell which step made a call, so it is no evidence here.
    is_known = run.trace.tool_evidence != "none" and not view_of(run).has_unrecorded_calls
    trace = Trace(
        tuple(inside(run.trace.spans, step)), "marked" if is_known else "none", unseen_calls=run.trace.unseen_calls
    )
    finder = None if run.find_control is None else partial(_step_of_control, run, name)
    return run.replace(
        input=step.input, output=step.output, latency_ms=step.duration_ms, trace=trace, find_control=finder
    )


def _step_of_control(whole: Run, name: str, of_step: Run) -> Run:
    """The same step in the control's run."""
    if whole.control is None or whole.control is whole:
        return of_step
    found = _run_of_step(whole.control, name)
    if isinstance(found, Skip):
        raise EvidenceMissing(f"in the control, {found.reason}")
    return found
