"""Finds the recorded reply to a model request, and records the replies of those that go live."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable
from functools import cache
from math import inf
from time import perf_counter, time
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from evaltui.context.branches import current_branch
from evaltui.context.call import CallContext, ItemContext, current
from evaltui.context.spans import TargetCall
from evaltui.core import secrets
from evaltui.core.errors import ModelError
from evaltui.core.lazy import lazy_pattern
from evaltui.core.prefixes import shared_start
from evaltui.core.text import age
from evaltui.replay.exchange import RecordedReply
from evaltui.replay.keys import digest, first_difference, normalise, to_store, with_placeholders, without_placeholders
from evaltui.replay.recording import Owner, Recording, Recordings
from evaltui.replay.timing import TimedCall, has_own_timer
from evaltui.replay.validity import Validity, is_private

_DISTANT_SECONDS = 60  # a library's timer with this much left, such as LangChain's on a silent stream, is no limit
_BEFORE_ROUTE = lazy_pattern(r"^.*?/v\d\w*(?=/)")  # such as a proxy's prefix, which CI may not have


class NotRecorded(ModelError):
    """The file given to `--replay` has no reply for a request."""


class OwnerCalls:
    """The calls that one item has made so far."""

    def __init__(self) -> None:
        self.taken: dict[str, set[int]] = {}  # the occurrences of each key
        self.numbers = Counter[tuple[str, str]]()  # by caller and branch
        self.timed: list[TimedCall] = []  # of the turn in progress


class Replayer:
    """Serves the calls of one suite file: first while it loads, and after `begin_suite` those of one suite.

    With `file_name`, `recordings` is that file, and nothing may go live. `on_reply` hears of every reply that is used.
    """

    def __init__(
        self,
        path: str = "",
        recordings: Recordings | None = None,
        validity: Validity | None = None,
        *,
        file_name: str | None = None,
        on_reply: Callable[[Recording], None] | None = None,
        warn: Callable[[str], None] = lambda message: None,
    ) -> None:
        self.recordings, self.validity = recordings, validity or Validity()
        self.file_name, self.on_reply, self.warn = file_name, on_reply, warn
        self.owner = Owner(path)
        self.began = self.run_at = time()
        self.depends_on: Callable[[], str] = str
        self.needs_real_time: Callable[[bool], bool] = lambda on_thread: False
        self.start_over: Callable[[], None] = lambda: None  # asks for a run in which no partial reply serves
        self.is_own_server: Callable[[str], bool] = lambda url: False
        self.oldest: float | None = None  # when the oldest recording of another session that has served was made
        self.lock = threading.RLock()
        self._outside_items = ItemContext()

    def begin_suite(self, name: str, depends_on: Callable[[], str], needs_real_time: Callable[[bool], bool]) -> None:
        """Start on a suite. `depends_on` digests its files, and is called only for a request to a private host.

        `needs_real_time` says whether a replay must take as long as its recording, given whether the target has handed
        the call to another thread.
        """
        self.needs_real_time = cache(needs_real_time)
        self.owner, self.run_at, self.depends_on = replace(self.owner, suite=name), time(), cache(depends_on)
        self._outside_items = ItemContext()

    def call(
        self, context: CallContext, url: str, body: dict[str, Any], *, is_judgement: bool = False
    ) -> ReplayableCall:
        """Identify a request. `url` is empty for a judgement, which has one reply however often it is asked for."""
        item_context = context.item_context if context.item_context.case_id else self._outside_items
        return ReplayableCall(self, context, item_context, url, body, is_judgement)


class ReplayableCall:
    """One model request. If `find` gives no recorded reply, the caller sends it, then calls `save` and `discard`."""

    def __init__(
        self,
        replayer: Replayer,
        context: CallContext,
        item_context: ItemContext,
        url: str,
        body: dict[str, Any],
        is_judgement: bool,
    ) -> None:
        self._replayer, self._context, self._url, self._is_judgement = replayer, context, url, is_judgement
        self._thread_id = item_context.thread_id
        self._owner = replace(replayer.owner, case=item_context.case_id, trial=item_context.trial)
        self._caller = context.name or context.role
        self._branch = current_branch(item_context)
        self._is_handed_over = current.get() is not context or any(branch.is_thread for branch in self._branch.lineage)
        self._branch_name = self._branch.name if context.role == "target" else ""
        route = _BEFORE_ROUTE.sub("", urlsplit(url).path)
        self._request, self._masked = normalise(body | {"route": route}, self._thread_id, replayer.began)
        self._key = digest(self._request)
        self._depends_on = replayer.depends_on() if url and is_private(url) else ""
        self._server = f"{url}#{self._depends_on}"
        with replayer.lock:
            self._calls = item_context.model_calls = item_context.model_calls or OwnerCalls()
            self._number = self._calls.numbers[self._caller, self._branch_name]
            self._calls.numbers[self._caller, self._branch_name] += 1
        self._occurrence = 0
        self._sent_at = 0.0
        self._is_saved = False
        self._replayed_at = self._skipped_ms = 0.0
        self._is_real_time = False  # because of an asyncio timer
        self.read_timeout: float | None = None  # of the client, in seconds
        self.timed: TimedCall | None = None
        self.note: str | None = None  # for the span
        self.name = digest(self._key, self._server, repr(self._owner))  # the same in a worker and its successor
        # A thread that items share may have been given any item's work.
        self._is_on_shared_thread = bool(self._owner.suite and not self._owner.case)
        if self._is_on_shared_thread and replayer.recordings and not replayer.file_name:
            replayer.warn(f"{self._owner.suite} calls a model from a thread that items share, so those calls are live.")

    @property
    def not_before(self) -> float:
        """The earliest time at which a request can have been sent whose reply serves this one."""
        return self._replayer.validity.not_before(self._owner.case)

    def find(self) -> RecordedReply | None:
        """Return the recorded reply, or None if the request must be sent. Raises `NotRecorded` if it may not be."""
        replayer = self._replayer
        source = (
            replayer.recordings if replayer.file_name or not (self._is_on_shared_thread or self._is_judgement) else None
        )
        stored = source.with_key(self._owner, self._key) if source else []
        objections = [self._objection(recording) for recording in stored]
        recording = self._take([recording for recording, why in zip(stored, objections, strict=True) if not why])
        if recording is None:
            if source and not replayer.validity.is_live(self._owner.case):
                self._explain_miss(source, next(filter(None, objections), None))
            return None
        self._start_clock(recording)
        self._replayed_at = perf_counter()
        self._end()
        self._describe_replay(recording)
        if replayer.on_reply is not None:
            replayer.on_reply(self._recording(recording.reply))
        return _with_text(recording.reply, lambda text: without_placeholders(text, self._thread_id))

    def advance(self, elapsed_ms: float) -> float:
        """Move a replay on to this time of its recording. Returns the seconds that the caller must wait for that."""
        if self.timed is None:
            return 0.0
        if self._is_real_time or self._replayer.needs_real_time(self._is_handed_over):
            return max(self._replayed_at + (elapsed_ms - self._skipped_ms) / 1000 - perf_counter(), 0.0)
        self._skipped_ms = elapsed_ms
        self.timed.end(elapsed_ms)
        return 0.0

    async def advance_async(self, elapsed_ms: float) -> None:
        """Do as `advance` does, and wait. A timer of the target's, such as a time-out, must see the time pass."""
        import asyncio

        if self.timed and not self._is_real_time:
            if not self._skipped_ms:
                await asyncio.sleep(0)  # a task that was started beside this one sets its timer
            horizon = self.timed.late_at_start + elapsed_ms / 1000 + _DISTANT_SECONDS
            if self._replayer.needs_real_time(True):  # the timer may be the user's own, and span the whole item
                horizon = self._context.item_context.timeout
            self._is_real_time = has_own_timer(self._context, horizon)
        if seconds := self.advance(elapsed_ms):
            await asyncio.sleep(seconds)

    def read_past_end(self) -> NotRecorded:
        """Return the error for code that reads more of a stream than was recorded, and have the run start over."""
        why = "the stream is read further than it was"
        if name := self._replayer.file_name:
            return NotRecorded(f"{name} has only a part of this reply: {why}. Record it again with --record {name}.")
        self._replayer.start_over()
        return NotRecorded(f"The recording has only a part of this reply: {why}.")

    def start(self) -> None:
        """Note that the request leaves now."""
        self._sent_at = time()
        self._start_clock(None)

    def save(self, reply: RecordedReply) -> None:
        """Record the reply. A stream may be saved in part, and later once more."""
        if not self._is_saved:
            self._end()
        replayer, self._is_saved = self._replayer, True
        store = None if self._is_on_shared_thread or self._is_judgement else replayer.recordings
        if store is None and replayer.on_reply is None:
            return
        text = _distinct_text(reply)
        if with_placeholders(text, self._thread_id) != text:
            reply = _with_text(reply, lambda text: with_placeholders(text, self._thread_id))
            text = _distinct_text(reply)
        # Masked, it would pass a check for leaks that the real reply fails.
        if secrets.holds_secret(text.encode(errors="replace")):
            replayer.warn(
                f"A model's reply in {self._owner.suite or self._owner.path} holds a key, so it is not recorded."
            )
            return
        recording = self._recording(reply)
        if store is not None:
            store.add(recording)
        if replayer.on_reply is not None:
            replayer.on_reply(recording)

    def discard(self) -> None:
        """Give the request's place back unless its reply was saved, so that a retry counts as the same call."""
        if self._is_saved:
            return
        self._end()
        with self._replayer.lock:
            self._calls.taken.get(self._key, set()).discard(self._occurrence)
            self._calls.numbers[self._caller, self._branch_name] -= 1

    def _objection(self, recording: Recording) -> str | None:
        """Say why a recording of this request may not be replayed, or return None if it may."""
        replayer = self._replayer
        # A time-out as long as the recorded one passes, since blank lines that are not recorded may have met it.
        limit = self.read_timeout
        if limit is not None and limit < min(recording.reply.longest_silence_ms / 1000, recording.read_timeout or inf):
            return f"the recorded reply took longer than the client's time-out of {limit:g} s"
        if replayer.file_name:
            is_same = not recording.depends_on or recording.depends_on == replayer.depends_on().partition(":")[0]
            return None if is_same else "a file of depends_on has changed"
        if is_private(self._url) and replayer.is_own_server(self._url):
            return "the suite's own code is the server"
        if recording.server != self._server:
            is_same_address = recording.server.partition("#")[0] == self._url
            return "a file of depends_on has changed" if is_same_address else "it was recorded from another address"
        return replayer.validity.objection(recording, self._owner.case)

    def _take(self, usable: list[Recording]) -> Recording | None:
        """Choose among the recordings of this request, and claim its occurrence, or a new one if none is left."""
        own = [recording for recording in usable if recording.owner == self._owner]
        choices = own or self._borrowed(usable)
        if self._is_judgement:
            return next(iter(choices), None)
        with self._replayer.lock:
            taken = self._calls.taken.setdefault(self._key, set())
            left = [recording for recording in choices if recording.occurrence not in taken]
            chosen = min(
                left, key=lambda recording: (recording.branch != self._branch_name, recording.occurrence), default=None
            )
            self._occurrence = chosen.occurrence if chosen else min(set(range(len(taken) + 1)) - taken)
            taken.add(self._occurrence)
        return chosen

    def _borrowed(self, usable: list[Recording]) -> list[Recording]:
        """Return the recordings of the one other item that made this request: a cached call's, or a renamed case's.

        Items of one run, and trials of one case, are separate samples, and never share a reply.
        """
        owner, replayer = self._owner, self._replayer
        if replayer.validity.is_live(owner.case):
            return []
        earlier = [recording for recording in usable if recording.sent_at < replayer.began]
        earlier = [recording for recording in earlier if recording.owner.suite == owner.suite] or earlier
        earlier = [recording for recording in earlier if recording.owner.case == owner.case] or earlier
        if any(recording.owner.case == owner.case for recording in earlier):
            earlier = [recording for recording in earlier if recording.owner.trial == owner.trial]
        last_run = max((recording.run_at for recording in earlier), default=0.0)
        earlier = [recording for recording in earlier if recording.run_at == last_run]
        return earlier if len({recording.owner for recording in earlier}) == 1 else []

    def _explain_miss(self, source: Recordings, objection: str | None) -> None:
        last = source.last_request(self._owner, self._caller, self._branch_name, self._number)
        why = objection
        if last is not None and last[0] != self._key:
            old, new = msgspec.json.decode(last[1]), msgspec.json.decode(to_store(self._request))
            why = first_difference(old, new) or "a key in it differs"
        if name := self._replayer.file_name:
            why = why or ("it is made more often than it was" if self._occurrence else "no such call was recorded")
            raise NotRecorded(f"{name} has no reply for this request: {why}. Record it again with --record {name}.")
        self.note = why and f"sent live: {why}"

    def _describe_replay(self, recording: Recording) -> None:
        replayer, notes = self._replayer, []
        if recording.sent_at and recording.session != replayer.validity.session:
            replayer.oldest = min(recording.sent_at, replayer.oldest or recording.sent_at)
            notes.append(f"recorded {age(time() - recording.sent_at)} ago")
        if self._masked:
            notes.append(f"matched without {' and '.join(self._masked)}")
        self.note = "; ".join(notes) or None

    def _start_clock(self, recording: Recording | None) -> None:
        context, calls = self._context, self._calls
        if isinstance(context, TargetCall) and context.recorder is not None:
            with self._replayer.lock:
                if calls.timed and calls.timed[0].recorder is not context.recorder:
                    calls.timed = []
                self.timed = TimedCall(context.recorder, calls.timed, self._branch, recording)

    def _end(self) -> None:
        self._branch.end_model_call()
        if self.timed is not None:
            self.timed.end()

    def _recording(self, reply: RecordedReply) -> Recording:
        return Recording(
            owner=self._owner,
            caller=self._caller,
            branch=self._branch_name,
            number=self._number,
            key=self._key,
            occurrence=self._occurrence,
            start_ms=self.timed.start_ms if self.timed else 0.0,
            request=to_store(self._request),
            reply=reply,
            depends_on=self._depends_on.partition(":")[0],
            read_timeout=self.read_timeout,
            server=self._server,
            sent_at=self._sent_at,
            session=self._replayer.validity.session,
            run_at=self._replayer.run_at,
        )


def _distinct_text(reply: RecordedReply) -> str:
    """Return a reply's text for a search, with the fields that begin each event of a stream only once."""
    middle = [text for _, text in reply.events[len(reply.events) // 2 :][:2]]
    repeated = middle[0][: shared_start(*middle)].rpartition('":')[0] if len(middle) == 2 else ""
    return "".join([reply.body, repeated, "\n", *[text.removeprefix(repeated) for _, text in reply.events]])


def _with_text(reply: RecordedReply, change: Callable[[str], str]) -> RecordedReply:
    return replace(reply, body=change(reply.body), events=tuple((at, change(text)) for at, text in reply.events))
