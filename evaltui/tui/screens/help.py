"""The screen that lists every key and mark."""

from collections.abc import Iterable
from itertools import chain, zip_longest

from evaltui.presentation import marks
from evaltui.presentation.styled import Line, StyledText
from evaltui.tui import keys
from evaltui.tui.screens.base import PanelScreen, hints_for
from evaltui.tui.widgets.lines import fit, wrap
from evaltui.tui.widgets.panel import TextPanel

_KEY_WIDTH = 17
_TWO_COLUMNS = 112  # the least width for them
_LEFT_SECTIONS = 6


class _KeysPanel(TextPanel):
    def prepare(self, width: int) -> None:
        self.heading = [("Keys", "")]
        column = width // 2 if width >= _TWO_COLUMNS else width
        groups = {
            title: [((" ".join(key.shown), "focus bold"), key.description) for key in group]
            for title, group in keys.GROUPS.items()
        }
        sections = [_section(title, rows, column) for title, rows in {**groups, "Marks": list(marks.LEGEND)}.items()]
        left, right = list(chain(*sections[:_LEFT_SECTIONS])), list(chain(*sections[_LEFT_SECTIONS:]))
        if column == width:
            self.set_rows([*left, *right])
        else:
            self.set_rows([[*fit(one, column), *other] for one, other in zip_longest(left, right, fillvalue=())])


def _section(title: str, rows: Iterable[tuple[StyledText, str]], width: int) -> list[Line]:
    lines: list[Line] = [[(title, "bold")]]
    for key, description in rows:
        for number, line in enumerate(wrap([(description, "")], width - _KEY_WIDTH - 3)):
            lines.append([(" ", ""), *fit([] if number else [key], _KEY_WIDTH), *line])
    return [*lines, ()]


class HelpScreen(PanelScreen):
    LAST_HINTS = tuple(hints_for("step(1)", "command_palette", "back"))

    def __init__(self) -> None:
        panel = _KeysPanel("keys")
        super().__init__([panel], panel)
