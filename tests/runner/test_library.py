import asyncio
import sys
import threading

import httpx
import pytest
from pydantic import BaseModel

from evaltui import Case, Judge, Prompt, Suite, Threshold, checks, create_scorer, run_evals, run_evals_sync
from tests.support import stand_in
from tests.support.stand_in import StandIn

ABC = [{"id": name, "input": name} for name in "abc"]
always = create_scorer("always").generate_score(lambda ctx: 1)


class Grade(BaseModel):
    score: float


def judged(server, scorer_id="judged", **options):
    prompt = Prompt(output_schema=Grade, create_prompt=lambda ctx: f"{scorer_id} {ctx.run.output_text}")
    scorer = create_scorer(scorer_id, judge=Judge("openai/m", "Grade.", base_url=server.url, **options))
    return scorer.analyze(prompt).generate_score(lambda ctx: ctx.results.analyze_step_result.score)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("misbehave", [lambda: 1 / 0, lambda: sys.exit(0), lambda: None])
def test_one_items_error_loses_no_other(misbehave):
    result = run_evals_sync(data=ABC, target=lambda text: misbehave() if text == "b" else text, gates=[always])
    assert [item.error is None for item in result.items] == [True, False, True]
    assert (result.verdict, result.complete, result.summary.scored_items) == (None, False, {"always": 2})
    with pytest.raises(AssertionError, match="1 item had an error"):
        result.assert_passed()


def test_max_errors_tolerates_that_many():
    result = run_evals_sync(data=ABC, target=lambda text: text if text != "b" else 1 / 0, gates=[always], max_errors=1)
    assert (result.verdict, result.complete) == ("passed", True)


def test_a_judge_that_fails_on_one_of_two_is_no_pass():
    with StandIn(lambda request: stand_in.error(500) if "b" in request.prompt else {"score": 1}) as server:
        result = run_evals_sync(data=ABC[:2], target=str, scorers=[Threshold(judged(server, retries=0), min=0.9)])
    assert (result.verdict, result.summary.errors, result.summary.scored_items) == (None, 1, {"judged": 1})


def test_a_gate_whose_judge_fails_is_an_error_not_a_zero():
    with StandIn("only prose") as server:
        result = run_evals_sync(data=ABC[:1], target=str, gates=[judged(server)])
    outcome = result.items[0].results["judged"]
    assert (result.verdict, outcome.score, outcome.steps[0].reply) == (None, None, "only prose")
    assert result.judge_calls["judged"].live == len(server.requests) == 2


def test_a_bad_key_stops_the_run_after_one_message():
    with StandIn(stand_in.error(401, "bad key")) as server:
        data = [{"input": str(n)} for n in range(50)]
        result = run_evals_sync(data=data, target=str, gates=[judged(server)], concurrency=1)
    assert len(server.requests) == 1
    assert not result.complete
    assert "cut short after 1 of 50" in result.reasons[0]


def test_requests_in_flight_stay_within_the_concurrency():
    with StandIn({"score": 1}) as server:
        scorers = [judged(server, name) for name in "xyz"]
        result = run_evals_sync(data=[{"input": str(n)} for n in range(80)], target=str, gates=scorers, concurrency=4)
    assert (result.verdict, len(server.requests)) == ("passed", 240)
    assert server.peak_in_flight <= 4


def test_a_second_run_is_served_by_the_cache():
    with StandIn({"score": 1}) as server:
        first, second, third = (
            run_evals_sync(data=ABC, target=str, gates=[judged(server)], cache=cache) for cache in (True, True, False)
        )
    calls = [(each.judge_calls["judged"].live, each.judge_calls["judged"].cached) for each in (first, second, third)]
    assert calls == [(3, 0), (0, 3), (3, 0)]
    assert (first.judge_usage[0].input_tokens, second.judge_usage) == (270, ())


def test_trials_are_independent_with_the_cache_on():
    with StandIn(lambda request: {"score": (request.number + 1) % 2}) as server:
        runs = [run_evals_sync(data=ABC[:1], target=str, scorers=[judged(server)], repeat=4) for _ in range(2)]
    assert len(server.requests) == 4
    for result in runs:
        assert result.scores == {"judged": 0.5}
        assert [item.trial for item in result.items] == [0, 1, 2, 3]
        assert result.estimates["judged"].unstable_items == ("a",)


def test_blocking_targets_overlap():
    together = threading.Barrier(3, timeout=20)
    result = run_evals_sync(data=ABC, target=lambda text: together.wait() + 1, gates=[always], concurrency=3)
    assert result.verdict == "passed"


def test_one_slow_item_among_quick_ones_stalls_no_other():
    last_was_called = threading.Event()

    def target(number):
        if number == 499:
            last_was_called.set()
        return number != 250 or last_was_called.wait(20)

    result = run_evals_sync(data=[{"input": n} for n in range(500)], target=target, gates=[checks.equals("true")])
    assert result.verdict == "passed"


def hang_sync(_):
    threading.Event().wait(60)


def hang_busy(_):
    while True:
        pass


async def hang_async(_):
    await asyncio.Event().wait()


@pytest.mark.parametrize("hang", [hang_sync, hang_busy, hang_async])
def test_a_hung_target_or_step_times_out_and_the_rest_goes_on(hang):
    stuck = create_scorer("stuck").generate_score(lambda ctx: hang(ctx) if ctx.run.input == "b" else 1)
    result = run_evals_sync(
        data=ABC,
        target=lambda text: hang(text) if text == "a" else text,
        gates=[stuck, always],
        timeout=0.5,
        concurrency=1,
    )
    a, b, c = result.items
    assert a.error_detail.kind == b.results["stuck"].error_detail.kind == "timeout"
    assert (b.results["stuck"].score, b.results["always"].score, c.has_error) == (None, 1, False)
    assert result.verdict is None


def test_a_module_level_async_client_survives_reruns():
    with StandIn("pong") as server:
        client = httpx.AsyncClient()

        async def target(text):
            return (await client.post(f"{server.url}/chat/completions", json={})).text

        for _ in range(3):
            run_evals_sync(data=ABC, target=target, gates=[checks.includes("pong")]).assert_passed()


async def test_async_code_runs_on_the_callers_loop():
    loop, seen = asyncio.get_running_loop(), []

    async def target(text):
        return str(asyncio.get_running_loop() is loop)

    async def note(case, output, results):
        seen.append((case.id, output, results["equals(True)"].score))

    result = await run_evals(data=ABC, target=target, gates=[checks.equals("True")], on_item_complete=note)
    assert result.verdict == "passed"
    assert sorted(seen) == [(name, "True", 1) for name in "abc"]


async def test_the_sync_form_works_inside_a_running_loop():
    async def target(text):
        return text

    assert run_evals_sync(Suite(data=ABC, target=target, gates=[always])).verdict == "passed"


def test_a_failing_callback_is_that_items_error():
    result = run_evals_sync(
        data=ABC, target=str, gates=[always], on_item_complete=lambda case, *_: 1 / (case.id != "b")
    )
    assert [item.error for item in result.items] == [None, "ZeroDivisionError: division by zero", None]


def test_scored_warns_and_fails_only_when_strict():
    half = create_scorer("half").generate_score(lambda ctx: 0.5)
    result = run_evals_sync(data=ABC, target=str, scorers=[Threshold(half, min=0.7)])
    with pytest.warns(UserWarning, match="half 0.50 is under 0.70"):
        result.assert_passed()
    with pytest.raises(AssertionError, match=r"half 0\.50 is under 0\.70"):
        result.assert_passed(strict=True)


def test_nobody_sees_anothers_changes_to_a_value():
    def target(messages):
        messages.append({"role": "assistant", "content": "added"})
        return {"tags": ["a"]}

    spoil = create_scorer("spoil").generate_score(lambda ctx: ctx.run.output["tags"].pop() == "a")
    intact = create_scorer("intact").generate_score(
        lambda ctx: ctx.run.output == {"tags": ["a"]} and len(ctx.run.input) == 1
    )
    case = Case([{"role": "user", "content": "hi"}])
    assert run_evals_sync(data=[case], target=target, gates=[spoil, intact], repeat=2).verdict == "passed"


def test_awkward_values_are_recorded():
    loop = []
    loop.append(loop)
    outputs = {"a": "\ud800", "b": {1: float("nan"), "set": {2}, "big": 10**30}, "c": {"loop": loop}}
    result = run_evals_sync(data=ABC, target=lambda name: outputs[name], gates=[always])
    assert [item.output for item in result.items] == [
        "?",
        {"1": "nan", "set": [2], "big": 10**30},
        {"loop": ["…"]},
    ]


def test_keys_are_masked_in_results(monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", "acme-0123456789")
    result = run_evals_sync(data=ABC[:1], target=lambda text: "it is acme-0123456789", gates=[always])
    assert result.items[0].output == "it is [redacted]"


def test_the_start_of_a_key_is_masked_too(monkeypatch):
    key = "Acme-0123456789-ABCDEFGHIJ-klmnopqrst"
    monkeypatch.setenv("ACME_API_KEY", key)
    quoting = always.generate_reason(lambda ctx: f"{ctx.run.output[:25]}... {ctx.run.output.lower()}!")
    result = run_evals_sync(data=ABC[:1], target=lambda text: key, gates=[quoting])
    assert result.items[0].results["always"].reason == "[redacted]... [redacted]!"


def test_a_judges_wait_is_reported_apart_from_the_targets_time():
    with StandIn({"score": 1}) as server:
        server.queue(stand_in.rate_limit(0.05))
        [item] = run_evals_sync(data=ABC[:1], target=str, gates=[judged(server)], concurrency=1).items
    step = item.results["judged"].steps[0]
    assert (item.waited_ms, step.judge_calls.live) == (0, 2)
    assert step.waited_ms > 0
