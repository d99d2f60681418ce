"""Describes an exception in terms of the user's own code."""

import linecache
import os
import tokenize  # noqa: F401 - or else linecache imports it while items run
from typing import Literal

from evaltui.core.errors import EvaltuiError, NameClash, NoSuite, SuiteError
from evaltui.core.locations import Location, display_path, is_users
from evaltui.core.secrets import redact, redact_source
from evaltui.results.records import ErrorDetail, ErrorKind

_MAX_FRAMES = 20
_MAX_MESSAGE = 10_000
_CAUSES: dict[type, Literal["no_suite", "name_clash"]] = {NoSuite: "no_suite", NameClash: "name_clash"}


def describe(
    error: BaseException, kind: ErrorKind, step: str | None = None, fallback: Location | None = None
) -> tuple[str, ErrorDetail]:
    """Return an error's message and place. The place is the user's innermost line, or else `fallback`."""
    frames = _users_frames(error)
    where = frames[-1][0] if frames else fallback
    if isinstance(error, SuiteError):
        where = error.where or where
    elif isinstance(error, SyntaxError) and error.filename and error.lineno and os.path.isfile(error.filename):
        where = Location(error.filename, error.lineno)
    message, cause = _message(error), _CAUSES.get(type(error))
    if where is None:
        return message, ErrorDetail(kind, step, cause=cause)
    return message, ErrorDetail(
        kind, step, display_path(where.file), where.line, _excerpt(where), _traceback(error), cause
    )


def _message(error: BaseException) -> str:
    if isinstance(error, SuiteError):
        return error.problem
    if isinstance(error, SystemExit):
        return f"SystemExit: the code called sys.exit({error.code!r})"
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(_message(member) for member in error.exceptions[:3])
    try:
        text = redact(error.msg if isinstance(error, SyntaxError) else str(error))[:_MAX_MESSAGE]
    except Exception:
        text = ""
    if isinstance(error, EvaltuiError):
        return text
    if hint := _hint(error):
        text = f"{text.rstrip('.')}. {hint}"
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _hint(error: BaseException) -> str | None:
    """How to mend one of the commonest mistakes."""
    if isinstance(error, ModuleNotFoundError):
        return "A suite imports from its own folder, the working directory and this environment."
    if isinstance(error, AttributeError) and (owner := type(error.obj)).__module__.startswith("evaltui."):
        if owner.__name__ == "Context":
            return "A step gets ctx; the item is ctx.run."
        if (owner.__name__, error.name) == ("Run", "run"):
            return "This function gets the run itself, not ctx."
    if type(error).__module__ == "sqlite3" and "same thread" in str(error):  # sqlite3 has no type or code for it
        return "Items run in threads: set concurrency=1."
    return None


def _users_frames(error: BaseException) -> list[tuple[Location, str]]:
    frames = []
    link = error.__traceback__
    while link is not None:
        code = link.tb_frame.f_code
        if is_users(code.co_filename):
            frames.append((Location(code.co_filename, link.tb_lineno or 1), code.co_name))
        link = link.tb_next
    return frames[-_MAX_FRAMES:]


def _traceback(error: BaseException) -> str | None:
    lines = []
    for link in (error.__cause__, error):
        if link is not None and (frames := _users_frames(link)):
            for where, function in frames:
                lines += [f"{where} in {function}", f"    {_source(linecache.getline(*where)).strip()}"]
            lines.append(_message(link))
    return "\n".join(lines) or None


def _excerpt(where: Location) -> str | None:
    lines = linecache.getlines(where.file)
    shown = range(max(where.line - 2, 1), min(where.line + 1, len(lines)) + 1)
    return "\n".join(f"{'>' if n == where.line else ' '} {n:4} | {_source(lines[n - 1])}" for n in shown) or None


def _source(line: str) -> str:
    return redact_source(line).rstrip()[:200]
