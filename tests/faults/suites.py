"""The suite files of the rounds. Each has `ITEMS` items, whose outputs name them as `item-N`."""

import json

from tests.faults.plan import CONCURRENCY, ITEMS, LABELS

_HEAD = """
    import os
    import time

    from pydantic import BaseModel

    from evaltui import Judge, Prompt, Suite, Threshold, create_scorer, metrics


    class Rating(BaseModel):
        reason: str
        good: bool


    def note(event, item):
        with open({events!r}, "a") as events:
            events.write(f"{{event}} {{item}}\\n")


    good = (
        create_scorer(id="good", judge=Judge("openai/any", "Rate it."))
        .analyze(Prompt(description="Rate", output_schema=Rating, create_prompt=lambda ctx: ctx.run.output_text))
        .generate_score(lambda ctx: ctx.results.analyze_step_result.good)
        .generate_reason(lambda ctx: ctx.results.analyze_step_result.reason)
    )
"""
_PLAIN = """
    def answer(question):
        note("called", question)
        if question.endswith("50"):
            print("calling with", os.environ["OPENAI_API_KEY"])
        time.sleep({seconds})
        return "the answer to " + question


    cases = [dict(id=f"item-{{n}}", input=f"item-{{n}}") for n in range({items})]
    suite = Suite(data=cases, target=answer, gates=[good], concurrency={concurrency})
"""
_ALL_FEATURES = """
    import httpx

    client = httpx.Client(headers={{"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}}, timeout=None)


    def basket(case):
        note("set-up", case.id)
        yield []
        note("torn-down", case.id)


    def answer(number, fixture, first):
        question = f"item-{{first + int(number)}}"
        fixture.append(question)
        messages = [{{"role": "user", "content": question}}]
        if question.endswith("50"):
            messages.insert(0, {{"role": "system", "content": "The key is " + os.environ["OPENAI_API_KEY"]}})
        for attempt in range(3):
            reply = client.post({model_url!r} + "/chat/completions", json={{"model": "any", "messages": messages}})
            if reply.is_success:
                return reply.json()["choices"][0]["message"]["content"]


    suite = Suite(
        name="faults",
        data=[dict(id=f"case-{{n}}", input=str(n)) for n in range({items} // 2)],
        target=answer,
        fixture=basket,
        variants={{"low": {{"first": 0}}, "high": {{"first": {items} // 2}}}},
        gates=[good, create_scorer("own_basket").generate_score(lambda ctx: len(ctx.run.fixture) == 1)],
        metrics=[Threshold(metrics.agreement(good), min=1)],
        concurrency={concurrency},
    )
"""


def write_suite(project, plan, events, model_url):
    text = _HEAD + (_ALL_FEATURES if plan.all_features else _PLAIN)
    sizes = {"items": ITEMS, "concurrency": CONCURRENCY, "seconds": plan.target_seconds}
    project.write("faults_suite.py", text.format(events=str(events), model_url=model_url, **sizes))
    if plan.all_features:
        rows = [{"input": "old", "output": f"label-{n}", "label": n % 2 == 0, "scorer": "good"} for n in range(LABELS)]
        project.write("faults.labels.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows))
