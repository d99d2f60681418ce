"""Checks a suite's gates and scorers, and gives each its role."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from evaltui.context.call import CallContext, ItemContext, current
from evaltui.core.errors import SuiteError
from evaltui.core.locations import Location, display_path
from evaltui.core.text import did_you_mean
from evaltui.results.plan_records import Bounds, Role, ScorerInfo, turn_prefix
from evaltui.results.records import StepName
from evaltui.scoring.metric import Metric
from evaltui.scoring.pipeline import judges_of
from evaltui.scoring.scorer import Scorer
from evaltui.scoring.threshold import Threshold
from evaltui.targets.recording import declared

if TYPE_CHECKING:
    from evaltui.llm.judge import Judge


class BoundScorer(NamedTuple):
    """A scorer that is ready to run, in its role."""

    info: ScorerInfo
    scorer: Scorer[Any, Any]
    judges: dict[StepName, Judge]


class ScorerBinder:
    def __init__(self, judge_model: str | None, *, is_control: bool = False) -> None:
        self._is_control = is_control
        self._judge_model = judge_model
        self._judges: dict[Scorer[Any, Any], dict[StepName, Judge]] = {}
        self._turn_infos: dict[tuple[object, ...], ScorerInfo] = {}

    def bind(
        self, gates: Sequence[object], scorers: Sequence[object], where: Location | None, turn: int | None = None
    ) -> list[BoundScorer]:
        bound: dict[str, BoundScorer] = {}
        for is_gate, entries in ((True, gates), (False, scorers)):
            for entry in as_list(entries, "gates" if is_gate else "scorers", where):
                listed = self._bind_one(entry, is_gate, where)
                if bound.setdefault(listed.info.id, listed) is not listed:
                    raise SuiteError(
                        f'two scorers have the id "{listed.info.id}". List it once, or give one of them another id=.',
                        listed.scorer.where if listed.scorer is not bound[listed.info.id].scorer else where,
                    )
        if turn is None:
            return list(bound.values())
        return [scorer._replace(info=self._info_in_turn(scorer.info, turn)) for scorer in bound.values()]

    def _bind_one(self, entry: object, is_gate: bool, where: Location | None) -> BoundScorer:
        bounds = by = None
        if isinstance(entry, Threshold):
            bounds, by, entry = entry.bounds, None if is_gate else entry.by, entry.scorer  # a gate holds in any slice
        if isinstance(entry, Metric):
            raise SuiteError(f"{entry.id} is one number for the whole suite. List it in metrics=[…].", entry.where)
        if not isinstance(entry, Scorer):
            name = getattr(entry, "__name__", None)
            hint = "Put @scorer on a function of the run, and bound it with Threshold(scorer, min=…)."
            if getattr(entry, "__module__", "").startswith("evaltui.") and name:
                hint = f"Call it: {name}(…)."
            raise SuiteError(f"{name or repr(entry)[:60]} is not a scorer. {hint}", where)
        if is_gate and bounds is None:
            if not entry.higher_is_better:
                raise SuiteError(
                    f'lower is better for "{entry.id}", so as a gate it would pass the worst output. '
                    "Write Threshold(scorer, max=0).",
                    where,
                )
            bounds = Bounds(min=float(entry.scale))
        if entry.pairwise and self._is_control:  # it is not compared with itself, so no bound can apply
            is_gate, bounds, by = False, None, None
        if entry not in self._judges:
            self._judges[entry] = self._checked_judges(entry)
        judges = self._judges[entry]
        role: Role = "gate" if is_gate else "tracked" if bounds is None else "threshold"
        return BoundScorer(replace(_info(entry, role, bounds, judges), by=by), entry, judges)

    def _checked_judges(self, scorer: Scorer[Any, Any]) -> dict[StepName, Judge]:
        steps = [name for kind, name in declared if kind == "step"]
        if scorer.step_name and steps and scorer.step_name not in steps:
            hint = did_you_mean(scorer.step_name, steps) or f" There are: {', '.join(sorted(steps))}."
            raise SuiteError(f'no @step is named "{scorer.step_name}".{hint}', scorer.where)
        # The settings that a judge reads here are this scorer's dependencies, not the target's.
        token = current.set(CallContext(ItemContext(), "scorer", scorer.id))
        try:
            judges = judges_of(scorer, self._judge_model)
            for name, judge in judges.items():
                judge.check()
                if schema := getattr(scorer.steps[name], "output_schema", None):
                    judge.check_schema(schema)
        finally:
            current.reset(token)
        return judges

    def _info_in_turn(self, info: ScorerInfo, turn: int) -> ScorerInfo:
        """Name a turn's scorer. Cases share its mean where they give that turn the same id, role and bounds."""
        key = (turn, info.id, info.role, info.bounds, info.by, info.scale, info.higher_is_better)
        if key not in self._turn_infos:
            namesakes = sum(other[:2] == key[:2] for other in self._turn_infos)
            suffix = f" #{namesakes + 1}" if namesakes else ""
            prefix = turn_prefix(turn)
            former_ids = tuple(f"{prefix}{former}{suffix}" for former in info.former_ids)
            self._turn_infos[key] = replace(info, id=f"{prefix}{info.id}{suffix}", turn=turn, former_ids=former_ids)
        return self._turn_infos[key]


def as_list(entries: object, name: str, where: Location | None) -> Iterable[object]:
    if entries is None:
        return ()
    if not isinstance(entries, list | tuple):
        raise SuiteError(f"{name} must be a list, as in {name}=[…], not {type(entries).__name__}.", where)
    return entries


def _info(scorer: Scorer[Any, Any], role: Role, bounds: Bounds | None, judges: dict[StepName, Judge]) -> ScorerInfo:
    return ScorerInfo(
        id=scorer.id,
        role=role,
        steps={name: "prompt" if name in judges else "function" for name in scorer.steps},
        bounds=bounds,
        name=str(scorer.name),
        description=str(scorer.description or ""),
        higher_is_better=bool(scorer.higher_is_better),
        scale=float(scorer.scale),
        models=tuple(dict.fromkeys(judge.label for judge in judges.values())),
        scripted=any(judge.scripted for judge in judges.values()),
        on_step=scorer.step_name,
        pairwise=scorer.pairwise,
        former_ids=scorer.former_ids,
        file=display_path(scorer.where.file) if scorer.where else None,
        line=scorer.where.line if scorer.where else None,
    )
