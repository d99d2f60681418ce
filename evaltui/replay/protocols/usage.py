"""Reads the token counts of a reply. Input includes what was cached, and output includes thinking."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from evaltui.analysis.pricing import Surcharges, priced, stated_cost
from evaltui.replay.exchange import SeenRequest
from evaltui.replay.protocols.providers import provider_at
from evaltui.replay.protocols.streams import BEDROCK_METRICS, Json
from evaltui.results.records import Usage
from evaltui.traces.shapes import count, get, word

Counts = tuple[int, int, int, int, int]  # input, output, read from the cache, written to it, thinking


def usage_of(request: SeenRequest, body: Json, headers: Mapping[str, str]) -> Usage | None:
    """Return the priced tokens of a reply, or None if it does not tell them."""
    counts = _counts(body) or _bedrock_counts(body, headers)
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


def _counts(body: Json) -> Counts | None:
    usage = body.get("usage") or body.get("usageMetadata") or body

    def tokens(*path: str) -> int:
        return count(usage, *path) or 0

    def has(name: str) -> bool:
        return count(usage, name) is not None

    if has("prompt_tokens") or get(usage, "input_tokens_details") or body.get("object") == "response":
        given, made = (
            ("prompt_tokens", "completion_tokens") if has("prompt_tokens") else ("input_tokens", "output_tokens")
        )
        cached = tokens(f"{given}_details", "cached_tokens") or tokens("prompt_cache_hit_tokens")
        written = tokens(f"{given}_details", "cache_write_tokens") or tokens("cache_creation_input_tokens")
        # Some servers, such as Gemini's and xAI's, count thinking only in the total.
        output = max(tokens(made), tokens("total_tokens") - tokens(given))
        return (
            (tokens(given), output, cached, written, tokens(f"{made}_details", "reasoning_tokens"))
            if has(given)
            else None
        )
    if has("input_tokens"):
        cached, written = tokens("cache_read_input_tokens"), tokens("cache_creation_input_tokens")
        thinking = tokens("output_tokens_details", "thinking_tokens")
        return tokens("input_tokens") + cached + written, tokens("output_tokens"), cached, written, thinking
    if has("inputTokens"):
        cached = tokens("cacheReadInputTokens") or tokens("cacheReadInputTokenCount")
        written = tokens("cacheWriteInputTokens") or tokens("cacheWriteInputTokenCount")
        return tokens("inputTokens") + cached + written, tokens("outputTokens"), cached, written, 0
    if has("promptTokenCount"):
        prompt, thinking = tokens("promptTokenCount") + tokens("toolUsePromptTokenCount"), tokens("thoughtsTokenCount")
        return prompt, tokens("candidatesTokenCount") + thinking, tokens("cachedContentTokenCount"), 0, thinking
    if has("prompt_token_count") or has("inputTextTokenCount"):  # Llama and Titan, on Bedrock
        made_by_titan = sum(count(result, "tokenCount") or 0 for result in body.get("results") or ())
        return (
            tokens("prompt_token_count") + tokens("inputTextTokenCount"),
            tokens("generation_token_count") + made_by_titan,
            0,
            0,
            0,
        )
    if has("prompt_eval_count") or has("eval_count"):
        return tokens("prompt_eval_count"), tokens("eval_count"), 0, 0, 0
    return None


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
