"""Holds a target's outputs between its calls and the store."""

from collections import deque

from evaltui.core import secrets
from evaltui.observe import pickling
from evaltui.observe.signatures import hash_of
from evaltui.runner.answers import Answer
from evaltui.traces.trace import EMPTY_TRACE

Row = tuple[str, bytes]  # an item's case id and trial, and its pickled output
_SHORT_BYTES = 1000  # short outputs are searched for keys together
# A stored output begins with its input's hash. As the one long word in most, it would cost most of that search.
_AFTER_HASH = len(pickling.dump(hash_of(b""))) - 2


class UnsavedOutputs:
    """`add` is safe from any thread. One thread at a time calls `take`."""

    def __init__(self) -> None:
        self._rows: deque[Row] = deque()
        self._texts: deque[tuple[str, int, str, list[Answer], str]] = deque()
        self.has_replays = False  # some answer, now or earlier, was made with a recorded reply

    def add(self, case_id: str, trial: int, received: str, answers: list[Answer], logs: str) -> None:
        """Take an item's answers, with the hash of what its target `received`. Raises if they cannot be pickled."""
        if len(answers) == 1 and answers[0].trace is EMPTY_TRACE and type(answers[0].output) is str:
            # Text cannot change meanwhile, and is pickled twice as quickly with many others.
            self._texts.append((case_id, trial, received, answers, logs))
            return
        row = _pickled(case_id, trial, received, answers, logs)
        if any(span.replayed for answer in answers for span in answer.trace.spans):
            self.has_replays = True
        self._rows.append(row)

    def take(self) -> tuple[list[Row], set[str]]:
        """Return the rows to store, and the ids of the cases whose outputs are left out because they hold a key."""
        rows = [self._rows.popleft() for _ in range(len(self._rows))]
        rows += [_pickled(*self._texts.popleft()) for _ in range(len(self._texts))]
        short = b"\n".join([stored[_AFTER_HASH:] for _, stored in rows if len(stored) < _SHORT_BYTES])
        suspects = rows if secrets.holds_secret(short) else [row for row in rows if len(row[1]) >= _SHORT_BYTES]
        if refused := {item for item, stored in suspects if secrets.holds_secret(stored)}:
            rows = [row for row in rows if row[0] not in refused]
        return rows, {item.rpartition("/")[0] for item in refused}


def _pickled(case_id: str, trial: int, received: str, answers: list[Answer], logs: str) -> Row:
    return f"{case_id}/{trial}", pickling.dump((received, [*map(Answer.as_row, answers)], logs))
