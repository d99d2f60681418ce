"""Divides a project's statements into the target's and the scorers', and says if the two can be run apart.

A statement is the target's unless only scorers, cases or other suites lead to it, and loading it changes nothing else.
"""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, ModuleType

from evaltui.core.errors import SuiteError
from evaltui.core.locations import Site, display_path
from evaltui.observe.observer import Observer
from evaltui.observe.project import Global, Project, Referent, Unit, namespace_of
from evaltui.observe.signatures import Dependency
from evaltui.scoring.metric import Metric
from evaltui.scoring.scorer import Scorer
from evaltui.scoring.threshold import Threshold
from evaltui.suites.suite import Suite
from evaltui.traces.trace import MARK

# Python, and the packages that a scorer is written in. What they do outside the process is observed.
_OBSERVED_PACKAGES = sys.stdlib_module_names | {"evaltui", "pydantic", "typing_extensions"}
# Code that uses one of these can reach a global without naming it.
_REFLECTION = re.compile(
    r"builtins\.(globals|vars|eval|exec|__import__)$|sys\.(modules|_getframe)|importlib\.import_module|.*\.__globals__"
)
_CONSTANTS = (str, bytes, int, float, type(None), PurePath, re.Pattern, Enum, ModuleType, BuiltinFunctionType, range)


class Proof:
    """Finds the target's statements. `cases_are_code` means that the inputs hold objects whose code it may run."""

    def __init__(self, project: Project, observer: Observer, built_at: Sequence[Site], *, cases_are_code: bool) -> None:
        self.project, self._observer = project, observer
        units = project.units
        self._builders = [unit for site in built_at if (unit := project.unit_at(site))]
        self._arguments = [unit for builder in self._builders for unit in _arguments_of(builder)]
        self._changed = {found for unit in units for found in self._lookup(unit, unit.statement.changes)}
        self._effects = {project.unit_at(site) for site in observer.load_effects}
        scoring = self._reach(unit for unit in units if unit.statement.kind in ("cases", "scoring") or _is_eval(unit))
        roots = self._builders + [unit for unit in self._arguments if cases_are_code and unit.statement.kind == "cases"]
        used = {unit.module for unit in self._reach(roots)}
        # In a module of scorers, a definition that this file's suites leave unused is another suite's.
        of_scorers = {unit.module for unit in scoring if "evaltui" in unit.module.imported_packages()} - used
        unused = [unit for unit in units if unit not in scoring and unit.statement.kind == "code"]
        roots += [unit for unit in unused if unit.module not in of_scorers or unit.statement.changes]
        self._running = self._reach(roots)  # what may run in a target call
        if any(_REFLECTION.match(name) for name in self._outside(self._running)):
            self._running |= self._reach(unit for unit in units if unit.statement.kind == "code" and not _is_eval(unit))
        named = (found for unit in self._running for found in self._lookup(unit, unit.statement.names))
        self.state = {found for found in named if isinstance(found, Global) and self._is_mutable(found)}
        acting = [unit for unit in units if unit not in self._running and self._acts_on_load(unit)]
        self._kept = self._running | self._reach(acting)

    def code(self) -> dict[str, Unit]:
        """Return the target's statements in their order, each under a key that leaves out comments and layout."""
        entries: dict[str, Unit] = {}
        for unit in self.project.units:
            if unit in self._kept and not _imports_only(unit, "evaltui"):
                key = f"{display_path(unit.module.path)}#{unit.statement.digest}"
                entries[key + (f" {len(entries)}" if key in entries else "")] = unit
        return entries

    def load_reads(self) -> set[Dependency]:
        """Return what the target's statements read as they loaded."""
        units = {site: self.project.unit_at(site) for _, site in self._observer.load_reads}
        return {read for read, site in self._observer.load_reads if units[site] is None or units[site] in self._kept}

    def target_units(self) -> list[Unit]:
        return [unit for unit in self.project.units if unit in self._kept]

    def target_packages(self) -> set[str]:
        """Return the installed packages that the target's code names."""
        return {name.partition(".")[0] for name in self._outside(self._kept)} - _OBSERVED_PACKAGES

    def obstacle(self, *, of_cases: bool = False) -> str | None:
        """Say why the scorers, or the cases, may see more of a target call than its answer."""
        arguments = [unit for unit in self._arguments if (unit.statement.kind == "cases") == of_cases]
        if not self._arguments or any(unit.statement.uses_locals for unit in arguments):
            return "the suite is built in a function, whose variables its scorers may share with the target"
        scoring = self._reach(arguments, lambda unit: unit not in self._kept or not self._holds_constants(unit))
        for unit in sorted((unit for unit in scoring if not self._holds_constants(unit)), key=str):
            for found in self._lookup(unit, unit.statement.names | self._called_tools(unit)):
                if isinstance(found, Global) and (found in self.state or _is_open(found.value)):
                    return f"a scorer can see {found.name} in {display_path(found.module.path)}, which may change"
                if isinstance(found, str) and (_is_unobserved(found) or _REFLECTION.match(found)):
                    return f"a scorer uses {found.removeprefix('builtins.')} at {unit}, which may read anything"
            if unit in self._effects:
                return f"a scorer uses what {unit} opens or writes"
        return None

    def _lookup(self, unit: Unit, names: Iterable[str]) -> list[Referent]:
        return [found for name in sorted(names) for found in self.project.resolve(unit.module, name)]

    def _outside(self, units: Iterable[Unit]) -> set[str]:
        return {found for unit in units for found in self._lookup(unit, unit.statement.names) if isinstance(found, str)}

    def _called_tools(self, unit: Unit) -> set[str]:
        """Return the arguments of tool checks that may be called. Of a tool, a check takes only the name."""
        return {
            name
            for name in unit.statement.checked_tools
            if not any(isinstance(to, Global) and _is_tool(to.value) for to in self._lookup(unit, [name]))
        }

    def _reach(self, roots: Iterable[Unit], follows: Callable[[Unit], bool] = lambda unit: True) -> set[Unit]:
        """Return the statements that these lead to by name, themselves included."""
        queue = list(roots)
        reached = set(queue)
        for unit in queue:
            for found in self._lookup(unit, unit.statement.names | self._called_tools(unit)) if follows(unit) else ():
                if isinstance(found, Unit):
                    new = {found, *(_arguments_of(found) if found is not unit else ())} - reached
                    reached |= new
                    queue += new
        return reached

    def _acts_on_load(self, unit: Unit) -> bool:
        """Whether loading a statement may change what the target uses, or what evaltui cannot observe."""
        if unit.statement.kind == "import":
            return any(_is_unobserved(unit.module.absolute(dotted)[0]) for _, dotted in unit.statement.imports)
        runs = self._lookup(unit, unit.statement.runs)
        called = self._reach((found for found in runs if isinstance(found, Unit)), lambda to: not self._is_data(to))
        for other in called - {unit}:
            runs += () if self._is_data(other) else self._lookup(other, other.statement.names)
        changers = [other for other in (unit, *called) if other is unit or not self._is_data(other)]
        changes = (found for other in changers for found in self._lookup(other, other.statement.changes))
        return (
            unit in self._effects
            or any(found in self.state or (isinstance(found, str) and _is_unobserved(found)) for found in runs)
            or any(isinstance(found, str) and not found.endswith((".print", ".next")) for found in changes)
        )

    def _is_data(self, unit: Unit) -> bool:
        """Whether using a statement's globals runs none of its code again."""
        return _is_eval(unit) or self._holds_constants(unit)

    def _holds_constants(self, unit: Unit) -> bool:
        values = [found.value for found in unit.globals() if found not in self._changed]
        plain = all(isinstance(value, _CONSTANTS) and not isinstance(value, Enum) for value in values)
        return plain and len(values) == len(unit.globals()) > 0

    def _is_mutable(self, found: Global) -> bool:
        value = found.value
        if type(value) is FunctionType:  # a call for its effect does not change the function itself
            return not _is_constant(value) or (len(found.module.binders[found.name]) > 1 and found in self._changed)
        return (found in self._changed and not isinstance(value, PurePath)) or not _is_constant(value)


def _is_constant(value: object) -> bool:
    if isinstance(value, tuple | frozenset):
        return all(map(_is_constant, value))
    if type(value) is FunctionType:
        function = value.__dict__.get("__wrapped__") if MARK in value.__dict__ else None
        held = (*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values(), *value.__dict__.values())
        return _is_constant(function) if function else not value.__closure__ and _is_constant(held)
    if isinstance(value, type):
        own = {name: member for name, member in vars(value).items() if not name.startswith(("_", "model_"))}
        return "__init_subclass__" not in vars(value) and all(map(_is_constant_member, own.values()))
    return isinstance(value, _CONSTANTS) or type(value).__module__ == "typing"


def _is_constant_member(member: object) -> bool:
    return hasattr(type(member), "__get__") or _is_constant(member)


def _is_tool(value: object) -> bool:
    # Imported here because few suites get this far, and those have loaded it for their check.
    from evaltui.scorers.tool_names import reads_run

    if MARK in namespace_of(value):
        return True
    try:
        return type(value) is FunctionType and not reads_run(value)
    except SuiteError:  # it could be either
        return False


def _is_open(value: object) -> bool:
    return isinstance(value, io.IOBase) and not value.closed


def _is_unobserved(name: str) -> bool:
    return name.partition(".")[0] not in _OBSERVED_PACKAGES


def _is_eval(unit: Unit) -> bool:
    """Whether a statement makes scorers or suites."""
    values = [found.value for found in unit.globals()]
    members = [member for value in values for member in (value[:1] if type(value) is list else [value])]
    made = bool(members) and all(isinstance(member, Scorer | Threshold | Metric | Suite) for member in members)
    return made or any(_arguments_of(unit))


def _imports_only(unit: Unit, package: str) -> bool:
    return unit.statement.kind == "import" and unit.module.absolute(unit.statement.imports[0][1])[0] == package


def _arguments_of(unit: Unit) -> Iterator[Unit]:
    """Yield the arguments that were cut out of a statement's `Suite(…)`."""
    start, end = unit.statement.start, unit.statement.end
    return (other for other in unit.module.arguments if other is not unit and start <= other.statement.start < end)
