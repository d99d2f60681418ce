"""The user's modules as statements, and what the names in them refer to."""

import sys
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

from evaltui.core.locations import Site
from evaltui.observe.statements import Statement


class Global(NamedTuple):
    module: str
    name: str

    @property
    def value(self) -> object:
        loaded = sys.modules.get(self.module)
        return namespace_of(loaded).get(self.name) if loaded is not None else [self.name]  # unknown, so not constant


class Project:
    """A name refers to statements, to their globals, and to the full names of things outside the project."""

    def __init__(self, modules: dict[str, list[Statement]]) -> None:
        self.modules = modules
        self.statements = [statement for statements in modules.values() for statement in statements]
        self._packages = {name.rsplit(".", depth)[0] for name in modules for depth in range(name.count(".") + 1)}
        self._by_path = {path: list(found) for path, found in groupby(self.statements, lambda found: found.path)}
        self._resolved: dict[str, list[Statement | Global | str]] = {}
        self.binders: dict[str, list[Statement]] = {}
        for statement in self.statements:
            for name in statement.binds:
                self.binders.setdefault(name, []).append(statement)

    def statement_at(self, site: Site | None) -> Statement | None:
        """Find the innermost statement at a place: an argument of a `Suite` comes after the statement around it."""
        in_file = reversed(self._by_path.get(site.file, [])) if site else ()
        return next((found for found in in_file if site and found.start <= (site.line, site.column) < found.end), None)

    def outside_names(self, statements: Iterable[Statement] | None = None) -> set[str]:
        """Return the full names, such as "os.chdir", of all that these statements, or all, use from outside."""
        names = {name for found in (self.statements if statements is None else statements) for name in found.names}
        return {found for found in self.resolve(names) if isinstance(found, str)}

    def outside_imports(self, statements: Iterable[Statement] | None = None) -> set[str]:
        """Return the full names of all that these statements, or all, import from outside the project."""
        names = {name for found in (self.statements if statements is None else statements) for _, name in found.imports}
        return {name for name in names if name.partition(".")[0] not in self._packages}

    def resolve(self, names: Iterable[str]) -> Iterator[Statement | Global | str]:
        for name in sorted(names):
            if name not in self._resolved:
                self._resolved[name] = list(self._follow(name, set()))
            yield from self._resolved[name]

    def _follow(self, full_name: str, seen: set[str]) -> Iterator[Statement | Global | str]:
        """Follow `package.module.name.attribute`. Each part may be a submodule, a name in its parent, or both."""
        parts = full_name.partition(".__dict__")[0].split(".")
        if parts[0] not in self._packages:
            yield full_name
        elif full_name not in seen and len(parts) < 20:
            seen.add(full_name)
            for depth in range(1, len(parts)):
                if (module := ".".join(parts[:depth])) in self.modules:
                    yield from self._in_module(module, parts[depth], parts[depth + 1 :], seen)
            if (module := ".".join(parts)) in self._packages:  # a module that is handed around leads to all of it
                for name in [name for name in self.binders if name.startswith(f"{module}.")]:
                    yield from self._follow(name, seen)

    def _in_module(self, module: str, name: str, rest: list[str], seen: set[str]) -> Iterator[Statement | Global | str]:
        bound = f"{module}.{name}" if f"{module}.{name}" in self.binders else f"{module}.*"
        if bound.endswith("*"):
            yield ".".join(["builtins", name, *rest])
        yield from self.binders.get(f"{module}.*", ())  # which may replace any name
        for statement in self.binders.get(bound, ()):
            yield statement
            imported = [source.replace("*", name) for alias, source in statement.imports if alias == bound]
            if not imported:
                yield Global(module, name)
            for source in imported:
                yield from self._follow(".".join([source, *rest]).removesuffix(".*"), seen)


def globals_of(statement: Statement) -> list[Global]:
    """List the globals that a statement gives a value of their own, as an import does not."""
    return [Global(*name.rsplit(".", 1)) for name in statement.binds - {alias for alias, _ in statement.imports}]


def namespace_of(module: object) -> dict[str, Any]:
    """Return an object's attributes without `getattr`, which would wake a lazy module."""
    try:
        return object.__getattribute__(module, "__dict__")  # type: ignore[no-any-return]
    except AttributeError:
        return {}
