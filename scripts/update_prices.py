"""Writes evaltui's table of model prices from the installed genai-prices. Run it before a release.

evaltui does not depend on that package: its import takes half a second, and agent frameworks pin its version.
"""

import dataclasses
import json
from datetime import UTC, datetime
from importlib.metadata import distribution
from pathlib import Path

from genai_prices import types
from genai_prices.data import providers

TABLE = Path(__file__).parent.parent / "evaltui" / "analysis" / "prices.json"
RATES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached_input": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "requests": "requests_kcount",
    "searches": "web_searches_kcount",
}
OTHER_HOSTS = {"together": r"|https://api\.together\.ai"}


def clause(match):
    """Convert a rule for model names to [operator, operand]."""
    (field,) = dataclasses.fields(match)
    operator, operand = field.name.rstrip("_"), getattr(match, field.name)
    if isinstance(operand, list):
        return [operator, [clause(part) for part in operand]]
    return [operator, operand if operator == "regex" else operand.lower()]


def tiers(prices):
    """List the rates for each size of prompt, smallest first."""
    rates = {name: rate for name, key in RATES.items() if (rate := vars(prices).get(key)) is not None}
    starts = {tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ())}

    def above(start, rate):
        if isinstance(rate, types.TieredPrices):
            rate = [rate.base, *(tier.price for tier in rate.tiers if tier.start <= start)][-1]
        return float(rate)

    return [
        {name: above(start, rate) for name, rate in rates.items()} | ({"above": start} if start else {})
        for start in sorted({0, *starts})
    ]


def rates(model):
    """List today's rates and those announced for later. Off-peak discounts are left out."""
    today = datetime.now(UTC).date()
    conditions = [price.constraint for price in model.prices] if isinstance(model.prices, list) else []
    later = sorted({day for rule in conditions if (day := getattr(rule, "start_date", today)) > today})
    listed = []
    for day in (today, *later):
        by_hour = [tiers(model.get_prices(datetime(*day.timetuple()[:3], hour, tzinfo=UTC))) for hour in range(24)]
        dearest = max(by_hour, key=lambda found: found[0].get("input", 0))
        listed += [tier | ({"since": day.isoformat()} if day > today else {}) for tier in dearest]
    if model.id.endswith(":free") and listed == [{}]:
        return [{"input": 0, "output": 0}]
    return [tier for tier in listed if "input" in tier]


def main():
    package = distribution("genai-prices")
    header = {"source": f"genai-prices {package.version}", "license": package.read_text("licenses/LICENSE")}
    entries = []
    for provider in providers:
        facts = {
            "url": provider.api_pattern + OTHER_HOSTS.get(provider.id, ""),
            "resells": provider.fallback_model_providers or [],
        }
        models = ",\n".join(
            json.dumps([clause(model.match), rates(model)], separators=(",", ":")) for model in provider.models
        )
        entries.append(f'"{provider.id}": {json.dumps(facts)[:-1]}, "models": [\n{models}]}}')
    TABLE.write_text(json.dumps(header)[:-1] + ', "providers": {\n' + ",\n".join(entries) + "}}\n")


if __name__ == "__main__":
    main()
