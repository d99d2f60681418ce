"""The messages between the parent and a worker process, which travel as lines of JSON."""

from functools import cache
from typing import Literal

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from evaltui.core.secrets import mask_shapes
from evaltui.core.settings import Settings
from evaltui.observe.signatures import Dependency
from evaltui.results.events import Event, Progressed
from evaltui.results.plan_records import SuitePlan, Variant
from evaltui.results.records import ItemResult, Record, SuiteEnd

LIBRARIES = ("asyncio", "evaltui", "evaltui.llm.connections", "pydantic", "yaml")
ChangeTimes = dict[str, list[tuple[int, int]]]  # for each real path, the spans of nanoseconds in which it changed
RestartCause = Literal["preloads", "edit", "parallel", "unproven"]
PermitKind = Literal[
    "file", "call", "judge_call", "call_at_load", "judgement", "request", "earlier_request", "earlier_file"
]


class RunRequest(Struct, frozen=True, kw_only=True):
    """A suite to run. With no `suite`, all the suites of the file."""

    path: str
    suite: str | None = None
    reuse: Literal["none", "valid", "any"] = "none"  # which stored outputs stand in for the target
    fresh_items: tuple[str, ...] = ()  # case ids whose target is called whatever is stored
    fresh_judge: bool = False  # for `fresh_items` if there are any, and else for all
    live_since: dict[str, float] = {}  # by case id, or "" for all: the time before which no recording serves
    rescore_obstacle: str | None = None  # what an abandoned attempt found against the stored outputs
    trigger: str | None = None
    list_only: bool = False  # load the file and name its suites
    follows: bool = False  # an earlier load of the file named this suite, and this load must agree with it
    alone: bool = False  # no other suite may load or run meanwhile
    restarts: int = 0

    def overlaps(self, other: "RunRequest") -> bool:
        return self.path == other.path and (self.suite == other.suite or None in (self.suite, other.suite))

    def merged_with(self, older: "RunRequest") -> "RunRequest":
        """Merge with an older request that this one replaces, keeping its fresh-call flags."""
        reuse = "none" if "none" in (self.reuse, older.reuse) else self.reuse
        return replace(
            self,
            suite=self.suite if self.suite == older.suite else None,
            reuse=reuse,
            fresh_items=() if reuse == "none" else (*older.fresh_items, *self.fresh_items),
            fresh_judge=self.fresh_judge or older.fresh_judge,
            live_since=older.live_since | self.live_since,
        )


class PreloadPlan(Record, frozen=True):
    """The third-party `modules` that can be imported ahead of a suite, as long as its code still has `imports`."""

    modules: tuple[str, ...] = ()
    imports: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()  # evaltui's own, which any suite may share


class Command(Struct, frozen=True, tag=True):
    """A message from the parent to a worker."""


class PreloadCommand(Command, frozen=True):
    """Import evaltui's own libraries of these kinds, and a suite's third-party modules. Answered by `Ready`."""

    libraries: tuple[str, ...] = ()
    plan: PreloadPlan = PreloadPlan()


class Fork(Command, frozen=True):
    """Fork a worker, which takes the file descriptors that come with this message as its own channel."""

    idle: bool  # its job is not known yet


class Reap(Command, frozen=True):
    """End a fork and all that it started. Answered by `Reaped`."""

    pid: int


class Job(Command, frozen=True):
    """Load the file, unless this process has, and run the suite."""

    request: RunRequest
    settings: Settings
    root: str
    watching: bool
    in_parallel: bool  # other suites may load or run at the same time
    others_pending: bool = False  # some are running or queued by now
    watching_since_ns: int = 0
    project_changes: dict[str, int] | None = None  # under watch, when each file last changed, in nanoseconds
    followed_folders: tuple[str, ...] | None = None  # in which to ask the system who opens and writes files
    session: str = ""  # the id of this watch or command
    earlier_requests: dict[str, float] = {}  # that replaced workers still have in flight, with their start times
    earlier_files: tuple[str, ...] = ()  # that those workers have written


class SetSlots(Command, frozen=True):
    """Keep at most `count` items in flight. The worker's `SlotsWanted` repeats the `number`."""

    count: int
    number: int


class Permit(Command, frozen=True):
    id: int
    refusal: str | None = None


class ControlItems(Command, frozen=True):
    """A page of the items of the control, or of the baseline."""

    items: tuple[ItemResult, ...]
    next_start: int | None  # None on the last page
    target: str | None  # the label of the target that made them


class Stop(Command, frozen=True):
    """Interrupt the calls in flight, let their `finally` blocks run, and exit."""

    drain: bool = False  # first let the model requests in flight finish, and answer with `Draining`


class Ready(Event, frozen=True):
    """The process has started, or has done a `PreloadCommand`."""

    pid: int
    can_fork: bool


class Reaped(Event, frozen=True):
    code: int


class FileLoaded(Event, frozen=True):
    suite_lines: dict[str, int | None]  # where each suite is written, by its name
    shared: bool  # the process now waits to be forked for each suite; else it goes on to run one
    variants: tuple[Variant, ...] = ()


class SlotsWanted(Event, frozen=True):
    """How many items the worker could run at once. Sent before the first item, and whenever a figure changes."""

    wanted: int
    in_use: int = 0
    number: int = 0
    alone: bool = False  # the suite has `concurrency=1`


class PermitWanted(Event, frozen=True):
    """Asks to write a file, to call a model under the caps or a provider's limits, or to hear when a request ends."""

    id: int
    kind: PermitKind
    subject: str  # the path, the provider, a judgement's key, or the name of an earlier worker's request


class PermitReturned(Event, frozen=True):
    """A request has ended, or a call was never sent."""

    kind: PermitKind
    subject: str


class ControlWanted(Event, frozen=True):
    """A scorer has read `run.control`. Answered by `ControlItems`."""

    start: int


class Spent(Event, frozen=True):
    """What a live reply cost, under `--max-cost`."""

    model: str
    dollars: float | None


class Recorded(Event, frozen=True):
    """A model's reply for the `--record` file."""

    recording: Raw  # a `Recording`, whose module only a run with `--record` needs


class Draining(Event, frozen=True):
    """The model requests that a stopped worker waits for, with their start times."""

    requests: dict[str, float]
    written: list[str]  # files that its `finally` blocks may yet change
    exclusive: bool  # what it has left to clean up may disturb its successor


class RequestsEnded(Event, frozen=True):
    names: list[str]


class SuiteStarted(Event, frozen=True):
    plan: SuitePlan
    target_note: str | None = None  # why the target is called again


class UnseenReads(Struct, frozen=True):
    """The ways in which a target may read files that Python does not see it open."""

    declared: tuple[str, ...] = ()  # `depends_on`, as absolute paths and globs
    named: tuple[str, ...] = ()  # the folders and globs that its code names
    local_ports: tuple[int, ...] = ()  # of the servers on this machine that it connects to
    child_process: bool = False
    native_code: bool = False
    http_target: bool = False  # the local server is the agent itself

    @property
    def may_read_any_file(self) -> bool:
        return self.child_process or self.native_code or bool(self.local_ports)


class Observed(Event, frozen=True):
    """New dependencies with their signatures, and the files that the suite wrote."""

    dependencies: list[tuple[Dependency, str]]
    written: tuple[str, ...] = ()
    unseen: UnseenReads = UnseenReads()
    own_changes: ChangeTimes = {}  # all that the worker has made so far, if the system tells
    foreign_changes: ChangeTimes = {}  # and all that other processes have


class LogOpened(Event, frozen=True):
    """A logging library writes this file, which needs no permit: suites can share a log that none of them reads."""

    path: str


class SecretFound(Event, frozen=True):
    """A key that the parent must mask too, in what a crashed worker wrote past Python's streams."""

    encoded: list[int]  # its bytes, which the masking of events leaves alone


class Warned(Event, frozen=True):
    message: str


class SuiteEnded(Event, frozen=True):
    ending: SuiteEnd
    preload_plan: PreloadPlan | None = None
    target_note: str | None = None


class RestartNeeded(Event, frozen=True):
    """Asks for a new worker, since this process may not give the right result."""

    cause: RestartCause
    rescore_obstacle: str | None = None  # if the cause is that reused outputs turned out to be unproven


class WorkerExited(Event, frozen=True):
    """Made by the parent when a process is gone."""


AnyCommand = PreloadCommand | Fork | Reap | Job | SetSlots | ControlItems | Permit | Stop
_AnyEvent = (
    Ready
    | Reaped
    | FileLoaded
    | SlotsWanted
    | PermitWanted
    | PermitReturned
    | ControlWanted
    | Spent
    | Recorded
    | Draining
    | RequestsEnded
    | SuiteStarted
    | Progressed
    | Observed
    | LogOpened
    | SecretFound
    | Warned
    | SuiteEnded
    | RestartNeeded
)


def decode_event(line: bytes) -> Event:
    """Decode a worker's line, with whatever has the shape of a key masked."""
    return _event_decoder().decode(mask_shapes(line))


@cache
def _event_decoder() -> "msgspec.json.Decoder[Event]":
    """Made on first use, since it takes a while and a worker needs none."""
    return msgspec.json.Decoder(_AnyEvent)
