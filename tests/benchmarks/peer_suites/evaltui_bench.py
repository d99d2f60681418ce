import os

from evaltui import Suite, Threshold, checks, create_scorer

LEAST = 0.5
TEXTS = [f"item-{n:05d} hello world" for n in range(int(os.environ["ITEMS"]))]


def echo(text):
    return text


def judged():
    from pydantic import BaseModel

    from evaltui import Judge, Prompt

    class Grade(BaseModel):
        reason: str
        score: float

    scorer = create_scorer("judge", judge=Judge("openai/judge", "The output greets the world."))
    scorer = scorer.analyze(Prompt(output_schema=Grade, create_prompt=lambda ctx: ctx.run.output_text))
    return [scorer.generate_score(lambda ctx: ctx.results.analyze_step_result.score)]


plain = [checks.includes("hello"), checks.matches(r"^item-\d+"), checks.equals(lambda run: run.ground_truth)]
chosen = (plain if os.environ["CHECKS"] else []) + (judged() if os.environ["JUDGE"] else [])
suite = Suite(
    data=[{"input": text, "ground_truth": text} for text in TEXTS],
    target=echo,
    scorers=[Threshold(scorer, min=LEAST) for scorer in chosen],
    concurrency=64,
)
