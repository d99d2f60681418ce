"""Prices a model's reply in US dollars. An unknown price is None, never 0."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from math import inf
from typing import Any, NamedTuple

from msgspec.structs import replace

from evaltui.core.settings import Price
from evaltui.results.records import Usage

COST_HEADER = "x-litellm-response-cost"
_own_prices: dict[str, Price] = {}


class Surcharges(NamedTuple):
    """What a provider charges for beside the tokens of a `Usage`."""

    searches: int = 0  # of the web, by a hosted tool
    hour_cache_tokens: int = 0  # among the cache writes
    is_priority: bool = False  # a dearer tier of service, which has no list price here


NO_SURCHARGES = Surcharges()


def use_prices(prices: Mapping[str, Price]) -> None:
    """Set the user's prices for this process. They are keyed by "provider/name", or by the name alone."""
    global _own_prices
    _own_prices = dict(prices)
    for key, price in prices.items():
        if key.startswith("gemini/"):  # a judge's name for the provider, which an SDK's calls have as "google"
            _own_prices.setdefault(key.replace("gemini/", "google/", 1), price)


def priced(
    usage: Usage, url: str | None = None, stated: float | None = None, extra: Surcharges = NO_SURCHARGES
) -> Usage:
    """Return the usage of one request with its `cost`. `url` is where the request went, if that is known.

    The user's price comes first, then the cost that the reply has `stated`, then the list price.
    Price each request before adding it to others: a long prompt has dearer rates than two short ones.
    """
    dollars = _own_cost(usage)
    return replace(usage, cost=(stated or _listed_cost(usage, url, extra)) if dollars is None else dollars)


def has_price(model: str, url: str | None = None) -> bool:
    """Whether a request's cost will be known. OpenRouter states it in every reply."""
    return (url or "").startswith("https://openrouter.ai/") or priced(Usage(model, 1, 0), url).cost is not None


def stated_cost(body: Any, headers: Mapping[str, str]) -> float | None:
    """Return the dollars that a reply says it cost. 0 says nothing: LiteLLM gives that for an unknown model."""
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        usage = body.get("usage") or {}
        stated = headers.get(COST_HEADER) or usage.get("cost") or usage.get("estimated_cost")  # the last is DeepInfra's
        stated = stated["total_cost"] if isinstance(stated, dict) else stated  # Perplexity's
        dollars = float(stated or usage.get("cost_in_usd_ticks", 0) / 1e10)  # xAI's
        if usage.get("is_byok") and COST_HEADER not in headers:  # OpenRouter's `cost` is then only its own fee
            dollars += usage["cost_details"]["upstream_inference_cost"]
        return dollars if 0 < dollars < inf else None
    return None


def cost(usages: Iterable[Usage]) -> float | None:
    """Add up what priced usages cost. The user's prices fill the gaps, and one that is left makes the sum None."""
    total = 0.0
    for usage in usages:
        dollars = usage.cost
        if dollars is None and (usage.input_tokens or usage.scripted):  # no tokens: the reply did not tell them
            dollars = _own_cost(usage)
        if dollars is None:
            return None
        total += dollars
    return round(total, 12)


def _own_cost(usage: Usage) -> float | None:
    if usage.scripted:
        return 0.0
    price = _own_prices.get(usage.model) or _own_prices.get(usage.model.partition("/")[2])
    if price is None and "/" not in usage.model:  # an SDK's request to a proxy names no provider
        matching = {price for key, price in _own_prices.items() if key.partition("/")[2] == usage.model}
        price = matching.pop() if len(matching) == 1 else None
    return None if price is None else _at_rates(usage, price.input, price.output, price.cached_input, price.cache_write)


def _listed_cost(usage: Usage, url: str | None, extra: Surcharges) -> float | None:
    from evaltui.analysis.price_table import listed_rates

    fitting = (rates for rates in listed_rates(usage.model, url) if usage.input_tokens > rates.above or not rates.above)
    rates = max(fitting, key=lambda rates: rates.above, default=None)
    if rates is None or extra.is_priority:
        return None
    if (rates.output is None and usage.output_tokens) or (rates.searches is None and extra.searches):
        return None
    tokens = _at_rates(usage, rates.input, rates.output or 0.0, rates.cached_input, rates.cache_write)
    tokens += extra.hour_cache_tokens * (2 * rates.input - (rates.cache_write or rates.input)) / 1e6  # twice the input
    return round(tokens + (rates.requests + extra.searches * (rates.searches or 0.0)) / 1000, 12)


def _at_rates(usage: Usage, input: float, output: float, cached: float | None, cache_write: float | None) -> float:
    fresh = max(usage.input_tokens - usage.cached_input_tokens - usage.cache_write_tokens, 0)
    dollars = (
        fresh * input
        + usage.cached_input_tokens * (input if cached is None else cached)
        + usage.cache_write_tokens * (input if cache_write is None else cache_write)
        + usage.output_tokens * output
    )
    return round(dollars / 1e6, 12)
