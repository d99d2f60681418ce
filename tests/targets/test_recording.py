import asyncio
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from evaltui import SuiteError, checks, create_scorer, run_evals_sync, step, tool

NUMBERS = [{"input": n} for n in range(8)]


@tool
def double(number):
    return number * 2


@tool
async def double_later(number):
    await asyncio.sleep(0)
    return number * 2


@step
def retrieve(query):
    return [f"page on {query}", double(1)]


only_its_own = create_scorer("own").generate_score(
    lambda ctx: [call.args["number"] for call in ctx.run.tool_calls] == [ctx.run.input] * 2
)


def test_outside_an_eval_a_tool_is_its_function():
    assert (double(2), double.__name__, asyncio.run(double_later(2))) == (4, "double", 4)


def in_new_threads(number):
    threads = [threading.Thread(target=double, args=(number,)) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


POOL = ThreadPoolExecutor(2)


def in_shared_pool(number):
    return list(POOL.map(double, [number, number]))


async def in_tasks(number):
    await asyncio.gather(double_later(number), asyncio.get_running_loop().run_in_executor(None, double, number))


@pytest.mark.parametrize("work", [in_new_threads, in_shared_pool, lambda number: asyncio.run(in_tasks(number))])
def test_concurrent_items_never_mix_their_calls(work):
    together = threading.Barrier(8, timeout=20)

    def target(number):
        together.wait()
        work(number)
        together.wait()
        return "done"

    assert run_evals_sync(data=NUMBERS, target=target, gates=[only_its_own]).verdict == "passed"


def test_an_async_targets_tasks_are_recorded():
    async def target(number):
        await in_tasks(number)
        return "done"

    assert run_evals_sync(data=NUMBERS, target=target, gates=[only_its_own]).verdict == "passed"


@pytest.mark.parametrize("started_by_an_item", [False, True])
@pytest.mark.parametrize("concurrency", [1, 8])
def test_a_shared_worker_thread_is_attributed_or_an_error_but_never_a_pass(concurrency, started_by_an_item):
    jobs, together = queue.Queue(), threading.Barrier(concurrency, timeout=20)

    def serve():
        while job := jobs.get():
            double(1)
            job.set()

    worker = threading.Thread(target=serve, daemon=True)
    if not started_by_an_item:
        worker.start()

    def target(number):
        if number == 0 and started_by_an_item:
            worker.start()
        together.wait()
        jobs.put(done := threading.Event())
        done.wait(20)
        together.wait()
        return "done" if double else ""

    result = run_evals_sync(data=NUMBERS, target=target, gates=[checks.did_not_call("double")], concurrency=concurrency)
    jobs.put(None)
    assert result.verdict == ("failed" if concurrency == 1 else None)
    assert not any(each.score for item in result.items for each in item.results.values())


def test_a_failed_call_is_recorded_with_its_arguments():
    @tool(name="divide")
    def unsafe(top, bottom=1):
        return top / bottom

    def target(number):
        try:
            return unsafe(1, bottom=number)
        except ZeroDivisionError:
            return "sorry"

    result = run_evals_sync(data=NUMBERS[:2], target=target, scorers=[checks.no_tool_errors()])
    call = result.items[0].trajectory[0]
    assert (call["name"], call["tool_args"]) == ("divide", {"top": 1, "bottom": 0})
    assert [next(iter(item.results.values())).score for item in result.items] == [0, 1]


def test_a_target_that_has_tools_and_never_calls_them_fails():
    result = run_evals_sync(
        data=NUMBERS, target=lambda n: double(n) if n > 99 else "no", gates=[checks.called_tool("double")]
    )
    assert (result.verdict, result.complete) == ("failed", True)


def test_another_targets_tools_are_no_evidence():
    result = run_evals_sync(data=NUMBERS, target=str, gates=[checks.did_not_call("double")])
    assert (result.verdict, result.complete) == (None, False)
    assert result.reasons == ["gate did_not_call(double) had no evidence on 8 items"]


@pytest.mark.parametrize("concurrency", [1, 8])
def test_one_item_that_shows_its_calls_vouches_for_the_target(concurrency):
    def target(number):
        return globals()["double"](number) if number == 5 else "no"

    result = run_evals_sync(
        data=NUMBERS, target=target, scorers=[checks.called_tool("double")], concurrency=concurrency
    )
    assert [item.results["called_tool(double)"].score for item in result.items] == [0, 0, 0, 0, 0, 1, 0, 0]


def test_a_scorers_own_use_of_a_tool_is_not_the_targets():
    uses_it = create_scorer("uses").generate_score(lambda ctx: double(1) == 2)
    result = run_evals_sync(data=NUMBERS, target=double, gates=[uses_it, checks.max_tool_calls(1)])
    assert result.verdict == "passed"


def test_a_scorer_on_a_step_sees_that_steps_input_and_output():
    seen = create_scorer("seen").generate_score(lambda ctx: (ctx.run.input, ctx.run.output) == ("q", ["page on q", 2]))
    shape = create_scorer("shape", type="trajectory").generate_score(
        lambda ctx: [each.name for each in ctx.run.output.walk()] == ["retrieve", "double"]
    )
    gates = [seen.on_step("retrieve"), checks.called_tool("double").on_step("retrieve"), shape]
    assert (
        run_evals_sync(data=[{"input": "Q"}], target=lambda text: len(retrieve(text.lower())), gates=gates).verdict
        == "passed"
    )


def test_a_misspelt_step_is_refused_and_a_skipped_one_is_no_pass():
    with pytest.raises(SuiteError, match='Did you mean "retrieve"'):
        run_evals_sync(data=NUMBERS, target=retrieve, gates=[checks.includes("page").on_step("retreive")])
    gate = checks.includes("page").on_step("retrieve")
    result = run_evals_sync(data=NUMBERS, target=lambda n: retrieve(n) if n else "skipped", gates=[gate])
    assert (result.verdict, result.complete) == (None, False)
