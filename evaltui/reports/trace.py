"""Prints the tree of one item as text, with nothing shortened."""

from collections.abc import Iterable
from typing import TextIO

from evaltui.core.values import to_text
from evaltui.presentation import formatting, marks
from evaltui.presentation.styled import GAP, Line, Style
from evaltui.presentation.trace import item_nodes
from evaltui.presentation.tree import Field, Node, Section, visible
from evaltui.reports.printer import Printer
from evaltui.results.records import ItemResult
from evaltui.results.suite_state import SuiteState

_STYLES: dict[str, Style] = {
    "bold": "bold",
    "dim": "dim",
    "good": "good",
    "warn": "warn",
    "bad": "bad",
    "note": "note",
    "error": "bad",
}


def print_item(suite: SuiteState, item: ItemResult, stream: TextIO) -> None:
    out = Printer(stream)
    status = suite.status_of(item)
    where = formatting.joined([suite.name, formatting.place(item.file, item.line)])
    _print_line(
        out,
        [(formatting.item_name(suite, item), "bold"), GAP, (status, marks.STATUS[status][1]), GAP, (where, "dim")],
        0,
    )
    _print_nodes(out, item_nodes(suite, item), 2)
    out.line()
    stream.flush()


def _print_line(out: Printer, line: Line, indent: int) -> None:
    out.wrapped(*((text, _STYLES.get(style.partition(" ")[0], "")) for text, style in line), indent=indent)


def _print_nodes(out: Printer, nodes: Iterable[Node], indent: int) -> None:
    for node in visible(nodes):
        if isinstance(node, Field):
            _print_field(out, node.label.rstrip(), to_text(node.value), indent)
        elif isinstance(node, Section) and not node.repeats:
            _print_line(out, node.head, indent)
            _print_nodes(out, node.children() if node.children else (), indent + 2)


def _print_field(out: Printer, label: str, text: str, indent: int) -> None:
    if not label:
        out.block(text, indent=indent)
    elif "\n" in text.rstrip("\n"):
        out.line((f"{label}:", "dim"), indent=indent)
        out.block(text, indent=indent + 2)
    else:
        out.wrapped((f"{label}: ", "dim"), text, indent=indent)
