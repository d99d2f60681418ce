"""Tells which globals hold no state, and notices if a call changes one all the same."""

import re
import sys
from collections.abc import Iterable
from enum import Enum
from types import BuiltinFunctionType, FunctionType, ModuleType

from evaltui.core.lazy import lazy_pattern
from evaltui.core.locations import is_users
from evaltui.observe.project import Global, Project, namespace_of
from evaltui.traces.trace import MARK

# The members that Python and pydantic give a class for their own use.
_CLASS_INTERNALS = lazy_pattern(
    r"__\w+__|_[a-z]\w*[a-z]_|_(abc_impl|field_defaults|make|replace|asdict)|model_(config|fields|computed_fields)"
)
_MODULES_OF_FIELDS = ("builtins", "_collections", "collections", "enum")  # of slots, named tuples and enums
_PLAIN = (str, bytes, int, float, type(None), re.Pattern, range)


def is_plain(value: object) -> bool:
    kind = type(value)  # not `isinstance`, which a mock can fool
    return (issubclass(kind, _PLAIN) and not issubclass(kind, Enum)) or kind.__module__.partition(".")[0] == "pathlib"


def is_constant(value: object) -> bool:
    if isinstance(value, tuple | frozenset):
        return all(map(is_constant, value))
    if type(value) is FunctionType:
        function = value.__dict__.get("__wrapped__") if MARK in value.__dict__ else None
        return is_constant(function) if function else not value.__closure__ and is_constant(_held_by(value))
    if isinstance(value, type):
        members = (*map(_unwrapped, _own_members(value)), *(value if issubclass(value, Enum) else ()))
        return "__init_subclass__" not in vars(value) and not issubclass(value, type) and is_constant(members)
    if isinstance(value, BuiltinFunctionType):  # it may be a method, such as `ROWS.get`
        return is_constant(value.__self__)
    if issubclass(type(value), Enum):
        return is_constant(namespace_of(value).get("_value_"))
    return is_plain(value) or issubclass(type(value), ModuleType) or type(value).__module__ == "typing"


def _own_members(value: object) -> list[object]:
    members = vars(value).copy().items() if isinstance(value, type) or type(value) is FunctionType else ()
    return [member for name, member in members if not _CLASS_INTERNALS.fullmatch(name) or _is_users_method(member)]


def _is_users_method(member: object) -> bool:
    function = member.__func__ if isinstance(member, staticmethod | classmethod) else member
    if type(function) is not FunctionType:
        return False
    code = function.__code__
    return code.co_name != "__annotate__" and is_users(code.co_filename)  # Python 3.14 compiles annotations into one


def _unwrapped(member: object) -> object:
    """Return what a member of a class could keep state in."""
    if isinstance(member, staticmethod | classmethod):
        return _unwrapped(member.__func__)
    if isinstance(member, property):
        return tuple(map(_unwrapped, (member.fget, member.fset, member.fdel)))
    if type(member) is FunctionType:
        is_plain_method = member.__code__.co_freevars == ("__class__",)  # its closure is only for `super()`
        return _held_by(member) if is_plain_method else member
    is_field = hasattr(type(member), "__get__") and type(member).__module__ in _MODULES_OF_FIELDS
    return None if is_field else member


def _held_by(function: FunctionType) -> tuple[object, ...]:
    return (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values(), *function.__dict__.values())


class Constants:
    """Remembers the target's constants before its first call. Code may change one under another name."""

    def __init__(self, project: Project, constants: Iterable[Global]) -> None:
        self._project = project
        self._bound = {found: _bindings(found) for found in constants}
        self._classes = [found for found in self._bound if isinstance(found.value, type)]
        self._names = {module: set(namespace_of(sys.modules.get(module))) for module in project.modules}

    def changed_class(self) -> str | None:
        """Name a class that has changed. It is quick enough to ask after each call, before a scorer can undo that."""
        return self._first_changed(self._classes) if self._classes else None

    def changed(self) -> str | None:
        """Name a constant that has changed, or a global that has appeared though no statement makes it."""
        for module, before in self._names.items():
            for name, value in namespace_of(sys.modules.get(module)).copy().items():
                is_known = name in before or name.startswith("__") or f"{module}.{name}" in self._project.binders
                if not (is_known or type(value) is ModuleType):
                    return name
        return self._first_changed(self._bound)

    def _first_changed(self, constants: Iterable[Global]) -> str | None:
        changed = (found for found in constants if [*map(id, _bindings(found))] != [*map(id, self._bound[found])])
        return next((found.name for found in changed), None)


def _bindings(found: Global) -> list[object]:
    return [found.value, *_own_members(found.value)]
