"""Prints the tree of one item as text: in brief, or with nothing shortened."""

from collections.abc import Iterable
from typing import TextIO, get_args

from evaltui.core.values import to_text
from evaltui.presentation import formatting, marks
from evaltui.presentation.styled import GAP, Line, Style
from evaltui.presentation.trace import item_nodes
from evaltui.presentation.tree import Field, Node, Section, visible
from evaltui.reports.printer import Printer
from evaltui.results.records import ItemResult, StepResult
from evaltui.results.suite_state import SuiteState

_BRIEF_ENDS = 400  # characters
_STYLES: dict[str, Style] = {**{name: name for name in get_args(Style)}, "error": "bad"}


def print_item(suite: SuiteState, item: ItemResult, stream: TextIO, *, brief: bool = False) -> None:
    """Print an item. `brief` keeps what failed and why, and a line for each call and each other scorer."""
    out, status = Printer(stream), suite.status_of(item)
    where = formatting.joined([suite.name, formatting.place(item.file, item.line)])
    name = formatting.item_name(suite, item)
    _print_line(out, [(name, "bold"), GAP, (status, marks.STATUS[status][1]), GAP, (where, "dim")], 0)
    _print_nodes(out, item_nodes(suite, item), 2, brief)
    out.line()
    stream.flush()


def _print_nodes(out: Printer, nodes: Iterable[Node], indent: int, brief: bool) -> None:
    for node in visible(nodes):
        if isinstance(node, Field) and not (brief and node.only_in_full):
            text = to_text(node.value)
            _print_field(out, node.label.rstrip(), _shortened(text) if brief else text, indent)
        elif isinstance(node, Section) and not node.repeats:
            if node.open or not brief:
                _print_line(out, node.head, indent)
                _print_nodes(out, node.children() if node.children else (), indent + 2, brief)
            elif not isinstance(node.value, StepResult):
                _print_line(out, [*node.head, GAP, *node.summary], indent)


def _shortened(text: str) -> str:
    """Keep the start and the end, where a traceback has its cause."""
    if (extra := len(text) - 2 * _BRIEF_ENDS) < 100:
        return text
    return f"{text[:_BRIEF_ENDS]} … {extra:,} more characters … {text[-_BRIEF_ENDS:]}"


def _print_line(out: Printer, line: Line, indent: int) -> None:
    out.wrapped(*((text, _STYLES.get(style.partition(" ")[0], "")) for text, style in line), indent=indent)


def _print_field(out: Printer, label: str, text: str, indent: int) -> None:
    if not label:
        out.block(text, indent=indent)
    elif "\n" in text.rstrip("\n"):
        out.line((f"{label}:", "dim"), indent=indent)
        out.block(text, indent=indent + 2)
    else:
        out.wrapped((f"{label}: ", "dim"), text, indent=indent)
