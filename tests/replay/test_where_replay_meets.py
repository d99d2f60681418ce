"""A replay gives the verdict of a live run, and a partial run loses nothing of a whole one."""

import json
import re
import threading
import time
from contextlib import suppress
from datetime import datetime

import pytest
import tenacity

from evaltui import Agent, Suite, Threshold, checks, create_metric, metrics, scorer, scorers
from evaltui.core.settings import Settings
from evaltui.suites.planning import prepare
from evaltui.suites.time_bounds import depends_on_time
from tests.replay.shop import Counter, outputs, write_shop, write_suite


@pytest.fixture
def paid(project, server):
    write_shop(project, server)
    return Counter(server)


def record_as_if_each_took(project, milliseconds):
    assert project.run("--record", "calls.jsonl").suite["items"][0]["error"] is None
    header, *calls = map(json.loads, (project.root / "calls.jsonl").read_text().splitlines())
    for call in calls:
        call["reply"]["duration_ms"] = milliseconds
    project.write("calls.jsonl", "\n".join(map(json.dumps, [header, *calls])))


ONE_AT_A_TIME = {
    "a lock that items share": (
        "import threading\nlock = threading.Lock()\ndef target(question):\n    with lock: return ask(question)",
        "metrics=[Threshold(metrics.percentile('latency_ms', 100), max=700)]",
        4,
    ),
    "a semaphore in one item": (
        """
        async def target(question):
            semaphore = asyncio.Semaphore(1)
            async def one(text):
                async with semaphore: return await ask_async(text)
            return ''.join(await asyncio.gather(*map(one, 'abcd')))
        """,
        "scorers=[Threshold(scorers.latency(700), min=1)]",
        1,
    ),
}


@pytest.mark.parametrize("name", ONE_AT_A_TIME)
def test_calls_that_wait_for_each_other_miss_a_time_bound_in_a_replay_too(project, paid, name):
    write_suite(project, *ONE_AT_A_TIME[name])
    record_as_if_each_took(project, 300)
    replayed = project.run("--replay", "calls.jsonl")
    assert (replayed.suite["verdict"], replayed.suite["complete"], paid.new()) == ("scored", True, 4)


def test_a_new_time_bound_is_not_scored_on_estimated_times(project, paid):
    project.run()
    project.edit("agent.py", ".strip()", ".strip().strip()")
    project.run("--resume")
    project.edit("shop_suite.py", "Suite, checks", "Suite, checks, scorers")
    project.edit("shop_suite.py", "gates=[", "gates=[scorers.latency(60_000), ")
    assert "its times were estimated" in project.run("--resume").text
    project.edit("shop_suite.py", "60_000", "70_000")
    assert all(item["reused"] for item in project.run("--resume").suite["items"])
    assert paid.new() == 14


@scorer
def quick_tools(run):
    return all(call.duration_ms < 100 for call in run.trace.spans)


@pytest.mark.parametrize(
    ("arguments", "is_bound"),
    [
        ({"gates": [scorers.latency(5)]}, True),
        ({"gates": [quick_tools]}, True),
        ({"metrics": [Threshold(metrics.mean("first_token_ms"), max=5)]}, True),
        ({"metrics": [Threshold(metrics.pass_at(scorers.latency(5), 1), min=1)]}, True),
        ({"metrics": [Threshold(create_metric("slowest", lambda items: items[0].duration_ms), max=5)]}, True),
        ({"scorers": [scorers.latency(5)], "metrics": [metrics.mean("latency_ms")]}, False),
        ({"gates": [checks.called_tool("f"), scorers.tokens(5), scorers.judge("Kind", model="ollama/any")]}, False),
    ],
)
def test_only_a_bound_on_a_time_slows_a_replay(arguments, is_bound):
    suite = Suite(data=[{"input": "a"}], target=Agent(model="ollama/any", instructions="Hi"), **arguments)
    assert prepare(suite, "any", "any.py", Settings()).has_time_bound == is_bound


OWN_TIME_OUTS = {
    "httpx": "def target(text): return client.post(URL, json=body(text), timeout=LIMIT).raise_for_status().text",
    "requests": """
        import requests
        def target(text):
            reply = requests.post(URL, json=body(text), headers=HEADERS, timeout=LIMIT)
            return reply.raise_for_status() or reply.text
    """,
    "urllib3's total": """
        import urllib3
        def target(text):
            timeout = urllib3.Timeout(total=LIMIT)
            return urllib3.request("POST", URL, json=body(text), headers=HEADERS, timeout=timeout).data.decode()
    """,
    "wait_for": "async def target(text): return await asyncio.wait_for(ask_async(text), LIMIT)",
    "over two calls": """
        async def target(text):
            async with asyncio.timeout(LIMIT):
                return await ask_async('a') + await ask_async('b')
    """,
    "a race with a sleep": """
        async def target(text):
            call = asyncio.create_task(ask_async(text))
            await asyncio.wait([call, asyncio.create_task(asyncio.sleep(LIMIT))], return_when="FIRST_COMPLETED")
            return call.result() if call.done() else "TimeoutError"
    """,
    "on reading the reply": """
        async def target(text):
            async with async_client.stream("POST", URL, json=body(text)) as reply:
                return (await asyncio.wait_for(reply.aread(), LIMIT)).decode()
    """,
    "a future": """
        from concurrent.futures import ThreadPoolExecutor
        def target(text): return ThreadPoolExecutor().submit(ask, text).result(LIMIT)
    """,
    "to_thread": "async def target(text): return await asyncio.wait_for(asyncio.to_thread(ask, text), LIMIT)",
    "a deadline": """
        from time import monotonic as clock
        def target(text):
            deadline = clock() + LIMIT
            answer = ask(text)
            return answer if clock() < deadline else "TimeoutError"
    """,
    "a date in a module that is imported late": """
        def target(text):
            import deadlines
            return deadlines.ask_within(text, LIMIT)
    """,
}


DEADLINES = """
from datetime import datetime
from client import ask
def ask_within(text, seconds):
    began, answer = datetime.now(), ask(text)
    return answer if (datetime.now() - began).total_seconds() < seconds else "TimeoutError"
"""


@pytest.mark.parametrize("name", OWN_TIME_OUTS)
def test_the_agents_own_time_out_ends_a_replayed_call(project, paid, name):
    project.write("deadlines.py", DEADLINES)
    write_suite(project, OWN_TIME_OUTS[name].replace("LIMIT", "50.0"))
    record_as_if_each_took(project, 200 if name == "over two calls" else 500)
    project.edit("shop_suite.py", "50.0", "0.3")
    [item] = project.run("--replay", "calls.jsonl").suite["items"]
    assert re.search("TimeoutError|the client's time-out of 0.3 s", item["error"] or item["output"])


def test_a_librarys_distant_time_out_does_not_slow_a_replay(project, paid):
    code = """
        limited = functools.partial(asyncio.wait_for, timeout=250)
        async def target(text): return await limited(ask_async(text))
    """
    write_suite(project, "        import functools" + code)
    record_as_if_each_took(project, 150_000)
    assert project.run("--replay", "calls.jsonl").suite["items"][0]["duration_ms"] // 10_000 == 15


def test_a_watch_applies_a_deadline_that_an_edit_has_lowered(project, server, paid):
    project.write("deadlines.py", DEADLINES)
    write_suite(project, "import deadlines\ndef target(text): return deadlines.ask_within(text, 50.0)")
    server.answer = lambda request: threading.Event().wait(0.3) or "ok"
    with project.watch() as watching:
        assert watching.next().code == 0
        project.edit("shop_suite.py", "50.0", "40.0")
        assert watching.next().code == 0
        project.edit("shop_suite.py", "40.0", "0.25")
        assert (outputs(watching.next()), paid.new()) == (["TimeoutError"], 1)


@pytest.mark.parametrize(
    ("target", "on_thread", "depends"),
    [
        (lambda: time.time(), False, True),
        (tenacity.retry(stop=tenacity.stop_after_delay(5))(lambda: 1), False, True),
        (lambda pool: pool.map(str, "ab", timeout=1), True, True),
        (lambda pool: "".join(pool.map(str, "ab")), True, False),
        (lambda client: client.get("/", timeout=5), False, False),
        (lambda: time.sleep(1) or f"It is {datetime.now()}", False, False),
    ],
)
def test_only_code_that_can_tell_the_time_slows_a_replay(target, on_thread, depends):
    assert depends_on_time(target, on_thread) == depends


@pytest.mark.parametrize("flags", [("-k", "c11"), ("--sample", 2), ("--repeat", 1)], ids=str)
def test_recording_a_part_of_a_suite_keeps_the_rest(project, paid, flags):
    project.edit("shop_suite.py", "gates=", "repeat=2, gates=")
    project.run("--record", "calls.jsonl")
    project.run("--record", "calls.jsonl", *flags)
    assert project.run("--replay", "calls.jsonl").code == 0


def test_the_outputs_of_a_recorded_run_are_the_last_ones(project, paid):
    project.run()
    recorded = project.run("--record", project.outside / "calls.jsonl")
    assert outputs(project.run("--rescore")) == outputs(recorded)


@pytest.mark.parametrize("flags", [(), ("--no-cache",), ("--no-cache", "--jobs", 1)], ids=str)
def test_variants_that_ask_the_same_get_the_reply_that_the_next_run_will(project, server, paid, flags):
    all_asked = threading.Barrier(1 if "--jobs" in flags else 3)

    def answer(request):
        if request.schema is None:
            return f"ok {request.number}"
        with suppress(threading.BrokenBarrierError):
            all_asked.wait(5)
        return {"message": f"Hello {request.number}", "done": True}

    server.answer = answer
    project.write(
        "shop_suite.py",
        """
        from evaltui import Case, SimulatedUser, Suite, checks, grid
        from client import ask

        suite = Suite(
            data=[Case(goal="Say hello")],
            user=SimulatedUser("openai/gpt-5-mini"),
            fixture=list,
            target=lambda message, tone: ask(f"{message} {tone}"),
            variants=grid(tone=["a", "b", "c"]),
            gates=[checks.includes("ok")],
        )
        """,
    )
    first = project.run(*flags)
    (opening,) = {str(suite["items"][0]["input"]) for suite in first.report["suites"]}
    assert "Hello" in opening
    paid.new()
    assert (project.run("--resume").code, paid.new()) == (0, 0)
