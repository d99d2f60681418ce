"""Cases from a CSV file, and built-in scorers on single steps, to tell bad retrieval from bad writing."""

from handbook_bot import answer
from models import JUDGE_MODEL

from evaltui import Suite, Threshold, checks, load_cases, scorers

has_answer = checks.includes(lambda run: run.ground_truth, id="has_answer")

# On a step, `run.input` holds the step's arguments and `run.output` what it returned.
precision = scorers.context_precision(JUDGE_MODEL, context=lambda run: run.output, id="precision")
faithfulness = scorers.faithfulness(JUDGE_MODEL, context=lambda run: run.input["passages"], id="faithfulness")

suite = Suite(
    name="retrieval",
    data=load_cases("questions.csv", columns={"input": "Question", "ground_truth": "Answer"}),
    target=answer,
    gates=[has_answer.on_step("retrieve")],
    scorers=[
        Threshold(precision.on_step("retrieve"), min=0.8),
        Threshold(faithfulness.on_step("write"), min=0.9),
        Threshold(has_answer, min=0.8),
    ],
)
