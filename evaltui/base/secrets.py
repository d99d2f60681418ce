"""Keeps keys out of everything that is shown or stored."""

import os
import re
from collections.abc import Mapping

import msgspec

MASK = "[redacted]"

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)S?(_\d+)?$|API_?KEY", re.IGNORECASE)
_known: tuple[str, ...] = ()
_known_as_json: tuple[bytes, ...] = ()


def register(secret: str | None) -> None:
    """Mask `secret` from now on. Placeholders such as "ollama" are too like ordinary words to mask."""
    global _known, _known_as_json
    secret = (secret or "").strip()
    if len(secret) < 8 or secret in _known or re.fullmatch(r"[a-z_]{,20}|[\d.]+", secret):
        return
    secret = secret.encode(errors="replace").decode()
    _known = tuple(sorted((*_known, secret), key=len, reverse=True))
    _known_as_json = tuple(msgspec.json.encode(each)[1:-1] for each in _known)


def register_environment(environment: Mapping[str, str] = os.environ) -> None:
    """Mask the value of each variable that is named like a secret, unless it is the path of one."""
    for name in list(environment):
        if _SECRET_NAME.search(name) and not os.path.exists(environment[name]):
            register(environment[name])


def redact(text: str) -> str:
    for secret in _known:
        text = text.replace(secret, MASK)
    return text


def redact_source(line: str) -> str:
    """Also mask keys written in code, which a file that fails to load never gets to register."""
    literal = r"""(?i)((?:key|token|secret|password)["']?\s*[=:]\s*["']|Bearer )[^"'\s{]{12,}|\bsk-[\w-]{16,}"""
    return re.sub(literal, lambda match: (match[1] or "") + MASK, redact(line))


def redact_json(encoded: bytes) -> bytes:
    for secret in _known_as_json:
        encoded = encoded.replace(secret, MASK.encode())
    return encoded


def holds_secret(data: bytes) -> bool:
    return bool(_known) and any(secret.encode() in data for secret in _known)
