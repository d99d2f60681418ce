"""The user's modules as statements, and what a name in one of them refers to."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from evaltui.core.locations import Location, Site, is_users
from evaltui.observe.outline import Statement


class OutlinedModule:
    def __init__(self, path: str, name: str, statements: list[Statement]) -> None:
        self.path, self.name = path, name
        self.units = [Unit(self, statement) for statement in statements]
        self.arguments = [unit for unit in self.units if unit.statement.kind in ("cases", "scoring")]
        self.binders: dict[str, list[Unit]] = {}
        for unit in self.units:
            for bound in unit.statement.binds:
                self.binders.setdefault(bound, []).append(unit)

    def absolute(self, dotted: str) -> list[str]:
        """Return the parts of the full name that an import in this module stands for."""
        rest, parts = dotted.lstrip("."), self.name.split(".")
        level = len(dotted) - len(rest)
        package = parts if os.path.basename(self.path) == "__init__.py" else parts[:-1]
        return [*(package[: len(package) - level + 1] if level else ()), *rest.split(".")]

    def imported_packages(self) -> set[str]:
        return {self.absolute(dotted)[0] for unit in self.units for _, dotted in unit.statement.imports}


@dataclass(eq=False, slots=True)
class Unit:
    """A statement in its module."""

    module: OutlinedModule
    statement: Statement

    def __str__(self) -> str:
        return str(Location(self.module.path, self.statement.start[0]))

    def globals(self) -> list[Global]:
        """List the globals that it gives a value of their own, as an import does not."""
        imported = {name for name, _ in self.statement.imports}
        return [Global(self.module, name) for name in self.statement.binds - imported]


class Global(NamedTuple):
    module: OutlinedModule
    name: str

    @property
    def value(self) -> object:
        return namespace_of(sys.modules.get(self.module.name)).get(self.name)


# A name leads to statements, to their globals, and to things outside the project, by their full names.
Referent = Unit | Global | str


class Project:
    def __init__(self, modules: list[OutlinedModule]) -> None:
        self.modules = {module.path: module for module in modules}
        self.units = [unit for module in modules for unit in module.units]
        self._by_name = {module.name: module for module in modules}
        self._packages = {name.partition(".")[0] for name in self._by_name}
        self._resolved: dict[tuple[OutlinedModule, str], list[Referent]] = {}

    def unit_at(self, site: Site | None) -> Unit | None:
        """Find the innermost statement at a place: an argument of a `Suite` comes before the statement around it."""
        if site is None or (module := self.modules.get(site.file)) is None:
            return None
        position = site.line, site.column
        return next((unit for unit in module.units if unit.statement.start <= position < unit.statement.end), None)

    def outside_names(self) -> set[str]:
        """Return the full names, such as "os.chdir", of all that the code uses from outside the project."""
        named = (
            found for unit in self.units for name in unit.statement.names for found in self.resolve(unit.module, name)
        )
        return {found for found in named if isinstance(found, str)}

    def outside_imports(self) -> set[str]:
        """Return the full names of all that the code imports from outside the project."""
        names = {dotted for unit in self.units for _, dotted in unit.statement.imports}
        names |= {name[1:] for unit in self.units for name in unit.statement.names if name.startswith("@")}
        return {name for name in names if name.partition(".")[0] not in {"", *self._packages}}

    def resolve(self, module: OutlinedModule, name: str) -> list[Referent]:
        if (module, name) not in self._resolved:
            if name.startswith("@"):
                found = self._from_import(module.absolute(name[1:]), set())
            else:
                found = self._in_module(module, name.split("."), set())
            self._resolved[module, name] = list(found)
        return self._resolved[module, name]

    def _in_module(self, module: OutlinedModule, parts: list[str], seen: set[object]) -> Iterator[Referent]:
        name, *rest = parts
        if (module, *parts) in seen or len(parts) > 20:
            return
        seen.add((module, *parts))
        for unit in (*module.binders.get(name, ()), *module.binders.get("*", ())):
            yield unit
            dotted = [dotted for bound, dotted in unit.statement.imports if bound in (name, "*")]
            if not dotted:
                yield Global(module, name)
            for source in dotted:
                if not source.endswith("*") or name not in module.binders:
                    yield from self._from_import([*module.absolute(source.replace("*", name)), *rest], seen)
        if name not in module.binders:
            yield ".".join(("builtins", *parts))

    def _from_import(self, parts: list[str], seen: set[object]) -> Iterator[Referent]:
        """Follow `package.module.name.attribute`. Each part may be a submodule, a name in its parent, or both."""
        if parts[0] not in self._packages:
            yield ".".join(parts)
            return
        for depth in range(1, len(parts) + 1):
            prefix = ".".join(parts[:depth])
            if depth == len(parts) or parts[depth] == "__dict__":  # a module that is handed around leads to all of it
                for module in self.modules.values():
                    for name in module.binders if f"{module.name}.".startswith(f"{prefix}.") else ():
                        yield from self._in_module(module, [name], seen)
            elif named := self._by_name.get(prefix):
                yield from self._in_module(named, parts[depth:], seen)


def module_names() -> dict[str, str]:
    """Return the name of each of the user's loaded modules, by its file."""
    names: dict[str, str] = {}
    for name, loaded in list(sys.modules.items()):
        if isinstance(file := namespace_of(loaded).get("__file__"), str) and is_users(file):
            names.setdefault(os.path.abspath(file), name)  # sys.path may hold "evals/../src"
    return names


def namespace_of(module: object) -> dict[str, Any]:
    """Return an object's attributes without `getattr`, which would wake a lazy module."""
    try:
        return object.__getattribute__(module, "__dict__")  # type: ignore[no-any-return]
    except AttributeError:
        return {}
