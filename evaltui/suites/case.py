"""A case: what the target is given, and what is known about the right answer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

from evaltui.core.errors import SuiteError
from evaltui.core.locations import Location, caller
from evaltui.core.text import did_you_mean
from evaltui.core.values import frozen_instance

if TYPE_CHECKING:
    from evaltui.scoring.scorer import Scorer
    from evaltui.scoring.threshold import Threshold
    from evaltui.traces.trace import Trace


@dataclass(frozen=True, slots=True)
class Turn:
    """One user message of a conversation, with gates and scorers for the answer to it alone."""

    input: Any
    gates: Sequence[Scorer[Any, Any] | Threshold] = ()
    scorers: Sequence[Scorer[Any, Any] | Threshold] = ()


@dataclass(frozen=True)
class Case:
    """Has one of `input`, `inputs`, `turns` or `messages`; the rest is optional.

    `inputs` and `turns` are sent in order, as one conversation. `output` and `messages` are recorded, and are scored
    as they are when the suite has no target. With a `goal`, the suite's simulated user writes the messages, after
    `input` if that is given. `mocks` answer tool calls in place of the tools. `history` holds the messages before the
    first one. `latency_ms`, `usage` and `trace` tell how a recorded output came about.
    """

    input: Any = None
    id: str | None = None
    ground_truth: Any = None
    context: Any = None
    expected_trajectory: Any = None
    request_context: Any = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    output: Any = None
    inputs: Sequence[Any] | None = None
    turns: Sequence[Turn] | None = None
    messages: Sequence[Any] | None = None
    goal: str | None = field(default=None, kw_only=True)
    mocks: Sequence[Mapping[str, Any]] | None = field(default=None, kw_only=True)
    history: Sequence[Any] | None = field(default=None, kw_only=True)
    latency_ms: float | None = field(default=None, kw_only=True)
    usage: Any = field(default=None, kw_only=True)
    trace: Trace | None = field(default=None, kw_only=True, repr=False)
    where: Location | None = field(default_factory=caller, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.id is not None and type(self.id) is not str:
            object.__setattr__(self, "id", str(self.id))
        if self.metadata is None:
            object.__setattr__(self, "metadata", {})
        elif type(self.metadata) is not dict and not isinstance(self.metadata, Mapping):
            raise SuiteError(f"a case's metadata must be a dict, not {type(self.metadata).__name__}.", self.where)
        if self.mocks is not None:
            from evaltui.suites.mocks import checked_mocks

            object.__setattr__(self, "mocks", checked_mocks(self.mocks, self._label(), self.where))
        if self.goal is not None:
            if not isinstance(self.goal, str) or not self.goal.strip():
                raise SuiteError(f"the goal of {self._label()} must be text.", self.where)
            if not (self.inputs is self.turns is self.messages is None):
                raise SuiteError(
                    f"{self._label()} has a goal, so only its first message can be given, as input.", self.where
                )
            return
        if self.input is not None and self.inputs is self.turns is self.messages is None:
            return
        given = [name for name in ("input", "inputs", "turns", "messages") if getattr(self, name) is not None]
        if len(given) != 1:
            problem = f"has both {given[0]} and {given[1]}" if given else "has no input"
            raise SuiteError(
                f"{self._label()} {problem}. Give one of input, inputs, turns, messages or goal.", self.where
            )
        series = getattr(self, given[0])
        if not isinstance(series, list | tuple) or not series:
            raise SuiteError(f"{given[0]} of {self._label()} must be a list with at least one entry.", self.where)
        if self.turns is not None:
            object.__setattr__(self, "turns", tuple(self._as_turn(turn) for turn in self.turns))

    def _label(self) -> str:
        return "a case" if self.id is None else f'case "{self.id}"'

    def _as_turn(self, turn: object) -> Turn:
        if isinstance(turn, Mapping) and "input" in turn and set(turn) <= {"input", "gates", "scorers"}:
            turn = Turn(**turn)
        if not isinstance(turn, Turn) or turn.input is None:
            raise SuiteError(f"each turn of {self._label()} must be Turn(input, gates, scorers).", self.where)
        return turn

    @property
    def questions(self) -> Sequence[Any]:
        """What the target is given, one call for each. A goal stands for what a simulated user will say."""
        if self.goal is not None and self.input is None:
            return (self.goal,)
        if self.turns is not None:
            return [turn.input for turn in self.turns]
        return self.inputs or (self.messages if self.input is None else self.input,)


CASE_FIELDS = tuple(spec.name for spec in fields(Case) if spec.name != "where")
_NO_VALUES = dict.fromkeys((*CASE_FIELDS, "where"))


def as_case(entry: object, number: int, where: Location | None) -> Case:
    """Entry `number` of a suite's `data`, which may be a dict of `Case`'s fields."""
    if isinstance(entry, Case):
        return entry
    if type(entry) is not dict and not isinstance(entry, Mapping):
        raise SuiteError(
            f'case {number} is {type(entry).__name__}. Write it as {{"input": …}} or Case(input=…).', where
        )
    values = {**_NO_VALUES, "metadata": {}, **entry, "where": where}
    if len(values) > len(_NO_VALUES) or "where" in entry:
        unknown = next(str(key) for key in entry if key not in CASE_FIELDS)
        meant = "ground_truth" if unknown in ("expected", "expected_output", "answer", "reference") else unknown
        hint = did_you_mean(meant, list(CASE_FIELDS)) or " Put fields of your own under metadata."
        raise SuiteError(f'case {number} has the unknown field "{unknown}".{hint}', where)
    case = frozen_instance(Case, values)
    try:
        case.__post_init__()
    except SuiteError as error:
        raise SuiteError(error.problem.replace("a case", f"case {number}", 1), where) from None
    return case
