"""Runs a suite file and collects its suites."""

import os
import sys
from collections.abc import Iterable, Iterator
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from inspect import GEN_CREATED, getgeneratorstate
from types import CodeType, FunctionType, GeneratorType, ModuleType
from typing import Any

from evaltui.core.errors import NameClash, NoSuite, SuiteError
from evaltui.core.locations import Location
from evaltui.suites.discovery import SUFFIX
from evaltui.suites.late_binding import Variables, check_bindings, variables_of
from evaltui.suites.suite import Suite, on_suite_made
from evaltui.suites.variants import by_variant


def load_suites(path: str) -> dict[str, Suite]:
    """By name, every suite that the file makes, and those that it imports from files that are not suite files.

    The file can import from its own folder and from the working directory.
    """
    folder, stem = os.path.dirname(path), os.path.splitext(os.path.basename(path))[0]
    sys.path[:0] = dict.fromkeys([folder, os.getcwd()])
    made: dict[Suite, Variables] = {}
    on_suite_made.append(lambda suite: made.update({suite: variables_of(suite.target)}))
    try:
        namespace = dict(vars(_execute(path, stem)))
    finally:
        on_suite_made.pop()
    _check_generators(namespace)
    # Deep containers are mostly data, so they are searched only if a suite from another file could be there.
    depth = 4 if any(not _home_of(suite, path).endswith(SUFFIX) for suite in made) else 1
    held = [suite for suite in _suites_in(namespace.values(), depth) if not _belongs_to_another(suite, path)]
    found = dict.fromkeys([suite for suite in made if _home_of(suite, path) == path or suite in held] + held)
    suites: dict[str, Suite] = {}
    for name, suite in (named for whole in found for named in by_variant(whole, whole.name or stem).items()):
        if (other := suites.setdefault(name, suite)) is not suite:
            place = f"; the other is made at {other.where}" if other.where and other.where != suite.where else ""
            raise NameClash(f'two suites are named "{name}"{place}. Give each its own name=.', suite.where)
    check_bindings((suite, made[suite]) for suite in found if suite in made)
    if not suites:
        raise NoSuite("this file has no suite. Add `suite = Suite(…)` at module level.", Location(path, 1))
    return suites


def _suites_in(values: Iterable[object], depth: int) -> Iterator[Suite]:
    """The suites among `values`, and in their containers down to `depth`. No code of the user's objects runs."""
    for value in values:
        if issubclass(type(value), Suite):
            yield value  # type: ignore[misc]
        elif depth and issubclass(type(value), dict):
            yield from _suites_in(dict.values(value), depth - 1)  # type: ignore[arg-type]
        elif depth and type(value) in (list, tuple, set, frozenset):
            yield from _suites_in(value, depth - 1)  # type: ignore[arg-type]


def _check_generators(namespace: dict[str, Any]) -> None:
    """Raise `SuiteError` for a generator of suites that nothing has read, since its suites were never made."""

    def makes_suites(code: CodeType, depth: int) -> bool:
        named = [namespace.get(name) for name in code.co_names]
        called = (value.__code__ for value in named if type(value) is FunctionType and depth)
        return "Suite" in code.co_names or any(makes_suites(inner, depth - 1) for inner in called)

    for name, value in namespace.items():
        if type(value) is GeneratorType and getgeneratorstate(value) == GEN_CREATED and makes_suites(value.gi_code, 2):
            where = Location(value.gi_code.co_filename, value.gi_code.co_firstlineno)
            raise SuiteError(f"`{name}` is a generator, so its suites are never made. Make it a list.", where)


def _execute(path: str, stem: str) -> ModuleType:
    name = stem if stem.isidentifier() and stem not in sys.modules and stem not in sys.stdlib_module_names else "_suite"
    package = _package_of(path)
    if package:  # so that relative imports work, and a sibling is one module however it is imported
        import_module(package)
        name = f"{package}.{name}"
    loader = SourceFileLoader(name, path)
    spec = spec_from_loader(name, loader)
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    loader.exec_module(module)
    return module


def _package_of(path: str) -> str:
    """The dotted name of the file's folder, if that is a package that the working directory can import."""
    folder = os.path.dirname(path)
    if not folder.startswith(os.getcwd() + os.sep) or not os.path.isfile(os.path.join(folder, "__init__.py")):
        return ""
    parts = os.path.relpath(folder).split(os.sep)
    return ".".join(parts) if all(part.isidentifier() for part in parts) and parts[0] not in sys.modules else ""


def _home_of(suite: Suite, path: str) -> str:
    """The file whose top-level code made the suite."""
    return next((site.file for site in suite.built_at if site.at_module_level), path)


def _belongs_to_another(suite: Suite, path: str) -> bool:
    """Whether another suite file made the suite as it was imported, so that it runs as that file's."""
    home = _home_of(suite, path)
    return home != path and home.endswith(SUFFIX)
