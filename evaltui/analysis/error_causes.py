"""Groups errors by their cause, so that messages which differ only in an id or a quoted value count as one."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from evaltui.core.lazy import lazy_pattern
from evaltui.results.records import ErrorDetail

_MAX_WORDINGS = 3  # more than this from one place, and the message holds free text, such as the question
_READ_CHARACTERS = 300
_EXCEPTION = lazy_pattern(r"[A-Za-z_][\w.]*(?=: |$)")
_STATUS = lazy_pattern(
    r"(?:HTTP(?: Error)?|status(?:[ _]code)?|Error code|answered|error ')[:= ]*([45]\d\d)\b", re.IGNORECASE
)
_PARTICULARS = lazy_pattern(r"""(?<!\w)'[^']*'|"[^"]*"|\w+://\S+|[\w-]*\d[\w.-]*""")
_RAISE = lazy_pattern(r"^> +\d+ \|.*\braise \w", re.MULTILINE)

Error = tuple[str, ErrorDetail | None]


class Cause(NamedTuple):
    kind: str  # the exception's type, or else the message's first words
    status: str  # an HTTP status, since a 429 and a 500 need different cures
    file: str | None
    line: int | None
    wording: str = ""  # the message without its particulars

    @property
    def label(self) -> str:
        return f"{self.kind} {self.status}".strip()


def error_kind(message: str) -> str:
    found = _EXCEPTION.match(message)
    return found[0] if found else " ".join(_PARTICULARS.sub("…", message[:_READ_CHARACTERS]).split()[:5])


def causes_of(errors: Iterable[Error]) -> dict[Error, Cause]:
    """Find the cause of each distinct error."""
    causes = {error: _cause(*error) for error in set(errors)}
    wordings: defaultdict[Cause, set[str]] = defaultdict(set)
    for cause in set(causes.values()):
        wordings[cause._replace(wording="")].add(cause.wording)
    merged = {
        place._replace(wording=wording): place
        for place, found in wordings.items()
        if len(found) > _MAX_WORDINGS
        for wording in found
    }
    return {error: merged.get(cause, cause) for error, cause in causes.items()}


def _cause(message: str, detail: ErrorDetail | None) -> Cause:
    head = message[:_READ_CHARACTERS]
    status = found[1] if (found := _STATUS.search(head)) else ""
    if detail is None or detail.kind == "judge":  # one outage hits every judged scorer, each at its own line
        return Cause(error_kind(head), status, None, None, _PARTICULARS.sub("…", head))
    wording = "" if _RAISE.search(detail.excerpt or "") else _PARTICULARS.sub("…", head)
    return Cause(error_kind(head), status, detail.file, detail.line, wording)
