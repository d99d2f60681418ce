"""The screen that compares the selected suite with its last run, a baseline, a past run or another suite."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import ClassVar

from textual.binding import BindingType
from textual.geometry import Region

from evaltui.analysis.comparison import RunComparison
from evaltui.core.text import one_line
from evaltui.presentation import changes, formatting, marks
from evaltui.presentation.differences import KINDS, SUMMARY, CaseChange, Differences, case_nodes, find_differences
from evaltui.presentation.styled import Line, join
from evaltui.presentation.tree import Field, FileLine, place_of
from evaltui.results.suite_state import SuiteState
from evaltui.tui import keys
from evaltui.tui.background import BackgroundCache
from evaltui.tui.keys import Key
from evaltui.tui.screens.base import hints_for
from evaltui.tui.screens.run import NARROW, RunScreen
from evaltui.tui.view import View
from evaltui.tui.widgets.canvas import Canvas
from evaltui.tui.widgets.lines import TableColumn, cells, fit
from evaltui.tui.widgets.outline_panel import OutlinePanel
from evaltui.tui.widgets.panel import ListPanel, Panel

_OWN_KEYS = tuple(hints_for("suite(1)", "suite(-1)", "diff"))
_DIRECTION_STYLES: dict[str | None, str] = {"better": "good bold", "worse": "bad bold", "same": "dim", None: "bold"}


class _MeansPanel(ListPanel):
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
        moved = changes.change_rows(comparison)
        differences = [[(row.difference, _DIRECTION_STYLES[row.change.direction])] for row in moved]
        columns = [
            TableColumn("scorer", [[(one_line(row.change.id, 48), "")] for row in moved], shrink_to=16),
            TableColumn("mean", [[(row.values, "")] for row in moved]),
            TableColumn("change", differences, right=True),
            TableColumn("95%", [[(row.interval, "dim")] for row in moved], drop=1),
            TableColumn("cases changed", [[(_changed_text(row), "dim")] for row in moved], drop=2),
            TableColumn("", [[row.finding] for row in moved]),
        ]
        self.set_table(columns, width)
        self.placeholder = [changes.conclusion(RunComparison([comparison]))]
        self.corner = [marks.STALE] if self.found.after.suite.stale else self.placeholder if moved else ()
        warnings = [*comparison.not_compared, *changes.eval_change_lines(comparison)]
        outputs = [change.text for change in comparison.eval_changes if change.kind == "outputs"]
        notes = [*warnings, *outputs, *reversed(changes.suite_notes(comparison))]
        self.caption = [(one_line(formatting.joined(notes), 400), "warn" if warnings else "dim")]


def _changed_text(row: changes.ChangeRow) -> str:
    changed = "" if row.change.p_value is None else f"{row.change.changed:,}"
    return changed if row.cases is None else f"{changed} of {row.cases:,}"


class _CasesPanel(Panel):
    """Lists the cases that differ. The selection is kept by case id over reruns."""

    def __init__(self) -> None:
        super().__init__("cases")
        self.found: Differences | None = None
        self.chosen: str | None = None
        self._name_width = 0

    @property
    def entry(self) -> CaseChange | None:
        found = self.found
        return found.entries[found.rows.get(self.chosen or "", 0)] if found and found.entries else None

    def show(self, found: Differences | None) -> None:
        if found is not self.found:
            self.found = found
            entries = found.entries if found else []
            counts = Counter(entry.kind for entry in entries if entry.id != SUMMARY)
            self.caption = join(
                [(f"{counts[kind]:,} {kind}", style)] for kind, (_, style) in KINDS.items() if counts[kind]
            )
            self._name_width = max((cells(entry.id[:40]) for entry in entries[:200]), default=0)

    def prepare(self, width: int) -> None:
        found = self.found
        self.count = len(found.entries) if found else 0
        self.cursor = found.rows.get(self.chosen or "", 0) if found else -1
        cases = f" · {self.count - (SUMMARY in found.rows):,}" if found else ""
        self.heading = [("Cases that differ", ""), (cases, "dim")]
        self.placeholder = [("None." if found else "", "dim")]

    def select(self, number: int) -> None:
        if self.found is not None:
            self.chosen = self.found.entries[number].id

    def row(self, number: int, width: int) -> Line:
        assert self.found is not None
        entry = self.found.entries[number]
        if entry.id == SUMMARY:
            return [(f"! {entry.summary}", "warn")]
        name = fit([(one_line(entry.id), "")], min(self._name_width, width // 2))
        return [KINDS[entry.kind], (" ", ""), *name, (f"  {entry.summary}", "dim")]


class DiffScreen(RunScreen):
    """Shows the comparison, and updates it after each rerun."""

    BINDINGS: ClassVar[list[BindingType]] = keys.bindings(_OWN_KEYS)

    def __init__(self, view: View, label: str, find: Callable[[SuiteState], SuiteState | None]) -> None:
        self._label, self._find = one_line(label, 60), find
        self.means, self.cases, self.details = _MeansPanel("means"), _CasesPanel(), OutlinePanel("words")
        self.cases.chosen = view.item.id if view.item else None
        super().__init__(view, [self.means, self.cases, self.details], self.cases)
        self._cache = BackgroundCache(self.app.background)

    def update(self) -> None:
        super().update()
        view, suite = self.view, self.view.suite
        before = self._find(suite) if suite else None
        found, problem = None, "Comparing…"
        if suite is None or not suite.loaded:
            problem = "The suite did not load, so there is nothing to compare."
        elif suite.running or (before is not None and before.running):
            problem = "Waiting for the run to end…"
        elif before is not None:
            found = self._cache.get("differences", (before, suite), lambda: find_differences(before, suite))
        elif view.insights.past(suite) is not None:
            problem = f"There is nothing of this suite in {self._label} to compare with."
        name = one_line(suite.name) if suite else ""
        self.means.heading = [("Diff", ""), (f" · {name} against {self._label}", "dim")]
        self.means.found, self.means.placeholder = found, [(problem, "dim")]
        self.cases.show(found)
        entry = self.cases.entry
        self.details.heading = [
            ("Before and after", ""),
            (f" · {one_line(entry.id)}" if entry and entry.id else "", "dim"),
        ]
        if found is not None and entry is not None:
            self.details.set_source((found.after, entry), lambda: case_nodes(found, entry.id))
        else:
            text = "No score or output differs." if found and found.comparison.paired_items else ""
            self.details.set_source((text,), lambda: [Field("", text or None, "dim")])

    def arrange_body(self, area: Region) -> dict[Canvas, Region]:
        if self.zoomed or (area.width < NARROW and self.panel is self.details):
            return {self.panel: area}
        top, bottom = area.split_horizontal(
            max(min(len(self.view.scorers) + len(self.view.metrics) + 3, area.height * 2 // 5), 4)
        )
        left, right = bottom.split_vertical(min(bottom.width * 2 // 5, 70))
        return {self.means: top, self.cases: left, self.details: right}

    def hints(self) -> Sequence[Key]:
        return hints_for(
            "enter",
            "panel(1)",
            "suite(1)",
            "edit",
            "copy",
            "zoom",
            enter="read" if self.panel is not self.details else "fold",
        )

    def enter(self, panel: Panel) -> None:
        self.show(self.details if panel is self.cases else self.cases)

    def select_at_cursor(self) -> bool:
        return self.cases.entry is not None and self.view.select_case(self.cases.entry.id, 0)

    def place_to_edit(self) -> FileLine | None:
        row = self.details.current if self.panel is self.details else None
        return (row.place if row else None) or (place_of(self.view.item) if self.select_at_cursor() else None)

    def action_diff(self) -> None:
        self.app.pop_screen()

    def action_back(self) -> None:
        if self.zoomed or self.panel is self.cases:
            super().action_back()
        else:
            self.show(self.cases)
