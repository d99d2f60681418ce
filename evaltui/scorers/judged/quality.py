"""Judge scorers that hold the answer against its question or the ground truth."""

from typing import Annotated, Any, Literal

from evaltui.core.text import plural
from evaltui.scorers.factory import AnyScorer, configured, constants, is_blank, number_within, quoted
from evaltui.scorers.judged.grounding import claims_of_truth
from evaltui.scorers.judged.judge_inputs import earlier_turns, question, transcript, truth_text
from evaltui.scorers.judged.judging import (
    EMPTY_ANSWER,
    LENIENT,
    Ctx,
    GradedVerdicts,
    JudgeModel,
    JudgeReply,
    Numbered,
    answer_is_empty,
    in_order,
    judge_scorer,
    no_statements,
    one_each,
    reason_text,
    request,
    statement_notes,
    statements,
    statements_prompt,
    verdicts,
    verdicts_prompt,
    yes_count_text,
)
from evaltui.scorers.naming import call_id, unless
from evaltui.scoring.run import Run
from evaltui.scoring.steps import known

_LIST_STATEMENTS = (
    "Split the answer into its statements, in order, one point each. Keep the wording, but replace pronouns so that "
    "each can be understood alone. A lone word or number is a statement, and so is a refusal. Leave out only "
    "greetings and sign-offs, and add nothing."
)
_ADDRESSES = (
    "Decide for each statement of an answer whether it addresses the question, not whether it is true. The verdict "
    'is "yes" if it gives all or part of what was asked, "unsure" if it is on the subject but does not itself answer, '
    'as background or an admission of not knowing does, and "no" if it is beside the point.'
)
_COMPARE = (
    'Find each expected fact in the answer. Its match is "exact" if the answer says it with the same names, figures '
    'and key terms, "semantic" if it says the same thing in other words, "partial" if it gives only some of it, and '
    '"missing" if it leaves it out or says otherwise. Under contradictions, list what the answer says that cannot be '
    "true together with the expected facts. Under extras, list its other factual claims that go beyond them. Put "
    "nothing in both lists, and leave a list empty if nothing belongs there."
)
_MAX_EXTRAS_PENALTY = 0.2
_SIMILARITY = {
    "exact_match_bonus": 0.2,
    "semantic_threshold": 0.8,
    "missing_penalty": 0.15,
    "contradiction_penalty": 1.0,
    "extra_info_penalty": 0.05,
}


class FactMatch(Numbered):
    match: Annotated[Literal["exact", "semantic", "partial", "missing"], LENIENT]


class Comparison(JudgeReply):
    matches: list[FactMatch]
    contradictions: list[str]
    extras: list[str]


def answer_relevancy(
    model: JudgeModel, *, uncertainty_weight: float = 0.3, scale: float = 1, id: str | None = None
) -> AnyScorer:
    """The share of the answer's statements that address the question. Two judge calls."""
    weight = configured(uncertainty_weight, "uncertainty_weight", number_within(0, 1))

    def split(run: Run) -> Any:
        question(run)  # without one, the step ends here, before any call
        return no_statements() if answer_is_empty(run) else request(_LIST_STATEMENTS, answer=run.output_text)

    def create_prompt(ctx: Ctx) -> Any:
        if not (said := statements(ctx)):
            return known("The answer makes no statement.")
        task, earlier = _ADDRESSES + one_each("statement", said), transcript(earlier_turns(ctx.run.messages))
        return request(task, earlier_conversation=earlier, question=ctx.run.input_text, statements=said)

    def value(ctx: Ctx) -> float:
        found = verdicts(ctx)
        return (found.count("yes") + weight * found.count("unsure")) / len(found)

    def reason(ctx: Ctx) -> str:
        return reason_text(f"On the question: {yes_count_text(ctx, 'statement')}.", statement_notes(ctx, "yes"))

    return judge_scorer(
        id or call_id("answer_relevancy", uncertainty_weight=unless(0.3, weight), scale=unless(1, scale)),
        "Addresses the question",
        model,
        preprocess=statements_prompt("Split the answer into statements", split),
        analyze=verdicts_prompt("Judge each statement", GradedVerdicts, create_prompt),
        value=value,
        reason=reason,
        scale=scale,
    )


def answer_similarity(
    model: JudgeModel,
    *,
    require_ground_truth: bool = True,
    exact_match_bonus: float = 0.2,
    semantic_threshold: float = 0.8,
    missing_penalty: float = 0.15,
    contradiction_penalty: float = 1.0,
    extra_info_penalty: float = 0.05,
    scale: float = 1,
    id: str | None = None,
) -> AnyScorer:
    """How fully the answer says what the ground truth says, less contradictions and extras. Two judge calls."""
    given = {
        "exact_match_bonus": exact_match_bonus,
        "semantic_threshold": semantic_threshold,
        "missing_penalty": missing_penalty,
        "contradiction_penalty": contradiction_penalty,
        "extra_info_penalty": extra_info_penalty,
    }
    constants(_SIMILARITY, given, "answer_similarity")
    configured(semantic_threshold, "semantic_threshold", number_within(0, 1))
    points = {
        "exact": 1 + exact_match_bonus,
        "semantic": semantic_threshold,
        "partial": semantic_threshold / 2,
        "missing": -missing_penalty,
    }

    def split(run: Run) -> Any:
        if is_blank(run.ground_truth) and not require_ground_truth:
            return no_statements()
        prompt = claims_of_truth(run)
        return no_statements() if answer_is_empty(run) else prompt

    def create_prompt(ctx: Ctx) -> Any:
        run = ctx.run
        if is_blank(run.ground_truth):
            return known("This case has no ground truth.")
        if answer_is_empty(run):
            return EMPTY_ANSWER
        task = _COMPARE + one_each("fact", _facts(ctx))
        return request(task, question=run.input_text or None, expected_facts=_facts(ctx), answer=run.output_text)

    def value(ctx: Ctx) -> float:
        found: Comparison = ctx.results.analyze_step_result
        mean = sum(points[fact_match.match] for fact_match in found.matches) / len(found.matches) / points["exact"]
        extras = min(extra_info_penalty * len(found.extras), _MAX_EXTRAS_PENALTY)
        return mean - contradiction_penalty * len(found.contradictions) - extras

    def reason(ctx: Ctx) -> str:
        found: Comparison = ctx.results.analyze_step_result
        pairs = zip(_facts(ctx), in_order(found.matches), strict=True)
        notes = [("Contradiction", claim) for claim in found.contradictions]
        notes += [(f"{quoted(fact)} ({entry.match})", entry.reason) for fact, entry in pairs if entry.match != "exact"]
        given = sum(fact_match.match in ("exact", "semantic") for fact_match in found.matches)
        summary = f"Gives {given} of {plural(len(found.matches), 'expected fact')}."
        return reason_text(summary, notes + [("Extra", claim) for claim in found.extras])

    options = {name: unless(_SIMILARITY[name], setting) for name, setting in given.items()}
    options["require_ground_truth"] = unless(True, require_ground_truth)
    return judge_scorer(
        id or call_id("answer_similarity", **options, scale=unless(1, scale)),
        "Says what the ground truth says",
        model,
        preprocess=statements_prompt("List the ground truth's facts", split),
        analyze=verdicts_prompt("Find each fact in the answer", Comparison, create_prompt, _facts, "matches"),
        value=value,
        reason=reason,
        scale=scale,
    )


def _facts(ctx: Ctx) -> list[str]:
    """List the expected facts. A ground truth that claims nothing, such as "I cannot tell", is the one fact."""
    return statements(ctx) or [truth_text(ctx.run)]
