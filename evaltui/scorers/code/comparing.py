"""How texts, values and sequences are compared."""

import operator
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from typing import Any, TypeVar, cast

import msgspec

from evaltui.core.lazy import lazy_pattern
from evaltui.core.media import hide_media
from evaltui.core.values import to_data, to_text
from evaltui.scorers.code.characters import normal, plain
from evaltui.scoring.run import Run

T = TypeVar("T")

_QUOTED = r"""(?:'[^']*'|"[^"]*")"""
_NUMPY_LIST = lazy_pattern(rf"\[{_QUOTED}(?:\s+{_QUOTED})+\]")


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


def is_subsequence(tests: Iterable[Callable[[T], bool]], values: Iterable[T]) -> bool:
    """Whether each test, in order, is met by a later value than the test before it."""
    remaining = iter(values)
    return all(any(map(test, remaining)) for test in tests)


def same_data(one: Any, other: Any) -> bool:
    return data_key(one) == data_key(other)


def data_key(data: Any) -> Hashable:
    """Return a key that is equal for equal JSON data. The order of keys does not count, and true is not 1."""
    if isinstance(data, str):
        return normal(data)
    if isinstance(data, dict):
        return frozenset((data_key(key), data_key(value)) for key, value in data.items())
    if isinstance(data, list):
        return tuple(map(data_key, data))
    return (bool, data) if isinstance(data, bool) else cast(Hashable, data)


def parse_json(text: str) -> Any:
    """Decode strict JSON, or raise `ValueError`."""
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None


def as_data(value: Any) -> Any:
    """Convert a case's value to JSON data. Text that holds a dict or list, in JSON or Python, is parsed."""
    if not isinstance(value, str):
        return to_data(value)
    if plain(value[:20]).lstrip().startswith(("{", "[")):
        for text in (value.strip(), plain(value).strip()):  # spreadsheets curl the quotes that people type
            for parse in (parse_json, _parse_python):
                with suppress(ValueError):
                    return parse(text)
    return to_data(value)


def _parse_python(text: str) -> Any:
    from ast import literal_eval

    if _NUMPY_LIST.fullmatch(text):  # Python would join the entries of ['red' 'blue']
        text = f"[{', '.join(re.findall(_QUOTED, text))}]"
    try:
        return to_data(literal_eval(text))
    except (SyntaxError, TypeError, MemoryError, RecursionError) as error:
        raise ValueError(str(error)) from None


def whole_answer(run: Run) -> str:
    """The final answer with its media in place of their placeholders, for a comparison that must be exact."""
    text = run.output_text
    return whole if "B]" in text and hide_media(whole := to_text(run.output)) == text else text


def answer_data(run: Run, allow_fence: bool = True) -> Any:
    """Decode the final answer as JSON, or raise `ValueError`."""
    text = whole_answer(run).strip()
    if allow_fence and text.startswith("```") and text.endswith("```"):
        text = re.sub(r"\A```(?:json)?", "", text[:-3], flags=re.IGNORECASE)
    return parse_json(text)
