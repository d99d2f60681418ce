"""A small agent on a plain HTTP client, the model that it talks to, and a suite of 12 cases for it."""

import textwrap

from tests.support.stand_in import Reply

CLIENT = """
import os
import httpx

URL = os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:9/v1") + "/chat/completions"
HEADERS = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
client = httpx.Client(headers=HEADERS, timeout=60)
async_client = httpx.AsyncClient(headers=HEADERS, timeout=60)

def body(messages, **fields):
    messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
    return {"model": "gpt-5-mini", "messages": messages, **fields}

def chat(messages, **fields):
    return client.post(URL, json=body(messages, **fields)).raise_for_status().json()["choices"][0]["message"]

def ask(text, **fields):
    return chat(text, **fields)["content"]

async def ask_async(text):
    response = await async_client.post(URL, json=body(text))
    return response.raise_for_status().json()["choices"][0]["message"]["content"]
"""

AGENT = """
from client import chat

def stock():
    return "3 left"

def answer(question):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": question}]
    while calls := (message := chat(messages)).get("tool_calls"):
        messages += [message, {"role": "tool", "tool_call_id": calls[0]["id"], "content": stock()}]
    return message["content"].strip()
"""

SUITE = """
from evaltui import Case, Suite, checks
from agent import answer

cases = [Case(id=f"c{n}", input=f"stock {n}?" if n < 2 else f"hello {n}") for n in range(12)]
suite = Suite(name="shop", data=cases, target=answer, gates=[checks.includes("ok")])
"""


def model(request):
    """Answers differently each time, so that a replay can be told from a live reply."""
    if request.instructions == "Rate it.":
        return {"score": 1, "reason": "fine"}
    if request.prompt.startswith("stock") and not request.tool_results:
        return Reply(tool_calls=[("stock", {})])
    return f"ok {request.number}"


def write_shop(project, server):
    server.answer = model
    project.environment.update(server.environment)
    for name, text in (("client.py", CLIENT), ("agent.py", AGENT), ("shop_suite.py", SUITE)):
        project.write(name, text)


def write_suite(project, code, arguments="", cases=1):
    """Replace the suite with one whose `target` is defined in `code`."""
    head = "import asyncio, os, pathlib, time\nfrom evaltui import *\nfrom client import *\n"
    data = f"[Case(id=f'c{{n}}', input=f'hello {{n}}') for n in range({cases})]"
    arguments = arguments if "gates=" in arguments else f"gates=[checks.includes('ok')], {arguments}"
    tail = f"\nsuite = Suite(name='shop', data={data}, target=target, {arguments})\n"
    project.write("shop_suite.py", head + textwrap.dedent(code) + tail)


class Counter:
    """`new()` is the number of requests that the server has had since it was last asked."""

    def __init__(self, server):
        self._server, self._seen = server, 0

    def new(self):
        before, self._seen = self._seen, len(self._server.requests)
        return self._seen - before


def outputs(run):
    return [item["output"] for item in run.suite["items"]]


def notes(run):
    return [span.get("note") for item in run.suite["items"] for span in item["spans"] if span["kind"] == "model"]
