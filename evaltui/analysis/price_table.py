"""Looks up a model's list price in prices.json, which scripts/update_prices.py writes."""

import os
import re
import time
from functools import cache, lru_cache
from typing import Any

import msgspec

# The table's names for providers that evaltui or LiteLLM call otherwise.
_PROVIDER_IDS = {
    "gemini": "google",
    "vertex_ai": "google",
    "xai": "x-ai",
    "bedrock": "aws",
    "azure_ai": "azure",
    "together_ai": "together",
    "fireworks_ai": "fireworks",
}
# In a request to a gateway, such a prefix says who sells the model. Any other may only say who made a local one.
_RESELLERS = ("aws", "azure", "cerebras", "fireworks", "groq", "openrouter", "together")
_BEDROCK_ID = r"(\w+\.)?(amazon|anthropic|cohere|deepseek|meta|mistral|openai)\.[a-z]"
# Nobody else has these models' weights, so any other server that answers for one passes the request on to its maker.
_MAKERS = {
    "openai": r"(ft:)?(gpt-(?!oss)|chatgpt-|o\d|codex-|text-embedding-(3|ada))",
    "anthropic": "claude-",
    "google": "gemini-",
    "x-ai": "grok-",
}
_OLLAMA_PORT = ":11434"  # it gives any name to a local model


class Rates(msgspec.Struct, frozen=True):
    """US dollars for a million tokens, for prompts of more than `above` tokens, from the day `since`."""

    input: float
    output: float | None = None
    cached_input: float | None = None
    cache_write: float | None = None
    requests: float = 0.0  # US dollars for a thousand
    searches: float | None = None  # likewise, of the web
    above: int = 0
    since: str = ""


class _Seller(msgspec.Struct):
    url: str  # a pattern
    resells: list[str]
    models: msgspec.Raw  # decoded only for a provider that is used


class _Table(msgspec.Struct):
    providers: dict[str, _Seller]


@lru_cache(maxsize=1024)
def listed_rates(model: str, url: str | None) -> tuple[Rates, ...]:
    """Today's rates for each size of prompt, smallest first. Empty if the price is unknown.

    The server at `url` decides whose prices apply. With no `url`, or that of a gateway, "provider/name" does.
    """
    model = model.lower().removeprefix("models/")
    prefix, _, name = model.partition("/")
    if prefix == "ollama" or _OLLAMA_PORT in (url or ""):
        return ()
    named = _PROVIDER_IDS.get(prefix, prefix) if name else None
    seller = named if url is None else _seller_at(url) or _seller_behind_gateway(named, model, url)
    if seller is not None and seller in _sellers():
        return _rates_of(seller, name if named == seller else model) or _rates_of(seller, name or model)
    name = model.rpartition("/")[2]
    maker = next((maker for maker, pattern in _MAKERS.items() if re.match(pattern, name)), None)
    return _rates_of(maker, name) if maker else ()


@cache
def _sellers() -> dict[str, _Seller]:
    with open(os.path.join(os.path.dirname(__file__), "prices.json"), "rb") as file:
        return msgspec.json.decode(file.read(), type=_Table).providers


def _seller_at(url: str) -> str | None:
    if not url.startswith("https://"):
        return None
    # Compiling every pattern takes milliseconds, so the most used come first.
    order = dict.fromkeys([*_MAKERS, *_sellers()])
    return next((seller for seller in order if re.match(_sellers()[seller].url, url)), None)


def _seller_behind_gateway(named: str | None, model: str, url: str) -> str | None:
    if named in _RESELLERS or model.startswith("vertex_ai/"):
        return named
    if re.match(_BEDROCK_ID, model):
        return "aws"
    return "azure" if "/openai/deployments/" in url else None


@cache
def _models_of(seller: str) -> list[tuple[Any, msgspec.Raw]]:
    return msgspec.json.decode(_sellers()[seller].models, type=list[tuple[Any, msgspec.Raw]])


def _rates_of(seller: str, name: str) -> tuple[Rates, ...]:
    dashed = re.sub(r"-(20\d\d)(\d\d)(\d\d)\b", r"-\1-\2-\3", name)
    for spelling in dict.fromkeys([name, dashed]):
        for source in (seller, *_sellers()[seller].resells):
            for clause, encoded in _models_of(source):
                if _matches(clause, spelling):
                    return _current(msgspec.json.decode(encoded, type=list[Rates]))
    return ()


def _current(listed: list[Rates]) -> tuple[Rates, ...]:
    today = time.strftime("%Y-%m-%d", time.gmtime())
    latest = max((rates.since for rates in listed if rates.since <= today), default="")
    return tuple(rates for rates in listed if rates.since == latest)


def _matches(clause: list[Any], name: str) -> bool:
    operator, operand = clause
    match operator:
        case "equals":
            return bool(name == operand)
        case "or":
            return any(_matches(part, name) for part in operand)
        case "and":
            return all(_matches(part, name) for part in operand)
        case "starts_with":
            return name.startswith(operand)
        case "ends_with":
            return name.endswith(operand)
        case "contains":
            return operand in name
    return re.search(operand, name) is not None
