"""Works out which columns of a data file hold the questions and the right answers."""

from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from evaltui.core.errors import SuiteError
from evaltui.core.values import to_text
from evaltui.datasets import read_rows
from evaltui.datasets.columns import INPUT_FIELDS, Columns, loose

_QUESTIONS = (
    *("question", "query", "prompt", "userinput", "usermessage", "userquery", "userquestion", "customermessage"),
    *("message", "inputtext", "instruction", "utterance", "request", "problem", "task", "text", "ticket", "user", "q"),
)
_TRUTHS = (
    *("expected", "expectedanswer", "expectedoutput", "expectedresponse", "reference", "referenceanswer", "ideal"),
    *("idealanswer", "gold", "goldanswer", "correctanswer", "truth", "answer", "answers", "target", "solution"),
    *("label", "a"),
)
_TRUTH_PREFIXES = ("expect", "reference", "gold", "ideal", "correct", "must")
_SAMPLE_ROWS = 200


class DataFile(NamedTuple):
    columns: dict[str, str | None]  # for `load_cases`
    others: list[str]  # the names of the remaining columns
    inputs: list[Any]  # of the first rows
    truths: list[Any]
    is_guess: bool  # no column is named like a question


class _AnyColumns(Columns):
    """Reads a file whose input column is not known yet."""

    def __init__(self, *, by_name: bool) -> None:
        super().__init__({})
        self._by_name = by_name

    def has_input(self, names: Collection[str]) -> bool:
        return not self._by_name or super().has_input(names) or any(loose(name) in _QUESTIONS for name in names)


def inspect_data(path: Path) -> DataFile:
    """Find a data file's columns. Raises `SuiteError` for a file that `load_cases` could not read either."""
    try:
        rows = list(islice(read_rows(path, _AnyColumns(by_name=True))[1], _SAMPLE_ROWS))
    except SuiteError:
        rows = list(islice(read_rows(path, _AnyColumns(by_name=False))[1], _SAMPLE_ROWS))
    cells: dict[str, list[Any]] = {}
    for _, fields, extras in rows:
        for name, value in {**extras, **fields}.items():
            cells.setdefault(name, []).extend([] if value in (None, "") else [value])
    if not any(cells.values()):
        raise SuiteError(f'"{path.name}" has no cases.')
    by_name = {loose(name): name for name in cells}
    truth = next((by_name[name] for name in ("groundtruth", *_TRUTHS) if name in by_name), None)
    truth = truth or next(
        (
            by_name[name]
            for name in by_name
            if name.startswith(_TRUTH_PREFIXES) and "tool" not in name and "traj" not in name
        ),
        None,
    )
    asked = next(
        (by_name[name] for name in ("input", "inputs", "turns", *_QUESTIONS, "messages") if name in by_name), None
    )
    is_guess = asked is None
    asked = asked or max(cells, key=lambda name: (name != truth, len(to_text(cells[name]))))
    columns: dict[str, str | None] = {} if asked in INPUT_FIELDS - {"messages"} else {"input": asked}
    if "messages" in cells:  # or it would be read as a log, which needs no target
        columns["messages"] = None
    if truth not in (None, "ground_truth"):
        columns["ground_truth"] = truth
    others = [
        name for name in dict.fromkeys(name for _, _, extras in rows for name in extras) if name not in (asked, truth)
    ]
    return DataFile(columns, others, cells[asked], cells[truth] if truth else [], is_guess)
