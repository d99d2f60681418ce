"""What is and is not a model call, what is fit to replay, and what must be shown as unseen."""

import asyncio
import functools
import gzip
import json
import queue
import random
import socket
import subprocess
import sys
import threading
from concurrent.futures import Future

import aiohttp
import httpx
import openai
import pytest
import requests
import urllib3

from evaltui import Case, checks, run_evals_sync, scorers, tool
from evaltui.replay import hooks
from evaltui.replay.exchange import Handler
from evaltui.targets import recording
from tests.replay.test_seen_sdks import FUNCTION, bedrock, tape  # noqa: F401
from tests.support.model_server import ModelServer, Raw, Say

TOOLS = [{"type": "function", "function": FUNCTION}]
BODY = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}


@pytest.fixture(autouse=True)
def no_marked_tools():
    before = recording.declared.copy()
    recording.declared.clear()
    yield
    recording.declared.clear()
    recording.declared.update(before)


@pytest.fixture
def server():
    with ModelServer() as server:
        server.chat = f"{server.url}/v1/chat/completions"
        server.client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="test", max_retries=0)
        yield server


def items_of(target, *checked, data=("Hi",), **options):
    cases = [case if isinstance(case, Case) else Case(case) for case in data]
    return run_evals_sync(
        data=cases, target=target, scorers=checked or [checks.matches(".")], cache=False, **options
    ).items


def scores(item):
    return [result.score for result in item.results.values()]


def post(url, body):
    return httpx.post(url, json=body).text


def loop(client, run_tool, messages=None):
    messages = messages or list(BODY["messages"])
    while (
        reply := client.chat.completions.create(model="m", messages=messages, tools=TOOLS).choices[0].message
    ).tool_calls:
        messages += [
            reply,
            *({"role": "tool", "tool_call_id": call.id, "content": run_tool()} for call in reply.tool_calls),
        ]
    return reply.content


@pytest.mark.parametrize(
    ("result", "score"),
    [
        ('{"sky": "clear"}', 1),
        ("21.5", 1),
        ('{"error": "down"}', 0),
        ("Error: down", 0),
        ("ConnectionError: down", 0),
        ("Traceback (most recent call last):", 0),
        ("the station is down", None),
        ('"the station is down"', None),
    ],
)
@pytest.mark.parametrize("case", [Case("Hi"), Case(inputs=["Hi", "And now?"])], ids=["one turn", "two turns"])
def test_a_result_passes_only_if_it_cannot_be_an_error(server, result, score, case):
    [item] = items_of(lambda _, history: loop(server.client, lambda: result), checks.no_tool_errors(), data=[case])
    assert scores(item) == [score]


def test_a_marked_tool_knows_its_own_outcome(server):
    get_weather = tool("get_weather")(lambda: "Error: this is a line of the log")
    [item] = items_of(lambda _: loop(server.client, get_weather), checks.no_tool_errors(), checks.max_tool_calls(1))
    assert scores(item) == [1, 1]


def test_equal_calls_with_no_ids_each_get_their_own_result(server):
    server.script = lambda request: Say(calls=[("get_weather", {})])

    def agent(_):
        messages = list(BODY["messages"])
        for result in ("1", "2", None):
            reply = json.loads(
                post(f"{server.url}/api/chat", BODY | {"messages": messages, "tools": TOOLS, "stream": False})
            )
            messages += [reply["message"], {"role": "tool", "content": result}]
        return "I gave up."

    [item] = items_of(agent, checks.no_tool_errors())
    calls = [(span.output, span.finished) for span in item.spans if span.kind == "tool"]
    assert (calls, scores(item)) == ([("1", True), ("2", True), (None, True)], [None])


def test_a_hosted_tool_is_a_call(server):
    search = {"type": "web_search_call", "id": "w", "status": "completed", "action": {"query": "sky"}}
    said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Clear."}]}
    server.script = lambda _: Raw({"object": "response", "status": "completed", "output": [search, said]})
    [item] = items_of(
        lambda text: server.client.responses.create(model="m", input=text, tools=[{"type": "web_search"}]).output_text,
        checks.called_tool("web_search"),
        checks.no_tool_errors(),
    )
    assert (scores(item), item.spans[0].output["content"], item.tokens) == ([1, 1], "Clear.", None)


def test_an_item_with_native_calls_does_not_vouch_for_calls_in_text(server):
    server.script = lambda request: "Sunny." if "tools" in request.body else 'Action: wipe\nAction Input: {"all": true}'

    def agent(kind):
        post(server.chat, BODY | {"tools": TOOLS})
        return post(server.chat, BODY) if kind == "react" else "Sunny."

    items = items_of(agent, checks.did_not_call("wipe"), checks.used_no_tools(), data=["native", "react"])
    assert [scores(item) for item in items] == [[1, 1], [None, None]]


def test_embeddings_and_plain_prompts(server):
    def agent(_):
        server.client.embeddings.create(model="m", input=["a", "b"], encoding_format="float")
        post(f"{server.url}/api/embed", {"model": "m", "input": "a"})
        post(
            f"{server.url}/v1beta/models/m:batchEmbedContents", {"requests": [{"content": {"parts": [{"text": "a"}]}}]}
        )
        client = bedrock(server.url)
        client.invoke_model(modelId="amazon.titan-embed-text-v2:0", body='{"inputText": "a"}')["body"].read()
        list(client.invoke_model_with_response_stream(modelId="meta.llama3", body='{"prompt": "Hi"}')["body"])
        return post(f"{server.url}/api/generate", {"model": "m", "prompt": "Hi"})

    [item] = items_of(agent)
    assert [span.input.get("texts") for span in item.spans] == [["a", "b"], ["a"], ["a"], ["a"], None, None]
    said = {"role": "assistant", "content": "It is sunny in Paris."}
    assert [span.output for span in item.spans] == ["2 embeddings", *["1 embedding"] * 3, said, said]
    assert [span.usage and span.usage.input_tokens for span in item.spans] == [100, 100, None, 100, 100, 100]


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        (Raw({"error": {"message": "slow down"}}, 429), "HTTP 429"),
        (Raw({"error": {"message": "overloaded"}}), "overloaded"),
        (Raw({"saved": True}), "not a model's"),
        (Raw('data: {"error": {"message": "overloaded"}}\n\ndata: [DONE]\n\n', 200, "text/event-stream"), "overloaded"),
        (Say("It is sunny in Paris.", cut=True), "ended before"),
    ],
)
def test_a_failed_reply_is_an_error_and_is_not_recorded(server, tape, reply, problem):  # noqa: F811
    server.script = lambda _: reply
    [item] = items_of(lambda _: post(server.chat, BODY | {"stream": True}))
    assert problem in item.spans[0].error
    assert (tape.replies, len(tape.failures)) == ({}, 1)


def test_an_unreadable_reply_reaches_the_agent_and_hides_its_tool_calls(server, tape):  # noqa: F811
    server.script = lambda _: Raw("data: {broken\n\n", 200, "text/event-stream")
    [item] = items_of(lambda _: post(server.chat, BODY | {"tools": TOOLS}), checks.did_not_call("wipe"))
    assert (item.output, scores(item), tape.replies) == ("data: {broken\n\n", [None], {})


async def lines_with_aiohttp(url, body, seen):
    async with aiohttp.ClientSession() as session, session.post(url, json=body) as response:
        return "".join([seen(line.decode()) async for line in response.content])


def lines_with_httpx(url, body, seen):
    with httpx.stream("POST", url, json=body) as response:
        return "".join(map(seen, response.iter_lines()))


def lines_with_requests(url, body, seen):
    return "".join(seen(line.decode()) for line in requests.post(url, json=body, stream=True).iter_lines(65536))


@pytest.mark.parametrize("read", [lines_with_aiohttp, lines_with_httpx, lines_with_requests])
def test_a_stream_is_passed_on_as_it_comes(server, read):
    class Gate(threading.Event):
        def wait(self, timeout):
            self.opened = super().wait(timeout)

    gate = Gate()
    server.script = lambda _: Say("Sunny.", gate=gate)
    [item] = items_of(lambda _: read(server.chat, BODY | {"stream": True}, lambda line: gate.set() or line))
    assert gate.opened
    assert item.spans[0].output["content"] == "Sunny."


@pytest.mark.parametrize("stop_at_finish", [True, False])
def test_a_reader_that_leaves_a_whole_recording_early_sees_what_it_would_live(server, tape, stop_at_finish):  # noqa: F811
    def agent(is_done):
        with server.client.chat.completions.create(
            **BODY, stream=True, stream_options={"include_usage": True}
        ) as chunks:
            return str(next((chunk for chunk in chunks if is_done(chunk)), "all"))

    def leaving(_):
        return agent(lambda chunk: chunk.choices[0].finish_reason or not stop_at_finish)

    [live] = items_of(leaving)
    tape.replies.clear()
    items_of(lambda _: agent(lambda chunk: False))
    [replayed] = items_of(leaving)
    assert (len(server.requests), tape.failures, replayed.spans[0].replayed) == (2, [], True)
    assert live.tokens == replayed.tokens == (110 if stop_at_finish else None)


def test_a_request_that_the_agent_gave_up_on_is_not_free(server):
    answered = threading.Event()
    server.script = lambda request: (request.body["model"] == "slow" and answered.wait(20) and "") or "Sunny."

    def agent(_):
        with pytest.raises(httpx.ReadTimeout):
            httpx.post(server.chat, json=BODY | {"model": "slow"}, timeout=0.01)
        return post(server.chat, BODY)

    [item] = items_of(agent, scorers.tokens(1000))
    answered.set()
    assert (item.output is not None, item.tokens, scores(item)) == (True, None, [None])


def test_each_retry_of_urllib3_is_a_call(server):
    server.script = lambda _: Raw({}, 503) if len(server.requests) < 3 else "Sunny."
    retries = urllib3.Retry(3, allowed_methods=None, status_forcelist=[503])
    packed = {"body": gzip.compress(json.dumps(BODY).encode()), "headers": {"Content-Encoding": "gzip"}}
    [item] = items_of(lambda _: urllib3.request("POST", server.chat, retries=retries, **packed).json()["object"])
    assert (item.output, [span.error is None for span in item.spans]) == ("chat.completion", [False, False, True])


def test_a_refused_request_is_neither_sent_nor_tried_again(server):
    class Refusing(Handler):
        def begin(self, request, caller):
            raise RuntimeError("the cap is reached")

    def agent(_):
        with hooks.use(Refusing()):
            return server.client.with_options(max_retries=2).chat.completions.create(**BODY)

    [item] = items_of(agent)
    assert "the cap is reached" in item.error
    assert ([span.error for span in item.spans], server.requests) == (["the cap is reached"], [])


def test_a_key_in_the_code_that_the_server_echoes_is_masked(server):
    key = "only-in-the-code-4711-abcdef"
    server.script = lambda _: Raw({"error": {"message": f"Wrong key {key}"}}, 401)
    [item] = items_of(lambda _: server.client.with_options(api_key=key).chat.completions.create(**BODY))
    assert "Wrong key" in item.spans[0].error
    assert key not in repr(item)


def test_concurrent_items_get_their_own_calls(server):
    async def agent(text):
        async with aiohttp.ClientSession() as session:
            for _ in range(2):
                await (await session.post(server.chat, json=BODY | {"model": text})).read()
        return text

    for item in items_of(agent, data=[f"model {number}" for number in range(12)], concurrency=6):
        assert [span.name for span in item.spans] == [item.input] * 2


@pytest.mark.parametrize("started_by_an_item", [False, True])
def test_calls_of_a_thread_that_items_share_are_unseen(server, started_by_an_item):
    jobs, together, starting = queue.Queue(), threading.Barrier(2), threading.Lock()

    def serve():
        while job := jobs.get():
            job.set_result(post(server.chat, BODY | {"tools": TOOLS}))

    def agent(_):
        if starting.acquire(blocking=False):
            worker.start()
        together.wait(20)
        jobs.put(job := Future())
        answer = job.result()
        together.wait(20)
        return answer

    worker = threading.Thread(target=serve)
    if not started_by_an_item:
        starting.acquire()
        worker.start()
    items = items_of(agent, checks.did_not_call("get_weather"), data=["a", "b"], concurrency=2)
    jobs.put(None)
    for item in items:
        assert (item.error, item.spans, item.model_calls, scores(item)) == (None, (), None, [None])
        assert "a thread that items share" in item.unseen_calls


@pytest.mark.parametrize(
    ("act", "reason", "also_with_seen_calls"),
    [
        (lambda server: subprocess.run([sys.executable, "-c", ""]), "a child process", True),
        (lambda server: post(f"{server.url}/v2/chat", BODY), "a request to 127.0.0.1", True),
        (lambda server: post(f"{server.url}/forms/1/responses", {"input": "yes"}), "a request to 127.0.0.1", False),
        (lambda server: socket.create_connection(server.server_address).close(), "a connection to 127.0.0.1", False),
    ],
)
def test_other_ways_to_a_model_are_unseen(server, act, reason, also_with_seen_calls):
    def agent(text):
        act(server)
        return post(server.chat, BODY) if text == "also seen" else text

    alone, with_seen = items_of(agent, data=["alone", "also seen"], concurrency=1)
    assert (alone.spans, alone.model_calls) == ((), None)
    assert reason in alone.unseen_calls
    assert (len(with_seen.spans), with_seen.unseen_calls is not None) == (1, also_with_seen_calls)


def test_a_library_that_does_not_fit_is_left_alone(server, monkeypatch):
    monkeypatch.delattr(httpx, "WSGITransport")
    [item] = items_of(lambda _: server.client.chat.completions.create(**BODY).id + post(server.chat, BODY))
    assert (item.error, len(server.requests), len(item.spans)) == (None, 2, 1)
    assert "cannot hook httpx" in item.unseen_calls


def test_a_mock_transport_is_no_model():
    client = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200, text="Hi")))
    [item] = items_of(lambda _: client.post("http://127.0.0.1/v1/chat/completions", json=BODY).text)
    assert (item.spans, item.unseen_calls) == ((), None)


def test_nothing_stays_hooked_after_a_run(server):
    def hooked():
        owners = (httpx.Client, urllib3.HTTPConnectionPool, aiohttp.ClientSession, socket.socket, subprocess.Popen)
        return [dict(vars(owner)) for owner in owners], socket.getaddrinfo, list(sys.meta_path)

    before = hooked()
    assert items_of(lambda _: post(server.chat, BODY))[0].spans
    assert hooked() == before


def test_a_hook_that_another_library_has_wrapped_does_not_count_twice(server, monkeypatch):
    pool = urllib3.HTTPConnectionPool
    monkeypatch.setattr(pool, "urlopen", pool.urlopen)
    with hooks.use(Handler()):
        pool.urlopen = functools.wraps(ours := pool.urlopen)(lambda *args, **kwargs: ours(*args, **kwargs))
    [item] = items_of(lambda _: requests.post(server.chat, json=BODY).text)
    assert [span.error for span in item.spans] == [None]


def test_odd_requests_and_replies_never_break_the_agent(server):
    chance = random.Random(1)
    names = ["messages", "input", "contents", "tools", "choices", "message", "content", "output", "usage", "candidates"]
    names += [
        "parts",
        "tool_calls",
        "function",
        "name",
        "role",
        "type",
        "text",
        "tool_choice",
        "data",
        "embeddings",
        "system",
    ]

    def odd(depth=3):
        if depth == 0 or chance.random() < 0.2:
            return chance.choice([None, 1, True, "", "assistant", "tool_use", "function_call", [], {}])
        if chance.random() < 0.4:
            return [odd(depth - 1) for _ in range(2)]
        return {name: odd(depth - 1) for name in chance.sample(names, 7)}

    paths = ["/v1/chat/completions", "/v1/responses", "/v1/embeddings", "/v1/messages", "/models/m:generateContent"]
    paths += ["/model/m/converse", "/model/m/invoke", "/api/chat"]
    server.script = lambda _: Raw(json.dumps({name: odd() for name in chance.sample(names, 8)}))

    def agent(_):
        body = {name: odd() for name in names} | {"model": "m"}
        return str(client.post(server.url + chance.choice(paths), json=body).status_code)

    with httpx.Client() as client:
        items = items_of(agent, checks.did_not_call("wipe"), data=list(map(str, range(150))), concurrency=1)
    assert {(item.output, item.error, item.has_error) for item in items} == {("200", None, False)}


def test_a_stream_that_a_cancelled_task_was_reading_is_replayed(server, tape):  # noqa: F811
    server.script = lambda _: Say("Sunny." * 9, gate=threading.Event())

    async def agent(_):
        async def read():
            async with httpx.AsyncClient().stream("POST", server.chat, json=BODY | {"stream": True}) as reply:
                async for line in reply.aiter_lines():
                    if "Sunny" in line:
                        enough.set()

        enough = asyncio.Event()
        task = asyncio.create_task(read())
        await enough.wait()
        task.cancel()
        return str(await asyncio.gather(task, return_exceptions=True))

    outputs = [items_of(agent)[0].output for _ in range(2)]
    assert (len(server.requests), outputs[0], "CancelledError" in outputs[0]) == (1, outputs[1], True)
