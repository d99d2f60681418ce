"""Reads exported production traces as cases."""

from __future__ import annotations

import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Any, Literal

from msgspec.structs import replace

from evaltui.analysis.pricing import priced
from evaltui.core.errors import SuiteError
from evaltui.core.gc import gc_paused
from evaltui.core.locations import Location, display_path
from evaltui.core.text import one_line, plural
from evaltui.core.values import to_text
from evaltui.datasets.paths import calling_folder
from evaltui.datasets.trace_files import find_files, is_data, values_in
from evaltui.suites.case import Case
from evaltui.suites.identity import first_words, sample_rank
from evaltui.traces.importers.conventions import is_agent_work, session_of
from evaltui.traces.importers.exported import Event, ExportedSpan
from evaltui.traces.messages import Message
from evaltui.traces.reading import to_chat
from evaltui.traces.trace import Trace, call_of

if TYPE_CHECKING:
    from evaltui.traces.importers.assembling import TracedRun


RUNNING_SECONDS = 300  # how long after its last span a trace with no root is taken to be still running

_FORMATS = "load_traces reads OTLP JSON, the console exporter's output, and Jaeger, Langfuse and LangSmith exports"
_MALFORMED = (KeyError, TypeError, AttributeError, ValueError, IndexError, RecursionError)


def load_traces(
    path: str | os.PathLike[str], sample: int | float | None = None, by: Literal["trace", "session"] = "trace"
) -> list[Case]:
    """Read a file, folder or glob of exported traces as cases, with their spans, latency and usage.

    The path is relative to the calling file. `sample` is a count or a share, and picks by id, so the choice holds as
    the files grow. `by="session"` joins the traces of a conversation into one case.
    """
    if not isinstance(path, str | os.PathLike):
        raise SuiteError(f"load_traces takes the path of a file or folder, or a glob, not {type(path).__name__}.")
    if by not in ("trace", "session"):
        raise SuiteError(f'by must be "trace" or "session", not {by!r}.')
    if not (sample is None or (type(sample) is int and sample > 0) or (type(sample) is float and 0 < sample <= 1)):
        raise SuiteError(f"sample must be a count such as 200, or a share such as 0.1, not {sample!r}.")
    files = find_files(calling_folder(), os.path.expanduser(path))
    with gc_paused():
        sessions = _sessions(files) if by == "session" else {}
        groups = _collect(files, sessions, sample)
        cases, running = [], 0
        while groups:
            key, traces = groups.popitem()
            finished = {id: trace for id, trace in traces.items() if trace.is_agent_work and not trace.is_running}
            running += sum(trace.is_agent_work for trace in traces.values()) - len(finished)
            cases += [_case(key, finished)] if finished else []
    if not cases:
        cause = "is finished yet" if running else "is in the sample" if type(sample) is float else "was found"
        raise SuiteError(f'no trace of a model or an agent {cause} in "{display_path(os.fspath(path))}". {_FORMATS}.')
    if running:
        print(f"load_traces left out {plural(running, 'trace')} whose root span has not ended yet.", file=sys.stderr)
    return _with_distinct_ids(sorted(cases, key=lambda entry: entry[:2]))


class _PartialTrace:
    """The spans of a trace that have been found so far. An export may hold them in any order, and more than once."""

    def __init__(self, where: Location) -> None:
        self.where = where
        self.spans: dict[str, ExportedSpan] = {}
        self.logged: dict[str, list[Event]] = defaultdict(list)
        self.is_agent_work = False

    def add(self, span: ExportedSpan) -> None:
        if span.name is None:
            self.logged[span.id] += span.events
        elif span.end_ns or span.id not in self.spans:
            self.spans[span.id] = span
            self.is_agent_work = self.is_agent_work or is_agent_work(span)

    @property
    def is_running(self) -> bool:
        """Whether more spans may come. A root span ends last, and so is written last."""
        spans = self.spans.values()
        roots = [span for span in spans if not span.parent_id or (span.is_entry and span.parent_id not in self.spans)]
        if roots and all(span.end_ns or not span.start_ns for span in roots):
            return False
        return time.time() - max(span.end_ns or span.start_ns or 0 for span in spans) / 1e9 < RUNNING_SECONDS

    def read(self) -> TracedRun:
        from evaltui.traces.importers.assembling import TracedRun, assemble

        for id, events in self.logged.items():
            if id in self.spans:
                self.spans[id].events += events
        try:
            run = assemble(list(self.spans.values()))
        except _MALFORMED as error:  # one odd trace must not keep the others from being scored
            problem = f"the trace's attributes do not follow their convention ({error!r}), so there is no evidence."
            return TracedRun((), None, Trace(problem=problem), 0, None, None, {})
        spans = tuple(replace(span, usage=priced(span.usage)) if span.usage else span for span in run.trace.spans)
        return run._replace(trace=replace(run.trace, spans=spans))


def _spans(files: list[str], is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, ExportedSpan, Location]]:
    from evaltui.traces.importers.formats import UnknownFormat, spans_in

    for file in files:
        for line, value in values_in(file):
            where = Location(file, line)
            try:
                yield from ((trace_id, read(), where) for trace_id, read in spans_in(value) if is_wanted(trace_id))
            except UnknownFormat:
                if is_data(file):
                    problem = f"{one_line(to_text(value), 60)} is no span. {_FORMATS}. For chat logs, use load_cases."
                    raise SuiteError(problem, where) from None
            except _MALFORMED as error:
                cause = f"it has no {error}" if isinstance(error, KeyError) else error
                raise SuiteError(f"a span here is broken: {cause}. Export the traces again.", where) from None


def _sessions(files: list[str]) -> dict[str, str]:
    """Map the id of each trace that names its conversation to the conversation's id."""
    best: dict[str, tuple[int, int, str]] = {}
    for trace_id, span, _ in _spans(files, lambda _: True):
        if session := session_of(span):
            best[trace_id] = min(session, best.get(trace_id, session))
    return {trace_id: session[2] for trace_id, session in best.items()}


def _collect(files: list[str], sessions: dict[str, str], sample: float | None) -> dict[str, dict[str, _PartialTrace]]:
    """Group the sample's spans by case and by trace, holding no more than the sample at any time."""
    groups: dict[str, dict[str, _PartialTrace]] = {}
    highest = sample if type(sample) is float else 1.0
    chosen: list[tuple[float, str]] = []  # a heap, with the highest rank on top
    counted: set[str] = set()

    def is_wanted(trace_id: str) -> bool:
        return sample is None or sample_rank(sessions.get(trace_id, trace_id)) <= highest

    for trace_id, span, where in _spans(files, is_wanted):
        key = sessions.get(trace_id, trace_id)
        traces = groups.setdefault(key, {})
        trace = traces.get(trace_id) or traces.setdefault(trace_id, _PartialTrace(where))
        trace.add(span)
        if type(sample) is int and trace.is_agent_work and key not in counted:
            counted.add(key)
            heappush(chosen, (-sample_rank(key), key))
            if len(chosen) > sample:
                del groups[heappop(chosen)[1]]
                highest = -chosen[0][0]
    return groups


def _case(key: str, traces: dict[str, _PartialTrace]) -> tuple[int, str, dict[str, Any]]:
    """Return when a case began, its trace's or session's id, and its fields."""
    runs = sorted(((trace.read(), id) for id, trace in traces.items()), key=lambda pair: pair[0].start_ns)
    first, first_id = runs[0]
    session = min(filter(None, map(session_of, traces[first_id].spans.values())), default=None)
    metadata = {**first.metadata, "trace_id": first_id} | ({"session_id": session[2]} if session else {})
    question = first.messages[-1].content if first.messages else ""
    fields: dict[str, Any] = {
        "id": f"{first_words(question) or 'trace'}-",
        "metadata": metadata,
        "where": traces[first_id].where,
    }
    if len(runs) > 1:
        metadata["trace_ids"] = [id for _, id in runs]
        return first.start_ns, key, fields | _conversation([run for run, _ in runs])
    has_media = any(message.attachments for message in first.messages)
    given = list(first.messages) if has_media else to_chat(first.messages) if len(first.messages) > 1 else question
    fields |= {"input": given, "output": first.answer, "context": first.documents}
    return first.start_ns, key, fields | {"trace": first.trace, "latency_ms": first.latency_ms}


def _conversation(runs: list[TracedRun]) -> dict[str, Any]:
    """Join a session's runs as a log. What one of them cannot show, the whole cannot."""
    messages, spans = list(runs[0].messages[:-1]), []
    for number, run in enumerate(runs, 1):
        calls = tuple(call_of(span) for span in run.trace.spans if span.kind == "tool")
        messages += [*run.messages[-1:], *([Message("assistant", tool_calls=calls)] if calls else ())]
        messages.append(Message("assistant", to_text("" if run.answer is None else run.answer)))
        offset_ms = (run.start_ns - runs[0].start_ns) / 1e6
        for span in run.trace.spans:
            start_ms = None if span.start_ms is None else span.start_ms + offset_ms
            parent_id = span.parent_id and f"{number}:{span.parent_id}"
            spans.append(replace(span, id=f"{number}:{span.id}", parent_id=parent_id, start_ms=start_ms))
    traces, latencies = [run.trace for run in runs], [run.latency_ms for run in runs]
    totals = [trace.total_tokens for trace in traces]
    trace = Trace(
        tuple(spans),
        "all" if any(trace.tool_evidence == "all" for trace in traces) else "none",
        None if None in totals else sum(filter(None, totals)),
        unseen_tools=next((trace.unseen_tools for trace in traces if trace.unseen_tools), None),
        problem=next(
            (f"in turn {turn}, {trace.problem}" for turn, trace in enumerate(traces, 1) if trace.problem), None
        ),
    )
    found = [run.documents for run in runs if run.documents is not None]
    return {
        "messages": messages,
        "trace": trace,
        "latency_ms": None if None in latencies else sum(filter(None, latencies)),
        "context": [text for documents in found for text in documents] if found else None,
    }


def _with_distinct_ids(entries: list[tuple[int, str, dict[str, Any]]]) -> list[Case]:
    """End each id with the end of the trace's or session's own, or with all of it where that is taken."""
    cases: dict[str, Case] = {}
    for _, key, fields in entries:
        short = fields["id"] + (key[-8:] if len(key) > 16 else key)
        id = fields["id"] + key if short in cases else short
        cases[id] = Case(**fields | {"id": id})
    return list(cases.values())
