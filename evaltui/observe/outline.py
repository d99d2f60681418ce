"""A module's top-level statements: what each binds, names and may do. It depends on the source text alone."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct, field

import evaltui
from evaltui.observe import harmless
from evaltui.observe.signatures import hash_of

FORMAT = 3  # of stored outlines; raise it when the same source gives another outline
_KEPT_SUITE_ARGUMENTS = ("name", "target", "depends_on", None)  # None is `**options`
_KEPT_SUITE_POSITIONS = (0, 2, 9)  # of the same three, in `Suite`'s signature


class Effects(Struct, omit_defaults=True):
    """What running some code may do. Names are dotted, start at a global, and end in "()" where they are called."""

    unknown: bool = False  # anything at all
    uses: set[str] = field(default_factory=set)
    grows: set[str] = field(default_factory=set)  # globals that it adds to, as by `append`
    methods: set[str] = field(default_factory=set)  # that it calls on objects of unknown type

    def call_method(self, name: str) -> None:
        if name not in harmless.READING_METHODS:
            self.methods.add(name)


class Statement(Struct, omit_defaults=True):
    start: tuple[int, int]
    end: tuple[int, int]
    digest: str
    kind: Literal["code", "import", "suite argument"] = "code"
    binds: set[str] = field(default_factory=set)
    imports: dict[str, list[str]] = field(default_factory=dict)  # bound name to dotted name, with dots if relative
    modules: set[str] = field(default_factory=set)  # that it imports, at any depth
    mentions: set[str] = field(default_factory=set)  # an import inside a function is "@" and its dotted name
    strings: set[str] = field(default_factory=set)  # that look like dotted names
    methods: set[str] = field(default_factory=set)  # that its classes define
    checked: set[str] = field(default_factory=set)  # mentioned only as an argument of a tool check
    changes: set[str] = field(default_factory=set)  # globals that it plainly changes, in its functions too
    on_load: Effects = field(default_factory=Effects)
    on_use: Effects = field(default_factory=Effects)  # of calling or touching what it binds
    fresh: bool = False  # it binds one name to a value that nothing else refers to
    extends_path: bool = False  # a function in it uses sys.path


def outline(source: bytes) -> list[Statement]:
    """The arguments of `Suite(…)` that are not the target's are cut out, as statements of their own."""
    try:
        return _outline(source)
    except RecursionError:  # too deeply nested to follow, so it may do anything
        whole = Statement((1, 0), (source.count(b"\n") + 2, 0), hash_of(source), mentions={"globals"})
        whole.on_load.unknown = True
        return [whole]


def _outline(source: bytes) -> list[Statement]:
    from evaltui.observe.effects import Scanner

    body = [node for node in ast.parse(source).body if not _is_main_guard(node)]
    aliases = _aliases(body)
    statements = []
    for node in body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name, dotted in import_bindings(node):
                statement = _statement(node, f"{name}={dotted}", "import")
                statement.binds, statement.imports = {name}, {name: [dotted]}
                statement.modules = set(imported_modules(node, name))
                statements.append(statement)
            continue
        scanner = Scanner(aliases, _cut_suite_arguments)
        statement = _statement(node, "", "code")
        scanner.scan(node, statement)
        for argument, local_names in scanner.cut:
            cut = _statement(argument, ast.dump(argument), "suite argument")
            Scanner(aliases, None).scan_argument(argument, local_names, cut)
            statements.append(cut)
        statement.digest = hash_of(ascii(ast.dump(node)).encode())
        if node is body[0] and isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            statement.binds.add("__doc__")
        statements.append(statement)
    return statements


def _aliases(body: list[ast.stmt]) -> dict[str, str]:
    """What each imported name stands for, unless the module binds it in some other way too."""
    from evaltui.observe.scopes import bound_by, own_nodes

    bindings = [pair for node in body for pair in import_bindings(node)]
    starred = {name: f"evaltui.{name}" for name in evaltui.__all__} if ("*", "evaltui.*") in bindings else {}
    rebound = set(bound_by(own_nodes(node for node in body if not isinstance(node, ast.Import | ast.ImportFrom))))
    return {name: dotted for name, dotted in (starred | dict(bindings)).items() if name not in rebound}


def _statement(node: ast.stmt | ast.expr, text: str, kind: Literal["code", "import", "suite argument"]) -> Statement:
    decorators = getattr(node, "decorator_list", None)
    start = (decorators[0].lineno, 0) if decorators else (node.lineno, node.col_offset)
    end = (node.end_lineno or node.lineno, node.end_col_offset or 0)
    return Statement(start, end, hash_of(ascii(text).encode()), kind)


def _is_main_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and not node.orelse and ast.unparse(node.test) == "__name__ == '__main__'"


def _cut_suite_arguments(call: ast.Call) -> list[ast.expr]:
    if any(isinstance(argument, ast.Starred) for argument in call.args):
        return []
    cut = [argument for index, argument in enumerate(call.args) if index not in _KEPT_SUITE_POSITIONS]
    cut += [keyword.value for keyword in call.keywords if keyword.arg not in _KEPT_SUITE_ARGUMENTS]
    call.args = [argument for index, argument in enumerate(call.args) if index in _KEPT_SUITE_POSITIONS]
    call.keywords = [keyword for keyword in call.keywords if keyword.arg in _KEPT_SUITE_ARGUMENTS]
    return [part for argument in cut for part in _parts(argument)]


def _parts(node: ast.expr) -> Iterator[ast.expr]:
    """Each entry of a list stands alone, so that one with an effect does not bring in the others."""
    if isinstance(node, ast.List | ast.Tuple) and not all(isinstance(each, ast.Dict) for each in node.elts):
        for entry in node.elts:
            yield from _parts(entry)
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        yield from _parts(node.left)
        yield from _parts(node.right)
    else:
        yield node


def import_bindings(node: ast.AST) -> Iterator[tuple[str, str]]:
    """Each name that an import binds, with the dotted name of what it is bound to."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            top = alias.name.partition(".")[0]
            yield (alias.asname, alias.name) if alias.asname else (top, top)
    elif isinstance(node, ast.ImportFrom):
        prefix = "." * node.level + (f"{node.module}." if node.module else "")
        for alias in node.names:
            yield alias.asname or alias.name, prefix + alias.name


def imported_modules(node: ast.Import | ast.ImportFrom, binding: str | None = None) -> Iterator[str]:
    if isinstance(node, ast.ImportFrom):
        yield "." * node.level + (node.module or "")
        return
    for alias in node.names:
        if binding in (None, alias.asname or alias.name.partition(".")[0]):
            yield alias.name
