"""Mocks answer tool calls, and a denied tool never runs."""

import asyncio
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from evaltui import Agent, Case, ScriptedModel, SuiteError, ToolCall, checks, run_evals_sync, scorer, tool

really_ran = []
ANY = [checks.matches(".")]


@pytest.fixture(autouse=True)
def afresh(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    really_ran.clear()


@tool
def find(order, verbose=False):
    really_ran.append(order)
    return "real"


@tool(name="find")
async def find_async(order):
    return find.__wrapped__(order)


@tool(name="find")
def find_in_chunks(order):
    yield find.__wrapped__(order)


def item_of(target, mocks, **options):
    return run_evals_sync(data=[Case("A", mocks=mocks)], target=target, gates=ANY, **options).items[0]


def test_mocks_are_used_in_order_and_by_arguments():
    mocks = [
        {"tool": "find", "args": {"order": "B"}, "result": "for B"},
        {"tool": find, "result": "first"},
        {"tool": "find", "result": "second"},
        {"tool": "find", "args": {"order": "Z"}, "result": "unused"},
    ]
    item = item_of(lambda _: [find("A"), find("B", verbose=True), find("B")], mocks)
    assert (item.output, really_ran) == (["first", "for B", "second"], [])
    assert [span.mock for span in item.spans] == [1, 0, 2]


def test_a_tool_with_no_mock_in_the_case_still_runs():
    other = tool("other")(lambda: "real too")
    item = item_of(lambda _: [find("A"), other()], [{"tool": "other", "result": "mocked"}])
    assert (item.output, really_ran) == (["real", "mocked"], ["A"])


def in_pool(order):
    with ThreadPoolExecutor() as pool:
        return pool.submit(find, order).result()


@pytest.mark.parametrize("target", [find_async, in_pool, lambda order: "".join(find_in_chunks(order))])
def test_each_item_and_trial_has_its_own_mocks(target):
    data = [Case(n, mocks=[{"tool": "find", "result": f"mock {n}"}]) for n in range(12)]
    result = run_evals_sync(data=data, target=target, gates=[checks.equals(lambda run: f"mock {run.input}")], repeat=2)
    assert (result.verdict, really_ran) == ("passed", [])


def test_a_mocked_error_is_raised_and_counts_as_a_tool_error():
    def target(order):
        try:
            return find(order)
        except Exception as error:
            return f"sorry: {error}"

    case = Case("A", mocks=[{"tool": "find", "error": "the database is down"}])
    result = run_evals_sync(data=[case], target=target, gates=[checks.no_tool_errors()])
    assert (result.verdict, result.items[0].output) == ("failed", "sorry: the database is down")


@pytest.mark.parametrize(
    ("mocks", "unmocked", "words"),
    [
        (None, "deny", "it has no mock"),
        ([{"tool": "find", "args": {"order": "B"}, "result": 1}], "allow", 'its next mock is for {"order": "B"}'),
        ([{"tool": "find", "result": 1}], "allow", "its mocks are used up"),
    ],
)
def test_a_denied_tool_never_runs_even_if_the_agent_catches_the_error(mocks, unmocked, words):
    def stubborn(order):
        for attempt in (find, lambda order: asyncio.run(find_async(order)), in_pool):
            with suppress(BaseException):
                attempt(order)
        return "all is well"

    item = item_of(stubborn, mocks, unmocked=unmocked)
    assert words in item.error and really_ran == []


@pytest.mark.parametrize("concurrency", [1, 4])
def test_a_denied_tool_never_runs_on_a_thread_that_items_share(concurrency):
    jobs, together = queue.Queue(), threading.Barrier(concurrency, timeout=20)

    def serve():
        while done := jobs.get():
            with suppress(Exception):
                find("A")
            done.set()

    def target(_):
        together.wait()
        jobs.put(done := threading.Event())
        done.wait(20)
        together.wait()
        return "ok"

    threading.Thread(target=serve, daemon=True).start()
    data = [Case(n) for n in range(4)]
    result = run_evals_sync(data=data, target=target, gates=ANY, unmocked="deny", concurrency=concurrency)
    jobs.put(None)
    assert (result.summary.errors, really_ran) == (4, [])


def refund(order: str):
    really_ran.append(order)


def calls_refund(request):
    return (
        request.messages[-1].tool_calls[0].result if len(request.messages) > 1 else ToolCall("refund", {"order": "A"})
    )


def test_an_agents_tools_need_no_mark():
    agent = Agent(ScriptedModel(calls_refund), "Help.", [refund])
    assert item_of(agent, [{"tool": "refund", "result": "mocked"}], unmocked="deny").output_text == "mocked"
    assert "was not run" in item_of(agent, None, unmocked="deny").error
    assert really_ran == []
    with pytest.raises(SuiteError, match='Did you mean "refund"'):
        item_of(agent, [{"tool": "refnud", "result": 1}])


def test_a_call_that_went_past_the_mocks_is_an_error():
    call = {"id": "1", "function": {"name": "wipe", "arguments": "{}"}}
    said = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "gone"},
        {"role": "assistant", "content": "done"},
    ]
    assert "wipe really ran" in item_of(lambda _: said, None, unmocked="deny").error


def test_a_mock_for_an_unmarked_function_is_refused_before_it_can_run(project):
    body = "def refund(order):\n    open('ran', 'w')\n    return 'ok'\n"
    case = "Case('a', mocks=[{'tool': 'refund', 'result': 1}])"
    project.write(
        "a_suite.py",
        f"from evaltui import Case, Suite, checks\n{body}s = Suite('s', [{case}], refund, [checks.includes('ok')])",
    )
    finished = project.run()
    assert (finished.code, (project.root / "ran").exists()) == (2, False)
    assert "Mark it with @tool" in finished.stdout


def test_a_scorers_own_call_is_neither_mocked_nor_denied():
    @scorer
    def looks(run):
        return find("S") == "real"

    assert run_evals_sync(data=[Case("A")], target=str, gates=[looks], unmocked="deny").verdict == "passed"


@pytest.mark.parametrize(
    ("mock", "words"),
    [
        ({"result": 1}, "must name its tool"),
        ({"tool": "find"}, "either a result or an error"),
        ({"tool": "find", "reslt": 1}, 'Did you mean "result"'),
        ({"tool": "find", "args": [1], "result": 1}, "dict as its args"),
    ],
)
def test_a_malformed_mock_is_refused(mock, words):
    with pytest.raises(SuiteError, match=words):
        Case("A", mocks=[mock])
