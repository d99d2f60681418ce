"""Detects that Ollama cut a prompt to fit its context window. It answers 200, and only the token count shows it."""

from __future__ import annotations

from typing import Any

from evaltui.core.lazy import lazy_pattern

# Ollama's smallest default window is 2,048 tokens. Fewer characters than this are taken to have fitted.
LONG_PROMPT = 6000

_SMALLEST_CUT = 256  # tokens; a lower count is more likely a server that leaves cached tokens out
_IDEOGRAPH = "\u3040-\u9fff\uac00-\ud7af"
# Tokenizers split text at least this finely, so the number of pieces is close to a lower bound on the tokens.
_PIECE = lazy_pattern(rf"[{_IDEOGRAPH}]{{1,2}}|[^\w\s]?[^\W\d{_IDEOGRAPH}]+|\d{{1,3}}|[^\w\s]+")


def truncation(sent: dict[str, Any], tokens_read: int) -> str | None:
    """Why the reply to the request `sent` is unusable, if the model read only part of the prompt."""
    if tokens_read < _SMALLEST_CUT:
        return None
    contents = [message.get("content") or "" for message in sent.get("messages", ())]
    texts = (text if isinstance(text, str) else " ".join(part.get("text", "") for part in text) for text in contents)
    least = sum(len(_PIECE.findall(text)) for text in texts)
    fills_a_window = (tokens_read + 4) % 1024 <= 8  # a cut leaves a whole window, or half of one
    if tokens_read >= (least if fills_a_window else least * 0.8):
        return None
    return (
        f"is to a prompt that Ollama cut short: it read {tokens_read:,} tokens of about {least:,} or more. "
        "Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, or shorten the prompt"
    )
