"""Lets a suite import from a project's `src/` folder, when the project is not installed."""

import os
import re
import sys


def source_folders(folder: str) -> list[str]:
    """Return the `src` folders in `folder` and in those above it, up to the working directory."""
    places, root = [os.path.abspath(folder)], os.getcwd()
    while places[-1].startswith(os.path.join(root, "")) and places[-1] != root:
        places.append(os.path.dirname(places[-1]))
    candidates = (os.path.join(place, "src") for place in dict.fromkeys([*places, root]))
    return list(filter(os.path.isdir, candidates))


def add_source_folders(suite_path: str) -> None:
    """Put the `src` folders on `sys.path`.

    One goes first if it holds the project's own package, so that an old installed copy is not the one that runs.
    Any other goes last: its `agents.py` may be meant as `src.agents`, and must not hide the library of that name.
    """
    for folder in source_folders(os.path.dirname(suite_path)):
        if folder not in sys.path:
            sys.path.insert(0 if _holds_the_project(folder) else len(sys.path), folder)


def _holds_the_project(source: str) -> bool:
    import tomllib
    from pathlib import Path

    folder = Path(source)
    try:
        tables = tomllib.loads((folder.parent / "pyproject.toml").read_text("utf-8-sig"))
        name = (tables.get("project") or tables["tool"]["poetry"])["name"]
    except (OSError, ValueError, LookupError):
        return False
    package = folder / re.sub(r"[-.]", "_", str(name).lower())
    return package.is_dir() or package.with_suffix(".py").is_file()
