"""Says whether a run can serve as a baseline, and which of its suites a later suite is compared with."""

from evaltui.core.errors import UsageError
from evaltui.results.run_state import RunState
from evaltui.results.suite_state import SuiteState


def check_baseline(state: RunState, name: str = "The baseline") -> None:
    """Raise `UsageError` unless the run covers all of its suites' cases."""
    selection = state.info.selection
    mend = "Use the report of a whole run."
    if selection.shard:
        problem = "is shard {}/{}".format(*selection.shard)
        mend = "Join the shards with `evaltui merge`, and use that report."
    elif selection.filter:
        problem = f'ran only the items that match -k "{selection.filter}"'
    elif selection.variants:
        problem = "ran only the variants given to --variant"
    elif selection.sample:
        problem = f"ran only a sample (--sample {selection.sample})"
    elif state.info.rescored:
        problem = "was made with --rescore, so its outputs may not be those of its commit"
        mend = "Use the report of a run that called the target."
    elif state.info.interrupted:
        problem = "was interrupted"
    elif unloaded := [suite.name for suite in state.suites if not suite.loaded]:
        problem = f"has a suite that did not load ({unloaded[0]})"
    elif unfinished := [suite.name for suite in state.suites if is_unfinished(suite)]:
        problem = f"has a suite that was cut short ({unfinished[0]})"
    elif not any(figure.value is not None for suite in state.suites for figure in suite.figures()):
        problem = "has no scores"
    else:
        return
    raise UsageError(f"{name} {problem}, so it cannot stand for the whole. {mend}")


def is_unfinished(suite: SuiteState) -> bool:
    ending = suite.ending
    return ending is None or bool(ending.error or ending.cut_short) or not suite.all_items_finished


def baseline_suite(baseline: RunState, suite: SuiteState) -> SuiteState | None:
    """Find the suite of the same name. If variants were added or removed since, the control stands for the suite."""
    variant = suite.plan.variant
    if (same := baseline.suite(suite.name)) is not None:
        return same
    if variant is not None:
        return baseline.suite(variant.group) if variant.is_control else None
    former = variants_named(baseline, suite.name)
    return next((old for old in former if old.plan.variant and old.plan.variant.is_control), None)


def variants_named(state: RunState, group: str) -> list[SuiteState]:
    return [suite for suite in state.suites if suite.plan.variant and suite.plan.variant.group == group]
