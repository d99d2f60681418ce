"""Gives each case an id that survives reordering and corrections."""

from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import msgspec

from evaltui.core.errors import SuiteError
from evaltui.core.lazy import lazy_pattern
from evaltui.core.media import hide_media
from evaltui.core.secrets import redact
from evaltui.core.values import to_data, to_text
from evaltui.suites.case import Case

_WORDS = lazy_pattern(r"[^\W_]+")
_ASCII_WORDS = bytes(code if chr(code).isalnum() else ord(" ") for code in range(256))
_ADDRESS = lazy_pattern(rb" at 0x[0-9a-fA-F]+")
_encode = msgspec.json.Encoder(order="deterministic").encode


def digest(value: Any, size: int = 8) -> str:
    """Hash a value, with the same result in every process."""
    encoded = _encode(to_data(value))
    if type(value) is not str:
        encoded = _ADDRESS.sub(b"", encoded)
    return blake2b(encoded, digest_size=size).hexdigest()


def case_ids(cases: Sequence[Case]) -> list[str]:
    """The given ids, and for the other cases the input's first words with a hash of what the target receives."""
    given: dict[str, int] = {}
    for number, case in enumerate(cases, 1):
        if case.id is not None and given.setdefault(case.id, number) != number:
            problem = f'cases {given[case.id]} and {number} both have the id "{case.id}". Give each its own.'
            raise SuiteError(problem, case.where)
    texts = [_first_text_of(case) if case.id is None else "" for case in cases]
    if _as_shown(joined := "\n".join(texts)) != joined:  # one search of them all is far quicker than one of each
        texts = list(map(_as_shown, texts))
    ids = [_derived(case, text) if case.id is None else case.id for case, text in zip(cases, texts, strict=True)]
    if len(set(ids)) < len(ids):
        _tell_twins_apart(cases, ids)
    return ids


def is_in_shard(case_id: str, shard: tuple[int, int]) -> bool:
    """Decide by the id alone, so that a case stays with its machine's cached judgements when others come and go."""
    number, count = shard
    return int(digest(case_id), 16) % count == number - 1


def sample_rank(id: str) -> float:
    """Return a number from 0 to 1 that depends on the id alone. A sample takes the lowest."""
    return int.from_bytes(blake2b(id.encode(errors="replace"), digest_size=6, person=b"sample").digest()) / 2**48


def first_words(text: str) -> str:
    return _slug(_as_shown(text))


def _as_shown(text: str) -> str:
    return redact(hide_media(text))


def _slug(text: str) -> str:
    start = text[:60].lower()
    # Translating bytes is three times as quick as the pattern.
    words = start.encode().translate(_ASCII_WORDS).decode().split() if start.isascii() else _WORDS.findall(start)
    return "-".join(words)[:24].rstrip("-")


def _first_text_of(case: Case) -> str:
    first = case.questions[0] if case.input is None else case.input
    return first if type(first) is str else _first_text(to_data(first))


def _derived(case: Case, text: str) -> str:
    is_plain = case.input is not None and case.request_context is None
    received = case.input if is_plain else [case.questions, case.request_context]
    if case.goal is not None or case.history:
        received = [received, case.goal, case.history]
    return f"{_slug(text) or 'case'}-{digest(received, 4)}"


def _first_text(data: Any) -> str:
    """Return the first text in an input. In a chat that is the user's, since many chats share a system prompt."""
    if isinstance(data, dict):
        said = (data.get("value") or data.get("parts")) if _is_users(data) else None
        said = said or (data.get("text") if data.get("type") in ("text", "input_text") else None)
        return _first_text(data.get("content") or said or list(data.values()))
    if isinstance(data, list):
        return _first_text(next(filter(_is_users, data), data[0])) if data else ""
    return _ADDRESS.sub(b"", to_text(data).encode()).decode()


def _is_users(message: Any) -> bool:
    return isinstance(message, dict) and any(message.get(key) in ("user", "human") for key in ("role", "from", "type"))


def _tell_twins_apart(cases: Sequence[Case], ids: list[str]) -> None:
    """Give cases that share an input their own ids, from their other fields or failing that their order."""
    counts, taken = Counter(ids), Counter[str]()
    for index, case in enumerate(cases):
        if case.id is None and counts[ids[index]] > 1:
            twin = f"{ids[index]}-{digest([case.context, case.metadata, case.output], 2)}"
            taken[twin] += 1
            ids[index] = twin if taken[twin] == 1 else f"{twin}-{taken[twin]}"
