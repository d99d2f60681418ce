"""Reads the rows of a label file, in any format that `load_cases` reads."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from evaltui.analysis.calibration import JUDGE_FAIL, JUDGE_PASS
from evaltui.analysis.labelled_outputs import fingerprint, output_digest
from evaltui.core.errors import SuiteError
from evaltui.core.locations import Location
from evaltui.core.text import one_line
from evaltui.core.values import to_data, to_text
from evaltui.datasets import read_rows
from evaltui.datasets.columns import Columns, loose, snake_case
from evaltui.datasets.documents import read_json
from evaltui.datasets.rows import Row, Source, build_cases
from evaltui.results.records import Draw, Label, Record, Span
from evaltui.suites.case import Case
from evaltui.traces.messages import Message

_WORDS = {
    **dict.fromkeys(("yes", "y", "pass", "passed", "true", "1", "good"), True),
    **dict.fromkeys(("no", "n", "fail", "failed", "false", "0", "bad"), False),
}
_OWN_COLUMNS = ("label", "scorer", "case", "note", "by", "chosen", "at", "undone", "draw", "recorded", "control")
_MERGE_MARKS = re.compile(r"^(?:<{7}|>{7}|\|{7})(?: .*)?$|^={7}$", re.MULTILINE)


class RecordedItem(Record, frozen=True):
    """What the dashboard saves of an item besides its output, so that a scorer sees it again as it was."""

    trial: int = 0
    latency_ms: float | None = None
    answer: str | None = None  # where the output is not that text
    messages: tuple[Message, ...] = ()
    spans: tuple[Span, ...] = ()
    tools_seen: bool = False  # in that run, so that an item without calls made none


class LabelRow(NamedTuple):
    case: Case  # with the output, and without anything that the person said
    label: Label
    scorer: str | None
    case_id: str | None
    chosen: str | None
    draw: Draw | None
    at: str | None
    undone: bool  # it takes back the row with the same person and time
    recorded: RecordedItem | None
    digest: str
    answer: str
    control: str | None  # the other answer, for a scorer that compares two


def read_label_rows(file: Path) -> list[LabelRow]:
    """Read a label file. Raises `SuiteError`, with the line, for a row that is no label."""
    suffix, columns = file.suffix.lower(), Columns({})
    if not file.is_file():
        raise SuiteError("labels= names this, but there is no such file.", Location(str(file), 1))
    source, rows = read_rows(file, columns)
    if suffix == ".jsonl":  # both sides of a conflict that git left are labels to keep
        source = source._replace(text=_MERGE_MARKS.sub("", source.text))
        rows = read_json(source, columns)
    return list(label_rows(source, rows))


def label_rows(source: Source, rows: Iterable[Row]) -> Iterator[LabelRow]:
    for line, fields, extras in rows:
        own = {loose(name): extras.pop(name) for name in list(extras) if loose(name) in _OWN_COLUMNS}
        if "label" not in own:
            raise source.error(line, 'there is no "label". Add it: true for an acceptable output, and else false.')
        (case,) = build_cases(source, [(line, fields, extras)])
        if case.output is None and case.messages is None:
            raise source.error(line, "there is no output. A label belongs to an output, so add it.")
        try:
            recorded = msgspec.convert(own.get("recorded"), RecordedItem | None)
            draw = msgspec.convert(own.get("draw"), Draw | None)
        except msgspec.ValidationError as error:
            raise source.error(line, f'"recorded" or "draw" is not as the dashboard wrote it: {error}.') from None
        scorer, case_id, note, by, chosen, at = (
            _text(own.get(name)) for name in ("scorer", "case", "note", "by", "chosen", "at")
        )
        chosen = chosen and snake_case(chosen)
        answer = "" if case.output is None else to_text(case.output)
        if recorded is not None and recorded.answer is not None:
            answer = recorded.answer
        digest = output_digest(given_input(case), answer, to_data(recorded.messages) if recorded else (), case.output)
        control = _text(own.get("control"))
        yield LabelRow(
            case,
            Label(_acceptable(source, line, own["label"]), by, note),
            scorer,
            case_id,
            chosen,
            draw if chosen in (JUDGE_PASS, JUDGE_FAIL) else None,
            at,
            own.get("undone") is True,
            recorded,
            digest if control is None and not case.history else fingerprint([digest, control, case.history]),
            answer,
            control,
        )


def given_input(case: Case) -> Any:
    return case.input if case.input is not None else case.messages or case.questions


def _text(value: Any) -> str | None:
    return None if value is None else to_text(value).strip() or None


def _acceptable(source: Source, line: int, value: Any) -> bool:
    text = _text(value)
    word = snake_case(text or "")
    with suppress(ValueError):  # a spreadsheet may write 1 as 1.00, 1,0 or 1E+00
        word = {1.0: "1", 0.0: "0"}.get(float(word.replace(",", ".")), word)
    if (meaning := _WORDS.get(word)) is None:
        problem = "the label is empty" if text is None else f'"{one_line(text, 40)}" is not a label'
        raise source.error(line, f"{problem}. Write yes or no, pass or fail, 1 or 0, or true or false.")
    return meaning
