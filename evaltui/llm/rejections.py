"""Reads a provider's error, and decides what can be done about it."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any, NamedTuple

from evaltui.core.lazy import lazy_pattern
from evaltui.core.secrets import redact
from evaltui.core.text import one_line
from evaltui.core.values import to_text
from evaltui.llm.endpoint import Endpoint


class Remedy(Enum):
    """What the client does about a failed request."""

    RETRY = auto()  # the fault may pass
    RECONNECT = auto()  # nothing was sent; calls stop if that lasts
    STOP = auto()  # every later call would fail too
    GIVE_UP = auto()  # on this request alone
    RENEW_KEY = auto()  # if a function gives the key; otherwise stop
    DROP_SCHEMA = auto()
    SUSPECT_SCHEMA = auto()  # the refusal names no cause, and a schema was sent
    RENAME_LIMIT = auto()
    USE_RESPONSES = auto()
    REFUSE_MEDIA = auto()  # give up on this request; those without attachments may well succeed


_NO_MONEY = lazy_pattern(
    r"insufficient_quota|credit_balance|credit balance is too low|spend_limit_reached|billing_hard_limit"
    r"|api usage (limit|threshold)"
)
_DAILY_QUOTA = lazy_pattern(r'"quotaid": ?"[^"]*perday')
_BAD_KEY = lazy_pattern(r"api_key_invalid|invalid_api_key|api key not valid|(valid|incorrect) api key|api key expired")
_NEEDS_RESPONSES = lazy_pattern(r"v1/responses|responses api|chatcompletion operation does not work")
_NO_MODEL = lazy_pattern(r"model_not_found|deploymentnotfound|not a valid model|invalid model|unknown model")
_THIS_PROMPT = lazy_pattern(r"content_filter|moderation|flagged|context[ _](length|size|window)|too long|too large")
_SCHEMA = lazy_pattern(
    r"response_?format|json_?schema|response_?schema|output_config|text\.format|structured.output|grammar"
)
_MEDIA = lazy_pattern(r"\bimages?\b|image_url|input_image|multi-?modal|\bpdf\b|media.type|mime.?type|content part")
_UNSUPPORTED = lazy_pattern(r"unsupported|not support|unknown|unrecognized|not permitted|not allowed|deprecated")
_CORE_FIELDS = ("model", "messages", "input", "system", "instructions", "response_format", "output_config", "text")


class Rejection(Exception):
    """One request failed. `summary` is a few words for the display while a retry waits."""

    def __init__(self, remedy: Remedy, problem: str, summary: str = "", retry_after: float | None = None) -> None:
        super().__init__(problem)
        self.remedy = remedy
        self.problem = problem
        self.summary = summary
        self.retry_after = retry_after


def quote(text: str, endpoint: Endpoint, limit: int = 400) -> str:
    """Mask keys in a server's text, then cut it to one line. In the other order, half of a key could stay."""
    text = redact(text)
    if len(endpoint.key) >= 4:  # `redact` passes over keys that look like words
        text = re.sub(rf"(?<!\w){re.escape(endpoint.key)}(?!\w)", "[redacted]", text)
    return one_line(text, limit)


class _ProviderError(NamedTuple):
    status: int
    details: dict[str, Any]
    words: str  # the whole error in lower case, to search
    problem: str  # to show


def classify(
    status: int,
    error: Any,
    headers: Mapping[str, str],
    endpoint: Endpoint,
    sent: dict[str, Any],
    has_media: bool = False,
) -> Rejection:
    """Choose the remedy for a provider's error: the decoded body, its text, or the error object inside a 200."""
    failure = _read_error(status, error, endpoint)
    wait = retry_after(headers)
    if failure.status == 402 and wait is not None:  # OpenRouter's credit is only held by requests in flight
        return Rejection(Remedy.RETRY, failure.problem, "credit in use", wait)
    if failure.status < 400:
        target = quote(headers.get("location", "another address").partition("?")[0], endpoint)
        return Rejection(
            Remedy.STOP, f"redirects to {target}. Keys do not follow redirects: set base_url to the new place."
        )
    if has_media and _is_media_fault(failure):
        return Rejection(Remedy.REFUSE_MEDIA, failure.problem)
    if rejection := _account_fault(failure, endpoint) or _request_fault(failure, endpoint, sent):
        return rejection
    status, advice = failure.status, headers.get("x-should-retry")
    if advice == "true" or (advice != "false" and (status in (408, 409, 429) or status >= 500)):
        summary = {429: "rate limited", 503: "overloaded", 529: "overloaded"}.get(status, f"server error {status}")
        return Rejection(Remedy.RETRY, failure.problem, summary, _retry_delay(failure) if wait is None else wait)
    return Rejection(Remedy.GIVE_UP, failure.problem)


def _is_media_fault(failure: _ProviderError) -> bool:
    """OpenRouter answers 404 if a model takes no images, and llama.cpp and Ollama answer 500."""
    names_media = failure.status in (400, 404, 422, 500, 501) and _MEDIA.search(failure.words)
    return failure.status in (413, 415) or bool(names_media and not _NEEDS_RESPONSES.search(failure.words))


def _read_error(status: int, error: Any, endpoint: Endpoint) -> _ProviderError:
    if isinstance(error, list) and error:  # Gemini wraps it
        error = error[0]
    if isinstance(error, dict):
        error = error.get("error") or error
    details = error if isinstance(error, dict) else {}
    if 200 <= status < 300:
        code = str(details.get("code"))
        status = int(code) if re.fullmatch(r"[45][0-9][0-9]", code) else 502
    said = quote(to_text(details.get("message") or details.get("detail") or error), endpoint).rstrip(".")
    problem = f"answered {status}: {said}." if said else f"answered {status}."
    return _ProviderError(status, details, to_text(error).lower(), problem)


def _account_fault(failure: _ProviderError, endpoint: Endpoint) -> Rejection | None:
    """The rejection for a fault of the account or its key, if that is the cause."""
    status, _, words, problem = failure
    if status == 402 or _NO_MONEY.search(words):
        return Rejection(Remedy.STOP, f"{problem} The account is out of credit or over its spending limit.")
    if status == 429 and _DAILY_QUOTA.search(words):
        return Rejection(Remedy.STOP, f"{problem} The account's quota for the day is used up.")
    if status == 401 or (status == 400 and _BAD_KEY.search(words)):
        return Rejection(Remedy.RENEW_KEY, f"{problem} {endpoint.key_hint}")
    return None


def _request_fault(failure: _ProviderError, endpoint: Endpoint, sent: dict[str, Any]) -> Rejection | None:
    """The rejection for a fault in what was asked, if that is the cause."""
    status, _, words, problem = failure
    can_switch = endpoint.responses_url and "messages" in sent
    if status in (400, 404) and can_switch and _NEEDS_RESPONSES.search(problem.lower()):
        return Rejection(Remedy.USE_RESPONSES, problem)
    if status in (404, 405) or (status == 400 and _NO_MODEL.search(words)):
        return Rejection(Remedy.STOP, f"{problem} Check the model's name, and the address {endpoint.address}.")
    if status in (400, 403, 413, 422) and _THIS_PROMPT.search(words):
        return Rejection(Remedy.GIVE_UP, problem)
    if status in (403, 407):
        return Rejection(Remedy.RENEW_KEY, f"{problem} {endpoint.key_hint}")
    has_schema = "response_format" in sent or any("format" in sent.get(name, ()) for name in ("output_config", "text"))
    if has_schema and status in (400, 422, 500, 501) and _SCHEMA.search(words):
        return Rejection(Remedy.DROP_SCHEMA, problem)
    if status in (400, 422):
        return _refused_field(failure, sent) or Rejection(
            Remedy.SUSPECT_SCHEMA if has_schema else Remedy.GIVE_UP, problem
        )
    return None


def _refused_field(failure: _ProviderError, sent: dict[str, Any]) -> Rejection | None:
    _, details, words, problem = failure
    unsupported = _UNSUPPORTED.search(words)
    for field in sent:
        if field in _CORE_FIELDS:
            continue
        if field == details.get("param") or (unsupported and re.search(rf"\b{re.escape(field.lower())}\b", words)):
            if field in ("max_tokens", "max_completion_tokens"):
                return Rejection(Remedy.RENAME_LIMIT if unsupported else Remedy.GIVE_UP, problem)
            return Rejection(Remedy.STOP, f"{problem} Change or remove `{field}`, or choose another model.")
    return None


def _retry_delay(failure: _ProviderError) -> float | None:
    """The seconds to wait that Google's errors give in their body, in place of a header."""
    delay = re.search(r'"retrydelay": ?"(\d+(?:\.\d+)?)s"', failure.words)
    return float(delay[1]) if delay else None


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds to wait that a response's headers ask for."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            if (seconds := float(headers[name]) * unit) >= 0:
                return seconds
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(headers.get("retry-after", ""))
        return max(date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time(), 0.0)
    return None
