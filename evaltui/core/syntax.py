"""Finds the syntax of the user's functions in their source files."""

import ast
import linecache
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType


def nodes_around(code: CodeType) -> Iterator[ast.AST]:
    """Yield the nodes that span the code's first line, outer ones before those inside. None if it has no source."""
    linecache.checkcache(code.co_filename)
    return _around(_parsed("".join(linecache.getlines(code.co_filename))), code.co_firstlineno)


def first_line(node: ast.AST, default: int) -> int:
    """The line on which a node starts, with its decorators."""
    return getattr((getattr(node, "decorator_list", None) or [node])[0], "lineno", default)


@lru_cache(maxsize=8)
def _parsed(source: str) -> ast.AST:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):  # the file has changed since it was compiled
        return ast.Module([], [])


def _around(node: ast.AST, line: int) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if first_line(child, line) <= line <= getattr(child, "end_lineno", line):
            yield child
            yield from _around(child, line)
