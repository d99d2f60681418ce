"""Joins the shards of one run. Their items are added up just as those of an unsplit run are."""

import math
from collections import Counter
from collections.abc import Callable

from msgspec.structs import replace

from evaltui.analysis.calibration import with_agreement
from evaltui.core.errors import UsageError
from evaltui.results.plan_records import ScorerInfo, SuitePlan
from evaltui.results.records import NO_CALLS, NO_MODEL_CALLS, TOOLS_UNSEEN, Spending, SuiteEnd, total_usage
from evaltui.results.run_state import RunState
from evaltui.results.suite_state import SuiteState

Shard = tuple[str, RunState]
Part = tuple[str, SuiteState]

_RERUN = "Run every shard from one commit, with the same flags."
_RUN_TRAITS: dict[str, Callable[[RunState], object]] = {
    "the commit": lambda state: state.info.commit,
    "the -k filter": lambda state: state.info.selection.filter,
    "--sample": lambda state: state.info.selection.sample,
    "--variant": lambda state: sorted(state.info.selection.variants),
    "the number of shards": lambda state: _shard_of(state)[1],
}
_PLAN_TRAITS: dict[str, Callable[[SuitePlan], object]] = {
    "the scorers": lambda plan: ", ".join(info.id for info in plan.scorers),
    "the metrics": lambda plan: [replace(info, file=None, line=None) for info in plan.metrics],
    "the labels": lambda plan: plan.labels_fingerprint or "none",
    "the control and the variant to ship": lambda plan: plan.variant,
    "repeat": lambda plan: plan.repeat,
    "max_errors": lambda plan: plan.max_errors,
    "the number of cases": lambda plan: plan.total_cases,
    "the fingerprint of the cases": lambda plan: plan.fingerprint,
}
_SCORER_TRAITS = ("role", "bounds", "scale", "higher_is_better", "steps", "models", "on_step", "description", "by")


def merge(states: list[Shard]) -> RunState:
    """Join shards, each given with its file's name. Raises `UsageError` unless they are exactly one whole run."""
    shards = _checked_shards(states)
    infos = [state.info for _, state in shards]
    merged = RunState(
        replace(
            infos[0],
            id=None,
            started_at=min(info.started_at for info in infos),
            selection=replace(infos[0].selection, shard=None),
            replay=next((info.replay for info in infos if info.replay), None),
            rescored=any(info.rescored for info in infos),
            strict=any(info.strict for info in infos),
            fail_on_regression=any(info.fail_on_regression for info in infos),
            interrupted=any(info.interrupted for info in infos),
            duration_ms=max(info.duration_ms for info in infos),
        )
    )
    parts: dict[str, list[Part]] = {}
    for file, state in shards:
        for suite in state.suites:
            parts.setdefault(suite.name, []).append((file, suite))
    for name, found in parts.items():
        if unloaded := [suite for _, suite in found if not suite.loaded]:
            suite = SuiteState(unloaded[0].plan)
            suite.end(unloaded[0].ending or SuiteEnd())
        else:
            absent = _shards_without(name, found, shards)
            _check_alike(name, found)
            suite = _join(found, absent)
        merged.suites.append(suite)
    return merged


def _shard_of(state: RunState) -> tuple[int, int]:
    return state.info.selection.shard or (1, 1)


def _checked_shards(states: list[Shard]) -> list[Shard]:
    if not states:
        raise UsageError("There is nothing to merge. Name the JSON report of each shard.")
    for file, state in states:
        if state.info.selection.shard is None:
            raise UsageError(f"{file} is not a shard. Merge only reports of runs with --shard I/N.")
    for trait, read in _RUN_TRAITS.items():
        _require_equal(trait, [(file, read(state)) for file, state in states])
    files: dict[int, str] = {}
    for file, state in states:
        index, count = _shard_of(state)
        if not 1 <= index <= count:
            raise UsageError(f"{file} claims to be shard {index}/{count}, which cannot exist.")
        if index in files:
            raise UsageError(f"{files[index]} and {file} are both shard {index}/{count}. Name each shard once.")
        files[index] = file
    if len(files) < count:
        missing = [f"{index}/{count}" for index in range(1, min(count, len(files) + 10) + 1) if index not in files]
        more = " and more" if len(files) + len(missing) < count else ""
        raise UsageError(f"Missing shards: {', '.join(missing)}{more}. A merge needs the reports of all {count}.")
    return sorted(states, key=lambda shard: _shard_of(shard[1]))


def _require_equal(trait: str, values: list[tuple[str, object]]) -> None:
    first_file, first = values[0]
    for file, value in values:
        if value != first:
            raise UsageError(f"The shards differ in {trait}: {first_file} has {first}, {file} has {value}. {_RERUN}")


def _shards_without(name: str, found: list[Part], shards: list[Shard]) -> list[str]:
    """The files of shards that broke before they came to this suite. Any other shard must have it."""
    having = {file for file, _ in found}
    absent = [(file, state) for file, state in shards if file not in having]
    for file, state in absent:
        if not state.info.interrupted and all(suite.loaded for suite in state.suites):
            raise UsageError(f'The shards differ in their suites: {found[0][0]} has "{name}", {file} has not. {_RERUN}')
    return [file for file, _ in absent]


def _check_alike(name: str, parts: list[Part]) -> None:
    for trait, read in _PLAN_TRAITS.items():
        _require_equal(f'{trait} of suite "{name}"', [(file, read(suite.plan)) for file, suite in parts])
    for key in parts[0][1].tallies:
        for trait in _SCORER_TRAITS:
            values = [(file, getattr(suite.tallies[key].info, trait)) for file, suite in parts]
            _require_equal(f'the {trait} of "{key}" in suite "{name}"', values)


def _join(parts: list[Part], absent: list[str]) -> SuiteState:
    suites = [suite for _, suite in parts]
    plan = suites[0].plan
    owners: dict[str, str] = {}
    for file, suite in parts:
        for case_id in suite.plan.case_ids:
            if owners.setdefault(case_id, file) != file:
                raise UsageError(f'{owners[case_id]} and {file} both ran case "{case_id}" of "{plan.name}". {_RERUN}')
    if not absent and len(owners) < plan.total_cases:
        raise UsageError(
            f'The shards hold {len(owners):,} of the {plan.total_cases:,} cases of "{plan.name}". {_RERUN}'
        )
    items = [item for suite in suites for item in suite.finished_items()]
    positions = {item.id: item.position for item in items}
    case_ids = tuple(sorted(owners, key=lambda case_id: positions.get(case_id, math.inf)))
    scorers = tuple(_joined_scorer(info, suites) for info in plan.scorers)
    labelled = sum((Counter(suite.plan.labelled) for suite in suites), Counter[str]())
    merged = SuiteState(replace(plan, case_ids=case_ids, scorers=scorers, labelled=dict(labelled)))
    places = {case_id: place for place, case_id in enumerate(case_ids)}
    for item in items:
        merged.add(places[item.id] * plan.repeat + item.trial, item)
    merged.spending = Spending(
        {key: sum((suite.judge_calls(key) for suite in suites), NO_CALLS) for key in merged.tallies},
        total_usage([usage for suite in suites for usage in suite.spending.judge_usage]),
        total_usage([usage for suite in suites for usage in suite.spending.target_usage]),
        total_usage([usage for suite in suites for usage in suite.spending.simulator_usage]),
        target_calls=sum((suite.spending.target_calls for suite in suites), NO_MODEL_CALLS),
        simulator_calls=sum((suite.spending.simulator_calls for suite in suites), NO_MODEL_CALLS),
        oldest_recording_s=max(suite.spending.oldest_recording_s or 0 for suite in suites) or None,
    )
    merged.end(with_agreement(merged, _joined_ending(parts, absent)))
    return merged


def _joined_scorer(info: ScorerInfo, suites: list[SuiteState]) -> ScorerInfo:
    counts = [(suite.tallies[info.id].info.items, len(suite.items)) for suite in suites]
    applies = sum(total if count is None else count for count, total in counts)
    return replace(info, items=None if applies == sum(total for _, total in counts) else applies)


def _shards_without_tool_calls(parts: list[Part]) -> list[str]:
    """Name the shards that left items unscored for lack of tool calls, which another shard shows to be visible."""
    unseen = {
        (key, file)
        for file, suite in parts
        for item in suite.finished_items()
        for key, result in item.results.items()
        if result.not_scorable and result.not_scorable.tools_unseen
    }
    return [
        f"{key} is unscored in {file}, where {TOOLS_UNSEEN}"
        for key, file in sorted(unseen)
        if any(
            suite.tallies[key].scored and suite.tallies[key].info.bounds and (key, other) not in unseen
            for other, suite in parts
        )
    ]


def _has_all_cases(suite: SuiteState) -> bool:
    """Whether one shard ran the whole suite, so that the metrics which it computed stand."""
    return len(suite.plan.case_ids) == suite.plan.total_cases


def _joined_ending(parts: list[Part], absent: list[str]) -> SuiteEnd:
    endings = [(file, suite.ending or SuiteEnd(cut_short="still running")) for file, suite in parts]
    causes = [f"{ending.cut_short} in {file}" for file, ending in endings if ending.cut_short]
    causes += [f"it did not run in {file}" for file in absent]
    causes += _shards_without_tool_calls(parts)
    return replace(
        next((ending for _, ending in endings if ending.error is not None), SuiteEnd()),
        duration_ms=max(ending.duration_ms for _, ending in endings),
        cut_short=causes[0] if causes else None,
        metrics=next((suite.ending.metrics for _, suite in parts if suite.ending and _has_all_cases(suite)), {}),
        labelled=tuple({output.key: output for _, ending in endings for output in ending.labelled}.values()),
        logs="".join(dict.fromkeys(ending.logs for _, ending in endings)),
    )
