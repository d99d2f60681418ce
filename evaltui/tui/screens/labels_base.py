"""What the labelling and calibration screens share: a scorer, styled text, and a footer of keys."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual import getters
from textual.containers import VerticalScroll
from textual.content import Content
from textual.geometry import Size
from textual.screen import Screen
from textual.widgets import Static

from evaltui.core.text import clean
from evaltui.presentation.styled import Line
from evaltui.results.plan_records import ScorerInfo
from evaltui.results.suite_state import SuiteState
from evaltui.tui import keys
from evaltui.tui.base_app import BaseDashboard
from evaltui.tui.palette import palette_of
from evaltui.tui.view import View
from evaltui.tui.widgets.footer import Footer


def labellable_scorers(suite: SuiteState) -> list[ScorerInfo]:
    """The suite's own scorers: first those with labels, then the other judges, then the rest."""
    labelled = {output.scorer for output in suite.ending.labelled} if suite.ending else set(suite.plan.labelled)
    scorers = [info for info in suite.plan.scorers if info.turn is None]
    return sorted(scorers, key=lambda info: (info.id not in labelled, not info.judge_steps, info.pairwise))


def scorer_to_label(view: View) -> ScorerInfo | None:
    """The scorer that the user picked, or else the likeliest."""
    scorers = labellable_scorers(view.shown) if view.shown else []
    return view.picked_scorer if view.picked_scorer in scorers else next(iter(scorers), None)


def text_box(name: str, title: str) -> VerticalScroll:
    """Make a framed, scrolling box for the text that `LabelsScreen.fill` sets under `name`."""
    box = VerticalScroll(Static(id=name), id=f"{name}-box", classes="box")
    box.border_title = title
    return box


class LabelsScreen(Screen[None]):
    app = getters.app(BaseDashboard)

    DEFAULT_CSS = """
    LabelsScreen .box { border: round $foreground 28%; padding: 0 1; border-title-color: $foreground; }
    LabelsScreen .box { scrollbar-size-vertical: 1; background: $background; }
    LabelsScreen .box:focus { border: round $primary; border-title-style: bold; background-tint: transparent; }
    LabelsScreen .bar { height: auto; padding: 0 1; }
    LabelsScreen #footer { height: 1; }
    """
    KEYS: ClassVar[Sequence[keys.Key]] = ()

    def __init__(self) -> None:
        super().__init__()
        self._is_built = False
        self.footer = Footer(lambda: self.KEYS, [keys.BY_ACTION["back"]])

    def on_mount(self) -> None:
        self._is_built = True
        self.sync()
        self.app.theme_changed_signal.subscribe(self, lambda _: self.sync())

    def on_screen_resume(self) -> None:
        self.sync()

    def on_unmount(self) -> None:
        self._is_built = False

    def on_resize(self) -> None:
        self.sync()
        self.footer.draw(Size(self.app.size.width, 1))

    def sync(self) -> None:
        """Catch up with the state. The app calls it after each change, perhaps before the widgets are there."""
        if self._is_built and self.is_attached:
            self.update()

    def update(self) -> None:
        raise NotImplementedError

    def text(self, lines: Iterable[Line]) -> Content:
        """Join styled lines. No markup is read, and no control character is let through."""
        palette = palette_of(self.app.current_theme)

        def style_of(names: str) -> Style:  # without the plain background, which would hide a list's cursor
            style = palette[names]
            return style if "on-" in names else Style(color=style.color, bold=style.bold, dim=style.dim)

        rows = [Text.assemble(*((clean(text), style_of(names)) for text, names in line)) for line in lines]
        return Content.from_rich_text(Text("\n").join(rows))

    def fill(self, name: str, lines: Iterable[Line]) -> None:
        self.query_one(f"#{name}", Static).update(self.text(lines))

    def action_back(self) -> None:
        self._is_built = False
        self.app.pop_screen()
