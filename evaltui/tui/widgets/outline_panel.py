"""A panel that shows an outline. Folds and the cursor are kept by path, so they carry over to the next item."""

from collections.abc import Callable, Iterable

from evaltui.presentation.styled import Line
from evaltui.presentation.tree import Node
from evaltui.tui.widgets.outline import Path, Row, RowBuilder
from evaltui.tui.widgets.panel import Panel


class OutlinePanel(Panel):
    def __init__(self, id: str) -> None:
        super().__init__(id)
        self.rows: list[Row] = []
        self._folds: dict[Path, bool] = {}
        self._unfolded = False
        self._at: tuple[Path, int] | None = None
        self._source: tuple[object, ...] = ()
        self._build: Callable[[], Iterable[Node]] = tuple
        self._laid_out_at: tuple[int, bool] | None = None

    @property
    def current(self) -> Row | None:
        return self.rows[self.cursor] if 0 <= self.cursor < len(self.rows) else None

    def set_source(self, source: tuple[object, ...], build: Callable[[], Iterable[Node]]) -> None:
        """Set the tree to show. `build` is called again only when `source`, which holds all that it reads, changes."""
        if source != self._source:
            self._source, self._build, self._laid_out_at = source, build, None

    def prepare(self, width: int) -> None:
        brackets = self.app.current_theme.ansi
        if self._laid_out_at != (width, brackets):
            self._laid_out_at = width, brackets
            self.rows = RowBuilder(width, self._folds, self._unfolded, brackets).rows(self._build())
            self.count = len(self.rows)
            self.cursor = self._nearest()
            if self.cursor == 0:
                self.top = 0

    def _nearest(self) -> int:
        """The row that the user chose, or else the nearest one above it in the tree."""
        path, part = self._at or ((), 0)
        for length in range(len(path), 0, -1):
            if found := [number for number, row in enumerate(self.rows) if row.path == path[:length]]:
                return found[min(part, len(found) - 1) if length == len(path) else 0]
        return 0

    @property
    def shows_cursor(self) -> bool:
        return self.is_active

    def row(self, number: int, width: int) -> Line:
        return self.rows[number].line

    def select(self, number: int) -> None:
        self.cursor = number
        self._at = (self.rows[number].path, self.rows[number].part) if number else None

    def open_at(self, path: Path) -> None:
        self._at = path, 0
        self._fold(path, True)

    def _fold(self, path: Path, is_open: bool) -> None:
        self._folds[path], self._laid_out_at = is_open, None
        self.reveal_cursor()

    def toggle(self) -> None:
        if (row := self.current) and row.is_open is not None:
            self._at = row.path, 0 if row.is_open else row.part
            self._fold(row.path, not row.is_open)

    def toggle_all(self) -> None:
        self._folds, self._unfolded, self._laid_out_at = {}, not self._unfolded, None
        self.reveal_cursor()

    def action_enter(self) -> None:
        self.toggle()
        self.host.sync()

    def action_sideways(self, by: int) -> None:
        if (row := self.current) is None:
            return
        if row.is_open is (by < 0):  # left on an open row, or right on a folded one
            self.action_enter()
        elif by > 0:
            self.action_step(1)
        else:
            self.go_to(next((n for n, other in enumerate(self.rows) if other.path == row.path[:-1]), self.cursor))

    def clicked(self, x: int, number: int | None, *, twice: bool) -> None:
        if (row := self.current) and (row.part == 0 or not row.is_open):
            self.toggle()
