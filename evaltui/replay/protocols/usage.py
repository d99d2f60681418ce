"""Works out what a reply that the hooks saw has cost."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from evaltui.analysis.pricing import Surcharges, priced, stated_cost
from evaltui.analysis.token_counts import Counts, token_counts
from evaltui.replay.exchange import SeenRequest
from evaltui.replay.protocols.providers import provider_at
from evaltui.replay.protocols.streams import BEDROCK_METRICS, Json
from evaltui.results.records import Usage
from evaltui.traces.shapes import count, get, word


def usage_of(request: SeenRequest, body: Json, headers: Mapping[str, str]) -> Usage | None:
    """Return the priced tokens of a reply, or None if it does not tell them."""
    counts = token_counts(body) or _bedrock_counts(body, headers)
    if counts is None:
        return None
    return priced(Usage(_label(request, body), *counts), request.url, stated_cost(body, headers), _surcharges(body))


def _surcharges(body: Json) -> Surcharges:
    output, candidates = body.get("output"), body.get("candidates")
    searches = count(body, "usage", "server_tool_use", "web_search_requests") or 0
    if isinstance(output, list):
        calls = [item for item in output if word(item, "type") == "web_search_call"]
        searches = sum(word(call, "action", "type") in ("search", "") for call in calls)  # opening a page is free
    elif isinstance(candidates, list):
        queries = get(next(iter(candidates), None), "groundingMetadata", "webSearchQueries")
        searches = len(queries) if isinstance(queries, list) else 0
        searches = min(searches, 1) if word(body, "modelVersion").startswith("gemini-2") else searches  # by the prompt
    hour_cache_tokens = count(body, "usage", "cache_creation", "ephemeral_1h_input_tokens") or 0
    return Surcharges(searches, hour_cache_tokens, word(body, "service_tier") in ("priority", "fast"))


def _bedrock_counts(body: Json, headers: Mapping[str, str]) -> Counts | None:
    """Read the tokens that Bedrock's InvokeModel reports apart from the model's own reply."""
    if (given := count(body, BEDROCK_METRICS, "inputTokenCount")) is not None:
        return given, count(body, BEDROCK_METRICS, "outputTokenCount") or 0, 0, 0, 0
    sides = [headers.get(f"x-amzn-bedrock-{side}-token-count", "") for side in ("input", "output")]
    return (int(sides[0]), int(sides[1]) if sides[1].isdecimal() else 0, 0, 0, 0) if sides[0].isdecimal() else None


def _label(request: SeenRequest, body: Json) -> str:
    """Name the model that answered, which a deployment's name or a router's alias does not."""
    family = request.protocol.partition("-")[0]
    if family in ("bedrock", "ollama"):
        return f"{family}/{request.model}"
    answered = word(body, "model") or word(body, "modelVersion")
    model = (
        answered if answered and not answered.startswith(f"{request.model}-2") else request.model
    )  # only a date more
    provider = provider_at(urlsplit(request.url).hostname or "")
    return f"{provider}/{model}" if provider else model
