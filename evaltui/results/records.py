"""The records of a run. They are the JSON report, the history's format and the worker's messages at once.

Fields with no default are always written. The others are left out while they hold their default.
"""

from typing import Any, Literal

from msgspec import Struct

Verdict = Literal["passed", "scored", "failed"]
Role = Literal["gate", "threshold", "tracked"]
StepName = Literal["prepare_run", "preprocess", "analyze", "generate_score", "generate_reason"]
StepKind = Literal["function", "prompt"]
SpanKind = Literal["model", "tool", "step"]
Ended = Literal["done", "max_turns"]
Spender = Literal["target", "judge", "simulator"]
ErrorKind = Literal["target", "scorer", "score", "judge", "timeout", "suite", "crash", "fixture", "simulator"]
MetricKind = Literal[
    "f1", "precision", "recall", "accuracy", "pass_at", "pass_all", "mean", "total", "percentile", "agreement", "custom"
]
Average = Literal["macro", "micro", "weighted"]

SCHEMA_VERSION = 1
TOLERANCE = 1e-9
TOOLS_UNSEEN = "the target's tool calls cannot be seen: mark its tools with @tool, or return its messages"


class Record(Struct, frozen=True, omit_defaults=True, gc=False):
    """The base of all records. They hold no cycles, so the garbage collector need not walk a large run."""


class JudgeCalls(Record, frozen=True):
    """A count of judge calls. `live` counts the requests that were sent, retries and re-asks included."""

    live: int
    cached: int

    def __add__(self, other: "JudgeCalls") -> "JudgeCalls":
        return JudgeCalls(self.live + other.live, self.cached + other.cached)


NO_CALLS = JudgeCalls(0, 0)


class ModelCalls(Record, frozen=True):
    """A count of model calls: `live` ones were sent, retries included, and a recording answered `replayed` ones."""

    live: int
    replayed: int

    def __add__(self, other: "ModelCalls") -> "ModelCalls":
        return ModelCalls(self.live + other.live, self.replayed + other.replayed)


NO_MODEL_CALLS = ModelCalls(0, 0)


class Usage(Record, frozen=True):
    """Tokens of a model's replies. The input includes cache reads and writes, and the output includes reasoning."""

    model: str
    input_tokens: int
    output_tokens: int
    cached_input_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    scripted: bool = False
    cost: float | None = None  # in US dollars; None if the price is unknown

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.model,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_input_tokens + other.cached_input_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
            self.scripted,
            None if self.cost is None or other.cost is None else round(self.cost + other.cost, 12),
        )


def total_usage(usages: "list[Usage] | tuple[Usage, ...]") -> tuple[Usage, ...]:
    """One sum for each model, with replies of unknown cost apart, so that the known part stays known."""
    totals: dict[tuple[str, bool], Usage] = {}
    for usage in usages:
        key = usage.model, usage.cost is None
        totals[key] = totals[key] + usage if key in totals else usage
    return tuple(totals.values())


class Span(Record, frozen=True):
    """One thing that a target did: a model call, a tool call, or a `@step`.

    | Kind | `name` | `input` | `output` |
    |---|---|---|---|
    | model | The model | `{"system": text, "messages": [Message], "tools": [{name, description, parameters}]}` | The assistant's `Message` |
    | tool | The tool | Its arguments, by name | Its result |
    | step | The step | Its only argument, or all of them by name | Its result |

    A call of an embedding model has `{"texts": [text]}` as its input, and a short description as its output.
    """  # noqa: E501

    id: str
    parent_id: str | None  # the step or tool that it ran inside
    kind: SpanKind
    name: str
    start_ms: float | None  # from the start of the item; None for a call that only a transcript shows
    duration_ms: float | None
    input: Any
    output: Any
    error: str | None
    usage: Usage | None
    replayed: bool  # a model's reply came from a recording
    call_id: str = ""  # of a tool call, as the model named it
    finished: bool = True
    turn: int = 0  # of a conversation, from 0
    first_token_ms: float | None = None  # of a streamed reply, from the span's start
    note: str | None = None  # such as why a model's reply could not be replayed
    outcome_unknown: bool = False  # a tool's result was seen only as text for a model, which may be an error's message
    mock: int | None = None  # the index of the case's mock that answered a tool call


class Attempt(Record, frozen=True):
    """One request to a model, or one reply from the cache."""

    duration_ms: float
    error: str | None = None
    reply: str | None = None  # only of a rejected attempt; the step holds the last reply
    cached: bool = False


class ErrorDetail(Record, frozen=True):
    """Where an error came from. `excerpt` and `traceback` show the user's code only."""

    kind: ErrorKind
    step: str | None = None
    file: str | None = None
    line: int | None = None
    excerpt: str | None = None
    traceback: str | None = None
    cause: Literal["no_suite", "name_clash"] | None = None  # load errors that pytest excuses, or another file mends


class NotScorable(Record, frozen=True):
    """Why a scorer gave no score. With `lacks_evidence` the user did not choose the skip, so no bound can hold."""

    step: str
    reason: str | None
    lacks_evidence: bool = False
    tools_unseen: bool = False  # what is missing is the target's tool calls


class StepResult(Record, frozen=True):
    name: StepName
    kind: StepKind
    result: Any
    prompt: str | None
    reply: str | None
    judge_calls: JudgeCalls
    duration_ms: float
    instructions: str | None = None
    model: str | None = None
    usage: tuple[Usage, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    waited_ms: float = 0.0
    used_network: bool = False  # a function step opened a connection, so it may have costs that we cannot count


class ScorerResult(Record, frozen=True):
    """One scorer on one item. A score and an error come together when only the reason failed, or a gate raised."""

    score: float | None
    reason: str | None
    error: str | None
    not_scorable: NotScorable | None
    steps: tuple[StepResult, ...]
    error_detail: ErrorDetail | None = None

    @property
    def judge_calls(self) -> JudgeCalls:
        return sum((step.judge_calls for step in self.steps), NO_CALLS)

    @property
    def raised(self) -> bool:
        """Whether the scorer's own code raised before it had a score."""
        detail = self.error_detail
        return detail is not None and detail.kind == "scorer" and detail.step != "generate_reason"


class ItemResult(Record, frozen=True):
    """One trial of one case. `error` is the target's; a scorer's error is in its result."""

    id: str
    trial: int
    input: Any
    output: Any
    reused: bool
    error: str | None
    results: dict[str, ScorerResult]
    position: int = 0  # of the case in the whole suite, whatever was selected
    output_text: str | None = None  # the final answer, where `output` is not that text already
    ground_truth: Any = None
    context: Any = None
    expected_trajectory: Any = None
    request_context: Any = None
    metadata: dict[str, Any] | None = None
    messages: tuple[dict[str, Any], ...] = ()  # `Message`s; left out for one question and one plain answer
    trajectory: tuple[dict[str, Any], ...] = ()  # `TrajectoryStep`s
    logs: str = ""
    duration_ms: float = 0.0  # of the target, less `waited_ms`
    waited_ms: float = 0.0
    usage: tuple[Usage, ...] = ()  # of the target
    error_detail: ErrorDetail | None = None
    file: str | None = None  # where the case is written
    line: int | None = None
    spans: tuple[Span, ...] = ()  # in order of start
    measures: dict[str, float] = {}  # what the target and the scorers gave to `measure`
    classes: dict[str, tuple[str | None, str | None]] = {}  # what a metric's `expected=` and `predicted=` gave
    model_calls: int | None = None  # this and the next three are those of `Run`, replayed or not; None if unknown
    tokens: int | None = None
    cost: float | None = None
    first_token_ms: float | None = None
    unseen_calls: str | None = None  # why the target may have made model calls that are not among the spans
    mocks: tuple[dict[str, Any], ...] = ()  # the case's; `Span.mock` tells which were used
    goal: str | None = None  # of the simulated user
    ended: Ended | None = None  # why the simulated user stopped

    @property
    def has_error(self) -> bool:
        return self.error is not None or any(result.error is not None for result in self.results.values())

    @property
    def answer(self) -> str:
        """The final answer as text."""
        if self.output_text is not None:
            return self.output_text
        return self.output if isinstance(self.output, str) else ""


class Bounds(Record, frozen=True):
    """Inclusive limits on a score or a mean."""

    min: float | None = None
    max: float | None = None

    def hold(self, value: float) -> bool:
        return (self.min is None or value >= self.min - TOLERANCE) and (
            self.max is None or value <= self.max + TOLERANCE
        )

    def distance(self, value: float) -> float:
        """How far a value lies from the nearer bound."""
        return min((abs(value - end) for end in (self.min, self.max) if end is not None), default=0.0)


class ScorerInfo(Record, frozen=True):
    """A scorer in its role. A gate's bounds apply to every item, a threshold's to the mean."""

    id: str  # its key in an item's results; that of a turn's scorer reads "turn 2: name"
    role: Role
    steps: dict[StepName, StepKind]
    bounds: Bounds | None = None
    name: str = ""
    description: str = ""
    higher_is_better: bool = True
    scale: float = 1.0
    models: tuple[str, ...] = ()  # labels of its judges
    scripted: bool = False
    turn: int | None = None  # from 0
    items: int | None = None  # how many selected items it applies to, if not all
    on_step: str | None = None
    file: str | None = None
    line: int | None = None
    former_ids: tuple[str, ...] = ()  # under which an older baseline may hold it
    fingerprints: dict[str, str] = {}  # digests of its code and arguments, by part
    by: str | None = None  # the metadata field in each of whose slices a threshold must hold
    pairwise: bool = False  # it scores 1, 0.5 or 0 for a win, a tie or a loss against the control

    def is_full_marks(self, score: float) -> bool:
        return score >= self.scale - TOLERANCE if self.higher_is_better else score <= TOLERANCE

    @property
    def judge_steps(self) -> int:
        return sum(kind == "prompt" for kind in self.steps.values())

    def misses(self, result: ScorerResult) -> bool:
        """Whether one item's result is outside the bounds."""
        if result.score is None or self.bounds is None:
            return False
        return result.raised or not self.bounds.hold(result.score)

    def needs_evidence(self, result: ScorerResult) -> bool:
        """Whether one item's result has no evidence, where a gate or threshold needs some."""
        return self.bounds is not None and result.not_scorable is not None and result.not_scorable.lacks_evidence


class MetricInfo(Record, frozen=True):
    """A metric, with all that is needed to compute a built-in one from the items."""

    id: str
    kind: MetricKind
    bounds: Bounds | None = None
    by: str | None = None  # the metadata field in each of whose slices the bounds must hold
    higher_is_better: bool | None = None  # None where nothing says
    scorer: str | None = None  # the id of the scorer that it reads
    of: str = ""  # or else a quantity, such as "latency_ms", or the name of a measure
    k: int = 0  # of pass@k and pass^k
    p: float = 0.0  # of a percentile
    average: Average = "macro"
    label: str | None = None  # the one class that it looks at
    fingerprint: str = ""  # a digest of the user's functions in it
    classes: str | None = None  # its key in an item's `classes`; None reads the ground truth and the final answer
    file: str | None = None
    line: int | None = None


class ComputedMetric(Record, frozen=True):
    """A metric that needs the user's code, and so is computed once, by the suite's process."""

    value: float | None = None
    error: str | None = None
    error_detail: ErrorDetail | None = None
    slices: "dict[str, dict[str, ComputedMetric]]" = {}  # by field, then value


def turn_prefix(turn: int) -> str:
    """The start of the id of a scorer that belongs to one turn, counted from 0."""
    return f"turn {turn + 1}: "


class Variant(Record, frozen=True):
    """A suite's place among the variants of its group."""

    group: str
    name: str
    control: str
    shipped: bool = False
    counts: bool = True  # towards the run's verdict
    reads_control: bool = False  # as far as its scorers' code shows

    @property
    def is_control(self) -> bool:
        return self.name == self.control

    @property
    def suite_name(self) -> str:
        return f"{self.group}[{self.name}]"

    @property
    def control_suite_name(self) -> str:
        return f"{self.group}[{self.control}]"


class SuitePlan(Record, frozen=True):
    """What a loaded suite is about to run: each case of `case_ids`, `repeat` times."""

    name: str
    path: str
    scorers: tuple[ScorerInfo, ...] = ()
    case_ids: tuple[str, ...] = ()
    line: int | None = None
    repeat: int = 1
    max_errors: int = 0
    timeout: float = 0.0
    target: str | None = None  # a label; None where the cases carry their outputs
    total_cases: int = 0  # before any selection
    fingerprint: str = ""  # of all the cases, so that shards of different suites cannot merge
    label_file: str | None = None  # the one that `Suite(labels=)` names
    labelled: dict[str, int] = {}  # how many labelled outputs each scorer is to score
    labels_fingerprint: str = ""  # of a shard's whole label files
    metrics: tuple[MetricInfo, ...] = ()
    slices: tuple[str, ...] = ()  # the metadata fields to split by
    variant: Variant | None = None


class Selection(Record, frozen=True):
    """Which part of the suites ran. `shard` is (I, N), counted from 1."""

    filter: str | None = None
    shard: tuple[int, int] | None = None
    variants: tuple[str, ...] = ()
    sample: int | None = None  # cases of each suite

    @property
    def narrows(self) -> bool:
        """Whether some cases may have been left out of all shards."""
        return bool(self.filter or self.sample)


class Spending(Record, frozen=True):
    """A suite's model calls, counted as they leave, so that those of unfinished items count too."""

    judge_calls: dict[str, JudgeCalls] = {}
    judge_usage: tuple[Usage, ...] = ()
    target_usage: tuple[Usage, ...] = ()
    simulator_usage: tuple[Usage, ...] = ()
    target_calls: ModelCalls = NO_MODEL_CALLS
    simulator_calls: ModelCalls = NO_MODEL_CALLS
    oldest_recording_s: float | None = None  # the age of the oldest that served, if an earlier session made it


class Draw(Record, frozen=True):
    """The run that outputs were drawn from for labelling: how many items the judge passed and failed in it."""

    outputs: str  # a fingerprint of its outputs
    verdicts: str  # and one of the judge's verdicts on them
    passes: int
    fails: int


class Label(Record, frozen=True):
    """What one person said of an output."""

    acceptable: bool
    by: str | None = None
    note: str | None = None


class LabelledOutput(Record, frozen=True):
    """An output with its labels, and what the scorer says of it today. `result` is None until it is scored."""

    scorer: str
    case: str
    digest: str  # of the input, the answer, and any other messages and tool calls
    input: str
    output: str
    labels: tuple[Label, ...]
    draws: tuple[tuple[str, Draw | None], ...] = ()  # each time that it was drawn at random: `chosen`, and from what
    result: ScorerResult | None = None

    @property
    def key(self) -> tuple[str, str, str]:
        return self.scorer, self.case, self.digest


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


class Costs(Record, frozen=True):
    """US dollars that a suite spent in one run. None where a price is unknown, or calls were not seen."""

    target: float | None
    judge: float | None
    simulator: float | None


class SuiteEnd(Record, frozen=True):
    """How a suite's run ended. An `error` of kind "suite" means that it did not load."""

    duration_ms: float = 0.0
    error: str | None = None
    error_detail: ErrorDetail | None = None
    cut_short: str | None = None  # why items were left unfinished
    logs: str = ""  # printed outside any item
    metrics: dict[str, ComputedMetric] = {}
    labelled: tuple[LabelledOutput, ...] = ()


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


class PreferenceCounts(Record, frozen=True):
    """How a pairwise scorer's comparisons came out. Flips are the ties where the judge picked one position twice."""

    wins: int
    ties: int
    losses: int
    flips: int
    first_picks: int  # replies that chose the answer shown first
    second_picks: int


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


class RunInfo(Record, frozen=True):
    """The circumstances of a run."""

    id: int | None = None  # in the history
    started_at: str = ""  # ISO 8601, UTC
    commit: str | None = None
    selection: Selection = Selection()
    strict: bool = False
    interrupted: bool = False
    duration_ms: float = 0.0
    version: str = ""
    fail_on_regression: bool = False  # set for a shard, which leaves that check to the merge
    replay: str | None = None  # the file whose recordings stood in for every model
    rescored: bool = False  # by --rescore, so the outputs may be those of an earlier target


class RunReport(Record, frozen=True):
    schema: int
    verdict: Verdict | None
    complete: bool
    exit_code: int
    run: RunInfo
    suites: list[SuiteReport]
    comparison: dict[str, Any] | None = None  # with the baseline, if one was given
    leaderboards: list[Leaderboard] = []
