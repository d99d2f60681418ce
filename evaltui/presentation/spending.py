"""Puts tokens and dollars into words."""

from collections.abc import Sequence

from evaltui.analysis.bill import Charge, bill
from evaltui.analysis.pricing import cost
from evaltui.core.text import age, one_line, plural
from evaltui.presentation.formatting import dollars_text, tokens_text
from evaltui.results.run_state import RunState
from evaltui.results.suite_state import SuiteState


def charge_text(charge: Charge) -> str:
    """The dollars, or the part of them that is known. Empty if nothing was paid for."""
    paid = [usage for usage in charge.usages if not usage.scripted]
    if not (paid or charge.unseen):
        return ""
    if (dollars := charge.dollars) is not None:
        return dollars_text(dollars)
    known = sum(cost([usage]) or 0.0 for usage in paid)
    return f"at least {dollars_text(known)}" if known >= 0.0001 else "cost unknown"


def usage_and_cost_text(charge: Charge) -> str:
    counted = any(usage.input_tokens or usage.output_tokens or usage.scripted for usage in charge.usages)
    return ", ".join(filter(None, [tokens_text(charge.usages) if counted else "", charge_text(charge)]))


def suite_spending(suite: SuiteState) -> list[str]:
    """The tokens and dollars of each spender in a suite's run, and what it did not have to pay for."""
    if suite.carried_over:
        return ["did not run again"]
    texts = {spender: usage_and_cost_text(charge) for spender, charge in bill([suite]).items()}
    if (calls := suite.spending.target_calls).live or calls.replayed:
        texts["target"] = ", ".join(
            filter(None, [f"{calls.live:,} live, {calls.replayed:,} replayed", texts["target"]])
        )
    parts = [f"{spender} {text}" for spender, text in texts.items() if text]
    return [*parts, f"{plural(suite.reused, 'output')} reused"] if suite.reused else parts


def spent_text(suites: Sequence[SuiteState]) -> str:
    """Write what was spent, such as "spent: target $0.84, judge $0.0055". Empty if nothing was paid for."""
    parts = [f"{spender} {text}" for spender, charge in bill(suites).items() if (text := charge_text(charge))]
    return f"spent: {', '.join(parts)}" if parts else ""


def replay_text(state: RunState) -> str:
    """Where replayed replies came from, if not from this session."""
    if state.info.replay:
        return f"replay of {one_line(state.info.replay, 40)}"
    oldest = max((suite.spending.oldest_recording_s or 0 for suite in state.suites), default=0)
    return f"recordings up to {age(oldest)} old" if oldest else ""
