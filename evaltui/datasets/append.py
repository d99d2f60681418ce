"""Appends an item, as a case, to a JSON Lines file."""

from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from evaltui.core.errors import UsageError
from evaltui.results.records import ItemResult
from evaltui.results.suite_state import SuiteState

_OPTIONAL = ("ground_truth", "context", "expected_trajectory", "request_context", "metadata")


def append_case(path: str, suite: SuiteState, item: ItemResult) -> str:
    """Append the item and return its new id. Raises `UsageError`, and writes nothing, if the file would not load."""
    file = Path(path).expanduser()
    if file.suffix.lower() not in (".jsonl", ".ndjson"):
        raise UsageError("The file's name must end in .jsonl.")
    data = file.read_bytes() if file.exists() else b""
    rows, case = _rows(path, data), _case(suite, item)
    for row in rows:
        if {key: value for key, value in row.items() if key != "id"} == case:
            raise UsageError(f"{path} has this case already.")
    taken = {str(value).strip() for row in rows for key, value in row.items() if key.strip().lower() == "id"}
    taken.update(suite.plan.case_ids)  # the suite may load this file too, now or later
    names = (item.id if number == 1 else f"{item.id}-{number}" for number in count(1))
    case_id = next(name for name in names if name not in taken)
    newline = b"\r\n" if b"\r\n" in data else b"\n"
    line = msgspec.json.format(msgspec.json.encode({"id": case_id, **case}), indent=0) + newline
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("ab") as stream:
        stream.write(line if not data or data.endswith(b"\n") else newline + line)
    return case_id


def _rows(path: str, data: bytes) -> list[dict[str, Any]]:
    rows = []
    for number, line in enumerate(data.removeprefix(b"\xef\xbb\xbf").splitlines(), 1):
        try:
            rows += [msgspec.json.decode(line, type=dict[str, Any])] if line.strip() else []
        except (msgspec.MsgspecError, UnicodeError, RecursionError):
            raise UsageError(f"{path}:{number} is not a JSON object in UTF-8. Mend it, or name another file.") from None
    return rows


def _case(suite: SuiteState, item: ItemResult) -> dict[str, Any]:
    given, recorded = item.input, suite.plan.target is None
    name = "input"
    if isinstance(given, list) and given:
        if not any(isinstance(message, dict) and ("role" in message or "type" in message) for message in given):
            asked = sum(message.get("role") == "user" for message in item.messages)
            name = "inputs" if asked == len(given) > 1 else "input"
        elif recorded and isinstance(given[-1], dict) and given[-1].get("role") != "user":
            name = "messages"
    case = {name: given, **{key: value for key in _OPTIONAL if (value := getattr(item, key)) is not None}}
    return {**case, "output": item.output} if recorded and name == "input" else case
