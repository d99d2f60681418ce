"""Decodes JSON, and refuses a repeated key or runaway nesting."""

import json
import math
from collections import Counter
from typing import Any

from evaltui.datasets.rows import MAX_DEPTH, TOO_DEEP


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f'the key "{key}" is there twice. Keep one.')
    return members


# pandas writes NaN for a blank.
_CONSTANTS = {"NaN": None, "Infinity": math.inf, "-Infinity": -math.inf}
_decoder = json.JSONDecoder(object_pairs_hook=_object, parse_constant=_CONSTANTS.get)


def decode_at(text: str, start: int) -> tuple[Any, int]:
    """Decode the value at `start`, and return it with its end. Raises `ValueError`."""
    try:
        value, end = _decoder.raw_decode(text, start)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    may_be_deep = text.count("[", start, end) + text.count("{", start, end) > MAX_DEPTH
    if may_be_deep and type(value) is not str:
        level = [value]
        for _ in range(MAX_DEPTH):
            inner = (member for outer in level for member in (outer.values() if type(outer) is dict else outer))
            level = [member for member in inner if type(member) in (dict, list)]
        if level:
            raise ValueError(TOO_DEEP)
    return value, end
