"""Prints the tree of one item as text: in brief, or with nothing shortened."""

from collections.abc import Iterable
from typing import TextIO

from evaltui.core.values import to_text
from evaltui.presentation import formatting, marks
from evaltui.presentation.styled import GAP, Line, Style
from evaltui.presentation.trace import item_nodes
from evaltui.presentation.tree import Field, Node, Section, visible
from evaltui.reports.printer import Printer
from evaltui.results.records import ItemResult, StepResult
from evaltui.results.suite_state import SuiteState

_BRIEF_ENDS = 400  # characters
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
    _print_title(out, suite, item)
    _print_nodes(out, item_nodes(suite, item), 2)
    out.line()
    stream.flush()


def print_brief(suite: SuiteState, item: ItemResult, stream: TextIO) -> None:
    """Print what failed and why, and a line for each call of the target and each other scorer."""
    out = Printer(stream)
    _print_title(out, suite, item)
    _print_briefly(out, item_nodes(suite, item), 2)
    out.line()
    stream.flush()


def _print_briefly(out: Printer, nodes: Iterable[Node], indent: int) -> None:
    for node in visible(nodes):
        if isinstance(node, Field) and not node.only_in_full:
            _print_field(out, node.label.rstrip(), _shortened(to_text(node.value)), indent)
        elif isinstance(node, Section) and not node.repeats:
            if node.open:
                _print_line(out, node.head, indent)
                _print_briefly(out, node.children() if node.children else (), indent + 2)
            elif not isinstance(node.value, StepResult):
                _print_line(out, [*node.head, GAP, *node.summary], indent)


def _shortened(text: str) -> str:
    """Keep the start and the end, where a traceback has its cause."""
    if (extra := len(text) - 2 * _BRIEF_ENDS) < 100:
        return text
    return f"{text[:_BRIEF_ENDS]} … {extra:,} more characters … {text[-_BRIEF_ENDS:]}"


def _print_title(out: Printer, suite: SuiteState, item: ItemResult) -> None:
    status = suite.status_of(item)
    where = formatting.joined([suite.name, formatting.place(item.file, item.line)])
    _print_line(
        out,
        [(formatting.item_name(suite, item), "bold"), GAP, (status, marks.STATUS[status][1]), GAP, (where, "dim")],
        0,
    )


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
