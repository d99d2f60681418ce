"""A target that is a web service."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from time import monotonic
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import msgspec

from evaltui.context.awaiting import call
from evaltui.context.call import DEFAULT_TIMEOUT, current
from evaltui.core import secrets
from evaltui.core.errors import EvaltuiError, SuiteError
from evaltui.core.text import one_line
from evaltui.core.values import to_data, to_text
from evaltui.llm import transport
from evaltui.llm.http_response import HttpResponse, TransportError
from evaltui.targets.built_in import BuiltInTarget
from evaltui.targets.inspection import extras_of

_METHODS = ("POST", "GET", "PUT", "PATCH")


class HttpTargetError(EvaltuiError):
    """The service gave no usable answer."""


class HttpTarget(BuiltInTarget):
    """Sends one request for each input. A request is never sent twice, since the first may have had an effect.

    `body` is a function of the input, and of `case`, `history` or `thread_id` if it names them; the default sends
    `{"input": …}`. Text and bytes are sent as they are, and anything else as JSON, or with GET as the query.
    `answer` is a dotted path into the JSON reply, or a function of the reply; the default is the whole reply.
    """

    def __init__(
        self,
        url: str,
        *,
        body: Callable[..., Any] | None = None,
        headers: Mapping[str, str] | None = None,
        answer: str | Callable[[Any], Any] | None = None,
        method: str = "POST",
    ) -> None:
        self.method = str(method).upper()
        if self.method not in _METHODS:
            raise SuiteError(f"method must be one of {', '.join(_METHODS)}, not {method!r}.")
        if body is not None and not callable(body):
            raise SuiteError('body must be a function of the input, such as `lambda text: {"question": text}`.')
        if not (answer is None or callable(answer) or (isinstance(answer, str) and answer)):
            raise SuiteError('answer must be a dotted path, such as "data.reply", or a function of the reply.')
        self.label = f"{self.method} {_public_address(url)}"
        self.url = url
        self.body = body
        self.headers = _checked_headers(headers or {})
        self.answer = answer
        self.extras = extras_of(body, None, "body") if body else frozenset[str]()
        transport.load()

    def __repr__(self) -> str:
        return f"<HttpTarget {self.label}>"

    def __call__(self, input: Any, *, case: Any = None, history: Any = (), thread_id: str | None = None) -> Any:
        extras = {"case": case, "history": history or [], "thread_id": thread_id}
        if self.body is None:
            payload = {"input": input}
        else:
            payload = call(self.body, input, **{name: extras[name] for name in self.extras})
        response = self._send(payload)
        if not response.is_success:
            status = f"{response.status_code} {response.reason}".strip()
            moved = " Redirects are not followed: give the final address." if 300 <= response.status_code < 400 else ""
            raise HttpTargetError(f"{self.label} answered {status}: {_excerpt(response.text)}{moved}")
        reply = self._parse(response)
        if isinstance(self.answer, str):
            return self._pick(reply, self.answer)
        return reply if self.answer is None else call(self.answer, reply)

    def _send(self, payload: Any) -> HttpResponse:
        url, headers = self.url, dict(self.headers)
        content = None if self.method == "GET" else b""
        if self.method == "GET":
            url = _with_query(url, payload)
        elif payload is not None:
            content, media_type = _encode(payload)
            headers.setdefault("content-type", media_type)
        context = current.get()
        deadline = context.deadline if context else monotonic() + DEFAULT_TIMEOUT
        try:
            return transport.send(self.method, url, headers=headers, content=content, deadline=deadline)
        except TransportError as error:
            if context and monotonic() >= deadline:
                raise context.timed_out() from None
            cause = _excerpt(str(error))
            raise HttpTargetError(f"{self.label} gave no reply: {cause}") from None

    def _parse(self, response: HttpResponse) -> Any:
        media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
        if not callable(self.answer):
            if media_type in ("text/event-stream", "application/x-ndjson"):
                raise HttpTargetError(
                    f"{self.label} streamed its reply. Ask for a whole one, or give `answer` a function of the text."
                )
            if not response.content:
                raise HttpTargetError(f"{self.label} answered {response.status_code} with an empty body.")
        text = response.text.removeprefix("\ufeff")
        declared = media_type.endswith(("/json", "+json"))
        try:
            # Plain text such as "42" stays text, but many servers send JSON objects under the wrong type.
            return msgspec.json.decode(text) if declared or text.lstrip().startswith(("{", "[")) else text
        except msgspec.DecodeError:
            if declared:
                raise HttpTargetError(f"{self.label} sent broken JSON: {_excerpt(text)}") from None
            return text

    def _pick(self, reply: Any, path: str) -> Any:
        value, walked = reply, list[str]()
        for key in path.replace("[", ".").replace("]", "").removeprefix(".").split("."):
            if isinstance(value, dict) and key in value:
                value = value[key]
            elif isinstance(value, list) and re.fullmatch(r"-?\d+", key) and -len(value) <= int(key) < len(value):
                value = value[int(key)]
            else:
                place = f'"{".".join(walked)}"' if walked else "the reply"
                raise HttpTargetError(f'{self.label} sent no "{path}": {place} {_describe(value)}')
            walked.append(key)
        if value is None:
            raise HttpTargetError(f'{self.label} sent null for "{path}": {_excerpt(to_text(reply))}')
        return value


def _public_address(url: str) -> str:
    """Register the secrets in a URL, and return it without its credentials and query."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
    except (ValueError, TypeError, AttributeError):
        valid = False
    if not valid:
        raise SuiteError('url must be a whole address, such as "http://localhost:8000/chat".')
    credential = parts.password or parts.username or ""
    for value in (credential, unquote(credential)):
        secrets.register(value)
    for name, value in parse_qsl(parts.query):
        secrets.register_field(name, value)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(headers, Mapping):
        raise SuiteError(f"headers must be a dict, not {type(headers).__name__}.")
    for name, value in headers.items():
        if not isinstance(value, str):
            hint = " Is its environment variable set?" if value is None else ""
            raise SuiteError(f'the header "{name}" must be text, not {type(value).__name__}.{hint}')
        if not (str(name).isascii() and value.isascii() and value.strip().isprintable()):
            raise SuiteError(f'the header "{name}" holds a line break or a character that is not ASCII.')
        secrets.register_field(name, value)
    return {name.lower(): value.strip() for name, value in headers.items()}


def _encode(payload: Any) -> tuple[bytes, str]:
    if isinstance(payload, bytes):
        return payload, "application/octet-stream"
    if isinstance(payload, str):
        return payload.encode(errors="replace"), "text/plain; charset=utf-8"
    return msgspec.json.encode(to_data(payload)), "application/json"


def _with_query(url: str, payload: Any) -> str:
    if not isinstance(payload, Mapping):
        raise HttpTargetError(f"With GET, body must return a dict for the query, not {type(payload).__name__}.")
    parts = urlsplit(url)
    added = urlencode({name: to_text(value) for name, value in payload.items() if value is not None})
    return parts._replace(query="&".join(filter(None, (parts.query, added)))).geturl()


def _describe(value: Any) -> str:
    if isinstance(value, dict) and value:
        return f"has the keys {_excerpt(', '.join(value))}."
    if isinstance(value, list):
        return f"is a list of {len(value)}."
    return f"is {_excerpt(to_text(value))}"


def _excerpt(text: str) -> str:
    return one_line(secrets.redact(text), 300) or "(empty)"  # masked first, since half a key would not be found
