"""The variants' answers to one case, side by side."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice, zip_longest

from evaltui.analysis.leaderboard import variant_of
from evaltui.core.text import one_line
from evaltui.core.values import to_text
from evaltui.presentation import formatting, marks
from evaltui.presentation.styled import Line, styled
from evaltui.results.records import ItemResult
from evaltui.results.suite_state import SuiteState
from evaltui.tui.variants_view import VariantsView, variant_label
from evaltui.tui.widgets.lines import clip, fit, wrap
from evaltui.tui.widgets.panel import TextPanel

_ANSWER_WIDTH = 34
_MAX_ANSWER_ROWS = 400


class AnswersPanel(TextPanel):
    """One case's answers in columns. The control stays on the left, and the others scroll past it."""

    def __init__(self, variants: VariantsView) -> None:
        super().__init__("answers")
        self._variants = variants
        self._laid_out: object = None
        self.rows = []

    def prepare(self, width: int) -> None:
        variants, key = self._variants, self._variants.key
        shown = self._in_sight(max((width + 3) // (_ANSWER_WIDTH + 3), 2)) if key else []
        items = [variants.item(suite, key) for suite in shown]
        state = (key, width, variants.column, shown, [id(item) for item in items])
        if state == self._laid_out:
            return
        self._laid_out, self.cursor, self.top = state, -1, 0
        name = formatting.trial_name(shown[0], *key) if shown and key else ""
        self.heading = [("Answers", ""), (f" · {name}" if name else "", "dim")]
        self.caption = [(f"{len(shown)} of {len(variants.suites)} variants; ← → for others", "dim")]
        if len(shown) in (0, len(variants.suites)):
            self.caption = ()
        column_width = (width + 3) // max(len(shown), 1) - 3
        selected = variants.suites[variants.column] if shown else None

        def across(parts: list[Line] | tuple[Line, ...]) -> Line:
            line = [piece for part in parts for piece in ((" │ ", "faint"), *fit(part, column_width))]
            return line[1:]

        self.headers = []
        if known := next(filter(None, items), None):
            for label, value in (("input", known.input), ("truth", known.ground_truth)):
                if value is not None:
                    self.headers += islice(
                        wrap([(f"{label} ", "dim"), (one_line(to_text(value), width * 2 - 30), "")], width), 2
                    )
        titles: list[Line] = [
            styled(
                [(f"#{variants.suites.index(suite) + 1} ", "dim"), *variant_label(suite)],
                "focus bold" if suite is selected else "bold",
            )
            for suite in shown
        ]
        self.headers += [across(titles)] if shown else []
        sides = [_answer_rows(suite, item, column_width) for suite, item in zip(shown, items, strict=True)]
        self.set_rows([across(parts) for parts in islice(zip_longest(*sides, fillvalue=()), _MAX_ANSWER_ROWS * 2)])

    def _in_sight(self, count: int) -> list[SuiteState]:
        suites = self._variants.suites
        control = [suite for suite in suites if variant_of(suite).is_control]
        others = [suite for suite in suites if suite not in control]
        room = count - len(control)
        position = min(sum(suite not in control for suite in suites[: self._variants.column]), len(others) - 1)
        first = max(min(position // room * room, len(others) - room), 0)
        return control + others[first : first + room]

    def action_sideways(self, by: int) -> None:
        self._variants.select_column(self._variants.column + by)
        self.host.sync()


def _answer_rows(suite: SuiteState, item: ItemResult | None, width: int) -> Iterator[Line]:
    """An item's answer, then its time, cost and tools, then each score with its reason."""
    if item is None:
        yield [("It has not finished." if suite.running else "It did not run.", "dim")]
        return
    text = (item.error, "error") if item.error is not None else (formatting.answer_text(item), "")
    rows = wrap([(text[0][: _MAX_ANSWER_ROWS * width], text[1])], width)
    yield from islice(rows, _MAX_ANSWER_ROWS)
    if next(rows, None) is not None or len(text[0]) > _MAX_ANSWER_ROWS * width:
        yield [("… press o for the rest", "note")]
    yield ()
    tools = ", ".join(span.name for span in item.spans if span.kind == "tool")
    cost = formatting.dollars_text(item.cost) if item.cost else ""
    if item.error is None:
        yield from wrap(
            [(formatting.joined([formatting.duration(item.duration_ms), cost, one_line(tools, 300)]), "dim")], width
        )
    for key, result in item.results.items():
        info = suite.tallies[key].info
        score = f" {formatting.result_text(result, info)} "
        yield clip([marks.result_mark(info, result), (score, "bold"), (one_line(key), "")], width)
        if why := formatting.result_reason(result):
            yield from ([("  ", ""), *row] for row in wrap([(one_line(why, 400), "dim")], width - 2))
