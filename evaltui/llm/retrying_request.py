"""Gets one reply from a server: queues, sends, retries, and adapts to what the server does not take."""

from __future__ import annotations

import json
from random import Random
from time import monotonic
from types import ModuleType
from typing import Any

import msgspec
from msgspec.structs import replace

import evaltui.analysis.price_table  # noqa: F401 - now, so that no call has to
from evaltui.analysis.pricing import priced, stated_cost
from evaltui.context.call import CallContext, milliseconds
from evaltui.context.waiting import until, wait
from evaltui.core.errors import MediaNotShown, ModelError, TimedOut
from evaltui.core.secrets import redact
from evaltui.core.text import plural
from evaltui.core.values import to_data
from evaltui.llm import transport
from evaltui.llm.attachments import adapt_documents, check_attachments
from evaltui.llm.endpoint import Endpoint, Misconfigured, with_fresh_key
from evaltui.llm.http_response import CannotSend, ConnectionLost, DeadlinePassed, HttpResponse, Unreachable
from evaltui.llm.limiter import active_limiter
from evaltui.llm.options import Options
from evaltui.llm.providers import anthropic_messages, chat_completions, ollama, responses
from evaltui.llm.rejections import Rejection, Remedy, classify, quote
from evaltui.llm.request import ModelReply, ModelRequest
from evaltui.llm.schemas import schema_forms
from evaltui.results.records import Attempt, Usage

RETRIES = 4
CONNECT_RETRIES = 2
FIRST_BACKOFF = 0.5
LONGEST_BACKOFF = 8.0
LONGEST_RETRY_AFTER = 120.0
FIRST_SCHEMA_GRACE = 1.0  # how long others wait to see whether an unknown server refuses it. A refusal comes quickly.

_jitter = Random()  # the user may have seeded the shared one


class RetryingRequest:
    """One request to a model, with all its attempts."""

    def __init__(self, endpoint: Endpoint, options: Options, request: ModelRequest, context: CallContext) -> None:
        self.endpoint = endpoint
        self.options = options
        self.request = request
        self.context = context
        self.limiter = active_limiter.get()
        self.state = self.limiter.state_of(endpoint)
        self.forms = None if request.schema is None else schema_forms(request.schema)
        self.schema = self.forms.strict(endpoint.provider.protocol) if self.forms else None
        self.needs_responses = False  # set once Chat Completions has refused this request
        self.renewed_key = False
        self.limit_field: str | None = None  # set once the usual name has been refused
        self.suspects_schema = False
        self.retries = 0
        self.has_media = bool(request.attachments)
        if self.has_media:
            check_attachments(request)
        self.began = monotonic()

    def run(self) -> ModelReply:
        """Send until a reply comes, or raise the `ModelError` or `TimedOut` that ends the attempts."""
        while True:
            with self.limiter.slot(self.context, self.endpoint.provider.name, self.state):
                endpoint = self._authorized_endpoint()
                is_first = self._await_first_schema()
                protocol = self._protocol()
                body = self._body(protocol)
                started = monotonic()
                try:
                    reply = self._send(endpoint, protocol, body)
                    self._learn_from_success()
                    self._record_attempt(started, None)
                    return reply
                except TimedOut:
                    self._record_attempt(started, "no complete reply in time")
                    raise
                except Rejection as rejection:
                    self._record_attempt(started, rejection.problem)
                    # Decided while the slot is held, so that the next in the queue knows.
                    pause = self._decide(rejection, body)
                finally:
                    if is_first:
                        self.state.first_answered.set()
            if pause is not None:
                seconds, why = pause
                self.limiter.refuse_if_stopped(self.context, self.state)
                wait(self.context, why, until(monotonic() + seconds, self.state.halted), queueing=False)

    def _authorized_endpoint(self) -> Endpoint:
        """The endpoint with the key to send now. A key function runs after queueing, so that its key is fresh."""
        if not callable(self.options.api_key):
            return self.endpoint
        self.limiter.refuse_if_stopped(self.context, self.state)
        try:
            return with_fresh_key(self.endpoint, self.options.api_key)
        except Misconfigured as problem:
            raise ModelError(redact(f"{self.options.label} cannot be called: {problem}")) from None

    def _protocol(self) -> ModuleType:
        if self.endpoint.provider.protocol == "anthropic":
            return anthropic_messages
        chosen = self.endpoint.url == self.endpoint.responses_url
        refused = self.needs_responses or bool(self.request.tools) in self.state.needs_responses
        return responses if chosen or refused else chat_completions

    def _await_first_schema(self) -> bool:
        """Wait briefly for the server's answer to the first schema. Returns whether this request is that first one."""
        state, settings = self.state, self.limiter.shared.settings
        if self.schema is None or state.takes_schemas is not None:
            return False
        if self.endpoint.is_local and settings.max_calls is None and settings.max_judge_calls is None:
            return False  # more refusals would cost nothing
        if state.first_sent is None:
            state.first_sent = monotonic()
            return True
        end = state.first_sent + FIRST_SCHEMA_GRACE
        if monotonic() < end:
            wait(self.context, "waiting for the server's first reply", until(end, state.first_answered), queueing=True)
        return False

    def _body(self, protocol: ModuleType) -> dict[str, Any]:
        request, options, forms = self.request, self.options, self.forms
        if self.state.takes_schemas is False or request.schema in self.state.refused_schemas:
            self.schema = None
        instructions = request.instructions
        # Many servers only constrain the output, or ignore the schema, so the model would never see its meaning.
        if forms and (self.schema is None or not self.endpoint.shows_schema):
            instructions = f"{instructions}\n\n{forms.in_words}".lstrip()
        body: dict[str, Any] = {"model": self.endpoint.name}
        body |= protocol.write(request, instructions, self.schema, forms.name if forms else "")
        if self.has_media and protocol is chat_completions:
            adapt_documents(body, self.endpoint.provider.name)
        limit_field, extra_body = self.limit_field or self.state.limit_field, options.extra_body or {}
        if protocol is responses:
            limit_field, extra_body = "max_output_tokens", responses.translate_extra_body(extra_body)
        if limit := options.max_tokens or protocol.DEFAULT_MAX_TOKENS:
            body[limit_field] = limit
        if options.temperature is not None:
            body["temperature"] = options.temperature
        for name, value in extra_body.items():
            ours = body.get(name)
            body[name] = value | ours if isinstance(ours, dict) and isinstance(value, dict) else value
        return body

    def _send(self, endpoint: Endpoint, protocol: ModuleType, body: dict[str, Any]) -> ModelReply:
        context, content = self.context, _encode(body)
        url = (protocol is responses and endpoint.responses_url) or endpoint.url
        if monotonic() >= context.deadline:
            raise context.timed_out()
        self.limiter.check_price(context, self.options.label, endpoint.address)
        self.limiter.admit(context, self.state)
        context.ensure_stats().live += 1
        try:
            response = transport.send("POST", url, headers=endpoint.headers, content=content, deadline=context.deadline)
        except Unreachable as error:
            self._count_unsent()
            problem = f"cannot be reached at {endpoint.address}: {quote(str(error), endpoint)}."
            raise Rejection(Remedy.RECONNECT, problem, "cannot connect") from None
        except DeadlinePassed:
            raise TimedOut(
                f"{self.options.label} gave no complete reply within {context.item_context.timeout:g} s. "
                "Raise `timeout` if it needs more."
            ) from None
        except ConnectionLost as error:
            problem = f"broke off its reply: {quote(str(error), endpoint).rstrip('.')}."
            raise Rejection(Remedy.RETRY, problem, "connection lost") from None
        except CannotSend as error:
            self._count_unsent()
            problem = f"cannot be called: {quote(str(error), endpoint).rstrip('.')}."
            raise Rejection(
                Remedy.STOP, f"{problem} Check its address, and the proxy and SSL_CERT variables."
            ) from None
        self.state.last_response = monotonic()
        return self._read(response, endpoint, protocol, body)

    def _read(
        self, response: HttpResponse, endpoint: Endpoint, protocol: ModuleType, sent: dict[str, Any]
    ) -> ModelReply:
        try:
            body = json.loads(response.content)
        except (ValueError, RecursionError):
            body = response.text
        if not response.is_success:
            raise classify(response.status_code, body, response.headers, endpoint, sent, self.has_media)
        try:
            if error := protocol.error_in(body[0] if isinstance(body, list) else body):
                raise classify(response.status_code, error, response.headers, endpoint, sent, self.has_media)
            reply: ModelReply = protocol.read(body, sum(len(message.tool_calls) for message in self.request.messages))
        except (LookupError, TypeError, AttributeError, RecursionError):
            problem = f"sent something other than a model's reply: {quote(response.text, endpoint, 200)!r}."
            raise Rejection(Remedy.RETRY, problem, "unreadable reply") from None
        reply = replace(reply, cost=stated_cost(body, response.headers))
        if reply.tokens is None:
            self.limiter.bill(self.context, Usage(self.options.label, 0, 0))  # unknown, which is not free
            return reply
        usage = priced(Usage(self.options.label, *reply.tokens), endpoint.address, reply.cost)
        self.context.ensure_stats().usage.append(usage)
        self.limiter.bill(self.context, usage)
        if protocol is chat_completions and (endpoint.is_ollama or body.get("system_fingerprint") == "fp_ollama"):
            return replace(reply, unusable=ollama.truncation(sent, reply.tokens[0]) or reply.unusable)
        return reply

    def _count_unsent(self) -> None:
        self.context.ensure_stats().live -= 1
        self.limiter.count_unsent(self.context)

    def _record_attempt(self, started: float, error: str | None) -> None:
        self.context.ensure_stats().attempts.append(Attempt(milliseconds(monotonic() - started), error))

    def _learn_from_success(self) -> None:
        if self.needs_responses:
            self.state.needs_responses.add(bool(self.request.tools))
        if self.limit_field:
            self.state.limit_field = self.limit_field
        if self.schema is not None:
            self.state.takes_schemas = True
        elif self.suspects_schema:
            self._remember_refused_schema()

    def _remember_refused_schema(self) -> None:
        self.state.refused_schemas.add(self.request.schema)
        if self.state.takes_schemas is None:  # a server that has taken another schema only dislikes this one
            self.state.takes_schemas = False

    def _decide(self, rejection: Rejection, sent: dict[str, Any]) -> tuple[float, str] | None:
        """How long to wait before the next try, and why; None to try again at once. Raises to give up."""
        remedy, message = rejection.remedy, f"{self.options.label} {rejection.problem}"
        if self._adapt(remedy, sent):
            return None
        if remedy in (Remedy.STOP, Remedy.RENEW_KEY):
            raise self.limiter.stop(self.state, message) from None
        if self.has_media and remedy not in (Remedy.RETRY, Remedy.RECONNECT):
            kinds = " and the ".join(sorted(set(self.request.attachments)))
            raise MediaNotShown(f"a request with the {kinds} was refused: {message}") from None
        if remedy not in (Remedy.RETRY, Remedy.RECONNECT):
            raise ModelError(message) from None
        return self._back_off(rejection, message)

    def _adapt(self, remedy: Remedy, sent: dict[str, Any]) -> bool:
        """Change the request to suit the server. Returns whether there was a change left to make."""
        if remedy is Remedy.DROP_SCHEMA and self.schema is not None:
            self._remember_refused_schema()
        elif remedy is Remedy.SUSPECT_SCHEMA and self.schema is not None and not self.endpoint.shows_schema:
            self.schema, self.suspects_schema = None, True
        elif remedy is Remedy.RENAME_LIMIT and self.limit_field is None and self.endpoint.provider.protocol == "openai":
            self.limit_field = "max_completion_tokens" if "max_tokens" in sent else "max_tokens"
        elif remedy is Remedy.USE_RESPONSES and not self.needs_responses:
            self.needs_responses = True
        elif remedy is Remedy.RENEW_KEY and callable(self.options.api_key) and not self.renewed_key:
            self.renewed_key = True
        else:
            return False
        return True

    def _back_off(self, rejection: Rejection, message: str) -> tuple[float, str]:
        allowed, unreachable = self.options.retries, rejection.remedy is Remedy.RECONNECT
        if allowed is None:
            allowed = CONNECT_RETRIES if unreachable else RETRIES
        if self.retries >= allowed:
            if unreachable and self.state.last_response < self.began:  # or else the server is there, only busy
                raise self.limiter.stop(self.state, f"{message} Check that the server is running there.") from None
            tries = f" Gave up after {plural(self.retries + 1, 'attempt')}." if self.retries else ""
            raise ModelError(message + tries) from None
        seconds = rejection.retry_after
        if seconds is None:
            seconds = min(FIRST_BACKOFF * 2 ** min(self.retries, 16), LONGEST_BACKOFF) * _jitter.uniform(0.75, 1)
        elif seconds > LONGEST_RETRY_AFTER:
            raise ModelError(f"{message} It asks for a wait of {seconds:.0f} s, which is too long.") from None
        if monotonic() + seconds >= self.context.deadline:
            limit = self.context.item_context.timeout
            raise TimedOut(f"{message} The `timeout` of {limit:g} s leaves no time for another try.") from None
        self.retries += 1
        return seconds, f"{rejection.summary}, retry {self.retries} of {allowed} in {round(seconds, 1):g} s"


def _encode(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # half of a surrogate pair
        return msgspec.json.encode(to_data(value))
