"""The records of the figures that are worked out from a run's items, and of the JSON report that holds them."""

from typing import Any, Literal

from evaltui.results.plan_records import Bounds, SuitePlan
from evaltui.results.records import (
    NO_MODEL_CALLS,
    Costs,
    ItemResult,
    JudgeCalls,
    ModelCalls,
    PreferenceCounts,
    Record,
    RunInfo,
    SuiteEnd,
    Usage,
    Verdict,
)

SCHEMA_VERSION = 1


class Agreement(Record, frozen=True):
    """A scorer's verdicts against people's labels. Positive is a person's pass. An undefined figure is None."""

    labels: int
    tp: int
    fn: int
    fp: int
    tn: int
    tpr: float | None
    tnr: float | None
    kappa: float | None
    tpr_interval: tuple[float, float] | None
    tnr_interval: tuple[float, float] | None
    kappa_interval: tuple[float, float] | None


class CorrectedRate(Record, frozen=True):
    """The pass rate that people would give this run."""

    estimate: float
    interval: tuple[float, float]


class Calibration(Agreement, frozen=True):
    """The agreement on all the labelled outputs of one scorer, and on the held-out part of them."""

    held_out: Agreement
    corrected: CorrectedRate | None
    errors: int  # outputs that got no verdict, each of which counts as a disagreement
    conflicts: int  # outputs that people disagree on; the majority decides, and a tie is left out
    not_scorable: int  # outputs that the scorer does not apply to, which are left out
    weighted: bool  # the rates allow for the judge's passes and fails having been drawn at different rates


class GateResult(Record, frozen=True):
    id: str
    passed: bool
    score: float


class ThresholdResult(Record, frozen=True):
    id: str
    passed: bool
    average_score: float  # a scorer's mean, or a metric's value
    threshold: Bounds
    by: str | None = None
    missed_slices: dict[str, float] = {}  # worst first


class SliceResult(Record, frozen=True):
    """The items that have one value of a metadata field."""

    items: int
    scores: dict[str, float]
    metrics: dict[str, float]


class HotSpot(Record, frozen=True):
    """A group of items that fail more often than chance explains."""

    field: str  # of the metadata, or else "tool", "tool_error" or "error"
    value: str
    items: int
    failing: int


class ConfusionCell(Record, frozen=True):
    expected: str | None
    predicted: str | None  # None for items with no answer
    items: int


class TurnResult(Record, frozen=True):
    index: int
    gate_results: list[GateResult]
    threshold_results: list[ThresholdResult]
    scores: dict[str, float]


class Summary(Record, frozen=True):
    total_items: int
    errors: int
    not_scorable: dict[str, int]
    finished_items: int
    scored_items: dict[str, int]  # how many items each mean covers
    missing_evidence: dict[str, int] = {}  # the part of `not_scorable` that the user did not choose


class Estimate(Record, frozen=True):
    """How far a scorer's mean can be trusted."""

    interval: tuple[float, float] | None  # 95%, with an item's trials as one cluster
    too_close: bool = False  # its threshold lies inside the interval, and other cases could well change the verdict
    unstable_items: tuple[str, ...] = ()  # whose trials disagree
    more_cases: int | None = None  # about how many would settle it, if it is too close and any number would


class SuiteReport(Record, frozen=True):
    name: str
    path: str
    verdict: Verdict | None
    complete: bool
    error: str | None
    scores: dict[str, float]
    gate_results: list[GateResult]
    threshold_results: list[ThresholdResult]
    turn_results: list[TurnResult]
    summary: Summary
    judge_calls: dict[str, JudgeCalls]
    reasons: list[str]  # what decides the verdict and completeness, in words
    estimates: dict[str, Estimate]
    judge_usage: tuple[Usage, ...]
    target_usage: tuple[Usage, ...]
    plan: SuitePlan
    ending: SuiteEnd
    items: list[ItemResult]
    cost: Costs | None = None
    simulator_usage: tuple[Usage, ...] = ()
    carried_over: bool = False  # under watch, it did not run again, so its calls and tokens are an earlier run's
    target_calls: ModelCalls | None = None  # None in a report of a version that did not count them
    simulator_calls: ModelCalls = NO_MODEL_CALLS
    oldest_recording_s: float | None = None
    metrics: dict[str, float] = {}
    confusion: dict[str, list[ConfusionCell]] = {}  # by metric
    slices: dict[str, dict[str, SliceResult]] = {}  # by field, then value
    hot_spots: list[HotSpot] = []  # worst first
    calibration: dict[str, Calibration] = {}  # by scorer, for those with labels
    group: str | None = None  # the name of the suite that this is a variant of
    variant: str | None = None


class AgainstControl(Record, frozen=True):
    """One scorer on one variant, less the control, over the cases that both have."""

    difference: float
    interval: tuple[float, float] | None  # 95%, with no allowance for the number of variants
    p_value: float  # two-sided, after Holm's allowance for the number of variants
    significant: bool
    direction: Literal["better", "worse", "same"]
    cases: int


class LeaderboardRow(Record, frozen=True):
    """One variant. In `scores` and `gates`, an item with an error or no evidence counts as the worst score."""

    variant: str
    verdict: Verdict | None
    complete: bool
    scores: dict[str, float]
    gates: dict[str, float]
    metrics: dict[str, float]
    cost_per_item: float | None  # of the target, in US dollars
    latency_ms: dict[str, float | None]  # "p50" and "p95"
    errors: int
    against_control: dict[str, AgainstControl]  # by scorer
    preferences: dict[str, PreferenceCounts]  # by scorer


class Leaderboard(Record, frozen=True):
    group: str
    control: str
    rows: list[LeaderboardRow]  # best first
    best: str | None  # the variant that beats every other beyond noise, if one does


class RunReport(Record, frozen=True):
    schema: int
    verdict: Verdict | None
    complete: bool
    exit_code: int
    run: RunInfo
    suites: list[SuiteReport]
    comparison: dict[str, Any] | None = None  # with the baseline, if one was given
    leaderboards: list[Leaderboard] = []
