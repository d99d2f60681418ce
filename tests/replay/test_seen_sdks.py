"""The real SDKs against a loopback server: each call is a span, and its recorded reply serves the SDK again."""

import json

import anthropic
import boto3
import httpx
import openai
import pytest
import requests
from google import genai

from evaltui import Case, checks, run_evals_sync
from evaltui.replay.exchange import Handler, Ticket
from tests.support.model_server import ModelServer

ANSWER, SYSTEM = "It is sunny in Paris.", "Be brief."
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
FUNCTION = {"name": "get_weather", "description": "Looks outside", "parameters": SCHEMA}
RESULT = '{"sky": "clear"}'


def openai_chat(url, question, stream):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="test")
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
    while True:
        asked = {"model": "m", "messages": messages, "tools": [{"type": "function", "function": FUNCTION}]}
        if stream:
            with client.chat.completions.stream(**asked, stream_options={"include_usage": True}) as events:
                message = events.get_final_completion().choices[0].message
        else:
            message = client.chat.completions.create(**asked).choices[0].message
        if not message.tool_calls:
            return message.content
        messages += [message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": RESULT}]


async def openai_responses(url, question, stream):
    given, previous = question, None
    async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="test") as client:
        while True:
            tools = [{"type": "function", **FUNCTION}]
            response = await client.responses.create(
                model="m", instructions=SYSTEM, input=given, tools=tools, previous_response_id=previous, stream=stream
            )
            if stream:
                response = [event async for event in response][-1].response
            if response.output_text:
                return response.output_text
            previous = response.id
            given = [{"type": "function_call_output", "call_id": response.output[0].call_id, "output": RESULT}]


def anthropic_loop(ask, question):
    messages = [{"role": "user", "content": question}]
    tools = [{"name": "get_weather", "description": "Looks outside", "input_schema": SCHEMA}]
    while (block := ask(system=SYSTEM, messages=messages, tools=tools, max_tokens=99).content[0]).type == "tool_use":
        result = {"type": "tool_result", "tool_use_id": block.id, "content": RESULT}
        messages += [{"role": "assistant", "content": [block]}, {"role": "user", "content": [result]}]
    return block.text


def anthropic_messages(url, question, stream):
    client = anthropic.Anthropic(base_url=url, api_key="test")

    def ask(**asked):
        if not stream:
            return client.messages.create(model="m", **asked)
        with client.messages.stream(model="m", **asked) as events:
            return events.get_final_message()

    return anthropic_loop(ask, question)


def get_weather(city: str) -> dict:
    """Looks outside"""
    return json.loads(RESULT)


def gemini_chat(client):
    return client.chats.create(model="m", config={"system_instruction": SYSTEM, "tools": [get_weather]})


def gemini(url, question, stream):
    client = genai.Client(api_key="test", http_options={"base_url": url})
    chat = gemini_chat(client)
    return (
        "".join(piece.text or "" for piece in chat.send_message_stream(question))
        if stream
        else chat.send_message(question).text
    )


async def gemini_on_aiohttp(url, question, stream):
    async with genai.Client(api_key="test", http_options={"base_url": url}).aio as client:
        assert client._api_client._use_aiohttp()
        chat = gemini_chat(client)
        if not stream:
            return (await chat.send_message(question)).text
        return "".join([piece.text or "" async for piece in await chat.send_message_stream(question)])


def bedrock(url):
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    return boto3.client("bedrock-runtime", endpoint_url=url, region_name="us-east-1", **keys)


def converse(url, question, stream):
    client, messages = bedrock(url), [{"role": "user", "content": [{"text": question}]}]
    tools = [{"toolSpec": {"name": "get_weather", "description": "Looks outside", "inputSchema": {"json": SCHEMA}}}]
    while True:
        asked = {"modelId": "m", "system": [{"text": SYSTEM}], "messages": messages, "toolConfig": {"tools": tools}}
        if stream:
            events = list(client.converse_stream(**asked)["stream"])
            deltas = [event["contentBlockDelta"]["delta"] for event in events if "contentBlockDelta" in event]
            block = events[1].get("contentBlockStart", {}).get("start")
            if block:
                block["toolUse"]["input"] = json.loads("".join(delta["toolUse"]["input"] for delta in deltas))
            block = block or {"text": "".join(delta["text"] for delta in deltas)}
        else:
            block = client.converse(**asked)["output"]["message"]["content"][0]
        if "text" in block:
            return block["text"]
        result = {"toolResult": {"toolUseId": block["toolUse"]["toolUseId"], "content": [{"text": RESULT}]}}
        messages += [{"role": "assistant", "content": [block]}, {"role": "user", "content": [result]}]


def invoke_model(url, question, stream):
    def ask(**asked):
        body = json.dumps(asked, default=lambda block: block.to_dict())
        if not stream:
            return anthropic.types.Message(**json.load(bedrock(url).invoke_model(modelId="m", body=body)["body"]))
        chunks = bedrock(url).invoke_model_with_response_stream(modelId="m", body=body)["body"]
        events = [json.loads(chunk["chunk"]["bytes"]) for chunk in chunks]
        block, deltas = events[1]["content_block"], [event["delta"] for event in events[2:-3]]
        text = "".join(delta.get("text") or delta["partial_json"] for delta in deltas)
        block |= {"text": text} if "text" in block else {"input": json.loads(text)}
        return anthropic.types.Message(**events[0]["message"] | {"content": [block]})

    return anthropic_loop(ask, question)


def ollama_loop(post, url, question, stream):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
    while True:
        body = {
            "model": "m",
            "messages": messages,
            "tools": [{"type": "function", "function": FUNCTION}],
            "stream": stream,
        }
        said = [json.loads(line)["message"] for line in post(f"{url}/api/chat", json=body).iter_lines()]
        if not (calls := [call for piece in said for call in piece.get("tool_calls", ())]):
            return "".join(piece["content"] for piece in said)
        messages += [{"role": "assistant", "tool_calls": calls}, {"role": "tool", "content": RESULT}]


def ollama_on_httpx(url, question, stream):
    return ollama_loop(httpx.post, url, question, stream)


def ollama_on_requests(url, question, stream):
    return ollama_loop(lambda url, json: requests.post(url, json=json, stream=stream), url, question, stream)


class Tape(Handler):
    """Replays what it has recorded."""

    def __init__(self):
        self.replies, self.failures = {}, []

    def begin(self, request, caller):
        key, ticket = json.dumps([request.url, request.body]), Ticket()
        ticket.reply = self.replies.get(key)
        ticket.completed = lambda reply, usage: self.replies.setdefault(key, reply)
        ticket.failed = lambda problem, usage: self.failures.append(problem)
        return ticket


@pytest.fixture
def tape(monkeypatch):
    tape = Tape()
    monkeypatch.setattr("evaltui.runner.library.SeenCalls", lambda limiter: tape)
    return tape


def evaluate(target, *gates):
    return run_evals_sync(data=[Case("Weather?")], target=target, gates=gates or [checks.matches(".")], cache=False)


LOOPS = [openai_chat, openai_responses, anthropic_messages, gemini, gemini_on_aiohttp, converse, invoke_model]
LOOPS += [ollama_on_httpx, ollama_on_requests]


@pytest.mark.parametrize(("stream", "compress"), [(False, False), (True, False), (False, True), (True, True)])
@pytest.mark.parametrize("loop", LOOPS)
def test_a_plain_loop_shows_its_calls_live_and_replayed(loop, stream, compress, tape):
    gates = (
        checks.called_tool("get_weather", args={"city": "Paris"}),
        checks.no_tool_errors(),
        checks.did_not_call("wipe"),
    )
    with ModelServer(compress=compress) as server:
        runs = [evaluate(lambda question: loop(server.url, question, stream), *gates) for _ in range(2)]
    assert (len(server.requests), tape.failures) == (2, [])
    for result, replayed in zip(runs, (False, True), strict=True):
        [item] = result.items
        assert (item.error, item.output, result.verdict) == (None, ANSWER, "passed")
        first, tool, last = item.spans
        assert [span.name for span in item.spans] == ["m", "get_weather", "m"]
        assert tool.output == {"sky": "clear"}
        assert (first.input["system"], last.input["system"]) == (SYSTEM, SYSTEM)
        assert [message["content"] for message in first.input["messages"]] == ["Weather?"]
        assert [message["role"] for message in last.input["messages"]] == ["user", "assistant"]
        [offered] = first.input["tools"]
        assert (offered["name"], offered["description"]) == ("get_weather", "Looks outside")
        assert list(offered["parameters"]["properties"]) == ["city"]
        assert last.output == {"role": "assistant", "content": ANSWER}
        for span in (first, last):
            assert (span.replayed, span.error, span.finished) == (replayed, None, True)
            assert (span.usage.input_tokens, span.usage.output_tokens) == (100, 10)
            assert span.usage.cached_input_tokens == (0 if "ollama" in loop.__name__ else 20)
            assert span.usage.reasoning_tokens == (3 if loop.__name__.startswith(("openai", "gemini")) else 0)
            assert (span.first_token_ms is not None) == stream
