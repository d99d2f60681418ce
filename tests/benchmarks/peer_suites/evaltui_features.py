"""A suite that leans on the one feature that FEATURE names."""

import os

import evaltui
from evaltui import Suite, Threshold, checks

NUMBERS = range(int(os.environ["ITEMS"]))


def echo(text):
    return text


def replay():
    from openai import OpenAI

    client = OpenAI()

    def ask(text):
        reply = client.chat.completions.create(model="instant", messages=[{"role": "user", "content": text}])
        return f"{text} {reply.choices[0].message.content}"

    return {"target": ask}


def variants():
    return {
        "target": lambda text, model, prompt: f"{text} {model} {len(text + prompt) % 7}",
        "variants": evaltui.grid(model=["small", "large"], prompt=["brief", "warm"]),
        "scorers": [checks.includes("1"), checks.includes("large")],
    }


def metrics():
    classes = {"predicted": lambda run: run.output[6], "expected": lambda run: run.metadata["region"]}
    chosen = [evaltui.metrics.f1(**classes), evaltui.metrics.percentile("latency_ms", 95)]
    return {"metrics": chosen, "slices": ["region", "topic"]}


def labels():
    from pydantic import BaseModel

    class Grade(BaseModel):
        score: float

    judge = evaltui.Judge("openai/instant", "The output greets the world.")
    scorer = evaltui.create_scorer("judge", judge=judge)
    scorer = scorer.analyze(evaltui.Prompt(output_schema=Grade, create_prompt=lambda ctx: ctx.run.output_text))
    scorer = scorer.generate_score(lambda ctx: ctx.results.analyze_step_result.score)
    return {"scorers": [Threshold(scorer, min=0.5)], "labels": "labels.jsonl"}


def fixtures():
    def basket():
        yield ["tea"]

    @evaltui.tool
    def find_order(text):
        raise ConnectionError("the real database")

    data = [{"input": f"item {n}", "mocks": [{"tool": "find_order", "result": "hello"}]} for n in NUMBERS]
    return {"data": data, "fixture": basket, "target": lambda text, fixture: find_order(text) + fixture.pop()}


def users():
    model = evaltui.ScriptedModel(lambda request: {"message": "hello again", "done": False})
    data = [{"input": f"hello {n}", "goal": "Get a refund."} for n in NUMBERS]
    return {"data": data, "user": evaltui.SimulatedUser(model, max_turns=5), "target": lambda text, history: text}


def traces():
    return {"data": evaltui.load_traces("traces.jsonl"), "target": None}


plain = {
    "data": [{"input": f"item {n:02d} hello", "metadata": {"region": f"{n % 5}", "topic": n % 20}} for n in NUMBERS],
    "target": echo,
    "gates": [checks.includes("hello")],
}
FEATURES = {feature.__name__: feature for feature in (replay, variants, metrics, labels, fixtures, users, traces)}
suite = Suite(**plain | FEATURES.get(os.environ["FEATURE"], dict)())
