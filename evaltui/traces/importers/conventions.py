"""Reads a span's attributes by the GenAI, OpenInference, OpenLLMetry, Vercel, Google ADK and Langfuse conventions."""

from collections.abc import Iterable
from typing import Any

from evaltui.traces.importers.exported import Attributes, Event, ExportedSpan, Operation, decoded
from evaltui.traces.shapes import get, parsed, word

# Where conventions disagree, the first attribute that a span has wins.
_KIND = (
    *("openinference.span.kind", "gen_ai.operation.name", "langfuse.observation.type", "traceloop.span.kind"),
    *("llm.request.type", "ai.operationId"),
)
_KINDS = {
    **dict.fromkeys(("llm", "chat", "generate_content", "text_completion", "completion", "generation"), "model"),
    **dict.fromkeys(("dogenerate", "dostream"), "model"),
    **dict.fromkeys(("tool", "execute_tool", "toolcall"), "tool"),
    **dict.fromkeys(("retriever", "retrieval"), "retrieval"),
    **dict.fromkeys(("embedding", "embeddings", "doembed"), "embedding"),
}
_ANY_INPUT = ("langfuse.observation.input", "input.value", "traceloop.entity.input", "langfuse.trace.input")
_ANY_OUTPUT = ("langfuse.observation.output", "output.value", "traceloop.entity.output", "langfuse.trace.output")
_MESSAGES_IN = ("gen_ai.input.messages", "ai.prompt.messages", "gcp.vertex.agent.llm_request", "gen_ai.prompt")
_MESSAGES_OUT = ("gen_ai.output.messages", "gcp.vertex.agent.llm_response", "gen_ai.completion")
_ARGUMENTS = ("gen_ai.tool.call.arguments", "ai.toolCall.args", "ai.toolCall.input", "gcp.vertex.agent.tool_call_args")
_RESULT = ("gen_ai.tool.call.result", "ai.toolCall.result", "ai.toolCall.output", "gcp.vertex.agent.tool_response")
_TOOL_NAME = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
_CALL_ID = ("gen_ai.tool.call.id", "ai.toolCall.id", "tool.id", "tool_call.id")
_MODEL = ("gen_ai.response.model", "llm.model_name", "langfuse.observation.model.name", "ai.response.model")
_MODEL_ASKED = ("gen_ai.request.model", "ai.model.id", "embedding.model_name")
_TOKENS = (
    (
        *("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
        *("ai.usage.inputTokens", "ai.usage.promptTokens"),
    ),
    (
        *("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
        *("ai.usage.outputTokens", "ai.usage.completionTokens"),
    ),
    (
        *("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"),
        *("llm.token_count.prompt_details.cache_read", "ai.usage.cachedInputTokens"),
    ),
)
_FINISH = (
    *("gen_ai.response.finish_reasons", "gen_ai.completion.0.finish_reason"),
    *("llm.finish_reason", "ai.response.finishReason"),
)
_SESSION = (
    *("session.id", "langfuse.session.id", "traceloop.association.properties.session_id"),
    *("ai.telemetry.metadata.sessionId", "gcp.vertex.agent.session_id", "gen_ai.conversation.id"),
)
_MODEL_SIGNS = (
    *("gen_ai.request.model", "gen_ai.system", "gcp.vertex.agent.llm_request", "gen_ai.prompt.0.role"),
    *_MESSAGES_IN,
)
_SIGNS = frozenset((*_KIND, *_MODEL_SIGNS, *_ANY_INPUT, *_ANY_OUTPUT, "final_result"))
_INDEXED = (
    *("llm.input_messages.", "llm.output_messages.", "llm.tools.", "llm.request.functions."),
    *("retrieval.documents.", "gen_ai.prompt.", "gen_ai.completion."),
)
_USERS_PREFIXES = (
    *("traceloop.association.properties.", "ai.telemetry.metadata."),
    *("langfuse.trace.metadata.", "langfuse.observation.metadata."),
)
_CONVENTION_PREFIXES = (
    *("gen_ai.", "llm.", "ai.", "input.", "output.", "openinference.", "traceloop.", "langfuse.", "gcp.vertex."),
    *("tool.", "retrieval.", "embedding.", "logfire.", "pydantic_ai.", "otel.", "telemetry.", "process.", "openai."),
    *("final_result", "model_request_parameters", "all_messages_events", "events", "tool_arguments", "tool_response"),
)
_BLOCK_KEYS = ("text", "toolUse", "toolResult", "reasoningContent", "image", "document")
REDACTED = "__REDACTED__"


def is_agent_work(span: ExportedSpan) -> bool:
    """Whether a convention describes the span, as opposed to a web request or a database query around it."""
    return not _SIGNS.isdisjoint(span.attributes)


def session_of(span: ExportedSpan) -> tuple[int, int, str] | None:
    """Return the span's conversation id after two numbers that rank it. The least of a trace's spans counts."""
    for rank, name in enumerate(_SESSION):
        if found := span.attributes.get(name):
            return rank, span.start_ns or 0, str(found)
    return None


def metadata_of(attributes: Attributes) -> Attributes:
    """Return the attributes that describe a run, without those that hold its content."""
    kept = {}
    for name, value in attributes.items():
        if name.startswith(_USERS_PREFIXES):
            kept[name.split(".", 3)[3]] = value
        elif name == "metadata" and type(own := parsed(value)) is dict:
            kept.update(own)
        elif value is not None and (not name.startswith(_CONVENTION_PREFIXES) or name == "gen_ai.agent.name"):
            kept[name] = value
    return kept


def finish_reasons(span: ExportedSpan) -> list[Any]:
    reasons = parsed(_first(span.attributes, *_FINISH))
    return reasons if type(reasons) is list else [reasons]


def how_to_record(spans: Iterable[ExportedSpan]) -> str:
    """Name the setting that makes this trace's instrumentation record messages."""
    names = {name for span in spans for name in span.attributes}
    if "langfuse.observation.type" in names:
        return "Export the observations with their input and output, and leave capture_input and capture_output on"
    if "gen_ai.tool.definitions" in names and "metadata" in names:
        return "Unset LANGSMITH_HIDE_INPUTS and LANGSMITH_HIDE_OUTPUTS"
    if "openinference.span.kind" in names:
        return "Unset OPENINFERENCE_HIDE_INPUTS, OPENINFERENCE_HIDE_OUTPUTS and the other OPENINFERENCE_HIDE_ settings"
    if "ai.operationId" in names:
        return "Turn on recordInputs and recordOutputs in the AI SDK's telemetry settings"
    if not names.isdisjoint(("traceloop.span.kind", "llm.request.type", "gen_ai.is_streaming", "llm.is_streaming")):
        return "Set TRACELOOP_TRACE_CONTENT=true"
    if "logfire.json_schema" in names:
        return "Set include_content=True in pydantic-ai's InstrumentationSettings"
    if "gcp.vertex.agent.llm_request" in names:
        return "Set ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS=true"
    return (
        "Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY and "
        "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental, or load the exported logs too if they hold it"
    )


def read_operation(span: ExportedSpan) -> Operation:
    attributes = span.attributes
    for name, fields in span.events:
        if name.endswith(("operation.details", "content.prompt", "content.completion")):
            attributes = fields | attributes
    kind = _kind(attributes)
    asked, answered = _from_events(span.events)
    if kind == "tool":
        args = _first(attributes, *_ARGUMENTS, "tool_arguments", *_ANY_INPUT)
        result = _first(attributes, *_RESULT, "tool_response", *_ANY_OUTPUT)
        if args is None and asked:  # Strands
            args, result = asked[0].get("content"), answered[0].get("content") if answered else None
            if type(blocks := parsed(result)) is list and all(word(block, "text") for block in blocks):
                result = "\n".join(block["text"] for block in blocks)
        name = _first(attributes, *_TOOL_NAME) or (span.name or "").removeprefix("execute_tool ")
        return Operation(
            span, kind, str(name), decoded(args), decoded(result), call_id=_first(attributes, *_CALL_ID) or ""
        )
    indexed = _indexed(attributes)
    documents: list[Any] = []
    tools: list[Any] = []
    if indexed:
        asked = _indexed_messages(indexed, "llm.input_messages", "gen_ai.prompt") or asked
        answered = _indexed_messages(indexed, "llm.output_messages", "gen_ai.completion") or answered
        documents = [get(entry, "document", "content") for entry in _in_order(indexed.get("retrieval.documents"))]
        tools = _in_order(indexed.get("llm.tools") or indexed.get("llm.request.functions"))
    operation = Operation(
        span,
        kind,
        str((kind in ("model", "embedding") and _first(attributes, *_MODEL, *_MODEL_ASKED)) or span.name),
        decoded(_first(attributes, *_MESSAGES_IN)) or asked or decoded(_first(attributes, *_ANY_INPUT, "ai.prompt")),
        decoded(_first(attributes, "final_result", *_MESSAGES_OUT)) or answered or documents or None,
        decoded(attributes.get("gen_ai.system_instructions")),
        decoded(_first(attributes, "gen_ai.tool.definitions", "ai.prompt.tools")) or tools,
        tokens=_tokens(attributes),
    )
    if operation.output is None:
        other = _first(attributes, "gen_ai.retrieval.documents", *_ANY_OUTPUT)
        operation.output = _vercel_reply(attributes) or decoded(other)
    return operation


def _kind(attributes: Attributes) -> Any:
    """The first kind that a convention gives the span. One with a model's attributes and no kind is a model call."""
    is_labelled = False
    for name in _KIND:
        if label := attributes.get(name):
            is_labelled = True
            if known := _KINDS.get(str(label).rpartition(".")[2].lower()):
                return known
    return "step" if is_labelled or attributes.keys().isdisjoint(_MODEL_SIGNS) else "model"


def _first(attributes: Attributes, *names: str) -> Any:
    for name in names:
        if name in attributes and (value := attributes[name]) is not None and value != REDACTED:
            return value
    return None


def _tokens(attributes: Attributes) -> tuple[int, int, int] | None:
    used, written, cached = [_first(attributes, *names) for names in _TOKENS]
    if type(details := parsed(attributes.get("langfuse.observation.usage_details"))) is dict:
        counts = {name: number for name, number in details.items() if type(number) is int}
        # Langfuse splits a total into parts that do not overlap, such as `input` and `input_cached_tokens`.
        used = sum(counts[name] for name in counts if "input" in name or name == "prompt_tokens") or used
        written = sum(counts[name] for name in counts if "output" in name or name == "completion_tokens") or written
        cached = sum(counts[name] for name in counts if "cached" in name or "cache_read" in name) or cached
    try:
        return (int(used or 0), int(written or 0), int(cached or 0)) if used or written else None
    except (TypeError, ValueError):
        return None


def _vercel_reply(attributes: Attributes) -> Any:
    text, calls = _first(attributes, "ai.response.text", "ai.response.object"), attributes.get("ai.response.toolCalls")
    if type(calls := parsed(calls)) is list and calls:
        parts = [{"type": "text", "text": text or ""}, *({**call, "type": "tool-call"} for call in calls)]
        return [{"role": "assistant", "content": parts}]
    return None if text is None else [{"role": "assistant", "content": text}]


def _from_events(events: list[Event]) -> tuple[list[Any], list[Any]]:
    """Return the messages sent and received, where each is an event, as the GenAI conventions had it until 1.36."""
    asked, answered = [], []
    for name, fields in events:
        if name == "gen_ai.choice" and not fields.get("index"):
            message = decoded(fields.get("message"))
            message = message if type(message) is dict else {"content": message}
            if message.get("content") is not None or (message.get("tool_calls") or fields.get("tool_calls")):
                answered.append({"tool_calls": decoded(fields.get("tool_calls")), **message, "role": "assistant"})
        elif name.startswith("gen_ai.") and name.endswith(".message") and fields.keys() & {"content", "tool_calls"}:
            content, role = fields.get("content"), name.split(".")[1]
            blocks = parsed(content)
            is_blocks = type(blocks) is list and any(get(blocks[0], key) for key in _BLOCK_KEYS if blocks)
            message = {"role": role, "content": blocks if is_blocks else content}
            if role == "tool":  # Strands puts Bedrock's results in the content, with their ids
                message |= {"role": "user"} if is_blocks else {"tool_call_id": fields.get("id")}
            asked.append({**message, "tool_calls": decoded(fields.get("tool_calls"))})
    return asked, answered


def _indexed(attributes: Attributes) -> dict[str, Any]:
    """Nest attributes such as `llm.input_messages.0.message.role` as dicts, under their prefix."""
    nested: dict[str, Any] = {}
    for name, value in attributes.items():
        if name.startswith(_INDEXED):
            prefix = next(prefix for prefix in _INDEXED if name.startswith(prefix))
            *path, last = name[len(prefix) :].split(".")
            place = nested.setdefault(prefix[:-1], {})
            for key in path:
                if type(place.get(key)) is not dict:
                    place[key] = {}
                place = place[key]
            place.setdefault(last, value)
    return nested


def _in_order(by_index: Any) -> list[Any]:
    if type(by_index) is not dict:
        return []
    return [by_index[key] for key in sorted(filter(str.isdecimal, by_index), key=int)]


def _indexed_messages(indexed: dict[str, Any], *prefixes: str) -> list[Any]:
    """Return indexed messages as OpenAI's chat dicts, or none if their start was dropped or their text is hidden."""
    for prefix in prefixes:
        entries = [entry.get("message", entry) for entry in _in_order(indexed.get(prefix)) if type(entry) is dict]
        usual = "user" if prefix.endswith(("prompt", "input_messages")) else "assistant"
        is_whole = entries and (usual == "assistant" or "0" in indexed[prefix] or "1" in indexed[prefix])
        messages = [_chat_message(entry, usual) for entry in entries if is_whole]
        has_content = any(message["content"] or "tool_calls" in message for message in messages)
        if has_content and REDACTED not in repr(messages):
            return messages
    return []


def _chat_message(entry: dict[str, Any], usual_role: str) -> dict[str, Any]:
    parts = [part.get("message_content", part) for part in _in_order(entry.get("contents"))]
    content = "\n".join(map(str, _in_order(entry.get("content")))) or entry.get("content")
    if content is None and parts:
        content = [{"type": "text", **part} for part in parts if part.get("type") != "tool_use"]
    elif type(blocks := parsed(content)) is list and blocks and all(get(block, "type") for block in blocks):
        content = blocks if usual_role == "user" else content  # OpenLLMetry writes a request's blocks as JSON
    calls = [call.get("tool_call", call) for call in _in_order(entry.get("tool_calls"))]
    if name := entry.get("function_call_name") or get(entry, "function_call", "name"):
        arguments = entry.get("function_call_arguments_json") or get(entry, "function_call", "arguments")
        calls.append({"name": name, "arguments": arguments})
    role = str(entry.get("role") or usual_role).lower()
    role = {"model": "assistant", "tool-call": "assistant", "tool-response": "tool"}.get(role, role)
    of_tools = {"tool_calls": calls, "tool_call_id": entry.get("tool_call_id")}
    return {"role": role, "content": content} | {name: value for name, value in of_tools.items() if value}
