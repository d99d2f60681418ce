"""Chooses between two prompts. Both must give the facts; a judge says whose answers a customer would prefer."""

from models import JUDGE_MODEL
from returns_desk import PROMPTS, answer

from evaltui import Suite, checks, grid, load_cases, scorers

suite = Suite(
    name="prompts",
    data=load_cases("questions.csv"),
    target=answer,
    variants=grid(prompt=PROMPTS),
    gates=[checks.includes(lambda run: run.ground_truth, id="has_the_fact")],
    scorers=[scorers.preference("Leaves the customer knowing what to do next", model=JUDGE_MODEL, id="helpful")],
)
