"""Reads the token counts of a model's reply. Input includes what was cached, and output includes thinking."""

from typing import Any

from evaltui.traces.shapes import count, get

Counts = tuple[int, int, int, int, int]  # input, output, read from the cache, written to it, thinking


def token_counts(body: dict[str, Any]) -> Counts | None:
    """Read a reply in any provider's form. None if it does not tell its tokens."""
    usage = body.get("usage") or body.get("usageMetadata") or body

    def tokens(*path: str) -> int:
        return _as_count(get(usage, *path)) or 0

    def has(name: str) -> bool:
        return _as_count(get(usage, name)) is not None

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


def _as_count(value: object) -> int | None:
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**53 else None
