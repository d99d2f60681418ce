"""Separates a reasoning model's thinking from its answer, where a server leaves both in one text."""

import re

from evaltui.core.lazy import lazy_pattern

_OPENED = lazy_pattern(r"\s*<(think|thinking)>(.*?)(?:</\1>|\Z)", re.DOTALL)
_CLOSING = "</think>"


def split_thinking(text: str) -> tuple[str | None, str]:
    """Return the thinking at the start of `text`, or None, and the answer after it.

    The opening tag may be missing, as some chat templates put it in the prompt. Thinking that is never closed leaves
    an empty answer. A text that only mentions the tags, in a sentence, in JSON or in code, is returned whole.
    """
    if "<" not in text or "think" not in text:
        return None, text
    thoughts, start = [], 0
    while block := _OPENED.match(text, start):
        thoughts.append(block[2].strip())
        start = block.end()
    if thoughts:
        return "\n".join(filter(None, thoughts)) or None, text[start:].lstrip()
    before, closed, answer = text.partition(_CLOSING)
    is_quoted = before[-1:] in ("`", '"', "'") and answer[:1] == before[-1:]
    if not closed or is_quoted or "<think>" in before or before.lstrip().startswith(("{", "[", "```")):
        return None, text
    return before.strip() or None, answer.lstrip()
