"""The screen that compares the selected suite with its last run, a baseline, a past run or another suite."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import ClassVar

from textual.binding import BindingType
from textual.geometry import Region

from evaltui.base.text import one_line
from evaltui.reports import changes, wording
from evaltui.results.comparison import Comparison
from evaltui.results.suite_state import SuiteState
from evaltui.tui import keys
from evaltui.tui.background import Answers
from evaltui.tui.board import NARROW
from evaltui.tui.canvas import Canvas, ListPanel, Panel
from evaltui.tui.differences import KINDS, Differences, Entry, case_nodes, find_differences
from evaltui.tui.keys import Key
from evaltui.tui.lines import Column, Line, cells, fit, join, table
from evaltui.tui.outline import Place, note
from evaltui.tui.outline_panel import OutlinePanel
from evaltui.tui.page import hints_for
from evaltui.tui.run_page import RunPage
from evaltui.tui.suite_panels import STALE
from evaltui.tui.trace import place_of
from evaltui.tui.view import View

_OWN_KEYS = tuple(hints_for("suite(1)", "suite(-1)", "diff"))


class _Means(ListPanel):
    found: Differences | None = None

    @property
    def shows_cursor(self) -> bool:
        return self.is_active

    def prepare(self, width: int) -> None:
        if self.found is None:
            self.headers = self.caption = self.corner = ()
            self.set_rows([])
            return
        comparison = self.found.comparison
        scorers = comparison.scorers
        texts = [changes.scorer_cells(each) for each in scorers]
        inks = [{"better": "good bold", "worse": "bad bold", "same": "dim"}[each.direction] for each in scorers]
        columns = [
            Column("scorer", [[(one_line(each.id, 48), "")] for each in scorers], shrink_to=16),
            Column("mean", [[(each[0], "")] for each in texts]),
            Column("change", [[(each[1], ink)] for each, ink in zip(texts, inks, strict=True)], right=True),
            Column("95%", [[(each[2], "dim")] for each in texts], drop=1),
            Column("cases changed", [[(f"{each.changed:,} of {each.pairs:,}", "dim")] for each in scorers], drop=2),
            Column("", [[changes.scorer_finding(each)] for each in scorers]),
        ]
        header, rows = table(columns, width)
        self.headers = [header] if rows else []
        self.set_rows(rows)
        self.placeholder = [changes.conclusion(Comparison([comparison]))]
        self.corner = [STALE] if self.found.after.suite.stale else self.placeholder if scorers else ()
        notes = reversed(changes.suite_notes(comparison))
        self.caption = [(one_line(wording.joined(notes), 400), "dim")]


class _Cases(Panel):
    """The selection is kept by case id over reruns."""

    def __init__(self) -> None:
        super().__init__("cases")
        self.found: Differences | None = None
        self.chosen: str | None = None
        self._name_width = 0

    @property
    def entry(self) -> Entry | None:
        found = self.found
        return found.entries[found.rows.get(self.chosen or "", 0)] if found and found.entries else None

    def show(self, found: Differences | None) -> None:
        if found is not self.found:
            self.found = found
            entries = found.entries if found else []
            counts = Counter(entry.kind for entry in entries)
            self.caption = join([(f"{counts[kind]:,} {kind}", ink)] for kind, (_, ink) in KINDS.items() if counts[kind])
            self._name_width = max((cells(entry.id[:40]) for entry in entries[:200]), default=0)

    def prepare(self, width: int) -> None:
        found = self.found
        self.count = len(found.entries) if found else 0
        self.cursor = found.rows.get(self.chosen or "", 0) if found else -1
        self.heading = [("Cases that differ", ""), (f" · {self.count:,}" if found else "", "dim")]
        self.placeholder = [("None." if found else "", "dim")]

    def select(self, number: int) -> None:
        if self.found is not None:
            self.chosen = self.found.entries[number].id

    def row(self, number: int, width: int) -> Line:
        assert self.found is not None
        entry = self.found.entries[number]
        name = fit([(one_line(entry.id), "")], min(self._name_width, width // 2))
        return [KINDS[entry.kind], (" ", ""), *name, (f"  {entry.summary}", "dim")]


class DiffPage(RunPage):
    """It follows each rerun, so it can stay open while the user edits."""

    BINDINGS: ClassVar[list[BindingType]] = keys.bindings(_OWN_KEYS)

    def __init__(self, view: View, label: str, find: Callable[[SuiteState], SuiteState | None]) -> None:
        self._label, self._find = one_line(label, 60), find
        self.means, self.cases, self.words = _Means("means"), _Cases(), OutlinePanel("words")
        self._answers: Answers | None = None
        self.cases.chosen = view.item.id if view.item else None
        super().__init__(view, [self.means, self.cases, self.words], self.cases, self.words)

    def update(self) -> None:
        super().update()
        view, suite = self.view, self.view.suite
        self._answers = self._answers or Answers(self.dashboard.background)
        before = self._find(suite) if suite else None
        found, problem = None, "Comparing…"
        if suite is None or not suite.loaded:
            problem = "The suite did not load, so there is nothing to compare."
        elif suite.running or (before is not None and before.running):
            problem = "Waiting for the run to end…"
        elif before is not None:
            found = self._answers.get("differences", (before, suite), lambda: find_differences(before, suite))
        elif view.insights.past(suite) is not None:
            problem = f"There is nothing of this suite in {self._label} to compare with."
        name = one_line(suite.name) if suite else ""
        self.means.heading = [("Diff", ""), (f" · {name} against {self._label}", "dim")]
        self.means.found, self.means.placeholder = found, [(problem, "dim")]
        self.cases.show(found)
        entry, brackets = self.cases.entry, self.app.current_theme.ansi
        self.words.heading = [("Before and after", ""), (f" · {one_line(entry.id)}" if entry else "", "dim")]
        if found is not None and entry is not None:
            self.words.set_source(
                (found.after, entry, brackets), lambda: case_nodes(found, entry.id, brackets=brackets)
            )
        else:
            text = "No score or output differs." if found and found.comparison.paired_items else ""
            self.words.set_source((text,), lambda: [note("none", text)] if text else [])

    def arrange_body(self, area: Region) -> dict[Canvas, Region]:
        if self.zoomed or (area.width < NARROW and self.panel is self.words):
            return {self.panel: area}
        top, bottom = area.split_horizontal(max(min(len(self.view.scorers) + 3, area.height * 2 // 5), 4))
        left, right = bottom.split_vertical(min(bottom.width * 2 // 5, 70))
        return {self.means: top, self.cases: left, self.words: right}

    def hints(self) -> Sequence[Key]:
        return hints_for(
            "enter",
            "panel(1)",
            "suite(1)",
            "edit",
            "copy",
            "zoom",
            enter="read" if self.panel is not self.words else "fold",
        )

    def enter(self, panel: Panel) -> None:
        self.show(self.words if panel is self.cases else self.cases)

    def _select_case(self) -> bool:
        """Make the case under the cursor the board's selection too, for the actions on an item."""
        found, entry = self.cases.found, self.cases.entry
        index = found.after.index(entry.id, 0) if found and entry else None
        if index is None or self.view.listing is None:
            return False
        if self.view.listing.row_of(index) is None:
            self.view.set_query(self.view.query._replace(text="", state="all"))
        self.view.select_item(index)
        return True

    def place_to_edit(self) -> Place | None:
        row = self.words.current if self.panel is self.words else None
        return (row.place if row else None) or (place_of(self.view.item) if self._select_case() else None)

    def action_rerun_item(self) -> None:
        if self._select_case():
            super().action_rerun_item()

    async def action_append_case(self) -> None:
        if self._select_case():
            await super().action_append_case()

    def action_diff(self) -> None:
        self.app.pop_screen()

    def action_back(self) -> None:
        if self.zoomed or self.panel is self.cases:
            super().action_back()
        else:
            self.show(self.cases)
