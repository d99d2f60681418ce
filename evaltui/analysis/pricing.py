"""What tokens cost, in US dollars."""

from collections.abc import Iterable, Mapping

from evaltui.core.settings import Price
from evaltui.results.records import Usage

_LIBRARY_PROVIDERS = {"gemini": "google"}  # where genai-prices has another name


def cost(usages: Iterable[Usage], prices: Mapping[str, Price], *, use_library: bool) -> float | None:
    """The sum, or None if any model's price is unknown. `prices` is keyed by "provider/name", or by the name alone.

    With `use_library`, genai-prices is asked about the other models, if it is installed. Its import is slow.
    """
    total = 0.0
    for usage in usages:
        if usage.scripted:
            continue
        if price := prices.get(usage.model) or prices.get(usage.model.partition("/")[2]):
            cached_price = price.input if price.cached_input is None else price.cached_input
            fresh = usage.input_tokens - usage.cached_input_tokens
            spent = fresh * price.input + usage.cached_input_tokens * cached_price + usage.output_tokens * price.output
            total += spent / 1e6
        elif use_library and (known := _library_cost(usage)) is not None:
            total += known
        else:
            return None
    return total


def _library_cost(usage: Usage) -> float | None:
    try:
        import genai_prices
    except ImportError:
        return None
    provider, slash, name = usage.model.partition("/")
    provider_id = _LIBRARY_PROVIDERS.get(provider, provider) if slash else None
    # A usage is a sum over many requests. Priced as one, it would reach the dearer tier for very long prompts.
    parts = usage.input_tokens // 100_000 + 1
    part = genai_prices.Usage(
        input_tokens=round(usage.input_tokens / parts),
        cache_read_tokens=round(usage.cached_input_tokens / parts),
        output_tokens=round(usage.output_tokens / parts),
    )
    try:
        return float(genai_prices.calc_price(part, name or provider, provider_id=provider_id).total_price) * parts
    except (LookupError, ValueError):
        return None
