"""Finds secrets by their well-known shapes, such as `ghp_…` or the password in an address.

Every result is searched, so cheap tests come first: a pattern runs only on the few places that could hold a secret.
"""

import re

from evaltui.core.lazy import lazy_pattern
from evaltui.core.media import SIGNATURES

_AS_X_OR_SPACE = re.sub(rb"[^x]", b" ", re.sub(rb"[\w.-]", b"x", bytes(range(256))))  # x for what keys are made of
_LONG_WORD = b"x" * 20
_SLUG = re.compile(rb"(?:[a-z\d]{1,12}+[-_.])*+[a-z\d]{,12}+")  # most ids, and no key

# Base64 of an image or a PDF is random enough to have the shape of a key here and there, and slow to search.
_MEDIA_STARTS = tuple(start.encode() for start in SIGNATURES)
_MEDIA = lazy_pattern(rb"[A-Za-z\d+/]{256,}+(?![_-])")
_BASE64_LETTERS = re.sub(rb"[^A-Za-z\d+/]", b"", bytes(range(128)))

_KEY = lazy_pattern(rb"""(?x)
    sk-(?=[\w-]*[A-Z])(?=[\w-]*[A-Za-z\d]{12})(?=[\w-]*\d)[\w-]{20,}  # OpenAI, Anthropic
  | sk-(?:or-v1-)?[a-f\d]{32,}                                        # DeepSeek, OpenRouter
  | (?:[sr]k_(?:live|test)|whsec)_[A-Za-z\d]{20,}                     # Stripe
  | (?:gh[pousr]|hf|gsk|npm|r8)_[A-Za-z\d]{30,}                       # GitHub, Hugging Face, Groq, npm, Replicate
  | (?:github_pat|lsv2_(?:pt|sk)|pcsk|tgp_v1)_[\w-]{32,}              # GitHub, LangSmith, Pinecone, Together
  | (?:xai|pplx|tvly(?:-dev|-prod)?)-[A-Za-z\d]{32,}                  # xAI, Perplexity, Tavily
  | (?:glpat-|xox[abeprs]-|xapp-\d-|nvapi-|pypi-AgE|GOCSPX-|ya29\.)[\w-]{20,}
  | AIza[\w-]{35}(?![\w-])                                            # Google
  | A[KS]IA[A-Z\d]{16}\b(?<!EXAMPLE)                                  # AWS
  | SG\.[\w-]{22}\.[\w-]{43}                                          # SendGrid
  | eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{16,}                            # JSON Web Token
""")
_LABEL = lazy_pattern(
    rb"(?:bearer|authorization\W{1,6}basic|api[-_]?key|secret|password|access_(?:key|token)|refresh_token|auth_token)"
    rb"""(?:(?<=bearer) |(?<=basic) |(?:_key)?\\*["']? ?[=:] ?\\*["']?)\Z"""
)
# Keys in hex have 32 digits or more. Watch mode sends a shorter hash under the name of each variable that is read.
_LABELLED_KEY = lazy_pattern(rb"(?![a-f\d]{20,31}\b(?![-+/]))(?=[\w.+/-]*\d)[\w.+/-]+(?<!\.)=*")
# A letter or digit that belongs to an escape, a terminal colour or a pickle's length does not join a word.
_ESCAPE = lazy_pattern(rb"(?s)(?:\\[bfnrt]|\\u\w{4}|%\w\w|\[[\d;]*m|\x8c.)\Z")
_EXAMPLE_PASSWORD = rb"(?i:[$<{*\[]|(?:(?:my|your|db)?[_-]?(?:pass(?:word)?|pwd?|secret)|postgres|changeme|x+)@)"
_PASSWORD_IN_ADDRESS = lazy_pattern(
    rb"""://[\w.%+-]{,64}:(?!""" + _EXAMPLE_PASSWORD + rb""")([^\s/"\\]{1,200})@[\w\[]"""
)
_PRIVATE_KEY = lazy_pattern(
    rb"PRIVATE KEY-----(?:\s|\\+[rn])*((?:[A-Za-z\d+/=]{40,}(?:\s|\\+[rn])*)+(?:[A-Za-z\d+/=]+(?=(?:\s|\\+[rn])*-))?)"
)


def find_secrets(data: bytes) -> list[tuple[int, int]]:
    """List the start and end of each secret in UTF-8 text, JSON or a pickle. None ends inside a JSON escape."""
    found = []
    words = data.translate(_AS_X_OR_SPACE) + b" "
    end = 0
    while (start := words.find(_LONG_WORD, end)) >= 0:
        end = words.find(b" ", start)
        if _SLUG.fullmatch(data, start, end):
            continue
        if media_end := _end_of_media(data, start):
            end = media_end
        else:
            found += _keys_in_word(data, start, end)
    if data.find(b"@") >= 0:
        found += [match.span(1) for match in _PASSWORD_IN_ADDRESS.finditer(data)]
    if data.find(b"PRIVATE KEY-----") >= 0:
        found += [match.span(1) for match in _PRIVATE_KEY.finditer(data)]
    return found


def _end_of_media(data: bytes, position: int) -> int | None:
    """Return the end of the encoded media that `position` is near the start of, if it is."""
    before = max(position - 200, 0)
    start = before + len(data[before:position].rstrip(_BASE64_LETTERS))
    if not (data.startswith(_MEDIA_STARTS, start) or data.endswith(b";base64,", 0, start)):
        return None
    media = _MEDIA.match(data, start)
    return media.end() if media else None


def _keys_in_word(data: bytes, start: int, end: int) -> list[tuple[int, int]]:
    found = []
    word = data[start:end]
    if not (word.isalnum() and word.islower()):  # a hash has no provider's prefix
        for key in _KEY.finditer(data, start, end):
            before = data[max(key.start() - 12, 0) : key.start()]
            is_inside_a_word = before[-1:].isalnum() and not _ESCAPE.search(before)  # as in "task-…"
            if not is_inside_a_word and not before.endswith(b"\\"):
                found.append(key.span())
    is_labelled = data[start - 1] in b" =:\"'" and _LABEL.search(data[max(start - 32, 0) : start].lower())
    if is_labelled and (labelled := _LABELLED_KEY.match(data, start)):
        found.append(labelled.span())
    return found
