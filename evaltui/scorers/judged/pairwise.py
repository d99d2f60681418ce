"""The judge scorer that compares an answer with the control's."""

import dataclasses
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from evaltui.core.media import Attachment, interleave, split_media
from evaltui.core.values import to_text
from evaltui.results.preferences import TIE
from evaltui.scorers.factory import AnyScorer, FromRun, expectation, missing_evidence, some_text, step_of
from evaltui.scorers.judged.judge_inputs import background, transcript
from evaltui.scorers.judged.judging import Ctx, JudgeModel, JudgeReply, judge_scorer, request
from evaltui.scorers.naming import call_id
from evaltui.scoring.run import Run
from evaltui.scoring.steps import Prompt, known, not_scorable
from evaltui.traces.reading import read_input

_TASK = (
    "Two answers were given to the same question. Decide which one better meets the criteria. The winner is "
    '"A" for answer_a, "B" for answer_b, or "tie" if neither is clearly better. The order of the answers means '
    "nothing. The other material is background, to use where the criteria call for it."
)


def _letter(value: Any) -> Any:
    """Accept "a" and "Tie." too."""
    if not isinstance(value, str):
        return value
    bare = value.strip(" \t\r\n.!")
    return bare.upper() if len(bare) == 1 else bare.lower()


class Preference(JudgeReply):
    reason: str
    winner: Annotated[Literal["A", "B", "tie"], BeforeValidator(_letter)]


def preference(criteria: str | FromRun, model: JudgeModel, *, id: str | None = None) -> AnyScorer:
    """Whether the answer is better than the control's: 1 for a win, 0.5 for a tie and 0 for a loss. Two judge calls.

    The judge sees the two answers in both orders, without names, and a win or a loss needs both verdicts. Equal
    answers tie with no call. The control is the suite's first or shipped variant, or else the `--baseline`.
    """
    read = expectation(criteria, "criteria", some_text)

    def comparison(description: str, *, ours_first: bool) -> Prompt[Ctx, Preference]:
        def create_prompt(run: Run) -> Any:
            if (control := run.control) is None:
                missing_evidence("there is no control to compare with. Add variants=, or run with --baseline FILE")
            if control is run:
                return not_scorable("this is the control")
            first, second = (run, control) if ours_first else (control, run)
            return _ask(read(run), run, first, second)

        return Prompt(description=description, output_schema=Preference, create_prompt=step_of(create_prompt))

    scorer = judge_scorer(
        id or call_id("preference", criteria),
        criteria if isinstance(criteria, str) else "Is preferred to the control's answer",
        model,
        preprocess=comparison("Compare, with this answer as A", ours_first=True),
        analyze=comparison("Compare, with the control's answer as A", ours_first=False),
        value=lambda ctx: {("A", "B"): 1.0, ("B", "A"): 0.0}.get(_winners(ctx), TIE),
        reason=_reason,
    )
    return dataclasses.replace(scorer, pairwise=True)


def _ask(criteria: str, run: Run, first: Run, second: Run) -> Any:
    # In a conversation, the earlier answers differ too, so each side is shown with its own.
    is_dialogue = first.history != second.history or any(
        message.role == "user" for side in (first, second) for message in side.new_messages
    )
    answer_a, answer_b = (_answer(side, is_dialogue=is_dialogue) for side in (first, second))
    if answer_a == answer_b:
        return known(Preference(reason="The answers are equal.", winner="tie"))
    has_a, has_b = bool(first.assistant_text.strip()), bool(second.assistant_text.strip())
    if has_a != has_b:
        return known(Preference(reason="The other answer is empty.", winner="A" if has_a else "B"))
    shown = background(run) | ({"earlier_conversation": None, "question": None} if is_dialogue else {})
    return request(_TASK, criteria=criteria, **shown, answer_a=answer_a or "", answer_b=answer_b or "")


def _answer(side: Run, *, is_dialogue: bool) -> str | list[str] | None:
    """One side's answer with its media as data URLs, which are sent as attachments that are numbered in place."""
    count = sum(len(message.attachments) for message in side.messages if message.role == "assistant")
    count -= sum(len(message.attachments) for message in read_input(side.input) if message.role == "assistant")
    if not count:
        return transcript(side.messages) if is_dialogue else side.output_text
    held = split_media(to_text(side.output))[1]  # the control's record has them only in its output
    if is_dialogue or len(held) < count:
        missing_evidence("an answer's attachments can be compared only if their content is in the output of one turn")
    parts = interleave(side.output_text, tuple({found.digest: found for found in held}.values()))
    return "\n".join(part.source if isinstance(part, Attachment) else part for part in parts)


def _winners(ctx: Ctx) -> tuple[str, str]:
    return ctx.results.preprocess_step_result.winner, ctx.results.analyze_step_result.winner


def _reason(ctx: Ctx) -> str:
    match _winners(ctx):
        case "A", "B":
            outcome = "Beats the control (B)."
        case "B", "A":
            outcome = "Loses to the control (B)."
        case ("A", "A") | ("B", "B"):
            return "A tie: the judge's pick flipped with the order of the answers."
        case "tie", "tie":
            outcome = "A tie."
        case _:
            return "A tie: the judge picked a winner in only one of the two orders."
    return f"{outcome} {ctx.results.preprocess_step_result.reason}"
