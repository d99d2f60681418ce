"""The real packages, against a loopback server or their own test models."""

import asyncio
import json
import subprocess
import sys

import pytest
from pydantic import BaseModel

from evaltui import Message, Run, checks
from evaltui.scoring.run import view_of
from evaltui.traces.readers.requests import read_request
from evaltui.traces.reading import read_log, to_chat
from evaltui.traces.shapes import UnreadableMessages

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

QUESTION = "Weather in Berlin?"


class Forecast(BaseModel):
    city: str
    degrees: int


def weather(city: str) -> dict:
    """The weather in a city."""
    if city == "Atlantis":
        raise ValueError("no such city")
    return {"error": "no station"} if city == "Nowhere" else {"degrees": 21}


def run_of(output, input=QUESTION):
    return Run(input=input, output=output)


def calls(run):
    return [(call.name, call.args, call.failed) for call in run.tool_calls]


def assert_used_weather(run):
    assert run.output_text == "It is 21."
    assert run.input_text == QUESTION
    assert calls(run) == [("weather", {"city": "Berlin"}, False)]
    assert run.tool_calls[0].result == {"degrees": 21}
    assert view_of(run).parsed.shows_tools
    for check in (checks.called_tool("weather"), checks.no_tool_errors(), checks.includes("21")):
        assert check.run_sync(run).score == 1
    assert checks.used_no_tools().run_sync(run).score == 0


def completion(finish="stop", **message):
    return {
        "id": "c",
        "object": "chat.completion",
        "created": 1,
        "model": "gpt-test",
        "choices": [
            {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": None, **message}}
        ],
        "usage": {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10},
    }


def response(*output, **fields):
    usage = {"input_tokens": 7, "output_tokens": 3, "total_tokens": 10}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    base = {"id": "r", "object": "response", "created_at": 1, "model": "gpt-test", "status": "completed"}
    return base | {"output": output, "usage": usage} | fields


def said(text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content}


def asks_weather(city="Berlin"):
    arguments = json.dumps({"city": city})
    return {"type": "function_call", "id": f"f{city}", "call_id": city, "name": "weather", "arguments": arguments}


def test_openai_chat(server):
    from openai import OpenAI

    call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Berlin"}'}}
    server.replies = [
        completion("tool_calls", tool_calls=[call]),
        completion(content="It is 21."),
        completion(refusal="I cannot."),
        completion("length", content=""),
        {},
    ]
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": QUESTION}]
    client = OpenAI(**server.client)
    asking, final, refusal, cut_off = (client.chat.completions.create(model="m", messages=messages) for _ in range(4))
    messages += [asking.choices[0].message, {"role": "tool", "tool_call_id": "1", "content": '{"degrees": 21}'}]
    assert_used_weather(run_of([*messages, final.choices[0].message]))

    for lone in (final, final.model_dump(), final.choices[0].message):
        assert run_of(lone).output_text == "It is 21."
        assert checks.used_no_tools().run_sync(run_of(lone)).score is None
    reading = view_of(run_of(final)).parsed
    assert (reading.model, reading.input_tokens, reading.output_tokens) == ("gpt-test", 7, 3)
    assert checks.called_tool("weather").run_sync(run_of(asking)).score == 1
    assert checks.no_tool_errors().run_sync(run_of(asking)).score != 1
    assert run_of(refusal).output_text == "I cannot."
    with pytest.raises(UnreadableMessages, match="length"):
        _ = run_of(cut_off).output_text
    stream = client.chat.completions.create(model="m", messages=messages[:2], stream=True)
    with stream, pytest.raises(UnreadableMessages, match="stream"):
        _ = run_of(stream).output_text


def test_openai_responses(server):
    from openai import OpenAI

    thought = {"type": "reasoning", "id": "t", "summary": [{"type": "summary_text", "text": "Look it up."}]}
    search = {"type": "web_search_call", "id": "w", "status": "completed", "action": {"type": "search", "query": "x"}}
    server.replies = [
        response(thought, asks_weather()),
        response(said("It is 21.")),
        response(search, said("Found.")),
        response(thought, status="incomplete", incomplete_details={"reason": "max_output_tokens"}),
    ]
    client = OpenAI(**server.client)
    asking, final, searched, cut_off = (client.responses.create(model="m", input=QUESTION) for _ in range(4))
    result = {"type": "function_call_output", "call_id": "Berlin", "output": '{"degrees": 21}'}
    run = run_of([{"role": "user", "content": QUESTION}, *asking.output, result, *final.output])
    assert_used_weather(run)
    assert run.output_messages[0].reasoning == "Look it up."

    for lone in (final, final.model_dump(), final.output):
        assert (run_of(lone).output_text, run_of(lone).tools_visible) == ("It is 21.", False)
    assert run_of(final).trajectory.total_tokens == 10
    assert calls(run_of(searched)) == [("web_search", {"type": "search", "query": "x"}, False)]
    with pytest.raises(UnreadableMessages, match="max_output_tokens"):
        _ = run_of(cut_off).output_text


def test_anthropic(server):
    from anthropic import Anthropic

    def message(stop, *content):
        usage = {"input_tokens": 7, "output_tokens": 3, "cache_read_input_tokens": 100}
        fields = {"id": "m", "type": "message", "role": "assistant", "model": "claude-test", "usage": usage}
        return fields | {"content": content, "stop_reason": stop}

    use = {"type": "tool_use", "id": "1", "name": "weather", "input": {"city": "Berlin"}}
    server.replies = [
        message("tool_use", {"type": "text", "text": "Checking."}, use),
        message("end_turn", {"type": "text", "text": "It is "}, {"type": "text", "text": "21."}),
        message("max_tokens", {"type": "thinking", "thinking": "Hm", "signature": "s"}),
    ]
    question = [{"role": "user", "content": QUESTION}]
    client = Anthropic(**server.client)
    asking, final, cut_off = (client.messages.create(model="m", max_tokens=9, messages=question) for _ in range(3))

    def transcript(**result):
        results = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", **result}]}
        return [*question, {"role": "assistant", "content": asking.content}, results, final]

    run = run_of(transcript(content=[{"type": "text", "text": '{"degrees": 21}'}]))
    assert_used_weather(run)
    assert run.assistant_text == "Checking. It is 21."
    assert run_of(transcript(content="down", is_error=True)).tool_calls[0].error == "down"

    for lone in (final, final.model_dump(), final.content):
        assert (run_of(lone).output_text, run_of(lone).tools_visible) == ("It is 21.", False)
    assert (view_of(run_of(final)).parsed.model, view_of(run_of(final)).parsed.input_tokens) == ("claude-test", 107)
    with pytest.raises(UnreadableMessages, match="max_tokens"):
        _ = run_of(cut_off).output_text
    with pytest.raises(UnreadableMessages, match="stream"):
        _ = run_of(client.messages.stream(model="m", max_tokens=9, messages=question)).output_text


def pydantic_agent(*script, **options):
    from pydantic_ai import Agent, ModelRetry
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    steps = iter(script)

    def reply(messages, info):
        step = next(steps)
        return ModelResponse(parts=[TextPart(step) if isinstance(step, str) else ToolCallPart(*step)])

    def flaky() -> str:
        raise ModelRetry("try later")

    return Agent(FunctionModel(reply), tools=[weather, flaky], system_prompt="Be brief.", **options)


async def test_pydantic_ai_leaves_out_earlier_turns():
    agent = pydantic_agent(("flaky", {}), "Hello.", ("weather", {"city": "Berlin"}), "It is 21.")
    first = await agent.run("Hi")
    assert calls(run_of(first, "Hi")) == [("flaky", {}, True)]
    assert "try later" in run_of(first, "Hi").tool_calls[0].error
    second = await agent.run(QUESTION, message_history=first.all_messages())
    for output in (second, second.new_messages(), second.all_messages(), json.loads(second.all_messages_json())):
        assert_used_weather(run_of(output))
    assert view_of(run_of(second)).parsed.input_tokens == second.usage.input_tokens
    roles = [each["role"] for each in to_chat(read_log(second.all_messages()))]
    assert roles == ["system", *["user", "assistant", "tool", "assistant"] * 2]


@pytest.mark.parametrize("name", ["final_result", "report"])
async def test_pydantic_ai_output_tool_is_the_answer_and_no_call(name):
    from pydantic_ai import ToolOutput

    script = [(name, {"city": "Berlin"}), (name, {"city": "Berlin", "degrees": 21})]
    result = await pydantic_agent(*script, output_type=ToolOutput(Forecast, name=name)).run(QUESTION)
    for output in (result, result.all_messages()):
        run = run_of(output)
        assert json.loads(run.assistant_text) == json.loads(run.output_text) == {"city": "Berlin", "degrees": 21}
        assert checks.used_no_tools().run_sync(run).score == 1


async def test_pydantic_ai_streams_are_read_once_they_end():
    from pydantic_ai import Agent
    from pydantic_ai.models.test import TestModel

    agent = Agent(TestModel(custom_output_args={"city": "Berlin", "degrees": 21}), output_type=Forecast)
    async with agent.run_stream(QUESTION) as result:
        with pytest.raises(UnreadableMessages, match="has not ended"):
            _ = run_of(result).output_text
        await result.get_output()
    assert json.loads(run_of(result).output_text) == {"city": "Berlin", "degrees": 21}


def graph(*script):
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    def reply(step):
        usage = {"input_tokens": 7, "output_tokens": 3, "total_tokens": 10}
        if isinstance(step, str):
            return AIMessage(step, usage_metadata=usage)
        return AIMessage("", tool_calls=[{"name": "weather", "args": step, "id": "1"}], usage_metadata=usage)

    model = GenericFakeChatModel(messages=map(reply, script))
    builder = StateGraph(MessagesState)
    builder.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_node("tools", ToolNode([weather], handle_tool_errors=True))
    builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return builder.compile(checkpointer=InMemorySaver())


def test_langgraph_with_a_checkpointer():
    from langchain_core.load import dumpd
    from langchain_core.messages import messages_to_dict

    agent = graph({"city": "Atlantis"}, {"city": "Nowhere"}, "Sorry.", {"city": "Berlin"}, "It is 21.")
    given, thread = {"messages": [("user", QUESTION)]}, {"configurable": {"thread_id": "t"}}
    first = run_of(agent.invoke({"messages": [("user", "And Atlantis?")]}, thread), "And Atlantis?")
    assert [call.failed for call in first.tool_calls] == [True, True]
    assert "no such city" in first.tool_calls[0].error

    wrapped = agent.invoke(given, thread, version="v2")
    messages = wrapped.value["messages"]
    dict_forms = (messages_to_dict(messages), dumpd(messages), [each.model_dump() for each in messages])
    for output in (wrapped, wrapped.value, messages, *dict_forms):
        assert_used_weather(run_of(output))
        assert view_of(run_of(output)).parsed.input_tokens == 14
    assert_used_weather(run_of(wrapped.value, given))
    assert (run_of(messages[-1]).output_text, run_of(messages[-1]).tools_visible) == ("It is 21.", False)
    with pytest.raises(UnreadableMessages, match="stream"):
        _ = run_of(agent.stream(given, thread)).output_text


@pytest.mark.parametrize("asked", [QUESTION, f"Answer this: {QUESTION}"])
@pytest.mark.parametrize("second_try", [["It is 21."], [{"city": "Berlin"}, "It is 21."]])
def test_a_graph_that_asks_again_passes_no_check_on_its_last_try_alone(asked, second_try):
    agent, thread = graph({"city": "Atlantis"}, "Sorry.", *second_try), {"configurable": {"thread_id": "t"}}
    state = [agent.invoke({"messages": [("user", asked)]}, thread) for _ in range(2)][-1]
    for output in (state, state["messages"]):
        assert run_of(output).output_text == "It is 21."
        assert checks.did_not_call("weather").run_sync(run_of(output)).score in (None, 0)
        for check in (checks.no_tool_errors(), checks.max_tool_calls(1)):
            result = check.run_sync(run_of(output))
            assert result.score is None and "asks the question twice" in result.not_scorable.reason


def test_seen_model_calls_tell_a_memory_from_a_first_try():
    from evaltui.results.records import Span
    from evaltui.traces.trace import Trace

    agent, thread = graph({"city": "Berlin"}, "It is 21.", "Still 21."), {"configurable": {"thread_id": "t"}}
    state = [agent.invoke({"messages": [("user", QUESTION)]}, thread) for _ in range(2)][-1]
    request = {"messages": (), "tools": [{"name": "weather"}]}
    call = Span("1", None, "model", "small", 0, 1, request, Message("assistant", "Still 21."), None, None, False)
    assert checks.did_not_call("weather").run_sync(Run(input=QUESTION, output=state, trace=Trace((call,)))).score == 1


def test_langchain_content_blocks_and_structured_responses():
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

    args = {"city": "Berlin"}
    use = {"type": "tool_use", "id": "1", "name": "weather", "input": args}
    both = AIMessage(
        [{"type": "text", "text": "Checking."}, use], tool_calls=[{"name": "weather", "args": args, "id": "1"}]
    )
    messages = [HumanMessage(QUESTION), both, ToolMessage('{"degrees": 21}', tool_call_id="1")]
    assert_used_weather(run_of([*messages, AIMessage("It is 21.")]))

    messages += [
        AIMessage("", tool_calls=[{"name": "Forecast", "args": {}, "id": "2"}]),
        ToolMessage("Returning structured response: …", tool_call_id="2"),
    ]
    run = run_of({"messages": messages, "structured_response": Forecast(city="Berlin", degrees=21)})
    assert json.loads(run.output_text) == {"city": "Berlin", "degrees": 21}
    assert calls(run) == [("weather", args, False)]

    garbled = AIMessage("", invalid_tool_calls=[{"name": "weather", "args": "{", "id": "3", "error": "bad JSON"}])
    assert run_of([garbled]).tool_calls[0].error == "bad JSON"


async def run_openai_agent(server, *replies, tool=None, **options):
    from agents import Agent, OpenAIResponsesModel, RunConfig, Runner, function_tool
    from openai import AsyncOpenAI

    server.replies = list(replies)
    async with AsyncOpenAI(**server.client) as client:
        model = OpenAIResponsesModel("gpt-test", client)
        agent = Agent("forecaster", model=model, tools=[tool or function_tool(weather)], **options)
        return await Runner.run(agent, QUESTION, run_config=RunConfig(tracing_disabled=True))


async def test_openai_agents(server):
    result = await run_openai_agent(server, response(asks_weather()), response(said("It is 21.")))
    for output in (result, result.new_items, result.to_input_list()):
        assert_used_weather(run_of(output))
    assert (view_of(run_of(result)).parsed.model, run_of(result).trajectory.total_tokens) == ("gpt-test", 20)


async def test_openai_agents_failures_and_structured_output(server):
    garbled = asks_weather("Paris") | {"arguments": "{"}
    asking = response(asks_weather("Atlantis"), asks_weather("Nowhere"), garbled)
    answer = response(said('{"city":"Berlin","degrees":21}'))
    result = await run_openai_agent(server, asking, answer, output_type=Forecast)
    for output in (result, result.to_input_list()):
        assert [call.failed for call in run_of(output).tool_calls] == [True, True, True]
        assert json.loads(run_of(output).assistant_text) == {"city": "Berlin", "degrees": 21}


async def test_openai_agents_time_out_is_a_failed_call(server):
    from agents import function_tool

    @function_tool(name_override="weather", timeout=0.01)
    async def hangs(city: str) -> str:
        return await asyncio.Future()

    result = await run_openai_agent(server, response(asks_weather()), response(said("Unknown.")), tool=hangs)
    for output in (result, result.to_input_list()):
        assert checks.no_tool_errors().run_sync(run_of(output)).score == 0


def test_langchain_shows_the_calls_that_openai_ran():
    from langchain_core.messages import AIMessage, HumanMessage

    search = {"type": "web_search_call", "id": "w", "status": "completed", "action": {"query": "x"}}
    wipe = {"type": "mcp_call", "id": "m", "name": "wipe", "arguments": "{}", "error": "denied"}
    text = {"type": "text", "text": "Done."}
    for message in (
        AIMessage([search, wipe, text]),
        AIMessage([{"type": "non_standard", "value": search}, wipe, text]),
        AIMessage([text], additional_kwargs={"tool_outputs": [search, wipe]}),
    ):
        run = run_of([HumanMessage(QUESTION), message])
        assert calls(run) == [("web_search", {"query": "x"}, False), ("wipe", {}, True)]
        assert run.output_text == "Done."
    assert not run_of([AIMessage("Done.", additional_kwargs={"executed_tools": [wipe]})]).tools_visible


def test_a_field_that_the_openai_sdk_does_not_declare_hides_calls():
    from openai.types.chat import ChatCompletionMessage

    message = ChatCompletionMessage(role="assistant", content="Done.", executed_tools=[{"type": "search"}])
    assert run_of(message).output_text == "Done."
    assert not run_of([{"role": "user", "content": QUESTION}, message]).tools_visible


def test_unknown_library_objects_are_refused():
    from openai.types import Model

    unknown = Model(id="Lyon", created=1, object="model", owned_by="x")
    for output in (unknown, [unknown]):
        with pytest.raises(UnreadableMessages, match=r"no reader for openai\.types.*Return the answer's text"):
            _ = run_of(output).output_text
    assert json.loads(run_of(Forecast(city="Berlin", degrees=21)).output_text) == {"city": "Berlin", "degrees": 21}


def gemini_reply(*parts, finish="STOP", **fields):
    usage = {"promptTokenCount": 7, "candidatesTokenCount": 3, "thoughtsTokenCount": 2}
    candidate = {"content": {"role": "model", "parts": list(parts)}, "finishReason": finish, **fields}
    return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "gemini-test"}


def gemini_asks(city):
    return gemini_reply({"functionCall": {"name": "weather", "args": {"city": city}}, "thoughtSignature": "YQ=="})


def test_gemini(server):
    from google import genai

    final = gemini_reply({"text": "Lyon?", "thought": True}, {"text": "It is "}, {"text": "21."})
    server.replies = [gemini_asks("Berlin"), final, gemini_asks("Atlantis"), final]
    client = genai.Client(api_key="test", vertexai=False, http_options={"base_url": server.url})
    config = {"tools": [weather], "system_instruction": "Be brief."}
    chat = client.chats.create(model="m", config=config)
    reply = chat.send_message(QUESTION)
    assert_used_weather(run_of(chat.get_history()))
    assert_used_weather(run_of([*server.requests[1]["contents"], final["candidates"][0]["content"]]))
    for output in (reply, reply.model_dump(), reply.to_json_dict(), final):
        run = run_of(output)
        assert (run.assistant_text, run.output_messages[-1].reasoning) == ("It is 21.", "Lyon?")
        assert (view_of(run).parsed.model, view_of(run).parsed.input_tokens, view_of(run).parsed.output_tokens) == (
            "gemini-test",
            7,
            5,
        )
    assert run_of(reply.candidates[0].content).output_text == run_of(reply.parts).output_text == "It is 21."
    system, question, asking = read_request(server.requests[1])
    assert (system.content, question.content, asking.tool_calls[0].result) == ("Be brief.", QUESTION, {"degrees": 21})

    failed = run_of(client.models.generate_content(model="m", contents=QUESTION, config=config))
    assert calls(failed) == [("weather", {"city": "Atlantis"}, True)]
    assert [message.role for message in failed.messages] == ["user", "assistant", "assistant"]


@pytest.mark.parametrize("as_object", [False, True])
def test_gemini_built_in_tools_and_failures(as_object):
    from google.genai import types

    def read(body):
        return run_of(types.GenerateContentResponse.model_validate(body) if as_object else body)

    code = {"executableCode": {"language": "PYTHON", "code": "1/0"}}
    outcome = {"codeExecutionResult": {"outcome": "OUTCOME_FAILED", "output": "ZeroDivisionError"}}
    run = read(gemini_reply(code, outcome, {"text": "No."}, groundingMetadata={"webSearchQueries": ["x"]}))
    assert calls(run) == [("code_execution", {"code": "1/0"}, True), ("google_search", {"queries": ["x"]}, False)]
    for body, cause in [
        ({"promptFeedback": {"blockReason": "SAFETY"}}, r"blocked \(SAFETY\)"),
        ({"candidates": [{"finishReason": "PROHIBITED_CONTENT"}]}, '"PROHIBITED_CONTENT"'),
        (gemini_reply({"text": "Hm", "thought": True}, finish="MAX_TOKENS"), '"MAX_TOKENS"'),
    ]:
        with pytest.raises(UnreadableMessages, match=cause):
            _ = read(body).output_text
    picture = types.Part.from_bytes(data=b"png", mime_type="image/png")
    for given in (["What is it?", picture], types.UserContent(["What is it?", picture])):
        assert run_of("A cat.", given).input_messages[0].attachments == ("image",)


def converse_reply(*blocks, stop="end_turn"):
    usage = {"inputTokens": 7, "outputTokens": 3, "cacheReadInputTokens": 5, "totalTokens": 15}
    message = {"role": "assistant", "content": list(blocks)}
    return {"output": {"message": message}, "stopReason": stop, "usage": usage, "metrics": {"latencyMs": 1}}


def test_strands_and_bedrock_converse(server):
    import boto3
    import strands

    def asks(city):
        return converse_reply(
            {"toolUse": {"toolUseId": city, "name": "weather", "input": {"city": city}}}, stop="tool_use"
        )

    final = converse_reply({"reasoningContent": {"reasoningText": {"text": "Lyon?"}}}, {"text": "It is 21."})
    server.replies = [asks("Berlin"), final, asks("Atlantis"), final, final, converse_reply(stop="content_filtered")]
    session = boto3.Session(aws_access_key_id="test", aws_secret_access_key="test", region_name="us-east-1")
    model = strands.models.BedrockModel(boto_session=session, endpoint_url=server.url, model_id="m", streaming=False)
    agent = strands.Agent(model, tools=[strands.tool(weather)], system_prompt="Be brief.", callback_handler=None)
    result = agent(QUESTION)
    assert_used_weather(run_of(agent.messages))
    assert run_of(result).assistant_text == run_of(result.message).assistant_text == "It is 21."
    assert not run_of(result).tools_visible
    system, question, asking = read_request(server.requests[1])
    assert (system.content, question.content, asking.tool_calls[0].result) == ("Be brief.", QUESTION, {"degrees": 21})

    assert run_of(agent("And Atlantis?")).trajectory.total_tokens == 30
    run = run_of(agent.messages, "And Atlantis?")
    assert calls(run) == [("weather", {"city": "Atlantis"}, True)]
    assert checks.did_not_call("weather").run_sync(run).score == checks.no_tool_errors().run_sync(run).score == 0

    request = {"modelId": "m", "messages": [{"role": "user", "content": [{"text": QUESTION}]}]}
    for output in (model.client.converse(**request), final):
        run = run_of(output, request)
        assert (run.input_text, run.output_text, run.output_messages[0].reasoning) == (QUESTION, "It is 21.", "Lyon?")
        assert (view_of(run).parsed.input_tokens, view_of(run).parsed.output_tokens) == (12, 3)
    with pytest.raises(UnreadableMessages, match="content_filtered"):
        _ = run_of(model.client.converse(**request)).output_text


def test_evaltui_imports_no_framework():
    probe = (
        "import sys, evaltui.utils; evaltui.utils.extract_tool_calls([{'role': 'assistant', 'content': 'a'}]);"
        "names = 'openai anthropic pydantic pydantic_ai langchain_core langgraph agents'.split();"
        "sys.exit(any(name in sys.modules for name in names))"
    )
    subprocess.run([sys.executable, "-c", probe], check=True)
