"""Gets one valid judgement: from the cache, from an identical request in flight, or by asking."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING, Any

import msgspec

from evaltui.base.activity import milliseconds
from evaltui.base.awaiting import call
from evaltui.base.errors import ModelError
from evaltui.base.secrets import redact
from evaltui.base.text import one_line
from evaltui.base.values import to_text
from evaltui.messages.types import Message
from evaltui.models.client import Client, current_activity, reject_last_attempt
from evaltui.models.gateway import gateway_of
from evaltui.models.request import Request, split_thinking
from evaltui.models.waiting import wait
from evaltui.results.records import Attempt

if TYPE_CHECKING:
    from evaltui.models.endpoint import Endpoint

_KEY_VERSION = 1  # raise it when the same question would be put to the model in other words


class _Invalid(Exception):
    pass


class Question:
    def __init__(
        self, client: Client, instructions: str, prompt: str, schema: Any, validate: Callable[[Any], object] | None
    ) -> None:
        self.client = client
        self.instructions = instructions
        self.prompt = prompt
        self.schema = schema
        self.validate = validate
        self.activity = current_activity("judge")

    def answer(self) -> Any:
        activity, endpoint = self.activity, self.client.endpoint()
        gateway = gateway_of(activity)
        cache = gateway.cache
        if cache is None or endpoint is None or activity.scorer_id is None:
            return self._ask(endpoint)[1]
        key, fresh = self._key(endpoint), activity.scope.fresh
        # Joined before the look-up, or a reply that lands between the two would be paid for again.
        flight, leads = gateway.join_flight((key, fresh))
        try:
            started = monotonic()
            if leads:
                known = None if fresh else cache.get(key)
            else:
                wait(activity, "waiting for an identical request", flight.landed.wait, queueing=True)
                known, started = flight.reply, monotonic()
            if known is not None:
                with suppress(_Invalid):  # then it is asked for afresh
                    value = self._accept(known)
                    flight.reply = known
                    gateway.count_cached(activity)
                    self._note_hit(known, started)
                    return value
            text, value = self._ask(endpoint)
            cache.put(key, text)
            flight.reply = text
            return value
        finally:
            if leads:
                gateway.land((key, fresh))

    def _key(self, endpoint: Endpoint) -> str:
        from hashlib import sha256

        from evaltui.models.schemas import shape_of

        options = self.client.options
        parts = (
            _KEY_VERSION,
            endpoint.identity,
            to_text(self.instructions),
            to_text(self.prompt),
            None if self.schema is None else shape_of(self.schema).digest,
            options.max_tokens,
            options.temperature,
            options.extra_body,
            self.activity.scope.trial,
        )
        return sha256(msgspec.json.encode(parts)).hexdigest()

    def _note_hit(self, text: str, started: float) -> None:
        meter = self.activity.metered()
        meter.model, meter.reply = self.client.options.label, redact(text)
        meter.attempts.append(Attempt(milliseconds(monotonic() - started), cached=True))

    def _ask(self, endpoint: Endpoint | None) -> tuple[str, Any]:
        prompt = self.prompt
        for _ in range(2):
            request = Request(self.instructions, (Message("user", prompt),), schema=self.schema)
            reply = self.client.complete(request, endpoint, self.activity)
            text = redact(reply.text)
            try:
                if reply.invalid:
                    raise _Invalid(reply.invalid)
                return text, self._accept(text)
            except _Invalid as invalid:
                problem = one_line(redact(str(invalid)), 1000).rstrip(".")
            reject_last_attempt(self.activity, problem)
            prompt = (
                f"{self.prompt}\n\nAn earlier reply to this could not be used: {problem}. "
                f"Answer again{'' if self.schema is None else ', with JSON only'}."
            )
        raise ModelError(f"{self.client.options.label} gave an invalid reply twice: {problem}.")

    def _accept(self, text: str) -> Any:
        text = split_thinking(text)[1].strip()
        if not text:
            raise _Invalid("it is empty")
        value = text if self.schema is None else _parse(text, self.schema)
        if self.validate is not None:
            try:
                call(self.validate, value)
            except ValueError as error:
                raise _Invalid(str(error) or "it failed validation") from None
        return value


def _parse(text: str, schema: Any) -> Any:
    """JSON alone, or one code fence that ends the reply. JSON amid prose may only be quoted from the judged text."""
    if text.endswith("```"):
        fenced = text[:-3].partition("```")[2]
        text = fenced[4:] if fenced[:4].lower() == "json" else fenced
    try:
        return schema.model_validate_json(text)
    except ValueError as error:
        if not hasattr(error, "errors"):
            raise
        from evaltui.models.schemas import describe_problems

        raise _Invalid(describe_problems(error.errors())) from None
