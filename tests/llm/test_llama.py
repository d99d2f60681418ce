"""The client against a server that we did not write. The model is tiny, so nothing here rests on its opinion."""

from typing import Literal

import pytest
from pydantic import BaseModel, Field

from evaltui import Agent, Judge
from evaltui.core.errors import EvaltuiError, ModelError
from evaltui.traces.messages import Message, ToolCall
from tests.llm.helpers import working
from tests.support.llama import llama_url  # noqa: F401

pytestmark = [pytest.mark.llama, pytest.mark.parametrize("provider", ["openai", "anthropic"])]


class Finding(BaseModel):
    mood: Literal["happy", "sad"]


class Review(BaseModel):
    finding: Finding
    polite: bool = Field(description="Whether the text is polite")


@pytest.fixture
def url(request):
    return request.getfixturevalue("llama_url")


def test_structured_output(provider, url):
    # llama-server enforces a schema on the OpenAI route only. On the other, this model can just about copy JSON.
    copy = 'Repeat this exactly, and say nothing else:\n{"finding": {"mood": "happy"}, "polite": true}'
    judge = Judge(f"{provider}/smol", "You review text.", url, max_tokens=100, temperature=0)
    with working() as context:
        review = judge.ask("Thank you, what a lovely day!" if provider == "openai" else copy, Review)
    assert review.finding.mood in ("happy", "sad")
    assert context.stats.live == 1
    (usage,) = context.stats.usage
    assert usage.input_tokens > 20 and 5 < usage.output_tokens < 100


def test_text_and_usage(provider, url):
    judge = Judge(f"{provider}/smol", "Answer in one word.", url, max_tokens=200, temperature=0)
    with working() as context:
        texts = [judge.ask("What is the capital of France?") for _ in range(2)]
    first, second = context.stats.usage
    assert all(texts)
    assert first.input_tokens == second.input_tokens > second.cached_input_tokens > 0  # the server caches the prompt


def test_the_token_limit_is_obeyed_and_named(provider, url):
    judge = Judge(f"{provider}/smol", "Be thorough.", url, max_tokens=3, temperature=0)
    with working() as context, pytest.raises(ModelError, match="Raise `max_tokens`"):
        judge.ask("Tell a long story.")
    assert context.stats.usage[0].output_tokens == 3


def test_a_prompt_too_long_fails_that_call_alone(provider, url):
    with working() as context, pytest.raises(ModelError, match=r"answered 400.*context"):
        Judge(f"{provider}/smol", "Review.", url).ask("word " * 6000, Review)
    assert (context.stats.live, context.scope.limiter.stopped) == (1, None)


def test_a_tool_is_called_and_its_result_sent_back(provider, url):
    cities = []

    def weather(city: Literal["Oslo", "Lima"]):
        """The weather in a city."""
        cities.append(city)
        return "clear"

    # The model calls a tool only when it must, and then it must at every step.
    forced = {"tool_choice": "required" if provider == "openai" else {"type": "any"}}
    options = {"base_url": url, "max_tokens": 200, "temperature": 0, "extra_body": forced}
    agent = Agent(f"{provider}/smol", "Call the tool.", [weather], max_steps=2, **options)
    history = (
        Message("user", "Weather in Oslo?"),
        Message("assistant", tool_calls=(ToolCall("weather", {"city": "Oslo"}, "rain"),)),
    )
    with working(scorer_id=None) as context, pytest.raises(EvaltuiError, match="after 2 steps, last weather"):
        agent("Weather in Lima?", history)
    first, second = context.stats.usage
    assert len(cities) >= 2 and second.input_tokens > first.input_tokens
