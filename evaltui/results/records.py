"""The records of what a run did. With those of its plan, they are the history's format, the worker's messages and
most of the JSON report at once.

Fields with no default are always written. The others are left out while they hold their default.
"""

from typing import Any, Literal

from msgspec import Struct

Verdict = Literal["passed", "scored", "failed"]
StepName = Literal["prepare_run", "preprocess", "analyze", "generate_score", "generate_reason"]
StepKind = Literal["function", "prompt"]
SpanKind = Literal["model", "tool", "step"]
Ended = Literal["done", "max_turns"]
Spender = Literal["target", "judge", "simulator"]
ErrorKind = Literal["target", "scorer", "score", "judge", "timeout", "suite", "crash", "fixture", "simulator"]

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


class ComputedMetric(Record, frozen=True):
    """A metric that needs the user's code, and so is computed once, by the suite's process."""

    value: float | None = None
    error: str | None = None
    error_detail: ErrorDetail | None = None
    slices: "dict[str, dict[str, ComputedMetric]]" = {}  # by field, then value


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


class PreferenceCounts(Record, frozen=True):
    """How a pairwise scorer's comparisons came out. Flips are the ties where the judge picked one position twice."""

    wins: int
    ties: int
    losses: int
    flips: int
    first_picks: int  # replies that chose the answer shown first
    second_picks: int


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
