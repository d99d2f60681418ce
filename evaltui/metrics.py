"""Metrics: numbers for a whole suite. List them in `Suite(metrics=[...])`, bare or in a `Threshold`."""

from collections.abc import Callable
from typing import Any, get_args

from evaltui.core.errors import SuiteError
from evaltui.results.metric_kinds import QUANTITIES
from evaltui.results.plan_records import Average, MetricInfo, MetricKind
from evaltui.results.records import ItemResult
from evaltui.results.slices import label_text
from evaltui.scoring.metric import ClassReaders, Metric
from evaltui.scoring.run import Run
from evaltui.scoring.scorer import Scorer
from evaltui.scoring.threshold import Threshold

__all__ = ["accuracy", "agreement", "f1", "mean", "pass_all", "pass_at", "percentile", "precision", "recall", "total"]

_Reader = Callable[[Run], Any] | None
_Source = Scorer[Any, Any] | Threshold | str


def f1(
    average: Average = "macro",
    label: object = None,
    *,
    predicted: _Reader = None,
    expected: _Reader = None,
    id: str | None = None,
) -> Metric:
    """F1 of the final answer against the ground truth, as classes: of the class `label`, or averaged over all.

    `predicted` and `expected` are functions of the run that give the classes instead.
    """
    return _of_classes("f1", average, label, ClassReaders(expected, predicted), id)


def precision(
    average: Average = "macro",
    label: object = None,
    *,
    predicted: _Reader = None,
    expected: _Reader = None,
    id: str | None = None,
) -> Metric:
    """The share of the answers of a class that are right. It takes the arguments of `f1`."""
    return _of_classes("precision", average, label, ClassReaders(expected, predicted), id)


def recall(
    average: Average = "macro",
    label: object = None,
    *,
    predicted: _Reader = None,
    expected: _Reader = None,
    id: str | None = None,
) -> Metric:
    """The share of the cases of a class that were answered with it. It takes the arguments of `f1`."""
    return _of_classes("recall", average, label, ClassReaders(expected, predicted), id)


def accuracy(*, predicted: _Reader = None, expected: _Reader = None, id: str | None = None) -> Metric:
    """The share of items whose class is right."""
    return _of_classes("accuracy", "macro", None, ClassReaders(expected, predicted), id)


def pass_at(scorer: _Source, k: int, *, id: str | None = None) -> Metric:
    """pass@k: the chance that at least one of `k` trials of a case gets full marks. Set `repeat` to `k` or more."""
    return _of_passes("pass_at", "@", scorer, k, id)


def pass_all(scorer: _Source, k: int, *, id: str | None = None) -> Metric:
    """pass^k: the chance that all of `k` trials of a case get full marks. Set `repeat` to `k` or more."""
    return _of_passes("pass_all", "^", scorer, k, id)


def mean(of: _Source, *, id: str | None = None, higher_is_better: bool | None = None) -> Metric:
    """The mean of a scorer, "latency_ms", "first_token_ms", "tokens", "cost", or a name given to `measure`.

    `higher_is_better` is for a measure that has no threshold to say so.
    """
    return _of_numbers("mean", "mean", of, 0.0, id, higher_is_better)


def total(of: _Source, *, id: str | None = None, higher_is_better: bool | None = None) -> Metric:
    """The sum over all items. It takes the arguments of `mean`."""
    return _of_numbers("total", "total", of, 0.0, id, higher_is_better)


def percentile(of: _Source, p: float, *, id: str | None = None, higher_is_better: bool | None = None) -> Metric:
    """The value under which `p` percent of the items lie. It takes the arguments of `mean`."""
    if isinstance(p, bool) or not isinstance(p, int | float) or not 0 <= p <= 100:
        raise SuiteError(f"a percentile runs from 0 to 100, such as 95, and {p!r} does not.")
    if 0 < p < 1:
        raise SuiteError(f"a percentile runs from 0 to 100. For {p:.0%}, write {p * 100:g}.")
    return _of_numbers("percentile", f"p{p:g}", of, float(p), id, higher_is_better)


def agreement(scorer: _Source, *, id: str | None = None) -> Metric:
    """Cohen's kappa between a scorer's verdicts and people's labels: 1 is full agreement, and 0 is chance."""
    name, source = _source(scorer, "a scorer")
    info = MetricInfo(_checked_id(id, f"agreement({name})"), "agreement", higher_is_better=True, scorer=name)
    return Metric(info, 1.0, source)


def create_metric(
    id: str, function: Callable[[list[ItemResult]], Any], *, higher_is_better: bool | None = None
) -> Metric:
    """Make a metric of your own. `function` turns the finished items, those with an error too, into a number."""
    if not callable(function):
        raise SuiteError('create_metric takes an id and a function of the items: create_metric("n", lambda items: …).')
    return Metric(MetricInfo(_checked_id(id), "custom", higher_is_better=higher_is_better), function=function)


def _checked_id(id: object, default: str | None = None) -> str:
    id = default if id is None else id
    if not isinstance(id, str) or not id.strip():
        raise SuiteError(f'the id of a metric must be text, such as id="quality", not {id!r}.')
    return id


def _of_classes(kind: MetricKind, average: Average, label: object, readers: ClassReaders, id: str | None) -> Metric:
    if average not in get_args(Average):
        raise SuiteError(f'average is "macro", "micro" or "weighted", not {average!r}. For one class, pass label=.')
    for name, reader in readers._asdict().items():
        if reader is not None and not callable(reader):
            raise SuiteError(f'{name}= takes a function of the run, such as `lambda run: run.output["intent"]`.')
    text = None if label is None else label_text(label)
    detail = text if text is not None else None if average == "macro" else average
    name = _checked_id(id, kind if detail is None else f"{kind}({detail})")
    info = MetricInfo(name, kind, higher_is_better=True, average=average, label=text)
    return Metric(info, 1.0, readers=readers if any(readers) else None)


def _source(of: object, wanted: str) -> tuple[str, Scorer[Any, Any] | None]:
    of = of.scorer if isinstance(of, Threshold) else of
    if isinstance(of, Scorer):
        return of.id, of
    if not isinstance(of, str) or not of.strip():
        raise SuiteError(f"this metric takes {wanted}, not {repr(of)[:60]}.")
    return of, None


def _of_passes(kind: MetricKind, sign: str, of: object, k: int, id: str | None) -> Metric:
    name, scorer = _source(of, "a scorer")
    if type(k) is not int or k < 1:
        raise SuiteError(f"k must be a whole number, 1 or more, not {k!r}.")
    info = MetricInfo(_checked_id(id, f"pass{sign}{k}({name})"), kind, higher_is_better=True, scorer=name, k=k)
    return Metric(info, 1.0, scorer)


def _of_numbers(kind: MetricKind, word: str, of: object, p: float, id: str | None, higher: bool | None) -> Metric:
    name, scorer = _source(of, f"a scorer, one of {', '.join(QUANTITIES)}, or a name given to measure()")
    id = _checked_id(id, f"{word}({name})")
    if scorer is None:
        return Metric(MetricInfo(id, kind, higher_is_better=higher, of=name, p=p))
    info = MetricInfo(id, kind, higher_is_better=scorer.higher_is_better, scorer=name, p=p)
    return Metric(info, None if kind == "total" else scorer.scale, scorer)
