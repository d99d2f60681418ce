"""Sends a request to a model, whether it is scripted or on a server."""

from __future__ import annotations

from time import monotonic

from msgspec import to_builtins
from msgspec.structs import replace

from evaltui.context.call import CallContext, CallRole, ItemContext, current, milliseconds
from evaltui.context.spans import OpenSpan, TargetCall
from evaltui.core.errors import ModelError, SuiteError
from evaltui.core.locations import Location
from evaltui.core.secrets import redact
from evaltui.core.text import one_line
from evaltui.llm import transport
from evaltui.llm.agent_calls import replay_or_send
from evaltui.llm.endpoint import Endpoint, Misconfigured, read_environment, resolve
from evaltui.llm.limiter import active_limiter
from evaltui.llm.options import Options
from evaltui.llm.providers import split_model
from evaltui.llm.request import REFUSED, ModelReply, ModelRequest
from evaltui.llm.retrying_request import RetryingRequest
from evaltui.llm.scripted import ScriptedModel
from evaltui.results.records import Attempt
from evaltui.traces.messages import Message


def current_context(role: CallRole) -> CallContext:
    """Return the context of the call in progress, or else make one for this model call alone."""
    context = current.get()
    if context is None:
        context = CallContext(ItemContext(), role)
        context.begin("the model call")
    return context


class Client:
    """A model with its options, and the line of the user's code that named it."""

    __slots__ = ("_resolved", "options", "where")

    def __init__(self, options: Options, where: Location | None) -> None:
        self.options = options
        self.where = where
        self._resolved: tuple[dict[str, str], Endpoint] | None = None
        if isinstance(options.model, str):
            transport.load()  # not left to `check`, which never sees a model that the user's own function calls

    def check(self) -> None:
        """Raise `SuiteError` if the model's name, address or key cannot be used."""
        try:
            self.endpoint()
        except ModelError as error:
            raise SuiteError(str(error), self.where) from None

    def endpoint(self) -> Endpoint | None:
        """Where requests go, by the environment as it is now. None for a scripted model."""
        model = self.options.model
        if isinstance(model, ScriptedModel):
            return None
        if model is None:
            raise ModelError('no model is given. Pass model="provider/name".')
        environment, resolved = read_environment(split_model(model, self.options.base_url)[0]), self._resolved
        if resolved is None or resolved[0] != environment:
            try:
                resolved = self._resolved = environment, resolve(model, self.options, environment)
            except Misconfigured as problem:
                raise ModelError(redact(str(problem))) from None
        return resolved[1]

    def complete(self, request: ModelRequest, endpoint: Endpoint | None, context: CallContext) -> ModelReply:
        """Get one whole reply, and record it as an attempt and, for a target, as a span. Raises if it is unusable."""
        if not isinstance(context, TargetCall) or context.recorder is None:
            return self._complete(request, endpoint, context)
        tools = [to_builtins(tool) for tool in request.tools]
        asked = {"system": request.instructions, "messages": request.messages, "tools": tools}
        with OpenSpan(context.recorder, "model", self.options.label, asked) as span:
            reply = self._complete(request, endpoint, context, span)
            calls = tuple(replace(call, finished=False) for call in reply.tool_calls)
            span.update(output=Message("assistant", reply.text, calls, reply.reasoning))
        return reply

    def _complete(
        self, request: ModelRequest, endpoint: Endpoint | None, context: CallContext, span: OpenSpan | None = None
    ) -> ModelReply:
        stats = context.ensure_stats()
        stats.model = self.options.label
        if endpoint is None:
            reply = self._run_script(request, context)
        elif context.role == "target":
            reply = replay_or_send(request, endpoint, self.options, context, span)
        else:  # a judge's replies are cached once they have proved valid
            reply = RetryingRequest(endpoint, self.options, request, context).run()
        stats.reply = redact(reply.text)
        if reply.unusable:
            reject_last_attempt(context, f"the reply {reply.unusable}")
            said = f" It said: {one_line(stats.reply, 200)}" if reply.unusable is REFUSED and reply.text else ""
            raise ModelError(redact(f"The reply of {stats.model} {reply.unusable}.{said}"))
        return reply

    def _run_script(self, request: ModelRequest, context: CallContext) -> ModelReply:
        model = self.options.model
        assert isinstance(model, ScriptedModel)
        active_limiter.get().admit(context, None)
        context.ensure_stats().live += 1
        started, problem = monotonic(), None
        try:
            reply = model.answer(request)
        except Exception as error:
            problem = str(error)
            raise
        finally:
            context.ensure_stats().attempts.append(Attempt(milliseconds(monotonic() - started), problem))
        if monotonic() > context.deadline:
            raise context.timed_out()
        return reply


def reject_last_attempt(context: CallContext, problem: str) -> None:
    """Mark the last recorded attempt as failed, and keep its reply with it."""
    stats = context.ensure_stats()
    stats.attempts[-1] = replace(stats.attempts[-1], error=problem, reply=stats.reply)
