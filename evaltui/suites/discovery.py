"""Finds suite files, without running them."""

import os
from collections.abc import Iterator, Sequence

SUFFIX = "_suite.py"
_SKIPPED = frozenset({"node_modules", "__pycache__", "site-packages"})


def walk(root: str) -> Iterator[tuple[str, list[str]]]:
    """Each folder of a project with its file names. Hidden folders, environments and packages are left out."""
    for folder, subfolders, names in os.walk(root):
        if folder != root and ("pyvenv.cfg" in names or "conda-meta" in subfolders):
            subfolders.clear()
            continue
        subfolders[:] = sorted(name for name in subfolders if name not in _SKIPPED and not name.startswith("."))
        yield folder, sorted(name for name in names if not name.startswith("."))


def discover(paths: Sequence[str]) -> tuple[list[str], set[str]]:
    """The suite files that `paths` name, as absolute paths, and the folders in which more could appear."""
    files: dict[str, str] = {}
    folders = set()
    for path in map(os.path.abspath, paths):
        folders.add(os.path.dirname(path) if not os.path.isdir(path) else path)
        if os.path.isfile(path):
            files.setdefault(os.path.realpath(path), path)
        for folder, names in walk(path):
            folders.add(folder)
            for file in (os.path.join(folder, name) for name in names if name.endswith(SUFFIX)):
                files.setdefault(os.path.realpath(file), file)
    return sorted(files.values()), folders
