"""How texts, values and sequences are compared."""

import operator
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any, cast

import msgspec

from evaltui.base.values import to_data
from evaltui.scoring.run import Run


def normal(text: str, ignore_case: bool = False) -> str:
    """One spelling for texts that differ only in how their accents are encoded, or in case."""
    if text.isascii():
        return text.lower() if ignore_case else text
    text = unicodedata.normalize("NFC", text)
    return unicodedata.normalize("NFC", text.casefold()) if ignore_case else text


def dice(one: str, other: str, ignore_whitespace: bool = True) -> float:
    """The Sørensen-Dice coefficient of character pairs."""
    if ignore_whitespace:
        one, other = "".join(one.split()), "".join(other.split())
    if one == other:
        return 1.0
    if len(one) < 2 or len(other) < 2:
        return 0.0
    shared = Counter(map(operator.add, one, one[1:])) & Counter(map(operator.add, other, other[1:]))
    return 2 * shared.total() / (len(one) + len(other) - 2)


def is_subsequence(wanted: Iterable[str], names: Iterable[str]) -> bool:
    remaining = iter(names)
    return all(name in remaining for name in wanted)


def same_data(one: Any, other: Any) -> bool:
    return data_key(one) == data_key(other)


def data_key(data: Any) -> Hashable:
    """Equal for equal JSON data, where the order of keys does not count and true is not 1."""
    if isinstance(data, str):
        return normal(data)
    if isinstance(data, dict):
        return frozenset((key, data_key(each)) for key, each in data.items())
    if isinstance(data, list):
        return tuple(map(data_key, data))
    return (bool, data) if isinstance(data, bool) else cast(Hashable, data)


def parse_json(text: str) -> Any:
    """Raises `ValueError` at anything but strict JSON."""
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None


def as_data(value: Any) -> Any:
    """JSON data. Text that holds a JSON object or list, as a spreadsheet's cell may, is parsed."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return parse_json(value)
        except ValueError:
            return value
    return to_data(value)


def answer_data(run: Run, allow_fence: bool = True) -> Any:
    """The final answer as JSON data. Raises `ValueError` if it is none."""
    text = run.output_text.strip()
    if allow_fence and text.startswith("```") and text.endswith("```"):
        text = re.sub(r"\A```(?:json)?", "", text[:-3], flags=re.IGNORECASE)
    return parse_json(text)
