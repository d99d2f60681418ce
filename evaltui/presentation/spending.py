"""Puts tokens and dollars into words."""

from collections.abc import Sequence

from evaltui.analysis.bill import Charge, bill
from evaltui.analysis.pricing import cost
from evaltui.results.records import Usage
from evaltui.results.suite_state import SuiteState


def dollars_text(dollars: float) -> str:
    if dollars == 0:
        return "$0"
    return "under $0.0001" if dollars < 0.0001 else f"${dollars:,.{2 if dollars >= 1 else 4}f}"


def tokens_text(usages: Sequence[Usage]) -> str:
    read, written = sum(usage.input_tokens for usage in usages), sum(usage.output_tokens for usage in usages)
    cached = sum(usage.cached_input_tokens for usage in usages)
    text = f"{read:,} tokens in{f' ({cached:,} cached)' if cached else ''}, {written:,} out"
    return text + (" (scripted)" if any(usage.scripted for usage in usages) else "")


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


def spent_text(suites: Sequence[SuiteState]) -> str:
    """Such as "spent: target $0.84, judge $0.0055". Empty if nothing was paid for."""
    parts = [f"{spender} {text}" for spender, charge in bill(suites).items() if (text := charge_text(charge))]
    return f"spent: {', '.join(parts)}" if parts else ""
