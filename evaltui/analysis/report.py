"""Turns state into the report's records, and a report back into state."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from evaltui.analysis.bill import suite_costs
from evaltui.analysis.calibration import calibrations
from evaltui.analysis.exit_code import exit_code
from evaltui.analysis.hot_spots import hot_spots
from evaltui.analysis.leaderboard import leaderboards
from evaltui.analysis.statistics import estimate
from evaltui.results.metric_tally import ClassTally
from evaltui.results.plan_records import turn_prefix
from evaltui.results.records import NO_MODEL_CALLS, Costs, Spending, SuiteEnd
from evaltui.results.report_records import (
    SCHEMA_VERSION,
    ConfusionCell,
    GateResult,
    RunReport,
    SliceResult,
    SuiteReport,
    Summary,
    ThresholdResult,
    TurnResult,
)
from evaltui.results.run_state import RunState
from evaltui.results.suite_state import SuiteState
from evaltui.results.verdict import STALE, Figure

if TYPE_CHECKING:
    from evaltui.analysis.comparison import RunComparison


def run_report(state: RunState, comparison: RunComparison | None = None) -> RunReport:
    return RunReport(
        schema=SCHEMA_VERSION,
        verdict=state.verdict,
        complete=state.complete,
        exit_code=int(exit_code(state, comparison)),
        run=state.info,
        suites=[suite_report(suite) for suite in state.suites],
        leaderboards=leaderboards(state.suites),
    )


def suite_report(suite: SuiteState) -> SuiteReport:
    tallies = suite.tallies
    decision, overall = suite.decision(), _results_of_turn(suite, None)
    turns = sorted({info.turn for info in suite.plan.scorers if info.turn is not None})
    return SuiteReport(
        name=suite.name,
        path=suite.plan.path,
        verdict=decision.verdict,
        complete=decision.complete,
        error=suite.error,
        scores=overall.scores,
        gate_results=overall.gate_results,
        threshold_results=overall.threshold_results + _threshold_results(map(suite.breakdown.figure, suite.metrics)),
        turn_results=[_results_of_turn(suite, turn) for turn in turns],
        summary=Summary(
            total_items=len(suite.items),
            errors=suite.errors,
            not_scorable={key: tally.skipped for key, tally in tallies.items() if tally.skipped},
            finished_items=len(suite.arrivals),
            scored_items={key: tally.scored for key, tally in tallies.items()},
            missing_evidence={key: tally.missing_evidence for key, tally in tallies.items() if tally.missing_evidence},
        ),
        judge_calls={key: suite.judge_calls(key) for key in tallies},
        reasons=suite.reasons(),
        estimates={key: estimate(suite, key) for key, tally in tallies.items() if tally.scored},
        judge_usage=suite.spending.judge_usage,
        target_usage=suite.spending.target_usage,
        simulator_usage=suite.spending.simulator_usage,
        cost=Costs(0.0, 0.0, 0.0) if suite.carried_over else suite_costs(suite),
        carried_over=suite.carried_over,
        plan=suite.plan,
        ending=_ending_of(suite),
        items=suite.finished_items(),
        target_calls=suite.spending.target_calls,
        simulator_calls=suite.spending.simulator_calls,
        oldest_recording_s=suite.spending.oldest_recording_s,
        group=suite.plan.variant.group if suite.plan.variant else None,
        variant=suite.plan.variant.name if suite.plan.variant else None,
        metrics=suite.metric_values(),
        hot_spots=hot_spots(suite),
        calibration=calibrations(suite),
        confusion={
            key: [ConfusionCell(*pair, count) for pair, count in sorted(tally.confusion.items(), key=repr)]
            for key, tally in suite.metrics.items()
            if isinstance(tally, ClassTally)
        },
        slices={
            field: {
                value: SliceResult(totals.items, totals.scores(), totals.metric_values())
                for value, totals in suite.breakdown.slices(field).items()
            }
            for field in suite.plan.slices
        },
    )


def _ending_of(suite: SuiteState) -> SuiteEnd:
    """Return the ending to report, which keeps a running or stale suite incomplete when it is read back."""
    if suite.ending is None:
        return SuiteEnd(cut_short="still running")
    if suite.stale and not suite.ending.cut_short:
        return replace(suite.ending, cut_short=STALE)
    return suite.ending


def _results_of_turn(suite: SuiteState, turn: int | None) -> TurnResult:
    results = TurnResult(turn or 0, [], [], {})
    for tally in suite.tallies.values():
        info, mean = tally.info, tally.mean
        if info.turn != turn or mean is None:
            continue
        key = info.id if turn is None else info.id.removeprefix(turn_prefix(turn))
        if info.role == "gate":
            results.gate_results.append(GateResult(key, bool(tally.held), mean))
            continue
        results.scores[key] = mean
        results.threshold_results.extend(_threshold_results([tally.figure()._replace(id=key)]))
    return results


def _threshold_results(figures: Iterable[Figure]) -> list[ThresholdResult]:
    return [
        ThresholdResult(figure.id, bool(figure.held), figure.value, figure.bounds, figure.by, figure.missed_slices())
        for figure in figures
        if figure.value is not None and figure.bounds is not None
    ]


def state_from_report(report: RunReport) -> RunState:
    """Rebuild a run's state by adding the report's items, just as those of a live run are added."""
    state = RunState(report.run)
    state.saved_comparison = report.comparison
    for stored in report.suites:
        suite = SuiteState(stored.plan, is_shard=report.run.selection.shard is not None)
        positions = {case_id: position for position, case_id in enumerate(stored.plan.case_ids)}
        for item in stored.items:
            suite.add(positions[item.id] * stored.plan.repeat + item.trial, item)
        suite.spending = Spending(
            stored.judge_calls,
            stored.judge_usage,
            stored.target_usage,
            stored.simulator_usage,
            target_calls=stored.target_calls or NO_MODEL_CALLS,
            simulator_calls=stored.simulator_calls,
            oldest_recording_s=stored.oldest_recording_s,
        )
        suite.carried_over = stored.carried_over
        suite.end(stored.ending)
        state.suites.append(suite)
    if state.complete and not report.complete:  # it was written while other suites had yet to start
        state.info = replace(state.info, interrupted=True)
    return state
