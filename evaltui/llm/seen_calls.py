"""Replays, limits, counts and records the model requests that the hooks see in the user's own SDKs."""

from __future__ import annotations

import os
import threading
import time
from contextlib import ExitStack, suppress
from typing import NoReturn
from urllib.parse import urlsplit

from evaltui.context import thread_pool
from evaltui.context.call import CallContext, ItemContext
from evaltui.context.waiting import wait
from evaltui.llm.in_flight import Superseded
from evaltui.llm.limiter import CallLimiter, active_limiter
from evaltui.llm.providers import CUSTOM, PROVIDERS
from evaltui.replay.exchange import Handler, RecordedReply, SeenRequest, Ticket
from evaltui.results.records import Usage


class SeenCalls(Handler):
    """`limiter` takes the calls that belong to no item."""

    def __init__(self, limiter: CallLimiter) -> None:
        self._limiter = limiter

    def begin(self, request: SeenRequest, caller: CallContext | None) -> Ticket:
        ticket = self._ticket(request, caller)
        try:
            return ticket.open()
        except Superseded:  # an error now would cancel the item's other requests, which are still on their way
            wait(ticket.context, "stopping", threading.Event().wait, queueing=False)
            raise

    async def begin_async(self, request: SeenRequest, caller: CallContext | None) -> Ticket:
        import asyncio

        ticket = self._ticket(request, caller)
        try:
            if not ticket.may_wait():
                return ticket.open()
            opening = thread_pool.run(ticket.open)
            try:
                return await asyncio.shield(opening)
            except asyncio.CancelledError:
                opening.add_done_callback(lambda done: None if done.exception() else ticket.cancel())
                raise
        except Superseded:
            await asyncio.Event().wait()  # until the item is interrupted
            raise

    def _ticket(self, request: SeenRequest, caller: CallContext | None) -> SeenCall:
        if caller is not None and caller.item_context.case_id:
            return SeenCall(request, caller, active_limiter.get(self._limiter))
        return SeenCall(request, caller or CallContext(ItemContext(), "target"), self._limiter)


class SeenCall(Ticket):
    def __init__(self, request: SeenRequest, context: CallContext, limiter: CallLimiter) -> None:
        self._request, self.context, self._limiter = request, context, limiter
        body = request.body | {"headers": request.headers} if request.headers else request.body
        self._call = limiter.replayer.call(context, request.url, body)
        self._call.read_timeout = request.read_timeout
        self._held = ExitStack()

    def may_wait(self) -> bool:
        return self._limiter.shared.may_wait(self._call.name)

    def open(self) -> SeenCall:
        """Find the recorded reply, or else wait until the request may be sent. Raises if it may not."""
        call, limiter, context = self._call, self._limiter, self.context
        self.reply = limiter.recorded_reply(call, context)
        if self.reply is None:
            with ExitStack() as held:
                held.callback(call.discard)
                if limiter.shared.settings.providers:
                    held.enter_context(limiter.shared.request_slot(context, _provider_of(self._request.url), None))
                limiter.check_price(context, self._request.model, self._request.url)
                limiter.admit(context, None)
                try:
                    held.enter_context(limiter.in_flight.tracking(call.name, context.item_context))
                except Superseded:
                    limiter.count_unsent(context)
                    raise
                call.start()
                self._held = held.pop_all()
        self.note, self.start_ms = call.note, call.timed.start_ms if call.timed else None
        return self

    def deliver(self, elapsed_ms: float) -> None:
        if seconds := self._call.advance(elapsed_ms):
            time.sleep(seconds)

    async def deliver_async(self, elapsed_ms: float) -> None:
        await self._call.advance_async(elapsed_ms)

    def read_past_end(self) -> NoReturn:
        self._limiter.refuse(self.context, self._call.read_past_end())

    def set_aside(self, partial: RecordedReply) -> None:
        with self._held:
            self._call.save(partial)

    def completed(self, reply: RecordedReply, usage: Usage | None) -> None:
        with self._held:
            self._call.save(reply)
            self._limiter.bill(self.context, usage or Usage(self._request.model, 0, 0))

    def failed(self, problem: str, usage: Usage | None) -> None:
        with self._held:
            if usage is not None:
                self._limiter.bill(self.context, usage)

    def cancel(self) -> None:
        """Give up a request that was let through after its task had been cancelled."""
        if self.reply is None:
            with self._held:
                self._limiter.count_unsent(self.context)


def _provider_of(url: str) -> str:
    """The name under which `[tool.evaltui.providers]` limits requests to this address."""
    host = urlsplit(url).netloc
    for provider in PROVIDERS.values():
        with suppress(ValueError):
            if host == urlsplit(os.environ.get(provider.url_variable or "") or provider.url or "").netloc:
                return provider.name
    return "azure" if host.endswith(".azure.com") else CUSTOM.name
