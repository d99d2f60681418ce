"""The hosts of the well-known model providers."""

_DOMAINS = {
    "api.openai.com": "openai",
    "openai.azure.com": "azure",
    "cognitiveservices.azure.com": "azure",
    "services.ai.azure.com": "azure",
    "api.anthropic.com": "anthropic",
    "generativelanguage.googleapis.com": "google",
    "aiplatform.googleapis.com": "google",
    "openrouter.ai": "openrouter",
    "api.groq.com": "groq",
    "api.mistral.ai": "mistral",
    "api.deepseek.com": "deepseek",
    "api.x.ai": "xai",
    "api.together.xyz": "together",
    "api.fireworks.ai": "fireworks",
    "api.cerebras.ai": "cerebras",
    "api.cohere.com": "cohere",
    "api.perplexity.ai": "perplexity",
}


def provider_at(host: str) -> str | None:
    if "bedrock-runtime" in host or host.startswith("bedrock-mantle."):
        return "bedrock"
    return next((provider for domain, provider in _DOMAINS.items() if host.endswith(domain)), None)
