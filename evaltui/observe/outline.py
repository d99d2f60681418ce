"""Cuts a module into its top-level statements, with the globals that each binds and names."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct, field

from evaltui.observe.signatures import hash_of

FORMAT = 4  # of stored outlines; raise it when the same source gives another outline
# The arguments of `Suite` that cannot reach the target. Any other is the target's.
_SCORING_ARGUMENTS = (
    "data",
    "gates",
    "scorers",
    "metrics",
    "slices",
    "labels",
    "ship",
    "repeat",
    "max_errors",
    "timeout",
)
_POSITIONAL_ARGUMENTS = ("name", "data", "target", "gates", "scorers")
_TOOL_CHECKS = ("evaltui.checks.called_tool", "evaltui.checks.did_not_call", "evaltui.checks.tool_order")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_PATH_IN_TEXT = re.compile(r"[\w.*~/-]*\w[./][\w.*/-]*[\w*]")

StatementKind = Literal["code", "import", "cases", "scoring"]  # the last two are cut out of a `Suite(…)`


class Statement(Struct, omit_defaults=True):
    """Names are dotted and start at a global. What a function imports for itself starts with "@"."""

    start: tuple[int, int]
    end: tuple[int, int]
    kind: StatementKind
    digest: str = ""
    binds: set[str] = field(default_factory=set)  # and the globals that it fills as it loads
    imports: list[tuple[str, str]] = field(default_factory=list)  # a global, and the dotted name that it stands for
    names: set[str] = field(default_factory=set)
    runs: set[str] = field(default_factory=set)  # the names that it may call or use as it loads
    changes: set[str] = field(default_factory=set)  # the names that it sets, or calls only for the effect
    checked_tools: set[str] = field(default_factory=set)  # the first argument of a check such as `called_tool`
    paths: set[str] = field(default_factory=set)  # text that may name a file
    uses_locals: bool = False  # an argument of a `Suite` that is built inside a function


def outline(source: bytes) -> list[Statement]:
    body = [node for node in ast.parse(source).body if not _is_main_guard(node)]
    aliases = {name: dotted for node in body for name, dotted in _imports_of(node)}
    statements = []
    for node in body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name, dotted in _imports_of(node):
                statements.append(statement := _located(node, "import"))
                statement.digest, statement.binds, statement.imports = f"{name}={dotted}", {name}, [(name, dotted)]
        else:
            statements += _Scanner(node, "code", aliases, set()).statements
    return statements


class _Scanner:
    """Walks one statement. `eager` says whether the code at hand may run as the module loads."""

    def __init__(
        self, node: ast.stmt | ast.expr, kind: StatementKind, aliases: dict[str, str], local: set[str]
    ) -> None:
        self._aliases, self._outer_locals = aliases, local
        self._statement = statement = _located(node, kind)
        self.statements = [statement]  # the arguments that are cut out of it come first
        if isinstance(node, ast.stmt):
            statement.binds = _bound_in([node])
            self._visit(node, local, eager=True)
        else:
            self._hand_over(node, local, eager=True)
        statement.digest = hash_of(ascii(ast.dump(node)).encode())

    def _visit_all(self, nodes: Iterable[ast.AST], local: set[str], eager: bool) -> None:
        for node in nodes:
            self._visit(node, local, eager)

    def _visit(self, node: ast.AST, local: set[str], eager: bool) -> None:
        if isinstance(node, ast.Constant):
            if isinstance(node.value, str):
                self._statement.paths.update(_PATH_IN_TEXT.findall(node.value), node.value.splitlines()[:1])
        elif (name := _dotted(node)) is not None:
            self._name(name, node, local, eager)
        elif isinstance(node, ast.Call):
            self._call(node, local, eager)
        elif isinstance(node, _FUNCTIONS):
            self._function(node, local, eager)
        elif isinstance(node, _COMPREHENSIONS):
            inside = local | _bound_in(loop.target for loop in node.generators)
            self._visit(node.generators[0].iter, local, eager)
            self._visit_all(ast.iter_child_nodes(node), inside, eager)
        elif isinstance(node, ast.With):  # in its block, `f` is its own, whatever other statements bind that name
            self._visit_all(node.items, local, eager)
            self._visit_all(node.body, local | _bound_in(node.items), eager)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            self._import(node, local, eager)
        elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            is_effect = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
            if is_effect or isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
                self._change(_root(node), local, eager)
            for annotation in filter(None, [getattr(node, "annotation", None), getattr(node, "slice", None)]):
                texts = (part.value for part in ast.walk(annotation) if isinstance(part, ast.Constant))
                self._statement.names.update(text for text in texts if isinstance(text, str) and text.istitle())
            self._visit_all(ast.iter_child_nodes(node), local, eager)

    def _name(self, name: str, node: ast.AST, local: set[str], eager: bool) -> None:
        statement, top = self._statement, name.partition(".")[0]
        statement.uses_locals |= top in self._outer_locals
        is_set = not isinstance(getattr(node, "ctx", None), ast.Load)
        if is_set and (name != top or not eager):
            self._change(name, local, eager)
        if top not in local and not (is_set and name == top):
            statement.names.add(name)
            if eager:
                statement.runs.add(name)

    def _change(self, name: str | None, local: set[str], eager: bool) -> None:
        if name is not None and (top := name.partition(".")[0]) not in local:
            self._statement.changes.add(name)
            if eager and top not in self._aliases and self._statement.kind == "code":
                self._statement.binds.add(top)

    def _import(self, node: ast.Import | ast.ImportFrom, local: set[str], eager: bool) -> None:
        for name, dotted in _imports_of(node):
            if name not in local:
                self._statement.imports.append((name, dotted))
            self._statement.names.add(f"@{dotted}")
            if eager:
                self._statement.runs.add(f"@{dotted}")

    def _function(
        self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda, local: set[str], eager: bool
    ) -> None:
        body: list[ast.AST] = [node.body] if isinstance(node, ast.Lambda) else list(node.body)
        self._visit_all((part for part in ast.iter_child_nodes(node) if part not in body), local, eager)
        parameters = {part.arg for part in ast.iter_child_nodes(node.args) if isinstance(part, ast.arg)}
        declared = {name for part in _in_scope(body) if isinstance(part, ast.Global) for name in part.names}
        decorators = getattr(node, "decorator_list", ())
        held = not isinstance(node, ast.Lambda) and all(self._of_evaltui(_root(part), local) for part in decorators)
        runs = eager and not held
        binds = set(self._statement.binds)
        self._visit_all(body, (local | parameters | _bound_in(body)) - declared, runs)
        self._statement.binds = binds
        self._statement.changes |= declared
        self._statement.names |= declared

    def _of_evaltui(self, name: str | None, local: set[str]) -> str | None:
        """Return the full name, if it is one of evaltui's."""
        import evaltui

        top, dot, rest = (name or "").partition(".")
        starred = self._aliases.get("*") == "evaltui.*" and top in evaltui.__all__
        dotted = self._aliases.get(top, f"evaltui.{top}" if starred else "")
        return f"{dotted}{dot}{rest}" if dotted.partition(".")[0] == "evaltui" and top not in local else None

    def _call(self, node: ast.Call, local: set[str], eager: bool) -> None:
        callee = self._of_evaltui(_root(node.func), local)
        if callee == "evaltui.Suite" and self._statement.kind == "code":
            self._cut_arguments(node, local)
        self._visit(node.func, local, eager)
        for argument in (*node.args, *(keyword.value for keyword in node.keywords)):
            tools = [_dotted(part) or "" for part in getattr(argument, "elts", [argument])]
            if callee in _TOOL_CHECKS and argument in node.args[:1] and all(tools) and not local:
                self._statement.checked_tools.update(tools)
            elif callee:
                self._hand_over(argument, local, eager)
            else:
                self._visit(argument, local, eager)

    def _hand_over(self, node: ast.expr, local: set[str], eager: bool) -> None:
        """Visit an argument for evaltui, which keeps the functions and objects that it is given for later."""
        if isinstance(node, ast.List | ast.Tuple):
            for entry in node.elts:
                self._hand_over(entry, local, eager)
        else:
            self._visit(node, local, eager and not isinstance(node, ast.Name | ast.Lambda))

    def _cut_arguments(self, call: ast.Call, local: set[str]) -> None:
        if any(isinstance(part, ast.Starred) for part in call.args) or not all(part.arg for part in call.keywords):
            return
        given = dict(zip(_POSITIONAL_ARGUMENTS, call.args, strict=False)) | {kw.arg: kw.value for kw in call.keywords}
        for name in _SCORING_ARGUMENTS:
            if (argument := given.pop(name, None)) is not None:
                kind: StatementKind = "cases" if name == "data" else "scoring"
                self.statements[:0] = _Scanner(argument, kind, self._aliases, local).statements
        call.args = call.args[len(_POSITIONAL_ARGUMENTS) :]
        call.keywords = [ast.keyword(name, argument) for name, argument in given.items()]


def _located(node: ast.stmt | ast.expr, kind: StatementKind) -> Statement:
    decorators = getattr(node, "decorator_list", None)
    start = (decorators[0].lineno, 0) if decorators else (node.lineno, node.col_offset)
    return Statement(start, (node.end_lineno or node.lineno, node.end_col_offset or 0), kind)


def _is_main_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and not node.orelse and ast.unparse(node.test) == "__name__ == '__main__'"


def _dotted(node: ast.AST) -> str | None:
    if isinstance(node, ast.Attribute):
        return (base := _dotted(node.value)) and f"{base}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def _root(node: ast.AST) -> str | None:
    """Return the `a.b` of `a.b(…).c[…]`."""
    while _dotted(node) is None and isinstance(node, ast.Expr | ast.Call | ast.Attribute | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return _dotted(node)


def _in_scope(nodes: Iterable[ast.AST]) -> list[ast.AST]:
    """List the nodes of one scope, without the insides of the functions and classes in it."""
    found = list(nodes)
    for node in found:
        if not isinstance(node, (ast.ClassDef, ast.comprehension, *_FUNCTIONS)):
            found += ast.iter_child_nodes(node)
    return found


def _bound_in(nodes: Iterable[ast.AST]) -> set[str]:
    names: set[str] = set()
    for node in _in_scope(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif not isinstance(node, ast.alias) and isinstance(name := getattr(node, "name", None), str):
            names.add(name)
        names.update(name for name, _ in _imports_of(node))
    return names


def _imports_of(node: ast.AST) -> Iterator[tuple[str, str]]:
    """Yield each name that an import binds, with the dotted name of what it is bound to."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            top = alias.name.partition(".")[0]
            yield (alias.asname, alias.name) if alias.asname else (top, top)
    elif isinstance(node, ast.ImportFrom):
        prefix = "." * node.level + (f"{node.module}." if node.module else "")
        for alias in node.names:
            yield alias.asname or alias.name, prefix + alias.name
