import pytest

from evaltui import Judge, ScriptedModel
from evaltui.core.errors import CallsStopped, ModelError, SuiteError
from evaltui.llm.limiter import CallLimiter
from tests.llm.helpers import GOOD, MemoryCache, ask, judge_at
from tests.support.stand_in import KEY, StandIn, echo_key, error, raw


def endpoint_of(judge):
    return judge._client.endpoint()


@pytest.mark.parametrize(
    ("name", "variable", "url"),
    [
        ("openai/m", "OPENAI_API_KEY", "https://api.openai.com/v1/chat/completions"),
        ("anthropic/m", "ANTHROPIC_API_KEY", "https://api.anthropic.com/v1/messages"),
        ("gemini/m", "GEMINI_API_KEY", "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions"),
        ("groq/openai/m", "GROQ_API_KEY", "https://api.groq.com/openai/v1/chat/completions"),
        ("deepseek/m", "DEEPSEEK_API_KEY", "https://api.deepseek.com/chat/completions"),
        ("mistral/m", "MISTRAL_API_KEY", "https://api.mistral.ai/v1/chat/completions"),
        ("xai/m", "XAI_API_KEY", "https://api.x.ai/v1/chat/completions"),
        ("together/a/m", "TOGETHER_API_KEY", "https://api.together.ai/v1/chat/completions"),
        ("openrouter/a/m", "OPENROUTER_API_KEY", "https://openrouter.ai/api/v1/chat/completions"),
    ],
)
def test_each_provider_has_its_own_address_and_key(monkeypatch, name, variable, url):
    judge = Judge(name, "x")
    with pytest.raises(SuiteError, match=rf"test_providers.py:\d+: .*Set {variable}"):
        judge.check()
    monkeypatch.setenv(variable, f"{KEY}\n")
    endpoint = endpoint_of(judge)
    assert (endpoint.url, endpoint.name) == (url, name.partition("/")[2])
    assert dict(endpoint.headers)["authorization"] == f"Bearer {KEY}"


def test_ollama_needs_no_key():
    assert endpoint_of(Judge("ollama/qwen3:8b")).url == "http://localhost:11434/v1/chat/completions"


def test_azure_has_two_routes_and_two_kinds_of_key(server, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"{server.origin}/")
    monkeypatch.setenv("AZURE_OPENAI_AD_TOKEN", "token-0123456789")
    ask(Judge("azure/mine", "x"))
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    ask(Judge("azure/mine", "x", f"{server.origin}/openai/deployments/mine?api-version=2024-10-21"))
    new, old = server.requests
    assert (new.path, new.headers["authorization"]) == ("/openai/v1/chat/completions", "Bearer token-0123456789")
    assert (old.path, old.headers["api-key"]) == (
        "/openai/deployments/mine/chat/completions?api-version=2024-10-21",
        KEY,
    )
    assert new.system == "x"  # the provider shows the schema to the model itself


def test_the_environments_key_goes_only_to_the_configured_server(server, model, monkeypatch):
    for name, value in {**server.environment, "OPENAI_ORG_ID": "org-1"}.items():
        monkeypatch.setenv(name, value)
    with StandIn(GOOD) as other:
        for judge in (Judge(model, "x"), judge_at(server, model), judge_at(other, model)):
            ask(judge)
    assert [request.key for request in server.requests] == [KEY, KEY]
    assert other.requests[0].key is None and "openai-organization" not in other.requests[0].headers
    header, value = ("openai-organization", "org-1") if "openai" in model else ("anthropic-version", "2026-10-21")
    assert server.requests[0].headers[header] == value


def test_a_redirect_is_not_followed(server):
    with StandIn(GOOD) as other:
        server.answer = raw(307, "", {"location": f"{other.url}/chat/completions"})
        problem, _ = ask(judge_at(server, api_key=KEY))
    assert isinstance(problem, CallsStopped) and other.url in str(problem) and not other.requests


@pytest.mark.parametrize("name", ["meta-llama/Llama-3", "deepseek/deepseek-chat"])
def test_any_name_works_with_a_base_url(server, name):
    ask(judge_at(server, name))
    ask(judge_at(server, name).with_model("qwen/other"))
    assert [request.model for request in server.requests] == [name, "qwen/other"]


def test_gemini_also_takes_googles_variable(monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", KEY)
    assert endpoint_of(Judge("gemini/m")).key == KEY


def test_a_key_function_is_called_for_each_request_and_for_no_cached_one(server, model):
    tokens = (f"Token-0123456789-{number}" for number in range(9))

    async def token():
        return next(tokens)

    judge, limiter = judge_at(server, model, api_key=token), CallLimiter(cache=MemoryCache())
    judge.check()
    server.queue(echo_key())
    value, stats = ask(judge, limiter)
    assert value.score == 1 and "Token-" not in str(stats.attempts)
    assert ask(judge, limiter)[1].cached == 1 and ask(judge, limiter, "more")[1].live == 1
    assert [request.key[-1] for request in server.requests] == ["0", "1", "2"]
    server.answer = echo_key()
    assert "Check the api_key function" in str(ask(judge, limiter, "last")[0]) and len(server.requests) == 5


@pytest.mark.parametrize("function", [lambda: None, lambda: " ", lambda: "a\r\nb", lambda: 1 / 0])
def test_a_key_function_that_fails_is_named_and_nothing_is_sent(server, function):
    problem, stats = ask(judge_at(server, api_key=function))
    assert isinstance(problem, ModelError) and "api_key function" in str(problem)
    assert (stats.live, server.requests) == (0, [])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"model": "opnai/m"}, 'Did you mean "openai"'),
        ({"model": "gpt-5-mini"}, "provider/name"),
        ({"model": "openai/"}, "has no name"),
        ({"model": None}, "no model"),
        ({"model": "azure/m"}, "AZURE_OPENAI_ENDPOINT"),
        ({"base_url": "localhost:8000"}, "not a web address"),
        ({"base_url": "http://localhost:port"}, "not a web address"),
        ({"base_url": KEY}, "not a web address"),
        ({"base_url": f"http://me:{KEY}@localhost"}, "user name or password"),
        ({"api_key": f"{KEY}\u200b"}, "non-ASCII"),
        ({"api_key": f"{KEY}\nmore"}, "line break"),
        ({"api_key": KEY, "headers": {"x": "a\r\nb"}}, "HTTP does not allow"),
        ({"model": "anthropic/m", "api_key": KEY, "temperature": 0}, "takes no temperature"),
    ],
)
def test_check_names_the_mistake_and_not_the_key(options, words):
    judge = Judge(**{"model": "openai/m", **options})
    with pytest.raises(SuiteError, match=words) as caught:
        judge.check()
    assert caught.value.where == judge.where and KEY not in str(caught.value)


def test_what_was_given_for_one_provider_or_server_is_not_inherited_by_another(server, monkeypatch):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    private = {"api_key": "sk-private-0123", "headers": {"X-Team": "a"}}
    with StandIn(GOOD) as own:
        judge = judge_at(own, max_tokens=50, **private)
        ask(judge.overridden_by(Judge("openai/large", "Other.")))
        ask(judge.with_model("openai/large"))
        ask(judge.overridden_by(Judge("anthropic/large")))
        ask(judge.with_model("anthropic/large"))
        ask(judge.overridden_by(Judge(base_url=server.url)))
    kept = [(r.model, r.instructions, r.key, r.headers["x-team"]) for r in own.requests]
    assert kept == [("large", words, "sk-private-0123", "a") for words in ("Other.", "Rate it.")]
    assert [(r.key, "x-team" in r.headers) for r in server.requests] == [(KEY, False)] * 3
    assert server.requests[0].body["max_tokens"] == 50


def test_a_scripted_judge_can_be_moved_to_a_provider():
    judge = Judge(ScriptedModel(lambda request: "x"), "Rate it.")
    moved = judge.with_model("openai/m")
    assert (moved.label, moved.scripted, moved.instructions, moved.where) == (
        "openai/m",
        False,
        "Rate it.",
        judge.where,
    )


@pytest.mark.parametrize("key", [KEY, "hunter-2", "plainword", "sk-1"])
def test_an_echoed_key_is_masked(server, key):
    server.answer = echo_key()
    judge, limiter = judge_at(server, api_key=key), CallLimiter()
    problem, stats = ask(judge, limiter)
    assert "[redacted]" in str(problem)
    assert key not in f"{problem} {limiter.stopped} {stats.attempts} {judge!r} {endpoint_of(judge)!r}"


def test_a_key_is_masked_in_replies_the_cache_and_errors_that_are_cut_short(server):
    judge, cache = judge_at(server, headers={"Authorization": f"Bearer {KEY}"}), MemoryCache()
    server.queue({"reason": KEY, "score": 1}, error(413, "x" * 385 + KEY))
    value, stats = ask(judge, CallLimiter(cache=cache))
    assert value.reason == "[redacted]" and KEY not in f"{cache} {stats.reply}"
    assert KEY[:8] not in str(ask(judge)[0])


@pytest.mark.parametrize(
    ("name", "field"),
    [("openai/m", "max_completion_tokens"), ("ollama/m", "max_tokens"), ("anthropic/m", "max_tokens")],
)
def test_the_token_limit_goes_under_the_providers_name_for_it(server, name, field):
    ask(judge_at(server, name, max_tokens=4000))
    assert {key: value for key, value in server.requests[0].body.items() if "tokens" in key} == {field: 4000}


def test_a_server_that_wants_the_other_name_is_remembered(server):
    server.reject, limiter = ["max_completion_tokens"], CallLimiter()
    assert [ask(judge_at(server, max_tokens=9), limiter)[1].live for _ in range(2)] == [2, 1]
    assert server.requests[-1].body["max_tokens"] == 9


def test_no_sampling_setting_is_sent_unasked_and_a_refused_one_is_named(server, model):
    server.reject = ["temperature", "top_p"]
    assert ask(judge_at(server, model))[0].score == 1
    problem, stats = ask(judge_at(server, model, temperature=0))
    assert isinstance(problem, CallsStopped) and "remove `temperature`" in str(problem) and stats.live == 1


def test_extra_body_joins_the_request_and_keeps_the_schema(server):
    ask(judge_at(server, "anthropic/m", extra_body={"output_config": {"effort": "low"}, "service_tier": "auto"}))
    (request,) = server.requests
    assert request.schema and (request.body["output_config"]["effort"], request.body["service_tier"]) == ("low", "auto")
