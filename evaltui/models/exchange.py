"""Gets one reply from a server: queues, sends, retries, and adapts to what the server does not take."""

from __future__ import annotations

import json
from random import Random
from time import monotonic
from typing import TYPE_CHECKING, Any

import msgspec

from evaltui.base.activity import Activity, milliseconds
from evaltui.base.errors import ModelError, TimedOut
from evaltui.base.text import plural
from evaltui.base.values import to_data
from evaltui.models import anthropic_protocol, openai_protocol, transport
from evaltui.models.gateway import gateway_of
from evaltui.models.rejections import Rejection, classify, quote
from evaltui.models.schemas import shape_of
from evaltui.models.waiting import until, wait
from evaltui.results.records import Attempt, Usage

if TYPE_CHECKING:
    import httpx

    from evaltui.models.endpoint import Endpoint
    from evaltui.models.options import Options
    from evaltui.models.request import Reply, Request

RETRIES = 4
CONNECT_RETRIES = 2
FIRST_BACKOFF = 0.5
LONGEST_BACKOFF = 8.0
LONGEST_RETRY_AFTER = 120.0
# How long others hold back to see whether an unknown server refuses the first schema. A refusal comes quickly.
LOCAL_GRACE = 0.015
REMOTE_GRACE = 1.0

_jitter = Random()  # the user may have seeded the shared one


class Exchange:
    def __init__(self, endpoint: Endpoint, options: Options, request: Request, activity: Activity) -> None:
        self.endpoint = endpoint
        self.options = options
        self.request = request
        self.activity = activity
        self.gateway = gateway_of(activity)
        self.lane = self.gateway.lane(endpoint)
        self.protocol = anthropic_protocol if endpoint.provider.protocol == "anthropic" else openai_protocol
        self.shape = None if request.schema is None else shape_of(request.schema)
        self.schema = self.shape.strict(endpoint.provider.protocol) if self.shape else None
        self.limit_field: str | None = None  # set once the usual name has been refused
        self.suspects_schema = False
        self.retries = 0
        self.began = monotonic()

    def run(self) -> Reply:
        transport.load()
        while True:
            with self.gateway.slot(self.activity, self.endpoint.provider.name, self.lane):
                leads = self._leads_or_holds_back()
                body = self._body()
                started = monotonic()
                try:
                    reply = self._send(body)
                    self._learn_from_success()
                    self._note(started, None)
                    return reply
                except TimedOut:
                    self._note(started, "no complete reply in time")
                    raise
                except Rejection as rejection:
                    self._note(started, rejection.problem)
                    # Decided while the slot is held, so that the next in the queue knows.
                    pause = self._decide(rejection, body)
                finally:
                    if leads:
                        self.lane.first_answered.set()
            if pause is not None:
                seconds, why = pause
                self.gateway.refuse_if_stopped(self.activity, self.lane)
                wait(self.activity, why, until(monotonic() + seconds, self.lane.halted), queueing=False)

    def _leads_or_holds_back(self) -> bool:
        lane = self.lane
        if self.schema is None or lane.takes_schemas is not None:
            return False
        if lane.first_sent is None:
            lane.first_sent = monotonic()
            return True
        end = lane.first_sent + (LOCAL_GRACE if self.endpoint.is_local else REMOTE_GRACE)
        if monotonic() < end:
            wait(self.activity, "waiting for the server's first reply", until(end, lane.first_answered), queueing=True)
        return False

    def _body(self) -> dict[str, Any]:
        request, options, shape = self.request, self.options, self.shape
        if self.lane.takes_schemas is False or request.schema in self.lane.refused_schemas:
            self.schema = None
        instructions = request.instructions
        # Many servers only constrain the output, or ignore the schema, so the model would never see its meaning.
        if shape and (self.schema is None or not self.endpoint.shows_schema):
            instructions = f"{instructions}\n\n{shape.in_words}".lstrip()
        body: dict[str, Any] = {"model": self.endpoint.name}
        body |= self.protocol.write(request, instructions, self.schema, shape.name if shape else "")
        if limit := options.max_tokens or self.protocol.DEFAULT_MAX_TOKENS:
            body[self.limit_field or self.lane.limit_field] = limit
        if options.temperature is not None:
            body["temperature"] = options.temperature
        for name, value in (options.extra_body or {}).items():
            ours = body.get(name)
            body[name] = value | ours if isinstance(ours, dict) and isinstance(value, dict) else value
        return body

    def _send(self, body: dict[str, Any]) -> Reply:
        import httpx

        activity, endpoint = self.activity, self.endpoint
        content = encode(body)
        if monotonic() >= activity.deadline:
            raise activity.timed_out()
        self.gateway.count_live(activity, self.lane)
        try:
            response = transport.send(
                "POST", endpoint.url, headers=endpoint.headers, content=content, deadline=activity.deadline
            )
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            self.gateway.count_unsent(activity)
            problem = f"cannot be reached at {endpoint.address}: {quote(str(error), endpoint)}."
            raise Rejection("reconnect", problem, "cannot connect") from None
        except httpx.TimeoutException:
            raise TimedOut(
                f"{self.options.label} gave no complete reply within {activity.scope.timeout:g} s. "
                "Raise `timeout` if it needs more."
            ) from None
        except httpx.HTTPError as error:
            problem = f"broke off its reply: {quote(str(error), endpoint).rstrip('.') or type(error).__name__}."
            raise Rejection("retry", problem, "connection lost") from None
        except (httpx.InvalidURL, ImportError, OSError, ValueError) as error:
            self.gateway.count_unsent(activity)
            problem = f"cannot be called: {quote(str(error), endpoint).rstrip('.')}."
            raise Rejection("stop", f"{problem} Check its address, and the proxy and SSL_CERT variables.") from None
        self.lane.last_response = monotonic()
        return self._read(response, body)

    def _read(self, response: httpx.Response, sent: dict[str, Any]) -> Reply:
        try:
            body = json.loads(response.content)
        except (ValueError, RecursionError):
            body = response.text
        if not response.is_success:
            raise classify(response.status_code, body, response.headers, self.endpoint, sent)
        try:
            if error := self.protocol.error_in(body[0] if isinstance(body, list) else body):
                raise classify(response.status_code, error, response.headers, self.endpoint, sent)
            reply: Reply = self.protocol.read(body, sum(len(each.tool_calls) for each in self.request.messages))
        except (LookupError, TypeError, AttributeError, RecursionError):
            problem = f"sent something other than a model's reply: {quote(response.text, self.endpoint, 200)!r}."
            raise Rejection("retry", problem, "unreadable reply") from None
        if reply.tokens is not None:
            self.gateway.count_usage(self.activity, Usage(self.options.label, *reply.tokens))
        return reply

    def _note(self, started: float, error: str | None) -> None:
        self.activity.metered().attempts.append(Attempt(milliseconds(monotonic() - started), error))

    def _learn_from_success(self) -> None:
        if self.limit_field:
            self.lane.limit_field = self.limit_field
        if self.schema is not None:
            self.lane.takes_schemas = True
        elif self.suspects_schema:
            self._remember_refused_schema()

    def _remember_refused_schema(self) -> None:
        self.lane.refused_schemas.add(self.request.schema)
        if self.lane.takes_schemas is None:  # a server that has taken another schema only dislikes this one
            self.lane.takes_schemas = False

    def _decide(self, rejection: Rejection, sent: dict[str, Any]) -> tuple[float, str] | None:
        """How long to wait before the next try, and why; None to try again at once. Raises to give up."""
        remedy, message = rejection.remedy, f"{self.options.label} {rejection.problem}"
        if remedy == "drop schema":
            self._remember_refused_schema()
            return None
        if remedy == "unknown" and not self.endpoint.shows_schema:
            self.schema, self.suspects_schema = None, True
            return None
        if remedy == "rename limit" and self.limit_field is None and self.protocol is openai_protocol:
            self.limit_field = "max_completion_tokens" if "max_tokens" in sent else "max_tokens"
            return None
        if remedy == "stop":
            raise self.gateway.stop(self.lane, message) from None
        if remedy not in ("retry", "reconnect"):
            raise ModelError(message) from None
        return self._back_off(rejection, message)

    def _back_off(self, rejection: Rejection, message: str) -> tuple[float, str]:
        allowed, unreachable = self.options.retries, rejection.remedy == "reconnect"
        if allowed is None:
            allowed = CONNECT_RETRIES if unreachable else RETRIES
        if self.retries >= allowed:
            if unreachable and self.lane.last_response < self.began:  # or else the server is there, only busy
                raise self.gateway.stop(self.lane, f"{message} Check that the server is running there.") from None
            tries = f" Gave up after {plural(self.retries + 1, 'attempt')}." if self.retries else ""
            raise ModelError(message + tries) from None
        seconds = rejection.retry_after
        if seconds is None:
            seconds = min(FIRST_BACKOFF * 2 ** min(self.retries, 16), LONGEST_BACKOFF) * _jitter.uniform(0.75, 1)
        elif seconds > LONGEST_RETRY_AFTER:
            raise ModelError(f"{message} It asks for a wait of {seconds:.0f} s, which is too long.") from None
        if monotonic() + seconds >= self.activity.deadline:
            limit = self.activity.scope.timeout
            raise TimedOut(f"{message} The `timeout` of {limit:g} s leaves no time for another try.") from None
        self.retries += 1
        return seconds, f"{rejection.summary}, retry {self.retries} of {allowed} in {round(seconds, 1):g} s"


def encode(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # half of a surrogate pair
        return msgspec.json.encode(to_data(value))
