"""The model and instructions that a scorer's prompt steps use."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, overload

from msgspec.structs import replace

from evaltui.core.errors import ModelError, SuiteError
from evaltui.core.locations import Location, caller
from evaltui.core.media import as_attachment
from evaltui.llm.client import Client
from evaltui.llm.judge_call import JudgeCall
from evaltui.llm.options import KeyFunction, Options
from evaltui.llm.schemas import schema_forms
from evaltui.llm.scripted import ScriptedModel

if TYPE_CHECKING:
    from pydantic import BaseModel

Schema = TypeVar("Schema", bound="BaseModel")


class Judge:
    """A model with its instructions. Immutable.

    `model` is "provider/name" or a `ScriptedModel`. `base_url` names another server, which gets only the `api_key`
    given here: text, or a function that returns it before each request. `extra_body` adds fields to each request.
    Nothing that is left out is sent.
    """

    __slots__ = ("_client", "_instructions")

    def __init__(
        self,
        model: str | ScriptedModel | None = None,
        instructions: str | None = None,
        base_url: str | None = None,
        api_key: str | KeyFunction | None = None,
        *,
        max_tokens: int | None = None,
        temperature: float | None = None,
        headers: Mapping[str, str] | None = None,
        extra_body: Mapping[str, Any] | None = None,
        retries: int | None = None,
    ) -> None:
        if not isinstance(instructions, str | None):
            raise SuiteError(f"instructions must be text, not {type(instructions).__name__}.")
        options = Options(model, base_url, api_key, headers, max_tokens, temperature, extra_body, retries)
        self._client = Client(options.checked(), caller())
        self._instructions = instructions

    @property
    def model(self) -> str | ScriptedModel | None:
        return self._client.options.model

    @property
    def instructions(self) -> str | None:
        return self._instructions

    @property
    def base_url(self) -> str | None:
        return self._client.options.base_url

    @property
    def where(self) -> Location | None:
        return self._client.where

    @property
    def label(self) -> str:
        return self._client.options.label

    @property
    def scripted(self) -> bool:
        return isinstance(self.model, ScriptedModel)

    def __repr__(self) -> str:
        return f"Judge(model={self.model!r}, instructions={self.instructions!r})"

    def overridden_by(self, other: Judge | None) -> Judge:
        """Merge in the fields that `other` gives. An address, key or header never moves to another server."""
        if other is None:
            return self
        options = self._client.options.overridden_by(other._client.options)
        instructions = self.instructions if other.instructions is None else other.instructions
        return _assemble(options, instructions, (other.where if other.model else None) or self.where or other.where)

    def with_model(self, model: str | ScriptedModel) -> Judge:
        """The same instructions for another model. Another provider inherits only `max_tokens` and `retries`."""
        options = self._client.options
        if options.leaves_provider_for(model):
            options = replace(options, temperature=None)
        return _assemble(options.overridden_by(Options(model).checked()), self.instructions, self.where)

    def check(self) -> None:
        """Raise `SuiteError` for an unknown provider, a bad address, or a missing or malformed key. Sends nothing."""
        self._client.check()

    def check_schema(self, schema: type[BaseModel] | None) -> None:
        """Raise `SuiteError` if no model could be told what `schema` asks for."""
        if schema is None:
            return
        try:
            schema_forms(schema)
        except ModelError as error:
            raise SuiteError(str(error), self.where) from None

    @overload
    def ask(
        self,
        prompt: str,
        schema: type[Schema],
        validate: Callable[[Schema], object] | None = None,
        attachments: Iterable[str] = (),
    ) -> Schema: ...

    @overload
    def ask(
        self,
        prompt: str,
        schema: None = None,
        validate: Callable[[str], object] | None = None,
        attachments: Iterable[str] = (),
    ) -> str: ...

    def ask(
        self,
        prompt: str,
        schema: Any = None,
        validate: Callable[[Any], object] | None = None,
        attachments: Iterable[str] = (),
    ) -> Any:
        """The reply as a `schema`, or as text. Raises `ModelError` if the model gives none that is valid.

        A reply that does not fit `schema`, or for which `validate` raises `ValueError`, is asked for once more.
        `attachments` are those of messages, to send with the prompt.
        """
        media = tuple(map(as_attachment, attachments))
        return JudgeCall(self._client, self._instructions or "", prompt, schema, validate, media).answer()


def _assemble(options: Options, instructions: str | None, where: Location | None) -> Judge:
    judge = Judge.__new__(Judge)
    judge._client = Client(options, where)
    judge._instructions = instructions
    return judge
