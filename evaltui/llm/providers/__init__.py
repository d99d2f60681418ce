"""The providers that a model's name can start with. The modules beside this one speak their protocols."""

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
    default_path: str = ""  # for an address that is only a host
    yields_to_base_url: bool = False  # other servers have models that are named so, such as "deepseek/deepseek-chat"


def _compatible(name: str, host: str, path: str, limit_field: str = "max_tokens") -> Provider:
    """A hosted service that speaks Chat Completions, with the variables NAME_BASE_URL and NAME_API_KEY."""
    return Provider(
        name,
        f"https://{host}{path}",
        f"{name.upper()}_BASE_URL",
        (f"{name.upper()}_API_KEY",),
        limit_field=limit_field,
        default_path=path,
        yields_to_base_url=True,
    )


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
            default_path="/openai/v1",
            limit_field="max_completion_tokens",
            shows_schema=True,
        ),
        Provider(
            "gemini",
            "https://generativelanguage.googleapis.com/v1beta/openai",
            "GEMINI_BASE_URL",
            ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
            shows_schema=True,
        ),
        Provider("openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_BASE_URL", ("OPENROUTER_API_KEY",)),
        Provider("ollama", "http://localhost:11434/v1", "OLLAMA_BASE_URL", default_path="/v1"),
        _compatible("groq", "api.groq.com", "/openai/v1", "max_completion_tokens"),
        _compatible("deepseek", "api.deepseek.com", ""),
        _compatible("mistral", "api.mistral.ai", "/v1"),
        _compatible("xai", "api.x.ai", "/v1"),
        _compatible("together", "api.together.ai", "/v1"),
    )
}

CUSTOM = Provider("custom")  # any other server of the OpenAI protocol, at a `base_url`


def split_model(model: str, base_url: str | None = None) -> tuple[Provider, str]:
    """Split "provider/name" into the provider and the name that is sent to it."""
    prefix, slash, name = model.partition("/")
    provider = PROVIDERS.get(prefix) if slash else None
    if provider is None or (provider.yields_to_base_url and base_url is not None):
        return CUSTOM, model
    return provider, name
