"""A fixture is set up for each item, reaches its target and scorers, and is always torn down."""

import asyncio
import signal
import sqlite3
import threading
import time
from contextlib import asynccontextmanager, closing, contextmanager
from contextvars import ContextVar

import pytest

from evaltui import Case, SuiteError, checks, run_evals_sync, scorer, tool
from tests.support.project import wait_until

CASES = [Case(name, id=name) for name in "abc"]
events = []
tenant = ContextVar("tenant")


@pytest.fixture(autouse=True)
def afresh(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    events.clear()


def plain(case):
    token = tenant.set(case.id)
    yield [case.id]
    tenant.reset(token)
    events.append(f"down {case.id}")


async def with_task_group(case):
    tenant.set(case.id)
    async with asyncio.TaskGroup():
        task = asyncio.current_task()
        yield [case.id]
        assert asyncio.current_task() is task
    events.append(f"down {case.id}")


FIXTURES = [
    plain,
    contextmanager(plain),
    with_task_group,
    asynccontextmanager(with_task_group),
    lambda case: plain(case),
]


def answer(text, fixture):
    fixture.append(tenant.get())
    return "ok"


async def answer_async(text, fixture):
    return answer(text, fixture)


@scorer
def changed(run):
    events.append(f"scored {run.id}")
    return run.fixture == [run.id, run.id]


@pytest.mark.parametrize("target", [answer, answer_async])
@pytest.mark.parametrize("fixture", FIXTURES)
def test_the_value_reaches_the_target_and_the_scorers_before_tear_down(fixture, target):
    assert run_evals_sync(data=CASES, fixture=fixture, target=target, gates=[changed]).verdict == "passed"
    assert all(events.index(f"scored {name}") < events.index(f"down {name}") for name in "abc")


async def hang_async(_):
    await asyncio.Event().wait()


@pytest.mark.parametrize("target", [lambda _: 1 / 0, lambda _: threading.Event().wait(), hang_async])
@pytest.mark.parametrize("fixture", [plain, with_task_group])
def test_tear_down_follows_an_error_or_a_time_out(fixture, target):
    result = run_evals_sync(data=CASES, fixture=fixture, target=target, gates=[changed], timeout=0.3)
    assert (sorted(events), result.summary.errors) == (["down a", "down b", "down c"], 3)
    assert {item.error_detail.step for item in result.items} == {"target"}


def test_a_connection_stays_on_its_thread_after_a_time_out():
    def database():
        with closing(sqlite3.connect(":memory:")) as connection:
            yield connection
        events.append("closed")

    run_evals_sync(
        data=CASES, fixture=database, target=lambda _: threading.Event().wait(), gates=[changed], timeout=0.2
    )
    assert events == ["closed"] * 3


@pytest.mark.parametrize("phase", ["set-up", "tear-down"])
def test_a_failing_fixture_is_the_items_error(phase):
    def fixture(case):
        assert (case.id, phase) != ("b", "set-up")
        yield from plain(case)
        assert case.id != "b"

    result = run_evals_sync(data=CASES, fixture=fixture, target=answer, gates=[changed])
    assert (result.verdict, [item.id for item in result.items if item.error]) == (None, ["b"])
    detail = result.items[1].error_detail
    assert (detail.kind, detail.step) == ("fixture", f"fixture {phase}")


def test_its_time_is_not_latency():
    started = {}

    def slow(case):
        time.sleep(0.05)
        started["at"] = time.monotonic()
        yield

    @scorer
    def only_the_target(run):
        return run.latency_ms <= (time.monotonic() - started["at"]) * 1000

    assert run_evals_sync(data=CASES[:1], fixture=slow, target=str, gates=[only_the_target]).verdict == "passed"


@tool
def double(number):
    return number * 2


@pytest.mark.parametrize(("caller", "scores"), [("c", [1, 1, 1]), ("nobody", [None] * 3)])
def test_a_scorer_that_waits_for_tool_evidence_still_sees_the_fixture(caller, scores):
    def world():
        yield (state := {"open": True})
        state["open"] = False

    @scorer
    def both(run):
        return run.tool_calls is not None and run.fixture["open"]

    def target(text):
        return globals()["double"](1) if text == caller else "no"

    result = run_evals_sync(data=CASES, fixture=world, target=target, gates=[both], concurrency=1)
    assert [item.results["both"].score for item in result.items] == scores


@pytest.mark.parametrize(
    ("arguments", "words"),
    [({"target": answer}, "Add fixture="), ({"target": str, "fixture": lambda db: db}, "It may take `case`")],
)
def test_a_mistake_is_refused(arguments, words):
    with pytest.raises(SuiteError, match=words):
        run_evals_sync(data=CASES, gates=[checks.includes("a")], **arguments)


SUITE = """
import os, sqlite3, time
from evaltui import *
def world(case):
    connection = sqlite3.connect(":memory:")
    os.mkdir(f"../up-{case.id}")
    yield connection
    connection.close()
    os.rmdir(f"../up-{case.id}")
def answer(text):
    return time.sleep(600)
suite = Suite("s", [Case(n, id=n) for n in "abc"], answer, [checks.includes("ok")], fixture=world)
"""


def test_tear_down_follows_ctrl_c(project):
    project.write("a_suite.py", SUITE)
    with project.start("--headless") as process:
        wait_until(lambda: len(list(project.outside.glob("up-*"))) == 3)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    assert (process.returncode, list(project.outside.glob("up-*"))) == (130, [])


def test_tear_down_comes_before_a_newer_saves_run_and_no_output_is_reused(project):
    project.write("a_suite.py", SUITE)
    with project.watch() as watching:
        wait_until(lambda: len(list(project.outside.glob("up-*"))) == 3)
        project.edit("a_suite.py", "time.sleep(600)", '"ok"')
        assert watching.next().code == 0
        project.edit("a_suite.py", "import os", "# a comment\nimport os")
        assert [item["reused"] for item in watching.next().suite["items"]] == [False] * 3
    assert "--resume" in project.run("--rescore").stdout
