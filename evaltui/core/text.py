"""Makes outside text safe and short enough to show."""

from difflib import get_close_matches

from evaltui.core.lazy import lazy_pattern
from evaltui.core.media import hide_media
from evaltui.core.secrets import redact

_LONGEST_KEY = 10_000

# Controls, lone surrogates, and the marks that reorder or break a line unseen.
_UNSAFE = lazy_pattern("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def clean(text: str) -> str:
    """Replace what a terminal would obey or XML would reject. Newlines and tabs stay."""
    return _UNSAFE.sub("\ufffd", text.replace("\r\n", "\n"))


def one_line(text: str, limit: int = 120) -> str:
    """Clean the text, and fit it on one line of `limit` characters. Keys are masked before they can be cut."""
    text = redact(hide_media(text)[: limit * 4 + _LONGEST_KEY])
    head = text[: limit * 4]
    line = clean(" ".join(head.split()))
    return line if len(line) <= limit and len(head) == len(text) else line[: limit - 1] + "…"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def did_you_mean(word: str, choices: list[str]) -> str:
    """Suggest the closest choice in a sentence to append to an error message, or return nothing."""
    close = get_close_matches(word, choices, n=1)
    return f' Did you mean "{close[0]}"?' if close else ""


def age(seconds: float) -> str:
    """Say how old something is, in the largest unit that fits."""
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"
