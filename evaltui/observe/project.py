"""The user's modules as outlines, and what a name in one of them refers to."""

from __future__ import annotations

import builtins
import os
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from typing import Any, NamedTuple

from evaltui.core.locations import Site, is_users
from evaltui.observe.outline import Statement

Outliner = Callable[[str, bytes], list[Statement]]


class Module:
    def __init__(self, path: str, name: str, statements: list[Statement]) -> None:
        self.path = path
        self.name = name
        self.units = [Unit(self, statement) for statement in statements]
        self.binders: dict[str, list[Unit]] = {}
        for unit in self.units:
            for bound in unit.statement.binds:
                self.binders.setdefault(bound, []).append(unit)

    def absolute(self, dotted: str) -> str:
        """The full name of what a relative import in this module names."""
        rest = dotted.lstrip(".")
        if level := len(dotted) - len(rest):
            parts = self.name.split(".")
            package = parts if os.path.basename(self.path) == "__init__.py" else parts[:-1]
            return ".".join(filter(None, [*package[: len(package) - level + 1], rest]))
        return dotted


class Unit:
    """A statement in its module."""

    __slots__ = ("module", "statement")

    def __init__(self, module: Module, statement: Statement) -> None:
        self.module = module
        self.statement = statement

    def on_its_line(self) -> list[Unit]:
        """One import is a statement for each name that it binds."""
        if self.statement.kind != "import":
            return [self]
        return [unit for unit in self.module.units if unit.statement.start == self.statement.start]


class Binding(NamedTuple):
    """A statement that gives a name its value, and the attributes that are then looked up on it."""

    unit: Unit
    name: str
    attributes: tuple[str, ...]


# A name can refer to a binding, to a module as a whole, or to something outside the project, by its full name.
Referent = Binding | Module | str


class Project:
    def __init__(self, sources: dict[str, bytes], outliner: Outliner, on_read: Callable[[str, bytes], None]) -> None:
        self._outliner = outliner
        self._on_read = on_read
        names: dict[str, str] = {}
        for name, loaded in list(sys.modules.items()):
            if isinstance(file := namespace_of(loaded).get("__file__"), str) and is_users(file):
                names.setdefault(os.path.abspath(file), name)  # sys.path may hold "evals/../src"
        self.modules = {
            path: Module(path, names.get(path, ""), outliner(path, source)) for path, source in sources.items()
        }
        self._specs: dict[str, ModuleSpec | None] = {}
        self._named: dict[str, Module | None] = {}
        self._users_packages: dict[str, bool] = {}
        self._resolved: dict[tuple[Module, str], list[Referent]] = {}
        self._units_at: dict[Site, Unit | None] = {}

    def unit_at(self, site: Site) -> Unit | None:
        """The innermost statement: a `Suite` argument comes before the statement that it was cut from."""
        if site not in self._units_at:
            module, position = self.modules.get(site.file), (site.line, site.column)
            units = module.units if module else ()
            found = (unit for unit in units if unit.statement.start <= position < unit.statement.end)
            self._units_at[site] = next(found, None)
        return self._units_at[site]

    def units(self) -> list[Unit]:
        return [unit for module in self.modules.values() for unit in module.units]

    def namespace(self, module: Module) -> dict[str, object]:
        return namespace_of(sys.modules.get(module.name))

    def value_of(self, binding: Binding) -> object:
        return self.namespace(binding.unit.module).get(binding.name)

    def resolve(self, module: Module, mention: str) -> list[Referent]:
        if (found := self._resolved.get((module, mention))) is None:
            found = self._resolved[module, mention] = list(self._resolve(module, mention))
        return found

    def _resolve(self, module: Module, mention: str) -> Iterator[Referent]:
        if mention.startswith("@"):
            return self._from_import(module.absolute(mention[1:]).split("."), set())
        name, *attributes = mention.split(".")
        return self._in_module(module, name, tuple(attributes), set())

    def _whole(self, module: Module, seen: set[object]) -> Iterator[Referent]:
        """A module that is handed around leads to all its names, those that it imports too."""
        if module in seen:
            return
        seen.add(module)
        yield module
        for unit in module.units:
            for dotted in (each for imported in unit.statement.imports.values() for each in imported):
                yield from self._from_import(module.absolute(dotted).removesuffix(".*").split("."), seen)

    def _in_module(self, module: Module, name: str, rest: tuple[str, ...], seen: set[object]) -> Iterator[Referent]:
        if (module, name, rest) in seen or len(rest) > 20:
            return
        seen.add((module, name, rest))
        for unit in module.binders.get(name, ()):
            yield Binding(unit, name, rest)
            for dotted in unit.statement.imports.get(name, ()):
                yield from self._from_import([*module.absolute(dotted).split("."), *rest], seen)
        for unit in module.binders.get("*", ()):
            yield Binding(unit, name, rest)
            for dotted in unit.statement.imports["*"]:
                yield from self._from_import([*module.absolute(dotted).split(".")[:-1], name, *rest], seen)
        if name not in module.binders and (hasattr(builtins, name) or name.startswith("__")):
            yield ".".join(("builtins", name, *rest))

    def _from_import(self, parts: list[str], seen: set[object]) -> Iterator[Referent]:
        """Follow `package.module.name.attribute`. Each part may be a submodule, a name in its parent, or both."""
        if not self.is_users_package(parts[0]):
            yield ".".join(parts)
            return
        for depth in range(1, len(parts) + 1):
            name = ".".join(parts[:depth])
            if self._spec(name) is None:
                return
            module = self.module_named(name)
            if depth < len(parts) and module is not None:
                if parts[depth].startswith("__") and parts[depth] not in ("__file__", "__name__"):
                    yield from self._whole(module, seen)
                yield from self._in_module(module, parts[depth], tuple(parts[depth + 1 :]), seen)
        whole = ".".join(parts)
        if module is not None:  # under whichever name it was first imported
            yield from self._whole(module, seen)
        if (spec := self._spec(whole)) and spec.submodule_search_locations is not None:
            for inner in [each for each in self.modules.values() if each.name.startswith(f"{whole}.")]:
                yield from self._whole(inner, seen)

    def is_users_package(self, name: str) -> bool:
        if name not in self._users_packages:
            places: list[str | None] = []
            if (spec := self._spec(name)) is not None:
                places = [spec.origin] if spec.has_location else list(spec.submodule_search_locations or ())
            self._users_packages[name] = any(place and is_users(place) for place in places)
        return self._users_packages[name]

    def module_named(self, name: str) -> Module | None:
        """Reads a module that is not imported yet, since a function may import it later."""
        if name not in self._named:
            try:
                self._named[name] = self._read_module(name)
            except OSError:  # the import will fail in the same way
                self._named[name] = None
        return self._named[name]

    def _read_module(self, name: str) -> Module | None:
        spec = self._spec(name)
        if spec is None or not spec.origin or not spec.origin.endswith(".py") or not is_users(spec.origin):
            return None
        path = os.path.abspath(spec.origin)
        if path not in self.modules:
            with open(path, "rb") as file:
                source = file.read()
            self._on_read(path, source)
            try:
                self.modules[path] = Module(path, name, self._outliner(path, source))
            except (SyntaxError, ValueError):  # the import will fail in the same way
                self.modules[path] = Module(path, name, [])
        return self.modules[path]

    def _spec(self, name: str) -> ModuleSpec | None:
        """Without importing anything."""
        if name not in self._specs:
            parent = name.rpartition(".")[0]
            spec = namespace_of(sys.modules.get(name)).get("__spec__")
            if spec is None and name and name not in sys.modules:
                if not parent:
                    spec = find_spec(name)
                elif (outer := self._spec(parent)) and outer.submodule_search_locations:
                    spec = PathFinder.find_spec(name.rpartition(".")[2], list(outer.submodule_search_locations))
            self._specs[name] = spec
        return self._specs[name]


def namespace_of(module: object) -> dict[str, Any]:
    """Without `getattr`, which would wake a lazy module."""
    try:
        return object.__getattribute__(module, "__dict__")  # type: ignore[no-any-return]
    except AttributeError:
        return {}
