"""`evaltui init`: writes a first suite."""

import argparse
import os
import sys
from importlib.resources import files

from evaltui.core.errors import UsageError
from evaltui.reports.printer import Printer

# Each template ends in .txt, so that a search for suites does not find it.
_FILES = ("example_suite.py", "example_cases.csv")


def run_init(flags: argparse.Namespace) -> int:
    out = Printer(sys.stdout)
    for path in init(flags.folder or "."):
        out.line(f"wrote {path}")
    out.line("Run it with `evaltui`, or once with `evaltui --headless`.")
    return 0


def init(folder: str) -> list[str]:
    """Write the example into `folder`, made if need be, and return the files' paths. It writes all of them or none."""
    paths = [os.path.normpath(os.path.join(folder, name)) for name in _FILES]
    for path in paths:
        if os.path.lexists(path):
            raise UsageError(
                f"{path} exists, so nothing was written. Move it, or name another folder: evaltui init FOLDER"
            )
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise UsageError(f"{folder} is not a folder, so nothing was written.")
    written: list[str] = []
    try:
        os.makedirs(folder or ".", exist_ok=True)
        for name, path in zip(_FILES, paths, strict=True):
            content = (files("evaltui.cli") / "template" / f"{name}.txt").read_bytes()
            with open(path, "xb") as file:
                written.append(path)
                file.write(content)
    except OSError as error:
        for path in written:
            os.remove(path)
        raise UsageError(f"{error.filename or folder} cannot be written: {error.strerror}.") from None
    return paths
