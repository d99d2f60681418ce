"""Decides a run's exit code. A run with no baseline needs this, and none of the code that compares."""

from __future__ import annotations

from typing import TYPE_CHECKING

from evaltui.results.run_state import ExitCode, RunState

if TYPE_CHECKING:
    from evaltui.analysis.comparison import RunComparison


def exit_code(state: RunState, comparison: RunComparison | None) -> ExitCode:
    """The run's exit code, with what an enforced comparison adds to it."""
    code = state.exit_code()
    if comparison is None or not comparison.enforced or code not in (ExitCode.OK, ExitCode.INCOMPLETE):
        return code
    if comparison.regressed:
        return ExitCode.FAILED
    if code is ExitCode.INCOMPLETE or state.info.selection.shard:
        return code
    if not comparison.has_pairs:
        return ExitCode.USAGE
    return code if comparison.complete else ExitCode.INCOMPLETE
