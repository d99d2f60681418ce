"""Writes the JSON report, and reads it back."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from evaltui.analysis.comparison import RunComparison
from evaltui.analysis.report import run_report, state_from_report
from evaltui.core.errors import UsageError
from evaltui.core.values import to_data
from evaltui.reports.destinations import PathLike
from evaltui.results.report_records import SCHEMA_VERSION, RunReport
from evaltui.results.run_state import RunState

_encode = msgspec.json.Encoder().encode
# Written as escapes, which read back the same, so that a report printed in a log or a terminal does nothing there.
_COMMAND = re.compile(rb"##(?=\w*\[)")
_CONTROL = re.compile(rb"\xc2([\x80-\x9f])")


class _Header(msgspec.Struct):
    schema: int


def json_chunks(state: RunState, comparison: RunComparison | None = None) -> Iterator[bytes]:
    """The report in pieces, with one item a line."""
    report = run_report(state, comparison)
    compared = comparison and comparison_data(comparison)
    yield _opening(replace(report, suites=[], comparison=compared), "suites")
    for number, suite in enumerate(report.suites):
        yield (b",\n" if number else b"\n") + _opening(replace(suite, items=[]), "items")
        for index, item in enumerate(suite.items):
            yield (b",\n" if index else b"\n") + _encoded(item)
        yield b"]}"
    yield b"]}\n"


def comparison_data(comparison: RunComparison) -> dict[str, Any]:
    return {"regressed": comparison.regressed, "complete": comparison.complete, **msgspec.to_builtins(comparison)}


def saved_comparison(state: RunState) -> RunComparison | None:
    """Return the comparison with a baseline that the run's report holds, if it has one."""
    try:
        return msgspec.convert(state.saved_comparison, RunComparison) if state.saved_comparison else None
    except msgspec.ValidationError as error:
        raise UsageError(f"the report's comparison is damaged ({error}). Use a report as it was written.") from None


def json_line(value: Any) -> bytes:
    return _encoded(value) + b"\n"


def _opening(record: msgspec.Struct, last: str) -> bytes:
    """The record's other fields, then the start of its list `last`."""
    fields = msgspec.to_builtins(record)
    del fields[last]
    return _encoded(fields)[:-1] + f',"{last}":['.encode()


def _encoded(value: Any) -> bytes:
    try:
        data = _encode(value)
    except UnicodeEncodeError:  # a lone surrogate, as in a file name that is not UTF-8
        data = _encode(to_data(msgspec.to_builtins(value)))
    if b"#" in data:
        data = _COMMAND.sub(rb"#\\u0023", data)
    return data if data.isascii() else _CONTROL.sub(lambda found: b"\\u%04x" % found[1][0], data)


def read_report(path: PathLike) -> RunState:
    """Read a JSON report. Raises `UsageError`, naming the cause, for anything but a whole one."""
    from json import detect_encoding

    try:
        with open(path, "rb") as file:
            data = file.read()
    except FileNotFoundError:
        raise UsageError(f"{path} does not exist. `evaltui --headless --json FILE` writes a report.") from None
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    if not data or data.isspace():
        raise UsageError(f"{path} is empty. Write or download the report again.")
    try:
        encoding = detect_encoding(data)
        return _decode(path, data if encoding == "utf-8" else data.decode(encoding))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        if "truncated" in str(error):
            raise UsageError(f"{path} is cut off before its end. Write or download the report again.") from None
        raise UsageError(f"{path} is not an evaltui JSON report ({error}). `--json FILE` writes one.") from None


def _decode(path: PathLike, data: bytes | str) -> RunState:
    schema = msgspec.json.decode(data, type=_Header).schema
    if schema > SCHEMA_VERSION:
        raise UsageError(f"{path} has schema {schema}, and this evaltui reads up to {SCHEMA_VERSION}. Upgrade evaltui.")
    report = msgspec.json.decode(data, type=RunReport)
    damaged = f"{path} is damaged: its items do not agree with its plan. Use a report as it was written."
    for suite in report.suites:
        keys = {(item.id, item.trial) for item in suite.items if 0 <= item.trial < suite.plan.repeat}
        planned = len(suite.plan.case_ids) * suite.plan.repeat
        if not len(keys) == len(suite.items) == suite.summary.finished_items or planned != suite.summary.total_items:
            raise UsageError(damaged)
    try:
        return state_from_report(report)
    except (LookupError, ArithmeticError):
        raise UsageError(damaged) from None
