"""Finds the spans in one JSON value of any export format."""

import re
from base64 import b64decode
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from typing import Any

from evaltui.traces.importers.exported import Attributes, Event, ExportedSpan, decoded
from evaltui.traces.shapes import first_value, get, parsed

# A trace's id, and a function that reads one of its spans. Spans outside the sample are never read.
Found = tuple[str, Callable[[], ExportedSpan]]

_REMOTE_PARENT = 0x200  # in OTLP's span flags
_BASE64_ID = re.compile(r"[\w+/-]{11}=|[\w+/-]{22}==")


class UnknownFormat(ValueError):
    """A JSON value is no span and holds none."""


def spans_in(value: Any) -> Iterator[Found]:
    if type(value) is list:
        for member in value:
            yield from spans_in(member)
    elif type(value) is not dict:
        raise UnknownFormat
    elif not value.keys().isdisjoint(("resourceSpans", "resource_spans", "batches")):
        yield from _otlp_spans(first_value(value, "resourceSpans", "resource_spans", "batches") or ())
    elif "resourceLogs" in value:
        yield from _otlp_logs(value["resourceLogs"])
    elif "processes" in value and "spans" in value:
        yield from ((_id(span["traceID"]), partial(_jaeger, span, value["processes"])) for span in value["spans"])
    elif "run_type" in value:
        yield from _langsmith_runs(value, None)
    elif "observations" in value:
        yield from _langfuse_trace(value.get("trace") or value, value["observations"])
    else:
        yield from _single_spans(value)


def _single_spans(value: dict[str, Any]) -> Iterator[Found]:
    trace_id = first_value(value, "trace_id", "traceId") or get(value, "context", "trace_id")
    if "severity_number" in value:  # a log record of the console exporter
        if trace_id and value.get("event_name"):
            yield (
                _id(trace_id),
                partial(_log, value["span_id"], value["event_name"], value["attributes"], value["body"]),
            )
    elif trace_id and "type" in value and "id" in value:
        yield str(trace_id), partial(_langfuse, value)
    elif trace_id and "name" in value and value.keys() & {"attributes", "start_time", "startTimeUnixNano"}:
        yield _id(trace_id), partial(_otlp if "spanId" in value else _console, value, {})
    elif key := next((key for key in ("data", "spans", "runs", "traces", "trace", "result") if key in value), None):
        yield from spans_in(value[key])
    elif value and value.keys().isdisjoint(("resourceMetrics", "resource_metrics")):
        raise UnknownFormat


def _id(text: str) -> str:
    if text.endswith("=") and _BASE64_ID.fullmatch(text):
        return b64decode(text.replace("-", "+").replace("_", "/")).hex()
    return text.lower().removeprefix("0x")


def _parent_id(text: str | None) -> str | None:
    return _id(text) if text and text.strip("0x") else None


def _nanoseconds(time: Any) -> int | None:
    if not time:
        return None
    if type(time) is str and not time.isdecimal():
        time = datetime.fromisoformat(time.removesuffix(" UTC"))
    if isinstance(time, datetime):
        return round((time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp() * 1e6) * 1000
    return int(time) or None


def _is_entry(kind: Any) -> bool:
    """Whether a span is a server's or a consumer's, by the kind's name or by its number in OTLP."""
    name = str(kind).lower()
    return name in ("2", "5") or name.endswith(("server", "consumer"))


def _error(status: Any) -> str | None:
    if not status:
        return None
    code = get(status, "code") or get(status, "status_code")
    if code != 2 and not str(code).upper().endswith("ERROR"):
        return None
    return str(get(status, "message") or get(status, "description") or "")


def _otlp_spans(batches: Any) -> Iterator[Found]:
    for batch in batches:
        resource = _attributes(get(batch, "resource", "attributes"))
        for scope in first_value(batch, "scopeSpans", "scope_spans", "instrumentationLibrarySpans") or ():
            for span in scope.get("spans") or ():
                yield _id(span.get("traceId") or span["trace_id"]), partial(_otlp, span, resource)


def _otlp(span: dict[str, Any], resource: Attributes) -> ExportedSpan:
    return ExportedSpan(
        _id(span.get("spanId") or span["span_id"]),
        _parent_id(span.get("parentSpanId") or span.get("parent_span_id")),
        span.get("name") or "",
        _nanoseconds(span.get("startTimeUnixNano") or span.get("start_time_unix_nano")),
        _nanoseconds(span.get("endTimeUnixNano") or span.get("end_time_unix_nano")),
        _attributes(span.get("attributes")),
        _events(span.get("events")),
        _error(span.get("status")),
        resource,
        bool(int(span.get("flags") or 0) & _REMOTE_PARENT) or _is_entry(span.get("kind")),
        bool(first_value(span, "droppedAttributesCount", "dropped_attributes_count")),
    )


def _events(events: Any) -> list[Event]:
    return [
        (first_value(event, "name", "event_name") or "", _attributes(event.get("attributes"))) for event in events or ()
    ]


def _attributes(attributes: Any) -> Attributes:
    if type(attributes) is dict:
        return attributes
    return {pair["key"]: _any_value(pair.get("value")) for pair in attributes or ()}


def _any_value(value: Any) -> Any:
    for kind, held in (value or {}).items():
        if kind == "stringValue":
            return held
        if kind.startswith("array"):
            return [_any_value(member) for member in held.get("values") or ()]
        if kind.startswith("kvlist"):
            return _attributes(held.get("values"))
        return int(held) if kind.startswith("int") else held
    return None


def _otlp_logs(batches: Any) -> Iterator[Found]:
    for batch in batches:
        for record in (record for scope in batch.get("scopeLogs") or () for record in scope.get("logRecords") or ()):
            attributes = _attributes(record.get("attributes"))
            name = record.get("eventName") or attributes.get("event.name")
            if name and record.get("traceId") and record.get("spanId"):
                body = _any_value(record.get("body"))
                yield _id(record["traceId"]), partial(_log, record["spanId"], name, attributes, body)


def _log(span_id: str, name: str, attributes: Attributes | None, body: Any) -> ExportedSpan:
    body = parsed(body)
    fields = {**(attributes or {}), **(body if type(body) is dict else {})}
    return ExportedSpan(_id(span_id), None, None, None, None, {}, [(name, fields)])


def _console(span: dict[str, Any], resource: Attributes) -> ExportedSpan:
    """Read a span as Python's console exporter writes it, or one of a flat list with the same names."""
    return ExportedSpan(
        _id(span.get("span_id") or span["context"]["span_id"]),
        _parent_id(first_value(span, "parent_id", "parent_span_id")),
        span["name"],
        _nanoseconds(span.get("start_time")),
        _nanoseconds(span.get("end_time")),
        _attributes(span.get("attributes")),
        _events(first_value(span, "events", "span_events")),
        _error(span.get("status")),
        _attributes(get(span, "resource", "attributes")) if "resource" in span else resource,
        _is_entry(span.get("kind")),
    )


def _jaeger(span: dict[str, Any], processes: dict[str, Any]) -> ExportedSpan:
    def by_key(pairs: Any) -> Attributes:
        return {pair["key"]: pair.get("value") for pair in pairs or ()}

    tags, process = by_key(span.get("tags")), processes.get(span.get("processID", "")) or {}
    logs = [by_key(log.get("fields")) for log in span.get("logs") or ()]
    failed = tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR"
    return ExportedSpan(
        _id(span["spanID"]),
        next((_id(reference["spanID"]) for reference in span.get("references") or ()), None),
        span["operationName"],
        span["startTime"] * 1000,
        (span["startTime"] + span["duration"]) * 1000,
        tags,
        [(str(fields.get("event")), fields) for fields in logs],
        tags.get("otel.status_description", "") if failed else None,
        {"service.name": process.get("serviceName"), **by_key(process.get("tags"))},
        _is_entry(tags.get("span.kind")),
    )


def _langfuse_trace(trace: dict[str, Any], observations: list[Any]) -> Iterator[Found]:
    """Yield the observations, and a span around them for the trace's own input, output and session."""
    trace_id = str(trace["id"])
    around = {**trace, "id": f"trace {trace_id}", "type": "SPAN"}
    yield trace_id, partial(_langfuse, around)
    ids = {get(observation, "id") for observation in observations}
    for observation in observations:
        if type(observation) is dict:  # a list of traces has only their ids
            parent_id = first_value(observation, "parentObservationId", "parent_observation_id")
            yield trace_id, partial(_langfuse, observation, None if parent_id in ids else around["id"])


def _langfuse(row: dict[str, Any], parent_id: str | None = None) -> ExportedSpan:
    """Read an observation into the attributes that Langfuse's own SDK puts on spans."""
    given, returned, metadata = (
        None if (value := decoded(row.get(key))) == "null" else value for key in ("input", "output", "metadata")
    )
    metadata = dict(metadata) if type(metadata) is dict else {}
    original, resource = (parsed(metadata.pop(key, None)) for key in ("attributes", "resourceAttributes"))
    attributes = {
        **(original if type(original) is dict else {}),
        "langfuse.observation.type": row["type"],
        "langfuse.observation.input": given,
        "langfuse.observation.output": returned,
        "langfuse.observation.model.name": first_value(row, "model", "providedModelName", "provided_model_name"),
        "langfuse.observation.usage_details": first_value(row, "usageDetails", "usage_details", "usage"),
        "session.id": first_value(row, "sessionId", "session_id"),
        "user.id": first_value(row, "userId", "user_id"),
        "metadata": metadata | {key: row[key] for key in ("environment", "release", "version", "tags") if row.get(key)},
    }
    return ExportedSpan(
        str(row["id"]),
        parent_id or first_value(row, "parentObservationId", "parent_observation_id") or None,
        row.get("name") or "",
        _nanoseconds(first_value(row, "startTime", "start_time")),
        _nanoseconds(first_value(row, "endTime", "end_time")),
        attributes,
        error=str(first_value(row, "statusMessage", "status_message") or "") if row.get("level") == "ERROR" else None,
        resource=resource if type(resource) is dict else {},
    )


def _langsmith_runs(run: dict[str, Any], parent: dict[str, Any] | None) -> Iterator[Found]:
    if parent is not None:
        run = {**run, "trace_id": parent["trace_id"], "parent_run_id": parent["id"]}
    elif not run.get("trace_id"):
        root_id = str(run.get("dotted_order") or "").partition(".")[0].partition("Z")[2]
        run = {**run, "trace_id": root_id or run.get("parent_run_id") or run["id"]}
    yield str(run["trace_id"]), partial(_langsmith, run)
    for child in run.get("child_runs") or ():
        yield from _langsmith_runs(child, run)


def _langsmith(run: dict[str, Any]) -> ExportedSpan:
    """Read a run into OpenInference's attributes."""
    extra, outputs = parsed(run.get("extra")), parsed(run.get("outputs"))
    metadata = get(extra, "metadata") or {}
    usage = get(outputs, "usage_metadata") or metadata.get("usage_metadata")
    counted = run if run.get("prompt_tokens") else get(outputs, "llm_output", "token_usage")
    attributes = {
        "openinference.span.kind": run["run_type"],
        "input.value": parsed(run.get("inputs")) or None,
        "output.value": (
            outputs["output"] if type(outputs) is dict and outputs.keys() == {"output"} else outputs or None
        ),
        "llm.model_name": metadata.get("ls_model_name"),
        "llm.token_count.prompt": get(counted, "prompt_tokens") or get(usage, "input_tokens"),
        "llm.token_count.completion": get(counted, "completion_tokens") or get(usage, "output_tokens"),
        "gen_ai.tool.definitions": get(extra, "invocation_params", "tools"),
        # The run's own `session_id` is its project.
        "session.id": first_value(metadata, "thread_id", "session_id", "conversation_id"),
        "metadata": metadata | ({"tags": run["tags"]} if run.get("tags") else {}),
    }
    parent_id = run.get("parent_run_id")
    times = _nanoseconds(run.get("start_time")), _nanoseconds(run.get("end_time"))
    name, error = run.get("name") or "", run.get("error") or None
    return ExportedSpan(str(run["id"]), str(parent_id) if parent_id else None, name, *times, attributes, error=error)
