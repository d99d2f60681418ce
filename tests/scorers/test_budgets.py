import pytest
from msgspec.structs import replace

from evaltui import Run, scorers
from evaltui.analysis.pricing import priced
from evaltui.core.errors import SuiteError
from evaltui.results.records import Usage
from evaltui.traces.messages import Message
from evaltui.traces.trace import Trace, new_span

MINI = priced(Usage("openai/gpt-4o-mini", 1000, 100))  # $0.00021


def call(usage=MINI, **fields):
    span = new_span("1", None, "model", "m", {"messages": []})
    return replace(span, **{"usage": usage, "output": Message("assistant", "hi"), **fields})


def run_of(*spans, **fields):
    return Run(input="q", output="a", trace=Trace(spans, **fields))


def test_a_run_adds_up_its_calls_whether_live_or_replayed():
    run = run_of(call(), call(replayed=True), call(None, output=None, error="429"))
    assert (run.model_calls, run.tokens, run.cost, run.first_token_ms) == (3, 2200, 0.00042, None)


def test_the_first_token_is_that_of_the_answer():
    run = run_of(call(start_ms=0, first_token_ms=5), call(start_ms=900, first_token_ms=40))
    assert run.first_token_ms == 940
    assert run_of(*run.spans, first_token_ms=7).first_token_ms == 7


def test_tokens_in_the_return_value_count_only_if_the_call_was_not_seen():
    reply = {
        "object": "chat.completion",
        "model": "gpt-4o-mini",
        "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "a"}}],
        "usage": {"prompt_tokens": 1000, "completion_tokens": 100},
    }
    for trace in (Trace(), Trace((call(),))):
        run = Run(input="q", output=reply, trace=trace)
        assert (run.tokens, run.cost) == (1100, 0.00021)


@pytest.mark.parametrize(
    ("scorer", "score", "reason"),
    [
        (scorers.cost(0.00021), 1, "Cost $0.00021; the limit is $0.00021."),
        (scorers.cost(0.0002), 0, "Cost $0.00021; the limit is $0.0002."),
        (scorers.tokens(1100), 1, "Took 1,100 tokens; the limit is 1,100."),
        (scorers.tokens(1000), 0, "Took 1,100 tokens; the limit is 1,000."),
    ],
)
def test_limits_are_inclusive(scorer, score, reason):
    result = scorer.run_sync(run_of(call()))
    assert (result.score, result.reason) == (score, reason)


@pytest.mark.parametrize(
    ("run", "why"),
    [
        (run_of(), "no model call"),
        (run_of(call(), call(None)), "did not say how many tokens"),
        (run_of(call(), call(None, output=None, error="cut off", first_token_ms=3)), "did not say how many tokens"),
        (run_of(call(), unseen_calls="it started a child process"), "child process"),
    ],
)
@pytest.mark.parametrize("scorer", [scorers.cost(1), scorers.tokens(10_000)])
def test_what_was_not_seen_is_no_pass(scorer, run, why):
    skip = scorer.run_sync(run).not_scorable
    assert skip.lacks_evidence and why in skip.reason
    assert run.tokens is None and run.cost is None


def test_an_unknown_price_is_no_pass_and_no_excuse():
    run = run_of(call(), call(priced(Usage("mine", 5, 5))))
    assert (run.tokens, run.cost) == (1110, None)
    assert 'price of "mine" is unknown' in scorers.cost(1).run_sync(run).not_scorable.reason
    result = scorers.cost(0.0001).run_sync(run)
    assert result.score == 0 and "at least $0.00021" in result.reason


@pytest.mark.parametrize("limit", [-1, None, "cheap", float("nan"), True])
def test_a_bad_limit_is_refused(limit):
    for make in (scorers.cost, scorers.tokens):
        with pytest.raises(SuiteError, match="limit"):
            make(limit)
