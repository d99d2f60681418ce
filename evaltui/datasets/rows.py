"""Builds cases from the rows of any format, and sets the limits for all formats."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from evaltui.core.errors import SuiteError
from evaltui.core.locations import Location
from evaltui.suites.case import Case

MAX_BYTES = 100_000_000
MAX_CASES = 1_000_000
MAX_DEPTH = 50
TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep. Flatten them."

Row = tuple[int, dict[str, Any], dict[str, Any]]  # its line, `Case`'s fields, and its other columns


class Source(NamedTuple):
    file: str
    text: str
    rows: tuple[int, ...] = ()  # for a workbook, the row that each line of the text came from

    def place(self, line: int) -> Location:
        return Location(self.file, self.rows[line - 1] if line <= len(self.rows) else line)

    def error(self, line: int, problem: str) -> SuiteError:
        return SuiteError(problem, self.place(line))


def build_cases(source: Source, rows: Iterable[Row]) -> list[Case]:
    cases, lines_of_ids = [], dict[str, int]()
    for line, fields, extras in rows:
        given = fields.get("metadata")
        if given is None:
            fields["metadata"] = extras
        elif extras and isinstance(given, dict):
            for name, value in given.items():
                if extras.get(name) not in (None, value):
                    raise source.error(line, f'"{name}" is both a column and a key of metadata. Keep one.')
                extras[name] = value
            fields["metadata"] = extras
        if fields.get("id") is not None:
            id = fields["id"] = _id(source, line, fields["id"])
            if id in lines_of_ids:
                raise source.error(
                    line, f'the id "{id}" is already on line {source.place(lines_of_ids[id]).line}. Give each its own.'
                )
            if id is not None:
                lines_of_ids[id] = line
        if isinstance(fields.get("turns"), list):
            fields["turns"] = [_turn(source, line, turn) for turn in fields["turns"]]
        if fields.get("history") is not None and not is_chat(fields["history"]):
            del fields["history"]  # a column of that name with another meaning, which metadata keeps
        if isinstance(fields.get("inputs"), str | dict) and fields.get("input") is None:  # as pydantic-evals names it
            fields["input"] = fields.pop("inputs")
        cases.append(Case(**fields, where=source.place(line)))
    return cases


def is_chat(value: Any) -> bool:
    """Whether JSON data is a list of messages."""
    return isinstance(value, list) and any(
        isinstance(entry, dict) and entry.keys() & {"role", "type", "from"} for entry in value
    )


def _id(source: Source, line: int, value: Any) -> str | None:
    if isinstance(value, list | dict):
        raise source.error(line, f"an id must be text or a number, not a {type(value).__name__}.")
    # pandas turns a column of whole numbers into floats once one is missing.
    return str(int(value) if type(value) is float and value.is_integer() else value).strip() or None


def _turn(source: Source, line: int, turn: Any) -> Any:
    if not isinstance(turn, dict):
        return {"input": turn}
    if turn.keys() != {"input"}:
        raise source.error(line, 'a turn in a file is text or {"input": …}. Give gates and scorers in the suite.')
    return turn
