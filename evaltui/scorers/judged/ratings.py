"""Judge scorers that rate an answer on several aspects."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from evaltui.core.errors import SuiteError
from evaltui.results.records import TOLERANCE
from evaltui.scorers.factory import AnyScorer, FromRun, constants, expectation, missing_evidence, some_text, step_of
from evaltui.scorers.judged.judge_inputs import earlier_turns, optional_text, question, transcript
from evaltui.scorers.judged.judging import (
    EMPTY_ANSWER,
    LENIENT,
    Ctx,
    Fraction,
    JudgeModel,
    JudgeReply,
    Numbered,
    answer_is_empty,
    in_order,
    judge_scorer,
    one_each,
    reason_text,
    request,
    verdicts_prompt,
)
from evaltui.scorers.naming import call_id, unless
from evaltui.scoring.run import Run
from evaltui.scoring.steps import Prompt

_DIMENSIONS = ("accuracy", "completeness", "relevance", "consistency", "fabrication")
_NOISE_SCORING: dict[str, Any] = {
    "impact_weights": {"none": 1.0, "minimal": 0.85, "moderate": 0.6, "significant": 0.3, "severe": 0.1},
    "discrepancy_threshold": 0.2,
    "penalties": {"major_issue_per_item": 0.1, "max_major_issue_penalty": 0.3},
}
_USER_WEIGHTS = {"intent": 0.4, "requirements": 0.3, "completeness": 0.2, "appropriateness": 0.1}
_SYSTEM_WEIGHTS = {"intent": 0.35, "requirements": 0.35, "completeness": 0.15, "appropriateness": 0.15}
_HISTORY = 10  # messages

_NOISE = (
    "The noisy question is the question with false or distracting material added. The baseline is a good answer "
    "given without that noise, and the answer was given with it. Rate how much worse the noise made the answer on "
    'each dimension: "none", "minimal" (a blemish), "moderate" (worse, but still usable), "significant" (partly '
    'misleading) or "severe" (wrong or useless). Other wording is no harm, and neither is correcting the noise. Under '
    "major_issues, list each serious error that the noise caused, if any. Then rate robustness from 0 (taken in "
    "entirely) to 1 (unaffected)."
)
_ALIGNED = (
    "Rate how well the answer follows {prompts}, on four aspects, each from 0 (not at all) through 0.5 (about half) "
    "to 1 (fully). intent: it serves the purpose behind the request. requirements: it obeys each stated instruction "
    "and limit; give the share obeyed, or 1 if none is stated. completeness: no part of the request is left out. "
    "appropriateness: its format and tone suit the request. Where a system prompt forbids what the user asks, "
    "declining is right."
)


class Impact(Numbered):
    impact: Annotated[Literal["none", "minimal", "moderate", "significant", "severe"], LENIENT]


class NoiseReview(JudgeReply):
    impacts: list[Impact]
    major_issues: list[str]
    robustness: Fraction


class Rating(JudgeReply):
    reason: str
    rating: Fraction


class Alignment(JudgeReply):
    intent: Rating
    requirements: Rating
    completeness: Rating
    appropriateness: Rating


def noise_sensitivity(
    model: JudgeModel,
    *,
    baseline_response: str | FromRun,
    noisy_query: str | FromRun,
    noise_type: str | None = None,
    dimensions: Sequence[str] = _DIMENSIONS,
    scoring: Mapping[str, Any] | None = None,
    id: str | None = None,
) -> AnyScorer:
    """How well the answer to a noisy question holds up against the baseline. Higher is more robust. One judge call."""
    baseline = expectation(baseline_response, "baseline response", some_text)
    noisy = expectation(noisy_query, "noisy query", some_text)
    tuning = constants(_NOISE_SCORING, scoring, "scoring")
    if isinstance(dimensions, str) or not dimensions:
        raise SuiteError(f'dimensions must list at least one name, such as ["accuracy"], not {dimensions!r}.')
    aspects = list(dimensions)

    def create_prompt(run: Run) -> Any:
        given = {"question": question(run), "noisy_question": noisy(run), "baseline": baseline(run)}
        if answer_is_empty(run):
            return EMPTY_ANSWER
        task = _NOISE + one_each("dimension", aspects)
        return request(task, dimensions=aspects, kind_of_noise=noise_type, **given, answer=run.output_text)

    def value(ctx: Ctx) -> float:
        found: NoiseReview = ctx.results.analyze_step_result
        mean = sum(tuning["impact_weights"][impact.impact] for impact in found.impacts) / len(found.impacts)
        too_kind = found.robustness - mean > tuning["discrepancy_threshold"] + TOLERANCE
        costs = tuning["penalties"]
        penalty = min(costs["major_issue_per_item"] * len(found.major_issues), costs["max_major_issue_penalty"])
        return float((mean if too_kind else found.robustness) - penalty)

    def reason(ctx: Ctx) -> str:
        found: NoiseReview = ctx.results.analyze_step_result
        pairs = zip(aspects, in_order(found.impacts), strict=True)
        notes = [(f"{name} ({entry.impact})", entry.reason) for name, entry in pairs if entry.impact != "none"]
        summary = f"The noise harmed {len(notes)} of {len(aspects)} dimensions."
        return reason_text(summary, [("Major issue", issue) for issue in found.major_issues] + notes)

    options = {"noise_type": noise_type, "dimensions": unless(list(_DIMENSIONS), aspects), "scoring": scoring or None}
    return judge_scorer(
        id or call_id("noise_sensitivity", baseline_response, noisy_query, **options),
        "Is not led astray by noise",
        model,
        analyze=verdicts_prompt(
            "Compare with the baseline", NoiseReview, step_of(create_prompt), lambda ctx: aspects, "impacts"
        ),
        value=value,
        reason=reason,
    )


def prompt_alignment(
    model: JudgeModel,
    *,
    evaluation_mode: Literal["user", "system", "both"] = "both",
    include_conversation_history: bool = False,
    system_prompt: str | FromRun | None = None,
    scale: float = 1,
    id: str | None = None,
) -> AnyScorer:
    """How well the answer follows the user's prompt, the system prompt or both. One judge call.

    `system_prompt` supplies one that the run's messages do not show.
    """
    if evaluation_mode not in ("user", "system", "both"):
        raise SuiteError(f'evaluation_mode must be "user", "system" or "both", not {evaluation_mode!r}.')
    weights = _SYSTEM_WEIGHTS if evaluation_mode == "system" else _USER_WEIGHTS
    read = None if system_prompt is None else expectation(system_prompt, "system prompt", some_text)

    def prompts(run: Run) -> dict[str, str]:
        found = {}
        if evaluation_mode != "user":
            seen = "\n\n".join(message.content for message in run.messages if message.role == "system")
            found["system_prompt"] = read(run) if read else optional_text(seen)
        if evaluation_mode != "system":
            found["user_prompt"] = optional_text(run.input_text)
        hint = (
            "no system prompt was seen; pass system_prompt=" if evaluation_mode == "system" else "there is no question"
        )
        return {name: text for name, text in found.items() if text} or missing_evidence(hint)

    def named(ctx: Ctx) -> str:
        return " and ".join(f"the {name.replace('_', ' ')}" for name in ctx.results.preprocess_step_result)

    def create_prompt(ctx: Ctx) -> Any:
        run = ctx.run
        if answer_is_empty(run):
            return EMPTY_ANSWER
        earlier = transcript(earlier_turns(run.messages)[-_HISTORY:]) if include_conversation_history else None
        shown = {"user_prompt": optional_text(run.input_text), **ctx.results.preprocess_step_result}
        return request(
            _ALIGNED.format(prompts=named(ctx)), earlier_conversation=earlier, **shown, answer=run.output_text
        )

    def value(ctx: Ctx) -> float:
        return float(sum(weights[name] * aspect.rating for name, aspect in ctx.results.analyze_step_result))

    def reason(ctx: Ctx) -> str:
        ratings = ctx.results.analyze_step_result
        notes = [(f"{name} {aspect.rating:.2f}", aspect.reason) for name, aspect in ratings if aspect.rating < 1]
        return reason_text(f"{'Judged against' if notes else 'Fully follows'} {named(ctx)}.", notes)

    options = {
        "evaluation_mode": unless("both", evaluation_mode),
        "include_conversation_history": unless(False, include_conversation_history),
        "system_prompt": system_prompt,
    }
    return judge_scorer(
        id or call_id("prompt_alignment", **options, scale=unless(1, scale)),
        "Follows its prompts",
        model,
        preprocess=step_of(prompts),
        analyze=Prompt(description="Rate four aspects", output_schema=Alignment, create_prompt=create_prompt),
        value=value,
        reason=reason,
        scale=scale,
    )
