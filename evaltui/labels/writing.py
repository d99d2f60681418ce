"""Adds labels to a file. Rows are only ever appended, each in one write, so that no writer can lose another's."""

import getpass
import os
import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from evaltui.analysis.labelled_outputs import input_of
from evaltui.core.errors import UsageError
from evaltui.core.locations import display_path
from evaltui.core.secrets import redact_json
from evaltui.labels.files import SUFFIX
from evaltui.labels.grouping import CASE_FACTS
from evaltui.results.records import Draw, ItemResult, Label
from evaltui.traces.trace import without

_MERGE_RULE = f"*{SUFFIX} merge=union"


@cache
def labeller() -> str:
    """The name that labels are signed with: git's `user.name`, or else the login name."""
    with suppress(OSError, subprocess.SubprocessError):
        asked = subprocess.run(["git", "config", "user.name"], capture_output=True, timeout=5, check=False)
        if name := asked.stdout.decode(errors="replace").strip():
            return name
    try:
        return getpass.getuser()
    except (OSError, KeyError):
        return "unknown"


def label_row(
    item: ItemResult, scorer_id: str, label: Label, chosen: str, draw: Draw | None, *, tools_seen: bool
) -> dict[str, Any]:
    """Describe a label, with all that a scorer needs to see the item again. The model's requests are left out."""
    recorded = {
        "trial": item.trial,
        "latency_ms": item.duration_ms,
        "answer": item.output_text,
        "tools_seen": tools_seen,
        "messages": [message for message in item.messages if message.get("role") != "system"],
        "spans": list(without(item.spans, {span.id for span in item.spans if span.kind == "model"})),
    }
    row = {
        "label": label.acceptable,
        "scorer": scorer_id,
        "case": item.id,
        "input": input_of(item),
        "output": item.answer if item.output is None else item.output,
        "note": label.note,
        "by": label.by,
        "at": datetime.now(UTC).isoformat(timespec="microseconds"),
        "chosen": chosen,
        "draw": draw,
        **{name: getattr(item, name) for name in (*CASE_FACTS, "metadata")},
        "recorded": {name: value for name, value in recorded.items() if value or value == ""},
    }
    return {name: value for name, value in row.items() if value is not None}


def append_row(path: str, row: dict[str, Any]) -> None:
    """Save a row, with keys masked, before returning. Raises `UsageError` if it cannot be written."""
    file = Path(path)
    try:
        is_new = not file.exists()
        file.parent.mkdir(parents=True, exist_ok=True)
        _append_line(file, redact_json(msgspec.json.format(msgspec.json.encode(row), indent=0)))
    except OSError as error:
        raise UsageError(f"The label was not saved: {display_path(path)}: {error.strerror}.") from None
    if is_new:
        with suppress(OSError):
            _let_git_merge(file)


def _append_line(file: Path, line: bytes) -> None:
    with file.open("a+b", buffering=0) as stream:
        size = stream.seek(0, os.SEEK_END)
        stream.seek(max(size - 1, 0))
        data = (b"" if stream.read(1) in (b"", b"\n") else b"\n") + line + b"\n"
        written = stream.write(data)
        if written < len(data):  # half a row would make the whole file unreadable
            stream.truncate(stream.tell() - written)
            raise OSError(0, "The disk is full")
        os.fsync(stream.fileno())


def _let_git_merge(file: Path) -> None:
    """Tell git to keep both sides' rows, where two branches that append would otherwise conflict."""
    attributes = file.with_name(".gitattributes")
    rule = _MERGE_RULE if file.name.endswith(SUFFIX) else f'"{file.name}" merge=union'
    in_repository = any((folder / ".git").exists() for folder in file.parents)
    if in_repository and not (attributes.exists() and rule.encode() in attributes.read_bytes()):
        _append_line(attributes, rule.encode())
