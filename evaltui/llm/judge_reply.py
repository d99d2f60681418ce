"""Reads a judge's reply as text or as a pydantic model, and refuses one that could be read in two ways."""

from __future__ import annotations

import json
import re
from collections import Counter
from contextlib import suppress
from typing import Any

from evaltui.llm.schemas import describe_problems
from evaltui.traces.thinking import split_thinking

NOT_VISIBLE = "ATTACHMENT_NOT_VISIBLE"  # what a judge is told to write if a server dropped an attachment

_END_OF_THINKING = "</think>"
_START_OF_OBJECT = re.compile(r"""\{\s*(?:\\?["'“]|\w+\s*:)""")
_START_OF_LIST = re.compile(r'\[\s*[\d"\]-]')


class InvalidReply(Exception):
    """The message says what is wrong, in words that the model can act on."""


def read_reply(text: str, schema: Any, prompt: str) -> Any:
    """The reply without its thinking: as text, or as a `schema`.

    JSON must stand alone, or in one code fence that ends the reply. The judged text can hold a verdict of its own
    for the judge to quote, so words before the fence may hold no other JSON, nor lead up to a copy from `prompt`.
    """
    preamble, answer = ("", split_thinking(text)[1].strip()) if schema is None else _find_json(text.strip(), prompt)
    if not answer:
        raise InvalidReply("it is empty")
    if schema is None:
        return answer
    try:
        value = schema.model_validate_json(answer)
    except ValueError as error:
        if not hasattr(error, "errors"):
            raise
        raise InvalidReply(describe_problems(error.errors())) from None
    data = _decoder.decode(answer)  # pydantic keeps the last of two
    if _START_OF_OBJECT.search(preamble) or (answer.startswith("[") and _START_OF_LIST.search(preamble)):
        raise InvalidReply("it holds more than one JSON value")
    if preamble and _holds_json(prompt, data):
        raise InvalidReply("its JSON may be a quotation, since the prompt holds the same")
    return value


def _find_json(text: str, prompt: str) -> tuple[str, str]:
    """The words before the JSON, and the JSON."""
    preamble, answer = _split_at_fence(text)
    if _END_OF_THINKING in answer and _END_OF_THINKING not in preamble and _is_json(answer):
        return preamble, answer  # the tag is inside a string
    thinking, rest = split_thinking(text)
    preamble, answer = _split_at_fence(rest.strip())
    if thinking and _END_OF_THINKING in prompt and not text.startswith("<think>"):
        preamble = thinking + preamble  # the tag may be a quotation, after the judge's real verdict
    return preamble, answer


def _split_at_fence(text: str) -> tuple[str, str]:
    if not text.endswith("```"):
        return "", text
    preamble, _, fenced = text[:-3].partition("```")
    return preamble.strip(), (fenced[4:] if fenced[:4].lower() == "json" else fenced).strip()


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise InvalidReply(f'the key "{key}" is repeated')
    return found


_decoder = json.JSONDecoder(object_pairs_hook=_without_repeated_keys)


def _holds_json(prompt: str, data: Any) -> bool:
    """Whether an object or list equal to `data` is written in the prompt, plainly or inside a JSON string."""
    decode = json.JSONDecoder(strict=False).raw_decode
    for text in {prompt, prompt.replace('\\"', '"').replace("\\n", "\n")}:
        for start in (_START_OF_LIST if isinstance(data, list) else _START_OF_OBJECT).finditer(text):
            with suppress(ValueError, RecursionError):
                if decode(text, start.start())[0] == data:
                    return True
    return False
