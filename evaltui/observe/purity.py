"""Decides whether loading a statement leaves all state but its own names as it was."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from pathlib import PurePath

from evaltui.observe import harmless
from evaltui.observe.project import Binding, Module, Project, Referent, Unit, namespace_of

Need = tuple[Unit, bool]  # a statement, and whether what it binds is used too


class Purity:
    def __init__(self, project: Project, writers: Collection[Unit | None]) -> None:
        self._project = project
        self._writers = writers  # seen to write a file as they loaded
        self._harmless: set[Need] = set()
        self._harmful: set[Need] = set()
        defined = {name for unit in project.units() for name in unit.statement.methods}
        # The effects of the user's own method count as those of its class.
        self._safe_methods = harmless.READING_METHODS | (defined - harmless.STANDARD_METHODS)

    def is_harmless(self, unit: Unit) -> bool:
        seen = {(unit, False)}
        queue = [(unit, False)]
        while queue:
            node = queue.pop()
            if node in self._harmless:
                continue
            needed = None if node in self._harmful else self._needs(*node)
            if needed is None:
                self._harmful.update([node, (unit, False)])
                return False
            queue += needed - seen
            seen |= needed
        self._harmless |= seen
        return True

    def _needs(self, unit: Unit, used: bool) -> set[Need] | None:
        """What must be harmless for loading or using `unit` to be so. None if it is not."""
        statement, module = unit.statement, unit.module
        if statement.kind == "import":
            tops = {module.absolute(name).partition(".")[0] for name in statement.modules}
            quiet = all(top in harmless.QUIET_IMPORTS or self._project.is_users_package(top) for top in tops)
            return set() if used or quiet else None
        effects = statement.on_use if used else statement.on_load
        if effects.unknown or unit in self._writers or not effects.methods <= self._safe_methods:
            return None
        if not all(_is_private(module, name) for name in effects.grows):
            return None
        needed = {(unit, False)} if used else set()
        for use in effects.uses:
            for referent in self._project.resolve(module, use.removesuffix("()")):
                if not self._is_safe_use(unit, referent, called=use.endswith("()")):
                    return None
                if isinstance(referent, Binding) and not self._is_constant(referent):
                    needed.add((referent.unit, True))
        return needed

    def _is_safe_use(self, user: Unit, referent: Referent, *, called: bool) -> bool:
        if not isinstance(referent, Binding):
            return isinstance(referent, str) and harmless.is_harmless(referent)
        if referent.unit.statement.imports:
            return True
        if referent.unit is not user and _changes_when_read(self._project.value_of(referent)):
            return False
        return not (called and referent.attributes) or referent.attributes[-1] in self._safe_methods

    def _is_constant(self, binding: Binding) -> bool:
        """Using text or a number does nothing, however it was made."""
        statement, kind = binding.unit.statement, type(self._project.value_of(binding))
        only_binder = len(binding.unit.module.binders.get(binding.name, ())) == 1 and len(statement.binds) == 1
        return only_binder and (kind in (str, bytes, int, float, bool) or issubclass(kind, PurePath))


def _changes_when_read(value: object) -> bool:
    """An open file or another iterator, a `defaultdict`, or a Jinja environment that never reads a template twice."""
    kind = type(value)
    return hasattr(kind, "__next__") or issubclass(kind, defaultdict) or namespace_of(value).get("auto_reload") is False


def _is_private(module: Module, name: str) -> bool:
    """Whether only this name leads to its value, so that adding to the value is like binding the name."""
    makers = [unit.statement for unit in module.binders.get(name, ()) if name not in unit.statement.on_load.grows]
    return bool(makers) and all(statement.fresh for statement in makers)
