"""Turns items, also those of logs and traces, into cases for a suite with a target, and appends them to a file."""

from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from evaltui.core.errors import UsageError
from evaltui.core.values import to_data
from evaltui.datasets.rows import is_chat
from evaltui.results.records import ItemResult
from evaltui.results.suite_state import SuiteState
from evaltui.traces.messages import Message, ToolCall
from evaltui.traces.reading import read_input, to_chat, without_closing_turns

_OPTIONAL = ("ground_truth", "context", "expected_trajectory", "request_context", "metadata", "goal")


def append_cases(path: str, suite: SuiteState, cases: Iterable[tuple[str, dict[str, Any]]]) -> list[str]:
    """Append the cases that the file lacks, each given with its item's id, and return their new ids.

    Raises `UsageError`, and writes nothing, if the file would not load or has them all.
    """
    file = Path(path).expanduser()
    if file.suffix.lower() not in (".jsonl", ".ndjson"):
        raise UsageError("The file's name must end in .jsonl.")
    data = file.read_bytes() if file.exists() else b""
    rows = _rows(path, data)
    present = {_identity(row) for row in rows}
    taken = {str(value).strip() for row in rows for key, value in row.items() if key.strip().lower() == "id"}
    taken.update(suite.plan.case_ids)  # the suite may load this file too, now or later
    newline = b"\r\n" if b"\r\n" in data else b"\n"
    lines = {}
    for item_id, case in cases:
        if _identity(case) not in present:
            present.add(_identity(case))
            names = (item_id if number == 1 else f"{item_id}-{number}" for number in count(1))
            taken.add(case_id := next(name for name in names if name not in taken))
            lines[case_id] = msgspec.json.format(msgspec.json.encode({"id": case_id, **case}), indent=0) + newline
    if not lines:
        raise UsageError(f"{path} has this case already.")
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("ab") as stream:
        stream.write((b"" if not data or data.endswith(b"\n") else newline) + b"".join(lines.values()))
    return list(lines)


def _identity(row: dict[str, Any]) -> bytes:
    return msgspec.json.encode({key: value for key, value in row.items() if key != "id"}, order="sorted")


def _rows(path: str, data: bytes) -> list[dict[str, Any]]:
    rows = []
    for number, line in enumerate(data.removeprefix(b"\xef\xbb\xbf").splitlines(), 1):
        try:
            rows += [msgspec.json.decode(line, type=dict[str, Any])] if line.strip() else []
        except (msgspec.MsgspecError, UnicodeError, RecursionError):
            raise UsageError(f"{path}:{number} is not a JSON object in UTF-8. Mend it, or name another file.") from None
    return rows


def case_of(suite: SuiteState, item: ItemResult, *, with_mocks: bool = False) -> dict[str, Any] | None:
    """Return the item as a case's fields, or None if it shows no question."""
    messages = msgspec.convert(item.messages, tuple[Message, ...])
    if suite.plan.target is None:
        case, new_messages = _recorded_question(item, messages)
    else:
        case, new_messages = _question(item, messages)
    if not case:
        return None
    case |= {key: value for key in _OPTIONAL if (value := getattr(item, key)) is not None}
    calls = [call for message in new_messages for call in message.tool_calls if call.finished]
    if mocks := list(map(_mock, calls)) if with_mocks and calls else list(item.mocks):
        case["mocks"] = mocks
    return case


def _question(item: ItemResult, messages: Sequence[Message]) -> tuple[dict[str, Any], Sequence[Message]]:
    """Return what the target was given, and the messages that followed."""
    given, asked = item.input, [index for index, message in enumerate(messages) if message.role == "user"]
    if is_chat(given):
        return {"input": given}, messages[asked[-1] :] if asked else messages
    turns = len(given) if isinstance(given, list) and 1 < len(given) <= len(asked) else 1
    start = 0 if item.goal or not asked else asked[-turns]
    case = {"inputs" if turns > 1 else "input": given}
    return case | _history(messages[:start]), messages[start:]


def _recorded_question(item: ItemResult, messages: Sequence[Message]) -> tuple[dict[str, Any], Sequence[Message]]:
    """Return the last question that a log answers, with what came before it, and the messages that followed."""
    output = item.answer if is_chat(item.output) or item.output is None else item.output
    answered = {"output": output} if output != "" else {}
    if not is_chat(item.input):
        return {} if item.input == "" else {"input": item.input, **answered}, messages
    if not messages:  # a short item keeps none, nor does one with an error
        try:
            messages = read_input(item.input)
        except ValueError:
            return {}, ()
    messages = without_closing_turns(tuple(messages)) if answered else messages
    last = max((index for index, message in enumerate(messages) if message.role == "user"), default=None)
    if last is None:
        return {}, ()
    if messages[last].attachments:  # only the original has the image or file
        users = [entry for entry in item.input if isinstance(entry, dict) and entry.get("role") == "user"]
        return {"input": item.input[: item.input.index(users[-1]) + 1] if users else item.input}, messages[last:]
    return {"input": messages[last].content, **_history(messages[:last]), **answered}, messages[last:]


def _history(messages: Sequence[Message]) -> dict[str, Any]:
    """Return a case's `history` field, without the system prompt, since the target brings its own."""
    earlier = to_chat(message for message in messages if message.role != "system")
    return {"history": earlier} if earlier else {}


def _mock(call: ToolCall) -> dict[str, Any]:
    args = {"args": to_data(call.args)} if isinstance(call.args, dict) and call.args else {}
    return {"tool": call.name, **args, **({"result": call.result} if call.error is None else {"error": call.error})}
