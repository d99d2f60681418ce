"""Needs the OpenAI SDK, so its name does not end in _suite.py, and it runs only when it is named."""

from parcels import answer

from evaltui import Case, Suite, checks, create_scorer, scorers

tells_status = create_scorer(id="tells_status").generate_score(lambda ctx: ctx.run.ground_truth in ctx.run.output_text)

suite = Suite(
    name="parcels",
    data=[
        Case(id="on-its-way", input="Where is P-100?", ground_truth="out for delivery"),
        Case(id="held", input="Why is P-200 late?", ground_truth="customs"),
        Case(id="unknown", input="Has P-999 been sent?", ground_truth="not known"),
    ],
    target=answer,
    gates=[checks.called_tool("track"), tells_status, scorers.tokens(1000)],
)
