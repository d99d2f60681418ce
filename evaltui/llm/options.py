"""The settings that a `Judge` and an `Agent` share, and how one set inherits from another."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from evaltui.core import secrets
from evaltui.core.errors import SuiteError
from evaltui.llm.providers import split_model
from evaltui.llm.scripted import ScriptedModel

KeyFunction = Callable[[], str | Awaitable[str]]

_OUR_FIELDS = ("model", "messages", "input", "system", "stream", "tools", "response_format")


class Options(Struct, frozen=True):
    """The arguments of a `Judge` or an `Agent` that concern its model. None means not given."""

    model: str | ScriptedModel | None = None
    base_url: str | None = None
    api_key: str | KeyFunction | None = None
    headers: Mapping[str, str] | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    extra_body: Mapping[str, Any] | None = None
    retries: int | None = None

    def __repr__(self) -> str:
        return f"<Options of {self.label}>"

    @property
    def label(self) -> str:
        return self.model.label if isinstance(self.model, ScriptedModel) else self.model or "no model"

    def checked(self) -> Options:
        """A private copy, with its secrets registered. Raises for a value of the wrong kind."""
        if not isinstance(self.model, str | ScriptedModel | None):
            raise SuiteError(f'model must be "provider/name" or a ScriptedModel, not {type(self.model).__name__}.')
        if not isinstance(self.base_url, str | None):
            raise SuiteError(f"base_url must be text, not {type(self.base_url).__name__}.")
        if isinstance(self.api_key, str | None):
            secrets.register(self.api_key)
        elif not callable(self.api_key):
            raise SuiteError(f"api_key must be text or a function that returns it, not {type(self.api_key).__name__}.")
        for name, least in (("max_tokens", 1), ("retries", 0)):
            if (value := getattr(self, name)) is not None and (type(value) is not int or value < least):
                raise SuiteError(f"{name} must be a whole number, {least} or more, not {value!r}.")
        temperature = self.temperature
        if temperature is not None and not (isinstance(temperature, int | float) and 0 <= temperature < math.inf):
            raise SuiteError(f"temperature must be a number, 0 or more, not {temperature!r}.")
        return replace(self, headers=_checked_headers(self.headers), extra_body=_checked_body(self.extra_body))

    def overridden_by(self, other: Options) -> Options:
        """Merge in the fields that `other` gives. An address, key or header never moves to another server."""
        inherited = self
        if self.leaves_provider_for(other.model):
            inherited = replace(self, base_url=None, api_key=None, headers=None, extra_body=None)
        elif other.base_url is not None and other.base_url != self.base_url:
            inherited = replace(self, api_key=None, headers=None)
        return replace(inherited, **{name: value for name, value in asdict(other).items() if value is not None})

    def leaves_provider_for(self, model: str | ScriptedModel | None) -> bool:
        if model is None or self.model is None:
            return False
        if isinstance(model, str) and isinstance(self.model, str):
            own = split_model(self.model)[0], split_model(self.model, self.base_url)[0]
            return split_model(model)[0] not in own
        return True


def _checked_headers(headers: object) -> dict[str, str] | None:
    if headers is None:
        return None
    if not isinstance(headers, Mapping) or not all(isinstance(text, str) for pair in headers.items() for text in pair):
        raise SuiteError('headers must map names to text, such as {"X-Team": "search"}.')
    for name, value in headers.items():
        secrets.register_field(name, value)
    return {name.lower(): value.strip() for name, value in headers.items()}


def _checked_body(body: object) -> dict[str, Any] | None:
    if body is None:
        return None
    try:
        copy = msgspec.json.decode(msgspec.json.encode(dict(body) if isinstance(body, Mapping) else None), type=dict)
    except (TypeError, ValueError, msgspec.MsgspecError):
        raise SuiteError('extra_body must be a dict of JSON values, such as {"reasoning_effort": "low"}.') from None
    for name in _OUR_FIELDS:
        if name in copy:
            raise SuiteError(f'extra_body cannot set "{name}", which evaltui fills in. Remove it.')
    return copy
