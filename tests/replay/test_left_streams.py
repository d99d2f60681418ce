"""A stream that the agent leaves early is paid for once, and never passes for a whole or a cheap one."""

import json
import threading

import pytest

from tests.replay.shop import Counter, outputs
from tests.support.model_server import ModelServer, Say
from tests.support.project import wait_until

ANSWER = "It is sunny in Paris."
# Each `pieces` yields the text of a reply as it comes.
SDKS = {
    "openai, never closed": """
import openai
client = openai.OpenAI(base_url=URL + "/v1", api_key="test")
async def pieces(text):
    for chunk in client.chat.completions.create(model="gpt-5-mini", messages=said(text), stream=True):
        yield chunk.choices[0].delta.content or ""
""",
    "anthropic, async": """
import anthropic
client = anthropic.AsyncAnthropic(base_url=URL, api_key="test")
async def pieces(text):
    async with client.messages.stream(model="claude-sonnet-4-5", messages=said(text), max_tokens=9) as stream:
        async for piece in stream.text_stream:
            yield piece
""",
    "aiohttp": """
import aiohttp
async def pieces(text):
    body = {"model": "gpt-5-mini", "messages": said(text), "stream": True}
    async with aiohttp.ClientSession() as session, session.post(URL + "/v1/chat/completions", json=body) as reply:
        async for line in reply.content:
            if line.startswith(b"data: {"):
                yield json.loads(line[6:])["choices"][0]["delta"].get("content", "")
""",
    "boto3": """
import boto3
keys = dict(aws_access_key_id="a", aws_secret_access_key="b")
client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=URL, **keys)
async def pieces(text):
    for event in client.converse_stream(modelId="amazon.nova-lite-v1:0", messages=said([{"text": text}]))["stream"]:
        yield event.get("contentBlockDelta", {}).get("delta", {}).get("text", "")
""",
}
SUITE = """
async def target(text):
    answer = ""
    async with contextlib.aclosing(pieces(text)) as stream:
        async for piece in stream:
            answer += piece
            if len(answer) > 1:
                break
    return answer

cheap = scorers.cost(1, id="cost")
suite = Suite(data=[Case("a"), Case("b")], target=target, gates=[checks.includes("It")], scorers=[cheap])
"""


@pytest.fixture
def model():
    with ModelServer(lambda request: Say(ANSWER)) as server:
        yield server


def write_suite(project, model, sdk):
    head = f"import contextlib, json\nfrom evaltui import *\nURL = {model.url!r}\n"
    project.write("a_suite.py", f"{head}said = lambda text: [dict(role='user', content=text)]{SDKS[sdk]}{SUITE}")


def cost_scores(run):
    return [
        result.get("score") for item in run.suite["items"] for id, result in item["results"].items() if id == "cost"
    ]


@pytest.mark.parametrize("sdk", SDKS)
def test_a_left_stream_is_replayed_as_far_as_it_was_read(project, model, sdk):
    write_suite(project, model, sdk)
    live = project.run("--record", "calls.jsonl")
    replayed = project.run("--replay", "calls.jsonl")
    assert outputs(live) == outputs(replayed) == ["It is su"] * 2
    assert cost_scores(live) == cost_scores(replayed) == [None, None]

    project.edit("a_suite.py", "> 1:", "> 99:")
    for item in project.run("--replay", "calls.jsonl").suite["items"]:
        assert "calls.jsonl has only a part of this reply" in item["error"]
    assert len(model.requests) == 2


def test_a_watch_goes_live_for_code_that_reads_further(project, model):
    write_suite(project, model, "openai, never closed")
    paid = Counter(model)
    with project.watch() as watching:
        assert (watching.next().code, paid.new()) == (0, 2)
        project.edit("a_suite.py", "return answer", "return answer + '!'")
        assert (outputs(watching.next()), paid.new()) == (["It is su!"] * 2, 0)
        project.edit("a_suite.py", "> 1:", "> 99:")
        assert (outputs(watching.next()), paid.new()) == ([ANSWER + "!"] * 2, 2)
        project.edit("a_suite.py", "> 99:", "> 2:")
        assert (outputs(watching.next()), paid.new()) == (["It is su!"] * 2, 0)


TWO_STREAMS = """
import pathlib, openai
from evaltui import *
client = openai.OpenAI(base_url=URL + "/v1", api_key="test")
def ask(text):
    asked = dict(messages=[dict(role="user", content=text)], stream_options={"include_usage": True})
    return client.chat.completions.create(model="gpt-5-mini", stream=True, **asked)
def target(text):
    pathlib.Path(MARKS, os.urandom(8).hex()).touch()
    first = ask("first")
    next(first)
    return str(len(list(ask("second"))) + len(REST))
suite = Suite(data=[Case("a")], target=target, gates=[checks.matches(".")])  # save 0
"""


def write_two_streams(project, model, rest):
    (marks := project.outside / "marks").mkdir()
    project.write(
        "a_suite.py", f"import os\nURL, MARKS = {model.url!r}, {str(marks)!r}{TWO_STREAMS.replace('REST', rest)}"
    )
    return lambda: len(list(marks.iterdir()))


def test_a_save_does_not_wait_for_a_stream_that_the_old_run_has_dropped(project, model):
    starts, released = write_two_streams(project, model, "[]"), threading.Event()
    model.script = lambda request: released.wait(20) and ANSWER
    with project.watch() as watching:
        wait_until(lambda: model.requests)
        project.edit("a_suite.py", "# save 0", "# save 1")
        wait_until(lambda: starts() == 2)
        released.set()
        assert (watching.next().code, len(model.requests)) == (0, 2)


@pytest.mark.parametrize(("rest", "tokens"), [("[]", None), ("list(first)", 220)])
def test_an_open_stream_holds_up_no_other_request_and_may_be_read_on(project, model, rest, tokens):
    write_two_streams(project, model, rest)
    project.write("pyproject.toml", "[tool.evaltui.providers.custom]\nmax_in_flight = 1")
    runs = [project.run(flag, "calls.jsonl", "--timeout", 20) for flag in ("--record", "--replay")]
    assert [(run.code, run.suite["items"][0].get("tokens")) for run in runs] == [(0, tokens)] * 2


def test_aiohttps_total_time_out_ends_a_replayed_stream(project, model):
    write_suite(project, model, "aiohttp")
    project.edit("a_suite.py", "> 1:", "> 99:")
    project.run("--record", "calls.jsonl")
    header, *calls = map(json.loads, (project.root / "calls.jsonl").read_text().splitlines())
    for reply in (call["reply"] for call in calls):  # as if an event had come every second
        reply["events"] = [[1000 * (index + 1), text] for index, (_, text) in enumerate(reply["events"])]
        reply["duration_ms"] = reply["events"][-1][0]
    project.write("calls.jsonl", "\n".join(map(json.dumps, [header, *calls])))
    project.edit("a_suite.py", "ClientSession()", "ClientSession(timeout=aiohttp.ClientTimeout(total=2.5))")
    assert "TimeoutError" in project.run("--replay", "calls.jsonl").suite["items"][0]["error"]
