"""Checks a suite's metrics and slices, before anything is called."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from evaltui.core.errors import SuiteError
from evaltui.core.locations import display_path
from evaltui.core.text import did_you_mean
from evaltui.results.metric_kinds import CLASS_KINDS, NUMBER_KINDS, PASS_KINDS, QUANTITIES
from evaltui.results.plan_records import MetricInfo, ScorerInfo
from evaltui.results.slices import label_text
from evaltui.scoring.metric import ClassReaders, Metric
from evaltui.scoring.scorer import Scorer
from evaltui.scoring.threshold import Threshold
from evaltui.suites.assertions import BoundScorer, ScorerBinder, as_list
from evaltui.suites.suite import Suite


class BoundMetric(NamedTuple):
    """A metric with its bounds, and with what it reads checked against the suite."""

    info: MetricInfo
    metric: Metric


def _entries(suite: Suite) -> list[tuple[Metric, Threshold | None]]:
    entries = []
    for entry in as_list(suite.metrics, "metrics", suite.where):
        threshold = entry if isinstance(entry, Threshold) else None
        metric = threshold.scorer if threshold else entry
        if isinstance(metric, Scorer):
            raise SuiteError(f'"{metric.id}" is a scorer. List it in scorers=, or write metrics.mean(…).', suite.where)
        if not isinstance(metric, Metric):
            name = getattr(metric, "__name__", None)
            is_built_in = getattr(metric, "__module__", "") == "evaltui.metrics"
            hint = f"Call it: {name}(…)." if is_built_in else "Make one with create_metric(id, function)."
            raise SuiteError(f"{name or repr(metric)[:60]} is not a metric. {hint}", suite.where)
        entries.append((metric, threshold))
    return entries


def unlisted_scorers(suite: Suite, listed: Sequence[BoundScorer], binder: ScorerBinder) -> list[BoundScorer]:
    """Bind the scorers that only a metric names. They run as tracked scorers."""
    known: dict[str, Scorer[Any, Any]] = {bound.info.id: bound.scorer for bound in listed}
    for metric, _ in _entries(suite):
        scorer = metric.scorer
        if scorer is not None and known.setdefault(scorer.id, scorer).conditions != scorer.conditions:
            raise SuiteError(f'two scorers have the id "{scorer.id}". Give one of them another id=.', metric.where)
    return binder.bind((), list(known.values())[len(listed) :], suite.where)


def bind_metrics(suite: Suite, scorers: Sequence[ScorerInfo], repeat: int) -> list[BoundMetric]:
    by_id = {info.id: info for info in scorers}
    bound: dict[str, BoundMetric] = {}
    readers: dict[ClassReaders, str] = {}  # metrics with the same functions share one call of them, and one matrix
    for metric, threshold in _entries(suite):
        if metric.id in bound or metric.id in by_id:
            raise SuiteError(f'the id "{metric.id}" is used twice. Give this metric another id=.', metric.where)
        info = _with_source(metric, by_id)
        if threshold is not None:
            higher = threshold.bounds.max is None  # with one bound, the side that an error must not help
            if info.higher_is_better is not None and None not in (threshold.bounds.min, threshold.bounds.max):
                higher = info.higher_is_better
            info = replace(info, bounds=threshold.bounds, by=threshold.by, higher_is_better=higher)
        if metric.readers is not None:
            info = replace(info, classes=readers.setdefault(metric.readers, metric.id))
        if metric.where is not None:
            info = replace(info, file=display_path(metric.where.file), line=metric.where.line)
        _check(info, metric, suite, repeat)
        bound[metric.id] = BoundMetric(info, metric)
    return list(bound.values())


def _with_source(metric: Metric, scorers: dict[str, ScorerInfo]) -> MetricInfo:
    """Say whether a name is a quantity, a scorer's id or a measure."""
    info = metric.info
    if info.scorer is not None and info.scorer not in scorers:
        hint = did_you_mean(info.scorer, list(scorers))
        raise SuiteError(f'no scorer of this suite has the id "{info.scorer}".{hint}', metric.where)
    if info.kind in NUMBER_KINDS and info.of in QUANTITIES:
        return replace(info, higher_is_better=bool(info.higher_is_better))
    if info.kind in NUMBER_KINDS and info.of in scorers:
        return replace(info, of="", scorer=info.of, higher_is_better=scorers[info.of].higher_is_better)
    return info


def _check(info: MetricInfo, metric: Metric, suite: Suite, repeat: int) -> None:
    if info.kind in PASS_KINDS and info.k > repeat:
        raise SuiteError(
            f"{info.id} needs {info.k} trials of each case, not {repeat}. Set repeat={info.k}.", metric.where
        )
    if info.kind == "agreement" and info.by is not None:
        raise SuiteError(f"{info.id} is computed from labels, which have no slices. Remove by=.", metric.where)
    if info.kind not in CLASS_KINDS or (metric.readers and metric.readers.expected):
        return
    if all(case.ground_truth is None for case in suite.cases):
        raise SuiteError(
            f"{info.id} needs the right class of each case. Give them a ground_truth, or pass expected=.", metric.where
        )
    if info.label is None:
        return
    classes = {label_text(case.ground_truth) for case in suite.cases if case.ground_truth is not None}
    if info.label not in classes:
        hint = did_you_mean(info.label, sorted(classes))
        raise SuiteError(
            f'no case has the ground truth "{info.label}", so {info.id} has nothing to find.{hint}', metric.where
        )


def slice_fields(suite: Suite, bounded: Sequence[ScorerInfo | MetricInfo], asked: Sequence[str]) -> tuple[str, ...]:
    """List the metadata fields to split by. Those of `--by` are left out where no case has them."""
    named = [suite.slices] if isinstance(suite.slices, str) else list(as_list(suite.slices, "slices", suite.where))
    named += [info.by for info in bounded if info.by is not None]
    if not (named or asked):
        return ()
    present = {str(field) for case in suite.cases for field in case.metadata}
    for field in named:
        if not isinstance(field, str) or field not in present:
            hint = did_you_mean(str(field), sorted(present)) or ' Give them one: Case(…, metadata={"topic": "refund"}).'
            raise SuiteError(f'no case has the metadata field "{field}" to slice by.{hint}', suite.where)
    return tuple(dict.fromkeys(str(field) for field in (*named, *asked) if field in present))
