"""Finds secrets by their well-known shapes, such as `ghp_…` or the password in an address.

Every result is searched, so cheap tests come first: a pattern runs only on the few places that could hold a secret.
"""

import re
import string
from collections.abc import Iterator

_KEY_CHARACTERS = (string.ascii_letters + string.digits + "_-.").encode()
_AS_X_OR_SPACE = bytes(ord("x" if byte in _KEY_CHARACTERS else " ") for byte in range(256))
_LONG_WORD = b"x" * 20
_SLUG = re.compile(rb"(?:[a-z\d]{1,12}[-_.])*[a-z\d]{,12}")  # most ids, and no key

# Left to `re` to compile when first needed, which most runs never do.
_KEY = rb"""(?x)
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
"""
_LABEL = (
    rb"(?i)(?:bearer|authorization\W{1,6}basic) \Z"
    rb"""|(?:api[-_]?key|secret(?:_access)?(?:_key)?|password|(?:access|refresh|auth)_token)"""
    rb"""\\*["']? ?[=:] ?\\*["']?\Z"""
)
_LABELLED_KEY = rb"(?=[\w.+/-]*\d)[\w.+/-]+(?<!\.)=*"
# A letter or digit that belongs to an escape, a terminal colour or a pickle's length does not join a word.
_ESCAPE = rb"(?s)(?:\\[bfnrt]|\\u\w{4}|%\w\w|\[[\d;]*m|\x8c.)\Z"
_EXAMPLE_PASSWORD = rb"(?i:[$<{*\[]|(?:(?:my|your|db)?[_-]?(?:pass(?:word)?|pwd?|secret)|postgres|changeme|x+)@)"
_PASSWORD_IN_ADDRESS = rb"""://[\w.%+-]{,64}:(?!""" + _EXAMPLE_PASSWORD + rb""")([^\s/"\\]{1,200})@[\w\[]"""
_PRIVATE_KEY = (
    rb"PRIVATE KEY-----(?:\s|\\+[rn])*((?:[A-Za-z\d+/=]{40,}(?:\s|\\+[rn])*)+(?:[A-Za-z\d+/=]+(?=(?:\s|\\+[rn])*-))?)"
)


def find_secrets(data: bytes) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each secret in UTF-8 text, JSON or a pickle. None ends inside a JSON escape."""
    words = data.translate(_AS_X_OR_SPACE) + b" "
    end = 0
    while (start := words.find(_LONG_WORD, end)) >= 0:
        end = words.find(b" ", start)
        if not _SLUG.fullmatch(data, start, end):
            yield from _keys_in_word(data, start, end)
    if b"@" in data:
        yield from (match.span(1) for match in re.finditer(_PASSWORD_IN_ADDRESS, data))
    if b"PRIVATE KEY-----" in data:
        yield from (match.span(1) for match in re.finditer(_PRIVATE_KEY, data))


def _keys_in_word(data: bytes, start: int, end: int) -> Iterator[tuple[int, int]]:
    for key in re.compile(_KEY).finditer(data, start, end):
        before = data[max(key.start() - 12, 0) : key.start()]
        if not before.endswith(b"\\") and (not before[-1:].isalnum() or re.search(_ESCAPE, before)):  # not "task-…"
            yield key.span()
    is_labelled = re.search(_LABEL, data[max(start - 32, 0) : start])
    if is_labelled and (labelled := re.compile(_LABELLED_KEY).match(data, start)):
        yield labelled.span()
