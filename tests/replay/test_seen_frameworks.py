"""Agent frameworks that return only text, against a loopback server: their tool calls are read from their traffic."""

import json

import pytest
from pydantic import BaseModel

from evaltui import Case, checks, run_evals_sync
from tests.support.model_server import ModelServer, Say, weather_script
from tests.traces.conftest import no_tracing  # noqa: F401

heavy = pytest.mark.heavy
CHECKS = {
    "called": checks.called_tool("get_weather", args={"city": "Paris"}, id="called"),
    "once": checks.max_tool_calls(1, id="once"),
    "clean": checks.no_tool_errors(id="clean"),
    "never": checks.did_not_call("get_weather", id="never"),
}


class Forecast(BaseModel):
    """What the sky will be."""

    sky: str


def weather_tool(error=None):
    def get_weather(city: str) -> str:
        """Look outside.

        Args:
            city: Where to look.
        """
        if error:
            raise error
        return "clear skies"

    return get_weather


def observe(agent, script=weather_script, **options):
    """Return the item and its scores, once every request that the server got is known to be a span."""
    with ModelServer(script) as server:
        result = run_evals_sync(
            data=[Case("Weather?")],
            target=lambda text: agent(server.url, text, **options),
            scorers=list(CHECKS.values()),
            cache=False,
        )
    [item] = result.items
    assert item.error is None
    assert sum(span.kind == "model" for span in item.spans) == len(server.requests) > 0
    return item, {name: scored.score for name, scored in item.results.items()}


def pydantic_agent(url, **options):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    return Agent(OpenAIChatModel("m", provider=OpenAIProvider(base_url=f"{url}/v1", api_key="test")), **options)


async def with_pydantic_ai(url, text, fails=False):
    from pydantic_ai import ModelRetry

    agent = pydantic_agent(url, tools=[weather_tool(fails and ModelRetry("the station is down"))])
    return (await agent.run(text)).output


def chat_model(url):
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model="m", base_url=f"{url}/v1", api_key="test")


async def with_langgraph(url, text, fails=False):
    from langgraph.prebuilt import ToolNode, create_react_agent

    tools = ToolNode([weather_tool(fails and OSError("the station is down"))], handle_tool_errors=True)
    return (await create_react_agent(chat_model(url), tools).ainvoke({"messages": [text]}))["messages"][-1].content


def responses_model(url):
    from agents import OpenAIResponsesModel
    from openai import AsyncOpenAI

    return OpenAIResponsesModel("m", AsyncOpenAI(base_url=f"{url}/v1", api_key="test"))


async def with_openai_agents(url, text, fails=False):
    from agents import Agent, RunConfig, Runner, function_tool

    tools = [function_tool(weather_tool(fails and OSError("the station is down")))]
    agent = Agent("guide", model=responses_model(url), tools=tools)
    run = Runner.run_streamed(agent, text, run_config=RunConfig(tracing_disabled=True))
    async for _ in run.stream_events():
        pass
    return run.final_output


def strands_agent(url, fails=False):
    import boto3
    from strands import Agent, tool
    from strands.models import BedrockModel

    session = boto3.Session("test", "test", region_name="us-east-1")
    model = BedrockModel(boto_session=session, endpoint_url=url, model_id="m")
    return Agent(model, tools=[tool(weather_tool(fails and OSError("the station is down")))], callback_handler=None)


def with_strands(url, text, fails=False):
    return str(strands_agent(url, fails)(text))


async def with_adk(url, text, fails=False):
    from google.adk.agents import Agent
    from google.adk.models import Gemini
    from google.adk.runners import InMemoryRunner

    tools = [weather_tool(fails and OSError("the station is down"))]
    agent = Agent(
        name="guide",
        model=Gemini(model="gemini-2.5-flash", base_url=url),
        tools=tools,
        on_tool_error_callback=lambda error, **_: {"error": str(error)},
    )
    return (await InMemoryRunner(agent).run_debug(text, quiet=True))[-1].content.parts[0].text


async def with_llama_index(url, text, fails=False):
    from llama_index.core.agent.workflow import FunctionAgent
    from llama_index.llms.openai import OpenAI

    model = OpenAI("gpt-4o", api_base=f"{url}/v1", api_key="test")
    return str(await FunctionAgent(tools=[weather_tool(fails and OSError("the station is down"))], llm=model).run(text))


def with_crewai(url, text, fails=False, native=True):
    import crewai
    from crewai.tools import tool

    model = crewai.LLM(model="openai/gpt-4o", base_url=f"{url}/v1", api_key="test")
    if not native:
        object.__setattr__(model, "supports_function_calling", lambda: False)
    tools = [tool(weather_tool(fails and OSError("the station is down")))]
    agent = crewai.Agent(role="Guide", goal="Answer", backstory="None", llm=model, tools=tools)
    task = crewai.Task(description=text, expected_output="The sky", agent=agent)
    return crewai.Crew(agents=[agent], tasks=[task], tracing=False).kickoff().raw


def with_smolagents(url, text, fails=False, kind="ToolCallingAgent"):
    import smolagents

    model = smolagents.OpenAIServerModel("m", api_base=f"{url}/v1", api_key="test")
    tools = [smolagents.tool(weather_tool(fails and OSError("the station is down")))]
    return str(getattr(smolagents, kind)(tools, model, verbosity_level=-1).run(text))


async def with_litellm(url, text, fails=False):
    import litellm

    messages, tools = [{"role": "user", "content": text}], [{"type": "function", "function": {"name": "get_weather"}}]
    while True:
        stream = await litellm.acompletion(
            "anthropic/claude-sonnet-4-5", messages, tools=tools, api_base=url, api_key="test", stream=True
        )
        reply = litellm.stream_chunk_builder([chunk async for chunk in stream]).choices[0].message
        if not reply.tool_calls:
            return reply.content
        result = json.dumps({"error": "down"} if fails else {"sky": "clear"})
        messages += [reply, {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": result}]


def with_ollama(url, text, fails=False):
    import ollama

    client, messages = ollama.Client(url), [{"role": "user", "content": text}]
    while (reply := client.chat("m", messages, tools=[weather_tool()]).message).tool_calls:
        messages += [reply, {"role": "tool", "tool_name": "get_weather", "content": "Error: down" if fails else "21"}]
    return reply.content


@pytest.fixture(autouse=True)
def own_settings(monkeypatch, tmp_path):
    monkeypatch.setenv("CREWAI_STORAGE_DIR", str(tmp_path))
    monkeypatch.setenv("GOOGLE_API_KEY", "test")


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize(
    ("agent", "module"),
    [
        (with_pydantic_ai, "pydantic_ai"),
        (with_langgraph, "langgraph"),
        (with_openai_agents, "agents"),
        (with_strands, "strands"),
        pytest.param(with_adk, "google.adk", marks=heavy),
        pytest.param(with_litellm, "litellm", marks=heavy),
        pytest.param(with_ollama, "ollama", marks=heavy),
    ],
)
def test_tool_checks_work_on_the_answer_alone(agent, module, fails):
    pytest.importorskip(module)
    item, scores = observe(agent, fails=fails)
    assert scores == {"called": 1, "once": 1, "clean": 0 if fails else 1, "never": 0}
    assert item.tokens == 220


def smolagents_script(request):
    if "clear skies" in request.text or "the station is down" in request.text:
        return Say(calls=[("final_answer", {"answer": "Sunny."})])
    return weather_script(request)


@heavy
@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize(
    ("agent", "module", "script"),
    [
        (with_llama_index, "llama_index.llms.openai", weather_script),
        (with_crewai, "crewai", weather_script),
        (with_smolagents, "smolagents", smolagents_script),
    ],
)
def test_a_framework_that_passes_errors_on_as_text_does_not_pass_no_tool_errors(agent, module, script, fails):
    pytest.importorskip(module)
    _, scores = observe(agent, script, fails=fails)
    assert scores.pop("clean") in ((0, None) if fails else (None,))
    assert scores == {"called": 1, "once": 1, "never": 0}


@heavy
def test_a_code_agent_has_no_tool_evidence():
    pytest.importorskip("smolagents")
    code = 'Thought: look.\n<code>\nfinal_answer(get_weather("Paris"))\n</code>'
    assert set(observe(with_smolagents, lambda _: code, kind="CodeAgent")[1].values()) == {None}


@heavy
def test_a_react_agent_has_no_tool_evidence():
    pytest.importorskip("crewai")

    def script(request):
        if "clear skies" in request.text:
            return "Thought: I know.\nFinal Answer: Sunny."
        return 'Thought: look.\nAction: get_weather\nAction Input: {"city": "Paris"}'

    assert set(observe(with_crewai, script, native=False)[1].values()) == {None}


def then_output(name):
    return lambda request: Say(calls=[(name, {"sky": "clear"})]) if request.has_tool_result else weather_script(request)


async def typed_pydantic_ai(url, text):
    return (await pydantic_agent(url, tools=[weather_tool()], output_type=Forecast).run(text)).output


async def whole_pydantic_ai_result(url, text):
    return await pydantic_agent(url, tools=[weather_tool()], output_type=Forecast).run(text)


def typed_strands(url, text):
    return strands_agent(url)(text, structured_output_model=Forecast).structured_output


@pytest.mark.parametrize(
    ("agent", "name"),
    [(typed_pydantic_ai, "final_result"), (whole_pydantic_ai_result, "final_result"), (typed_strands, "Forecast")],
)
def test_the_tool_that_carries_structured_output_is_no_call(agent, name):
    item, scores = observe(agent, then_output(name))
    assert scores == {"called": 1, "once": 1, "clean": 1, "never": 0}
    assert item.tokens == sum(usage.input_tokens + usage.output_tokens for usage in item.usage) == 220


def typed_langchain(url, text):
    return chat_model(url).with_structured_output(Forecast, method="function_calling").invoke(text)


def typed_instructor(url, text):
    import instructor
    import openai

    client = instructor.from_openai(openai.OpenAI(base_url=f"{url}/v1", api_key="test"))
    return client.create(Forecast, [{"role": "user", "content": text}], model="m")


@pytest.mark.parametrize(
    ("agent", "module"),
    [(typed_langchain, "langchain_openai"), pytest.param(typed_instructor, "instructor", marks=heavy)],
)
def test_an_extraction_says_nothing_of_tools(agent, module):
    pytest.importorskip(module)
    item, scores = observe(agent, lambda _: Say(calls=[("Forecast", {"sky": "clear"})]))
    assert [span.kind for span in item.spans] == ["model"]
    assert set(scores.values()) == {None}


def test_a_handoff_whose_history_is_filtered_and_a_sub_agent():
    from agents import Agent, RunConfig, Runner, function_tool, handoff
    from agents.extensions.handoff_filters import remove_all_tools

    async def team(url, text):
        config, model = RunConfig(tracing_disabled=True), responses_model(url)
        scout = Agent("scout", model=model, tools=[function_tool(weather_tool())])
        guide = Agent("guide", model=model, tools=[scout.as_tool("ask_scout", "Asks", run_config=config)])
        desk = Agent("desk", model=model, handoffs=[handoff(guide, input_filter=remove_all_tools)])
        return (await Runner.run(desk, text, run_config=config)).final_output

    def script(request):
        name = request.body["tools"][0]["name"]
        arguments = {"transfer_to_guide": {}, "ask_scout": {"input": "Look."}, "get_weather": {"city": "Paris"}}[name]
        return "Sunny." if request.has_tool_result else Say(calls=[(name, arguments)])

    item, scores = observe(team, script)
    calls = [(span.name, span.output) for span in item.spans if span.kind == "tool"]
    assert calls == [("transfer_to_guide", None), ("ask_scout", "Sunny."), ("get_weather", "clear skies")]
    assert scores == {"called": 1, "once": 0, "clean": 1, "never": 0}
