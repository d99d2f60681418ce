"""Custom scorers. A step that is a function never calls the judge; a step that is a `Prompt` does."""

from models import JUDGE_MODEL
from pydantic import BaseModel

from evaltui import Judge, Prompt, create_scorer, not_scorable


def missing_elements(ctx):
    return [text for text in ctx.run.metadata["elements"] if text.lower() not in ctx.run.output_text.lower()]


required_elements = (
    create_scorer(id="required_elements", description="Says all that the case requires")
    .analyze(missing_elements)
    .generate_score(lambda ctx: 1 - len(ctx.results.analyze_step_result) / len(ctx.run.metadata["elements"]))
    .generate_reason(lambda ctx: f"Missing: {', '.join(ctx.results.analyze_step_result) or 'nothing'}.")
)

tool_usage = (
    create_scorer(id="tool_usage", description="Calls the expected tools, and no others")
    .preprocess(lambda ctx: [call.name for call in ctx.run.tool_calls])
    .generate_score(lambda ctx: set(ctx.results.preprocess_step_result) == set(ctx.run.metadata["tools"]))
    .generate_reason(lambda ctx: f"Called {ctx.results.preprocess_step_result}; expected {ctx.run.metadata['tools']}.")
)


class Requests(BaseModel):
    requests: list[str]


class Review(BaseModel):
    unanswered: list[str]


def bullets(lines):
    return "\n".join(f"- {line}" for line in lines)


def list_requests(ctx):
    return f"List each thing that the customer asks for.\n\nTicket: {ctx.run.input_text}"


def review_reply(ctx):
    requests = ctx.results.preprocess_step_result.requests
    if not requests:
        return not_scorable("the ticket asks for nothing")
    return f"Which requests does the reply leave unanswered?\n\n{bullets(requests)}\n\nReply: {ctx.run.output_text}"


def share_answered(ctx):
    return 1 - len(ctx.results.analyze_step_result.unanswered) / len(ctx.results.preprocess_step_result.requests)


def explain(ctx):
    unanswered = bullets(ctx.results.analyze_step_result.unanswered) or "none"
    return f"Explain a score of {ctx.score:.2f} in one sentence. The unanswered requests:\n\n{unanswered}"


reviewer = Judge(model=JUDGE_MODEL, instructions="You review support replies. A clear refusal counts as an answer.")

resolution = (
    create_scorer(id="resolution", description="Answers every request in the ticket", judge=reviewer)
    .preprocess(Prompt(description="List the requests", output_schema=Requests, create_prompt=list_requests))
    .analyze(Prompt(description="Find the unanswered ones", output_schema=Review, create_prompt=review_reply))
    .generate_score(share_answered)
    .generate_reason(Prompt(description="Explain the score", create_prompt=explain))
)
