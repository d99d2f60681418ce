"""Validates a suite and selects its cases, before anything is called."""

import math
import os
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from evaltui.context.awaiting import is_async
from evaltui.core.errors import SuiteError
from evaltui.core.gc import gc_paused
from evaltui.core.lazy import lazy
from evaltui.core.media import hide_media
from evaltui.core.settings import Settings
from evaltui.core.values import to_text
from evaltui.results.control import Control
from evaltui.results.plan_records import SuitePlan
from evaltui.scoring.metric import ClassReaders
from evaltui.suites.assertions import BoundScorer, ScorerBinder
from evaltui.suites.case import CASE_FIELDS, Case
from evaltui.suites.fingerprint import metric_fingerprint, scorer_fingerprints
from evaltui.suites.identity import case_ids, digest, is_in_shard, sample_rank
from evaltui.suites.metric_plan import BoundMetric, bind_metrics, slice_fields, unlisted_scorers
from evaltui.suites.suite import Suite
from evaltui.suites.variants import choose
from evaltui.targets import inspection
from evaltui.targets.built_in import BuiltInTarget
from evaltui.targets.fixture import is_async_fixture, wants_case

MAX_ITEMS = 2_000_000


class PlannedCase(Struct, frozen=True):
    id: str
    position: int
    case: Case
    bound: list[BoundScorer]  # the suite's, then those of its turns


class RunnableSuite(Struct, frozen=True, dict=True):
    """A suite that is ready to run."""

    suite: Suite
    plan: SuitePlan
    cases: list[PlannedCase]
    target: Callable[..., Any] | None
    extras: frozenset[str]
    tools_visible: bool
    concurrency: int
    judge: str | None
    metrics: Sequence[BoundMetric] = ()
    control: Callable[[], Control] | None = None  # fetches what `run.control` reads

    @lazy
    def class_readers(self) -> dict[str, ClassReaders]:
        """The metrics' `expected=` and `predicted=`, by their key in an item's `classes`."""
        return {info.classes: metric.readers for info, metric in self.metrics if info.classes and metric.readers}

    @lazy
    def fixture_wants_case(self) -> bool:
        return self.suite.fixture is not None and wants_case(self.suite.fixture, self.suite.where)

    @lazy
    def has_time_bound(self) -> bool:
        from evaltui.suites.time_bounds import has_time_bound  # only a replay asks

        return has_time_bound((bound for planned in self.cases for bound in planned.bound), self.metrics)

    @property
    def runs_as_tasks(self) -> bool:
        """Whether items start on the event loop. A sync fixture keeps its item on a thread, as it may be tied to it."""
        has_sync_fixture = self.suite.fixture is not None and not is_async_fixture(self.suite.fixture)
        return self.concurrency > 1 and self.target is not None and is_async(self.target) and not has_sync_fixture

    @property
    def has_async_code(self) -> bool:
        """Whether the target, one of its tools or a step of the suite's scorers is an async function."""
        steps = [step for bound in self.cases[0].bound for step in bound.scorer.steps.values()] if self.cases else []
        functions = [self.target, *(self.target.functions if isinstance(self.target, BuiltInTarget) else ()), *steps]
        if self.suite.fixture is not None and is_async_fixture(self.suite.fixture):
            return True
        return any(callable(function) and is_async(function) for function in functions)


@gc_paused()
def prepare(suite: Suite, name: str, path: str, settings: Settings) -> RunnableSuite:
    """Check a suite and select its cases. Raises `SuiteError` for any mistake that can be found without a call."""
    choice = choose(suite, settings)
    if not choice.runs:  # so it needs no key either
        plan = SuitePlan(name, path, timeout=float(suite.timeout))
        return RunnableSuite(suite, plan, [], None, frozenset(), False, 1, None)
    if not suite.cases:
        raise SuiteError(f'suite "{name}" has no cases, so nothing ran. Give it data=[…].', suite.where)
    binder = ScorerBinder(settings.judge, is_control=bool(suite.variant and suite.variant.is_control))
    common = binder.bind(suite.gates, suite.scorers, suite.where)
    common += unlisted_scorers(suite, common, binder)
    ids = case_ids(suite.cases)
    everything = [
        PlannedCase(case_id, position, case, common + _of_turns(case, binder) if case.turns else common)
        for position, (case_id, case) in enumerate(zip(ids, suite.cases, strict=True))
    ]
    if not suite.metrics and not any(planned.bound for planned in everything):
        raise SuiteError(
            f'suite "{name}" has no gates and no scorers. Add one, such as checks.includes(…).', suite.where
        )
    _check_outputs(suite, everything)
    extras = frozenset[str]()
    if suite.target is not None:
        extras = inspection.extras_of(suite.target, suite.where)
        if isinstance(suite.target, BuiltInTarget):
            suite.target.check()
    extras = _check_fixture_user_and_mocks(suite, extras, settings)

    matching = _sampled(_matching(everything, name, choice.filter), settings.sample)
    cases = _of_shard(matching, settings.shard)
    repeat = settings.repeat or suite.repeat
    infos = [replace(bound.info, fingerprints=scorer_fingerprints(bound.scorer)) for bound in common]
    metrics = bind_metrics(suite, infos, repeat)
    if any(metric.function and info.bounds for info, metric in metrics):  # it must see every item, and `merge` cannot
        cases = matching if _of_shard(matching[:1], settings.shard) else []
    cases = [] if settings.labels_only else cases
    if len(cases) * repeat > MAX_ITEMS:
        raise SuiteError(
            f"{len(cases) * repeat:,} items are over the limit of {MAX_ITEMS:,}. Use --shard.", suite.where
        )
    counts = Counter(scorer.info.id for planned in cases if planned.case.turns for scorer in planned.bound)
    of_turns = {
        scorer.info.id: scorer.info
        for planned in matching
        if planned.case.turns
        for scorer in planned.bound[len(common) :]
    }
    plan = SuitePlan(
        name=name,
        path=path,
        scorers=(
            *infos,
            *(replace(info, items=counts[key] * repeat) for key, info in of_turns.items()),
        ),
        case_ids=tuple(planned.id for planned in cases),
        line=suite.where.line if suite.where else None,
        repeat=repeat,
        max_errors=suite.max_errors if settings.max_errors is None else settings.max_errors,
        timeout=float(settings.timeout or suite.timeout),
        target=None if suite.target is None else inspection.label_of(suite.target),
        total_cases=len(matching),
        variant=choice.variant,
        label_file=os.path.normpath(os.path.join(os.path.dirname(path), suite.labels)) if suite.labels else None,
        fingerprint=_fingerprint(matching) if settings.shard else "",
        metrics=tuple(replace(info, fingerprint=metric_fingerprint(metric)) for info, metric in metrics),
        slices=slice_fields(suite, [*infos, *of_turns.values(), *(info for info, _ in metrics)], settings.by),
    )
    visible = suite.target is not None and inspection.records_tools(suite.target)
    concurrency = settings.concurrency or suite.concurrency
    return RunnableSuite(
        suite, plan, cases, suite.target, extras, visible, concurrency, settings.judge, metrics=metrics
    )


def _check_fixture_user_and_mocks(suite: Suite, extras: frozenset[str], settings: Settings) -> frozenset[str]:
    """Check the fixture, the simulated user and the mocks. Returns the `extras` that the target can be given."""
    target, where = suite.target, suite.where
    if suite.fixture is not None:
        wants_case(suite.fixture, where)
        if settings.rescore and target is not None:
            raise SuiteError("--rescore cannot bring back what the target did to its fixture. Use --resume.", where)
    elif "fixture" in extras:
        assert target is not None
        if inspection.requires(target, "fixture"):
            raise SuiteError("the target takes `fixture`, and the suite has none. Add fixture=.", where)
        extras -= {"fixture"}
    if case := next((case for case in suite.cases if case.goal is not None), None):
        if suite.user is None or target is None:
            raise SuiteError("a case with a goal needs a target, and user=SimulatedUser(…) to pursue it.", case.where)
        suite.user.check()
    mocked = [(mock["tool"], case.where) for case in suite.cases if case.mocks for mock in case.mocks]
    if target is not None and (mocked or suite.unmocked == "deny"):
        agents_tools = target.functions if isinstance(target, BuiltInTarget) else None
        from evaltui.suites.mocks import check_tools_can_be_mocked

        check_tools_can_be_mocked(mocked, agents_tools, suite.unmocked == "deny", where)
    return extras


def _of_turns(case: Case, binder: ScorerBinder) -> list[BoundScorer]:
    turns = enumerate(case.turns or ())
    return [scorer for index, turn in turns for scorer in binder.bind(turn.gates, turn.scorers, case.where, index)]


def _check_outputs(suite: Suite, cases: list[PlannedCase]) -> None:
    for planned in cases:
        case_id, case = planned.id, planned.case
        if suite.target is not None:
            if case.messages is not None:
                problem = (
                    "is a recorded log, but the suite has a target. Remove the target, or pass the messages as input"
                )
                raise SuiteError(f'case "{case_id}" {problem}.', case.where)
            if case.trace and case.input == "":
                raise SuiteError(f'case "{case_id}" has no question for the target: {case.trace.problem}', case.where)
        elif case.messages is None and case.trace is None and (_is_missing(case.output) or case.input is None):
            problem = "has no recorded output, and the suite has no target. Add target=, or an input and its output"
            raise SuiteError(f'case "{case_id}" {problem}.', case.where)


def _is_missing(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))  # an empty cell, to pandas


def _matching(cases: list[PlannedCase], suite_name: str, text: str | None) -> list[PlannedCase]:
    """Apply `-k`, which matches the suite's name, or a case's id, input, goal or metadata, also as `topic:refund`."""
    wanted = (text or "").casefold()
    if wanted in suite_name.casefold():
        return cases
    field, colon, value = wanted.partition(":")

    def matches(case_id: str, case: Case) -> bool:
        metadata = {str(name).casefold(): held for name, held in case.metadata.items() if held is not None}
        if colon and field in metadata and to_text(metadata[field]).casefold() == value:
            return True
        searched = (case_id, *case.questions, case.goal or "", *metadata.values())
        return any(wanted in hide_media(to_text(part)).casefold() for part in searched)

    return [planned for planned in cases if matches(planned.id, planned.case)]


def _sampled(cases: list[PlannedCase], size: int | None) -> list[PlannedCase]:
    """Pick a sample by id alone, so that it is the same in each run, and a larger sample holds a smaller one."""
    if size is None:
        return cases
    chosen = set(sorted((planned.id for planned in cases), key=sample_rank)[:size])
    return [planned for planned in cases if planned.id in chosen]


def _of_shard(cases: list[PlannedCase], shard: tuple[int, int] | None) -> list[PlannedCase]:
    return cases if shard is None else [planned for planned in cases if is_in_shard(planned.id, shard)]


def _fingerprint(cases: list[PlannedCase]) -> str:
    names = [name for name in CASE_FIELDS if name not in ("turns", "trace")]
    return digest(
        [
            digest([planned.id, planned.case.questions, *(getattr(planned.case, name) for name in names)])
            for planned in cases
        ]
    )
