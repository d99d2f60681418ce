"""Tells the user's own code from evaltui's, Python's and installed packages'."""

import os
import sys
from collections.abc import Iterator
from functools import cache
from itertools import islice
from types import FrameType
from typing import NamedTuple

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


class Location(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{display_path(self.file)}:{self.line}"


class Site(NamedTuple):
    """The expression that a frame is evaluating."""

    file: str
    line: int
    column: int
    at_module_level: bool


def is_installed(path: str) -> bool:
    return f"{os.sep}site-packages{os.sep}" in path or f"{os.sep}dist-packages{os.sep}" in path


@cache
def is_users(path: str) -> bool:
    """Whether a file is the user's own. A package installed in editable mode is."""
    return not (path.startswith(("<", _PACKAGE, _STANDARD_LIBRARY)) or is_installed(path))


def caller(innermost: FrameType | None = None) -> Location | None:
    """The innermost line of the user's code on the stack."""
    for frame in stack(innermost):
        if is_users(frame.f_code.co_filename):
            return Location(frame.f_code.co_filename, frame.f_lineno)
    return None


def site_of(frame: FrameType) -> Site:
    code = frame.f_code
    line, _, column, _ = next(islice(code.co_positions(), max(frame.f_lasti, 0) // 2, None))
    return Site(code.co_filename, line or frame.f_lineno, column or 0, code.co_name == "<module>")


def stack(innermost: FrameType | None = None) -> Iterator[FrameType]:
    """The frames from `innermost`, or from the caller's, outwards."""
    frame: FrameType | None = innermost or sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def call_sites() -> tuple[Site, ...]:
    """Every place in the user's code on the stack, innermost first."""
    return tuple(site_of(frame) for frame in stack() if is_users(frame.f_code.co_filename))


_START = os.getcwd()  # suites may change directory, and paths must not move with them


@cache
def display_path(path: str, root: str = _START) -> str:
    """Relative to the working directory where the file lies under it, with forward slashes."""
    return path.removeprefix(root.rstrip(os.sep) + os.sep).replace(os.sep, "/")
