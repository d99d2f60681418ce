"""A leaderboard's columns and its conclusion in words, for the terminal, the Markdown and the dashboard."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evaltui.analysis.leaderboard import scorers_of, variant_of
from evaltui.core.text import one_line, plural
from evaltui.presentation import formatting
from evaltui.presentation.findings import errors_of
from evaltui.presentation.metrics import value_text
from evaltui.presentation.styled import Cell
from evaltui.results.plan_records import ScorerInfo
from evaltui.results.records import PreferenceCounts
from evaltui.results.report_records import AgainstControl, Leaderboard, LeaderboardRow
from evaltui.results.suite_state import SuiteState

LEGEND = "▲ better, ▼ worse than the control beyond noise"
_NAME_WIDTH = 40


class Column(NamedTuple):
    title: str
    cells: list[Cell]
    drop: int = 0  # where room is short, the highest goes first; 0 stays
    is_users_text: bool = False  # the title is an id of the user's


def ranked(board: Leaderboard, members: Sequence[SuiteState]) -> list[SuiteState]:
    """Return the variants' suites in the order of the board's rows."""
    by_name = {variant_of(suite).name: suite for suite in members}
    return [by_name[row.variant] for row in board.rows]


def has_clear_difference(board: Leaderboard) -> bool:
    """Whether some variant differs from the control beyond noise."""
    return any(test.significant for row in board.rows for test in row.against_control.values())


def short_name(suite: SuiteState) -> str:
    """A suite's name for a narrow list, where a long group name would leave no room to tell variants apart."""
    variant = suite.plan.variant
    return suite.name if variant is None else f"{one_line(variant.group, 8)}[{variant.name}]"


def role_text(suite: SuiteState) -> str:
    variant = variant_of(suite)
    return "ship" if variant.shipped else "control" if variant.is_control else ""


def columns(board: Leaderboard, members: Sequence[SuiteState]) -> list[Column]:
    """Return the columns that follow the variants' names. Those with nothing in them are left out."""
    rows, suites = board.rows, ranked(board, members)
    found = [Column("verdict", [formatting.suite_outcome(suite) for suite in suites], drop=4)]
    for number, info in enumerate(scorers_of(members)):
        drop = 0 if number == 0 else 5 + number
        found.append(Column(one_line(info.id, 24), [_score_cell(row, info) for row in rows], drop, True))
        if info.pairwise:
            counts = [row.preferences.get(info.id) for row in rows]
            found.append(Column("W/T/L", [(_record_text(count), "") for count in counts], drop + 1))
            found.append(Column("flips", [(f"{count.flips:,}" if count else "", "dim") for count in counts], drop + 5))
        if number == 0:
            tests = [row.against_control.get(info.id) for row in rows]
            found.append(Column("vs control (95%)", [(difference_text(test), "dim") for test in tests], 40))
    for metric in {info.id: info for suite in members for info in suite.plan.metrics}.values():
        cells: list[Cell] = [(value_text(row.metrics.get(metric.id), metric), "") for row in rows]
        found.append(Column(one_line(metric.id, 24), cells, 5 if scorers_of(members) else 1, True))
    found.append(Column("errors", [(f"{row.errors:,}" if row.errors else "", "bad") for row in rows], 1))
    if any(row.cost_per_item for row in rows):
        found.append(Column("$/item", [(_cost_text(row.cost_per_item), "") for row in rows], 2))
    for key, drop in (("p50", 2), ("p95", 3)):
        times = [row.latency_ms.get(key) for row in rows]
        found.append(Column(key, [("" if time is None else formatting.duration(time), "") for time in times], drop))
    return [column for column in found if any(text for text, _ in column.cells)]


def _score_cell(row: LeaderboardRow, info: ScorerInfo) -> Cell:
    mean = (row.scores | row.gates).get(info.id)
    if mean is None:
        return "", ""
    text, test = formatting.score_text(mean, info), row.against_control.get(info.id)
    if test is None or not test.significant:
        return text, ""
    return (f"{text} ▲", "good") if test.direction == "better" else (f"{text} ▼", "bad")


def _record_text(counts: PreferenceCounts | None) -> str:
    return f"{counts.wins}/{counts.ties}/{counts.losses}" if counts else ""


def _cost_text(dollars: float | None) -> str:
    """Write the cost of an item, with enough digits to tell cheap models apart."""
    return "unknown" if dollars is None else f"${dollars:.{2 if dollars >= 1 else 4 if dollars >= 0.001 else 6}f}"


def difference_text(test: AgainstControl | None) -> str:
    if test is None:
        return ""
    return f"{test.difference:+.2f}" + (" [{:+.2f}, {:+.2f}]".format(*test.interval) if test.interval else "")


def conclusions(board: Leaderboard, members: Sequence[SuiteState]) -> list[Cell]:
    """Say which variants differ from the control beyond noise, or that the data cannot tell. The gist comes first."""
    if any(suite.running for suite in members):
        return [("The variants are still running, so these figures are provisional.", "dim")]
    if any(suite.stale for suite in members):
        return [("Files have changed since these variants ran.", "warn")]
    if any(suite.is_shard for suite in members):
        return [("This is one shard. `evaltui merge` compares the variants on all the cases.", "note")]
    control = _names([board.control])
    if not any(row.variant == board.control for row in board.rows):
        return [(f"The control, {control}, did not run, so nothing was compared with it.", "note")]
    if len(board.rows) == 1:
        return [("No other variant ran, so nothing was compared.", "note")]
    if not scorers_of(members):
        return [
            ("Metrics are not tested against noise. Add a scorer, such as scorers.exact_match(), for that.", "note")
        ]
    found = list(_findings(board, "the control" if "," in board.control else control))
    if len(board.rows) > 2 and has_clear_difference(board):
        top, main = _names([board.rows[0].variant]), one_line(scorers_of(members)[0].id, _NAME_WIDTH)
        beats_all: Cell = f"{top} beats every other variant on {main}, beyond noise.", "good"
        found.insert(
            0, beats_all if board.best else (f"{top} ranks first, but is not shown to beat all the others.", "")
        )
    if any(suite.errors or any(tally.missing_evidence for tally in suite.tallies.values()) for suite in members):
        found.append(("An item with an error or no evidence counts as the worst score here.", "dim"))
    return found


def _findings(board: Leaderboard, control: str) -> Iterator[Cell]:
    """One sentence for each set of variants that differ from the control in the same way."""
    alike: dict[tuple[tuple[str, ...], tuple[str, ...], str], list[str]] = {}
    for row in board.rows:
        if row.variant != board.control:
            clear = {key: test.direction for key, test in row.against_control.items() if test.significant}
            better, worse = (tuple(key for key in clear if clear[key] == side) for side in ("better", "worse"))
            alike.setdefault((better, worse, _drawback(row) if better else ""), []).append(row.variant)
    undecided = alike.pop(((), (), ""), [])
    for (better, worse, drawback), names in sorted(
        alike.items(), key=lambda entry: (not entry[0][0], bool(entry[0][1]))
    ):
        subject = f"{_names(names)} {'is' if len(names) == 1 else 'are'}"
        text = f"{subject} {'better' if better else 'worse'} than {control} on {_scorers(better or worse)}"
        if better and worse:
            text += f" and worse on {_scorers(worse)}"
        yield f"{text}, beyond noise{drawback}.", "bad" if not better else "warn" if worse or drawback else "good"
    if undecided:
        tests = [test for row in board.rows if row.variant in undecided for test in row.against_control.values()]
        others = _names(undecided) if alike or len(undecided) == 1 else "any other variant"
        cases = plural(max((test.cases for test in tests), default=0), "case")
        if tests:
            yield f"The data cannot tell {others} from {control}: on {cases}, no difference is beyond noise.", "note"
        else:
            yield f"The data cannot tell {others} from {control}: no case has a score from both.", "warn"


def _drawback(row: LeaderboardRow) -> str:
    if row.verdict == "failed":
        return ", but missed a gate"
    return (
        ", but did not run completely" if not row.complete else ", but missed a threshold" * (row.verdict == "scored")
    )


def _names(names: list[str]) -> str:
    """List variants in a sentence. A grid's names have commas of their own, and so are quoted."""
    shown = [f'"{one_line(name, _NAME_WIDTH)}"' if "," in name else one_line(name, _NAME_WIDTH) for name in names]
    return _and([*shown[:2], f"{len(shown) - 2:,} more"] if len(shown) > 3 else shown)


def _and(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def _scorers(ids: Sequence[str]) -> str:
    return _and([one_line(key, _NAME_WIDTH) for key in ids])


def facts(members: Sequence[SuiteState]) -> list[str]:
    """The group's size and its judge calls."""
    calls = sum((suite.judge_calls() for suite in members[1:]), members[0].judge_calls())
    shipped = next((variant_of(suite) for suite in members if variant_of(suite).shipped), None)
    return [
        f"{plural(len(members), 'variant')} of {formatting.size_text(members[-1])}",
        f"only {one_line(shipped.name, _NAME_WIDTH)} decides the verdict" if shipped and shipped.counts else "",
        f"judge {formatting.calls_text(calls)}",
    ]


def troubles(suites: Sequence[SuiteState]) -> Iterator[tuple[SuiteState, str]]:
    """Yield each variant that did not pass or had an error, with why in one line."""
    for suite in suites:
        reasons = suite.reasons()
        errors = (found.message for item in suite.finished_items() for found in errors_of(item))
        if error := suite.error or (next(errors, None) if suite.errors else None):
            reasons.append(f"first error: {one_line(error, 200)}")
        if reasons:
            yield suite, formatting.listing(reasons, 4, "; ", 220)


def one_to_detail(suites: Sequence[SuiteState]) -> SuiteState | None:
    """Pick the variant whose failing items and errors a summary lists: the worst of those that decide the verdict."""
    troubled = [suite for suite, _ in troubles(suites) if suite.counts]
    return min(troubled, key=lambda suite: (suite.verdict != "failed", suite.complete), default=None)
