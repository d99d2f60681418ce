"""All the suites of a run, with the run's verdict and exit code."""

from collections.abc import Iterable, Sequence
from enum import IntEnum

from msgspec.structs import replace

from evaltui.core.text import did_you_mean
from evaltui.results.records import NO_CALLS, JudgeCalls, RunInfo, Verdict
from evaltui.results.suite_state import SuiteState
from evaltui.results.verdict import Reason


class ExitCode(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    INCOMPLETE = 3
    INTERRUPTED = 130


class RunState:
    def __init__(self, info: RunInfo | None = None, suites: Iterable[SuiteState] = ()) -> None:
        self.info = info or RunInfo()
        self.suites = list(suites)  # replaced as a whole, never changed in place
        self.began: list[SuiteState] = []  # in the latest run, those that a newer save replaced too
        self.pending: tuple[str, ...] = ()  # files that are loading or queued
        self.trigger: str | None = None  # what started the latest run, such as "agent.py changed"
        self.warnings: list[str] = []
        self.saved_comparison: dict[str, object] | None = None  # that of the report that it was read from
        self.from_older_runs: set[str] = set()  # in `--baseline last`, the suites that the latest run lacks
        self.version = 0  # grows with every change, so that a display knows when to draw

    def suite(self, name: str) -> SuiteState | None:
        return next((suite for suite in self.suites if suite.name == name), None)

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            self.version += 1

    def slice_by(self, fields: Sequence[str]) -> None:
        """Split each suite by those of `--by`'s fields that it has, and warn of a field that none has."""
        known: set[str] = set()
        for suite in self.suites if fields else ():
            own = {name for item in suite.items if item for name in item.metadata or ()}.union(suite.plan.slices)
            slices = dict.fromkeys([*suite.plan.slices, *filter(own.__contains__, fields)])
            suite.plan = replace(suite.plan, slices=tuple(slices))
            known |= own
        for field in fields:
            if field not in known and any(suite.arrivals for suite in self.suites):
                self.warn(f'--by: no case has the metadata field "{field}".{did_you_mean(field, sorted(known))}')

    @property
    def counted(self) -> list[SuiteState]:
        """The suites that decide the verdict."""
        return [suite for suite in self.suites if suite.counts]

    @property
    def unknown_variants(self) -> list[str]:
        """The names given to --variant that no suite of the run has."""
        known = {suite.plan.variant.name for suite in self.suites if suite.plan.variant}
        return [name for name in self.info.selection.variants if name not in known]

    @property
    def running(self) -> bool:
        """Whether any suite is queued or running, so that the verdict is provisional."""
        return bool(self.pending) or any(suite.running for suite in self.suites)

    @property
    def is_empty(self) -> bool:
        """Whether nothing ran. A shard may have no items, since the merge sees the whole."""
        if self.info.selection.shard:
            return not self.suites
        return not any(suite.items or suite.error for suite in self.suites)

    @property
    def complete(self) -> bool:
        if self.running or self.is_empty or self.info.interrupted or self.unknown_variants:
            return False
        return all(suite.complete for suite in self.counted)

    @property
    def verdict(self) -> Verdict | None:
        verdicts = {suite.verdict for suite in self.counted}
        if "failed" in verdicts:
            return "failed"
        if "scored" in verdicts:
            return "scored"
        if self.info.interrupted or any(suite.incomplete_reasons() for suite in self.counted):
            return None
        return "passed" if "passed" in verdicts else None

    @property
    def spenders(self) -> list[SuiteState]:
        """The suites whose model calls belong to the latest run."""
        return list(dict.fromkeys([*self.began, *(suite for suite in self.suites if not suite.carried_over)]))

    def judge_calls(self) -> JudgeCalls:
        return sum((suite.judge_calls() for suite in self.spenders), NO_CALLS)

    def typed_reasons(self) -> list[Reason]:
        """Each suite's reasons, the failed suites first, with the suite's name if there are several."""
        decisions = [(suite.name, suite.decision()) for suite in self.counted]
        decisions.sort(key=lambda named: named[1].verdict != "failed")
        return [
            reason._replace(text=f"{name}: {reason.text}") if len(self.suites) > 1 else reason
            for name, decision in decisions
            for reason in decision.reasons
        ]

    def reasons(self) -> list[str]:
        return [reason.text for reason in self.typed_reasons()]

    def exit_code(self) -> ExitCode:
        if self.info.interrupted:
            return ExitCode.INTERRUPTED
        if self.is_empty or self.unknown_variants or not all(suite.loaded for suite in self.suites):
            return ExitCode.USAGE
        if self.verdict == "failed" or (self.verdict == "scored" and self.info.strict):
            return ExitCode.FAILED
        return ExitCode.OK if self.complete else ExitCode.INCOMPLETE
