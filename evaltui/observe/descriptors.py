"""Finds the file that a name stands for when it is given with a `dir_fd`, as `shutil.rmtree` and `os.fwalk` give it."""

import os
import sys
from typing import Any


def path_in_folder(given: Any, folder: int | None) -> object:
    """Join a name to the path of an open folder. With no folder it stays as it is; None if the path cannot be told."""
    if folder is None or folder < 0:
        return given
    try:
        return os.path.join(_path_of(folder), os.fsdecode(given))
    except (OSError, TypeError):
        return None


def _path_of(descriptor: int) -> str:
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).partition(b"\0")[0])
    return os.readlink(f"/proc/self/fd/{descriptor}")
