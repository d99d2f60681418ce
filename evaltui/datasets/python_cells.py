"""Reads a list or dict as pandas and NumPy print it into a cell, without running any of it."""

import ast
import io
import tokenize
import warnings
from itertools import pairwise
from typing import Any

from evaltui.datasets.rows import MAX_DEPTH, TOO_DEEP

_NAMES = {"nan": None, "NaN": None, "null": None, "true": True, "false": False}
_WRAPPERS = ("array", "list", "str_", "bool_", "float32", "float64", "int32", "int64")  # as in np.str_('a')
_LAYOUT = (tokenize.NL, tokenize.NEWLINE, tokenize.ENDMARKER)
_ATOMS = (tokenize.STRING, tokenize.NUMBER, tokenize.NAME)


class NotALiteral(ValueError):
    """The cell is not a value as Python prints one."""


def python_value(cell: str) -> Any:
    """Return the list or dict in a cell. Raises `NotALiteral`, or `ValueError` if it is one that cannot be used."""
    if not cell.startswith(("[", "{", "(", "array(")):
        raise NotALiteral
    try:
        with warnings.catch_warnings(action="error"):  # an unknown escape means that Python did not print this
            return _value(ast.parse(_with_commas(cell), mode="eval").body, 0)
    except (SyntaxError, tokenize.TokenError, RecursionError, MemoryError, TypeError):
        raise NotALiteral from None


def _with_commas(cell: str) -> str:
    """Put commas into an array, as NumPy prints none, and Python would join `['a' 'b']` into one text."""
    tokens = [token for token in tokenize.generate_tokens(io.StringIO(cell).readline) if token.type not in _LAYOUT]
    if any(token.string == "..." for token in tokens):
        raise ValueError('NumPy has left out members as "...". Save the column as lists, or as JSON.')
    if any(token.type == tokenize.COMMENT for token in tokens):
        raise NotALiteral
    parts = [tokens[0].string]
    for before, token in pairwise(tokens):
        ends_value = before.type in _ATOMS or before.string in ("]", "}", ")")
        starts_value = token.type in _ATOMS or token.string in ("[", "{", "-")
        if ends_value and starts_value and before.end == token.start:  # such as ['It''s']
            raise NotALiteral
        parts.append(f",{token.string}" if ends_value and starts_value else token.string)
    return "".join(parts)


def _value(node: ast.expr | None, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise ValueError(TOO_DEEP)
    match node:
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_value(operand, depth)
        case ast.Name(id=name) if name in _NAMES:
            return _NAMES[name]
        case ast.List(elts=members) | ast.Tuple(elts=members):
            return [_value(member, depth + 1) for member in members]
        case ast.Dict(keys=keys, values=values):
            return {str(_value(key, depth)): _value(value, depth + 1) for key, value in zip(keys, values, strict=True)}
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=[inner]) if name in _WRAPPERS:
            return _value(inner, depth)
    raise NotALiteral
