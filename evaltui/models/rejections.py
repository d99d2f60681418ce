"""Reads a provider's error, and decides what can be done about it."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

from evaltui.base.secrets import redact
from evaltui.base.text import one_line
from evaltui.base.values import to_text
from evaltui.models.endpoint import Endpoint

Remedy = Literal[
    "retry",  # it may pass
    "reconnect",  # nothing was sent; calls stop if that lasts
    "stop",  # every later call would fail too
    "give up",  # on this request alone
    "drop schema",
    "rename limit",
    "unknown",  # a refusal that names no cause
]

_NO_MONEY = re.compile(
    r"insufficient_quota|credit_balance|credit balance is too low|spend_limit_reached|billing_hard_limit"
)
_BAD_KEY = re.compile(r"api_key_invalid|invalid_api_key|api key not valid|valid api key|api key expired")
_NO_MODEL = re.compile(r"model_not_found|deploymentnotfound|not a valid model|invalid model|unknown model")
_THIS_PROMPT = re.compile(r"content_filter|moderation|flagged|context[ _](length|size|window)|too long|too large")
_SCHEMA = re.compile(r"response_?format|json_?schema|response_?schema|output_config|structured.output|grammar")
_UNSUPPORTED = re.compile(r"unsupported|not support|unknown|unrecognized|not permitted|not allowed|deprecated")


class Rejection(Exception):
    """One request failed. `summary` is a few words for the display while a retry waits."""

    def __init__(self, remedy: Remedy, problem: str, summary: str = "", retry_after: float | None = None) -> None:
        super().__init__(problem)
        self.remedy = remedy
        self.problem = problem
        self.summary = summary
        self.retry_after = retry_after


def quote(text: str, endpoint: Endpoint, limit: int = 400) -> str:
    """A server's words, safe to show. Keys go before the text is cut, or half of one could stay."""
    text = redact(text)
    if len(endpoint.key) >= 4:  # `redact` passes over keys that look like words
        text = re.sub(rf"(?<!\w){re.escape(endpoint.key)}(?!\w)", "[redacted]", text)
    return one_line(text, limit)


def classify(
    status: int, error: Any, headers: Mapping[str, str], endpoint: Endpoint, sent: dict[str, Any]
) -> Rejection:
    """`error` is the decoded body, its text, or the error object inside a 200."""
    if isinstance(error, list) and error:  # Gemini wraps it
        error = error[0]
    if isinstance(error, dict):
        error = error.get("error") or error
    details = error if isinstance(error, dict) else {}
    if 200 <= status < 300:
        code = str(details.get("code"))
        status = int(code) if re.fullmatch(r"[45][0-9][0-9]", code) else 502
    words = to_text(error).lower()
    said = quote(to_text(details.get("message") or details.get("detail") or error), endpoint).rstrip(".")
    problem = f"answered {status}: {said}." if said else f"answered {status}."

    if status == 402 or _NO_MONEY.search(words):
        return Rejection("stop", f"{problem} The account is out of credit or over its spending limit.")
    if status == 401 or (status == 400 and _BAD_KEY.search(words)):
        return Rejection("stop", f"{problem} {endpoint.key_hint}")
    if status < 400:
        target = quote(headers.get("location", "another address").partition("?")[0], endpoint)
        return Rejection("stop", f"redirects to {target}. Keys do not follow redirects: set base_url to the new place.")
    if status in (404, 405) or (status == 400 and _NO_MODEL.search(words)):
        return Rejection("stop", f"{problem} Check the model's name, and the address {endpoint.address}.")
    if status in (400, 403, 413, 422) and _THIS_PROMPT.search(words):
        return Rejection("give up", problem)
    if status in (403, 407):
        return Rejection("stop", f"{problem} {endpoint.key_hint}")
    has_schema = "response_format" in sent or "format" in sent.get("output_config", ())
    if has_schema and status in (400, 422, 500, 501) and _SCHEMA.search(words):
        return Rejection("drop schema", problem)
    if status in (400, 422):
        return _refused_field(problem, words, details.get("param"), sent) or Rejection(
            "unknown" if has_schema else "give up", problem
        )
    advice = headers.get("x-should-retry")
    if advice == "true" or (advice != "false" and (status in (408, 409, 429) or status >= 500)):
        summary = {429: "rate limited", 503: "overloaded", 529: "overloaded"}.get(status, f"server error {status}")
        return Rejection("retry", problem, summary, retry_after(headers))
    return Rejection("give up", problem)


def _refused_field(problem: str, words: str, param: Any, sent: dict[str, Any]) -> Rejection | None:
    for field in sent:
        if field in ("model", "messages", "system", "response_format", "output_config"):
            continue
        if field == param or (_UNSUPPORTED.search(words) and re.search(rf"\b{re.escape(field.lower())}\b", words)):
            if field in ("max_tokens", "max_completion_tokens"):
                return Rejection("rename limit" if _UNSUPPORTED.search(words) else "give up", problem)
            return Rejection("stop", f"{problem} Change or remove `{field}`, or choose another model.")
    return None


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that the server asks us to wait."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            if (seconds := float(headers[name]) * unit) >= 0:
                return seconds
    from email.utils import mktime_tz, parsedate_tz

    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers.get("retry-after", "")):
            return max(mktime_tz(date) - time.time(), 0.0)
    return None
