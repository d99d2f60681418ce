"""A suite, as its file defines it."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from evaltui.context.call import DEFAULT_TIMEOUT
from evaltui.core.errors import SuiteError
from evaltui.core.gc import rare_collections
from evaltui.core.locations import Location, Site, call_sites, caller
from evaltui.core.settings import MAX_CONCURRENCY, MAX_REPEAT
from evaltui.results.plan_records import Variant
from evaltui.scoring.metric import Metric
from evaltui.scoring.scorer import Scorer
from evaltui.scoring.threshold import Threshold
from evaltui.suites.case import Case, as_case

if TYPE_CHECKING:
    from evaltui.targets.simulated_user import SimulatedUser

Assertion = Scorer[Any, Any] | Threshold

# Each is told of every suite that the user's code makes, so that a loader finds those that no variable keeps.
on_suite_made: list[Callable[[Suite], None]] = []


@dataclass(frozen=True, eq=False, repr=False)
class Suite:
    """Cases, a target, and the scorers that judge its outputs.

    A gate must hold on every item. A `Threshold` among `scorers` must hold on the mean; other scorers are tracked.
    `metrics` are numbers for the whole suite, and `slices` names metadata fields to split the results by.
    `variants` runs the suite once for each of its values: keyword arguments for the target, or a whole target. The
    first is the control, unless `ship` names one, which then also decides the verdict alone.
    `name` defaults to the file's stem. `timeout` is in seconds, for one target call or one step. `depends_on` holds
    globs, relative to the suite's file, of files whose use Python cannot see. `fixture` sets up and tears down each
    item's world, `user` pursues the cases' goals, and `unmocked="deny"` stops any tool call that has no mock.
    `labels` names a file of people's labels, relative to the suite's file.
    """

    name: str | None = None
    data: Iterable[Case | Mapping[str, Any]] = ()
    target: Callable[..., Any] | None = None
    gates: Sequence[Assertion] = ()
    scorers: Sequence[Assertion] = ()
    concurrency: int = 8
    timeout: float = DEFAULT_TIMEOUT
    repeat: int = 1
    max_errors: int = 0
    depends_on: Sequence[str] = ()
    metrics: Sequence[Metric | Threshold] = field(default=(), kw_only=True)
    slices: Sequence[str] = field(default=(), kw_only=True)
    fixture: Callable[..., Any] | None = field(default=None, kw_only=True)
    user: SimulatedUser | None = field(default=None, kw_only=True)
    unmocked: Literal["allow", "deny"] = field(default="allow", kw_only=True)
    labels: str | os.PathLike[str] | None = field(default=None, kw_only=True)
    variants: Mapping[str, Mapping[str, Any] | Callable[..., Any]] | None = field(default=None, kw_only=True)
    ship: str | None = field(default=None, kw_only=True)
    variant: Variant | None = field(init=False, default=None)  # set on the suite of one variant
    siblings: tuple[str, ...] = field(init=False, default=())  # the names of all the variants of its group
    cases: tuple[Case, ...] = field(init=False)
    where: Location | None = field(init=False, default_factory=caller)
    built_at: tuple[Site, ...] = field(init=False, default_factory=call_sites)

    def __post_init__(self) -> None:
        if self.name is not None and (not isinstance(self.name, str) or not self.name.strip()):
            raise SuiteError(f"a suite's name must be text, not {repr(self.name)[:40]}.")
        if self.target is not None and not callable(self.target):
            kind = f"{type(self.target).__module__.partition('.')[0]}.{type(self.target).__name__}"
            raise SuiteError(f"target must be a function, and {kind} is not. Pass its method, such as `agent.run`.")
        self._check_option_types()
        if self.ship is not None and self.variants is None:
            raise SuiteError("ship= names one of the suite's variants, and it has none. Add variants=.")
        if isinstance(self.variants, Mapping):  # a loop that makes suites may go on to change the dicts
            variants = {name: dict(given) if type(given) is dict else given for name, given in self.variants.items()}
            object.__setattr__(self, "variants", variants)
        self._check_whole_number("concurrency", 1, MAX_CONCURRENCY)
        self._check_whole_number("repeat", 1, MAX_REPEAT)
        self._check_whole_number("max_errors", 0, math.inf)
        if isinstance(self.timeout, bool) or not isinstance(self.timeout, int | float) or not 0 < self.timeout < 1e9:
            raise SuiteError(f"timeout must be a positive number of seconds, not {self.timeout!r}.")
        if isinstance(self.data, str | bytes | Mapping) or not isinstance(self.data, Iterable):
            raise SuiteError('data must be a list of cases. For a file, write data=load_cases("cases.csv").')
        with rare_collections:
            cases = tuple([as_case(entry, number, self.where) for number, entry in enumerate(self.data, 1)])
        object.__setattr__(self, "cases", cases)
        object.__setattr__(self, "data", cases)
        globs = [self.depends_on] if isinstance(self.depends_on, str) else self.depends_on
        object.__setattr__(self, "depends_on", tuple(map(str, globs)))
        maker = sys._getframe(2).f_globals.get("__name__", "")
        if not maker.startswith("evaltui."):  # `run_evals` runs the suites that it makes
            for listener in on_suite_made:
                listener(self)

    def _check_option_types(self) -> None:
        if not isinstance(self.labels, str | os.PathLike | None):
            raise SuiteError('labels must be the path of a file, such as labels="labels.csv".')
        if self.fixture is not None and not callable(self.fixture):
            raise SuiteError(
                "fixture must be a function that yields a value, such as fixture=shop, without calling it."
            )
        if self.user is not None and not hasattr(self.user, "next_turn"):
            raise SuiteError('user must be a SimulatedUser, such as SimulatedUser("openai/gpt-5-mini").')
        if self.unmocked not in ("allow", "deny"):
            raise SuiteError(f'unmocked must be "allow" or "deny", not {self.unmocked!r}.')

    def _check_whole_number(self, name: str, low: int, high: float) -> None:
        value = getattr(self, name)
        if type(value) is not int or not low <= value <= high:
            span = f"{low} or more" if high == math.inf else f"from {low} to {high:,}"
            raise SuiteError(f"{name} must be a whole number, {span}, not {value!r}.")

    def __repr__(self) -> str:
        return f"<Suite {self.name or 'unnamed'}: {len(self.cases)} cases>"
