"""Markdown for a pull-request comment. Outside text is always code, where links, HTML and mentions do nothing."""

import re
from collections.abc import Iterator, Sequence

from evaltui.analysis.comparison import RunComparison, SuiteComparison
from evaltui.analysis.leaderboard import groups as variant_groups
from evaltui.analysis.leaderboard import leaderboard, variant_of
from evaltui.analysis.statistics import estimate
from evaltui.core.text import clean, one_line, plural
from evaltui.presentation import changes, formatting, metrics, spending
from evaltui.presentation import leaderboard as board_text
from evaltui.presentation.calibration import agreement_notes
from evaltui.presentation.findings import error_groups, failing_items, hints
from evaltui.reports.printer import defuse
from evaltui.results.run_state import RunState
from evaltui.results.suite_state import SuiteState

MAX_BYTES = 60_000  # a GitHub comment holds 65,536 characters
_ICONS = {"good": "✅", "warn": "⚠️", "bad": "❌"}
_LONG_TICKS = re.compile("`{10,}")  # parsers limit how long the mark that closes code can be
_CUT = "_The rest is left out to fit a comment. The JSON report has it all._"


def markdown_report(state: RunState, comparison: RunComparison | None) -> str:
    """Write the report in whole blocks, up to `MAX_BYTES`, with the suites that need attention first."""
    blocks, size = [], len(_CUT)
    for block in _blocks(state, comparison):
        block = defuse(block)
        size += len(block.encode()) + 2
        if size > MAX_BYTES:
            blocks.append(_CUT)
            break
        blocks.append(block)
    return "\n\n".join(blocks) + "\n"


def _blocks(state: RunState, comparison: RunComparison | None) -> Iterator[str]:
    label, style, reasons = formatting.run_outcome(state, comparison)
    yield f"## {_ICONS.get(style, '▫️')} evaltui: {label.lower()}"
    if state.verdict == "passed" and label == "PASSED":
        yield f"{reasons.pop(0).capitalize()}."
    if reasons:
        more = [f"- and {len(reasons) - 10:,} more"] if len(reasons) > 10 else []
        yield "\n".join([*(f"- {_code(reason, 300)}" for reason in reasons[:10]), *more])
    commit = f"commit {_code(state.info.commit[:12])}" if state.info.commit else None
    yield formatting.joined([formatting.totals_text(state), spending.spent_text(state.spenders), commit])
    if replayed := spending.replay_text(state):
        yield _code(replayed)
    if comparison is not None:
        base = f" ({_code(comparison.baseline_commit[:12])})" if comparison.baseline_commit else ""
        yield f"**Against the baseline**{base}: {changes.conclusion(comparison)[0].lower()}."
        yield from (_code(note, 600) for note in changes.run_notes(comparison))
    yield from (f"⚠️ {_code(warning, 600)}" for warning in state.warnings[:10])

    def urgency(suite: SuiteState) -> int:
        compared = comparison and comparison.suite(suite.name)
        if compared and (compared.reasons() or compared.eval_changed):
            return 0
        return {"bad": 0, "warn": 1}.get(formatting.suite_outcome(suite)[1], 2)

    suites, summarised = formatting.shown_suites(state), set[SuiteState]()
    for members in variant_groups(suites).values():
        if len(members) > 1:
            yield from _leaderboard_blocks(members)
            summarised |= set(members) - {board_text.one_to_detail(members)}
    for suite in sorted(suites, key=urgency):
        compared = comparison.suite(suite.name) if comparison else None
        if suite not in summarised:
            yield from _suite_blocks(suite)
        elif compared:
            yield f"### {_code(suite.name)}"
        if compared:
            yield from _comparison_blocks(compared)


def _leaderboard_blocks(members: list[SuiteState]) -> Iterator[str]:
    board = leaderboard(members)
    suites, columns = board_text.ranked(board, members), board_text.columns(board, members)
    yield f"### {_code(board.group)}: leaderboard"
    yield formatting.joined([_code(members[0].plan.path), _code(formatting.joined(board_text.facts(members)), 300)])
    head = [_code(column.title) if column.is_users_text else column.title for column in columns]
    rows = [
        [f"{_code(variant_of(suite).name)} {board_text.role_text(suite)}", *(column.cells[at][0] for column in columns)]
        for at, suite in enumerate(suites)
    ]
    yield _table(["Variant", *head], rows)
    lines = [text for text, _ in board_text.conclusions(board, members)]
    lines += [f"{suite.name}: {why}" for suite, why in board_text.troubles(suites)]
    yield "\n".join(f"- {_code(line, 600)}" for line in lines)
    if board_text.has_clear_difference(board):
        yield f"{board_text.LEGEND}."


def _suite_blocks(suite: SuiteState) -> Iterator[str]:
    outcome, style = formatting.suite_outcome(suite)
    yield f"### {_ICONS.get(style, '▫️')} {_code(suite.name)}: {outcome}"
    size = formatting.size_text(suite) if suite.loaded else None
    yield formatting.joined([_code(suite.plan.path), size, *spending.suite_spending(suite)])
    rows = []
    for key, tally in suite.tallies.items():
        info, noise = tally.info, estimate(suite, key)
        name = f"{formatting.scorer_mark(suite, tally)[0]} {_code(key)}"
        figures = [
            formatting.mean_text(tally),
            formatting.interval_text(info, noise),
            formatting.coverage_text(suite, tally),
        ]
        notes = ", ".join(formatting.scorer_notes(tally, noise) + agreement_notes(suite, info))
        role = _code(formatting.role_text(info)) if info.by else formatting.role_text(info)
        rows.append([name, role, *figures, formatting.judge_text(suite, info), notes])
    if rows:
        yield _table(["Scorer", "Role", "Mean", "95% interval", "Items", "Judge calls", "Notes"], rows)
    yield from _metric_blocks(suite)
    failing, more = failing_items(suite, 10)
    if failing:
        rows = [
            [
                _code(formatting.item_name(suite, item)),
                "<br>".join(_code(miss.text(300), 400) for miss in misses[:3]),
                _code(formatting.answer_text(item), 200),
            ]
            for item, misses in failing
        ]
        rest = f"\n\nAnd {more:,} more, in the JSON report." if more else ""
        yield _folded(plural(len(failing) + more, "failing item"), _table(["Item", "Why", "Output"], rows) + rest)
    yield from (f"⚠️ {_code(hint, 600)}" for hint in hints(suite))
    groups = error_groups(suite)
    for group in groups[:5]:
        hit = f" on {plural(len(group.items), 'item')}: {_code(formatting.listing(group.items, 3), 250)}"
        lines = [group.text(1500)]
        if group.reply is not None:
            lines.append(f"the judge replied: {one_line(group.reply, 300)}")
        if (detail := group.detail) and detail.excerpt and detail.kind != "judge":
            lines += ["", formatting.place(detail.file, detail.line), detail.excerpt]
        yield f"**Error** in {_code(group.source)}{hit if group.items else ''}\n\n" + _fenced("\n".join(lines))
    if len(groups) > 5:
        yield f"And {plural(len(groups) - 5, 'more distinct error')}, in the JSON report."


def _metric_blocks(suite: SuiteState) -> Iterator[str]:
    rows = [
        [
            f"{metrics.mark(suite, key)[0]} {_code(key)}",
            _code(metrics.role_text(tally.info)) if tally.info.by else metrics.role_text(tally.info),
            metrics.value_text(tally.value, tally.info),
            metrics.coverage_text(suite, tally),
            ", ".join(metrics.notes(suite, tally)),
        ]
        for key, tally in suite.metrics.items()
    ]
    if rows:
        yield _table(["Metric", "Bounds", "Value", "Items", "Notes"], rows)
    for grid in metrics.grids(suite):
        head, *body = ([text for text, _ in row] for row in grid.rows)
        yield formatting.joined([_code(grid.title), grid.note])
        yield _table(list(map(_code, head)), [[_code(name), *figures] for name, *figures in body])
    yield from (f"**Hot spot**: {_code(spot, 200)}" for spot in metrics.hot_spot_lines(suite))


def _comparison_blocks(suite: SuiteComparison) -> Iterator[str]:
    yield f"**Against the baseline**, {changes.counts_text(suite)}."
    if lines := changes.eval_change_lines(suite):
        yield "⚠️ **The eval itself changed**\n\n" + "\n".join(f"- {_code(line, 400)}" for line in lines)
    rows = [
        [_code(row.change.id), row.values, row.difference, row.interval, row.cases_text, row.finding[0]]
        for row in changes.change_rows(suite)
    ]
    if rows:
        titles = ["Scorer or metric", "Value"] if suite.metrics else ["Scorer", "Mean"]
        yield _table([*titles, "Difference", "95% interval", "Cases", "Finding"], rows)
    for word, items in (("worse", suite.regressions), ("better", suite.improvements)):
        if items:
            rows = [[_code(item.id), _code(changes.item_text(item), 300)] for item in changes.largest(items)]
            rest = f"\n\nAnd {len(items) - len(rows):,} more." if len(items) > len(rows) else ""
            yield _folded(f"{plural(len(items), 'case')} got {word}", _table(["Case", "Change"], rows) + rest)
    for change in suite.prompt_changes[: changes.MAX_PROMPT_CHANGES]:
        words = "".join(text for text, _ in changes.prompt_change_words(change, brackets=True))
        yield _folded(changes.prompt_change_title(change), _fenced(words))
    if notes := changes.suite_notes(suite):
        yield "\n".join(f"- {_code(note, 600)}" for note in notes)


def _code(text: str, limit: int = 100) -> str:
    text = _LONG_TICKS.sub("`" * 9, one_line(text, limit))
    ticks = _ticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text or not text else f"`{text}`"


def _fenced(text: str) -> str:
    text = _LONG_TICKS.sub("`" * 9, text)
    ticks = _ticks(text, 3)
    return f"{ticks}text\n{clean(text)}\n{ticks}"


def _ticks(text: str, least: int) -> str:
    return "`" * max(least, max(map(len, re.findall("`+", text)), default=0) + 1)


def _table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        # A pipe ends a cell even inside code, and parsers disagree on one that follows two backslashes.
        return "| " + " | ".join(cell.replace("\\|", "\\ |").replace("|", "\\|") for cell in cells) + " |"

    return "\n".join([line(head), "|" + "---|" * len(head), *map(line, rows)])


def _folded(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"
