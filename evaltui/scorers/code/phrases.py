"""Reads the phrases and patterns that text checks are given, and finds them in what the assistant said."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from evaltui.core.lazy import lazy_pattern
from evaltui.core.text import one_line
from evaltui.core.values import to_data, to_text
from evaltui.scorers.code.characters import as_written, has_words, normal, plain, readings
from evaltui.scorers.code.comparing import as_data
from evaltui.scorers.factory import is_blank
from evaltui.scoring.run import Run
from evaltui.traces.shapes import texts_in

# A comma separates only where prose would not put it: with no space after it, and not between digits.
_SEPARATOR = lazy_pattern(r"[;|\n；、]|(?<!\d),(?=\S)|,(?=[^\s\d])")
_ANCHORS = lazy_pattern(r"(?<!\\)[$^]|\(\?<?!|\\[AZ\\]")
_CHARACTER_CODES = lazy_pattern(r"\\[xuUN]|[ !]-~")


def parse_phrases(value: Any) -> list[str]:
    """Read one phrase, a number, or a list of them."""
    if type(value) is str and value:
        return [value]
    data = to_data(value)
    entries = [entry for entry in data if not is_blank(entry)] if isinstance(data, list) else [data]
    if isinstance(value, re.Pattern | bytes) or any(entry == "" or isinstance(entry, dict | list) for entry in entries):
        raise ValueError(f"must be some text, a number or a list of them, not {one_line(repr(value))}.")
    return [to_text(entry) for entry in entries]


def parse_listed_phrases(value: Any) -> list[str]:
    """Read phrases as `parse_phrases` does, and also from text that holds a list of texts."""
    entries = _entries(value)
    return parse_phrases(entries if entries and all(isinstance(entry, str) for entry in entries) else value)


def parse_forbidden_cell(value: Any) -> list[str]:
    """Read a case's forbidden phrases. What may be a list is read as one, since no answer would quote it whole."""
    if not isinstance(value, str):
        return parse_phrases(value)
    entries = _entries(value)
    if entries is not None and (len(entries) != 1 or isinstance(entries[0], str | dict | list)):  # "[1]" is a citation
        return parse_phrases(entries)
    inside = re.fullmatch(r"\s*\[([^][]*,[^][]*)\]\s*", value)
    parts = [part.strip(" '\"") for part in inside[1].split(",")] if inside else _SEPARATOR.split(value)
    phrases = [part.strip() for part in parts if has_words(part)]
    return phrases if len(parts) > 1 and phrases else [value]


def _entries(value: Any) -> list[Any] | None:
    """Return the entries of a list, tuple or set that is written out as text."""
    if not isinstance(value, str):
        return None
    text = value.strip()
    data = as_data(f"[{text[1:-1]}]" if text.startswith(("('", '("')) and text.endswith(")") else text)
    return data if isinstance(data, list) else None


def find_phrases(phrases: list[str], run: Run, ignore_case: bool) -> list[str]:
    """Return the phrases that some assistant message contains."""
    messages = _messages(run)
    if len(phrases) == 1 and phrases[0] in (first := messages[0]) and first.isascii() and "\\" not in first:
        return phrases  # as it is written, in text that has only one spelling
    forms = [form for text in messages for form in readings(text)]
    said = [normal(form, ignore_case) for form in forms]
    found = []
    for phrase in phrases:
        sought, texts = _as_words(phrase, ignore_case), said
        if sought is None:  # the phrase is about the characters themselves, such as an em dash, ** or an escape
            sought = as_written(phrase, ignore_case) or phrase
            texts = [*(as_written(text, ignore_case) for text in messages + forms), *messages]
        for text in texts:
            if sought in text:
                found.append(phrase)
                break
    return found


@lru_cache(maxsize=256)
def _as_words(phrase: str, ignore_case: bool) -> str | None:
    """The phrase in its normal spelling. None if it has no words, or has an escape."""
    return normal(phrase, ignore_case) if "\\" not in phrase and has_words(phrase) else None


def parse_pattern(value: Any) -> re.Pattern[str]:
    source, flags = (value.pattern, value.flags) if isinstance(value, re.Pattern) else (value, 0)
    if not isinstance(source, str) or not source:
        raise ValueError(f"must be a regular expression, not {value!r}.")
    try:
        return re.compile(re.sub(r"(?<=\w)’(?=\w)", "'", as_written(source)), flags)
    except re.error as error:
        raise ValueError(f"is not a valid regular expression: {error}.") from None


def pattern_found(regex: re.Pattern[str], run: Run, exact: bool) -> bool:
    """Whether the pattern is in some assistant message or, with `exact`, spans the final answer.

    A pattern that names typographic characters or character codes sees the text as it was written.
    """
    spell, is_anchored = _traits(regex.pattern)
    if exact:
        return regex.fullmatch(spell(run.output_text)) is not None
    for message in _messages(run):
        # Another form of the text could let a pattern pass that forbids something, such as ^[^*]*$.
        if is_anchored:
            forms = [message, *texts_in(as_data(message))] if "\\" in message else [message]
        else:
            forms = readings(message)
        for form in forms:
            if regex.search(spell(form)):
                return True
    return False


@lru_cache(maxsize=256)
def _traits(pattern: str) -> tuple[Callable[[str], str], bool]:
    """How text is spelt for a pattern, and whether the pattern has anchors."""
    sees_characters = _CHARACTER_CODES.search(pattern) or plain(pattern) != pattern
    return as_written if sees_characters else normal, _ANCHORS.search(pattern) is not None


def _messages(run: Run) -> list[str]:
    """Return each assistant message apart, so that no match spans two."""
    if type(run.output) is str:
        return [run.output_text]
    return [message.content for message in run.output_messages if message.content] or [""]
