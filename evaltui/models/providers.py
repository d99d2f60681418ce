"""The providers that a model's name can start with."""

from typing import Literal, NamedTuple


class Provider(NamedTuple):
    name: str
    url: str | None = None
    url_variable: str | None = None
    key_variables: tuple[str, ...] = ()  # the first that is set wins; none means that no key is needed
    protocol: Literal["openai", "anthropic"] = "openai"
    limit_field: str = "max_tokens"
    shows_schema: bool = False  # its own service takes a schema, and shows it to the model
    header_variables: tuple[tuple[str, str], ...] = ()


PROVIDERS = {
    provider.name: provider
    for provider in (
        Provider(
            "openai",
            "https://api.openai.com/v1",
            "OPENAI_BASE_URL",
            ("OPENAI_API_KEY",),
            limit_field="max_completion_tokens",
            shows_schema=True,
            header_variables=(("openai-organization", "OPENAI_ORG_ID"), ("openai-project", "OPENAI_PROJECT_ID")),
        ),
        Provider(
            "anthropic",
            "https://api.anthropic.com",
            "ANTHROPIC_BASE_URL",
            ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
            protocol="anthropic",
            shows_schema=True,
        ),
        Provider(
            "azure",
            None,
            "AZURE_OPENAI_ENDPOINT",
            ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
            limit_field="max_completion_tokens",
            shows_schema=True,
        ),
        Provider(
            "gemini",
            "https://generativelanguage.googleapis.com/v1beta/openai",
            "GEMINI_BASE_URL",
            ("GEMINI_API_KEY",),
            shows_schema=True,
        ),
        Provider("openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_BASE_URL", ("OPENROUTER_API_KEY",)),
        Provider("ollama", "http://localhost:11434/v1", "OLLAMA_BASE_URL"),
    )
}

CUSTOM = Provider("custom")  # any other server of the OpenAI protocol, at a `base_url`


def split_model(model: str) -> tuple[Provider, str]:
    """The provider, and the name that it knows the model by."""
    prefix, slash, name = model.partition("/")
    return (PROVIDERS[prefix], name) if slash and prefix in PROVIDERS else (CUSTOM, model)
