"""Adds up what runs of suites spent on live model calls, for the target, the judges and the simulated user."""

from collections.abc import Sequence
from typing import NamedTuple, get_args

from evaltui.analysis.pricing import cost
from evaltui.results.records import Costs, Spender, Usage, total_usage
from evaltui.results.suite_state import SuiteState


class Charge(NamedTuple):
    """What one spender used. With `unseen`, it may also have made calls that evaltui could not count."""

    usages: tuple[Usage, ...]
    unseen: bool

    @property
    def dollars(self) -> float | None:
        return None if self.unseen else cost(self.usages)


def bill(suites: Sequence[SuiteState]) -> dict[Spender, Charge]:
    return {
        spender: Charge(
            total_usage([usage for suite in suites for usage in getattr(suite.spending, f"{spender}_usage")]),
            spender == "target" and any(suite.unseen_calls for suite in suites),
        )
        for spender in get_args(Spender)
    }


def suite_costs(suite: SuiteState) -> Costs:
    return Costs(*(charge.dollars for charge in bill([suite]).values()))
