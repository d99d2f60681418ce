"""Works out where a model's requests go, and which key goes with them."""

from __future__ import annotations

import os
import re
from typing import Any
from urllib.parse import SplitResult, parse_qsl, urlsplit

from msgspec import Struct
from msgspec.structs import replace

from evaltui.context.awaiting import call
from evaltui.core import secrets
from evaltui.core.errors import TimedOut
from evaltui.core.text import did_you_mean
from evaltui.llm.options import KeyFunction, Options
from evaltui.llm.providers import CUSTOM, PROVIDERS, Provider, split_model

ANTHROPIC_VERSION = "2026-10-21"
_PATHS = {"openai": "/chat/completions", "anthropic": "/v1/messages"}
_RESPONSES_PATH = "/responses"
_LOCAL_HOSTS = ("localhost", "127.0.0.1", "::1")


class Misconfigured(Exception):
    """The model's name, address, key or headers cannot be used."""


class Endpoint(Struct, frozen=True):
    """One model on one server, with one key."""

    provider: Provider
    name: str  # of the model, as the server knows it
    url: str
    responses_url: str | None  # equal to `url` if the user chose that protocol; None for Anthropic's
    address: str  # the URL without its query, to show
    headers: tuple[tuple[str, str], ...]
    identity: tuple[Any, ...]  # all of the above that can change a reply; no secret
    key: str  # empty if a function gives it
    key_function_id: int | None  # keeps apart two endpoints that differ only in that function
    key_hint: str  # what to do if the key is refused
    shows_schema: bool
    is_local: bool

    @property
    def is_ollama(self) -> bool:
        return self.provider.name == "ollama" or ":11434/" in self.address

    def __repr__(self) -> str:
        return f"<Endpoint {self.name} at {self.address}>"


def read_environment(provider: Provider) -> dict[str, str]:
    """The provider's variables that are set."""
    names = (provider.url_variable, *provider.key_variables, *(name for _, name in provider.header_variables))
    return {name: value for name in names if name and (value := os.environ.get(name, "").strip())}


def resolve(model: str, options: Options, environment: dict[str, str]) -> Endpoint:
    """Build the endpoint of a model. Raises `Misconfigured`, with the remedy, if no request could succeed."""
    provider, name = _checked_name(model, options.base_url)
    url, is_configured = _choose_url(provider, options.base_url, environment)
    if not is_configured:
        environment = {}  # the environment's key and account belong to the configured server alone
    key, source = _choose_key(provider, options, environment)
    has_own_credentials = callable(options.api_key) or any(map(secrets.is_secret_field, options.headers or ()))
    if provider.key_variables and is_configured and not key and not has_own_credentials:
        raise Misconfigured(
            f"{model} needs an API key. Set {provider.key_variables[0]} in the environment or in .env, "
            "or pass api_key=."
        )
    headers = _headers(provider, key, source, environment) | dict(options.headers or {})
    _check_headers(headers)
    is_own_service = provider.name == "azure" or (
        provider.url is not None and _base_of(url) == _base_of(_request_url(provider, provider.url, ""))
    )
    if is_own_service and options.temperature is not None and headers.get("anthropic-version") == ANTHROPIC_VERSION:
        raise Misconfigured(f"{model} takes no temperature: Anthropic's API refuses it. Remove temperature=.")
    query = parse_qsl(url.query)
    for field, value in query:
        secrets.register_field(field, value)
    address = url._replace(query="").geturl()
    public = sorted(pair for pair in (*query, *headers.items()) if not secrets.is_secret_field(pair[0]))
    sends_key = key or callable(options.api_key)
    return Endpoint(
        provider=provider,
        name=name,
        url=url.geturl(),
        responses_url=_responses_url(provider, url),
        address=address,
        headers=tuple(headers.items()),
        identity=(address, name, *public),
        key=key,
        key_function_id=id(options.api_key) if callable(options.api_key) else None,
        key_hint=f"Check {source}." if sends_key else "No key was sent: pass api_key= for this base_url.",
        shows_schema=provider.shows_schema and is_own_service,
        is_local=url.hostname in _LOCAL_HOSTS,
    )


def with_fresh_key(endpoint: Endpoint, function: KeyFunction) -> Endpoint:
    """A copy of the endpoint for one request, with the bearer token that `function` returns now."""
    try:
        key = call(function)
    except TimedOut:
        raise
    except Exception as error:
        raise Misconfigured(f"the api_key function raised {type(error).__name__}: {error}") from error
    if not isinstance(key, str) or not key.strip():
        raise Misconfigured("the api_key function gave no key. Return it as text.")
    key = _checked_key(key.strip(), "the api_key function's result")
    headers = {"authorization": f"Bearer {key}", **dict(endpoint.headers)}
    return replace(endpoint, key=key, headers=tuple(headers.items()))


def _checked_name(model: str, base_url: str | None) -> tuple[Provider, str]:
    provider, name = split_model(model, base_url)
    if provider is CUSTOM and base_url is None:
        prefix, separator, _ = model.replace(":", "/").partition("/")
        hint = did_you_mean(prefix, list(PROVIDERS)) if separator else ""
        if prefix in PROVIDERS and separator:
            hint = f' Did you mean "{model.replace(":", "/", 1)}"?'
        raise Misconfigured(
            f'model "{model}" names no known provider.{hint} '
            f'Write "provider/name" with one of {", ".join(PROVIDERS)}, or pass base_url= for another server.'
        )
    if not name.strip():
        raise Misconfigured(f'model "{model}" has no name. Write "provider/name", such as "openai/gpt-5-mini".')
    return provider, name


def _choose_key(provider: Provider, options: Options, environment: dict[str, str]) -> tuple[str, str]:
    """The fixed key, which may be empty, and the argument or variable that it came from."""
    if callable(options.api_key):
        return "", "the api_key function"
    if key := (options.api_key or "").strip():
        return _checked_key(key, "api_key"), "api_key"
    for variable in provider.key_variables:
        if variable in environment:
            return _checked_key(environment[variable], variable), variable
    return "", "api_key"


def _checked_key(key: str, source: str) -> str:
    secrets.register(key)
    if not re.fullmatch(r"[!-~]+", key):
        raise Misconfigured(f"{source} holds a space, a line break or a non-ASCII character. Copy the key again.")
    return key


def _headers(provider: Provider, key: str, source: str, environment: dict[str, str]) -> dict[str, str]:
    headers = {"content-type": "application/json", "accept": "application/json"}
    headers |= {header: environment[name] for header, name in provider.header_variables if name in environment}
    if provider.protocol == "anthropic":
        headers["anthropic-version"] = ANTHROPIC_VERSION
    if key and provider.name == "azure" and source != "AZURE_OPENAI_AD_TOKEN":
        headers["api-key"] = key
    elif key:
        headers["authorization"] = f"Bearer {key}"
    return headers


def _check_headers(headers: dict[str, str]) -> None:
    for header, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", header, re.ASCII) or not re.fullmatch(r"[\t -~]*", value):
            raise Misconfigured(f"header {header!r} holds a character that HTTP does not allow. Use plain ASCII.")


def _choose_url(provider: Provider, given: str | None, environment: dict[str, str]) -> tuple[SplitResult, bool]:
    """The URL, and whether it is the one that the environment's key is meant for."""
    variable = provider.url_variable or ""
    configured = environment.get(variable, provider.url)
    if given is None:
        if configured is None:
            raise Misconfigured(f"{provider.name} needs an address. Set {variable}, or pass base_url=.")
        return _request_url(provider, configured, variable), True
    url = _request_url(provider, given, "base_url")
    try:
        home = _request_url(provider, configured or "", variable)
    except Misconfigured:
        return url, False
    if provider.name == "azure":  # one resource serves several routes
        return url, url[:2] == home[:2]
    return url, _base_of(url)[:3] == _base_of(home)[:3]


def _base_of(url: SplitResult) -> SplitResult:
    """A request's URL without the ending that names one of OpenAI's protocols."""
    return url._replace(path=url.path.removesuffix(_PATHS["openai"]).removesuffix(_RESPONSES_PATH))


def _responses_url(provider: Provider, url: SplitResult) -> str | None:
    if provider.protocol != "openai":
        return None
    base = _base_of(url)
    if provider.name == "azure" and "/deployments/" in base.path and not url.path.endswith(_RESPONSES_PATH):
        base = base._replace(path=base.path.partition("/deployments/")[0] + "/v1", query="")  # the older route has none
    return base._replace(path=base.path + _RESPONSES_PATH).geturl()


def _request_url(provider: Provider, base: str, source: str) -> SplitResult:
    # The URL itself is not quoted in errors, since a key in the wrong argument would show.
    try:
        url = urlsplit(base.strip())
        valid = (
            url.scheme in ("http", "https") and url.hostname and url.port != 0 and not re.search(r"\s", base.strip())
        )
    except ValueError:
        valid = False
    if not valid:
        raise Misconfigured(f'{source} is not a web address. Write it in full, such as "http://localhost:8000/v1".')
    if "@" in url.netloc:
        raise Misconfigured(f"{source} holds a user name or password. Pass it as api_key= or in headers= instead.")
    ending = _PATHS[provider.protocol]
    path = url.path.rstrip("/").removesuffix(ending)
    if provider.protocol == "anthropic":
        path = path.removesuffix("/v1")
    elif path.endswith(_RESPONSES_PATH):
        ending = ""
    elif not path:
        path = provider.default_path
    return url._replace(netloc=url.netloc.lower(), path=path + ending, fragment="")
