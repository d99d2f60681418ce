"""Gets one valid judgement: from the cache, from an identical request in flight, or by asking."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from time import monotonic, time
from typing import Any

import msgspec

from evaltui.context.awaiting import call
from evaltui.context.call import milliseconds
from evaltui.context.waiting import wait
from evaltui.core.errors import MediaNotShown, ModelError
from evaltui.core.media import Attachment
from evaltui.core.secrets import redact
from evaltui.core.text import one_line
from evaltui.core.values import to_text
from evaltui.llm.agent_calls import describe_request
from evaltui.llm.client import Client, current_context, reject_last_attempt
from evaltui.llm.endpoint import Endpoint
from evaltui.llm.judge_reply import NOT_VISIBLE, InvalidReply, read_reply
from evaltui.llm.limiter import Cache, active_limiter
from evaltui.llm.providers import ollama
from evaltui.llm.request import ModelRequest
from evaltui.llm.schemas import schema_forms
from evaltui.llm.withholding import withhold_secrets
from evaltui.replay.exchange import RecordedReply
from evaltui.results.records import Attempt
from evaltui.traces.messages import Message
from evaltui.traces.thinking import split_thinking

_KEY_VERSION = 1  # raise it when the same question would be put to the model in other words


class JudgeCall:
    """One prompt for a judge, with the schema and the check that its reply must pass."""

    def __init__(
        self,
        client: Client,
        instructions: str,
        prompt: str,
        schema: Any,
        validate: Callable[[Any], object] | None,
        attachments: tuple[Attachment, ...] = (),
    ) -> None:
        self.client = client
        self.instructions = instructions
        self.prompt = prompt
        self.attachments = attachments
        self.schema = schema
        self.validate = validate
        self.context = current_context("scorer")

    def answer(self) -> Any:
        """Get the validated reply. A cached one that fails validation is asked for afresh."""
        context, endpoint = self.context, self.client.endpoint()
        limiter = active_limiter.get()
        if endpoint is None or context.role == "target":
            return self._ask(endpoint)[1]
        replayer = limiter.replayer
        if not (replayer.file_name or replayer.on_reply):
            return self._cached_or_asked(endpoint)[1]
        described = describe_request(self._request(self.instructions, self.prompt), self.client.options)
        call = replayer.call(context, "", described, is_judgement=True)
        if recorded := limiter.recorded_reply(call, context):
            self._record_hit(recorded.body, monotonic())
            try:
                return self._accept(recorded.body)
            except InvalidReply as invalid:
                raise ModelError(f"The reply in {replayer.file_name} is no longer valid: {invalid}") from None
        text, value = self._cached_or_asked(endpoint)
        call.save(RecordedReply(200, {}, 0.0, text))
        return value

    def _request(self, instructions: str, prompt: str) -> ModelRequest:
        return ModelRequest(instructions, (Message("user", prompt, attachments=self.attachments),), schema=self.schema)

    def _cached_or_asked(self, endpoint: Endpoint) -> tuple[str, Any]:
        context, limiter = self.context, active_limiter.get()
        if (cache := limiter.cache) is None:
            return self._ask(endpoint)
        key, fresh = self._key(endpoint), context.item_context.fresh
        since = (limiter.replayer.validity.not_before(context.item_context.case_id) or time()) if fresh else 0.0
        # Joined before the look-up, or a reply that lands between the two would be paid for again.
        pending, leads = limiter.join_request((key, fresh))
        try:
            if leads:
                if not fresh:
                    limiter.shared.await_earlier_request(context, key)
                known = cache.get(key, since)
            else:
                wait(context, "waiting for an identical request", pending.answered.wait, queueing=True)
                known = pending.reply
            if (answer := self._reuse(known)) is None:
                since = since if known is None else time()  # so that the new reply replaces the invalid one
                with limiter.shared.turn_to_ask(context, key) as others_ask:
                    answer = self._reuse(cache.get(key, since)) if others_ask else None
                    answer = answer or self._ask_and_save(endpoint, cache, key, since)
            pending.reply = answer[0]
            return answer
        finally:
            if leads:
                limiter.end_request((key, fresh))

    def _reuse(self, known: str | None) -> tuple[str, Any] | None:
        """Take a reply that is paid for already, unless it fails validation."""
        if known is None:
            return None
        started = monotonic()
        try:
            value = self._accept(known)
        except InvalidReply:
            return None
        active_limiter.get().count_cached(self.context)
        self._record_hit(known, started)
        return known, value

    def _ask_and_save(self, endpoint: Endpoint, cache: Cache, key: str, since: float) -> tuple[str, Any]:
        with active_limiter.get().in_flight.tracking(key, self.context.item_context):
            text, value = self._ask(endpoint)
            is_saved = cache.put(key, text, since)
        # Another command may have asked at the same time. All take the saved reply, as the next run will.
        if not is_saved and (saved := cache.get(key, since)) is not None and saved != text:
            with suppress(InvalidReply):
                text, value = saved, self._accept(saved)
                self.context.ensure_stats().reply = saved
        return text, value

    def _key(self, endpoint: Endpoint) -> str:
        """The cache key. It is made from the prompt with its secrets, so it does not depend on which are known."""
        options = self.client.options
        parts: tuple[Any, ...] = (
            _KEY_VERSION,
            endpoint.identity,
            to_text(self.instructions),
            to_text(self.prompt),
            None if self.schema is None else schema_forms(self.schema).digest,
            options.max_tokens,
            options.temperature,
            options.extra_body,
            self.context.item_context.trial,
        )
        if endpoint.is_ollama and len(self.instructions) + len(self.prompt) > ollama.LONG_PROMPT:
            parts += ("whole prompt",)  # older stores may hold the reply to a prompt that Ollama had cut
        parts += tuple(attachment.digest for attachment in self.attachments)
        if any(attachment.url for attachment in self.attachments):
            # The file there may change unseen, so its judgement serves only this command or watch.
            replayer = active_limiter.get().replayer
            parts += (replayer.validity.session or replayer.began,)
        return sha256(msgspec.json.encode(parts)).hexdigest()

    def _record_hit(self, text: str, started: float) -> None:
        stats = self.context.ensure_stats()
        stats.model, stats.reply = self.client.options.label, redact(text)
        stats.cached += 1
        stats.attempts.append(Attempt(milliseconds(monotonic() - started), cached=True))

    def _ask(self, endpoint: Endpoint | None) -> tuple[str, Any]:
        instructions, first_prompt = self.instructions, self.prompt
        if endpoint is not None:
            instructions, first_prompt = withhold_secrets(instructions, first_prompt)
        prompt = first_prompt
        for _ in range(2):
            reply = self.client.complete(self._request(instructions, prompt), endpoint, self.context)
            text = redact(reply.text)
            try:
                if reply.invalid:
                    raise InvalidReply(reply.invalid)
                return text, self._accept(text)
            except InvalidReply as invalid:
                problem = one_line(redact(str(invalid)), 1000).rstrip(".")
            reject_last_attempt(self.context, problem)
            prompt = (
                f"{first_prompt}\n\nAn earlier reply to this could not be used: {problem}. "
                f"Answer again{'' if self.schema is None else ', with JSON only'}."
            )
        raise ModelError(f"{self.client.options.label} gave an invalid reply twice: {problem}.")

    def _accept(self, text: str) -> Any:
        if self.attachments and NOT_VISIBLE in split_thinking(text)[1]:
            raise MediaNotShown(f"{self.client.options.label} says that it cannot see an attachment")
        value = read_reply(text, self.schema, self.prompt)
        if self.validate is not None:
            try:
                call(self.validate, value)
            except ValueError as error:
                raise InvalidReply(str(error) or "it failed validation") from None
        return value
