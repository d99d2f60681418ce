"""Matches a file's column names to `Case`'s fields, whatever their case and spacing."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from evaltui.core.errors import SuiteError
from evaltui.core.text import did_you_mean, one_line
from evaltui.core.values import private_copy
from evaltui.datasets.rows import Row, Source
from evaltui.suites.case import CASE_FIELDS

INPUT_FIELDS = frozenset({"input", "inputs", "turns", "messages", "goal"})
# Files often have columns of these names for their own ends, so such a column is in `metadata` too.
ALSO_METADATA = frozenset({"history", "latency_ms", "usage", "goal"})
_FILE_FIELDS = [field for field in CASE_FIELDS if field != "trace"]


@lru_cache(maxsize=4096)
def snake_case(name: str) -> str:
    visible = unicodedata.normalize("NFKC", name).replace("\ufeff", "").replace("\u200b", "")
    return re.sub(r"\s+", "_", visible.strip()).lower()


def loose(name: str) -> str:
    """Reduce a column's name to a form without case, spaces, hyphens or underscores."""
    return snake_case(name).replace("_", "").replace("-", "") or name.strip()


class Cells(dict[str, Any]):
    """A row's extra cells. Keys are in snake case, and any spelling of a column's name finds its cell."""

    __slots__ = ()

    def _key(self, name: object) -> str | None:
        return next((key for key in self if loose(key) == loose(name)), None) if isinstance(name, str) else None

    def __missing__(self, name: str) -> Any:
        if (key := self._key(name)) is None:
            raise KeyError(name)
        return self[key]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or self._key(name) is not None

    def get(self, name: str, default: Any = None, /) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def __deepcopy__(self, memo: object) -> "Cells":
        return Cells({key: private_copy(value) for key, value in self.items()})


class Columns:
    """Maps a file's columns to the fields of `Case` that they fill."""

    def __init__(self, mapping: Mapping[str, str | None]) -> None:
        if not isinstance(mapping, Mapping):
            raise SuiteError('columns must be a dict, such as {"input": "Question"}.')
        for field, column in mapping.items():
            if field not in _FILE_FIELDS:
                hint = did_you_mean(str(field), _FILE_FIELDS)
                if column in CASE_FIELDS:
                    hint = f' The field comes first: {{"{column}": "{field}"}}.'
                raise SuiteError(f'columns has "{field}", which is no field of a case.{hint}')
            if column is not None and not (isinstance(column, str) and column.strip()):
                raise SuiteError(f'columns must give "{field}" the name of a column, not {column!r}.')
        self.mapped = {field: column for field, column in mapping.items() if column is not None}
        self._fields: dict[str, tuple[str, ...]] = {}
        for field, column in self.mapped.items():
            self._fields[loose(column)] = (*self._fields.get(loose(column), ()), field)
        self.paths = {field: column.split(".") for field, column in self.mapped.items() if "." in column}
        self._input_holders = {loose(path[0]) for field, path in self.paths.items() if field in INPUT_FIELDS}
        for field in _FILE_FIELDS:
            if field not in mapping and not (field in INPUT_FIELDS and field in self._input_holders):
                self._fields.setdefault(loose(field), (field,))

    def fields_of(self, name: str) -> tuple[str, ...]:
        return self._fields.get(loose(name), ())

    def has_input(self, names: Collection[str]) -> bool:
        short, holders = (name for name in names if len(name) < 1000), self._input_holders
        return any(not INPUT_FIELDS.isdisjoint(self.fields_of(name)) or loose(name) in holders for name in short)

    def is_metadata(self, name: str) -> bool:
        return ALSO_METADATA.issuperset(self.fields_of(name)) and (
            not self.fields_of(name) or snake_case(name) in ALSO_METADATA
        )

    def holds_path(self, name: str) -> bool:
        return any(loose(path[0]) == loose(name) for path in self.paths.values())

    def follow_paths(self, source: Source, rows: Iterable[Row]) -> Iterator[Row]:
        """Fill the fields that have a dotted path, and take those values out of the metadata."""
        missing, first = dict(self.paths), 0
        for line, fields, extras in rows:
            first = first or line
            for field, path in self.paths.items():
                if field not in fields:  # else a column has this very name, dots and all
                    fields[field] = _at(path, {**fields, **extras})
                if fields[field] is not None:
                    missing.pop(field, None)
            for field in self.paths.keys() - {"id", *ALSO_METADATA}:
                extras = _without(self.paths[field], extras)
            yield line, fields, extras
        for field in missing if first else ():
            raise source.error(first, f'no row has a value at "{self.mapped[field]}". Check the path in columns.')

    def what_is_missing(self, names: Collection[str]) -> str | None:
        """Describe a required column that these names lack, or return None."""
        present = {loose(name) for name in names}
        listed = one_line(", ".join(f'"{name}"' for name in names), 200) or "none"
        for column in self.mapped.values():
            if loose(column) not in present and loose(column.partition(".")[0]) not in present:
                return f'there is no column "{column}". The columns are {listed}.'
        if not self.has_input(names):
            mapping = '{"messages": "conversations"}' if "conversations" in names else '{"input": "…"}'  # ShareGPT's
            return f"there is no input column. The columns are {listed}. Name one with columns={mapping}."
        return None


def _key(name: str, data: Any) -> Any:
    """Return the key or index that one step of a path stands for, or None."""
    if isinstance(data, dict):
        return name if name in data.keys() else next((key for key in data if loose(key) == loose(name)), None)  # noqa: SIM118
    is_index = isinstance(data, list) and re.fullmatch(r"-?[0-9]+", name) and -len(data) <= int(name) < len(data)
    return int(name) if is_index else None


def _at(path: list[str], data: Any) -> Any:
    for name in path:
        if (key := _key(name, data)) is None:
            return None
        data = data[key]
    return data


def _without(path: list[str], data: Any) -> Any:
    """Return a copy of the dicts along a path, less its last key. YAML's aliases may share the originals."""
    if not isinstance(data, dict) or (key := _key(path[0], data)) is None:
        return data
    copy = type(data)(data)
    if len(path) > 1 and (rest := _without(path[1:], data[key])):
        copy[key] = rest
    else:
        del copy[key]
    return copy
