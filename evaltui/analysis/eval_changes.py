"""Lists what differs between two runs in the eval itself, since that moves scores with no change to the agent."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from evaltui.analysis.item_changes import ItemPair, shown_output
from evaltui.core.text import one_line, plural
from evaltui.results.plan_records import Bounds, MetricInfo, ScorerInfo, SuitePlan

ChangeKind = Literal[
    "bound", "role", "scorer", "judge", "metric", "max_errors", "repeat", "ground_truth", "case", "outputs"
]
_CASE_FIELDS = ("input", "context", "expected_trajectory", "request_context")
_METRIC_FIELDS = ("kind", "scorer", "of", "k", "p", "average", "label")
_MAX_CASES = 100  # named in one change


class EvalChange(Struct, frozen=True, omit_defaults=True):
    """One change, with `text` that tells it in words. `id` is a scorer's or a metric's."""

    kind: ChangeKind
    text: str
    id: str | None = None
    before: str | None = None
    after: str | None = None
    count: int | None = None  # of cases
    cases: tuple[str, ...] = ()


def plan_changes(before: SuitePlan, after: SuitePlan, old_ids: Mapping[str, str]) -> Iterator[EvalChange]:
    """Compare the scorers, metrics and limits. `old_ids` gives the id in `before` of each scorer that both have."""
    old_scorers = {info.id: info for info in before.scorers}
    for info in after.scorers:
        if info.id in old_ids:
            yield from _scorer_changes(old_scorers[old_ids[info.id]], info)
    new_metrics = {metric.id: metric for metric in after.metrics}
    for metric in before.metrics:
        yield from _metric_changes(metric, new_metrics.get(metric.id))
    yield from _changed("max_errors", None, "max_errors", before.max_errors, after.max_errors)
    yield from _changed("repeat", None, "repeat", before.repeat, after.repeat)


def removals(scorer_ids: Sequence[str], case_ids: Sequence[str]) -> Iterator[EvalChange]:
    yield from (EvalChange("scorer", f"{key} was removed", key) for key in scorer_ids)
    yield from _of_cases("case", case_ids, "removed {}")


def case_changes(pairs: Sequence[ItemPair]) -> Iterator[EvalChange]:
    """Compare what the cases hold, and count the outputs that changed."""
    truths = [now.id for was, now in pairs if was.ground_truth != now.ground_truth]
    yield from _of_cases("ground_truth", truths, "the ground truth of {} changed")
    for field in _CASE_FIELDS:
        changed = [now.id for was, now in pairs if getattr(was, field) != getattr(now, field)]
        yield from _of_cases("case", changed, f"the {field.replace('_', ' ')} of {{}} changed")
    answered = ((was, now) for was, now in pairs if was.error is None and now.error is None)
    outputs = [now.id for was, now in answered if was.output != now.output and shown_output(was) != shown_output(now)]
    yield from _of_cases("outputs", outputs, "the output of {} changed")


def _of_cases(kind: ChangeKind, case_ids: Sequence[str], text: str) -> Iterator[EvalChange]:
    if cases := tuple(dict.fromkeys(case_ids)):
        yield EvalChange(kind, text.format(plural(len(cases), "case")), count=len(cases), cases=cases[:_MAX_CASES])


def _changed(kind: ChangeKind, id: str | None, what: str, before: object, after: object) -> Iterator[EvalChange]:
    if before != after:
        was, now = str(before), str(after)
        yield EvalChange(kind, f"{what}: {one_line(was, 120)} → {one_line(now, 120)}", id, was, now)


def _scorer_changes(was: ScorerInfo, now: ScorerInfo) -> Iterator[EvalChange]:
    key = now.id
    if was.role != now.role:
        yield from _changed("role", key, f"role of {key}", _role_text(was), _role_text(now))
    else:
        yield from _changed("bound", key, f"{now.role} {key}", _bound_text(was), _bound_text(now))
    yield from _changed("scorer", key, f"scale of {key}", f"{was.scale:g}", f"{now.scale:g}")
    yield from _changed("scorer", key, f"higher_is_better of {key}", was.higher_is_better, now.higher_is_better)
    yield from _changed(
        "judge", key, f"judge of {key}", ", ".join(was.models) or "none", ", ".join(now.models) or "none"
    )
    rewritten = _rewritten_parts(was.fingerprints, now.fingerprints)
    same_version = any(part.startswith("arguments") and part in was.fingerprints for part in now.fingerprints)
    if "judge" in rewritten and was.models and now.models:
        yield EvalChange("judge", f"the instructions or options of the judge of {key} changed", key)
    # A built-in judge's description is its criterion, and the only trace of it in a baseline of another version.
    if now.judge_steps and was.description != now.description and ("arguments" in rewritten or not same_version):
        yield from _changed("scorer", key, f"criterion of {key}", f'"{was.description}"', f'"{now.description}"')
    elif steps := [part for part in rewritten if part not in ("judge", "arguments")]:
        yield EvalChange("scorer", f"{key} was rewritten ({', '.join(steps)})", key)
    elif "arguments" in rewritten:
        yield EvalChange("scorer", f"the arguments of {key} changed", key)


def _rewritten_parts(was: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """The parts whose digests differ. A key such as "arguments 0.2.0" compares only within that version."""
    if not (was and now):
        return []
    keys = [key for key in {**was, **now} if " " not in key or (key in was and key in now)]
    return [key.partition(" ")[0] for key in keys if was.get(key) != now.get(key)]


def _metric_changes(was: MetricInfo, now: MetricInfo | None) -> Iterator[EvalChange]:
    key = was.id
    if now is None:
        yield EvalChange("metric", f"metric {key} was removed", key)
        return
    yield from _changed("bound", key, f"metric {key}", _bound_text(was), _bound_text(now))
    for field in _METRIC_FIELDS:
        yield from _changed("metric", key, f"{field} of metric {key}", getattr(was, field), getattr(now, field))
    if was.fingerprint != now.fingerprint:
        yield EvalChange("metric", f"metric {key} was rewritten", key)


def _role_text(info: ScorerInfo) -> str:
    return info.role if info.bounds is None else f"{info.role} {_bound_text(info)}"


def _bound_text(info: ScorerInfo | MetricInfo) -> str:
    bounds = info.bounds or Bounds()
    ends = [f"{name} {end:.12g}" for name, end in (("min", bounds.min), ("max", bounds.max)) if end is not None]
    return (", ".join(ends) or "no bound") + (f" by {info.by}" if info.by else "")
