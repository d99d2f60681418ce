"""The form that writes items as cases: it asks for the file and the expected answer."""

from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Checkbox, Static

from evaltui.core.errors import UsageError
from evaltui.core.text import one_line, plural
from evaltui.datasets.append import append_cases, case_of
from evaltui.results.records import ItemResult
from evaltui.results.suite_state import SuiteState
from evaltui.tui.widgets.prompts import LineInput, PathPrompt


class _Option(Checkbox):
    """A checkbox whose state shows without colour."""

    BUTTON_INNER = " "

    def watch_value(self) -> None:
        self.BUTTON_INNER = "✓" if self.value else " "
        super().watch_value()
        self.refresh()


class CaseForm(PathPrompt):
    DEFAULT_CSS = """
    CaseForm Input { margin: 0 0 1 0; }
    CaseForm .last { margin-bottom: 1; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "confirm", show=False, priority=True),
        Binding("space", "tick", show=False, priority=True),  # so that it keeps its order among the other keys
        Binding("tab,down", "move(1)", show=False, priority=True),
        Binding("shift+tab,up", "move(-1)", show=False, priority=True),
    ]

    def __init__(
        self,
        suite: SuiteState,
        item: ItemResult,
        listed: Sequence[ItemResult],
        path: str,
        done: Callable[[str, str], None],
    ) -> None:
        """`listed` is what the filter shows. `done` is given the path, and a sentence on what was written."""
        super().__init__(f'Append "{item.id}" as a case to', path, self._write)
        self._suite, self._item, self._done = suite, item, done
        self._listed = list({other.id: other for other in reversed(listed)}.values())[::-1]  # one trial of each
        truth = item.ground_truth
        hint = "none" if truth is None else one_line(str(truth), 60)
        self._expected = LineInput(placeholder=hint, compact=True)
        self._expected.cursor_blink = False
        self._as_given = _Option("Expect the answer that was given", compact=True)
        self._mocks = _Option("Keep tool results as mocks", compact=True)
        shown = f"Take all {plural(len(self._listed), 'case')} that the list shows"
        self._all = _Option(shown, compact=True, classes="last", disabled=len(self._listed) < 2)
        self._message.update(Content("Enter writes, Tab moves, Space ticks, Esc cancels."))

    def compose(self) -> Iterator[Widget]:
        yield Vertical(
            *(Static(Content(one_line(self._question, 200))), self._input),
            *(Static("Expected answer"), self._expected),
            *(self._as_given, self._mocks, self._all, self._message),
        )

    def action_tick(self) -> None:
        if isinstance(self.focused, Checkbox):
            self.focused.toggle()

    def action_move(self, by: int) -> None:
        fields = self.focus_chain
        self.set_focus(fields[(fields.index(self.focused) + by) % len(fields) if self.focused in fields else 0])

    async def action_confirm(self) -> None:
        await self.submit(self._input.value)

    async def _write(self, path: str) -> None:
        items, cases = self._listed if self._all.value else [self._item], []
        for item in items:
            if (case := case_of(self._suite, item, with_mocks=self._mocks.value)) is None:
                continue
            # What was typed is the answer to the selected item's question, and to no other.
            typed = self._expected.value.strip() if item.id == self._item.id else ""
            if expected := typed or (item.answer if self._as_given.value else ""):
                case["ground_truth"] = expected
            cases.append((item.id, case))
        if not cases:
            raise UsageError("No question was recorded, so there is no case to write.")
        try:
            ids = append_cases(path, self._suite, cases)
        except OSError as error:
            raise UsageError(f"{path} cannot be written: {error.strerror}.") from None
        added = f'"{ids[0]}"' if len(items) == 1 else plural(len(ids), "case")
        left = f" Left out {len(items) - len(ids)}, there already or with no question." if len(ids) < len(items) else ""
        self._done(path, f"Added {added} to {path}.{left} A suite runs what its data loads with load_cases.")
