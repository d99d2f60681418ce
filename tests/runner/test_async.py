"""Async code runs without changing threads, never deadlocks, and cannot take other items down with it."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import pytest

from evaltui import checks, create_scorer, run_evals, run_evals_sync
from evaltui.context import thread_pool
from tests.support.project import wait_until

NUMBERS = [{"id": str(n), "input": n} for n in range(24)]
always = create_scorer("always").generate_score(lambda ctx: 1)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
async def small_executor():
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))


def test_an_async_item_stays_in_one_task():
    tasks = {}

    async def target(number):
        tasks[number] = asyncio.current_task()
        return "ok"

    async def same_task(ctx):
        return asyncio.current_task() is tasks[ctx.run.input]

    gates = [checks.includes("ok"), create_scorer("same").generate_score(same_task)]
    assert run_evals_sync(data=NUMBERS, target=target, gates=gates).verdict == "passed"


@pytest.mark.skipif(not hasattr(asyncio, "eager_task_factory"), reason="needs Python 3.12")
async def test_a_loop_with_eager_tasks_runs_many_quick_items():
    async def target(number):
        return "ok"

    asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
    result = await run_evals(data=[{"input": n} for n in range(2000)], target=target, gates=[checks.includes("ok")])
    assert result.verdict == "passed"


def test_sync_code_after_an_async_target_runs_off_the_loop():
    async def target(number):
        return "ok"

    def off_the_loop(_):
        return asyncio.run(asyncio.sleep(0, "ok"))

    gates = [checks.includes(off_the_loop), create_scorer("sync").generate_score(lambda ctx: bool(off_the_loop(ctx)))]
    assert run_evals_sync(data=NUMBERS, target=target, gates=gates).verdict == "passed"


def test_only_a_lambda_that_reads_the_case_stays_on_the_loop(monkeypatch):
    async def target(number):
        return "ok"

    def handed_to_threads(expected):
        handed, run = [], thread_pool.run
        with monkeypatch.context() as patch:
            patch.setattr(thread_pool, "run", lambda *arguments: handed.append(1) or run(*arguments))
            data = [{"input": 1, "metadata": {"word": "ok"}}]
            assert run_evals_sync(data=data, target=target, gates=[checks.includes(expected)]).verdict == "passed"
        return len(handed)

    assert handed_to_threads(lambda run: run.metadata["word"]) == 0
    assert handed_to_threads(eval("lambda run: get(run)", {"get": lambda run: "ok"})) == 1
    assert handed_to_threads(lambda run: run.metadata.pop("word")) == 1


@pytest.mark.parametrize("is_async", [False, True])
def test_a_context_variable_does_not_outlast_its_item(is_async):
    seen = ContextVar("seen", default="fresh")

    def target(number):
        before = seen.get()
        seen.set("used")
        return before

    async def async_target(number):
        return target(number)

    result = run_evals_sync(data=NUMBERS, target=async_target if is_async else target, gates=[checks.equals("fresh")])
    assert result.verdict == "passed"


async def test_many_runs_at_once_leave_the_default_executor_to_the_user(small_executor):
    async def target(number):
        return await asyncio.to_thread(str, number)

    runs = [run_evals(data=NUMBERS, target=target, gates=[always], timeout=20) for _ in range(6)]
    assert [result.verdict for result in await asyncio.gather(*runs)] == ["passed"] * 6


async def test_a_step_can_await_another_scorer(small_executor):
    async def threaded(ctx):
        return await asyncio.to_thread(lambda: 1)

    inner = create_scorer("inner").preprocess(lambda ctx: None).generate_score(threaded)

    async def step(ctx):
        return (await inner.run(ctx.run)).score

    result = await run_evals(data=NUMBERS, target=str, gates=[create_scorer("outer").generate_score(step)], timeout=20)
    assert result.verdict == "passed"


def sleep():
    time.sleep(600)


def wait():
    threading.Event().wait()


@pytest.mark.parametrize("block", [sleep, wait])
@pytest.mark.parametrize("on_callers_loop", [False, True])
def test_a_blocking_call_is_one_items_error_and_names_its_line(block, on_callers_loop):
    async def call_it():
        block()

    async def target(number):
        await asyncio.sleep(0.01)
        if number == 3:
            await asyncio.gather(call_it())
        await asyncio.sleep(0.01)
        return "ok"

    arguments = {"data": NUMBERS, "target": target, "gates": [always], "timeout": 1}
    result = asyncio.run(run_evals(**arguments)) if on_callers_loop else run_evals_sync(**arguments)
    [failed] = [item for item in result.items if item.error]
    assert (failed.id, failed.error_detail.line) == ("3", block.__code__.co_firstlineno + 1)
    assert "blocked the event loop at" in failed.error


def test_a_time_out_names_the_await_and_runs_finally_blocks():
    cleaned = []

    async def target(number):
        try:
            await asyncio.Event().wait()
        finally:
            cleaned.append(number)

    result = run_evals_sync(data=NUMBERS[:2], target=target, gates=[always], timeout=0.1)
    assert sorted(cleaned) == [0, 1]
    assert result.items[0].error_detail.line == target.__code__.co_firstlineno + 2


async def test_cancelling_a_run_waits_for_the_targets_finally_blocks():
    started, cleaned = asyncio.Event(), []

    async def target(number):
        try:
            started.set()
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            cleaned.append(number)

    run = asyncio.create_task(run_evals(data=NUMBERS[:1], target=target, gates=[always]))
    await started.wait()
    run.cancel()
    with pytest.raises(asyncio.CancelledError):
        await run
    assert cleaned == [0]


def test_a_run_leaves_no_patch_behind():
    before = threading.Thread.start, ThreadPoolExecutor.submit, time.sleep
    run_evals_sync(data=NUMBERS, target=str, gates=[always])
    assert (threading.Thread.start, ThreadPoolExecutor.submit, time.sleep) == before


def test_a_cancelled_task_may_block_while_it_cleans_up():
    cleaned = []

    async def target(_):
        try:
            await asyncio.Event().wait()
        finally:
            looks = time.monotonic() + 0.3  # long enough for the watchdog to look several times
            while time.monotonic() < looks:
                pass
            cleaned.append(True)

    result = run_evals_sync(data=NUMBERS[:1], target=target, gates=[always], timeout=0.1)
    wait_until(lambda: cleaned)
    assert "no result within" in result.items[0].error
