"""Sends what user code prints or logs to the trace of the item that it works for."""

import io
import sys

from evaltui.context.call import current

_MAX_PIECES = 20_000


class _Sink(io.RawIOBase):
    def __init__(self, descriptor: int, outside_items: list[str]) -> None:
        self._descriptor = descriptor
        self._outside_items = outside_items

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def write(self, data: bytes) -> int:  # type: ignore[override]
        context = current.get()
        logs = context.item_context.logs if context else self._outside_items
        logs.append(bytes(data).decode(errors="replace"))
        if len(logs) > _MAX_PIECES:
            del logs[: _MAX_PIECES // 2]
        return len(data)


class Capture:
    """Replaces `sys.stdout` and `sys.stderr`. Make it before any import: a logging handler keeps its first stream."""

    def __init__(self) -> None:
        self.outside_items: list[str] = []
        sys.stdout, sys.stderr = (
            io.TextIOWrapper(_Sink(descriptor, self.outside_items), "utf-8", "replace", "\n", write_through=True)  # type: ignore[type-var]
            for descriptor in (1, 2)
        )
