"""Reads cases from data files."""

import csv
import json
import os
from collections.abc import Mapping
from pathlib import Path

from evaltui.base.locations import Location, caller
from evaltui.suites.case import CASE_FIELDS, Case


def load_cases(path: str | os.PathLike[str], columns: Mapping[str, str] | None = None) -> list[Case]:
    """The cases in a file, whose path is relative to the calling file."""
    origin = caller()
    file = (Path(origin.file).parent if origin else Path.cwd()) / path
    names = {column: name for name, column in (columns or {}).items()}
    with file.open(encoding="utf-8-sig", newline="") as lines:
        if file.suffix == ".jsonl":
            rows = [(number, json.loads(line)) for number, line in enumerate(lines, 1) if line.strip()]
        else:
            rows = list(enumerate(csv.DictReader(lines), 2))
    cases = []
    for line, row in rows:
        values = {names.get(key, key): None if value == "" else value for key, value in row.items()}
        fields = {name: values.pop(name) for name in CASE_FIELDS if name in values}
        fields["metadata"] = (fields.get("metadata") or {}) | values
        cases.append(Case(**fields, where=Location(str(file), line)))
    return cases
