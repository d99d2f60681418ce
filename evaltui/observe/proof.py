"""Divides a project's statements into the target's and the scorers', and says if the two can be run apart.

A statement is the target's unless only scorers, cases or other suites lead to it, and it keeps to itself.
"""

import io
import sys
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType

from evaltui.core.errors import SuiteError
from evaltui.core.locations import Site, display_path
from evaltui.observe.constants import is_constant, is_plain
from evaltui.observe.observer import Observer
from evaltui.observe.project import Global, Project, globals_of, namespace_of
from evaltui.observe.signatures import Dependency
from evaltui.observe.statements import Statement
from evaltui.scoring.metric import Metric
from evaltui.scoring.scorer import Scorer
from evaltui.scoring.threshold import Threshold
from evaltui.suites.suite import Suite

# Python, and the packages that a scorer is written in. What they do outside the process is observed.
OBSERVED_PACKAGES = sys.stdlib_module_names | {"evaltui", "pydantic", "typing_extensions"}
# Code that uses one of these can reach a global without naming it.
_REFLECTION = (
    *(f"builtins.{name}." for name in ("globals", "locals", "vars", "setattr", "eval", "exec", "__import__")),
    *("sys.modules.", "sys._getframe.", "inspect.currentframe.", "inspect.stack.", "importlib.import_module."),
    *("unittest.mock.patch.", "gc.get_objects."),
)
# The parts of Python that keep one state for the whole process.
_SHARED_BY_THE_PROCESS = ("logging.", "warnings.", "threading.", "signal.", "locale.", "atexit.", "decimal.getcontext")


class Proof:
    """Finds the target's statements. `cases_are_code` means that the inputs hold objects whose code it may run."""

    def __init__(self, project: Project, observer: Observer, built_at: Sequence[Site], *, cases_are_code: bool) -> None:
        self.project, self._observer, everything = project, observer, project.statements
        builders = [statement for site in built_at if (statement := project.statement_at(site))]
        self._arguments = [argument for builder in builders for argument in builder.arguments]
        self._is_top_level = bool(self._arguments) and built_at[0].at_module_level
        self._assigned = set(project.resolve({name for statement in everything for name in statement.assigns}))
        self._called = set(project.resolve({name for statement in everything for name in statement.effects}))
        self._with_effects = set(map(project.statement_at, observer.load_effects))
        evals = [statement for statement in everything if _makes_evals(statement)]
        code = {statement for statement in everything if statement.kind == "code"}
        cases = [argument for argument in self._arguments if cases_are_code and argument.kind == "cases"]
        running = self._reach([*builders, *cases, *code - self._reach(evals)])  # in a target call
        if any(map(_is_reflection, project.outside_names(running))):
            running |= self._reach(code.difference(evals))
        named = set(project.resolve({name for statement in running for name in statement.names}))
        self.state = {found for found in named if isinstance(found, Global) and self._is_mutable(found)}
        self.constants = {found for found in named if isinstance(found, Global)} - self.state
        self.statements = running | self._reach(filter(self._may_affect_target, set(everything) - running))

    def code(self) -> dict[str, Statement]:
        """Return the target's statements in their order, each under a key that leaves out comments and layout."""
        entries: dict[str, Statement] = {}
        for statement in filter(self.statements.__contains__, self.project.statements):
            if statement.kind != "import" or not min(statement.imports)[1].startswith("evaltui"):
                key = f"{display_path(statement.path)}#{statement.digest}"
                entries[key + (f" {len(entries)}" if key in entries else "")] = statement
        return entries

    def load_reads(self) -> set[Dependency]:
        """Return what the target's statements read as they loaded."""
        reads = self._observer.load_reads
        sites = {site for _, site in reads}
        own = {site for site in sites if (found := self.project.statement_at(site)) is None or found in self.statements}
        return {read for read, site in reads if site in own}

    def obstacle(self, *, of_cases: bool = False) -> str | None:
        """Say why the scorers, or the cases, may see more of a target call than its answer."""
        arguments = [argument for argument in self._arguments if (argument.kind == "cases") == of_cases]
        if not self._is_top_level:
            return "the suite is built in a function, whose variables its scorers may share with the target"
        reached = sorted(self._reach(arguments, stop=self._holds_constants), key=str)
        used = () if of_cases else sorted(self.project.outside_names(reached))
        if shared := next((name for name in used if name.startswith(_SHARED_BY_THE_PROCESS)), None):
            return f"a scorer uses {shared}, whose state the target can change"
        return next((f"a scorer {tie}" for tie in map(self._tie, reached) if tie), None)

    def _tie(self, statement: Statement) -> str | None:
        """Say what a statement uses that the target may use too."""
        for found in self.project.resolve(self._names_used(statement)):
            if isinstance(found, Global) and (found in self.state or _is_open(found.value)):
                path = self.project.modules[found.module][0].path
                return f"can see {found.name} in {display_path(path)}, which may change"
            if isinstance(found, str) and (_is_unobserved(found) or _is_reflection(found)):
                return f"uses {found.removeprefix('builtins.')} at {statement}, which may read anything"
        return f"uses what {statement} opens or writes" if statement in self._with_effects else None

    def _names_used(self, statement: Statement) -> set[str]:
        """Return a statement's names, without the tools of which a check takes only the name."""
        return statement.names | {
            name
            for name in statement.checked_tools
            if not any(isinstance(found, Global) and _is_tool(found.value) for found in self.project.resolve([name]))
        }

    def _reach(self, roots: Iterable[Statement], stop: Callable[[Statement], bool] | None = None) -> set[Statement]:
        """Return the roots, and the statements that they lead to by name without passing one at which to stop."""
        queue = list(roots)
        reached = set(queue)
        for statement in queue:
            for found in self.project.resolve(self._names_used(statement)):
                if isinstance(found, Statement) and found is not statement and not (stop and stop(found)):
                    queue += (new := {found, *found.arguments} - reached)
                    reached |= new
        return reached

    def _may_affect_target(self, statement: Statement) -> bool:
        """Whether a statement, or a function that it may call as it loads, reaches beyond the scorers' own code."""
        if statement.kind == "import":
            return any(map(_is_unobserved, self.project.outside_imports([statement])))
        named = self._reach([statement], stop=self._is_data)
        callees = (found for found in self.project.resolve(statement.calls) if isinstance(found, Statement))
        called = self._reach((found for found in callees if not self._is_data(found)), stop=self._is_data)
        changes = statement.effects & statement.calls
        changes = changes.union(*(other.effects for other in called), *(other.assigns for other in named))
        outside = (found for found in self.project.resolve(changes) if isinstance(found, str))
        return any(not name.endswith((".print", ".next", ".super")) for name in outside) or any(map(self._tie, named))

    def _is_data(self, statement: Statement) -> bool:
        """Whether using a statement's globals runs none of its code again."""
        return _makes_evals(statement) or self._holds_constants(statement)

    def _holds_constants(self, statement: Statement) -> bool:
        held = globals_of(statement)
        return bool(held) and all(found not in self._assigned and is_plain(found.value) for found in held)

    def _is_mutable(self, found: Global) -> bool:
        may_hide_state = isinstance(found.value, type) and found in self._called
        return may_hide_state or found in self._assigned or not is_constant(found.value)


def _is_tool(value: object) -> bool:
    """Whether a check takes it for a tool, and so never calls it."""
    # Imported here because few suites get this far, and those have loaded it for their check.
    from evaltui.scorers.tool_names import reads_run

    try:
        return isinstance(namespace_of(value).get("name"), str) or (
            type(value) is FunctionType and not reads_run(value)
        )
    except SuiteError:  # it could be either
        return False


def _is_open(value: object) -> bool:
    return isinstance(value, io.IOBase) and not value.closed


def _is_unobserved(name: str) -> bool:
    return name.partition(".")[0] not in OBSERVED_PACKAGES


def _is_reflection(name: str) -> bool:
    return f"{name}.".startswith(_REFLECTION)


def _makes_evals(statement: Statement) -> bool:
    """Whether a statement makes scorers or suites, or is an argument of a suite."""
    values = [found.value for found in globals_of(statement)]
    members = [member for value in values for member in (value[:1] if type(value) is list else [value])]
    made = bool(members) and all(isinstance(member, Scorer | Threshold | Metric | Suite) for member in members)
    return made or bool(statement.arguments) or statement.kind in ("cases", "scoring")
