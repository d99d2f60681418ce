import socket
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from time import time

import pytest
from pydantic import BaseModel

from evaltui import Judge
from evaltui.core.errors import CallsStopped, ModelError, TimedOut
from evaltui.core.settings import Settings
from evaltui.llm import endpoint, retrying_request
from evaltui.llm.limiter import CallLimiter, SharedLimits
from evaltui.llm.rejections import retry_after
from tests.llm.helpers import GOOD, Verdict, ask, ask_all, judge_at, new_context
from tests.support.project import wait_until
from tests.support.stand_in import StandIn, broken_body, drip, error, rate_limit, raw, reset, stall

FINE = Verdict(**GOOD)


@pytest.mark.parametrize(
    "fault",
    [
        *(error(status) for status in (408, 409, 429, 500, 503, 529)),
        error(418, headers={"x-should-retry": "true"}),
        raw(502, "<html>Bad limiter</html>"),
        raw(200, {"error": {"code": 502, "message": "the model fell over"}}),
        raw(200, {"choices": [{"finish_reason": "error", "message": {"content": '{"reason":"","score":0}'}}]}),
        raw(200, {"choices": []}),
        raw(200, "null"),
        raw(200, {"choices": [{"finish_reason": "insufficient_system_resource", "message": {"content": "{"}}]}),
        error(402, "credit is held by requests in flight", headers={"retry-after": "0"}),
        broken_body(),
        reset(),
    ],
)
def test_a_passing_fault_is_retried_and_counted(server, fault):
    server.queue(fault)
    value, stats = ask(judge_at(server))
    assert (value, stats.live, len(server.requests)) == (FINE, 2, 2)
    assert [attempt.error is None for attempt in stats.attempts] == [False, True]


def test_retries_are_bounded_and_spoil_one_item_only(server, model):
    server.answer = lambda request: error(500) if request.prompt == "bad" else GOOD
    limiter = CallLimiter()
    problem, stats = ask(judge_at(server, model), limiter, "bad")
    assert type(problem) is ModelError and "Gave up after 5 attempts" in str(problem) and stats.live == 5
    assert ask(judge_at(server, model, retries=0), limiter, "bad")[1].live == 1
    assert ask(judge_at(server, model), limiter)[0] == FINE and limiter.stopped is None


def test_retry_after_is_waited_for_and_reported_apart(server):
    server.queue(rate_limit(0.05), rate_limit(0.05))
    value, stats = ask(judge_at(server))
    assert (value, stats.live) == (FINE, 3) and stats.waited >= 0.09


def test_a_wait_is_visible_holds_no_slot_and_ends_when_abandoned(server):
    server.queue(rate_limit(100))
    limiter = CallLimiter(max_in_flight=1)
    context = new_context(limiter)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(ask, judge_at(server), context=context)
        wait_until(lambda: context.waiting)
        assert context.waiting == "rate limited, retry 1 of 4 in 100 s"
        assert ask(judge_at(server), limiter)[0] == FINE
        context.abandoned = True
    assert isinstance(waiting.result()[0], TimedOut) and context.waiting is None and len(server.requests) == 2


def test_forms_of_retry_after():
    assert retry_after({"retry-after-ms": "250", "retry-after": "9"}) == 0.25
    assert 3000 < retry_after({"retry-after": formatdate(time() + 3600, usegmt=True)}) <= 3600
    assert [retry_after({"retry-after": value}) for value in ("soon", "-1", "nan", "")] == [None] * 4


def test_googles_retry_delay_is_read_from_the_body(server):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "3600.2s"}]
    server.queue(raw(429, [{"error": {"code": 429, "message": "slow down", "details": details}}]))
    assert "wait of 3600 s" in str(ask(judge_at(server, "gemini/m"))[0])


def test_a_wait_that_cannot_fit_is_not_begun(server):
    server.queue(rate_limit(3600), rate_limit(60))
    assert "3600 s" in str(ask(judge_at(server))[0])
    problem, stats = ask(judge_at(server), timeout=30)
    assert isinstance(problem, TimedOut) and "429" in str(problem) and stats.waited == 0


@pytest.mark.parametrize("fault", [stall(), drip(0.01), drip(0.01, in_headers=True)])
def test_the_deadline_ends_a_server_that_never_finishes(server, fault):
    assert ask(judge_at(server))[0] == FINE
    server.queue(fault)
    problem, _ = ask(judge_at(server), timeout=0.2)
    assert isinstance(problem, TimedOut) and "0.2 s" in str(problem)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (error(401, "bad key"), "No key was sent"),
        (error(403, "no access"), "no access"),
        (error(404, "no such model"), "Check the model's name"),
        (error(429, "quota", type="insufficient_quota"), "out of credit"),
        (error(429, "cap", details={"error_code": "enforced_spend_limit_reached"}), "spending limit"),
        (raw(200, {"error": {"code": 402, "message": "pay"}}), "out of credit"),
        (error(400, "You have reached your specified API usage limits."), "spending limit"),
        (error(429, details=[{"violations": [{"quotaId": "GenerateRequestsPerDayPerProject"}]}]), "for the day"),
        (raw(400, [{"error": {"code": 400, "message": "API key not valid."}}]), "answered 400: API key not valid"),
    ],
)
def test_what_waiting_cannot_mend_stops_that_endpoint_with_one_message(server, fault, words):
    server.queue(fault)
    limiter = CallLimiter(max_in_flight=1)
    problems = ask_all(judge_at(server), limiter, range(10))
    assert {(type(problem), str(problem)) for problem in problems} == {(CallsStopped, limiter.stopped)}
    assert words in limiter.stopped and len(server.requests) == 1
    assert ask(judge_at(server, "openai/other"), limiter)[0] == FINE


@pytest.mark.parametrize(
    "fault",
    [
        error(400, "filtered", code="content_filter"),
        error(400, "too many tokens", code="context_length_exceeded"),
        error(403, "Your input was flagged by moderation"),
        error(500, headers={"x-should-retry": "false"}),
    ],
)
def test_a_refusal_of_one_prompt_stops_nothing(server, fault):
    server.queue(fault)
    limiter = CallLimiter()
    problem, stats = ask(judge_at(server), limiter)
    assert (type(problem), stats.live, limiter.stopped) == (ModelError, 1, None)


def test_a_server_that_is_down_stops_calls_and_none_counts_as_sent():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        judge, limiter = Judge("ollama/m", "x", f"http://127.0.0.1:{unheard.getsockname()[1]}"), CallLimiter()
        problem, stats = ask(judge, limiter)
    assert isinstance(problem, CallsStopped) and "server is running" in limiter.stopped
    assert (stats.live, len(stats.attempts)) == (0, 3)


def test_outside_a_run_a_stop_is_not_remembered(server):
    server.queue(error(401))
    with pytest.raises(CallsStopped):
        judge_at(server).ask("text", Verdict)
    assert judge_at(server).ask("text", Verdict) == FINE


@pytest.mark.parametrize("cap", [None, "max_calls", "max_judge_calls"])
def test_a_server_without_schemas_refuses_once_if_it_is_remote_or_calls_are_capped(model, monkeypatch, cap):
    monkeypatch.setattr(endpoint, "_LOCAL_HOSTS", ("127.0.0.1",) if cap else ())
    limiter = CallLimiter(shared=SharedLimits(Settings(**{cap: 21} if cap else {})))
    monkeypatch.setattr(retrying_request, "FIRST_SCHEMA_GRACE", 30)
    with StandIn(GOOD, reject=["json_schema"]) as server:
        assert ask_all(judge_at(server, model), limiter, range(20), threads=20) == [FINE] * 20
    assert [request.schema is not None for request in server.requests] == [True] + [False] * 20
    assert '"required":["reason","score"]' in server.requests[-1].system


def test_a_local_server_without_schemas_refuses_only_the_first_requests(model):
    with StandIn(GOOD, reject=["json_schema"]) as server:
        assert ask_all(judge_at(server, model), CallLimiter(), range(20), threads=4) == [FINE] * 20
    refused = sum(request.schema is not None for request in server.requests)
    assert 1 <= refused <= 4 and len(server.requests) == 20 + refused


@pytest.mark.parametrize(("local_hosts", "grace"), [((), 0.01), (("127.0.0.1",), 60)], ids=["remote", "local"])
def test_a_slow_first_reply_does_not_hold_the_others(server, monkeypatch, local_hosts, grace):
    monkeypatch.setattr(endpoint, "_LOCAL_HOSTS", local_hosts)
    monkeypatch.setattr(retrying_request, "FIRST_SCHEMA_GRACE", grace)
    server.hold()
    with ThreadPoolExecutor() as pool:
        answers = pool.submit(ask_all, judge_at(server), CallLimiter(), range(4))
        server.wait_for_requests(4)
        server.release()
    assert answers.result() == [FINE] * 4


def test_a_bare_400_blames_the_schema_only_if_dropping_it_helps(server):
    limiter = CallLimiter()
    server.queue(error(400, "no"), error(400, "no"), error(400, "no"))
    assert isinstance(ask(judge_at(server), limiter)[0], ModelError)
    assert ask_all(judge_at(server), limiter, range(2), threads=1) == [FINE] * 2
    assert [request.schema is not None for request in server.requests] == [True, False, True, False, False]


def test_one_refused_schema_does_not_cost_the_others_their_enforcement(server):
    class Odd(BaseModel):
        score: float

    limiter = CallLimiter()
    server.queue(GOOD, error(400, "Invalid schema for response_format 'Odd'"))
    for schema in (Verdict, Odd, Odd, Verdict):
        assert ask(judge_at(server), limiter, schema=schema)[0].score == 1
    assert [request.schema is not None for request in server.requests] == [True, True, False, False, True]
