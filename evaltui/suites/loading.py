"""Runs a suite file and collects its suites."""

import os
import sys
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from types import ModuleType

from evaltui.base.errors import NameClash, NoSuite
from evaltui.base.locations import Location
from evaltui.suites.discovery import SUFFIX
from evaltui.suites.suite import Suite


def load_suites(path: str) -> dict[str, Suite]:
    """The file's suites by name. It can import from its own folder and from the working directory."""
    folder, stem = os.path.dirname(path), os.path.splitext(os.path.basename(path))[0]
    sys.path[:0] = dict.fromkeys([folder, os.getcwd()])
    suites: dict[str, Suite] = {}
    for value in list(vars(_execute(path, stem)).values()):
        members = value.values() if type(value) is dict else value if type(value) in (list, tuple) else (value,)
        for suite in members:
            if type(suite) is not Suite or _belongs_to_another(suite, path):
                continue
            name = suite.name or stem
            if suites.setdefault(name, suite) is not suite:
                raise NameClash(f'two suites are named "{name}". Give each its own name=.', suite.where)
    if not suites:
        raise NoSuite("this file has no suite. Add `suite = Suite(…)` at module level.", Location(path, 1))
    return suites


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


def _belongs_to_another(suite: Suite, path: str) -> bool:
    """A suite that another suite file built as it was imported runs as that file's."""
    builder = next((site.file for site in suite.built_at if site.at_module_level), path)
    return builder != path and builder.endswith(SUFFIX)
