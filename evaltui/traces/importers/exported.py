"""A span as an export holds it, and what its attributes say, whatever the format and the convention."""

from contextlib import suppress
from dataclasses import dataclass, field
from json import loads
from typing import Any, Literal

from evaltui.traces.shapes import parsed

Attributes = dict[str, Any]
Event = tuple[str, Attributes]  # its name, and its attributes joined with its body


@dataclass(slots=True)
class ExportedSpan:
    """A span in OpenTelemetry's terms. One with no `name` holds only events, which were exported apart as logs."""

    id: str
    parent_id: str | None
    name: str | None
    start_ns: int | None
    end_ns: int | None
    attributes: Attributes
    events: list[Event] = field(default_factory=list)
    error: str | None = None
    resource: Attributes = field(default_factory=dict)
    is_entry: bool = False  # the work began here, although the span has a parent in another service
    dropped_attributes: bool = False


@dataclass(slots=True)
class Operation:
    """What a span did. `input` and `output` are in the framework's own shape, and None if they were not recorded."""

    span: ExportedSpan
    kind: Literal["model", "tool", "step", "retrieval", "embedding"]
    name: str
    input: Any
    output: Any
    system: Any = None
    tools: Any = None
    call_id: str = ""
    tokens: tuple[int, int, int] | None = None  # input, output, and the cached part of the input
    parent: "Operation | None" = None


def decoded(value: Any) -> Any:
    """Undo the one or two layers of JSON text that an exporter may put around a value."""
    if type(value) is not str:
        return value
    if value.startswith('"'):
        with suppress(ValueError):
            value = loads(value)
    return parsed(value)
