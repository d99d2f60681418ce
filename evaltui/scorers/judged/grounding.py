"""Judge scorers that hold claims against a context or a source."""

from typing import Any

from evaltui.core.text import plural
from evaltui.scorers.factory import AnyScorer, configured, expectation, missing_evidence, quoted, whole_number
from evaltui.scorers.judged.judge_inputs import (
    ContextSource,
    context_reader,
    observed,
    pieces,
    question,
    retrieved,
    truth_text,
)
from evaltui.scorers.judged.judging import (
    EMPTY_ANSWER,
    NOTHING_RETRIEVED,
    Ctx,
    GradedVerdicts,
    JudgeModel,
    JudgeReply,
    Verdicts,
    YesNo,
    answer_is_empty,
    in_order,
    judge_scorer,
    no_statements,
    one_each,
    reason_text,
    request,
    share,
    share_of_yes,
    statement_notes,
    statements,
    statements_prompt,
    verdicts_prompt,
    yes_count_text,
)
from evaltui.scorers.naming import call_id, unless
from evaltui.scoring.attachments import AnswerOnly
from evaltui.scoring.run import Run
from evaltui.scoring.steps import Prompt, known

_LIST_CLAIMS = (
    "List every factual claim that the answer makes, true or not. Write each as one short sentence that holds one "
    "fact and can be understood alone: replace pronouns, and use the question to complete a bare answer such as a "
    "name, a number or a yes. Keep figures, names and hedges as they are, and add nothing. Leave out greetings, "
    "questions, offers of help and admissions of not knowing. If no claim is left, give an empty list."
)
_CONTEXT_ONLY = (
    " Use the context alone, and not what you know yourself. Other wording and plain arithmetic are fine, but a "
    "changed figure, name or degree of certainty is not. The arguments of a tool call show what was asked, and prove "
    "nothing."
)
_SUPPORTED = (
    'Check each claim against the context. The verdict is "yes" if the context states it or directly implies it, '
    '"no" if the context contradicts it, and "unsure" if the context does not settle it.' + _CONTEXT_ONLY
)
_INVENTED = (
    'Decide for each claim whether it is a hallucination. The verdict is "yes" if the context contradicts it or '
    'gives no support for it, and "no" if the context states it or directly implies it.' + _CONTEXT_ONLY
)
_RECALLED = (
    'Decide for each claim whether a reader could learn it from the context. The verdict is "yes" if the context '
    'states it or directly implies it, and "no" otherwise.' + _CONTEXT_ONLY
)
_REVIEW_SUMMARY = (
    'Do two things. Under claims, list every factual claim of the summary, one fact each, with the verdict "yes" if '
    'the source states or directly implies it and "no" otherwise. Under questions, write from 1 to {most} questions '
    "on the most important facts of the source, the most important first. Choose them from the source alone, whether "
    "or not the summary covers them. Each must have a definite answer in the source, and must not give it away."
)
_ANSWERABLE = (
    'Decide for each question whether the summary answers it. The verdict is "yes" only if the summary itself holds '
    'a definite answer, and "no" if it is silent or vague, or if you would need knowledge of your own.'
)


class CheckedClaim(JudgeReply):
    claim: str
    reason: str
    verdict: YesNo


class SummaryReview(JudgeReply):
    claims: list[CheckedClaim]
    questions: list[str]


def faithfulness(
    model: JudgeModel, *, context: ContextSource = None, scale: float = 1, id: str | None = None
) -> AnyScorer:
    """The share of the answer's claims that the context supports. Two judge calls."""
    read = context_reader(context, observed)
    return judge_scorer(
        id or call_id("faithfulness", context=context, scale=unless(1, scale)),
        "Claims only what the context supports",
        model,
        prepare=lambda run: run.replace(context=read(run)),
        preprocess=statements_prompt("List the answer's claims", _claims_of_answer),
        analyze=_check_claims(_SUPPORTED, GradedVerdicts, "The answer makes no claim.", unsupported="unsure"),
        value=share_of_yes,
        reason=lambda ctx: reason_text(f"The context supports {_claims_text(ctx)}.", statement_notes(ctx, "yes")),
        scale=scale,
    )


def hallucination(
    model: JudgeModel, *, context: ContextSource = None, scale: float = 1, id: str | None = None
) -> AnyScorer:
    """The share of the answer's claims that the context contradicts or lacks. Lower is better. Two judge calls."""
    read = context_reader(context, observed)

    def prepare(run: Run) -> Run:
        found = read(run)
        return missing_evidence("the answer is empty") if answer_is_empty(run) else run.replace(context=found)

    return judge_scorer(
        id or call_id("hallucination", context=context, scale=unless(1, scale)),
        "Claims what the context does not support",
        model,
        prepare=prepare,
        preprocess=statements_prompt("List the answer's claims", _claims_of_answer),
        analyze=_check_claims(_INVENTED, Verdicts, "The answer makes no claim.", unsupported="yes"),
        value=share_of_yes,
        reason=lambda ctx: reason_text(
            f"The context does not support {_claims_text(ctx)}.", statement_notes(ctx, "no")
        ),
        scale=scale,
        higher_is_better=False,
    )


def context_recall(
    model: JudgeModel, *, context: ContextSource = None, scale: float = 1, id: str | None = None
) -> AnyScorer:
    """The share of the ground truth's claims that the context backs. Two judge calls."""
    read = context_reader(context, retrieved)

    def list_claims(run: Run) -> Any:
        prompt = claims_of_truth(run)
        return prompt if run.context else no_statements()

    return judge_scorer(
        id or call_id("context_recall", context=context, scale=unless(1, scale)),
        "The context holds what the right answer needs",
        model,
        prepare=lambda run: run.replace(context=read(run)),
        preprocess=statements_prompt("List the ground truth's claims", list_claims),
        analyze=_check_claims(_RECALLED, Verdicts, "The ground truth makes no claim.", unsupported=None),
        value=share_of_yes,
        reason=lambda ctx: reason_text(
            f"The context backs {_claims_text(ctx)} of the truth.", statement_notes(ctx, "yes")
        ),
        scale=scale,
    )


def summarization(
    model: JudgeModel, *, source: ContextSource = None, max_questions: int = 10, scale: float = 1, id: str | None = None
) -> AnyScorer:
    """The lower of how true the summary is to its source and how much of it is kept. Two judge calls.

    The source is the user's message unless given.
    """
    most = configured(max_questions, "max_questions", whole_number(1))
    read = None if source is None else expectation(source, "source", pieces)

    def review(ctx: Ctx) -> Any:
        if answer_is_empty(ctx.run):
            return known(SummaryReview(claims=[], questions=[]))
        return request(_REVIEW_SUMMARY.format(most=most), source=ctx.run.context, summary=ctx.run.output_text)

    def questions(ctx: Ctx) -> list[str]:
        return list(ctx.results.preprocess_step_result.questions[:most])

    def ask(ctx: Ctx) -> Any:
        if not ctx.results.preprocess_step_result.claims:
            return EMPTY_ANSWER if answer_is_empty(ctx.run) else known("The summary makes no claim.")
        if not (asked := questions(ctx)):
            return known("The source has no fact to ask about.")
        # The source is withheld, or the judge would answer from it.
        task = _ANSWERABLE + one_each("question", asked)
        return AnswerOnly(request(task, summary=ctx.run.output_text, questions=asked))

    def value(ctx: Ctx) -> float:
        supported = share(claim.verdict == "yes" for claim in ctx.results.preprocess_step_result.claims)
        return min(supported, share_of_yes(ctx))

    def reason(ctx: Ctx) -> str:
        claims = ctx.results.preprocess_step_result.claims
        unsupported = [(quoted(claim.claim), claim.reason) for claim in claims if claim.verdict == "no"]
        answers = zip(questions(ctx), in_order(ctx.results.analyze_step_result.verdicts), strict=True)
        return reason_text(
            f"The source supports {len(claims) - len(unsupported)} of {plural(len(claims), 'claim')}, and the summary "
            f"answers {yes_count_text(ctx, 'question')}.",
            unsupported + [(quoted(text), entry.reason) for text, entry in answers if entry.verdict == "no"],
        )

    return judge_scorer(
        id or call_id("summarization", source=source, max_questions=unless(10, most), scale=unless(1, scale)),
        "Is a true and full summary",
        model,
        prepare=lambda run: run.replace(context="\n\n".join(read(run)) if read else question(run)),
        preprocess=Prompt(
            description="Check claims, write questions", output_schema=SummaryReview, create_prompt=review
        ),
        analyze=verdicts_prompt("Answer from the summary alone", Verdicts, ask, questions),
        value=value,
        reason=reason,
        scale=scale,
    )


def claims_of_truth(run: Run) -> str:
    """Ask for the claims of the ground truth. The answer is not sent, so the reply stays cached if it changes."""
    return request(_LIST_CLAIMS, question=run.input_text or None, answer=truth_text(run))


def _claims_of_answer(run: Run) -> Any:
    if answer_is_empty(run):
        return no_statements()
    return request(_LIST_CLAIMS, question=run.input_text or None, answer=run.output_text)


def _check_claims(task: str, schema: type[Any], if_none: str, *, unsupported: str | None) -> Prompt[Ctx, Any]:
    """Ask for a verdict on each claim. With no context, each gets `unsupported`; if that is None, the score is 0."""

    def create_prompt(ctx: Ctx) -> Any:
        if not ctx.run.context and unsupported is None:
            return NOTHING_RETRIEVED
        if not (claims := statements(ctx)):
            return known(if_none)
        if not ctx.run.context:
            entry = {"reason": NOTHING_RETRIEVED.value, "verdict": unsupported}
            return known(schema(verdicts=[{"number": number, **entry} for number in range(1, len(claims) + 1)]))
        return request(task + one_each("claim", claims), context=ctx.run.context, claims=claims)

    return verdicts_prompt("Check each claim against the context", schema, create_prompt)


def _claims_text(ctx: Ctx) -> str:
    return yes_count_text(ctx, "claim")
