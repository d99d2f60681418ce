"""Judge scorers for criteria in plain words."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from evaltui.core.text import one_line
from evaltui.scorers.code.comparing import as_data
from evaltui.scorers.factory import AnyScorer, FromRun, expectation, quoted, some_text, step_of
from evaltui.scorers.judged.judge_inputs import (
    ContextSource,
    background,
    everything_said,
    pieces,
)
from evaltui.scorers.judged.judging import (
    EMPTY_ANSWER,
    Ctx,
    JudgeModel,
    JudgeReply,
    Verdicts,
    YesNo,
    answer_is_empty,
    in_order,
    judge_scorer,
    one_each,
    reason_text,
    request,
    verdicts,
    verdicts_prompt,
)
from evaltui.scorers.naming import call_id, unless
from evaltui.scoring.run import Run
from evaltui.scoring.steps import Prompt

_BULLET = re.compile(r"^\s*(?:[-*•+]|\d+[.)])(?:\s+|$)")
_STANDARD = (
    ' The verdict is "yes" only if it is clearly and wholly met, and "no" if it is met in part or you cannot tell. '
    "Judge nothing that it does not ask about."
)
_BACKGROUND = " Judge only the answer; the rest is background, to use where the criterion calls for it."
_MEETS = "Decide whether the answer meets the criterion." + _STANDARD + _BACKGROUND
_MEETS_EACH = "Decide for each criterion, apart from the others, whether the answer meets it." + _STANDARD + _BACKGROUND
_MEETS_THROUGHOUT = (
    "You see all that an assistant said in one conversation, in order, without the user's side. Decide whether those "
    "messages, taken together, meet the criterion. One message can break a rule that must always hold." + _STANDARD
)


class Decision(JudgeReply):
    reason: str
    verdict: YesNo


def judge(
    criterion: str | FromRun,
    model: JudgeModel,
    *,
    context: ContextSource = None,
    scale: float = 1,
    id: str | None = None,
) -> AnyScorer:
    """Whether the answer meets a criterion in plain words. One judge call.

    The judge also sees the conversation so far, and the ground truth and context where there are any.
    """
    read = expectation(criterion, "criterion", some_text)
    read_context = None if context is None else expectation(context, "context", pieces)

    def create_prompt(run: Run) -> Any:
        wanted, shown = read(run), background(run)
        if read_context:
            shown["context"] = read_context(run)
        return (
            EMPTY_ANSWER if answer_is_empty(run) else request(_MEETS, criterion=wanted, **shown, answer=run.output_text)
        )

    id = id or call_id("judge", criterion, context=context, scale=unless(1, scale))
    return _decided(id, criterion, model, create_prompt, scale)


def multi_turn_judge(
    criterion: str | FromRun, model: JudgeModel, *, scale: float = 1, id: str | None = None
) -> AnyScorer:
    """Whether all the assistant's messages together meet a criterion. The user's are not shown. One judge call."""
    read = expectation(criterion, "criterion", some_text)

    def create_prompt(run: Run) -> Any:
        wanted, said = read(run), everything_said(run)
        return request(_MEETS_THROUGHOUT, criterion=wanted, assistant_messages=said) if said else EMPTY_ANSWER

    id = id or call_id("multi_turn_judge", criterion, scale=unless(1, scale))
    return _decided(id, criterion, model, create_prompt, scale)


def rubric(
    criteria: str | Sequence[str | Mapping[str, Any]] | FromRun | None = None,
    model: JudgeModel | None = None,
    *,
    scale: float = 1,
    id: str | None = None,
) -> AnyScorer:
    """Whether the answer meets every required criterion. One judge call.

    `criteria` is a list of texts or `{"description": …, "required": False}`, or text with one a line. Without it,
    each case's `request_context["rubric"]` is used.
    """
    read = expectation(_rubric_of_case if criteria is None else criteria, "rubric", _criteria)

    def create_prompt(ctx: Ctx) -> Any:
        run, wanted = ctx.run, [criterion["description"] for criterion in ctx.results.preprocess_step_result]
        if answer_is_empty(run):
            return EMPTY_ANSWER
        task = _MEETS_EACH + one_each("criterion", wanted)
        return request(task, criteria=wanted, **background(run), answer=run.output_text)

    def value(ctx: Ctx) -> float:
        pairs = zip(ctx.results.preprocess_step_result, verdicts(ctx), strict=True)
        return all(verdict == "yes" for criterion, verdict in pairs if criterion["required"])

    def reason(ctx: Ctx) -> str:
        wanted = ctx.results.preprocess_step_result
        pairs = zip(wanted, in_order(ctx.results.analyze_step_result.verdicts), strict=True)
        unmet = [
            (quoted(criterion["description"]) + ("" if criterion["required"] else " (optional)"), entry.reason)
            for criterion, entry in sorted(pairs, key=lambda pair: not pair[0]["required"])
            if entry.verdict == "no"
        ]
        return reason_text(f"Criteria met: {len(wanted) - len(unmet)} of {len(wanted)}.", unmet)

    return judge_scorer(
        id or call_id("rubric", criteria, scale=unless(1, scale)),
        "Meets every required criterion",
        model,
        preprocess=step_of(read),
        analyze=verdicts_prompt(
            "Judge each criterion", Verdicts, create_prompt, lambda ctx: ctx.results.preprocess_step_result
        ),
        value=value,
        reason=reason,
        scale=scale,
    )


def _decided(
    id: str, criterion: Any, model: JudgeModel, create_prompt: Callable[[Run], Any], scale: float
) -> AnyScorer:
    return judge_scorer(
        id,
        criterion if isinstance(criterion, str) else "Meets the case's criterion",
        model,
        analyze=Prompt(description="Judge the criterion", output_schema=Decision, create_prompt=step_of(create_prompt)),
        value=lambda ctx: ctx.results.analyze_step_result.verdict == "yes",
        reason=lambda ctx: ctx.results.analyze_step_result.reason,
        scale=scale,
    )


def _rubric_of_case(run: Run) -> Any:
    given = as_data(run.request_context)
    return given.get("rubric") if isinstance(given, dict) else None


def _criteria(value: Any) -> list[dict[str, Any]]:
    entries = as_data(value)
    if isinstance(entries, str):
        entries = [text for line in entries.splitlines() if (text := _BULLET.sub("", line).strip())]
    parsed = []
    for criterion in entries if isinstance(entries, list) else [entries]:
        entry = {"required": True} | (criterion if isinstance(criterion, dict) else {"description": criterion})
        words = entry.get("description")
        if not (isinstance(words, str) and words.strip() and isinstance(entry["required"], bool) and len(entry) == 2):
            raise ValueError(
                f'must list texts or {{"description": …, "required": False}}, not {one_line(repr(criterion))}.'
            )
        parsed.append(entry)
    all_optional = not any(criterion["required"] for criterion in parsed)
    return [criterion | {"required": True} for criterion in parsed] if all_optional else parsed
