"""Works out where a model's requests go, and which key goes with them."""

from __future__ import annotations

import os
import re
from typing import Any
from urllib.parse import SplitResult, parse_qsl, urlsplit

from msgspec import Struct

from evaltui.base import secrets
from evaltui.base.text import did_you_mean
from evaltui.models.options import Options
from evaltui.models.providers import CUSTOM, PROVIDERS, Provider, split_model

ANTHROPIC_VERSION = "2026-10-21"
_PATHS = {"openai": "/chat/completions", "anthropic": "/v1/messages"}


class Misconfigured(Exception):
    pass


class Endpoint(Struct, frozen=True):
    """One model on one server, with one key."""

    provider: Provider
    name: str  # of the model, as the server knows it
    url: str
    address: str  # the URL without its query, to show
    headers: tuple[tuple[str, str], ...]
    identity: tuple[Any, ...]  # all of the above that can change a reply; no secret
    key: str
    key_hint: str  # what to do if the key is refused
    shows_schema: bool
    is_local: bool

    def __repr__(self) -> str:
        return f"<Endpoint {self.name} at {self.address}>"


def read_environment(provider: Provider) -> dict[str, str]:
    """The provider's variables that are set."""
    names = (provider.url_variable, *provider.key_variables, *(name for _, name in provider.header_variables))
    return {name: value for name in names if name and (value := os.environ.get(name, "").strip())}


def resolve(model: str, options: Options, environment: dict[str, str]) -> Endpoint:
    provider, name = split_model(model)
    if provider is CUSTOM and options.base_url is None:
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
    url, is_configured = _choose_url(provider, options.base_url, environment)
    key, source = (options.api_key or "").strip(), "api_key"
    headers = {"content-type": "application/json", "accept": "application/json"}
    if is_configured:  # the environment's key and account belong to this server alone
        headers |= {header: environment[each] for header, each in provider.header_variables if each in environment}
        if not key:
            source = next((each for each in provider.key_variables if each in environment), source)
            key = environment.get(source, "")
    secrets.register(key)
    if provider.protocol == "anthropic":
        headers["anthropic-version"] = ANTHROPIC_VERSION
    if key:
        if not re.fullmatch(r"[!-~]+", key):
            raise Misconfigured(f"{source} holds a space, a line break or a non-ASCII character. Copy the key again.")
        headers |= _key_header(provider, key, source)
    elif provider.key_variables and is_configured and not any(map(secrets.is_secret_field, options.headers or ())):
        raise Misconfigured(
            f"{model} needs an API key. Set {provider.key_variables[0]} in the environment or in .env, "
            "or pass api_key=."
        )
    headers |= options.headers or {}
    _check_headers(headers)
    is_own_service = url == _request_url(provider, provider.url, "") if provider.url else provider.name == "azure"
    if is_own_service and options.temperature is not None and headers.get("anthropic-version") == ANTHROPIC_VERSION:
        raise Misconfigured(f"{model} takes no temperature: Anthropic's API refuses it. Remove temperature=.")
    query = parse_qsl(url.query)
    for field, value in query:
        secrets.register_field(field, value)
    address = url._replace(query="").geturl()
    public = sorted(pair for pair in (*query, *headers.items()) if not secrets.is_secret_field(pair[0]))
    return Endpoint(
        provider=provider,
        name=name,
        url=url.geturl(),
        address=address,
        headers=tuple(headers.items()),
        identity=(address, name, *public),
        key=key,
        key_hint=f"Check {source}." if key else "No key was sent: pass api_key= for this base_url.",
        shows_schema=provider.shows_schema and is_own_service,
        is_local=url.hostname in ("localhost", "127.0.0.1", "::1"),
    )


def _check_headers(headers: dict[str, str]) -> None:
    for header, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", header, re.ASCII) or not re.fullmatch(r"[\t -~]*", value):
            raise Misconfigured(f"header {header!r} holds a character that HTTP does not allow. Use plain ASCII.")


def _key_header(provider: Provider, key: str, source: str) -> dict[str, str]:
    if provider.name == "azure" and source != "AZURE_OPENAI_AD_TOKEN":
        return {"api-key": key}
    return {"authorization": f"Bearer {key}"}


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
    return url, url[:3] == home[:3]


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
    elif not path:
        path = {"azure": "/openai/v1", "ollama": "/v1"}.get(provider.name, "")
    return url._replace(netloc=url.netloc.lower(), path=path + ending, fragment="")
