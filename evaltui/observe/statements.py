"""Cuts a module into its top-level statements, with the globals that each binds and names."""

import ast
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import Literal

from msgspec import Struct

from evaltui.core.locations import Location
from evaltui.observe.signatures import hash_of

FORMAT = 7  # of stored statements; raise it when the same source gives other ones
_POSITIONAL_ARGUMENTS = ("name", "data", "target", "gates", "scorers")
# The arguments of `Suite` that cannot reach the target. Any other is the target's.
_SCORING_ARGUMENTS = {"gates", "scorers", "metrics", "slices", "labels", "ship", "repeat", "max_errors", "timeout"}
_TOOL_CHECKS = ("called_tool", "did_not_call", "tool_order")
_WAYS_TO_ANY_GLOBAL = frozenset({"__subclasses__", "__globals__", "f_globals", "f_locals"})
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_DEFINITIONS = (*_FUNCTIONS, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)

Kind = Literal["code", "import", "cases", "scoring"]  # the last two are arguments that are cut out of a `Suite(…)`


class Statement(Struct, eq=False):
    """A top-level statement. Its names are full ones, such as "agent.client.chat" in agent.py."""

    path: str
    kind: Kind
    start: tuple[int, int]
    end: tuple[int, int]
    digest: str = ""  # of its syntax tree, so without comments and layout
    arguments: list["Statement"] = []  # that were cut out of it
    binds: set[str] = set()  # the globals that it defines or fills
    imports: set[tuple[str, str]] = set()  # each a name, and the one that it stands for
    names: set[str] = set()
    assigns: set[str] = set()  # the names that it assigns into, or declares global
    effects: set[str] = set()  # the names that it calls only for the effect
    calls: set[str] = set()  # the names that it may call as it loads
    checked_tools: set[str] = set()  # the first argument of a check such as `called_tool`
    texts: set[str] = set()

    def __str__(self) -> str:
        return str(Location(self.path, self.start[0]))


def split_module(path: str, module: str, source: bytes) -> list[Statement]:
    """Return a module's statements in order, each before the arguments that were cut out of it."""
    statements: list[Statement] = []
    suite_names = set[str | None]()  # under which the module has imported `Suite`
    own: set[str] = set()  # the globals that it has defined so far
    for node in ast.parse(source).body:
        if isinstance(node, _IMPORTS):
            for name, imported in _imports_of(node, path, module):
                statements.append(found := Statement(path, "import", *_span(node), f"{name}={imported}"))
                found.binds, found.imports = {f"{module}.{name}"}, {(f"{module}.{name}", imported)}
                suite_names.add({"evaltui": f"{name}.Suite", "evaltui.Suite": name, "evaltui.*": "Suite"}.get(imported))
        elif not (isinstance(node, ast.If) and not node.orelse and ast.unparse(node.test) == "__name__ == '__main__'"):
            cut = list(_cut_arguments(node, suite_names))
            found = _describe(node, "code", path, module)
            found.arguments = [_describe(argument, kind, path, module) for kind, argument in cut]
            statements += [found, *found.arguments]
            if not isinstance(node, _DEFINITIONS):  # one such as `cases.append(…)` is part of what makes its global
                changed = (name.removeprefix(f"{module}.") for name in found.assigns | found.effects)
                found.binds |= own & {f"{module}.{name.partition('.')[0]}" for name in changed}
            own |= found.binds
    return statements


def _cut_arguments(node: ast.AST, suite_names: set[str | None]) -> Iterator[tuple[Kind, ast.stmt]]:
    """Take the cases and scorers out of each `Suite(…)` that is not inside a function or a comprehension."""
    if isinstance(node, ast.Call) and _dotted(node.func) in suite_names:
        if not any(isinstance(part, ast.Starred) for part in node.args) and all(part.arg for part in node.keywords):
            given = dict(zip(_POSITIONAL_ARGUMENTS, node.args, strict=False)) | {k.arg: k.value for k in node.keywords}
            node.args, node.keywords = node.args[len(_POSITIONAL_ARGUMENTS) :], []
            for name, value in given.items():
                if name == "data" or name in _SCORING_ARGUMENTS:
                    yield "cases" if name == "data" else "scoring", ast.copy_location(ast.Expr(value), value)
                else:
                    node.keywords.append(ast.copy_location(ast.keyword(name, value), value))
    elif not isinstance(node, (*_DEFINITIONS, ast.Lambda, ast.Constant)) and not hasattr(node, "generators"):
        for child in ast.iter_child_nodes(node):
            yield from _cut_arguments(child, suite_names)


def _describe(top: ast.stmt, kind: Kind, path: str, module: str) -> Statement:
    found = Statement(path, kind, *_span(top), hash_of(ascii(ast.dump(top)).encode()))
    code = compile(ast.Module([top], []), path, "exec", dont_inherit=True)
    in_use = {"*", *_names_in(code)}  # the compiler knows the scopes: a local variable is not among these

    def full(names: Iterable[str]) -> set[str]:
        return {f"{module}.{name}" for name in names if name.partition(".")[0] in in_use}

    nodes = _nodes_in(top.value if isinstance(top, ast.Expr) and kind != "code" else top, tools := set[str]())
    stored = [node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)]
    imports = [pair for node in nodes if isinstance(node, _IMPORTS) for pair in _imports_of(node, path, module)]
    declared = [name for node in nodes if isinstance(node, ast.Global) for name in node.names]
    defined = [*map(_dotted, stored), *(getattr(node, "name", "") for node in nodes), *dict(imports)]
    found.texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    found.assigns = full([*declared, *(_root(node) for node in stored if not isinstance(node, ast.Name))])
    if isinstance(top, ast.ClassDef) and any(map(_may_assign_to_class, stored)):
        found.assigns |= {f"{module}.{top.name}"}
    found.effects = full(_root(node) for node in nodes if isinstance(node, ast.Expr))
    found.binds = full([*declared, *(name for name in defined if name == "*" or name in code.co_names)])
    called = [] if isinstance(top, _FUNCTIONS) else [node.func for node in nodes if isinstance(node, ast.Call)]
    found.calls, found.checked_tools = full(map(_root, [*called, *getattr(top, "decorator_list", ())])), full(tools)
    found.imports = {(f"{module}.{alias}", imported) for alias, imported in imports}
    # In its block, the `f` of `with … as f` is its own, whatever other statements bind that name.
    handles = {_dotted(item.optional_vars) for item in getattr(top, "items", ()) if item.optional_vars}
    used = (_dotted(node) for node in nodes if isinstance(getattr(node, "ctx", None), ast.Load))
    found.names = full(name for name in used if name.partition(".")[0] not in handles) | found.assigns
    quoted_types = (text for text in found.texts if text.isidentifier() and text[0].isupper() and not text.isupper())
    found.names |= {imported for _, imported in imports} | {f"{module}.{text}" for text in quoted_types}
    if not _WAYS_TO_ANY_GLOBAL.isdisjoint(in_use):
        found.names.add("builtins.globals")
    return found


def _may_assign_to_class(target: ast.AST) -> bool:
    """Whether an assignment inside a class may change that class, as `cls.last = …` does."""
    return isinstance(target, ast.Attribute) and _dotted(target.value) != "self"


def _nodes_in(top: ast.AST, tools: set[str]) -> list[ast.AST]:
    """List the nodes of a tree, with `a.b` as one. The names that tool checks are given go to `tools` instead."""
    nodes = [top]
    for node in nodes:
        children = [] if isinstance(node, ast.Constant) or _dotted(node) else list(ast.iter_child_nodes(node))
        if isinstance(node, ast.Call) and node.args and _dotted(node.func).endswith(_TOOL_CHECKS):
            given = [_dotted(tool) for tool in getattr(node.args[0], "elts", node.args[:1])]
            if all(given):
                tools.update(given)
                children.remove(node.args[0])
        nodes += children
    return nodes


def _span(node: ast.stmt) -> tuple[tuple[int, int], tuple[int, int]]:
    decorators = getattr(node, "decorator_list", None)
    start = (decorators[0].lineno, 0) if decorators else (node.lineno, node.col_offset)
    return start, (node.end_lineno or 0, node.end_col_offset or 0)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        yield from _names_in(inner) if isinstance(inner, CodeType) else ()


def _imports_of(node: ast.Import | ast.ImportFrom, path: str, module: str) -> list[tuple[str, str]]:
    """Return each name that an import binds, with the full name of what it is bound to."""
    if isinstance(node, ast.Import):
        return [(a.asname, a.name) if a.asname else (top := a.name.partition(".")[0], top) for a in node.names]
    package = module.split(".")[: module.count(".") + path.endswith("__init__.py") - node.level + 1]
    parts = [*(package if node.level else ()), *filter(None, [node.module])]
    return [(alias.asname or alias.name, ".".join([*parts, alias.name])) for alias in node.names]


def _dotted(node: ast.AST) -> str:
    """Return the text of a name such as `a.b`, or "" for any other expression."""
    if isinstance(node, ast.Attribute):
        return (base := _dotted(node.value)) and f"{base}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _root(node: ast.AST) -> str:
    """Return the `a.b` of `a.b(…).c[…]`."""
    while not _dotted(node) and isinstance(node, ast.Expr | ast.Call | ast.Attribute | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return _dotted(node)
