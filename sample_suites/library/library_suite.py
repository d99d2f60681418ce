"""Gates for what must always hold, a threshold for what a judge rates, and a score that is only tracked."""

from librarian import librarian
from models import JUDGE_MODEL
from pydantic import BaseModel, Field

from evaltui import Judge, Prompt, Suite, Threshold, checks, create_scorer, load_cases, not_scorable


def names_the_title(ctx):
    if ctx.run.ground_truth is None:
        return not_scorable("this case expects no title")
    return f'"{ctx.run.ground_truth}"' in ctx.run.output_text


exact_title = create_scorer(id="exact_title", description="Quotes the catalog's title").generate_score(names_the_title)


class Tone(BaseModel):
    reason: str
    rating: int = Field(ge=1, le=5)


def tone_prompt(ctx):
    return f"Rate the reply's tone from 1 (cold) to 5 (warm).\n\nVisitor: {ctx.run.input}\nReply: {ctx.run.output_text}"


reviewer = Judge(model=JUDGE_MODEL, instructions="You review a library's front desk. Bad news calls for extra care.")

tone = (
    create_scorer(id="tone", description="Is warm and helpful", judge=reviewer)
    .analyze(Prompt(description="Rate the tone", output_schema=Tone, create_prompt=tone_prompt))
    .generate_score(lambda ctx: (ctx.results.analyze_step_result.rating - 1) / 4)
    .generate_reason(lambda ctx: ctx.results.analyze_step_result.reason)
)

suite = Suite(
    name="library",
    data=load_cases("cases.yaml"),
    target=librarian,
    gates=[
        checks.called_tool(lambda run: run.metadata["tool"], id="right_tool"),
        checks.no_tool_errors(),
    ],
    scorers=[
        Threshold(tone, min=0.8),  # not a gate: a judge's rating varies, and one harsh rating should not fail a build
        exact_title,
    ],
)
