"""Keeps the garbage collector from walking what libraries make as they are imported, which is nearly all there to stay.

Those walks take up to a tenth of the time of importing an agent framework.
"""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from evaltui.core.locations import is_users
from evaltui.observe.importing import importer


class _Finder:
    """Finds nothing. It is told as each import begins."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def find_spec(self, name: str, *_: object) -> None:
        if name in self._seen or not gc.isenabled():
            return
        self._seen.add(name)
        if (code := importer()) and code.co_name == "<module>" and not is_users(code.co_filename):
            gc.freeze()
            gc.unfreeze()  # into the oldest generation, where a full collection still finds it
        else:
            gc.collect(1)  # so that none of the user's garbage counts as old, with whatever files and memory it holds


@contextmanager
def sparing_libraries() -> Iterator[None]:
    """Use it around the loading of a file of the user's."""
    finder = _Finder()
    if "free-threading" not in sys.version:  # where freezing walks all objects
        sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        with suppress(ValueError):
            sys.meta_path.remove(finder)
