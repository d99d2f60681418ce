"""Walks one top-level statement to find the globals that it names and the effects that it may have."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import NamedTuple

from evaltui.observe import harmless, scopes
from evaltui.observe.outline import Effects, Statement, import_bindings, imported_modules
from evaltui.observe.scopes import COMPREHENSIONS, FUNCTIONS, bound_by, chain_of, own_nodes

_CONTAINERS = (ast.List, ast.Tuple, ast.Set, ast.Dict, ast.Starred, ast.IfExp)
_DOTTED = re.compile(r"[A-Za-z_][\w.:]{0,200}")
_TOOL_CHECK = re.compile(r"evaltui\.checks\.(called_tool|did_not_call|tool_order)")
_GENERIC = re.compile(r"[A-Z][a-z]\w*|list|dict|set|tuple|type")


class Place(NamedTuple):
    """Where in a statement the walk is."""

    runs: Effects  # receives what evaluating code here does
    passes: Effects  # receives what a value that is only handed on here does when it is later used
    local: frozenset[str] = frozenset()
    callable_local: frozenset[str] = frozenset()  # parameters and inner functions, whose sources are walked too
    owned: frozenset[str] = frozenset()  # locals that hold only objects made here
    top_level: bool = True
    sealed: frozenset[str] = frozenset()  # inner functions that are only handed to a scorer's builder
    in_check: bool = False
    imported: Mapping[str, str] = {}  # locals that stand for something in a well-known module

    def eager(self) -> Place:
        return self if self.passes is self.runs else self._replace(passes=self.runs)


class Scanner:
    def __init__(self, aliases: dict[str, str], cut_arguments: Callable[[ast.Call], list[ast.expr]] | None) -> None:
        self._aliases = aliases
        self._cut_arguments = cut_arguments
        self.cut: list[tuple[ast.expr, frozenset[str]]] = []

    def scan(self, node: ast.stmt, statement: Statement) -> None:
        self._statement = statement
        statement.binds |= set(bound_by(own_nodes([node])))
        statement.fresh = not isinstance(node, ast.For) and scopes.fresh_name(node, self._qualify) is not None
        self._visit(node, Place(statement.on_load, statement.on_load))
        statement.binds |= statement.on_load.grows
        if any(mention.rpartition(".")[2] in harmless.CACHES for mention in self._qualified_mentions()):
            statement.on_use.unknown = True

    def scan_argument(self, node: ast.expr, local: frozenset[str], statement: Statement) -> None:
        self._statement = statement
        self._visit(node, Place(statement.on_load, Effects(), local, top_level=False))

    def _qualified_mentions(self) -> Iterable[str]:
        return (
            self._qualify(mention.split(".")) or (mention if mention[0] == "@" else "")
            for mention in self._statement.mentions
        )

    def _qualify(self, chain: list[str]) -> str | None:
        return ".".join([self._aliases[chain[0]], *chain[1:]]) if chain[0] in self._aliases else None

    def _qualify_at(self, chain: list[str] | None, place: Place) -> str | None:
        if chain and chain[0] in place.imported:
            return ".".join([place.imported[chain[0]], *chain[1:]])
        return self._qualify(chain) if chain and chain[0] not in place.local else None

    def _visit(self, node: ast.AST, place: Place) -> None:
        if isinstance(node, ast.Constant):
            if isinstance(node.value, str) and _DOTTED.fullmatch(node.value):
                self._statement.strings.add(node.value)
        elif isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
            self._reference(node, place)
        elif isinstance(node, ast.Call):
            self._call(node, place)
        elif isinstance(node, FUNCTIONS):
            self._function(node, place)
        elif isinstance(node, COMPREHENSIONS):
            self._comprehension(node, place)
        elif isinstance(node, _CONTAINERS):
            self._visit_all(ast.iter_child_nodes(node), place)
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
            self._assignment(node, place)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            self._import(node, place)
        elif isinstance(node, ast.ClassDef):
            self._visit_all([*node.bases, *node.keywords], place.eager())
            self._decorate(node.decorator_list, place)
            self._statement.methods.update(bound_by(each for each in node.body if isinstance(each, FUNCTIONS)))
            self._visit_all(node.body, place._replace(top_level=False, sealed=frozenset()))
        elif isinstance(node, ast.With | ast.For) and place.top_level:
            self._block(node, place.eager())
        else:
            place.runs.unknown |= isinstance(node, ast.Global | ast.Nonlocal | ast.NamedExpr)
            if isinstance(node, ast.NamedExpr) and isinstance(node.target, ast.Name):
                self._statement.binds.add(node.target.id)
            self._visit_all(ast.iter_child_nodes(node), place.eager())

    def _block(self, node: ast.With | ast.For, place: Place) -> None:
        body = set(node.body)
        self._visit_all((each for each in ast.iter_child_nodes(node) if each not in body), place)
        names, nodes = scopes.passing_names(node), own_nodes([node])
        owned = scopes.owned_names(nodes, bound_by(nodes), self._qualify) & names
        self._visit_all(node.body, place._replace(local=place.local | names, owned=(place.owned - names) | owned))

    def _visit_all(self, nodes: Iterable[ast.AST | None], place: Place) -> None:
        for node in nodes:
            if node is not None:
                self._visit(node, place)

    def _name(self, chain: list[str], place: Place, into: Effects, *, called: bool = False) -> None:
        if harmless.REFLECTIVE_ATTRIBUTES.intersection(chain):
            self._statement.mentions.add("globals")
        if chain[0] not in place.local or chain[0] in place.imported:
            dotted = f"@{self._qualify_at(chain, place)}" if chain[0] in place.imported else ".".join(chain)
            if place.in_check and not called and dotted not in self._statement.mentions:
                self._statement.checked.add(dotted)
            elif called or not place.in_check:
                self._statement.checked.discard(dotted)
            self._statement.mentions.add(dotted)
            self._statement.extends_path |= not place.top_level and dotted.startswith(("sys.path", "@sys.path"))
            into.uses.add(f"{dotted}()" if called else dotted)
        elif called and chain[1:]:
            if len(chain) > 2 or chain[0] not in place.owned or chain[1] not in harmless.CHANGING_METHODS:
                into.call_method(chain[-1])
        elif called:
            into.unknown |= chain[0] not in place.callable_local

    def _reference(self, node: ast.Name | ast.Attribute | ast.Subscript, place: Place) -> None:
        if not isinstance(node.ctx, ast.Load):
            if not isinstance(node, ast.Name):
                self._change(node.value, place)
                self._visit_all([getattr(node, "slice", None)], place.eager())
            return
        if isinstance(node, ast.Attribute):
            place.passes.unknown |= node.attr in harmless.CHANGING_METHODS  # handed on, to be called unseen
            if node.attr in harmless.REFLECTIVE_ATTRIBUTES:
                self._statement.mentions.add("globals")
        elif isinstance(node, ast.Subscript) and _GENERIC.fullmatch((chain_of(node.value) or [""])[-1]):
            self._forward_references(node.slice)
        if chain := chain_of(node):
            self._name(chain, place, place.passes)
        else:
            self._visit_all(ast.iter_child_nodes(node), place.eager())

    def _change(self, changed: ast.expr, place: Place) -> None:
        """An item or attribute of `changed` is set, or it is added to."""
        if isinstance(changed, ast.Name) and changed.id in place.owned:
            return
        self._note_change(changed, place)
        if isinstance(changed, ast.Name) and changed.id not in place.local and place.top_level:
            place.runs.grows.add(changed.id)
            return
        place.runs.unknown = True
        self._visit(changed, place.eager())

    def _note_change(self, changed: ast.expr, place: Place) -> None:
        while isinstance(changed, ast.Subscript):
            changed = changed.value
        if (chain := chain_of(changed)) and chain[0] not in place.local:
            self._statement.changes.add(".".join(chain))

    def _assignment(self, node: ast.Assign | ast.AnnAssign | ast.AugAssign, place: Place) -> None:
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            self._change(node.target, place)
        elif isinstance(node, ast.AugAssign):  # `table[key] += [x]` changes the member, which may be shared
            place.runs.unknown |= not isinstance(node.value, ast.Constant)
        elif isinstance(node, ast.AnnAssign):
            self._annotation(node.annotation, place)
        self._visit_all(targets, place.eager())
        self._visit_all([node.value], self._holding(place))

    def _holding(self, place: Place) -> Place:
        """A value that is stored at load time does nothing until the name that holds it is used."""
        return place._replace(passes=self._statement.on_use) if place.runs is self._statement.on_load else place.eager()

    def _annotation(self, node: ast.expr | None, place: Place) -> None:
        if node is None:
            return
        self._visit(node, place._replace(runs=Effects(), passes=Effects()))
        self._forward_references(node)

    def _forward_references(self, node: ast.expr) -> None:
        for each in ast.walk(node):
            if isinstance(each, ast.Constant) and isinstance(each.value, str):
                self._statement.mentions.update(re.findall(r"[A-Za-z_][\w.]*", each.value))

    def _call(self, node: ast.Call, place: Place) -> None:
        chain, arguments = chain_of(node.func), place.eager()
        qualified = self._qualify_at(chain, place)
        method = node.func.attr if isinstance(node.func, ast.Attribute) else None
        if qualified == "evaltui.Suite" and self._cut_arguments and not place.imported:
            self.cut += [(argument, place.local) for argument in self._cut_arguments(node)]
        if self._seals(node, place):
            arguments = place._replace(passes=Effects())
        elif qualified and harmless.holds_arguments(qualified):
            arguments = place
        if chain in (["vars"], ["locals"], ["dir"]) and not node.args:
            self._statement.mentions.add("globals")
        place.runs.unknown |= any(keyword.arg == "inplace" for keyword in node.keywords)
        if method in ("query", "eval") and node.args:  # pandas looks up "@name" in its caller
            self._statement.mentions.update(re.findall(r"@([A-Za-z_]\w*)", ast.unparse(node.args[0])))
        if isinstance(node.func, ast.Attribute) and method in harmless.CHANGING_METHODS:
            self._note_change(node.func.value, place)
        if isinstance(node.func, ast.Attribute) and method in harmless.GROWING_METHODS:
            self._change(node.func.value, place)
            arguments = place.eager() if method == "sort" else self._holding(place)
        elif isinstance(node.func, ast.Attribute) and method in harmless.BUILDER_METHODS:
            self._visit(node.func.value, place.eager())
        elif chain:
            self._name(chain, place, place.runs, called=True)
        else:
            place.runs.call_method(method or "")
            self._visit(node.func, place.eager())
        names_tools = _TOOL_CHECK.fullmatch(qualified or "") is not None
        for argument in (*node.args, *(keyword.value for keyword in node.keywords)):
            plain = (
                names_tools and argument in node.args[:1] and all(map(chain_of, getattr(argument, "elts", [argument])))
            )
            self._visit(argument, arguments._replace(in_check=True) if plain else arguments)

    def _seals(self, node: ast.Call, place: Place) -> bool:
        if isinstance(node.func, ast.Attribute) and node.func.attr in harmless.BUILDER_METHODS:
            return True
        return harmless.seals_arguments(self._qualify_at(chain_of(node.func), place) or "")

    def _decorate(self, decorators: list[ast.expr], place: Place) -> None:
        for decorator in decorators:
            called = decorator if isinstance(decorator, ast.Call) else ast.Call(decorator, [], [])
            self._call(called, place.eager())

    def _function(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda, place: Place) -> None:
        signature = node.args
        extra = filter(None, (signature.vararg, signature.kwarg))
        parameters = [*signature.posonlyargs, *signature.args, *signature.kwonlyargs, *extra]
        outer = place
        if not isinstance(node, ast.Lambda):
            outer = place._replace(passes=Effects()) if node.name in place.sealed else self._holding(place)
            self._decorate(node.decorator_list, place)
            for annotation in (node.returns, *(parameter.annotation for parameter in parameters)):
                self._annotation(annotation, place)
        self._visit_all([*signature.defaults, *signature.kw_defaults], outer)

        body: list[ast.AST] = [node.body] if isinstance(node, ast.Lambda) else list(node.body)
        nodes = own_nodes(body)
        names = {parameter.arg for parameter in parameters}
        bound = bound_by(nodes)
        declared = {name for each in nodes if isinstance(each, ast.Global) for name in each.names}
        self._statement.mentions |= declared
        self._statement.changes |= declared
        owned = scopes.owned_names(nodes, bound, self._qualify) - names - declared
        if getattr(node, "name", "") in ("__init__", "__post_init__") and parameters:
            owned.add(parameters[0].arg)
        inner = {each.name for each in nodes if isinstance(each, ast.FunctionDef)}
        local = frozenset(names.union(bound))
        imported = {name: dotted for name, dotted in place.imported.items() if name not in local | declared}
        imported |= scopes.quiet_imports(nodes, [*bound, *names, *declared])
        seals = partial(self._seals, place=place._replace(local=place.local | local, imported=imported))
        sealed = frozenset(
            each.name
            for each in body
            if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)
            and not each.decorator_list
            and bound.count(each.name) == 1
            and scopes.only_sealed(each.name, body, seals)
        )
        inside = Place(
            outer.passes,
            outer.passes,
            (place.local | local) - declared,
            (place.callable_local - local) | (names - set(bound)) | inner,
            frozenset(owned),
            top_level=False,
            sealed=sealed,
            imported=imported,
        )
        self._visit_all(body, inside)

    def _comprehension(self, node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp, place: Place) -> None:
        self._visit(node.generators[0].iter, place.eager())
        bound = set(bound_by(own_nodes(each.target for each in node.generators)))
        inside = place._replace(
            local=place.local | bound,
            callable_local=place.callable_local - bound,
            owned=place.owned - bound,
            imported={name: dotted for name, dotted in place.imported.items() if name not in bound},
        )
        for index, generator in enumerate(node.generators):
            self._visit_all([generator.target, generator.iter if index else None, *generator.ifs], inside.eager())
        self._visit_all([node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt], inside)

    def _import(self, node: ast.Import | ast.ImportFrom, place: Place) -> None:
        self._statement.modules.update(imported_modules(node))
        for name, dotted in import_bindings(node):
            place.runs.unknown |= name not in place.imported
            if place.top_level:
                self._statement.imports.setdefault(name, []).append(dotted)
            else:
                self._statement.mentions.add(f"@{dotted}")
        if not place.top_level and isinstance(node, ast.Import):
            self._statement.mentions.update(f"@{alias.name}" for alias in node.names)
