"""Keeps a run's live model requests within `--max-calls`, `--max-cost` and `--max-judge-calls`."""

from evaltui.core.settings import Settings
from evaltui.core.text import plural


def unknown_cost(model: str) -> str:
    return (
        f"--max-cost cannot be kept: {model} has no known price, or its reply told no usage. "
        "Add it under [tool.evaltui.prices], ask a stream for its usage, or use --max-calls."
    )


class Budget:
    """What one run has spent. It is not thread-safe."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._calls = self._judge_calls = 0
        self._dollars = 0.0
        self._unpriced: str | None = None  # a model whose cost is unknown

    def take_call(self, *, is_judge: bool) -> str | None:
        """Count a request that is about to leave, or return why it may not."""
        calls, judge_calls, dollars = self._settings.max_calls, self._settings.max_judge_calls, self._settings.max_cost
        if calls is not None and self._calls >= calls:
            return f"Reached the cap of {plural(calls, 'model call')}. Raise --max-calls to go on."
        if is_judge and judge_calls is not None and self._judge_calls >= judge_calls:
            return f"Reached the cap of {plural(judge_calls, 'judge call')}. Raise --max-judge-calls to go on."
        if dollars is not None and self._unpriced is not None:
            return unknown_cost(self._unpriced)
        if dollars is not None and self._dollars >= dollars:
            return f"Reached the cap of ${dollars:g}, with ${self._dollars:.4g} spent. Raise --max-cost to go on."
        self._calls += 1
        self._judge_calls += is_judge
        return None

    def return_call(self, *, is_judge: bool) -> None:
        """Take back the count of a request that was never sent."""
        self._calls = max(self._calls - 1, 0)
        self._judge_calls = max(self._judge_calls - is_judge, 0)

    def spend(self, model: str, dollars: float | None) -> None:
        if dollars is None:
            self._unpriced = model
        else:
            self._dollars = round(self._dollars + dollars, 12)
