"""Masks secrets in everything that is shown or stored: those that evaltui has seen, and those of a well-known shape."""

import json
import os
import re
import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from os import stat  # bound now, since a worker replaces `os.stat` to record what a suite depends on
from stat import S_ISREG
from types import ModuleType
from typing import Any, AnyStr
from urllib.parse import quote

import msgspec

from evaltui.core.locations import caller, is_users, stack
from evaltui.core.prefixes import shared_start
from evaltui.core.secret_names import (
    assignments,
    is_key_in_code,
    is_maskable,
    is_secret_field,
    is_secrets_file,
    secrets_in,
)
from evaltui.core.secret_shapes import find_secrets

__all__ = [
    "MASK",
    "holds_secret",
    "is_secret_field",
    "mask_shapes",
    "on_new_secret",
    "redact",
    "redact_json",
    "redact_known",
    "redact_known_json",
    "redact_source",
    "register",
    "register_as_given",
    "register_environment",
    "register_field",
    "register_variables",
    "watch_process",
]

MASK = "[redacted]"

_PREFIX_LENGTH = 16  # a key that was cut short is masked if this much of it is left
_MAX_FILE_BYTES = 1_000_000
_MAX_SETTINGS = 500  # a larger dict is data
_lock = threading.RLock()
_known: tuple[str, ...] = ()
_known_as_json: tuple[bytes, ...] = ()
on_new_secret: list[Callable[[str], None]] = []


def register(secret: str | None) -> None:
    """Mask `secret` from now on, unless it is a placeholder such as "ollama"."""
    secret = (secret or "").strip()
    if is_maskable(secret):
        register_as_given(secret)


def register_as_given(secret: str) -> None:
    """Mask `secret` from now on, in every form in which it may be quoted."""
    global _known, _known_as_json
    if secret in _known:
        return
    secret = secret.encode(errors="replace").decode()
    in_json = msgspec.json.encode(secret).decode()[1:-1]
    forms = {secret, repr(secret)[1:-1], in_json, quote(secret, safe="")}
    if not secret.isascii():
        forms |= {json.dumps(secret)[1:-1], ascii(secret)[1:-1], repr(secret.encode())[2:-1]}
    # A prompt may quote JSON text, such as a tool's result, as a JSON string once more.
    forms |= {json.dumps(form)[1:-1] for form in forms if "\\" in form}
    if len(secret) > 20:
        forms.add(secret.lower())  # as a scorer's list of words would have it
    with _lock:
        _known = tuple(sorted({*_known, *forms}, key=len, reverse=True))
        _known_as_json = tuple(msgspec.json.encode(form)[1:-1] for form in _known)
    for listener in on_new_secret:
        listener(secret)


def register_field(name: str, value: str) -> None:
    """Mask a secret header or query parameter, and its parts: a server may echo a token without its "Bearer"."""
    if is_secret_field(name):
        for part in (value, *value.split()[1:], *re.findall(r"=([^;\s]+)", value)):
            register(part)


def register_environment(environment: Mapping[str, str] | None = None) -> None:
    """Mask the secrets in the environment, and in the `.env` files that the user's code may already have read.

    With no `environment`, take this process's own, and also mask the secrets that it comes by later.
    """
    if environment is None:
        watch_process()
        environment = os.environ.copy()
    for name, value in environment.items():
        _register_variable(name, value)
    origin = caller()
    for folder in {os.getcwd(), os.path.abspath(os.path.dirname(origin.file) if origin else ".")}:
        with suppress(OSError):
            for name in filter(is_secrets_file, os.listdir(folder)):
                _register_file(os.path.join(folder, name))
        while folder != (folder := os.path.dirname(folder)):  # python-dotenv looks upwards too
            _register_file(os.path.join(folder, ".env"))


def register_variables() -> None:
    """Mask the secrets that the user's code came by before evaltui could watch, as `dotenv_values` returns them.

    It looks at the user's globals, the callers' locals, and the small dicts among both.
    """
    modules = [vars(module) for module in list(sys.modules.values()) if type(module) is ModuleType]
    scopes = [names for names in modules if is_users(str(names.get("__file__") or "<"))]
    scopes += [frame.f_locals for frame in stack() if is_users(frame.f_code.co_filename)]
    values = [value for scope in scopes for value in list(scope.values())]
    dicts = [value for value in values if type(value) in (dict, OrderedDict) and len(value) <= _MAX_SETTINGS]
    for names in (*scopes, *dicts):
        for name, value in list(names.items()):
            if type(name) is str and type(value) is str and is_key_in_code(name, value):
                _register_variable(name, value)


@cache
def watch_process() -> None:
    """From now on, mask the secrets in each variable that this process sets and each `.env` file that it opens."""

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            path, mode = arguments[:2]
            if mode != "r" or isinstance(path, int) or (type(path) is str and path.endswith(".pyc")):
                return
            if is_secrets_file(os.path.basename(os.fsdecode(path))):
                _register_file(os.fsdecode(path))
        elif event == "os.putenv":
            _register_variable(*map(os.fsdecode, arguments))

    sys.addaudithook(audit)


def _register_variable(name: str, value: str) -> None:
    for secret in secrets_in(name, value):
        try:
            stat(secret)  # the path of a secret is no secret
        except (OSError, ValueError):
            register_as_given(secret)


def _register_file(path: str) -> None:
    with suppress(OSError, ValueError):
        if S_ISREG(stat(path).st_mode):  # reading a named pipe would take its content away
            with open(os.open(path, os.O_RDONLY), encoding="utf-8-sig", errors="replace") as file:  # `audit` skips this
                for name, value in assignments(file.read(_MAX_FILE_BYTES)):
                    _register_variable(name, value)


def redact(text: str) -> str:
    """Mask the known secrets, and whatever has the shape of one, in text that is to be shown or stored."""
    text = redact_known(text)
    encoded = text.encode(errors="surrogatepass")
    masked = mask_shapes(encoded)
    return text if masked is encoded else masked.decode(errors="surrogatepass")


def redact_known(text: str) -> str:
    """Mask only the known secrets, in text that is to be scored. A made-up key may be what the case is about."""
    for secret in _known:
        text = _masked(text, secret, MASK)
    return text


def redact_json(encoded: bytes) -> bytes:
    """Mask as `redact` does, in encoded JSON, which stays valid."""
    return mask_shapes(redact_known_json(encoded))


def redact_known_json(encoded: bytes) -> bytes:
    """Do the first half of `redact_json`: mask the secrets that this process knows."""
    for secret in _known_as_json:
        encoded = _masked(encoded, secret, MASK.encode())
    return encoded


def mask_shapes(data: bytes) -> bytes:
    """Do the second half of `redact_json`, which any process can: mask whatever has the shape of a secret."""
    if not (found := find_secrets(data)):
        return data
    kept, position = [], 0
    for start, end in sorted(found):
        if start >= position:
            kept.append(data[position:start])
        position = max(position, end)
    return MASK.encode().join([*kept, data[position:]])


def _masked(text: AnyStr, secret: AnyStr, mask: AnyStr) -> AnyStr:
    if secret[:_PREFIX_LENGTH] not in text:
        return text
    if not secret.isascii() or "\\" in repr(secret):  # a part of it could end inside an escape
        return text.replace(secret, mask)
    first, *rests = text.replace(secret, mask).split(secret[:_PREFIX_LENGTH])
    return mask.join([first, *(rest[shared_start(rest, secret[_PREFIX_LENGTH:]) :] for rest in rests)])


def redact_source(line: str) -> str:
    """Mask as `redact` does, and also keys written in code, which a file that fails to load never registers."""
    literal = r"""(?i)((?:key|token|secret|password)["']?\s*[=:]\s*["']|Bearer )[^"'\s{]{12,}|\bsk-[\w-]{16,}"""
    return re.sub(literal, lambda match: (match[1] or "") + MASK, redact(line))


def holds_secret(data: bytes) -> bool:
    """Whether bytes that cannot be masked, such as a pickle, hold something that `redact` would mask."""
    return bool(find_secrets(data) or (_known and any(secret[:_PREFIX_LENGTH].encode() in data for secret in _known)))
