"""Tells a request to a model from any other POST, by its path and the shape of its body."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

from evaltui.replay.exchange import ProtocolName, SeenRequest

# For each protocol: the end of its path, which may name the model, and the fields of which its body has at least one.
_ROUTES: tuple[tuple[ProtocolName, str, tuple[str, ...]], ...] = (
    ("openai-chat", r"(?:/deployments/([^/]+))?/chat/completions", ("messages",)),
    ("openai-completions", r"(?:/deployments/([^/]+))?/completions", ("prompt",)),
    ("openai-responses", r"/responses", ("input", "prompt", "previous_response_id")),
    ("ollama-embeddings", r"/api/embed(?:dings)?", ("input", "prompt")),
    ("openai-embeddings", r"(?:/deployments/([^/]+))?/embeddings", ("input",)),
    ("anthropic", r"/v1/messages", ("messages",)),
    ("anthropic", r"/anthropic/models/(?!count-tokens)([^/]+):(?:streamR|r)awPredict", ("messages",)),
    ("gemini", r"/([^/]+):(?:streamG|g)enerateContent", ("contents",)),
    ("gemini-embeddings", r"/([^/]+):(?:embedContent|batchEmbedContents)", ("content", "requests")),
    ("gemini-embeddings", r"/models/([^/]*embedding[^/]*):predict", ("instances",)),
    ("bedrock-converse", r"/model/(.+)/converse(?:-stream)?", ("messages", "promptVariables")),
    (
        "bedrock-invoke",
        r"/model/(.+)/invoke(?:-with-response-stream)?",
        ("messages", "prompt", "inputText", "texts", "message"),
    ),
    ("ollama-chat", r"/api/chat", ("messages",)),
    ("ollama-generate", r"/api/generate", ("prompt",)),
)
_PATTERNS = tuple((protocol, re.compile(f"{path}/?$"), fields) for protocol, path, fields in _ROUTES)
_KEPT_QUERY = ("alt=", "api-version=")  # the rest may hold a key
_KEPT_HEADERS = (
    "anthropic-beta",
    "anthropic-version",
    "openai-beta",
    "azureml-model-deployment",
    "x-portkey-provider",
    "x-amzn-bedrock-",
)
_FREE_PATH = re.compile(r"/(count[_-]tokens|input_tokens|tokenize|api/(show|pull))$|[:/]count-?[tT]okens|/moderations$")


def recognise(url: str, body: Any, headers: Mapping[str, str]) -> SeenRequest | None:
    """Describe a POST with this parsed body and these lower-case headers, if it asks a model."""
    if not isinstance(body, dict):
        return None
    parts = urlsplit(url)
    for protocol, pattern, fields in _PATTERNS:
        if (match := pattern.search(parts.path)) and any(field in body for field in fields):
            model = unquote(match[1]) if match.lastindex else body.get("model") or _unnamed_model(protocol, body)
            if isinstance(model, str):
                query = "&".join(pair for pair in parts.query.split("&") if pair.startswith(_KEPT_QUERY))
                address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}{query and '?'}{query}"
                kept = {name: value for name, value in headers.items() if name.startswith(_KEPT_HEADERS)}
                return SeenRequest(protocol, address, model, body, kept)
    return None


def may_ask_a_model(url: str, body: Any) -> bool:
    """Whether a POST that `recognise` does not know still looks like a paid request to a model."""
    path = urlsplit(url).path
    if _FREE_PATH.search(path):
        return False
    if body is None:  # it could not be read
        return any(pattern.search(path) for _, pattern, _ in _PATTERNS)
    return isinstance(body, dict) and "model" in body and not body.keys().isdisjoint(_PROMPT_FIELDS)


_PROMPT_FIELDS = ("messages", "message", "prompt", "input", "inputs", "texts", "contents", "documents")


def _unnamed_model(protocol: ProtocolName, body: dict[str, Any]) -> str | None:
    """Return "unknown" for a request that may name no model: one to a single-model server, or a stored prompt."""
    has_stored_prompt = (
        protocol == "openai-responses" and isinstance(prompt := body.get("prompt"), dict) and "id" in prompt
    )
    return "unknown" if protocol == "openai-chat" or has_stored_prompt else None
