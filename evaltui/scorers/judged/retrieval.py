"""Judge scorers for the pieces of context that were retrieved."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

from evaltui.core.text import plural
from evaltui.scorers.factory import AnyScorer, constants
from evaltui.scorers.judged.judge_inputs import ContextSource, context_reader, optional_text, question, retrieved
from evaltui.scorers.judged.judging import (
    LENIENT,
    NOTHING_RETRIEVED,
    Ctx,
    JudgeModel,
    JudgeReply,
    Numbered,
    Verdicts,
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

_LEVELS = {"high": 1.0, "medium": 0.7, "low": 0.3, "none": 0.0}
_PENALTIES = {
    "unused_high_relevance_context": 0.1,
    "missing_context_per_item": 0.15,
    "max_missing_context_penalty": 0.5,
}

_USEFUL = (
    'Decide for each piece of context whether it helps to answer the question. The verdict is "yes" if it holds '
    'information that the answer rests on, or that a right answer would need. It is "no" if the piece is off the '
    "subject, or only shares words with it. Judge each piece by itself, whatever its place in the list."
)
_RELEVANT = (
    'Rate how relevant each piece of context is to the question: "high" if it holds all or part of the answer, '
    '"medium" if it supports or explains the answer, "low" if it only touches the subject, and "none" if it is '
    "unrelated. Set used to true if the answer draws on that piece. Under missing, name each fact that a full answer "
    "needs and that no piece holds; leave the list empty if there is none."
)


class PieceRating(Numbered):
    relevance: Annotated[Literal["high", "medium", "low", "none"], LENIENT]
    used: bool


class PieceRatings(JudgeReply):
    pieces: list[PieceRating]
    missing: list[str]


def context_precision(
    model: JudgeModel, *, context: ContextSource = None, scale: float = 1, id: str | None = None
) -> AnyScorer:
    """Average precision: high when the useful pieces of context come first. One judge call."""

    def create_prompt(ctx: Ctx) -> Any:
        run = ctx.run
        if not run.context:
            return NOTHING_RETRIEVED
        answer = optional_text(run.ground_truth) or optional_text(run.output_text)
        task = _USEFUL + one_each("piece", run.context)
        return request(task, question=run.input_text, answer=answer, context=run.context)

    def value(ctx: Ctx) -> float:
        ranks = [rank for rank, verdict in enumerate(verdicts(ctx), 1) if verdict == "yes"]
        return sum(hits / rank for hits, rank in enumerate(ranks, 1)) / len(ranks) if ranks else 0.0

    def reason(ctx: Ctx) -> str:
        entries = in_order(ctx.results.analyze_step_result.verdicts)
        useless = [(f"Piece {entry.number}", entry.reason) for entry in entries if entry.verdict == "no"]
        return reason_text(f"Useful: {len(entries) - len(useless)} of {plural(len(entries), 'piece')}.", useless)

    return judge_scorer(
        id or call_id("context_precision", context=context, scale=unless(1, scale)),
        "Useful context comes first",
        model,
        prepare=_with_context(context),
        analyze=verdicts_prompt("Judge each piece of context", Verdicts, create_prompt, lambda ctx: ctx.run.context),
        value=value,
        reason=reason,
        scale=scale,
    )


def context_relevance(
    model: JudgeModel,
    *,
    context: ContextSource = None,
    penalties: Mapping[str, float] | None = None,
    scale: float = 1,
    id: str | None = None,
) -> AnyScorer:
    """The mean relevance of the context, less penalties for good pieces unused and facts missing. One judge call."""
    costs = constants(_PENALTIES, penalties, "penalties")

    def create_prompt(ctx: Ctx) -> Any:
        run = ctx.run
        if not run.context:
            return NOTHING_RETRIEVED
        task = _RELEVANT + one_each("piece", run.context)
        return request(task, question=run.input_text, answer=run.output_text, context=run.context)

    def value(ctx: Ctx) -> float:
        found: PieceRatings = ctx.results.analyze_step_result
        mean = sum(_LEVELS[piece.relevance] for piece in found.pieces) / len(found.pieces)
        unused = sum(piece.relevance == "high" and not piece.used for piece in found.pieces)
        missing = min(costs["missing_context_per_item"] * len(found.missing), costs["max_missing_context_penalty"])
        return float(mean - costs["unused_high_relevance_context"] * unused - missing)

    def reason(ctx: Ctx) -> str:
        found: PieceRatings = ctx.results.analyze_step_result
        high = sum(piece.relevance == "high" for piece in found.pieces)
        notes = [
            (f"Piece {piece.number} ({piece.relevance}, {'used' if piece.used else 'unused'})", piece.reason)
            for piece in in_order(found.pieces)
            if piece.relevance != "high" or not piece.used
        ]
        summary = f"Highly relevant: {high} of {plural(len(found.pieces), 'piece')}."
        return reason_text(summary, [("Missing", absent) for absent in found.missing] + notes)

    return judge_scorer(
        id or call_id("context_relevance", context=context, penalties=penalties or None, scale=unless(1, scale)),
        "The context is relevant, used and whole",
        model,
        prepare=_with_context(context),
        analyze=verdicts_prompt(
            "Rate each piece of context", PieceRatings, create_prompt, lambda ctx: ctx.run.context, "pieces"
        ),
        value=value,
        reason=reason,
        scale=scale,
    )


def _with_context(context: ContextSource) -> Callable[[Run], Run]:
    read = context_reader(context, retrieved)

    def prepare(run: Run) -> Run:
        question(run)  # without one, the step ends here, before any call
        return run.replace(context=read(run))

    return prepare
