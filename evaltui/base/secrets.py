"""Keeps keys out of everything that is shown or stored."""

import os
import re
from collections.abc import Mapping
from itertools import takewhile
from operator import eq
from typing import AnyStr

import msgspec

MASK = "[redacted]"

_SECRET_VARIABLE = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)S?(_\d+)?$|API_?KEY", re.IGNORECASE)
_SECRET_FIELD = re.compile(
    r"(?<![a-z])(auth|key|token|secret|passw|cookie|credential|signature)|(key|token|secret)$|^(sig|code)$",
    re.IGNORECASE,
)
_TELLING_START = 16  # of a key that was cut short, this much is masked too
_known: tuple[str, ...] = ()
_known_as_json: tuple[bytes, ...] = ()


def register(secret: str | None) -> None:
    """Mask `secret` from now on. Placeholders such as "ollama" are too like ordinary words to mask."""
    global _known, _known_as_json
    secret = (secret or "").strip()
    if len(secret) < 8 or secret in _known or re.fullmatch(r"[a-z_]{,20}|[\d.]+", secret):
        return
    secret = secret.encode(errors="replace").decode()
    lowered = [secret.lower()] if len(secret) > 20 else []  # as a scorer's list of words would have it
    _known = tuple(sorted({*_known, secret, *lowered}, key=len, reverse=True))
    _known_as_json = tuple(msgspec.json.encode(each)[1:-1] for each in _known)


def register_environment(environment: Mapping[str, str] = os.environ) -> None:
    """Mask the value of each variable that is named like a secret, unless it is the path of one."""
    for name in list(environment):
        if _SECRET_VARIABLE.search(name) and not os.path.exists(environment[name]):
            register(environment[name])


def is_secret_field(name: str) -> bool:
    """Of a header or a query."""
    return _SECRET_FIELD.search(name) is not None


def register_field(name: str, value: str) -> None:
    """A server may echo a token without its "Bearer", or one cookie alone."""
    if is_secret_field(name):
        for part in (value, *value.split()[1:], *re.findall(r"=([^;\s]+)", value)):
            register(part)


def redact(text: str) -> str:
    for secret in _known:
        text = _masked(text, secret, MASK)
    return text


def redact_json(encoded: bytes) -> bytes:
    for secret in _known_as_json:
        encoded = _masked(encoded, secret, MASK.encode())
    return encoded


def _masked(text: AnyStr, secret: AnyStr, mask: AnyStr) -> AnyStr:
    if secret[:_TELLING_START] not in text:
        return text
    if not secret.isascii() or "\\" in repr(secret):  # a part of it could end inside an escape
        return text.replace(secret, mask)
    first, *rests = text.replace(secret, mask).split(secret[:_TELLING_START])
    return mask.join([first, *(rest[_agreeing(rest, secret[_TELLING_START:]) :] for rest in rests)])


def _agreeing(one: str | bytes, other: str | bytes) -> int:
    """How many characters the two start with alike."""
    return sum(takewhile(bool, map(eq, one, other)))


def redact_source(line: str) -> str:
    """Also mask keys written in code, which a file that fails to load never gets to register."""
    literal = r"""(?i)((?:key|token|secret|password)["']?\s*[=:]\s*["']|Bearer )[^"'\s{]{12,}|\bsk-[\w-]{16,}"""
    return re.sub(literal, lambda match: (match[1] or "") + MASK, redact(line))


def holds_secret(data: bytes) -> bool:
    return bool(_known) and any(secret[:_TELLING_START].encode() in data for secret in _known)
