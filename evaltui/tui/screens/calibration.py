"""The screen that shows how far a scorer agrees with people, and follows each edit of its rubric."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widget import Widget
from textual.widgets import OptionList, Static

from evaltui.analysis.calibration import JudgedOutput, calibrations
from evaltui.core.text import one_line
from evaltui.presentation import calibration, judged_outputs
from evaltui.presentation.labelling import shortened
from evaltui.presentation.styled import Line
from evaltui.results.plan_records import ScorerInfo
from evaltui.results.suite_state import SuiteState
from evaltui.tui import keys
from evaltui.tui.screens.labelling import LabellingScreen, begin_labelling
from evaltui.tui.screens.labels_base import LabelsScreen, labellable_scorers, scorer_to_label, text_box
from evaltui.tui.view import View
from evaltui.tui.widgets.lines import fit, width_of

_ROOMY_HEIGHT = 28  # under it, the dim remarks give way to the list


class CalibrationScreen(LabelsScreen):
    DEFAULT_CSS = """
    CalibrationScreen #figures { height: auto; }
    CalibrationScreen #outputs { height: 1fr; max-height: 100%; text-wrap: nowrap; text-overflow: ellipsis; }
    CalibrationScreen Horizontal { height: 1fr; }
    CalibrationScreen Horizontal > .box { width: 1fr; }
    CalibrationScreen #outputs > .option-list--option-highlighted { background: $primary 22%; text-style: bold; }
    """
    AUTO_FOCUS = "#outputs"
    KEYS = keys.CALIBRATION
    BINDINGS: ClassVar[list[BindingType]] = [
        *keys.bindings((*keys.CALIBRATION, keys.BY_ACTION["back"])),
        Binding("j", "step(1)", show=False),
        Binding("k", "step(-1)", show=False),
    ]

    def __init__(self, view: View) -> None:
        super().__init__()
        self._view = view
        self._outputs = OptionList(id="outputs", classes="box")
        self._listed: list[JudgedOutput] = []
        self._drawn: object = None
        self._suite: SuiteState | None = None  # the last one with results, which stays while the next one runs
        self._before: SuiteState | None = None  # the last one whose verdicts differed

    def compose(self) -> Iterator[Widget]:
        yield Static(id="heading", classes="bar")
        yield Static(id="figures", classes="box")
        self._outputs.border_title = "Disagreements in the tuning part"
        yield self._outputs
        yield Horizontal(text_box("output", "Output"), text_box("judge", "The judge"), text_box("people", "People"))
        yield self.footer

    def update(self) -> None:
        view = self._view
        view.update()
        suite, info = view.shown, scorer_to_label(view)
        if view.suite is None or suite is None or info is None:
            return
        status = view.suite.error or ("rescoring…" if suite.running else "stale" if view.stale else "")
        facts = [(f"  {one_line(suite.name)} · {', '.join(info.models) or 'no judge'}  ", "dim")]
        self.fill("heading", [[(f" {one_line(info.id, 40)} ", "on-focus"), *facts, (one_line(status, 200), "warn")]])
        if suite.running:
            return
        if suite is not self._suite:
            if any(judged_outputs.rubric_change(self._suite, suite, info.id)) or (
                self._suite and _reworded(self._suite, info)
            ):
                self._before = self._suite
            self._suite = suite
        before = self._before or view.insights.previous(suite)
        if (inputs := (suite, suite.ending, before, info.id, self.app.theme, self.app.size)) != self._drawn:
            self._drawn = inputs
            self._draw(suite, info, judged_outputs.rubric_change(before, suite, info.id))

    def _draw(self, suite: SuiteState, info: ScorerInfo, change: judged_outputs.RubricChange) -> None:
        found = calibrations(suite).get(info.id)
        if found is None:
            self.fill("figures", [[("No labels yet. Press m to label some outputs.", "dim")]])
        else:
            matrix, figures = _aligned(calibration.matrix_rows(found)), _aligned(calibration.figure_rows(found))
            tables = [*matrix, *figures]
            if width_of(matrix[0]) + width_of(figures[0]) + 6 <= self.app.size.width:
                pairs = zip([*matrix, fit((), width_of(matrix[0]))], figures, strict=True)
                tables = [[*left, ("  ", ""), *right] for left, right in pairs]
            notes = [
                (judged_outputs.change_text(change), "note"),
                *calibration.remarks(found),
                calibration.enough_text(found),
            ]
            is_roomy = self.app.size.height >= _ROOMY_HEIGHT
            self.fill("figures", [*tables, *([note] for note in notes if note[0] and (is_roomy or note[1] != "dim"))])
        tags = {pair.output.key: ("", "") for pair in judged_outputs.disagreements(suite, info.id)}
        tags |= {pair.output.key: ("fixed", "good bold") for pair in change.fixed if not pair.held_out}
        tags |= {pair.output.key: ("broke", "bad bold") for pair in change.broken if not pair.held_out}
        tags |= {pair.output.key: ("conflict", "warn bold") for pair in judged_outputs.conflicts(suite, info.id)}
        self._list(
            [*judged_outputs.disagreements(suite, info.id), *change.fixed, *judged_outputs.conflicts(suite, info.id)],
            tags,
        )

    def _list(self, pairs: list[JudgedOutput], tags: dict[tuple[str, str, str], tuple[str, str]]) -> None:
        selected = self._selected
        by_key = {pair.output.key: pair for pair in pairs if pair.output.key in tags}
        self._listed, width = list(by_key.values()), max((len(text) for text, _ in tags.values()), default=0)
        rows = [
            [
                *fit([tags[pair.output.key]], width + bool(width)),
                *fit([("held out", "dim") if pair.held_out else judged_outputs.verdict_text(pair)], 16),
                (one_line(pair.output.output, 300), ""),
            ]
            for pair in self._listed
        ]
        self._outputs.set_options(self.text([row]) for row in rows)
        kept = selected is not None and selected.output.key in by_key
        self._outputs.highlighted = (
            (list(by_key).index(selected.output.key) if kept and selected else 0) if rows else None
        )
        self._show_selected()
        self.call_after_refresh(self._outputs.scroll_to_highlight)

    @property
    def _selected(self) -> JudgedOutput | None:
        at = self._outputs.highlighted
        return self._listed[at] if at is not None and at < len(self._listed) else None

    def on_option_list_option_highlighted(self) -> None:
        self._show_selected()

    def _show_selected(self) -> None:
        if (pair := self._selected) is None:
            for name in ("output", "judge", "people"):
                self.fill(name, ())
            return
        output = pair.output
        self.fill("output", [[(shortened(output.input), "dim")], [(shortened(output.output), "")]])
        said: list[Line] = [[judged_outputs.verdict_text(pair)], [(shortened(judged_outputs.reason_text(output)), "")]]
        self.fill("judge", [[("This output is held out.", "dim")]] if pair.held_out else said)
        self.fill("people", [[(judged_outputs.label_text(label), "")] for label in output.labels])

    def action_step(self, by: int) -> None:
        self._outputs.action_cursor_down() if by > 0 else self._outputs.action_cursor_up()

    def action_next_scorer(self) -> None:
        view, info = self._view, scorer_to_label(self._view)
        if view.shown is not None and info is not None:
            scorers = labellable_scorers(view.shown)
            view.select_scorer(view.scorers.index(scorers[(scorers.index(info) + 1) % len(scorers)]))
            self.sync()

    def action_edit_rubric(self) -> None:
        from evaltui.tui.desktop import edit

        if (info := scorer_to_label(self._view)) is not None and info.file is not None:
            edit(self.app, info.file, info.line)

    async def action_label_more(self) -> None:
        if labelling := begin_labelling(self.app, self._view):
            await self.app.push_screen(LabellingScreen(labelling))


def _reworded(suite: SuiteState, info: ScorerInfo) -> bool:
    old = suite.tallies.get(info.id)
    return old is None or (old.info.description, old.info.models) != (info.description, info.models)


def _aligned(rows: Sequence[Line]) -> list[Line]:
    widths = [max(len(text) for text, _ in column) for column in zip(*rows, strict=True)]
    return [[(text.ljust(width + 2), style) for (text, style), width in zip(row, widths, strict=True)] for row in rows]
