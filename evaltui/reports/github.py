"""Annotations and the step summary of GitHub Actions."""

import os
from collections.abc import Iterator

from evaltui.analysis.comparison import RunComparison
from evaltui.core.locations import display_path
from evaltui.core.text import clean, one_line
from evaltui.presentation import formatting
from evaltui.presentation.changes import eval_change_lines
from evaltui.presentation.findings import failing_items
from evaltui.reports.printer import defuse
from evaltui.results.run_state import RunState
from evaltui.results.suite_state import SuiteState

_MAX_MESSAGE = 4000  # the runner cuts at 4,096


def append_step_summary(path: str, markdown: bytes) -> None:
    with open(path, "ab") as summary:
        summary.write(b"\n" + markdown)


def annotations(state: RunState, comparison: RunComparison | None) -> Iterator[str]:
    """Yield the annotation commands: at most one for each suite, since a step shows only ten of each level."""
    if formatting.fails_as_a_whole(state, comparison):
        label, _, reasons = formatting.run_outcome(state, comparison)
        yield _command("error", reasons, title=f"evaltui: {label.lower()}")
    suites = comparison.suites if comparison else []
    if edits := [f"{suite.name}: {line}" for suite in suites for line in eval_change_lines(suite)]:
        yield _command("warning", edits, title="evaltui: the eval itself changed")
    for suite in state.suites:
        compared = comparison.suite(suite.name) if comparison else None
        regressions = compared.reasons(with_gates=False) if compared and compared.regressed else []
        if not (reasons := suite.reasons() + regressions):
            continue
        outcome, style = formatting.suite_outcome(suite)
        regressed = compared and compared.regressed and comparison and comparison.enforced
        fails = style == "bad" or (suite.verdict == "scored" and state.info.strict) or regressed
        title = f"evaltui: {one_line(suite.name)} {outcome if suite.reasons() else 'regressed'}"
        yield _command(
            "error" if fails and suite.counts else "warning", reasons + _examples(suite), **_place(suite), title=title
        )


def _examples(suite: SuiteState) -> list[str]:
    if suite.error is not None:
        return [suite.error]
    failing, more = failing_items(suite, 5)
    lines = [f"{formatting.item_name(suite, item)}: {misses[0].text(200)}" for item, misses in failing]
    return [*lines, f"and {more:,} more"] if more else lines


def _place(suite: SuiteState) -> dict[str, str]:
    """The suite's line, or the one that kept it from loading, with the path from the repository's root."""
    detail = suite.ending and suite.ending.error_detail
    file, line = (detail.file, detail.line) if detail and detail.file else (suite.plan.path, suite.plan.line)
    if workspace := os.environ.get("GITHUB_WORKSPACE"):
        file = display_path(os.path.realpath(file), os.path.realpath(workspace))
    return {"file": file, "line": str(line or 1)}


def _command(level: str, lines: list[str], **properties: str) -> str:
    pairs = [f"{key}={_escaped(value).replace(':', '%3A').replace(',', '%2C')}" for key, value in properties.items()]
    message = _escaped("\n".join(lines)[:_MAX_MESSAGE])
    return f"::{level} {','.join(pairs)}::{message}"


def _escaped(text: str) -> str:
    return defuse(clean(text)).replace("%", "%25").replace("\n", "%0A")  # `clean` leaves no carriage return
