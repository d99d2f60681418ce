"""The tree that traces and diffs are built as. The dashboard folds it, and the text report prints it whole."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec import Struct

from evaltui.core.media import hide_media
from evaltui.presentation.styled import Line
from evaltui.results.plan_records import MetricInfo, ScorerInfo
from evaltui.results.records import ErrorDetail, ItemResult

FileLine = tuple[str, int | None]


class Field(Struct):
    """Labelled text or JSON data. With no label it is a note, and with a value of None it is left out."""

    label: str
    value: Any
    style: str = ""
    open: bool = True  # whether a long value starts unfolded
    place: FileLine | None = None  # the source line to edit
    only_in_full: bool = False  # a brief trace leaves it out


class ChangedField(Struct):
    """A labelled value that differs between two runs."""

    label: str
    before: Any
    value: Any

    def __post_init__(self) -> None:
        exact = hide_media(self.before) == hide_media(self.value)  # two images of one size must not look the same
        self.before, self.value = hide_media(self.before, exact=exact), hide_media(self.value, exact=exact)


class Section(Struct):
    """A heading with children, which are built only when they are shown."""

    key: str  # names the same section in another item's tree
    head: Line
    value: Any = None  # what copying it gives
    children: "Callable[[], Iterable[Node]] | None" = None
    summary: Line = ()  # follows the head while the children are folded
    open: bool = True
    place: FileLine | None = None
    repeats: bool = False  # its children are shown elsewhere too, so it opens only on request
    children_within: "Callable[[int], Iterable[Node]] | None" = None  # the same children, laid out for a width


Node = Field | ChangedField | Section
Nodes = Iterator[Node]


def visible(nodes: Iterable[Node]) -> Nodes:
    """Yield the nodes to show: without the empty fields, and with placeholders for the media in the others."""
    for node in nodes:
        if isinstance(node, Field):
            if node.value is None:
                continue
            node.value = hide_media(node.value)
        yield node


def place_of(record: ErrorDetail | ItemResult | MetricInfo | ScorerInfo | None) -> FileLine | None:
    return (record.file, record.line) if record is not None and record.file else None
