"""The records of what a suite is about to run: its scorers and metrics with their bounds, and its cases."""

from typing import Literal

from evaltui.results.records import TOLERANCE, Record, ScorerResult, StepKind, StepName

Role = Literal["gate", "threshold", "tracked"]
MetricKind = Literal[
    "f1", "precision", "recall", "accuracy", "pass_at", "pass_all", "mean", "total", "percentile", "agreement", "custom"
]
Average = Literal["macro", "micro", "weighted"]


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
        return not self.bounds.hold(result.score) or (result.error is not None and result.raised)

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
