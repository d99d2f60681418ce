from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel, Field

from evaltui import Judge
from evaltui.core.errors import ModelError, UsageError
from evaltui.core.settings import ProviderLimits
from evaltui.llm.limiter import CallLimiter, check_limits
from evaltui.results.records import JudgeCalls, ModelCalls, Spending, Usage
from tests.llm.helpers import GOOD, MemoryCache, Verdict, ask, ask_all, judge_at, new_context
from tests.support.project import wait_until
from tests.support.stand_in import StandIn, error

FINE = Verdict(**GOOD)


def test_a_second_run_is_free(server, model):
    cache, spent = MemoryCache(), []
    for _ in range(2):
        limiter = CallLimiter(cache=cache)
        assert ask_all(judge_at(server, model), limiter, range(3)) == [FINE] * 3
        spent.append(limiter.spending())
    assert spent == [
        Spending({"tone": JudgeCalls(3, 0)}, (Usage(model, 270, 30),)),
        Spending({"tone": JudgeCalls(0, 3)}),
    ]
    _, stats = ask(judge_at(server, model), limiter, "0")
    assert (stats.model, stats.reply, stats.attempts[0].cached) == (model, '{"reason": "fine", "score": 1}', True)


def test_every_part_of_the_request_is_in_the_key_except_secrets(server):
    class Described(BaseModel):
        reason: str = Field(description="Be harsh")
        score: float

    limiter = CallLimiter(cache=MemoryCache())
    with StandIn(GOOD) as other:
        changes = [
            {},
            {"judge": judge_at(server, "openai/large")},
            {"judge": judge_at(server, "anthropic/small")},
            {"judge": judge_at(other)},
            {"judge": Judge("openai/small", "Rate it.", f"{server.url}?api-version=2")},
            {"judge": judge_at(server, instructions="Be harsh.")},
            {"judge": judge_at(server, max_tokens=9)},
            {"judge": judge_at(server, temperature=0)},
            {"judge": judge_at(server, extra_body={"seed": 1})},
            {"judge": judge_at(server, headers={"x-portkey-provider": "b"})},
            {"schema": Described},
            {"schema": None},
            {"prompt": "other"},
            {"trial": 1},
        ]
        for live in (1, 0):
            for change in changes:
                assert ask(**{"judge": judge_at(server), "limiter": limiter, **change})[1].live == live, change
    assert ask(judge_at(server, api_key="sk-rotated-0123", retries=1), limiter)[1].live == 0


def test_the_key_does_not_depend_on_a_fallback_or_a_second_ask(server):
    cache, server.reject = MemoryCache(), ["json_schema"]
    server.queue("prose")
    assert [ask(judge_at(server), CallLimiter(cache=cache))[1].live for _ in range(2)] == [3, 0]


def test_failures_are_not_kept_and_hits_are_validated_again(server):
    def high(reply):
        if reply.score < 1:
            raise ValueError("too low")

    limiter = CallLimiter(cache=MemoryCache())
    server.queue("prose", "prose", {"reason": "", "score": 0})
    assert isinstance(ask(judge_at(server), limiter)[0], ModelError) and not limiter.cache
    assert ask(judge_at(server), limiter)[0].score == 0
    value, stats = ask(judge_at(server), limiter, validate=high)
    assert (value, stats.live, stats.cached) == (FINE, 1, 0)


def test_fresh_asks_again_and_saves(server):
    limiter = CallLimiter(cache=MemoryCache())
    server.queue({"reason": "", "score": 0})
    assert [ask(judge_at(server), limiter, fresh=fresh)[0].score for fresh in (False, True, False)] == [0, 1, 1]
    assert len(server.requests) == 2


def test_a_targets_calls_are_not_cached_or_counted_as_judge_calls(server):
    limiter = CallLimiter(cache=MemoryCache())
    assert ask_all(judge_at(server), limiter, "aa", scorer_id=None) == [FINE] * 2
    assert (
        limiter.spending() == Spending(target_usage=(Usage("openai/small", 180, 20),), target_calls=ModelCalls(2, 0))
        and not limiter.cache
    )


@pytest.mark.parametrize(("first", "failures"), [(GOOD, 0), (error(413), 1)])
def test_identical_requests_in_flight_share_a_reply_but_not_a_failure(server, first, failures):
    limiter = CallLimiter(cache=MemoryCache())
    contexts = [new_context(limiter) for _ in range(4)]
    server.queue(first)
    server.hold()
    with ThreadPoolExecutor(4) as pool:
        results = [pool.submit(ask, judge_at(server), context=context) for context in contexts]
        wait_until(lambda: sum(bool(context.waiting) for context in contexts) == 3)
        server.release()
    assert [result.result()[0] for result in results].count(FINE) == 4 - failures
    sent = len(server.requests)
    assert limiter.spending().judge_calls == {"tone": JudgeCalls(sent, 4 - sent)}
    assert sent > 1 if failures else sent == 1


def test_the_limit_in_flight_is_reached_and_never_passed(server):
    server.hold()
    with ThreadPoolExecutor() as pool:
        answers = pool.submit(ask_all, judge_at(server), CallLimiter(max_in_flight=4), range(240), threads=80)
        server.wait_for_requests(4)
        server.release()
    assert answers.result() == [FINE] * 240
    assert (server.peak_in_flight, server.connections) == (4, 4)


def test_queueing_moves_the_deadline_during_the_wait(server):
    limiter = CallLimiter(max_in_flight=1)
    server.hold()
    with ThreadPoolExecutor() as pool:
        pool.submit(ask, judge_at(server), limiter)
        server.wait_for_requests(1)
        context = new_context(limiter)
        deadline = context.deadline
        queued = pool.submit(ask, judge_at(server), context=context)
        wait_until(lambda: context.waiting and context.deadline > deadline)
        server.release()
    value, stats = queued.result()
    assert value == FINE and context.deadline - deadline == pytest.approx(stats.waited, abs=1e-6)


@pytest.mark.parametrize(
    ("limits", "words"),
    [({"opnai": ProviderLimits(60)}, 'Did you mean "openai"'), ({"openai": ProviderLimits(0)}, "more than 0")],
)
def test_a_limit_that_could_never_apply_is_refused(limits, words):
    with pytest.raises(UsageError, match=words):
        check_limits(limits)
