"""Decides which statements can affect a target: all of them, less those that provably cannot.

A statement is kept if it builds the suite, if running it may change shared state, or if a kept statement names it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from types import BuiltinFunctionType, FunctionType, ModuleType

from evaltui.core.locations import Location, Site, display_path
from evaltui.observe import harmless
from evaltui.observe.observer import Observer, Read
from evaltui.observe.project import Binding, Module, Project, Referent, Unit, namespace_of
from evaltui.observe.purity import Purity


class Reach:
    def __init__(
        self, project: Project, observer: Observer, built_at: Sequence[Site], all_built_at: Iterable[Site]
    ) -> None:
        self.project = project
        self._observer = observer
        self.kept: dict[Unit, str] = {}  # with the cause, in words; "" where the target itself leads to it
        self._builders = {project.unit_at(site) for site in all_built_at if site.at_module_level}
        self._effects_checked: set[Module] = set()
        self._purity = Purity(project, {project.unit_at(site) for site in observer.load_writes})
        self._by_name = {module.name: module for module in project.modules.values() if module.name}
        self._everything: str | None = None
        builders = [project.unit_at(site) for site in built_at]
        if not builders or None in builders or not built_at[-1].at_module_level:
            self._keep(self.project.units(), "it is not known where the suite is built")
        self._keep(filter(None, builders), "")
        self._keep_effects()
        for path, name in list(observer.load_lookups):
            self.keep_lookup(path, name)
        self._scorers_names: set[tuple[Module, str]] = set()
        self._keep_meddling_scorers()

    def keep_lookup(self, path: str, name: str) -> set[str]:
        """For a name that was seen to be looked up in a module. Returns the files that more code is kept from."""
        module = self.project.modules.get(path)
        if module is None or all(unit in self.kept for unit in module.binders.get(name) or module.binders.get("*", [])):
            return set()
        before = set(self.kept)
        for referent in self.project.resolve(module, name):
            self._keep(_units_of(referent), f"{name} is looked up by name in {display_path(path)}")
        self._keep_effects()
        return {unit.module.path for unit in self.kept.keys() - before}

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
            if entry not in old and "#loads " not in entry:  # which import loads a module follows from other changes
                cause = self.kept.get(unit)
                where = Location(unit.module.path, unit.statement.start[0])
                return f"{where} changed, and {cause}" if cause else f"{where} changed"
        if gone := {entry for entry in old - {entry for entry, _ in entries} if "#loads " not in entry}:
            return f"code was removed from {min(gone).rpartition('#')[0]}"
        return None if before == self.code() else "statements or imports were reordered"

    def _entries(self) -> list[tuple[str, Unit]]:
        # An import that first loads a module with kept code fixes when that code runs.
        loads: dict[Unit, list[str]] = {}
        wanted = {unit.module.path for unit in self.kept}
        for path, site in reversed(self._observer.import_sites.items()):
            if path in wanted and (importer := self.project.unit_at(site)):
                wanted.add(site.file)
                loads.setdefault(importer, []).append(display_path(path))
        entries = []
        for file in sorted(wanted & self.project.modules.keys()):
            prefix = display_path(file)
            for unit in self.project.modules[file].units:
                if unit in loads:
                    entries += [(f"{prefix}#loads {path}", unit) for path in loads[unit]]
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
        return self._scorers_names

    def _keep_meddling_scorers(self) -> None:
        """A scorer that changes what the target uses, as by resetting a store, shapes the outputs that follow."""
        named_by = self._follow_scorers()
        meddlers = {unit: name for unit in named_by if (name := self._changes_kept_state(unit))}
        queue = list(meddlers)
        for unit in queue:
            for caller in named_by[unit]:
                if caller not in meddlers:
                    meddlers[caller] = meddlers[unit]
                    queue.append(caller)
        for unit, name in meddlers.items():
            self._keep([unit], f"it can change {name}, which the target uses")
        self._keep_effects()

    def _follow_scorers(self) -> dict[Unit, list[Unit]]:
        """Each statement that the suite's other arguments lead to, with those that name it."""
        queue = [unit for unit in self.project.units() if unit.statement.kind == "suite argument"]
        named_by: dict[Unit, list[Unit]] = {unit: [] for unit in queue}
        for unit in queue:
            for mention in unit.statement.mentions - self._tools_only_named(unit):
                for referent in self.project.resolve(unit.module, mention):
                    if isinstance(referent, Binding):
                        self._scorers_names.add((referent.unit.module, referent.name))
                    elif isinstance(referent, Module):
                        self._scorers_names.update((referent, name) for name in referent.binders)
                    for found in _units_of(referent):
                        if found not in named_by:
                            queue.append(found)
                        named_by.setdefault(found, []).append(unit)
        return named_by

    def _tools_only_named(self, unit: Unit) -> set[str]:
        """`checks.called_tool(book)` takes a tool's name, and never calls it."""
        referents = {name: self.project.resolve(unit.module, name) for name in unit.statement.checked}
        return {
            name
            for name, found in referents.items()
            if any(isinstance(each, Binding) and _is_tool(self.project.value_of(each)) for each in found)
        }

    def _changes_kept_state(self, unit: Unit) -> str | None:
        """Later, that is: what a statement adds to as it loads is among the names that it binds."""
        for name in sorted(unit.statement.changes - unit.statement.on_load.grows):
            for referent in self.project.resolve(unit.module, name):
                if referent == "os.environ" or any(each in self.kept for each in _units_of(referent)):
                    return name
        return None

    def _shares_state(self, unit: Unit) -> bool:
        for mention in unit.statement.mentions:
            for referent in self.project.resolve(unit.module, mention):
                if isinstance(referent, Module):
                    return True
                if isinstance(referent, Binding) and referent.unit in self.kept:
                    value = self.project.value_of(referent)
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
                elif unit not in self.kept and (special or not self._purity.is_harmless(unit)):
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
                for found in _units_of(referent):
                    if found in self._builders and found is not unit:  # through a Suite, all its arguments
                        yield from self.project.units()
                    yield found
        for text in statement.strings:  # as in mock.patch("agent.MODEL")
            parts = text.replace(":", ".").split(".")
            for depth in range(1, len(parts)):
                if named := self._by_name.get(".".join(parts[:depth])):
                    yield from named.binders.get(parts[depth], ())
        if reflects and self._everything is None:
            self._everything = f"{Location(module.path, statement.start[0])} can reach any name"
            self._effects_checked.clear()


def _units_of(referent: Referent) -> list[Unit]:
    if isinstance(referent, str):
        return []
    return referent.units if isinstance(referent, Module) else [referent.unit]


def _is_tool(value: object) -> bool:
    """Not a function of the run, which a check takes too and does call."""
    from evaltui.scorers.tool_names import reads_run

    try:
        return value is not None and not (callable(value) and reads_run(value))
    except Exception:
        return False


def _is_stateless(value: object) -> bool:
    plain = isinstance(value, str | bytes | int | float | FunctionType | BuiltinFunctionType | ModuleType | type | None)
    package = type(value).__module__.partition(".")[0]
    rereads = package == "jinja2" and namespace_of(value).get("auto_reload") is True
    return plain or rereads or package in ("logging", "pathlib", "re")
