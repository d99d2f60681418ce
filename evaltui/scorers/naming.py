"""Ids that read like the call that made the scorer, and are the same in every process and on every Python."""

import re
from collections.abc import Mapping
from functools import partial
from operator import attrgetter
from types import FunctionType
from typing import Any
from zlib import crc32

from evaltui.core.values import to_text
from evaltui.scorers.lambda_words import FORMER_ORDERS, ID_ORDER, Order, lambda_words
from evaltui.scoring.scorer import DerivedId

_MAX_ARGUMENT = 48


def call_id(name: str, *args: Any, **options: Any) -> str:
    """Make an id such as `includes(thanks, ignore_case=False)`. Arguments and options that are None are left out."""
    describer = _Describer(ID_ORDER)
    derived = DerivedId(describer.call(name, args, options))
    if describer.saw_lambda:
        former = dict.fromkeys(_Describer(order).call(name, args, options) for order in FORMER_ORDERS)
        derived.former = tuple(text for text in former if text != derived)
    return derived


def unless(default: Any, value: Any) -> Any:
    """The value of an option, or None if it is the default."""
    return None if value == default else value


def _short(text: str) -> str:
    if len(text) <= _MAX_ARGUMENT:
        return text
    head = re.sub(r"[\w+/=-]{12,}$", "", text[: _MAX_ARGUMENT - 10])  # the start of a key could not be masked
    return f"{head.rstrip()}…#{crc32(text.encode(errors='replace')):08x}"


class _Describer:
    """Turns arguments into text, with the words of lambdas in one order."""

    def __init__(self, order: Order) -> None:
        self._order = order
        self.saw_lambda = False

    def call(self, name: str, args: tuple[Any, ...], options: Mapping[str, Any]) -> str:
        parts = [_short(self._describe(arg)) for arg in args if arg is not None]
        parts += [f"{key}={_short(self._describe(value))}" for key, value in options.items() if value is not None]
        return f"{name}({', '.join(parts)})" if parts else name

    def _describe(self, value: Any) -> str:
        if isinstance(value, str):
            return value if value and value.isprintable() and value == value.strip() else repr(value)
        if value is None or isinstance(value, int | float):
            return str(value)
        if isinstance(value, re.Pattern):
            flags = "".join(flag.lower() for flag in "AIMSX" if value.flags & re.RegexFlag[flag])
            return self._describe(f"(?{flags}){value.pattern}" if flags else value.pattern)
        if isinstance(value, Mapping):
            return "{" + ", ".join(sorted(f"{key}: {self._member(entry)}" for key, entry in value.items())) + "}"
        if isinstance(value, list | tuple):
            return "[" + ", ".join(map(self._member, value)) + "]"
        if isinstance(value, set | frozenset):
            return self._describe(sorted(value, key=self._describe))
        if isinstance(value, partial):
            return self.call(self._describe(value.func), value.args, value.keywords)
        if isinstance(value, attrgetter):
            return repr(value).removeprefix("operator.")
        if isinstance(value, FunctionType) and value.__name__ == "<lambda>":
            self.saw_lambda = True
            return ".".join(["run", *map(self._describe, lambda_words(value, self._order))])
        if callable(value):
            return str(getattr(value, "__name__", type(value).__name__))
        return re.sub(r" at 0x[0-9a-fA-F]+", "", to_text(value))

    def _member(self, value: Any) -> str:
        """Describe a member of a list or dict. Text that could be taken for a number or for two members is quoted."""
        return repr(value) if isinstance(value, str) and not value.isidentifier() else self._describe(value)
