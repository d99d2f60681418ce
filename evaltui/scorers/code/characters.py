"""Gives one spelling to texts that a reader would call the same."""

import json
import re
import unicodedata
from functools import lru_cache
from operator import itemgetter

from evaltui.core.lazy import lazy_pattern

_PLAIN_FORMS = {
    **dict.fromkeys("‘’‚‛ʼ′‹›", "'"),
    **dict.fromkeys("“”„‟″«»", '"'),
    **dict.fromkeys("‐‑‒–—―−﹘", "-"),
    **dict.fromkeys("\u2028\u2029\x85", "\n"),
    # These are invisible too, though Unicode does not class them as format characters.
    **dict.fromkeys(["\u034f", "\u3164", *map(chr, range(0xFE00, 0xFE10))], ""),
}
# Superscripts and fractions are not among these: 10² is not 102.
_STYLES = ("<compat>", "<font>", "<narrow>", "<noBreak>", "<small>", "<sub>", "<wide>")
_UNICODE_ESCAPES = lazy_pattern(r"\\\\|((?:\\u[0-9a-fA-F]{4})+)")
_ESCAPES = lazy_pattern(r'((?:\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]))+)')
_EMPHASIS = lazy_pattern(r"([*_`](?<![A-Za-z0-9*_`].)(?:(?<=\*)\*{0,2}|(?<=_)_|(?<=`)))(?=\S)([^*`\n]{1,200}?)\1")
_ASCII = bytes(range(128))
_MAX_ESCAPE_DEPTH = 3  # JSON text inside a JSON string is escaped again


def normal(text: str, ignore_case: bool = False) -> str:
    """Return `text` with plain quotes, dashes and spaces, no invisible characters, and JSON's \\u escapes decoded.

    Text with no letter or digit keeps its characters, since they are all that it says.
    """
    if "\\" in text and '"' in text and "\\u" in text:  # one character is found many times as fast as two
        text = _UNICODE_ESCAPES.sub(_decode, text)
    if text.isascii():
        return text.lower() if ignore_case else text
    return as_written(plain(text) if has_words(text) else text, ignore_case)


def as_written(text: str, ignore_case: bool = False) -> str:
    """Return `text` with its typography kept, and one encoding for accents and emoji."""
    if text.isascii():
        return text.lower() if ignore_case else text
    text = unicodedata.normalize("NFC", text.replace("\ufe0f", ""))
    # Case folding leaves the dot of a Turkish İ behind.
    return unicodedata.normalize("NFC", text.casefold().replace("i\u0307", "i")) if ignore_case else text


def plain(text: str) -> str:
    """Replace typographic characters by plain ones, and drop invisible ones."""
    if text.isascii():
        return text
    # Deleting the ASCII bytes finds the other characters many times faster than a loop over the text.
    for character in set(text.encode(errors="ignore").translate(None, _ASCII).decode()):
        if (form := _plain_form(character)) != character:
            text = text.replace(character, form)
    return text


def has_words(text: str) -> bool:
    return any(map(str.isalnum, text))


def readings(text: str) -> list[str]:
    """Return the forms of a message to search: as it is, without JSON's escapes, and without Markdown's emphasis."""
    found = [text]
    while "\\" in found[-1] and len(found) <= _MAX_ESCAPE_DEPTH:
        found.append(_ESCAPES.sub(_decode, found[-1]))
    if len(found) > 1:  # the digits of an escape, as in "it\u2019s", are not part of what was said
        found = [re.sub(r"\\+(?=u[0-9a-fA-F]{4})", r"\\", form) for form in found]
        found = [_UNICODE_ESCAPES.sub(_decode, form) for form in dict.fromkeys(found)]
    if "*" in text or "`" in text or ("_" in text and "__" in text):
        found.append(_EMPHASIS.sub(itemgetter(2), found[-1]))
    return found


def _decode(escapes: re.Match[str]) -> str:
    decoded: str = json.loads(f'"{escapes[1]}"') if escapes[1] else escapes[0]
    return decoded.encode(errors="replace").decode()  # half a surrogate pair could not be stored


@lru_cache(maxsize=8192)
def _plain_form(character: str) -> str:
    if character in _PLAIN_FORMS:
        return _PLAIN_FORMS[character]
    category = unicodedata.category(character)
    if category in ("Cf", "Zs"):
        return "" if category == "Cf" else " "
    if unicodedata.decomposition(character).startswith(_STYLES):
        return "".join(_PLAIN_FORMS.get(part, part) for part in unicodedata.normalize("NFKC", character))
    return character
