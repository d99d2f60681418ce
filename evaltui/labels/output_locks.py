"""Locks a labelled output while it is scored.

The variants of a suite run at once and share their labels. With the lock, one of them calls the judge for an output,
and the others find its reply in the cache.
"""

import os
import sys
from contextlib import suppress

from evaltui.store.database import FOLDER


class OutputLocks:
    """One lock for each output, between processes. Without the store's folder, or on Windows, none is ever taken."""

    def __init__(self) -> None:
        self._file: int | None = None
        with suppress(OSError):
            self._file = os.open(os.path.join(FOLDER, "labels.lock"), os.O_RDWR | os.O_CREAT, 0o666)

    def try_take(self, digest: str) -> bool:
        return self._set(digest, taken=True)

    def release(self, digest: str) -> None:
        self._set(digest, taken=False)

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            os.close(file)

    def _set(self, digest: str, *, taken: bool) -> bool:
        """Lock or unlock one byte of the file, at a place that the digest names. False if another process has it."""
        if sys.platform != "win32" and self._file is not None:
            import fcntl

            try:
                fcntl.lockf(
                    self._file, fcntl.LOCK_EX | fcntl.LOCK_NB if taken else fcntl.LOCK_UN, 1, int(digest[:7], 16)
                )
            except OSError as error:  # a file system without locks only costs the saving
                return not isinstance(error, BlockingIOError | PermissionError)
        return True
