"""Frameworks that the test extra leaves out, against a loopback server. Run with `-m heavy`."""

import pytest

from evaltui import Run, checks, run_evals_sync
from evaltui.scoring.run import view_of

pytestmark = pytest.mark.heavy

QUESTION = "The capital of France? It is not Lyon."


def completion(content=None, **message):
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": content, **message}}
    usage = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}
    return {"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": usage}


def asks(name, arguments):
    return completion(tool_calls=[{"id": "1", "type": "function", "function": {"name": name, "arguments": arguments}}])


def lookup(country: str) -> str:
    """List a country's cities."""
    return "Lyon and Paris"


def assert_says_paris(*outputs):
    for output in outputs:
        gates = [checks.equals("Paris."), checks.excludes("Lyon")]
        run_evals_sync(data=[{"input": QUESTION}], target=lambda _, output=output: output, gates=gates).assert_passed()


def test_crewai(server, monkeypatch, tmp_path):
    monkeypatch.setenv("CREWAI_STORAGE_DIR", str(tmp_path))
    crewai = pytest.importorskip("crewai")
    server.replies = [completion("Paris.")] * 2
    llm = crewai.LLM(model="openai/gpt-4o", base_url=server.url, api_key="test")
    agent = crewai.Agent(role="Guide from Lyon", goal="Answer", backstory="Lyon", llm=llm)
    task = crewai.Task(description=QUESTION, expected_output="A city", agent=agent)
    result = crewai.Crew(agents=[agent], tasks=[task], tracing=False).kickoff()
    assert_says_paris(result, result.tasks_output[0], agent.kickoff(QUESTION))
    assert view_of(Run(output=result)).parsed.input_tokens == 7


def test_dspy(server):
    dspy = pytest.importorskip("dspy")
    text = {"type": "output_text", "text": "<plan>\nLyon? No.\n</plan>\n<answer>\nParis.\n</answer>", "annotations": []}
    message = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [text]}
    server.replies = [{"id": "r", "object": "response", "model": "m", "status": "completed", "output": [message]}]
    with dspy.context(lm=dspy.LM("openai/m", api_base=server.url, api_key="test", cache=False)):
        prediction = dspy.ChainOfThought("question -> answer")(question=QUESTION)
    assert_says_paris(prediction, dspy.Prediction(context=["Lyon"], answer="Paris."))
    assert Run(output=prediction).output_messages[0].reasoning == "Lyon? No."


def test_smolagents(server):
    smolagents = pytest.importorskip("smolagents")
    server.replies = [asks("final_answer", '{"answer": "Paris."}')] * 2 + [completion("Paris.")]
    model = smolagents.OpenAIServerModel("m", api_base=server.url, api_key="test")
    agent = smolagents.ToolCallingAgent([], model, verbosity_level=0)
    results = [agent.run(QUESTION, return_full_result=full) for full in (True, False)]
    assert_says_paris(*results, model.generate([{"role": "user", "content": QUESTION}]))


async def test_google_adk(server):
    pytest.importorskip("google.adk")
    from google.adk.agents import Agent
    from google.adk.models import Gemini
    from google.adk.runners import InMemoryRunner
    from google.genai import Client

    class LoopbackGemini(Gemini):
        @property
        def api_client(self):
            return client

    client = Client(api_key="test", vertexai=False, http_options={"base_url": server.url})
    parts = [{"functionCall": {"name": "lookup", "args": {"country": "France"}}}, {"text": "Paris."}]
    server.replies = [
        {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]} for part in parts
    ]
    runner = InMemoryRunner(Agent(name="guide", model=LoopbackGemini(model="gemini-2.5-flash"), tools=[lookup]))
    events = await runner.run_debug(QUESTION, quiet=True)
    as_json = [event.model_dump(mode="json", by_alias=True, exclude_none=True) for event in events]
    for output in (events, as_json):
        run = Run(input=QUESTION, output=output)
        assert run.assistant_text == "Paris."
        assert [(call.name, call.result) for call in run.tool_calls] == [("lookup", "Lyon and Paris")]
        assert run.tools_visible
    assert Run(input=QUESTION, output=events[-1]).output_text == "Paris."


async def test_llama_index(server):
    llms = pytest.importorskip("llama_index.llms.openai")
    from llama_index.core.agent.workflow import FunctionAgent
    from llama_index.core.base.response.schema import Response
    from llama_index.core.chat_engine import SimpleChatEngine
    from llama_index.core.llms import ChatMessage
    from llama_index.core.memory import ChatMemoryBuffer
    from llama_index.core.schema import NodeWithScore, TextNode

    server.replies = [asks("lookup", '{"country": "France"}'), *[completion("Paris.")] * 4]
    llm = llms.OpenAI("gpt-4o", api_base=server.url, api_key="test")
    memory = ChatMemoryBuffer.from_defaults(tokenizer_fn=str.split)
    outputs = [
        await FunctionAgent(tools=[lookup], llm=llm, streaming=False).run(QUESTION, memory=memory),
        llm.chat([ChatMessage(QUESTION)]),
        llm.complete(QUESTION),
        SimpleChatEngine(llm, ChatMemoryBuffer.from_defaults(tokenizer_fn=str.split), []).chat(QUESTION),
        Response("Paris.", [NodeWithScore(node=TextNode(text="Lyon"))]),
        memory.get_all(),
    ]
    assert [Run(input=QUESTION, output=output).assistant_text for output in outputs] == ["Paris."] * 6
    run = Run(input=QUESTION, output=outputs[-1])
    assert run.tools_visible and [(call.name, call.failed) for call in run.tool_calls] == [("lookup", False)]


def test_ollama(server):
    ollama = pytest.importorskip("ollama")
    base = {"model": "m", "created_at": "2025-01-01T00:00:00Z", "done": True, "done_reason": "stop"}
    message = {"role": "assistant", "content": "Paris.", "thinking": "Lyon?"}
    server.replies = [base | {"message": message}, base | {"response": "Paris.", "thinking": "Lyon?"}]
    client = ollama.Client(server.url)
    reply = client.chat("m", [{"role": "user", "content": QUESTION}])
    assert_says_paris(reply, reply.message, client.generate("m", QUESTION))


def test_polars_and_pillow():
    polars, image = pytest.importorskip("polars"), pytest.importorskip("PIL.Image")
    table = polars.DataFrame({"city": [f"city {number}." for number in range(101)]})
    for output in (table, table["city"]):
        assert Run(output=output).output_text.count("city ") == 101
    assert Run(input={"photo": image.new("RGB", (1, 1))}, output="").input_messages[0].attachments == ("image",)
