"""Runs the user's code that metrics need: `expected=` and `predicted=` for each item, and custom metrics at the end."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from evaltui.context.awaiting import call, invoke
from evaltui.context.call import CallContext, ItemContext, current
from evaltui.context.measuring import finite_number
from evaltui.results.events import Progressed
from evaltui.results.failures import describe
from evaltui.results.records import ComputedMetric, ItemResult
from evaltui.results.slices import label_text, split
from evaltui.runner.answers import Answer, turn_run
from evaltui.scoring.metric import ClassReaders, Metric
from evaltui.scoring.run import Run, private_run
from evaltui.suites.planning import PlannedCase, RunnableSuite

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

Classes = dict[str, tuple[str | None, str | None]]


def summed_measures(parts: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Add up what an item's turns and scorers measured."""
    totals: dict[str, float] = {}
    for part in parts:
        for name, value in list(part.items()):
            totals[name] = totals.get(name, 0.0) + value
    return totals


async def read_classes(
    readers: Mapping[str, ClassReaders], planned: PlannedCase, run: Run | None, context: CallContext, found: Classes
) -> None:
    """Put each expected and predicted class in `found`. With no `run`, the target failed, and nothing is predicted."""

    async def read(step: str, function: Callable[[Run], Any] | None, run: Run, default: Any) -> str | None:
        context.begin(step)
        value = default if function is None else await invoke(function, private_run(run))
        return None if value is None else label_text(value)

    current.set(context)
    try:
        for key, (expected, predicted) in readers.items():
            if run is None:
                question = next(iter(planned.case.questions), None)
                unanswered = turn_run(
                    planned, context.item_context.trial, question, Answer("", None), (), visible=False
                )
                with suppress(Exception):  # it may need the answer
                    found[key] = await read("expected=", expected, unanswered, unanswered.ground_truth) or None, None
                continue
            truth = await read("expected=", expected, run, run.ground_truth) or None
            found[key] = truth, None  # in case the next function raises
            answer = run.output if type(run.output) is float else run.output_text
            found[key] = truth, await read("predicted=", predicted, run, answer)
    finally:
        current.set(None)


class CustomMetrics:
    """Keeps the finished items on their way to the display, and gives them to the user's functions."""

    def __init__(self, runnable: RunnableSuite, emit: Callable[[Progressed], None]) -> None:
        self._plan, self._emit = runnable.plan, emit
        self._metrics = [metric for _, metric in runnable.metrics if metric.function is not None]
        self._items: dict[int, ItemResult] = {}

    def emit(self, event: Progressed) -> None:
        if self._metrics:
            self._items.update(zip(event.indexes, event.items, strict=True))
        self._emit(event)

    def compute(self, loop: "AbstractEventLoop | None") -> dict[str, ComputedMetric]:
        """Compute each metric for the suite and its slices, if every item has finished."""
        if not self._items or len(self._items) < len(self._plan.case_ids) * self._plan.repeat:
            return {}
        items = [self._items[index] for index in range(len(self._items))]
        item_context = ItemContext(timeout=self._plan.timeout, loop=loop)
        groups = {field: split(items, field) for field in self._plan.slices}
        computed = {}
        for metric in self._metrics:
            whole = _call_metric(metric, items, item_context)
            slices = {
                field: {value: _call_metric(metric, part, item_context) for value, part in parts.items()}
                for field, parts in groups.items()
                if whole.error is None
            }
            computed[metric.id] = ComputedMetric(whole.value, whole.error, whole.error_detail, slices)
        return computed


def _call_metric(metric: Metric, items: list[ItemResult], item_context: ItemContext) -> ComputedMetric:
    assert metric.function is not None
    context = CallContext(item_context, "scorer", metric.id)
    context.begin(metric.id)
    token = current.set(context)
    try:
        return ComputedMetric(finite_number(call(metric.function, list(items)), metric.id))
    except (Exception, SystemExit) as error:
        return ComputedMetric(None, *describe(error, "scorer", None, metric.where))
    finally:
        current.reset(token)
