"""Finds modules and what their names stand for, by reading their source."""

from __future__ import annotations

import ast
import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from functools import cached_property
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

from evaltui.core.errors import UsageError
from evaltui.core.locations import display_path
from evaltui.suites.source_folders import source_folders

Function = ast.FunctionDef | ast.AsyncFunctionDef
_MAX_STEPS = 20  # names can be defined by each other


class Definition(NamedTuple):
    """A function, a class or an assigned expression, with the module that its names belong to."""

    module: Module
    node: ast.AST


class Module:
    """`root` is the folder that must be on `sys.path` to import it as `name`."""

    def __init__(self, path: Path, root: Path) -> None:
        self.path, self.root = path, root
        parts = path.relative_to(root).with_suffix("").parts
        self.package = ".".join(parts[:-1])
        self.name = self.package if parts[-1] == "__init__" else ".".join(parts)

    @cached_property
    def names(self) -> dict[str, ast.AST | str]:
        """What importing it would define. An imported name has the dotted name of its origin."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return self.names_in(ast.parse(self.path.read_bytes()).body)
        except (OSError, SyntaxError, ValueError, RecursionError) as error:
            raise UsageError(f"{display_path(str(self.path))} cannot be read as Python: {error}.") from None

    @property
    def is_importable(self) -> bool:
        return all(part.isidentifier() for part in self.name.split("."))

    @property
    def libraries(self) -> set[str]:
        """The top-level packages that it imports from."""
        return {origin.partition(".")[0] for origin in self.names.values() if isinstance(origin, str)}

    def names_in(self, body: Iterable[ast.AST]) -> dict[str, ast.AST | str]:
        names: dict[str, ast.AST | str] = {}
        for node in statements(body):
            if isinstance(node, Function | ast.ClassDef):
                names[node.name] = node
            elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value is not None:
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                names |= {target.id: node.value for target in targets if isinstance(target, ast.Name)}
            elif isinstance(node, ast.Import):
                names |= {alias.asname or alias.name: alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.level <= len(self.package and self.package.split(".")):
                origin = resolve_name("." * node.level + (node.module or ""), self.package)
                names |= {alias.asname or alias.name: f"{origin}.{alias.name}" for alias in node.names}
        return names

    def resolve(self, node: ast.AST | str, steps: int = 0) -> Definition | str:
        """Follow a name to its definition in the project, or else to its dotted name in a library."""
        if steps > _MAX_STEPS:
            return ""
        if isinstance(node, str):
            name, _, attribute = node.rpartition(".")
            other = find_module(name, [self.root, *project_roots()]) if name else None
            if other is None or attribute not in other.names:
                return node
            return other.resolve(other.names[attribute], steps + 1)
        if isinstance(node, ast.Name):
            return self.resolve(self.names[node.id], steps + 1) if node.id in self.names else node.id
        if isinstance(node, ast.Subscript):  # as in Agent[Context]
            return self.resolve(node.value, steps + 1)
        if isinstance(node, ast.Attribute) and isinstance(owner := self.resolve(node.value, steps + 1), str):
            return self.resolve(f"{owner}.{node.attr}", steps + 1)
        return Definition(self, node)

    def find_class(self, node: ast.AST) -> Definition | None:
        """Return the project's class that an expression names, if it names one."""
        found = self.resolve(node)
        return found if isinstance(found, Definition) and isinstance(found.node, ast.ClassDef) else None

    def in_function(self, function: Function) -> Module:
        """Return this module as a function of it sees it, with the local names too."""
        scope = Module(self.path, self.root)
        scope.names = self.names | self.names_in(function.body)
        return scope


def statements(body: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield a block's statements, with those under `if`, `try` and `with`, less what only a script runs."""
    for node in body:
        if isinstance(node, ast.If) and "__main__" in ast.unparse(node.test):
            continue
        yield node
        if isinstance(node, ast.If | ast.Try | ast.With):
            yield from statements([*getattr(node, "orelse", ()), *node.body])


def members(owner: Definition, depth: int = 0) -> dict[str, Definition]:
    """Return a class's methods and annotated fields, with those of its bases in the project."""
    found: dict[str, Definition] = {}
    if not isinstance(owner.node, ast.ClassDef) or depth > _MAX_STEPS:
        return found
    for base in map(owner.module.resolve, reversed(owner.node.bases)):
        found |= members(base, depth + 1) if isinstance(base, Definition) else {}
    for node in owner.node.body:
        if isinstance(node, Function):
            found[node.name] = Definition(owner.module, node)
        elif isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
            found[node.target.id] = Definition(owner.module, node)
    return found


def project_roots() -> list[Path]:
    """Return the folders that any suite can import from."""
    return [Path.cwd(), *map(Path, source_folders("."))]


def find_module(name: str, roots: Iterable[Path]) -> Module | None:
    for root in roots:
        base = root.joinpath(*name.split("."))
        for path in (base / "__init__.py", Path(f"{base}.py")):
            if os.path.isfile(path):
                return Module(path, root)
    return None


def module_at(path: Path) -> Module:
    """Name a file's module as its own imports would: from `src/`, from above its package, or from its folder."""
    root = path.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier() and root != Path.cwd():
        root = root.parent
    for above in reversed(path.parents):  # a package may have no __init__.py
        outer = Module(path, above)
        is_possible = above.is_relative_to(Path.cwd()) and root.is_relative_to(above) and outer.is_importable
        if is_possible and outer.name.partition(".")[0] in outer.libraries:
            if outer.name.startswith("src.") and not re.search(rb"(from|import) src\b", path.read_bytes()):
                continue
            return outer
    return Module(path, root)


def named_module(text: str) -> Module:
    """Find the module of `--target`, which is a dotted name or a path."""
    if text.endswith(".py"):
        module = module_at(Path(os.path.abspath(text))) if os.path.isfile(text) else None
    else:
        module = find_module(text, [*project_roots(), *map(Path, filter(None, sys.path))])
    if module is None:
        raise UsageError(
            f'there is no module "{text}" here, in src/ or among the installed packages. '
            "Give its path, as in --target backend/agent.py:chat, or run `evaltui init` for a list."
        )
    if not module.is_importable:
        raise UsageError(f"Python cannot import {text} by that name. Rename it with letters, digits and underscores.")
    return module
