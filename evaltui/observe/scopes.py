"""Which names a piece of code binds, and which of them hold only objects that it made itself."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Iterable

from evaltui.observe import harmless
from evaltui.observe.outline import import_bindings

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_SCOPES = (*FUNCTIONS, *COMPREHENSIONS, ast.ClassDef)
_BINDING = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.ExceptHandler)
_PATTERNS = (ast.MatchAs, ast.MatchStar, ast.MatchMapping)
_FRESH_VALUES = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.SetComp, ast.DictComp, ast.Constant, ast.JoinedStr)
_FRESH_BUILTINS = (["list"], ["dict"], ["set"], ["sorted"])

Qualify = Callable[[list[str]], str | None]  # the full name of an imported `a.b.c`


def chain_of(node: ast.AST) -> list[str] | None:
    """`a.b.c` as its names."""
    if isinstance(node, ast.Name):
        return [node.id]
    base = chain_of(node.value) if isinstance(node, ast.Attribute) else None
    return [*base, node.attr] if base and isinstance(node, ast.Attribute) else None


def own_nodes(nodes: Iterable[ast.AST]) -> list[ast.AST]:
    """The nodes of one scope, without the insides of the scopes within it."""
    found = list(nodes)
    for node in found:
        if not isinstance(node, (ast.Name, ast.Constant, *_SCOPES)):
            found += ast.iter_child_nodes(node)
    return found


def bound_by(nodes: Iterable[ast.AST]) -> list[str]:
    """Each name as often as one of these very nodes binds it."""
    names = []
    for node in nodes:
        if isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load):
                names.append(node.id)
        elif isinstance(node, _BINDING + _PATTERNS):
            names += [name for name, _ in import_bindings(node)]
            names += filter(None, [getattr(node, "name", None) or getattr(node, "rest", None)])
    return names


def fresh_name(node: ast.AST, qualify: Qualify) -> str | None:
    """The name that `node` binds to an object that nothing else refers to."""
    if isinstance(node, ast.For):
        targets, fresh = [node.target], _callee(node.iter, qualify) in harmless.PARSERS
    elif isinstance(node, ast.Assign | ast.AnnAssign):
        targets, value = node.targets if isinstance(node, ast.Assign) else [node.target], node.value
        builtin = isinstance(value, ast.Call) and chain_of(value.func) in _FRESH_BUILTINS
        fresh = builtin or isinstance(value, _FRESH_VALUES) or _callee(value, qualify) in harmless.MAKERS
    else:
        return None
    return targets[0].id if fresh and len(targets) == 1 and isinstance(targets[0], ast.Name) else None


def owned_names(nodes: list[ast.AST], bound: list[str], qualify: Qualify) -> set[str]:
    """The locals that are never bound to anything but a fresh object."""
    statements = [node for node in nodes if isinstance(node, ast.stmt)]
    made = Counter(filter(None, (fresh_name(node, qualify) for node in statements)))
    made.update(bound_by(node.target for node in statements if isinstance(node, ast.AugAssign)))
    return {name for name, count in made.items() if count == bound.count(name)}


def quiet_imports(nodes: list[ast.AST], bound: list[str]) -> dict[str, str]:
    """The locals that only an import of a well-known module binds, with what they stand for."""
    pairs = (pair for node in nodes for pair in import_bindings(node))
    quiet = harmless.QUIET_IMPORTS
    return {name: dotted for name, dotted in pairs if bound.count(name) == 1 and dotted.partition(".")[0] in quiet}


def passing_names(node: ast.With | ast.For) -> set[str]:
    """The `f` of `with … as f` and the `row` of `for row in …`: within the block, no other statement's value shows."""
    if any(isinstance(each, (*FUNCTIONS, ast.GeneratorExp, ast.ClassDef)) for each in _walk(node.body)):
        return set()  # it may look the name up later
    targets = [node.target] if isinstance(node, ast.For) else [item.optional_vars for item in node.items]
    return set(bound_by(_walk(filter(None, targets))))


def only_sealed(name: str, body: list[ast.AST], seals: Callable[[ast.Call], bool]) -> bool:
    """Whether an inner function is only ever handed to calls that keep it without calling it."""
    nodes = _walk(body)
    calls = [node for node in nodes if isinstance(node, ast.Call) and seals(node)]
    sealed = {id(each) for call in calls for each in (*call.args, *(keyword.value for keyword in call.keywords))}
    return all(id(node) in sealed for node in nodes if isinstance(node, ast.Name) and node.id == name)


def _walk(nodes: Iterable[ast.AST]) -> list[ast.AST]:
    return [each for node in nodes for each in ast.walk(node)]


def _callee(node: ast.AST | None, qualify: Qualify) -> str | None:
    chain = chain_of(node.func) if isinstance(node, ast.Call) else None
    return qualify(chain) if chain else None
