"""The screen on which a person labels outputs, one key for each."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.widget import Widget
from textual.widgets import Static

from evaltui.analysis.calibration import calibrations
from evaltui.analysis.labelled_outputs import is_held_out, judge_passes
from evaltui.core.errors import EvaltuiError
from evaltui.core.locations import display_path
from evaltui.core.text import one_line
from evaltui.labels.files import written_file
from evaltui.labels.labelling import Labelling
from evaltui.presentation.calibration import enough_text
from evaltui.presentation.labelling import criterion_text, input_lines, output_lines
from evaltui.presentation.styled import Line
from evaltui.results.records import ItemResult
from evaltui.tui import keys
from evaltui.tui.base_app import BaseDashboard
from evaltui.tui.screens.labels_base import LabelsScreen, scorer_to_label, text_box
from evaltui.tui.view import View
from evaltui.tui.widgets.prompts import FilterInput


def begin_labelling(app: BaseDashboard, view: View, item: ItemResult | None = None) -> Labelling | None:
    """Start on the selected suite and scorer, or say why not."""
    suite, info = view.shown, scorer_to_label(view)
    if suite is None or info is None or suite.running:
        app.say("Labelling needs a suite that has finished, and a scorer.", "warning")
    elif info.pairwise:
        app.say(f'{info.id} compares two answers. Label them in a table with a "control" column.', "warning")
    elif item is not None and (item.error is not None or info.id not in item.results):
        app.say("This item has no output to label.", "warning")
    else:
        labelling = Labelling(suite, info)
        return labelling if _attempt(app, lambda: labelling.begin(item)) else None
    return None


def label_in_place(app: BaseDashboard, view: View, acceptable: bool) -> None:
    if view.item is not None and (labelling := begin_labelling(app, view, view.item)):
        if _attempt(app, lambda: labelling.answer(acceptable, go_on=False)):
            app.say(f"Labelled {view.item.id} {'good' if acceptable else 'bad'} for {labelling.info.id}.")
        app.sync_soon(0)


def _attempt(app: BaseDashboard, action: Callable[[], None]) -> bool:
    try:
        action()
    except EvaltuiError as error:
        app.say(str(error), "error")
        return False
    return True


class LabellingScreen(LabelsScreen):
    """Shows outputs to label. It keeps to the run that it was opened on, so a rerun cannot swap the one shown."""

    DEFAULT_CSS = """
    LabellingScreen #criterion-box { height: auto; max-height: 30%; }
    LabellingScreen Horizontal { height: 1fr; }
    LabellingScreen #input-box { width: 2fr; }
    LabellingScreen #output-box { width: 3fr; }
    LabellingScreen #last { height: 2; }
    """
    AUTO_FOCUS = "#output-box"
    KEYS = keys.LABELLING
    BINDINGS: ClassVar[list[BindingType]] = [
        *keys.bindings((*keys.LABELLING, keys.BY_ACTION["back"])),
        Binding("j", "scroll(1)", show=False),
        Binding("k", "scroll(-1)", show=False),
    ]

    def __init__(self, labelling: Labelling) -> None:
        super().__init__()
        self._labelling = labelling
        self._note = ""  # for the output that is shown
        self._field: FilterInput | None = None

    def compose(self) -> Iterator[Widget]:
        yield Static(id="progress", classes="bar")
        yield text_box("criterion", "Criterion")
        yield Horizontal(text_box("input", "Input"), text_box("output", "Output"))
        yield Static(id="last", classes="bar")
        yield self.footer

    def update(self) -> None:
        labelling = self._labelling
        info, item = labelling.info, labelling.current
        progress = enough_text(calibrations(labelling.suite).get(info.id))
        self.fill("progress", [[(f" Label {one_line(info.id, 40)} ", "on-focus"), ("  ", ""), progress]])
        self.fill("criterion", [[(criterion_text(info, item), "bold")]])
        self.fill("input", input_lines(item) if item else ())
        self.fill("output", output_lines(item) if item else [[("No output of this run is left to label.", "dim")]])
        note: list[Line] = [[("Note: ", "dim"), (one_line(self._note, 300), "")]] if self._note else []
        self.fill("last", [*note, self._last_answer()])

    def _last_answer(self) -> Line:
        labelling = self._labelling
        if not labelling.answered:
            return [(f"Does the output meet it? Saved to {display_path(written_file(labelling.suite.plan))}", "dim")]
        item, label, _ = labelling.answered[-1]
        if label is None:
            return [("Skipped the last one.", "dim")]
        result = item.results[labelling.info.id]
        said = f"You said {'good' if label.acceptable else 'bad'}{f' ({label.note})' if label.note else ''}. "
        if (verdict := judge_passes(labelling.info, result)) is None:
            return [(said, ""), ("The judge gave no verdict.", "warn")]
        reason = "(held out)" if is_held_out(item.id) else one_line(result.reason or "", 300)
        judged = ("The judge agreed. ", "good") if verdict == label.acceptable else ("The judge disagreed. ", "bad")
        return [(said, ""), judged, (reason, "dim")]

    def _change(self, action: Callable[[], None]) -> None:
        if _attempt(self.app, action):
            self._note = ""
            for box in self.query(VerticalScroll):
                box.scroll_home(animate=False)
        self.sync()

    def action_answer(self, acceptable: bool | None) -> None:
        self._change(lambda: self._labelling.answer(acceptable, self._note or None))

    def action_undo(self) -> None:
        self._change(self._labelling.undo)

    def action_scroll(self, by: int) -> None:
        if self.focused is not None:
            self.focused.scroll_relative(y=by, animate=False)

    async def action_note(self, on_last: bool) -> None:
        labelling = self._labelling
        last = labelling.answered[-1].label if labelling.answered else None
        if (last if on_last else labelling.current) is None:
            return

        def keep() -> None:
            if on_last:
                _attempt(self.app, lambda: labelling.annotate_last(field.value.strip()))
            else:
                self._note = field.value.strip()
            self.action_back()

        field = self._field = FilterInput((last.note or "") if on_last and last else self._note, lambda _: None, keep)
        field.placeholder = "Why? Enter keeps the note, and Esc drops it."
        await self.mount(field)
        self.set_focus(field)

    def action_back(self) -> None:
        if self._field is None:
            super().action_back()
            return
        self.set_focus(self.query_one("#output-box"))
        self._field.remove()
        self._field = None
        self.sync()
