"""Works out how much longer a target call would have taken if its replayed requests had been sent.

Each call starts as late as the calls that it follows have made it. Calls that ran in parallel overlap, and where that
is in doubt they follow each other, so that a latency gate cannot pass through replay.
"""

from __future__ import annotations

from itertools import zip_longest
from time import perf_counter

from evaltui.context.branches import Branch
from evaltui.context.call import CallContext, current, milliseconds
from evaltui.context.spans import SpanRecorder
from evaltui.replay.recording import Recording


class TimedCall:
    """A model call of one turn. `recording` is None if it is live."""

    def __init__(
        self, recorder: SpanRecorder, earlier: list[TimedCall], branch: Branch, recording: Recording | None
    ) -> None:
        self.recorder, self._calls, self._branch = recorder, earlier, branch
        # The recorded start orders two calls only if the same tasks and threads make them now.
        self._as_recorded = recording if recording is not None and recording.branch == branch.name else None
        self._ended: float | None = None
        self.late_at_start: float = max((call.late_at_end for call in earlier if self._follows(call)), default=0.0)
        self.late_at_end: float = self.late_at_start
        self.start_ms = milliseconds(perf_counter() - recorder.origin + self.late_at_start)
        earlier.append(self)

    def end(self, skipped_ms: float = 0.0) -> None:
        """Note that the call has got this far without waiting. A replayed stream does so at each event."""
        self._ended, self.late_at_end = perf_counter(), self.late_at_start + skipped_ms / 1000
        self.recorder.added_seconds = max(call.late_at_end for call in self._calls)

    def _follows(self, other: TimedCall) -> bool:
        """Whether a live run would begin this call only after the other has ended."""
        if other._ended is None:
            return False
        if other._branch is self._branch:
            return True
        pairs = zip_longest(self._branch.lineage, other._branch.lineage)
        fork: Branch | None = next(mine for mine, theirs in pairs if mine is not theirs)  # None: we started the other
        this, that = self._as_recorded, other._as_recorded
        if this is None or that is None or this.run_at != that.run_at:
            return fork is None or fork.is_thread or fork.started > other._ended
        if that.start_ms + that.reply.duration_ms <= this.start_ms:  # as in a pool with few workers
            return True
        return fork is not None and not fork.is_thread and fork.started > other._ended


def has_own_timer(context: CallContext, seconds: float) -> bool:
    """Whether the target has set an asyncio timer that goes off within this time."""
    import asyncio

    loop = asyncio.get_running_loop()
    timers = getattr(loop, "_scheduled", None)  # asyncio has no public list of them, and uvloop none at all
    latest = loop.time() + seconds
    return timers is None or any(
        timer._context.get(current) is context and not timer.cancelled() and timer.when() < latest for timer in timers
    )
