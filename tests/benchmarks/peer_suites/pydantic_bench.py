import os
import re

from pydantic_evals import Case, Dataset, evaluators

TEXTS = [f"item-{n:05d} hello world" for n in range(int(os.environ["ITEMS"]))]


class StartsWithItem(evaluators.Evaluator):
    def evaluate(self, ctx):
        return re.match(r"item-\d+", ctx.output) is not None


async def echo(text):
    return text


chosen = [evaluators.Contains("hello"), StartsWithItem(), evaluators.EqualsExpected()] if os.environ["CHECKS"] else []
if os.environ["JUDGE"]:
    from pydantic_ai.models.openai import OpenAIChatModel

    chosen.append(evaluators.LLMJudge("The output greets the world.", model=OpenAIChatModel("judge")))
dataset = Dataset(name="bench", cases=[Case(inputs=text, expected_output=text) for text in TEXTS], evaluators=chosen)
dataset.evaluate_sync(echo, max_concurrency=64).print()
