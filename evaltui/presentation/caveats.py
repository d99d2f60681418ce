"""Says what keeps a run's results from standing for the whole agent as it is today."""

from evaltui.core.text import plural
from evaltui.presentation import formatting, spending
from evaltui.results.run_state import RunState
from evaltui.results.verdict import STALE


def caveats(state: RunState) -> dict[str, str]:
    """Return a sentence for each caveat that applies, under a one-word title."""
    suites, info, selection = formatting.shown_suites(state), state.info, state.info.selection
    stale = [suite.name for suite in suites if suite.stale or (suite.ending and suite.ending.cut_short == STALE)]
    incomplete = [suite.name for suite in suites if not suite.complete and suite.name not in stale]
    ran = sum(len(suite.plan.case_ids) for suite in state.suites)
    total = sum(suite.plan.total_cases for suite in state.suites)
    reused = sum(suite.reused for suite in suites)
    replayed = sum(suite.spending.target_calls.replayed for suite in suites)
    source = f" ({text})" if (text := spending.replay_text(state)) else ""
    found = {}
    if incomplete or state.info.interrupted or not (state.complete or stale):
        found["Incomplete"] = f"Some results of {formatting.listing(incomplete, 3) or 'this run'} are missing."
    if stale:
        found["Stale"] = f"Files have changed since {formatting.listing(stale, 3)} ran."
    if selection.narrows or selection.shard:
        found["Partial"] = f"Only a selection ran: {ran:,} of {plural(total, 'case')}."
    elif selection.variants:
        found["Partial"] = "Only the selected variants ran."
    if info.replay:
        found["Replay"] = f"No model was called: recorded replies stood in{source}."
    elif replayed:
        found["Replay"] = f"Recorded replies stood in for {plural(replayed, 'model call')} of the agent{source}."
    if info.rescored:
        found["Rescore"] = "Earlier outputs were scored again. The agent was not called, and may answer otherwise now."
    elif reused:
        found["Reused"] = f"The agent was not called again for {plural(reused, 'output')} of an earlier run."
    return found
