"""Replays and records the requests of an `Agent`, which evaltui's own client sends and so no hook sees."""

from __future__ import annotations

import json
import time
from typing import Any

import msgspec
from msgspec.structs import replace

from evaltui.analysis.pricing import priced
from evaltui.context.call import CallContext
from evaltui.context.spans import OpenSpan
from evaltui.core.media import as_attachment
from evaltui.llm.endpoint import Endpoint
from evaltui.llm.limiter import active_limiter
from evaltui.llm.options import Options
from evaltui.llm.request import ModelReply, ModelRequest, outcome_text
from evaltui.llm.retrying_request import RetryingRequest
from evaltui.llm.schemas import schema_forms
from evaltui.replay.exchange import RecordedReply
from evaltui.replay.keys import digest
from evaltui.results.records import Attempt, Usage
from evaltui.traces.messages import Message, ToolCall


def replay_or_send(
    request: ModelRequest, endpoint: Endpoint, options: Options, context: CallContext, span: OpenSpan | None
) -> ModelReply:
    limiter, stats = active_limiter.get(), context.ensure_stats()
    server = f"{endpoint.address}?{digest(repr(endpoint.identity))}"  # with its headers, which may choose the model
    call = limiter.replayer.call(context, server, describe_request(request, options))
    recorded = limiter.recorded_reply(call, context)
    if span is not None:
        span.update(replayed=recorded is not None, note=call.note)
    if recorded is not None:
        time.sleep(call.advance(recorded.duration_ms))
        reply = msgspec.convert(json.loads(recorded.body), ModelReply)
        stats.cached += 1
        stats.attempts.append(Attempt(recorded.duration_ms, cached=True))
    else:
        with limiter.in_flight.tracking(call.name, context.item_context):
            try:
                call.start()
                reply = RetryingRequest(endpoint, options, request, context).run()
                if not (reply.unusable or reply.invalid):
                    body = json.dumps(msgspec.to_builtins(reply))
                    call.save(RecordedReply(200, {}, stats.attempts[-1].duration_ms, body))
            finally:
                call.discard()
    if span is not None and reply.tokens is not None:
        span.update(usage=priced(Usage(options.label, *reply.tokens), endpoint.address, reply.cost))
    return reply


def describe_request(request: ModelRequest, options: Options) -> dict[str, Any]:
    """All of a request that can change its reply, in a form that does not depend on the protocol."""
    fields = {
        "model": options.label,
        "instructions": request.instructions,
        "messages": [_as_sent(message) for message in request.messages],
        "tools": request.tools or None,
        "schema": request.schema and schema_forms(request.schema).digest,
        "max_tokens": options.max_tokens,
        "temperature": options.temperature,
        "extra_body": options.extra_body,
    }
    return {name: value for name, value in fields.items() if value is not None}


def _as_sent(message: Message) -> Message:
    calls = tuple(ToolCall(call.name, call.args, outcome_text(call)) for call in message.tool_calls)
    attachments = tuple(f"{held.placeholder} {held.digest}" for held in map(as_attachment, message.attachments))
    return replace(message, tool_calls=calls, id="", attachments=attachments)
