"""`run_evals`: a suite run in the caller's own process."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache as remembered
from typing import TYPE_CHECKING, Any, Literal, Unpack, cast

from msgspec.structs import astuple, replace

from evaltui.analysis.calibration import with_agreement
from evaltui.analysis.leaderboard import leaderboard
from evaltui.analysis.pricing import use_prices
from evaltui.analysis.report import state_from_report, suite_report
from evaltui.context import thread_pool
from evaltui.context.awaiting import call
from evaltui.context.call import CallContext, current
from evaltui.context.threads import threads_followed
from evaltui.core import secrets
from evaltui.core.gc import rare_collections
from evaltui.core.locations import display_path
from evaltui.core.settings import Settings
from evaltui.core.settings_file import read_prices
from evaltui.llm.seen_calls import SeenCalls
from evaltui.replay import hooks
from evaltui.results.control import Control
from evaltui.results.events import Progressed, as_received
from evaltui.results.records import RunInfo, ScorerResult, SuiteEnd
from evaltui.results.report_records import SCHEMA_VERSION, Leaderboard, RunReport, SuiteReport
from evaltui.results.suite_state import SuiteState
from evaltui.runner.in_process_calls import CallOptions, InProcessCalls
from evaltui.runner.item import Item
from evaltui.runner.runner import Runner, with_labelled_outputs
from evaltui.scoring.metric import Metric
from evaltui.scoring.threshold import Threshold
from evaltui.store.judge_cache import JudgeCache
from evaltui.suites.case import Case
from evaltui.suites.planning import prepare
from evaltui.suites.suite import Assertion, Suite
from evaltui.suites.variants import by_variant

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from evaltui.targets.simulated_user import SimulatedUser

OnItemComplete = Callable[[Case, Any, dict[str, ScorerResult]], object]


class SuiteArguments(CallOptions, total=False):
    name: str | None
    data: Iterable[Case | Mapping[str, Any]]
    target: Callable[..., Any] | None
    gates: Sequence[Assertion]
    scorers: Sequence[Assertion]
    concurrency: int
    timeout: float
    repeat: int
    max_errors: int
    depends_on: Sequence[str]
    fixture: Callable[..., Any] | None
    user: SimulatedUser | None
    unmocked: Literal["allow", "deny"]
    metrics: Sequence[Metric | Threshold]
    slices: Sequence[str]
    variants: Mapping[str, Mapping[str, Any] | Callable[..., Any]] | None
    ship: str | None


class EvalResult(SuiteReport, frozen=True):
    """One suite of the JSON report.

    With variants, it is the one that decides the verdict: the one to ship, or else the one that did worst by its
    bounds, with the control on a tie. `variants` then has each one's result by name.
    """

    variants: dict[str, EvalResult] = {}
    leaderboard: Leaderboard | None = None

    def assert_passed(self, strict: bool = False) -> None:
        """Raise `AssertionError` where the command line would exit with an error. `scored` passes unless `strict`."""
        __tracebackhide__ = True
        if self.verdict == "passed" and self.complete and not self.variants:
            return
        # A variant that is asked about by itself counts, even if another is the one to ship.
        suites: list[SuiteReport] = [*self.variants.values()] or [replace(self, plan=replace(self.plan, variant=None))]
        state = state_from_report(RunReport(SCHEMA_VERSION, None, self.complete, 0, RunInfo(strict=strict), suites))
        if state.exit_code():
            from evaltui.reports.terminal import suite_failure_text

            failing = [suite for suite in state.counted if suite.reasons()] or state.counted
            raise AssertionError("\n\n".join(map(suite_failure_text, failing)))
        if self.verdict == "scored":
            import warnings

            warnings.warn(f"{self.name} is scored: {'; '.join(self.reasons)}", stacklevel=2)

    def __repr__(self) -> str:
        return f"<EvalResult {self.name}: {self.verdict}, {len(self.items)} items, {self.scores}>"


def run_evals_sync(
    suite: Suite | None = None,
    /,
    *,
    on_item_complete: OnItemComplete | None = None,
    cache: bool = True,
    **arguments: Unpack[SuiteArguments],
) -> EvalResult:
    """Run a `Suite`, or one made of its arguments. A mistake in it raises `SuiteError`; an item's error does not.

    `on_item_complete(case, output, results)`, sync or async, is called for one item at a time, as each finishes.
    With `cache=False`, judgements are neither read from nor saved to `.evaltui/`. `record`, `replay`, `max_calls` and
    `max_cost` do what their flags do.
    """
    return _Evaluations(suite, arguments, on_item_complete, cache, None).run()


async def run_evals(
    suite: Suite | None = None,
    /,
    *,
    on_item_complete: OnItemComplete | None = None,
    cache: bool = True,
    **arguments: Unpack[SuiteArguments],
) -> EvalResult:
    """`run_evals_sync` for async code. Async targets and steps run on the caller's event loop."""
    import asyncio

    evaluation = _Evaluations(suite, arguments, on_item_complete, cache, asyncio.get_running_loop())
    result = thread_pool.run(evaluation.run)
    try:
        return await asyncio.shield(result)
    except asyncio.CancelledError:
        evaluation.stop("cancelled")
        await asyncio.wait([result])  # for the `finally` blocks of the calls in flight
        raise


class _Evaluations:
    """Runs a suite, or its variants one after another with the control first. All are checked before any runs."""

    def __init__(
        self,
        suite: Suite | None,
        arguments: SuiteArguments,
        on_item_complete: OnItemComplete | None,
        cache: bool,
        loop: AbstractEventLoop | None,
    ) -> None:
        given: dict[str, Any] = dict(arguments)
        options = cast(CallOptions, {name: given.pop(name) for name in CallOptions.__optional_keys__ & given.keys()})
        if suite is not None and (given or not isinstance(suite, Suite)):
            raise TypeError("Pass either a Suite, or its arguments by keyword: run_evals(data=…, target=…, gates=…).")
        suite = suite or Suite(**given)
        secrets.register_variables()
        path = suite.where.file if suite.where else "suite"
        self._parts: list[_Evaluation] = []
        self._calls = InProcessCalls(path, options)
        for name, member in by_variant(suite, suite.name or os.path.splitext(os.path.basename(path))[0]).items():
            control = self._parts[0].state if self._parts else None
            with self._calls.placeholder_keys():
                part = _Evaluation(member, name, path, control, on_item_complete, cache, loop, self._calls)
            self._parts.append(part)

    def stop(self, reason: str) -> None:
        for part in self._parts:
            part.runner.stop(reason)

    def run(self) -> EvalResult:
        try:
            with self._calls.placeholder_keys(), rare_collections:
                results = [part.run() for part in self._parts]
        finally:
            self._calls.save([part.state for part in self._parts])
        if results[0].variant is None:
            return results[0]
        counted = [result for result, part in zip(results, self._parts, strict=True) if part.state.counts]
        worst = min(
            counted,
            key=lambda result: (
                result.verdict != "failed",
                result.complete,
                result.verdict != "scored",
                not result.verdict,
            ),
        )
        by_name = {result.variant or "": result for result in results}
        return replace(worst, variants=by_name, leaderboard=leaderboard([part.state for part in self._parts]))


class _Evaluation:
    def __init__(
        self,
        suite: Suite,
        name: str,
        path: str,
        control: SuiteState | None,
        on_item_complete: OnItemComplete | None,
        cache: bool,
        loop: AbstractEventLoop | None,
        calls: InProcessCalls,
    ) -> None:
        secrets.register_environment()
        use_prices(read_prices())
        runnable = prepare(suite, name, display_path(path), Settings())
        if control is not None:
            same_target = control.plan.target == runnable.plan.target
            fetch = remembered(lambda: Control.of(control.finished_items(), is_baseline=False, same_target=same_target))
            runnable = replace(runnable, control=fetch)
        runnable, labelled = with_labelled_outputs(runnable, Settings())
        self._warnings: list[str] = []
        self._cache = JudgeCache(os.getcwd(), self._warnings.append) if cache else None
        self._limiter = calls.limiter(runnable, self._cache, self._warnings.append)
        self.state = SuiteState(as_received(runnable.plan))
        self._on_item_complete = on_item_complete
        self._one_at_a_time = threading.Lock()
        on_item = self._notify if on_item_complete else None
        self.runner = Runner(runnable, self._limiter, self._apply, labelled=labelled, loop=loop, on_item=on_item)

    def run(self) -> EvalResult:
        try:
            self.state.end(with_agreement(self.state, as_received(self._run_items())))
        finally:
            self._limiter.close()
            if self._cache is not None:
                self._cache.close()
        for message in self._warnings:
            import warnings

            warnings.warn(message, stacklevel=3)
        return EvalResult(*astuple(suite_report(self.state)))

    def _run_items(self) -> SuiteEnd:
        with threads_followed(), hooks.use(SeenCalls(self._limiter)):
            try:
                self.runner.set_slots(self.runner.slots_wanted)
                return self.runner.supervise()
            except KeyboardInterrupt:
                self.runner.stop("interrupted")
                self.runner.supervise()
                raise

    def _apply(self, event: Progressed) -> None:
        self.state.apply(as_received(event))

    def _notify(self, item: Item) -> None:
        assert self._on_item_complete is not None
        with self._one_at_a_time:
            context = CallContext(item.item_context, "callback", "on_item_complete")
            context.begin("on_item_complete")
            token = current.set(context)
            try:
                call(self._on_item_complete, item.planned.case, item.run and item.run.output, dict(item.results))
            finally:
                current.reset(token)
