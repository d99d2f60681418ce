"""Reads YAML so that `no`, `007`, `12:30` and dates stay strings.

Values are built from the parser's events, which is what gives their lines and lets limits be checked on the way.
"""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import yaml

from evaltui.core.errors import SuiteError
from evaltui.datasets.rows import MAX_BYTES, MAX_DEPTH, TOO_DEEP, Source

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+([eE][-+]?[0-9]+)?|[eE][-+][0-9]+)?")
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_ADVICE = {
    "```": "Delete the code fence.",
    "\t": "Indent with spaces, not tabs.",
    ":\xa0": "A colon is followed by a no-break space: type a plain one.",
}
_USUAL_ADVICE = "Check the indentation, and put quotes around text that has a colon or starts with a symbol."
_TAG = "tag:yaml.org,2002:"
_PLAIN_TAGS = {f"{_TAG}{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map")} | {"!"}


class NumberedList(list[Any]):
    """A list that may hold the cases, with the line of each member."""

    def __init__(self) -> None:
        self.lines: list[int] = []

    def entries(self) -> Iterator[tuple[int, Any]]:
        return zip(self.lines, self, strict=True)


def read_documents(source: Source) -> Iterator[tuple[int, Any]]:
    try:
        yield from _Builder(source).documents()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = mark.line + 1 if mark else 1
        if "nesting depth" in str(error.problem):  # newer releases of libyaml have a limit of their own
            raise source.error(line, TOO_DEEP) from None
        began = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        nearby = "\n".join(source.text.split("\n", line)[max(line - 2, 0) : line])
        advice = next((text for sign, text in _ADVICE.items() if sign in nearby), _USUAL_ADVICE)
        raise source.error(line, f"this is not valid YAML: {error.problem}{began}. {advice}") from None
    except yaml.YAMLError:
        control = yaml.reader.Reader.NON_PRINTABLE.search(source.text)
        line = source.text.count("\n", 0, control.start() if control else 0) + 1
        raise source.error(line, "YAML allows no control characters. Delete this one, or escape it.") from None


class _Builder:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.next: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)(source.text).get_event
        self.anchors: dict[str, tuple[Any, int, int]] = {}  # the value, its size and its depth
        self.size = 0  # in characters, with every alias written out
        self.deepest = 0

    def documents(self) -> Iterator[tuple[int, Any]]:
        while type(event := self.next()) is not yaml.StreamEndEvent:
            if isinstance(event, yaml.NodeEvent):
                yield _line(event), self._value(event, 0, in_case=False)

    def _error(self, event: Any, problem: str) -> SuiteError:
        return self.source.error(_line(event), problem)

    def _value(self, event: Any, depth: int, in_case: bool) -> Any:
        """Build the value that starts at `event`. `in_case` is true inside one of a case's values."""
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._alias(event, depth)
        if event.tag is not None and event.tag not in _PLAIN_TAGS:
            raise self._error(event, f'the tag "{event.tag}" is not allowed. If it is text, put it in quotes.')
        size, deepest, self.deepest = self.size, self.deepest, depth
        if kind is yaml.ScalarEvent:
            self.size += len(event.value) + 1
            value = self._scalar(event, in_case)
        elif depth > MAX_DEPTH:
            raise self._error(event, TOO_DEEP)
        else:
            self.size += 1
            value = (self._mapping if kind is yaml.MappingStartEvent else self._sequence)(depth, in_case)
        if event.anchor is not None:
            self.anchors[event.anchor] = value, self.size - size, self.deepest - depth
        self.deepest = max(self.deepest, deepest)
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self.anchors:
            raise self._error(event, f'no anchor "{event.anchor}" ends before here. If it is text, put it in quotes.')
        value, size, height = self.anchors[event.anchor]
        self.size += size
        self.deepest = max(self.deepest, depth + height)
        if self.size > MAX_BYTES:
            raise self._error(event, f"with its aliases written out, the file is over {MAX_BYTES // 10**6} MB.")
        if depth + height > MAX_DEPTH + 1:
            raise self._error(event, TOO_DEEP)
        return value

    def _sequence(self, depth: int, in_case: bool) -> list[Any]:
        members = NumberedList() if depth < 2 and not in_case else []
        while type(event := self.next()) is not yaml.SequenceEndEvent:
            members.append(self._value(event, depth + 1, not isinstance(members, NumberedList)))
            if isinstance(members, NumberedList):
                members.lines.append(_line(event))
        return members

    def _mapping(self, depth: int, in_case: bool) -> dict[str, Any]:
        members: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        while type(key := self.next()) is not yaml.MappingEndEvent:
            if type(key) is not yaml.ScalarEvent:
                raise self._error(key, "a key must be text. If this is a template such as {{name}}, put it in quotes.")
            if key.value in members:
                raise self._error(key, f'the key "{key.value}" is there twice. Is a "-" missing before a new case?')
            event = self.next()
            is_nested = in_case or (type(event) is not yaml.ScalarEvent and depth > 0)
            value = self._value(event, depth + 1, is_nested or type(event) is yaml.MappingStartEvent)
            if key.value != "<<" or key.style:
                members[key.value] = value
                continue
            for parent in value if isinstance(value, list) else [value]:
                if not isinstance(parent, dict):
                    raise self._error(key, '"<<" must be followed by a mapping, or an alias of one.')
                inherited = parent | inherited
        return inherited | members if inherited else members

    def _scalar(self, event: Any, in_case: bool) -> Any:
        text = event.value
        if event.tag in ("!", f"{_TAG}str") or (event.style and event.tag is None):
            return text
        if self._lines and re.match(r" +#\d", self._lines[event.end_mark.line][event.end_mark.column :]):
            raise self._error(event, 'YAML would drop the rest of this line from "#" on. Put the text in quotes.')
        if text in _WORDS:
            return _WORDS[text]
        if not _NUMBER.fullmatch(text):
            return text
        number = json.loads(text)
        return number if in_case or event.tag or str(number) == text else text  # an answer of 1.10 is not 1.1

    @cached_property
    def _lines(self) -> list[str]:
        """Split the text into lines as YAML counts them, if any holds an order number such as " #12"."""
        return re.split("[\n\x85\u2028\u2029]", self.source.text + "\n") if re.search(r" #\d", self.source.text) else []


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
