import pytest

from evaltui.analysis.pricing import COST_HEADER, cost, has_price, priced, stated_cost, use_prices
from evaltui.core.settings import Price
from evaltui.replay.exchange import SeenRequest
from evaltui.replay.protocols.usage import usage_of
from evaltui.results.records import Usage, total_usage

LOCAL = "http://127.0.0.1:8080/v1"


def test_the_users_price_comes_first():
    usage = Usage("openai/gpt-4o-mini", 4_000_000, 1_000_000, 1_000_000, 1_000_000)
    use_prices({usage.model: Price(1, 10, 0.5, 2)})
    assert priced(usage).cost == 14.5
    use_prices({"gpt-4o-mini": Price(1, 10)})
    assert priced(usage).cost == 14


@pytest.mark.parametrize(("key", "model"), [("openai/mine", "mine"), ("gemini/mine", "google/mine")])
def test_the_users_price_also_serves_the_name_that_an_sdk_sends(key, model):
    use_prices({key: Price(1, 10)})
    assert priced(Usage(model, 1_000_000, 0), LOCAL).cost == 1


def test_one_unknown_price_makes_the_sum_unknown():
    known, unknown = priced(Usage("openai/gpt-4o-mini", 10, 1)), priced(Usage("openai/mine", 1, 1))
    assert cost([known]) == 2.1e-6
    assert cost([known, unknown]) is None
    use_prices({known.model: Price(1, 1)})
    assert cost(total_usage([known, Usage(known.model, 0, 0)])) is None  # a reply that did not tell its tokens


def test_scripted_models_are_free():
    assert cost([Usage("scripted", 9, 9, scripted=True)]) == 0


def test_many_requests_are_not_priced_as_one_long_prompt():
    one = priced(Usage("gemini/gemini-3-pro-preview", 1000, 100))
    assert cost(total_usage([one] * 1000)) == pytest.approx(one.cost * 1000)
    assert priced(Usage(one.model, 1_000_000, 100_000)).cost > one.cost * 1500


@pytest.mark.parametrize(
    ("model", "url", "known"),
    [
        ("llama-3.3-70b-versatile", "https://api.groq.com/openai/v1/chat/completions", True),
        ("groq/openai/gpt-oss-120b", "https://api.groq.com/openai/v1/chat/completions", True),
        ("openrouter/openai/gpt-4o", None, True),
        ("bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0", None, True),
        ("models/gemini-2.5-flash", None, True),
        ("gpt-4o-mini", "https://gateway.example/v1", True),
        ("openai/gpt-4o-mini", LOCAL, True),
        ("groq/llama-3.3-70b-versatile", LOCAL, True),
        ("vendor/new-today", "https://openrouter.ai/api/v1/chat/completions", True),
        ("openai/gpt-oss-120b", LOCAL, False),
        ("deepseek/deepseek-chat", LOCAL, False),
        ("mistral-small-latest", None, False),
        ("ollama/gpt-4o-mini", None, False),
        ("gpt-4o-mini", "http://localhost:11434/v1", False),
        ("azure/my-deployment", "https://acme.openai.azure.com/openai/v1", False),
    ],
)
def test_the_server_decides_whose_price_applies(model, url, known):
    assert has_price(model, url) is known


@pytest.mark.parametrize(
    ("model", "url", "as_sold"),
    [
        ("bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0", LOCAL, "aws/us.anthropic.claude-sonnet-4-5-20250929"),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", LOCAL, "aws/us.anthropic.claude-sonnet-4-5-20250929"),
        ("azure_ai/phi-4", LOCAL, "azure/phi-4"),
        ("phi-4", "https://gateway.example/openai/deployments/phi-4/chat/completions", "azure/phi-4"),
        ("openrouter/deepseek/deepseek-chat", LOCAL, "openrouter/deepseek/deepseek-chat"),
    ],
)
def test_behind_a_gateway_the_sellers_price_applies(model, url, as_sold):
    assert priced(Usage(model, 1000, 100), url).cost == priced(Usage(as_sold, 1000, 100)).cost > 0


@pytest.mark.parametrize(
    ("usage", "header", "dollars"),
    [
        ({"cost": 0.5, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.4}}, None, 0.5),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, None, 5.25),
        ({"cost": 0.25, "is_byok": True, "cost_details": None}, None, None),
        ({"cost": {"total_cost": 0.5}}, None, 0.5),
        ({"cost_in_usd_ticks": 5_000_000_000}, None, 0.5),
        ({}, "5e-01", 0.5),
        ({}, "0.0", None),
        ({}, "None", None),
        ({"cost": -1}, None, None),
    ],
)
def test_the_cost_that_a_reply_states(usage, header, dollars):
    assert stated_cost({"usage": usage}, {COST_HEADER: header} if header else {}) == dollars


SEARCH = {"type": "web_search_call", "action": {"type": "search"}}


@pytest.mark.parametrize(
    ("model", "body", "usage", "dollars_more"),
    [
        ("gpt-5", {"output": [SEARCH, SEARCH, SEARCH | {"action": {"type": "open_page"}}]}, {}, 0.02),
        ("gpt-5", {"service_tier": "priority"}, {}, None),
        ("claude-sonnet-4-5", {}, {"server_tool_use": {"web_search_requests": 3}}, 0.03),
        ("claude-sonnet-4-5", {}, {"cache_creation": {"ephemeral_1h_input_tokens": 1000}}, 0.00225),
        ("gemini-3-pro-preview", {"candidates": [{"groundingMetadata": {"webSearchQueries": ["a", "b"]}}]}, {}, 0.028),
    ],
)
def test_what_is_charged_beside_tokens_counts(model, body, usage, dollars_more):
    request, tokens = (
        SeenRequest("anthropic", LOCAL, model, {}),
        {"input_tokens": 9, "cache_creation_input_tokens": 1000},
    )
    plain, dearer = (
        usage_of(request, reply, {}).cost for reply in ({"usage": tokens}, body | {"usage": tokens | usage})
    )
    assert dearer == (dollars_more and pytest.approx(plain + dollars_more))


@pytest.mark.parametrize(
    ("provider", "name"),
    [
        ("openai", "gpt-4o-mini-2024-07-18"),
        ("anthropic", "claude-sonnet-4-5-20250929"),
        ("google", "gemini-3-pro-preview"),
        ("azure", "gpt-4.1"),
        ("openrouter", "anthropic/claude-sonnet-4.5"),
    ],
)
@pytest.mark.parametrize("prompt", [10_000, 200_000, 200_001])
def test_prices_agree_with_the_library_that_they_come_from(provider, name, prompt):
    library = pytest.importorskip("genai_prices")
    usage = library.Usage(input_tokens=prompt, output_tokens=700, cache_read_tokens=3000, cache_write_tokens=2000)
    expected = float(library.calc_price(usage, name, provider_id=provider).total_price)
    assert priced(Usage(f"{provider}/{name}", prompt, 700, 3000, 2000)).cost == pytest.approx(expected)
