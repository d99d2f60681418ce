"""Finds what a target may read where Python cannot see it: the files that it names, and its C libraries."""

import os
import sys
from collections.abc import Collection, Iterable, Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import PurePath

from evaltui.observe.project import Unit, namespace_of
from evaltui.observe.project_files import fixed_part


def named_paths(units: Iterable[Unit]) -> Iterator[str]:
    """Yield the files, folders and globs that statements name, from their module's folder or the project's."""
    root = os.getcwd()
    listings: dict[str, set[str]] = {}
    for unit in units:
        held = [str(value) for found in unit.globals() if isinstance(value := found.value, PurePath)]
        for folder in {root, os.path.dirname(unit.module.path)}:
            if folder not in listings:
                listings[folder] = {"", ".", "..", *os.listdir(folder)}
            for text in (*unit.statement.paths, *held):
                first = text.replace(os.sep, "/").partition("/")[0]
                if text and (first in listings[folder] or "*." in first) and "\0" not in text:
                    path = os.path.abspath(os.path.join(folder, text))
                    # A folder that holds the code itself says nothing about the data.
                    is_home = unit.module.path.startswith(path.rstrip(os.sep) + os.sep)
                    if not is_home and os.path.exists(fixed_part(path)):
                        yield path


def has_native_code(packages: Collection[str]) -> bool:
    """Whether one of these installed packages is partly compiled, as duckdb and pandas are."""
    return bool(packages) and any(
        name.partition(".")[0].lstrip("_") in packages
        and str(namespace_of(module).get("__file__")).endswith(tuple(EXTENSION_SUFFIXES))
        for name, module in list(sys.modules.items())
    )
