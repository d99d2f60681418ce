"""What a running suite tells its display, as lines of JSON."""

from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from evaltui.core.secrets import mask_shapes, redact_known_json
from evaltui.core.values import to_data
from evaltui.results.records import ItemResult, Record, ScorerResult, Spending, StepResult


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


class Progressed(Event, frozen=True):
    """Finished and running items, sent often as a sign of life. An item's index is `case * repeat + trial`."""

    indexes: tuple[int, ...] = ()
    items: tuple[ItemResult, ...] = ()
    active: dict[int, ItemProgress] | None = None  # None: as before
    spending: Spending | None = None


E = TypeVar("E", bound=Struct)

_encoder = msgspec.json.Encoder()


def encode_event(event: Struct) -> bytes:
    """Encode an event as one line, with the known keys masked. Everything that is shown or stored passes through here.

    The receiver must apply `mask_shapes` to the line. That takes longer, and the sender is the busier of the two.
    """
    try:
        line = _encoder.encode_lines([event])
    except UnicodeEncodeError:  # a lone surrogate in some text
        data: Any = to_data(msgspec.to_builtins(event))
        line = _encoder.encode_lines([data])
    return redact_known_json(line)


def as_received(event: E) -> E:
    """The event as another process would get it, with keys masked."""
    return msgspec.json.decode(mask_shapes(encode_event(event)), type=type(event))
