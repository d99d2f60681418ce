"""Decides which statements can affect a target: all of them, less those that provably cannot.

A statement is kept if it builds the suite, if running it may change shared state, or if a kept statement names it.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from types import BuiltinFunctionType, FunctionType, ModuleType

from evaltui.base.locations import Location, Site, display_path
from evaltui.dependencies import harmless
from evaltui.dependencies.observer import Observer, Read
from evaltui.dependencies.outline import Effects
from evaltui.dependencies.project import Binding, Module, Project, Unit

_QUIET_IMPORTS = frozenset({"evaltui", "pydantic", "typing_extensions", *sys.stdlib_module_names})


class Reach:
    def __init__(
        self, project: Project, observer: Observer, built_at: Sequence[Site], all_built_at: Iterable[Site]
    ) -> None:
        self.project = project
        self._observer = observer
        self.kept: dict[Unit, str] = {}  # with the cause, in words; "" where the target itself leads to it
        self._harmless: set[tuple[Unit, bool]] = set()
        self._builders = {project.unit_at(site) for site in all_built_at if site.at_module_level}
        self._effects_checked: set[Module] = set()
        self._writers = {project.unit_at(site) for site in observer.load_writes}
        self._everything: str | None = None
        builders = [project.unit_at(site) for site in built_at]
        if not builders or None in builders or not built_at[-1].at_module_level:
            self._keep(self._units(), "it is not known where the suite is built")
        self._keep(filter(None, builders), "")
        self._keep_effects()

    def keep_definition(self, module_name: str, name: str) -> None:
        """For a class or function that reaches the target inside a case."""
        for module in list(self.project.modules.values()):
            if module.name == module_name:
                self._keep(module.binders.get(name) or module.units, "")
        self._keep_effects()

    def code(self) -> list[str]:
        """The kept statements, in order. Comments and layout are not in it."""
        return [entry for entry, _ in self._entries()]

    def explain(self, before: list[str]) -> str | None:
        """How the kept code differs from `before`, in words."""
        entries, old = self._entries(), set(before)
        for entry, unit in entries:
            if entry not in old:
                cause = self.kept.get(unit)
                where = Location(unit.module.path, unit.statement.start[0])
                return f"{where} changed, and {cause}" if cause else f"{where} changed"
        gone = old - {entry for entry, _ in entries}
        if gone:
            return f"code was removed from {min(gone).rpartition('#')[0]}"
        return None if before == self.code() else "statements were reordered"

    def _entries(self) -> list[tuple[str, Unit]]:
        # An import that first loads a module with kept code fixes when that code runs.
        loads: dict[Unit, list[str]] = {}
        wanted = {unit.module.path for unit in self.kept}
        for path, site in reversed(self._observer.import_sites.items()):
            if path in wanted and (importer := self.project.unit_at(site)):
                wanted.add(site.file)
                loads.setdefault(importer, []).append(display_path(path))
        entries = []
        for unit in sorted(self._units(), key=lambda unit: unit.module.path):
            prefix = display_path(unit.module.path)
            entries += [(f"{prefix}#loads {path}", unit) for path in loads.get(unit, ())]
            if unit in self.kept:
                entries.append((f"{prefix}#{unit.statement.digest}", unit))
        return entries

    def load_read_matters(self, read: Read) -> bool:
        """What a harmless statement reads ends up only in the names that it binds."""
        for site in read.sites:
            unit = self.project.unit_at(site)
            if unit is not None and not any(each in self.kept for each in unit.on_its_line()):
                return False
            if site.at_module_level:
                break
        return True

    def scorer_read_matters(self, read: Read) -> bool:
        """A scorer may leave what it read where the target finds it, such as in a cache that they share."""
        units = [self.project.unit_at(site) for site in read.sites]
        return read.by_library or any(unit is None or unit in self.kept or self._shares_state(unit) for unit in units)

    def names_used_by_scorers(self) -> set[tuple[Module, str]]:
        """The globals that the suite's other arguments lead to."""
        names: set[tuple[Module, str]] = set()
        seen = {unit for unit in self._units() if unit.statement.kind == "suite argument"}
        queue = list(seen)
        while queue:
            unit = queue.pop()
            for mention in unit.statement.mentions:
                for referent in self.project.resolve(unit.module, mention):
                    found: list[Unit] = []
                    if isinstance(referent, Binding):
                        names.add((referent.unit.module, referent.name))
                        found = [referent.unit]
                    elif isinstance(referent, Module):
                        names.update((referent, name) for name in referent.binders)
                        found = referent.units
                    queue += [each for each in found if each not in seen]
                    seen.update(found)
        return names

    def _units(self) -> list[Unit]:
        return [unit for module in self.project.modules.values() for unit in module.units]

    def _shares_state(self, unit: Unit) -> bool:
        for mention in unit.statement.mentions:
            for referent in self.project.resolve(unit.module, mention):
                if isinstance(referent, Module):
                    return True
                if isinstance(referent, Binding) and referent.unit in self.kept:
                    value = self.project.namespace(referent.unit.module).get(referent.name)
                    if not _is_stateless(value) or referent.unit.statement.on_use.unknown:
                        return True
        return False

    def _keep_effects(self) -> None:
        while unchecked := [each for each in self.project.modules.values() if each not in self._effects_checked]:
            self._effects_checked.update(unchecked)
            for unit in [unit for module in unchecked for unit in module.units]:
                special = any(name.startswith("__") and name != "__doc__" for name in unit.statement.binds)
                if self._everything and unit.statement.kind != "suite argument":
                    self._keep([unit], self._everything)
                elif unit not in self.kept and (special or not self._is_harmless(unit)):
                    where = Location(unit.module.path, unit.statement.start[0])
                    self._keep([unit], f"{where} may affect the target when it is loaded")

    def _keep(self, units: Iterable[Unit], cause: str) -> None:
        queue = [(unit, cause) for unit in units]
        while queue:
            unit, cause = queue.pop()
            if unit in self.kept:
                continue
            self.kept[unit] = cause
            queue += [(each, cause) for each in self._named_by(unit)]

    def _named_by(self, unit: Unit) -> Iterable[Unit]:
        statement, module = unit.statement, unit.module
        reflects = statement.extends_path
        for name in statement.modules:  # one that is imported later runs then, with all its effects
            parts = module.absolute(name).split(".")
            for depth in range(1, len(parts) + 1):
                self.project.module_named(".".join(parts[:depth]))
        for mention in statement.mentions:
            for referent in self.project.resolve(module, mention):
                if isinstance(referent, str):
                    reflects = reflects or harmless.is_reflection(referent)
                    continue
                for found in referent.units if isinstance(referent, Module) else [referent.unit]:
                    if found in self._builders and found is not unit:  # through a Suite, all its arguments
                        yield from self._units()
                    yield found
        for text in statement.strings:  # as in mock.patch("agent.MODEL")
            if "." in text or ":" in text:
                for each in list(self.project.modules.values()):
                    if each.name and text.startswith((f"{each.name}.", f"{each.name}:")):
                        name = text[len(each.name) + 1 :].partition(".")[0]
                        yield from each.binders.get(name, ())
        if reflects and self._everything is None:
            self._everything = f"{Location(module.path, statement.start[0])} can reach any name"
            self._effects_checked.clear()

    def _is_harmless(self, unit: Unit) -> bool:
        """Whether loading `unit` leaves all state but its own names as it was."""
        seen = {(unit, False)}
        queue = [(unit, False)]
        while queue:
            node = queue.pop()
            if node in self._harmless:
                continue
            needed = self._needs(*node)
            if needed is None:
                return False
            queue += [each for each in needed if each not in seen]
            seen.update(needed)
        self._harmless |= seen
        return True

    def _needs(self, unit: Unit, used: bool) -> set[tuple[Unit, bool]] | None:
        """What must be harmless for loading or using `unit` to be so. None if it is not."""
        statement, module = unit.statement, unit.module
        if statement.kind == "import":
            tops = {module.absolute(name).partition(".")[0] for name in statement.modules}
            quiet = all(top in _QUIET_IMPORTS or self.project.is_users_package(top) for top in tops)
            return set() if used or quiet else None
        effects: Effects = statement.on_use if used else statement.on_load
        if (
            effects.unknown
            or unit in self._writers
            or not all(self._is_private(module, name) for name in effects.grows)
        ):
            return None
        needed = {(unit, False)} if used else set()
        for use in effects.uses:
            for referent in self.project.resolve(module, use.removesuffix("()")):
                if isinstance(referent, Module) or (isinstance(referent, str) and not harmless.is_harmless(referent)):
                    return None
                if isinstance(referent, Binding):
                    is_method = use.endswith("()") and referent.attributes and not referent.unit.statement.imports
                    if is_method and referent.attributes[-1] not in harmless.READING_METHODS:
                        return None
                    needed.add((referent.unit, True))
        return needed

    def _is_private(self, module: Module, name: str) -> bool:
        """Whether only this name leads to its value, so that adding to the value is like binding the name."""
        makers = [unit.statement for unit in module.binders[name] if name not in unit.statement.on_load.grows]
        return bool(makers) and all(statement.fresh for statement in makers)


def _is_stateless(value: object) -> bool:
    plain = isinstance(value, str | bytes | int | float | FunctionType | BuiltinFunctionType | ModuleType | type | None)
    return plain or type(value).__module__.partition(".")[0] in ("pathlib", "re")
