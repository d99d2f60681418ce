"""What a running suite tells its display, as lines of JSON."""

from typing import Any, TypeVar, cast

import msgspec
from msgspec import Struct

from evaltui.base.secrets import redact_json
from evaltui.base.values import to_data
from evaltui.results.records import Ending, ItemResult, Record, ScorerResult, Spending, StepResult, SuitePlan


class ItemProgress(Record, frozen=True):
    """An item under way. `item` holds its input, then its output, then each finished scorer's result."""

    item: ItemResult
    scorer_id: str | None  # None while the target runs
    step: str
    elapsed_ms: float  # in this step
    steps: tuple[StepResult, ...] = ()  # that this scorer has finished
    waiting: str | None = None  # such as "rate limited, retrying in 2 s"

    @property
    def results(self) -> dict[str, ScorerResult]:
        return self.item.results


class Event(Struct, frozen=True, omit_defaults=True, tag=True):
    pass


class WorkerStarted(Event, frozen=True):
    pid: int


class FileLoaded(Event, frozen=True):
    suite_names: tuple[str, ...]


class SuiteStarted(Event, frozen=True):
    plan: SuitePlan
    target_note: str | None = None  # why the target is called again


class Progressed(Event, frozen=True):
    """Sent many times a second, also as a sign of life. An item's index is `case * repeat + trial`."""

    indexes: tuple[int, ...] = ()
    items: tuple[ItemResult, ...] = ()
    active: dict[int, ItemProgress] | None = None  # None: as before
    spending: Spending | None = None


class Observed(Event, frozen=True):
    """New dependencies with their signatures, and the files that the suite wrote."""

    dependencies: dict[str, str]
    written: tuple[str, ...] = ()


class Warned(Event, frozen=True):
    message: str


class WarmUp(Record, frozen=True):
    """What a standby worker can import ahead of a suite, while the suite's code still has `imports`."""

    modules: tuple[str, ...] = ()
    imports: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()  # evaltui's own, which any suite may share


class SuiteEnded(Event, frozen=True):
    ending: Ending
    warm_up: WarmUp | None = None
    target_note: str | None = None


class RestartNeeded(Event, frozen=True):
    """Nothing was called yet, and this worker cannot give the right result."""

    cold: bool  # its early imports are the cause; otherwise a file changed during loading


class WorkerExited(Event, frozen=True):
    code: int


AnyEvent = (
    WorkerStarted
    | FileLoaded
    | SuiteStarted
    | Progressed
    | Observed
    | Warned
    | SuiteEnded
    | RestartNeeded
    | WorkerExited
)

E = TypeVar("E", bound=Event)

_encoder = msgspec.json.Encoder()
decode_event = msgspec.json.Decoder(AnyEvent).decode


def encode_event(event: Event) -> bytes:
    """One line, with keys masked. Everything that is shown or stored passes through here."""
    try:
        encoded = _encoder.encode(event)
    except UnicodeEncodeError:  # a lone surrogate in some text
        data: Any = to_data(msgspec.to_builtins(event))
        encoded = _encoder.encode(data)
    return redact_json(encoded) + b"\n"


def as_received(event: E) -> E:
    """The event as another process would get it, with keys masked."""
    return cast(E, decode_event(encode_event(event)))
