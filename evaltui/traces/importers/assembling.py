"""Assembles the exported spans of one trace into what the agent was asked, did and answered."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from evaltui.core.text import one_line
from evaltui.core.values import to_text
from evaltui.results.records import Span, Usage
from evaltui.traces.importers import conventions, payloads
from evaltui.traces.importers.exported import ExportedSpan, Operation
from evaltui.traces.messages import Message
from evaltui.traces.requested_calls import with_requested_calls
from evaltui.traces.shapes import get
from evaltui.traces.trace import Trace, call_of


class TracedRun(NamedTuple):
    """One run of an agent. `messages` end with the question, and are empty if it was not recorded."""

    messages: tuple[Message, ...]
    answer: Any
    trace: Trace
    start_ns: int
    latency_ms: float | None
    documents: list[str] | None
    metadata: dict[str, Any]


def assemble(exported: Sequence[ExportedSpan]) -> TracedRun:
    start_ns = min((span.start_ns for span in exported if span.start_ns), default=0)
    end_ns = max((span.end_ns for span in exported if span.end_ns), default=0)
    ordered = _parents_first(exported)
    operations = _without_doubles(_operations(ordered))
    spans = [_typed_span(operation, start_ns) for operation in operations]
    calls = [pair for pair in zip(operations, spans, strict=True) if pair[0].kind in ("model", "tool")]
    models = [span for operation, span in calls if operation.kind == "model"]
    around = _steps_around([operation for operation, _ in calls], operations)
    # A model call inside a tool is the tool's own, and neither hears the user nor answers.
    outer = [span for operation, span in calls if operation.kind == "model" and not _is_in_tool(operation)]
    messages, answer = _question(around, outer), _answer(around, outer)
    trace = Trace(_with_results(spans), total_tokens=_total_tokens(around, models))
    trace = replace(trace, unseen_tools=_why_tools_are_unseen(models, spans, exported))
    if problem := _why_unscorable(messages, answer, around, outer, exported):
        trace = replace(trace, problem=problem)
    elif not trace.unseen_tools and models and any(span.kind == "tool" for span in trace.spans):
        trace = replace(trace, tool_evidence="all")
    found = [operation.output for operation in operations if operation.kind == "retrieval"]
    documents = [text for output in found for text in payloads.documents_in(output)]
    latency_ms = (end_ns - start_ns) / 1e6 if end_ns and start_ns else None
    metadata = _metadata(ordered[0], around or operations[:1], models)
    return TracedRun(messages, answer, trace, start_ns, latency_ms, documents if any(found) else None, metadata)


def _parents_first(spans: Sequence[ExportedSpan]) -> list[ExportedSpan]:
    """Sort by start, with each span after its parent even where clocks disagree."""
    by_id, placed = {span.id: span for span in spans}, dict[str, ExportedSpan]()
    for span in sorted(spans, key=lambda span: span.start_ns or 0):
        line: dict[str, ExportedSpan] = {}
        ancestor: ExportedSpan | None = span
        while ancestor and ancestor.id not in placed and ancestor.id not in line:
            line[ancestor.id] = ancestor
            ancestor = by_id.get(ancestor.parent_id or "")
        placed.update(reversed(line.items()))
    return list(placed.values())


def _operations(spans: Sequence[ExportedSpan]) -> list[Operation]:
    """Read the spans that a convention describes. The children of any other move up to its parent."""
    nearest: dict[str | None, Operation | None] = {}
    operations = []
    for span in spans:
        parent = nearest[span.id] = nearest.get(span.parent_id)
        if conventions.is_agent_work(span):
            operation = nearest[span.id] = conventions.read_operation(span)
            operation.parent = parent
            operations.append(operation)
    return operations


def _without_doubles(operations: list[Operation]) -> list[Operation]:
    """Keep one span for a call that two instrumentations recorded, one inside the other, so that it counts once."""
    inner: dict[int, list[Operation]] = {}
    dropped: set[int] = set()
    if all(operation.parent is None or operation.parent.kind == "step" for operation in operations):
        return operations
    for operation in reversed(operations):
        twins = inner.pop(id(operation), [])
        if len(twins) == 1:
            _take_missing(operation, twins[0])
            dropped.add(id(twins[0]))
        elif twins and operation.kind == "model":
            operation.kind, operation.name = "step", operation.span.name or operation.name
        outer = next((above for above in _ancestors(operation) if above.kind != "step"), None)
        if outer and outer.kind == operation.kind == "model":
            inner.setdefault(id(outer), []).append(operation)
        elif outer and outer.kind == "model" and operation.kind == "step":
            inner.setdefault(id(outer), []).extend(twins if len(twins) > 1 else ())
        elif outer is operation.parent and outer and _is_same_tool_call(outer, operation):
            inner.setdefault(id(outer), []).append(operation)
    kept = [operation for operation in operations if id(operation) not in dropped]
    for operation in kept:  # some frameworks keep a model's span open while the tools that it asked for run
        above = (outer for outer in _ancestors(operation) if id(outer) not in dropped and outer.kind != "model")
        operation.parent = next(above, None)
    return kept


def _is_same_tool_call(outer: Operation, inner: Operation) -> bool:
    is_same_tool = outer.kind == inner.kind == "tool" and outer.name == inner.name
    return is_same_tool and (outer.input == inner.input or None in (outer.input, inner.input))


def _take_missing(outer: Operation, inner: Operation) -> None:
    if outer.kind == "model":
        outer.input = outer.input if payloads.request_messages(outer.input) else inner.input
        outer.output = outer.output if payloads.reply_message(outer.output) else inner.output
        outer.name = outer.name if inner.name == inner.span.name else inner.name
    else:
        outer.input = inner.input if outer.input is None else outer.input
        outer.output = inner.output if outer.output is None else outer.output
        outer.span.error = _error(outer.span) or _error(inner.span)
    outer.tokens, outer.tools = inner.tokens or outer.tokens, outer.tools or inner.tools
    outer.system, outer.call_id = outer.system or inner.system, outer.call_id or inner.call_id


def _ancestors(operation: Operation) -> Iterator[Operation]:
    while operation.parent is not None:
        operation = operation.parent
        yield operation


def _is_in_tool(operation: Operation) -> bool:
    return any(outer.kind == "tool" for outer in _ancestors(operation))


def _steps_around(calls: list[Operation], operations: list[Operation]) -> list[Operation]:
    """Return the steps that hold all the calls, the outermost first. Their input and output are the whole run's."""
    if not calls:
        first = operations[0]
        return [
            first,
            *(inner for inner in operations if inner.parent is first and first.input is first.output is None),
        ]
    shared = set.intersection(*({id(outer) for outer in _ancestors(call)} for call in calls))
    return [operation for operation in operations if id(operation) in shared]


def _error(span: ExportedSpan) -> str | None:
    attributes = span.attributes
    flagged = attributes.get("langfuse.observation.level") == "ERROR" or attributes.get("gen_ai.tool.status") == "error"
    if span.error is None and not flagged and not attributes.get("error.type"):
        return None
    raised = (fields.get("exception.message") for name, fields in span.events if name == "exception")
    said = attributes.get("langfuse.observation.status_message") or attributes.get("error.type")
    return str(span.error or next(raised, None) or said or "it failed")


def _typed_span(operation: Operation, origin_ns: int) -> Span:
    exported, kind, input, output = operation.span, operation.kind, operation.input, operation.output
    if kind == "model":
        messages = payloads.request_messages(input)
        if not operation.system:
            system = "\n".join(message.content for message in messages if message.role == "system")
        elif type(operation.system) is list:
            system = "\n".join(str(get(part, "content") or get(part, "text") or part) for part in operation.system)
        else:
            system = str(operation.system)
        spoken = tuple(message for message in messages if message.role != "system")
        input = {"system": system, "messages": spoken, "tools": payloads.request_tools(operation.tools, input)}
        output = payloads.reply_message(output)
        asked_for_tools = any(reason in payloads.ASKS_FOR_TOOLS for reason in conventions.finish_reasons(exported))
        if output and asked_for_tools and not output.tool_calls and "final_result" not in repr(operation.output):
            output = None  # the text was recorded without the calls
    elif kind == "embedding":
        input, output = {"texts": payloads.documents_in(input)}, "embeddings"
    elif kind == "tool":
        input = payloads.call_arguments(input)
        if call := payloads.call_in_message(output):
            output, exported.error = call.result, exported.error or call.error
    start, end = exported.start_ns, exported.end_ns
    is_model = kind in ("model", "embedding")
    return Span(
        id=exported.id,
        parent_id=operation.parent.span.id if operation.parent else None,
        kind="model" if is_model else "tool" if kind == "tool" else "step",
        name=operation.name,
        start_ms=(start - origin_ns) / 1e6 if start else None,
        duration_ms=(end - start) / 1e6 if start and end else None,
        input=input,
        output=output,
        error=_error(exported),
        usage=Usage(operation.name, *operation.tokens) if is_model and operation.tokens else None,
        replayed=False,
        call_id=str(operation.call_id),
    )


def _with_results(spans: list[Span]) -> tuple[Span, ...]:
    """Add the calls that only the models' messages show, and the results that were only sent back to a model."""
    joined = list(with_requested_calls(spans))
    lacking = {
        index: call_of(span)
        for index, span in enumerate(joined)
        if span.kind == "tool" and span.output is span.error is None
    }
    if lacking:
        requests = (span.input["messages"] for span in spans if span.kind == "model" and "messages" in span.input)
        calls = (call for messages in requests for message in messages for call in message.tool_calls)
        sent_back = {call.id: call for call in calls if call.id and call.finished}
        for index, call in lacking.items():
            if (shown := sent_back.get(call.id)) and shown.name in (call.name, "unknown"):
                joined[index] = replace(joined[index], output=shown.result, error=shown.error, finished=True)
    return tuple(joined)


def _question(around: list[Operation], models: list[Span]) -> tuple[Message, ...]:
    """Prefer what the agent was given to what it sent the model, which may be a filled template."""
    given = next(filter(None, (payloads.question_in(step.input) for step in around)), ())
    requests = [span.input for span in models if any(message.role == "user" for message in span.input["messages"])]
    if given:
        asked = _up_to_question(given)[-1].content
        requests = [request for request in requests if _up_to_question(request["messages"])[-1].content == asked]
    if not requests:
        data = next((payloads.call_arguments(step.input) for step in around if step.input), None)
        return _up_to_question(given) if given else (Message("user", to_text(data)),) if data else ()
    system = (Message("system", requests[0]["system"]),) if requests[0]["system"] else ()
    sent = _up_to_question(requests[0]["messages"])
    return _up_to_question(given) if len(given) > len(system + sent) else system + sent


def _up_to_question(messages: tuple[Message, ...]) -> tuple[Message, ...]:
    return messages[: max(index for index, message in enumerate(messages) if message.role == "user") + 1]


def _answer(around: list[Operation], models: list[Span]) -> Any:
    """Prefer what the agent returned to the model's last reply, which it may have changed."""
    reply = models[-1].output if models and not models[-1].error else None
    is_final = reply is not None and all(call.finished for call in reply.tool_calls)
    text = reply.content if is_final and reply else None
    answers = (payloads.answer_in(step.output, text) for step in around)
    return next((answer for answer in answers if answer is not None), text)


def _total_tokens(around: list[Operation], models: list[Span]) -> int | None:
    """Return an agent span's own count, which repeats those of its model calls if they have any."""
    counts = (sum(step.tokens[:2]) for step in around if step.tokens)
    return None if any(span.usage for span in models) else next(counts, None)


def _why_tools_are_unseen(models: list[Span], spans: list[Span], exported: Sequence[ExportedSpan]) -> str | None:
    if any(span.output is None and not span.error for span in models):
        return f"the trace does not show what every model call replied. {conventions.how_to_record(exported)}"
    if not models and not any(span.kind == "tool" for span in spans):
        return "the trace has no span of a model or a tool. Instrument the model's client"
    if any(span.dropped_attributes for span in exported if conventions.is_agent_work(span)):
        return "the exporter dropped some of a span's attributes. Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"
    return None


def _why_unscorable(
    messages: tuple[Message, ...],
    answer: Any,
    around: list[Operation],
    models: list[Span],
    exported: Sequence[ExportedSpan],
) -> str | None:
    outermost = [*(span for span in exported if not span.parent_id), *(step.span for step in around[:2])]
    errors = [*map(_error, outermost), *(span.error for span in models[-1:] if answer is None)]
    if error := next(filter(None, errors), None):
        return f"the traced run failed: {one_line(error, 500)}"
    if messages and answer is not None:
        return None
    if messages and models and models[-1].output is not None:
        return "the trace ends with a tool call, before any answer, so there is no evidence of one."
    if any(span.dropped_attributes or len(span.attributes) == 128 for span in exported):  # the SDK's usual limit
        return "the exporter dropped messages, so there is no evidence. Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT."
    lacking = "answer" if messages else "content" if answer is None else "question"
    return f"the trace shows no {lacking}, so there is no evidence. {conventions.how_to_record(exported)}."


def _metadata(root: ExportedSpan, steps: list[Operation], models: list[Span]) -> dict[str, Any]:
    metadata: dict[str, Any] = {"model": models[-1].name} if models else {}
    for span in (*(step.span for step in reversed(steps)), root):
        metadata |= conventions.metadata_of(span.resource) | conventions.metadata_of(span.attributes)
    return metadata
