"""Scorers that limit what the target's model calls take."""

from evaltui.results.records import TOLERANCE
from evaltui.scorers.code.numbers import one_number
from evaltui.scorers.factory import (
    AnyScorer,
    Findings,
    FromRun,
    code_scorer,
    expectation,
    missing_evidence,
    number_within,
)
from evaltui.scorers.naming import call_id
from evaltui.scoring.run import Run, model_use_of


def cost(max_usd: float | FromRun, *, id: str | None = None) -> AnyScorer:
    """The target's model calls for this item cost at most `max_usd` US dollars, replayed ones included."""
    read = expectation(max_usd, "cost limit", _limit)

    def analyze(run: Run) -> Findings:
        limit, use = read(run), model_use_of(run)
        gap = use.gap
        if gap is None and (model := use.unpriced_model):
            gap = f'the price of "{model}" is unknown. Add it under [tool.evaltui.prices] in pyproject.toml'
        within = use.known_cost <= limit * (1 + TOLERANCE)
        if within and gap:
            missing_evidence(gap)
        return {"score": within, "cost": use.known_cost, "max_usd": limit, "at_least": gap is not None}

    def reason(found: Findings) -> str:
        amount = f"{'at least ' * found['at_least']}${_plain(found['cost'])}"
        return f"Cost {amount}; the limit is ${_plain(found['max_usd'])}."

    return code_scorer(id or call_id("cost", max_usd), "Costs little enough", analyze, reason)


def tokens(max: int | FromRun, *, id: str | None = None) -> AnyScorer:
    """The target's model calls for this item took at most `max` tokens, in and out together."""
    read = expectation(max, "token limit", _limit)

    def analyze(run: Run) -> Findings:
        limit, use = read(run), model_use_of(run)
        within = use.known_tokens <= limit
        if within and use.gap:
            missing_evidence(use.gap)
        return {"score": within, "tokens": use.known_tokens, "max": limit, "at_least": use.gap is not None}

    def reason(found: Findings) -> str:
        return f"Took {'at least ' * found['at_least']}{found['tokens']:,} tokens; the limit is {_plain(found['max'])}."

    return code_scorer(id or call_id("tokens", max), "Takes few enough tokens", analyze, reason)


def _limit(value: object) -> float:
    return number_within(0)(one_number(value))


def _plain(number: float) -> str:
    return f"{number:,.8f}".rstrip("0").rstrip(".")
