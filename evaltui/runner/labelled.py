"""Scores a suite's labelled outputs beside its items, from what the label files hold. No target is called."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from evaltui.context.call import ItemContext
from evaltui.core.settings import Settings
from evaltui.labels.grouping import CASE_FACTS, OutputRows, read_labels
from evaltui.labels.rows import LabelRow, RecordedItem
from evaltui.results.failures import describe
from evaltui.results.records import LabelledOutput, ScorerResult
from evaltui.runner.answers import Answer, recorded_answer, turn_runs
from evaltui.runner.item import Item
from evaltui.runner.item_record import case_record
from evaltui.scoring.run import Run
from evaltui.suites.assertions import ScorerBinder
from evaltui.suites.case import Case
from evaltui.suites.identity import case_ids, digest, is_in_shard
from evaltui.suites.metric_plan import unlisted_scorers
from evaltui.suites.planning import PlannedCase, RunnableSuite
from evaltui.traces.messages import Conversation, Message
from evaltui.traces.reading import read_input, without_closing_turns
from evaltui.traces.trace import Trace

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop


class LabelledOutputs:
    """The labelled outputs that one run of a suite scores. Raises `SuiteError` for a mistake in a label file."""

    def __init__(self, runnable: RunnableSuite, settings: Settings) -> None:
        suite = runnable.suite
        self._cases = dict(zip(case_ids(suite.cases), suite.cases, strict=True))
        binder = ScorerBinder(settings.judge)
        self._bound = binder.bind(suite.gates, suite.scorers, suite.where)
        self._bound += unlisted_scorers(suite, self._bound, binder)
        records = (case_record(PlannedCase(key, 0, case, []), 0) for key, case in self._cases.items())
        self._outputs = read_labels(runnable.plan, records)
        plan = runnable.plan
        if settings.labels_only and plan.variant is not None and not plan.variant.is_control:
            self._outputs = []  # the control scores the same ones
        if settings.shard is not None:  # with their cases, whose judgements that machine has cached
            plan = replace(
                plan, labels_fingerprint=digest([(output.key, output.labels) for output, _ in self._outputs])
            )
            self._outputs = [rows for rows in self._outputs if is_in_shard(rows.output.case, settings.shard)]
        counts = dict(Counter(rows.output.scorer for rows in self._outputs))
        self.runnable = replace(runnable, plan=replace(plan, labelled=counts))
        self._items: dict[int, Item] = {}

    def __len__(self) -> int:
        return len(self._outputs)

    def item(self, number: int, index: int, *, fresh: bool, loop: AbstractEventLoop | None) -> Item:
        """Make the item that scores one output."""
        runnable, rows = self.runnable, self._outputs[number]
        output, recorded = rows.output, rows.row.recorded
        trial = recorded.trial if recorded else 0  # it is part of a cached judgement's key
        context = ItemContext(timeout=runnable.plan.timeout, trial=trial, fresh=fresh, judge=runnable.judge, loop=loop)
        bound = [scorer for scorer in self._bound if scorer.info.id == output.scorer]
        planned = PlannedCase(output.case, 0, self._case_of(rows), bound)
        alone = replace(runnable, plan=replace(runnable.plan, variant=None), control=None)
        item = self._items[number] = _LabelledItem(alone, index, planned, context, None, row=rows.row)
        return item

    def results(self) -> tuple[LabelledOutput, ...]:
        """Return each output with its result."""
        return tuple(
            replace(output, result=self._items[number].results.get(output.scorer)) if number in self._items else output
            for number, (output, _) in enumerate(self._outputs)
        )

    def _case_of(self, rows: OutputRows) -> Case:
        """The row as a case. A table with only inputs and outputs gets the rest from the suite's own case."""
        case, own = rows.row.case, self._cases.get(rows.output.case)
        if own is None or own.input != case.input:
            return case
        missing = {name: getattr(own, name) for name in (*CASE_FACTS, "history") if getattr(case, name) is None}
        return dataclasses.replace(case, metadata={**own.metadata, **case.metadata}, **missing)


class _LabelledItem(Item, kw_only=True):
    row: LabelRow

    async def advance(self, *, tools_visible: bool) -> bool:
        """Run the scorer alone: no fixture, and no target."""
        try:
            self.run = self.run or self._rebuilt_run()
        except Exception as error:
            message, detail = describe(error, "scorer", "reading the output", self.planned.case.where)
            self.results[self.planned.bound[0].info.id] = ScorerResult(None, None, message, None, (), detail)
            return True
        return await self._score(tools_visible)

    def _rebuilt_run(self) -> Run:
        run = _run_of(self.planned, self.row.recorded, tools_visible=self._runnable.tools_visible)
        if self.row.control is None:
            return run
        control = Run(input=run.input, output=self.row.control, id=run.id)
        return run.replace(find_control=lambda _: control)

    def progress(self) -> None:
        """Report no progress, since a labelled output is no item of the suite."""


def _run_of(planned: PlannedCase, recorded: RecordedItem | None, *, tools_visible: bool) -> Run:
    """Rebuild the run that the scorer saw."""
    if recorded is None:  # made elsewhere, so nothing says that no tool was called
        return turn_runs(planned, 0, [recorded_answer(planned)], visible=False)[0]
    answer = Answer(planned.case.output, recorded.latency_ms, Trace(recorded.spans))
    run = turn_runs(planned, recorded.trial, [answer], visible=tools_visible or recorded.tools_seen)[0]
    messages = recorded.messages
    with suppress(Exception):  # a library's result object may not be readable once it has been JSON
        if recorded.answer in (None, run.output_text) and (not messages or _gist(run.messages) == _gist(messages)):
            return run
    if not messages:
        return run.replace(output=recorded.answer)
    return _as_conversation(run, messages)


def _as_conversation(run: Run, messages: tuple[Message, ...]) -> Run:
    """Split the saved messages into the history, the input, and all that followed as the output."""
    opening, said = _gist(read_input(run.input)), _gist(messages)
    if said == opening:  # the input is a whole log, which shows every call
        run = run.replace(trace=Trace(run.trace.spans, "all"))
    given, size = run.input, len(opening)
    first = next((at for at in range(len(said) - size) if said[at : at + size] == opening), None)
    if first is None:  # the input is that log, or all the questions
        first, size = 0, next((at for at, message in enumerate(messages) if message.role == "assistant"), 0)
        given = messages[0].content if size == 1 else list(messages[:size])
    output = Conversation(without_closing_turns(messages[first + size :]))
    return run.replace(input=given, history=messages[:first], output=output)


def _gist(messages: Iterable[Message]) -> list[tuple[str, str, int]]:
    return [
        (message.role, message.content, len(message.tool_calls)) for message in messages if message.role != "system"
    ]
