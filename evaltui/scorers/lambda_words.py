"""Lists the attributes, keys, names and operators of a lambda, from which a scorer's id is made.

Ids come from the source, which is the same on every Python. Version 0.1 read them from bytecode, whose order differs
between Python versions. Its baselines hold those ids, so their orders can be produced here too.
"""

import ast
import dis
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any, Literal

from evaltui.core.syntax import nodes_around

# The order of words: that of one Python's compiler, applied to the source, or the running Python's own bytecode.
Order = Literal["3.11", "3.12", "3.13", "bytecode"]
ID_ORDER: Order = "3.11"
FORMER_ORDERS: tuple[Order, ...] = ("bytecode", "3.12", "3.13")

_NAMING_OPERATIONS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_GLOBAL", "LOAD_CONST", "LOAD_SMALL_INT", "COMPARE_OP")
_OPERATORS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.LShift: "<<",
    ast.RShift: ">>",
    ast.BitOr: "|",
    ast.BitAnd: "&",
    ast.BitXor: "^",
    ast.MatMult: "@",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def lambda_words(function: FunctionType, order: Order) -> list[Any]:
    """The names and constants in the lambda. Where it has no source, as in `exec`, its bytecode is read."""
    code, captured = function.__code__, _captured(function)
    node = None if order == "bytecode" else _find_lambda(code)
    if node is not None and isinstance(node.body, ast.Constant) and order != "3.11":
        return []  # later Pythons return a constant without loading it
    words = _bytecode_words(code, captured) if node is None else _SourceReader(node, captured, order).read(node.body)
    return [word for word in words if word is not None]


def _captured(function: FunctionType) -> dict[str, Any]:
    """The plain values that tell apart lambdas made in a loop."""
    code = function.__code__
    values = dict(
        zip(reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ()), strict=False)
    )
    values.update(function.__kwdefaults__ or {})
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        values[name] = name
        with suppress(ValueError):  # not assigned yet
            values[name] = cell.cell_contents
    return {name: value if isinstance(value, str | int | float) else name for name, value in values.items()}


def _bytecode_words(code: CodeType, captured: dict[str, Any]) -> Iterator[Any]:
    for instruction in dis.get_instructions(code):
        operation, value = instruction.opname, instruction.argval
        if isinstance(value, CodeType):
            yield from _bytecode_words(value, captured)
        elif operation in _NAMING_OPERATIONS:
            yield value
        elif operation == "BINARY_OP" and instruction.argrepr != "[]":
            yield instruction.argrepr
        elif operation.startswith(("LOAD_FAST", "LOAD_DEREF")):
            yield from map(captured.get, value if isinstance(value, tuple) else (value,))


def _find_lambda(code: CodeType) -> ast.Lambda | None:
    """The innermost lambda of the source whose body holds all of the code's instructions."""
    lambdas = (node for node in nodes_around(code) if isinstance(node, ast.Lambda))
    candidates = [node for node in lambdas if node.lineno == code.co_firstlineno]
    starts = [(line, column) for line, _, column, _ in code.co_positions() if line and column]
    if len(candidates) > 1:
        candidates = [node for node in candidates if starts and all(_holds(node.body, start) for start in starts)]
    return candidates[-1] if candidates else None


def _holds(node: ast.expr, position: tuple[int, int]) -> bool:
    return (node.lineno, node.col_offset) <= position < (node.end_lineno or 0, node.end_col_offset or 0)


class _SourceReader:
    """Walks a lambda's syntax tree in the order in which one Python's compiler emits it."""

    def __init__(self, function: ast.Lambda, captured: dict[str, Any], order: Order) -> None:
        nodes = list(ast.walk(function))
        self._locals = {node.arg for node in nodes if isinstance(node, ast.arg)}
        self._locals |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        self._captured = captured
        self._order = order

    def read(self, *nodes: ast.AST | None) -> Iterator[Any]:
        for node in filter(None, nodes):
            if isinstance(node, _Comprehension):
                yield from self._comprehension(node)
            elif (constant := _constant(node)) is not None:
                yield constant
            else:
                yield from self._expression(node)

    def _expression(self, node: ast.AST) -> Iterator[Any]:
        match node:
            case ast.Name(id=name):
                yield self._captured.get(name, None if name in self._locals else name)
            case ast.Attribute():
                yield from (*self.read(node.value), node.attr)
            case ast.BinOp():
                yield from (*self.read(node.left, node.right), _OPERATORS[type(node.op)])
            case ast.Compare():
                yield from self.read(node.left)
                for operator, right in zip(node.ops, node.comparators, strict=True):
                    yield from (*self.read(_as_iterated(right, operator)), _OPERATORS.get(type(operator)))
            case ast.Call():
                yield from self.read(node.func, *node.args, *node.keywords)
                if node.keywords and self._order == "3.13":
                    yield [keyword.arg for keyword in node.keywords]
            case ast.Dict() if len(node.keys) > 1 and all(isinstance(key, ast.Constant) for key in node.keys):
                yield from (*self.read(*node.values), [_constant(key) for key in node.keys if key])
            case ast.Dict():
                yield from self.read(*(part for pair in zip(node.keys, node.values, strict=True) for part in pair))
            case ast.Lambda():
                yield from (*self._closure(node.body), *self.read(node.args, node.body))
            case _:
                yield from self.read(*ast.iter_child_nodes(node))

    def _comprehension(self, node: _Comprehension) -> Iterator[Any]:
        first, *others = node.generators
        body: list[ast.expr] = [*first.ifs]
        for clause in others:
            body += [_as_iterated(clause.iter), *clause.ifs]
        body += [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        if self._order == "3.11" or isinstance(node, ast.GeneratorExp):  # compiled as a function, then called
            yield from (*self._closure(*body), *self.read(*body, _as_iterated(first.iter)))
        else:
            yield from self.read(_as_iterated(first.iter), *body)

    def _closure(self, *body: ast.AST) -> list[Any]:
        """List the variables that an inner function captures, which only Python 3.13 loads as it loads any other."""
        names = {node.id for part in body for node in ast.walk(part) if isinstance(node, ast.Name)}
        return [self._captured.get(name) for name in sorted(names)] if self._order == "3.13" else []


def _constant(node: ast.AST) -> Any:
    """The one value that the compiler makes of an expression, or None."""
    is_long = isinstance(node, ast.List | ast.Set) and len(node.elts) > 2
    if is_long or isinstance(node, ast.Constant | ast.UnaryOp | ast.Tuple):
        with suppress(ValueError, TypeError):
            value = ast.literal_eval(node)
            hash(tuple(value) if is_long else value)
            return value
    return None


def _as_iterated(node: ast.expr, operator: ast.cmpop | None = None) -> ast.expr:
    """Turn a list that is only iterated or searched into a tuple, as the compiler does."""
    searched = operator is None or isinstance(operator, ast.In | ast.NotIn)
    return ast.Tuple(node.elts, ast.Load()) if searched and isinstance(node, ast.List) else node
