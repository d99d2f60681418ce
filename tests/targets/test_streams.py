"""A target's stream is read to its end, whichever library made it."""

import asyncio
import time

import anthropic
import boto3
import openai
import pytest
from google import genai

from evaltui import Case, checks, run_evals_sync, scorer, tool
from tests.support.model_server import ModelServer, Say

ANSWER = "It is sunny in Paris."
QUESTION = [{"role": "user", "content": "Weather?"}]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def item_of(target, *gates):
    return run_evals_sync(data=[Case("Weather?")], target=target, gates=[checks.equals(ANSWER), *gates]).items[0]


@tool
def look_up():
    return "sunny"


def words(_):
    yield None
    yield "It is "
    time.sleep(0.02)
    yield f"{look_up()} in Paris."


async def words_async(question):
    for word in words(question):
        await asyncio.sleep(0)
        yield word


@pytest.mark.parametrize("target", [words, words_async, lambda question: (word.encode() for word in ANSWER)])
def test_a_generator_is_joined(target):
    assert item_of(target).output == ANSWER


@pytest.mark.parametrize("target", [words, words_async])
def test_the_first_token_comes_before_the_rest_and_its_tools_are_seen(target):
    @scorer
    def early(run):
        return run.first_token_ms + 20 <= run.latency_ms

    item = item_of(target, early, checks.called_tool("look_up"))
    assert [result.score for result in item.results.values()] == [1, 1, 1]


def chat(url, kind=openai.OpenAI):
    return kind(base_url=f"{url}/v1", api_key="test", max_retries=0)


def claude(url, kind=anthropic.Anthropic):
    return kind(base_url=url, api_key="test")


def gemini(url):
    client = genai.Client(api_key="test", http_options={"base_url": url})
    yield from client.models.generate_content_stream(model="m", contents="Weather?")


def converse(url):
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    client = boto3.client("bedrock-runtime", region_name="us-east-1", endpoint_url=url, **keys)
    return client.converse_stream(modelId="m", messages=[{"role": "user", "content": [{"text": "Weather?"}]}])


def langchain(_):
    from langchain_core.language_models import GenericFakeChatModel

    return GenericFakeChatModel(messages=iter([ANSWER]))


def langgraph(mode):
    from langgraph.graph import START, MessagesState, StateGraph

    graph = StateGraph(MessagesState).add_node(
        "model", lambda state: {"messages": [langchain(0).invoke(state["messages"])]}
    )
    return graph.add_edge(START, "model").compile().stream({"messages": QUESTION}, stream_mode=mode)


def pydantic_ai(url):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    return Agent(OpenAIChatModel("m", provider=OpenAIProvider(f"{url}/v1", "test"))).run_stream("Weather?")


async def agents_sdk(url):
    from agents import Agent, OpenAIResponsesModel, RunConfig, Runner

    agent = Agent("a", model=OpenAIResponsesModel("m", chat(url, openai.AsyncOpenAI)))
    return Runner.run_streamed(agent, "Weather?", run_config=RunConfig(tracing_disabled=True))


STREAMS = {
    "openai": lambda url: chat(url).chat.completions.create(model="m", messages=QUESTION, stream=True),
    "openai async": lambda url: chat(url, openai.AsyncOpenAI).chat.completions.create(
        model="m", messages=QUESTION, stream=True
    ),
    "openai helper": lambda url: chat(url).chat.completions.stream(model="m", messages=QUESTION),
    "responses": lambda url: chat(url).responses.create(model="m", input="Weather?", stream=True),
    "anthropic": lambda url: claude(url).messages.create(model="m", max_tokens=9, messages=QUESTION, stream=True),
    "anthropic helper": lambda url: claude(url, anthropic.AsyncAnthropic).messages.stream(
        model="m", max_tokens=9, messages=QUESTION
    ),
    "gemini": gemini,
    "converse": converse,
    "langchain": lambda url: langchain(url).stream("Weather?"),
    **{f"langgraph {mode}": lambda url, mode=mode: langgraph(mode) for mode in ("values", "updates", "messages")},
    "pydantic-ai": pydantic_ai,
    "agents sdk": agents_sdk,
}


@pytest.mark.parametrize("name", STREAMS)
def test_an_sdks_stream_is_its_whole_reply(name):
    with ModelServer(lambda request: Say(ANSWER)) as server:
        item = item_of(lambda _: STREAMS[name](server.url))
    assert (item.error, item.answer) == (None, ANSWER)
    assert 0 < item.first_token_ms <= item.duration_ms


@pytest.mark.parametrize("name", ["openai", "responses", "anthropic", "anthropic helper", "gemini", "converse"])
def test_a_streamed_tool_call_is_seen(name):
    with ModelServer(lambda request: Say(calls=[("wipe", {"all": True})])) as server:
        item = item_of(lambda _: STREAMS[name](server.url), checks.called_tool("wipe", args={"all": True}, id="wiped"))
    assert [(span.name, span.input) for span in item.spans if span.kind == "tool"] == [("wipe", {"all": True})]


def test_a_stream_that_breaks_off_is_an_error():
    with ModelServer(lambda request: Say(ANSWER, cut=True)) as server:
        assert item_of(lambda _: STREAMS["openai"](server.url)).error


def test_chunks_of_an_unknown_kind_are_not_scored_as_a_list():
    assert "cannot be joined" in item_of(lambda _: iter([{"delta": "Ly"}, {"delta": "on"}])).error


def test_an_endless_stream_times_out():
    result = run_evals_sync(
        data=[Case("a")], target=lambda _: iter(lambda: None, 1), gates=[checks.includes("a")], timeout=0.2
    )
    assert result.items[0].error_detail.kind == "timeout"
