"""The matrix of items by scorers."""

import re
from collections.abc import Callable
from typing import NamedTuple

from evaltui.analysis.item_changes import shown_output
from evaltui.core.text import one_line
from evaltui.presentation import formatting, marks
from evaltui.presentation.styled import Line, StyledText, join, styled, without_folders
from evaltui.presentation.values import preview
from evaltui.results.events import ItemProgress
from evaltui.results.plan_records import ScorerInfo
from evaltui.results.records import ItemResult
from evaltui.results.suite_state import SuiteState
from evaltui.tui.view import View
from evaltui.tui.widgets.lines import cells, clip, fit
from evaltui.tui.widgets.panel import Panel

_WORD_BREAK = re.compile(r"[ _.-]")
_MARKS_WIDTH = 4
_WIDEST = 22  # of a scorer's column
_FIGURE_WIDTH = 9
_LEAST_OUTPUT = 12
_STEP_NAMES = {"prepare_run": "prepare", "generate_score": "score", "generate_reason": "reason"}


class _FigureColumn(NamedTuple):
    title: str
    text_of: Callable[[ItemResult], str]


class ItemsPanel(Panel):
    def __init__(self, view: View) -> None:
        super().__init__("items")
        self.view = view
        self._first = 0  # of the scorers in sight
        self._name_width = 0
        self._columns: list[tuple[ScorerInfo, int]] = []
        self._figures: list[_FigureColumn] = []  # between the scorers and the output
        self._output_width = 0

    def select(self, number: int) -> None:
        if self.view.listing:
            self.view.select_item(self.view.listing[min(number, len(self.view.listing) - 1)])

    def action_sideways(self, by: int) -> None:
        view = self.view
        view.select_scorer(view.scorers.index(view.scorer) + by if view.scorer else 0)
        self.host.sync()

    def clicked(self, x: int, number: int | None, *, twice: bool) -> None:
        x -= _MARKS_WIDTH + self._name_width
        for info, width in self._columns:
            if 0 <= x < width and info in self.view.scorers:
                self.view.select_scorer(self.view.scorers.index(info))
                if number is None:
                    self.sort()
            x -= width
        super().clicked(x, number, twice=twice)

    def sort(self) -> None:
        query, scorer = self.view.query, self.view.scorer
        if scorer is None:
            return
        if query.sort_by != scorer.id:
            query = query._replace(sort_by=scorer.id, best_first=False)
        else:
            query = query._replace(sort_by=None if query.best_first else scorer.id, best_first=not query.best_first)
        self.view.set_query(query, from_the_top=query.sort_by is not None)
        self.reveal_cursor()

    def prepare(self, width: int) -> None:
        view = self.view
        suite, listing, query = view.shown, view.listing, view.query
        self.count = len(listing or ())
        row = listing.row_of(view.index) if listing and view.index is not None else None
        self.cursor = -1 if row is None else row
        self.heading, self.corner, self.caption, self.headers, self.placeholder = [("Items", "")], (), (), (), ()
        if suite is None or listing is None:
            return
        total = f"{len(suite.items):,}"
        size = f"{listing.matches:,}{'+' * listing.behind} of {total}" if query.narrows else total
        self.heading = [("Items", ""), (f" · {size}", "dim")]
        order = f"{'best' if query.best_first else 'worst'} {one_line(query.sort_by or '', 24)} first"
        narrowed = [query.state != "all" and query.state, query.text and f"/{one_line(query.text, 30)}"]
        settings = [*narrowed, query.sort_by in suite.tallies and order]
        self.caption = join([(setting, "focus")] for setting in settings if setting)
        if not self.caption and (why := view.suite and view.suite.target_note):
            self.caption = [(without_folders(one_line(f"↻ {why}", 300)), "dim")]
        if query.narrows:
            self.placeholder = [("No item matches. Esc shows them all.", "dim")]
        if suite.items:
            self._lay_out(width)
        if view.stale:
            self.corner = [marks.STALE]

    def _lay_out(self, width: int) -> None:
        view = self.view
        assert view.shown is not None
        scorers, plan = view.scorers, view.shown.plan
        sample = plan.case_ids[:: len(plan.case_ids) // 40 + 1] + plan.case_ids[-1:]
        longest = max(cells(case_id[:40]) for case_id in sample) + (len(f" #{plan.repeat}") if plan.repeat > 1 else 0)
        room = width - _MARKS_WIDTH
        least = [_least_width(info) for info in scorers]
        name_floor = room // 3 if sum(least) <= room - room // 3 else room * 2 // 5
        self._name_width = min(max(longest, 4) + 2, max(room - sum(least), name_floor, 8))
        room -= self._name_width
        self._figures = _figure_columns(view.shown, room - sum(least))
        room -= _FIGURE_WIDTH * len(self._figures)
        in_sight = self._in_sight(least, room)
        sizes = [(scorers[n], least[n], max(cells(scorers[n].id) + 2, least[n] + 3)) for n in in_sight]
        for cap in range(_WIDEST, 0, -1):
            self._columns = [(info, max(min(wanted, cap), floor)) for info, floor, wanted in sizes]
            if sum(size for _, size in self._columns) <= room:
                break
        room -= sum(size for _, size in self._columns)
        self._output_width = room if room >= _LEAST_OUTPUT else 0
        titles = [_title(info.id, size - 1) for info, size in self._columns]
        depth = max(map(len, titles), default=1)
        self.headers = [
            self._header([title[line] if len(title) >= -line else "" for title in titles], last=line == -1)
            for line in range(-depth, 0)
        ]
        if len(in_sight) < len(scorers):
            left, right = "‹ " * (in_sight.start > 0), " ›" * (in_sight.stop < len(scorers))
            self.corner = [(f"{left}scorers {in_sight.start + 1}–{in_sight.stop} of {len(scorers)}{right}", "dim")]

    def _in_sight(self, widths: list[int], room: int) -> range:
        """The columns that fit, scrolled no further than it takes to show the selected scorer."""
        at = self.view.scorers.index(self.view.scorer) if self.view.scorer else 0
        first = min(self._first, at)
        while first < at and sum(widths[first : at + 1]) > room:
            first += 1
        while first > 0 and sum(widths[first - 1 :]) <= room:
            first -= 1
        self._first, stop = first, min(at + 1, len(widths))
        while stop < len(widths) and sum(widths[first : stop + 1]) <= room:
            stop += 1
        return range(first, stop)

    def _header(self, titles: list[str], *, last: bool) -> Line:
        line = [(" " * _MARKS_WIDTH, ""), *fit([("item" * last, "dim")], self._name_width)]
        for (info, size), title in zip(self._columns, titles, strict=True):
            line += [*fit([(title, "focus" if info is self.view.scorer else "dim")], size - 1), (" ", "")]
        line += [(f"{title * last:>{_FIGURE_WIDTH - 2}}  ", "dim") for title, _ in self._figures]
        return [*line, ("output" if last and self._output_width else "", "dim")]

    def row(self, number: int, width: int) -> Line:
        view = self.view
        suite = view.shown
        assert suite is not None and view.listing is not None
        index = view.listing[number]
        item, progress = view.item_at(index)
        case_id = suite.case_id(index)
        status = marks.spinner() if progress else marks.STATUS[suite.status_of(item)] if item else marks.WAITING
        line = [
            status,
            marks.UNSTABLE if case_id in view.noise.unstable else (" ", ""),
            marks.REUSED if item and item.reused else (" ", ""),
            (" ", ""),
        ]
        trial = f" #{index % suite.plan.repeat + 1}" if suite.plan.repeat > 1 else ""
        name = clip([(one_line(case_id), "" if item else "dim")], self._name_width - 1 - len(trial))
        line += fit([*name, (trial, "dim")], self._name_width)
        if item is not None:
            line += self._cells(item, progress, width - _MARKS_WIDTH - self._name_width)
        return styled(line, "dim") if view.stale else line

    def _cells(self, item: ItemResult, progress: ItemProgress | None, room: int) -> list[StyledText]:
        if item.error is not None and not item.results:
            return [(one_line(item.error, room), "error")]
        if progress is not None and progress.scorer_id is None:
            turns = sum(message.get("role") == "user" for message in item.messages)
            step = f"{progress.step}, turn {turns}" if turns else progress.step
            return [(f"{step}… {_elapsed(progress)}", "focus"), (f" {one_line(progress.waiting or '')}", "warn")]
        before = self.view.before.counterpart(item) if self.view.before else None
        colourless = self.app.no_color
        line: list[StyledText] = []
        for info, width in self._columns:
            line += [*fit(_cell(info, item, before, progress, colourless), width - 1), (" ", "")]
        line += [(f"{column.text_of(item):>{_FIGURE_WIDTH - 2}}  ", "dim") for column in self._figures]
        if self._output_width:
            line += styled(preview(shown_output(item), self._output_width, quoted=False), "dim")
        return line


def _figure_columns(suite: SuiteState, room: int) -> list[_FigureColumn]:
    """The columns of figures that fit in the room that the scorers leave. Cost comes first, where there is one."""
    timed = suite.plan.target is not None or any(item and item.duration_ms for item in suite.items[:1])
    time, cost = _FigureColumn("time", _time_text), _FigureColumn("cost", _cost_text)
    if suite.has_costs:
        return [time] * (timed and room >= 2 * _FIGURE_WIDTH) + [cost] * (room >= _FIGURE_WIDTH)
    return [time] * (timed and room >= _FIGURE_WIDTH + 2 * _LEAST_OUTPUT)


def _time_text(item: ItemResult) -> str:
    return formatting.duration(item.duration_ms) if item.duration_ms else ""


def _cost_text(item: ItemResult) -> str:
    if item.cost is None:
        return "?" if item.model_calls or item.tokens or item.unseen_calls else ""
    return formatting.dollars_text(item.cost) if item.cost >= 0.0001 or not item.cost else "<$.0001"


def _least_width(info: ScorerInfo) -> int:
    """The least width of a scorer's column, with its gap. A gate mostly shows one glyph."""
    return 8 if info.judge_steps else 6 if info.role == "gate" else 7


def _title(scorer_id: str, width: int) -> list[str]:
    """A column's title, broken into two lines if it is too long for one."""
    name = one_line(scorer_id)
    if cells(name) <= width:
        return [name]
    if (call := name.partition("("))[2]:  # its argument is what tells it from its neighbours
        return [call[0], call[2].removesuffix(")")]
    breaks = [
        found.end() for found in _WORD_BREAK.finditer(name, 2, width + 1) if found.end() <= width or found[0] == " "
    ]
    at = breaks[-1] if breaks else width
    return [name[:at].strip(), name[at:].strip()]


def _elapsed(progress: ItemProgress) -> str:
    return formatting.duration(progress.elapsed_ms) if progress.elapsed_ms >= 1000 else ""


def _cell(
    info: ScorerInfo, item: ItemResult, before: ItemResult | None, progress: ItemProgress | None, colourless: bool
) -> Line:
    result = item.results.get(info.id)
    if result is None:
        if progress is None or progress.scorer_id != info.id:
            return [marks.WAITING] if progress else ()
        return [(f"{_STEP_NAMES.get(progress.step, progress.step)}…", "warn" if progress.waiting else "focus")]
    cell = [*marks.result_cell(info, result, colourless=colourless), ("" if colourless else " ", "")]
    cell.append(marks.change_arrow(info, before.results.get(info.id) if before else None, result))
    if info.judge_steps and (calls := result.judge_calls).cached and not calls.live:
        cell.append(marks.REUSED)
    return cell
