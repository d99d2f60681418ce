"""Lets a suite import from a project's `src/` folder, when the project is not installed."""

import os
import re
import sys
from pathlib import Path


def source_folders(folder: str) -> list[Path]:
    """Return the `src` folders in `folder` and in those above it, up to the working directory."""
    start, root = Path(os.path.abspath(folder)), Path.cwd()
    places = [place for place in (start, *start.parents) if place.is_relative_to(root)] or [start, root]
    return [place / "src" for place in places if (place / "src").is_dir()]


def add_source_folders(suite_path: str) -> None:
    """Put the `src` folders on `sys.path`.

    One goes first if it holds the project's own package, so that an old installed copy is not the one that runs.
    Any other goes last: its `agents.py` may be meant as `src.agents`, and must not hide the library of that name.
    """
    for folder in source_folders(os.path.dirname(suite_path)):
        if str(folder) not in sys.path:
            sys.path.insert(0 if _holds_the_project(folder) else len(sys.path), str(folder))


def _holds_the_project(folder: Path) -> bool:
    import tomllib

    try:
        tables = tomllib.loads((folder.parent / "pyproject.toml").read_text("utf-8-sig"))
        name = (tables.get("project") or tables["tool"]["poetry"])["name"]
    except (OSError, ValueError, LookupError):
        return False
    package = folder / re.sub(r"[-.]", "_", str(name).lower())
    return package.is_dir() or package.with_suffix(".py").is_file()
