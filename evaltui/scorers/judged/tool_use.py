"""Judge scorers for the tools that were called and the steps that were taken."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from evaltui.core.text import one_line, plural
from evaltui.core.values import to_text
from evaltui.scorers.code.trajectories import case_plan, plan_reader
from evaltui.scorers.factory import AnyScorer, FromRun, expectation, step_of
from evaltui.scorers.judged.judge_inputs import call_text, question, transcript, without_seen_result
from evaltui.scorers.judged.judging import (
    Ctx,
    JudgeModel,
    JudgeReply,
    Numbered,
    Verdict,
    demand_one_each,
    in_order,
    judge_scorer,
    one_each,
    reason_text,
    request,
    share,
    verdicts,
    verdicts_prompt,
)
from evaltui.scorers.naming import call_id
from evaltui.scorers.tool_names import tool_name
from evaltui.scoring.run import Run, view_of
from evaltui.scoring.steps import Prompt
from evaltui.traces.messages import TrajectoryStep

_MAX_CALL = 2_000  # characters shown of a call; the choice of a tool does not hang on all that it returned

_APPROPRIATE = (
    'Judge an assistant\'s choice of tools. For each call, the verdict is "yes" if that tool, with those arguments, '
    'was a sensible way to serve the user given what was known by then, even if it failed. It is "no" if the call was '
    "needless, the wrong tool, or had wrong arguments. Under missing, give the exact name of each available tool that "
    "the request needed and that was not called. Calling no tool is right when none is needed, or when the assistant "
    "had to ask the user something first."
)
_NECESSARY = (
    "Judge the steps that an assistant took to serve the user. For each step, set necessary to true if the task "
    "needed it, and to false if it was a detour or a needless repeat. Set in_order to true if it came after every "
    "step that it depends on. Under missing, name each step that the task needed and that was not taken, if any. If "
    "an expected trajectory is given, it is the standard, but another step that does the same job is as good."
)


class CallReview(JudgeReply):
    verdicts: list[Verdict]
    missing: list[str]


class StepVerdict(Numbered):
    necessary: bool
    in_order: bool


class StepReview(JudgeReply):
    steps: list[StepVerdict]
    missing: list[str]


def tool_call_accuracy_llm(
    model: JudgeModel, *, available_tools: Sequence[Any] | FromRun, id: str | None = None
) -> AnyScorer:
    """Appropriate calls, as a share of those made and those missed. One judge call.

    A tool is a function, a name or `{"name": …, "description": …}`.
    """
    read = expectation(available_tools, "list of available tools", _descriptions)

    def gather(run: Run) -> dict[str, Any]:
        question(run)  # without one, the step ends here, before any call
        unseen = without_seen_result(run)
        calls = [one_line(call_text(call, result_seen=call.id not in unseen), _MAX_CALL) for call in run.tool_calls]
        return {"tools": read(run), "calls": calls}

    def create_prompt(ctx: Ctx) -> str:
        given = ctx.results.preprocess_step_result
        return request(
            _APPROPRIATE + one_each("call", given["calls"]),
            available_tools=to_text(given["tools"]),
            conversation=transcript(ctx.run.messages),
            calls=given["calls"],
        )

    def validate(reply: CallReview, ctx: Ctx) -> None:
        given = ctx.results.preprocess_step_result
        demand_one_each(reply.verdicts, given["calls"])
        if unknown := [name for name in reply.missing if name not in given["tools"]]:
            raise ValueError(f"missing may hold only exact names of available tools, not {one_line(str(unknown))}")

    def value(ctx: Ctx) -> float:
        found = verdicts(ctx)
        total = len(found) + len(ctx.results.analyze_step_result.missing)
        return found.count("yes") / total if total else 1.0

    def reason(ctx: Ctx) -> str:
        found: CallReview = ctx.results.analyze_step_result
        pairs = zip(view_of(ctx.run).tool_calls, in_order(found.verdicts), strict=True)
        wrong = [(call.name, entry.reason) for call, entry in pairs if entry.verdict == "no"]
        total = len(found.verdicts)
        summary = f"Appropriate: {total - len(wrong)} of {plural(total, 'call')}." if total else "No tool was called."
        return reason_text(summary, [("Not called", absent) for absent in found.missing] + wrong)

    label = available_tools if callable(available_tools) else ", ".join(_descriptions(available_tools))
    return judge_scorer(
        id or call_id("tool_call_accuracy_llm", label),
        "Chooses the right tools",
        model,
        preprocess=step_of(gather),
        analyze=Prompt(
            description="Judge each call", output_schema=CallReview, create_prompt=create_prompt, validate=validate
        ),
        value=value,
        reason=reason,
    )


def trajectory_accuracy_llm(model: JudgeModel, *, expected_trajectory: Any = None, id: str | None = None) -> AnyScorer:
    """Whether the steps were needed, in order and all there, for the request or an expected trajectory. One call."""
    own = plan_reader(expected_trajectory)

    def gather(run: Run) -> dict[str, Any]:
        plan = own(run) or case_plan(run)
        if not plan:
            question(run)
        return {"expected": to_text(plan) if plan else None, "steps": list(_step_texts(run.trajectory.steps, ""))}

    def create_prompt(ctx: Ctx) -> str:
        given = ctx.results.preprocess_step_result
        return request(
            _NECESSARY + one_each("step", given["steps"]),
            conversation=transcript(ctx.run.messages),
            expected_trajectory=given["expected"],
            steps=given["steps"],
        )

    def value(ctx: Ctx) -> float:
        found: StepReview = ctx.results.analyze_step_result
        if not found.steps:
            return not found.missing
        necessary = share(judged.necessary for judged in found.steps)
        earned = 0.6 * necessary + 0.3 * share(judged.in_order for judged in found.steps)
        return (earned - 0.1 * len(found.missing) / (len(found.steps) + len(found.missing))) / 0.9

    def reason(ctx: Ctx) -> str:
        found: StepReview = ctx.results.analyze_step_result
        wrong = [
            (f"{step.name} ({'out of order' if judged.necessary else 'needless'})", judged.reason)
            for step, judged in zip(ctx.run.trajectory.walk(), in_order(found.steps), strict=True)
            if not (judged.necessary and judged.in_order)
        ]
        total = len(found.steps)
        summary = f"Needed and in order: {total - len(wrong)} of {plural(total, 'step')}."
        return reason_text(
            summary if total else "No step was taken.", [("Missing", absent) for absent in found.missing] + wrong
        )

    return judge_scorer(
        id or call_id("trajectory_accuracy_llm", expected_trajectory),
        "Takes the steps that the task needs",
        model,
        preprocess=step_of(gather),
        analyze=verdicts_prompt(
            "Judge each step",
            StepReview,
            create_prompt,
            lambda ctx: ctx.results.preprocess_step_result["steps"],
            "steps",
        ),
        value=value,
        reason=reason,
    )


def _descriptions(tools: Any) -> dict[str, str]:
    if not isinstance(tools, list | tuple):
        raise ValueError(f"must be a list, not {one_line(repr(tools))}.")
    found = {}
    for tool in tools:
        if isinstance(tool, Mapping):
            given = tool.get("function", tool)  # OpenAI's chat format nests it
            name, text = given.get("name"), given.get("description")
        else:
            name, text = tool, None if isinstance(tool, str) else getattr(tool, "description", tool.__doc__)
        found[tool_name(name)] = " ".join(str(text or "").split())
    return found


def _step_texts(steps: Sequence[TrajectoryStep], parents: str) -> Iterator[str]:
    """Describe each step in a line, without its duration, which would make every request new to the cache."""
    for step in steps:
        given, got = (step.tool_args, step.tool_result) if step.step_type == "tool_call" else (step.input, step.output)
        outcome = f"returned {to_text(got)}" if step.success else f"failed: {step.error or to_text(got)}"
        yield one_line(f"{parents}{step.name}({to_text(given)}) {outcome}", _MAX_CALL)
        yield from _step_texts(step.children, f"{parents}{step.name} > ")
