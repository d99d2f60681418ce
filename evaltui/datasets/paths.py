"""Finds the folder that a data file's path is relative to."""

import os
from pathlib import Path

from evaltui.core.locations import caller


def calling_folder() -> Path:
    origin = caller()
    return Path(origin.file).parent if origin and os.path.isfile(origin.file) else Path.cwd()  # a notebook has none
