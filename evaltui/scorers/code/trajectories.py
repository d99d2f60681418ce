"""Scorers for the tools that were called and the steps that were taken, with no judge."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, groupby, pairwise
from operator import attrgetter
from typing import Any, Literal

from evaltui.core.errors import SuiteError
from evaltui.core.text import plural
from evaltui.core.values import to_data
from evaltui.scorers.code.comparing import is_subsequence, same_data
from evaltui.scorers.expected_trajectory import Plan, pair_steps, parse_plan
from evaltui.scorers.factory import (
    AnyScorer,
    Findings,
    FromRun,
    code_scorer,
    configured,
    constants,
    expectation,
    is_blank,
    listed,
    missing_evidence,
    rounded,
)
from evaltui.scorers.naming import call_id, unless
from evaltui.scorers.tool_evidence import require_absence_shown, require_all_calls_shown
from evaltui.scorers.tool_names import Tool, calls_made, expected_calls
from evaltui.scoring.run import Run
from evaltui.targets.recording import declared
from evaltui.traces.messages import Trajectory, TrajectoryStep

_WEIGHTS = {"accuracy": 0.4, "efficiency": 0.3, "tool_failures": 0.2, "blacklist": 0.1}


def tool_call_accuracy(
    expected_tool: Tool | None = None,
    expected_tool_order: Sequence[Tool] | FromRun | None = None,
    strict_mode: bool = False,
    *,
    id: str | None = None,
) -> AnyScorer:
    """The expected tools were called in order, or else the one expected tool. `strict_mode` allows no other call."""
    given = expected_tool_order or expected_tool
    if given is None:
        raise SuiteError("tool_call_accuracy needs expected_tool or expected_tool_order.")
    read, label = expected_calls(given, "expected tool")

    def analyze(run: Run) -> Findings:
        wanted, calls = read(run), run.tool_calls
        score = is_subsequence([tool.matches for tool in wanted], calls)
        if score and strict_mode and (score := len(wanted) == len(calls)):
            require_all_calls_shown(run)
        return {"score": score, "expected": list(map(str, wanted)), "called": [call.name for call in calls]}

    def reason(found: Findings) -> str:
        return f"Expected {'only ' * strict_mode}{', then '.join(found['expected'])}; {calls_made(found['called'])}."

    id = id or call_id("tool_call_accuracy", label, strict_mode=unless(False, strict_mode))
    return code_scorer(id, "Calls the expected tools", analyze, reason)


def trajectory_accuracy(
    expected_trajectory: Any = None,
    ordering: Literal["strict", "relaxed", "unordered"] = "relaxed",
    allow_repeated_steps: bool = True,
    *,
    id: str | None = None,
) -> AnyScorer:
    """The share of the expected steps that were taken.

    Steps given here replace the case's steps. The case's options replace those given here.
    """
    options = configured({"ordering": ordering, "allow_repeated_steps": allow_repeated_steps}, "call", parse_plan)
    own = plan_reader(expected_trajectory)

    def analyze(run: Run) -> Findings:
        given = own(run)
        plan = options | given | case_plan(run) | {key: given[key] for key in given.keys() & {"steps"}}
        if "steps" not in plan:
            missing_evidence("this case has no expected trajectory")
        plan = {key: plan[key] for key in ("steps", *options)}
        return _evaluate_run(plan, run, _WEIGHTS | {"tool_failures": 0})

    id = id or call_id(
        "trajectory_accuracy",
        expected_trajectory,
        ordering=unless("relaxed", ordering),
        allow_repeated_steps=unless(True, allow_repeated_steps),
    )
    return code_scorer(id, "Takes the expected steps", analyze, _reason)


def trajectory(
    defaults: Mapping[str, Any] | FromRun | None = None,
    weights: Mapping[str, float] | None = None,
    *,
    id: str | None = None,
) -> AnyScorer:
    """A weighted mean of accuracy, efficiency, retries and forbidden tools. The case's keys override `defaults`."""
    own = plan_reader(defaults or None)
    shares = constants(_WEIGHTS, weights, "weights")

    def analyze(run: Run) -> Findings:
        return _evaluate_run(own(run) | case_plan(run), run, shares)

    id = id or call_id("trajectory", defaults or None, weights=weights or None)
    return code_scorer(id, "Takes the right steps, within budget", analyze, _reason)


def plan_reader(given: Any) -> Callable[[Run], Plan]:
    return (lambda run: {}) if given is None else expectation(given, "expected trajectory", parse_plan)


_of_case = plan_reader(lambda run: run.expected_trajectory)


def case_plan(run: Run) -> Plan:
    return {} if is_blank(run.expected_trajectory) or run.expected_trajectory == {} else _of_case(run)


def _reason(found: Findings) -> str:
    parts = ", ".join(f"{name.replace('_', ' ')} {value:.2f}" for name, value in found["dimensions"].items())
    return "; ".join([parts.capitalize(), *found["problems"][:5]]) + "."


def _evaluate_run(plan: Plan, run: Run, weights: Mapping[str, float]) -> Findings:
    """Score a run's trajectory. What the plan forbids or limits, at any depth, must be something that the run shows."""
    found = _evaluate(plan, run.trajectory, weights)
    if found["forbidden"]:
        return found
    for level in _levels(plan):
        forbidden = [*level.get("blacklisted_tools", ()), *chain(*level.get("blacklisted_sequences", ()))]
        counts_calls = "max_retries_per_tool" in level or level.get("no_redundant_calls")
        if forbidden or counts_calls:
            _ = run.tool_calls  # @steps alone cannot show that a tool was not called
            require_absence_shown([name for name in forbidden if ("step", name) not in declared], run)
        if counts_calls or "max_steps" in level or level.get("steps") == [] or level.get("ordering") == "strict":
            require_all_calls_shown(run)
    return found


def _levels(plan: Plan) -> Iterator[Plan]:
    yield plan
    for step in plan.get("steps", ()):
        if "children" in step:
            yield from _levels(step["children"])


def _evaluate(plan: Plan, taken: Trajectory, weights: Mapping[str, float]) -> Findings:
    """Score one level of a trajectory, together with the children that its plan expects."""
    problems: list[str] = []
    pairs = pair_steps(plan.get("steps", []), taken.steps, plan.get("ordering", "relaxed"))
    calls = [step for step in taken.walk() if step.step_type == "tool_call"]
    values = _dimensions(plan, taken, calls, pairs, problems)
    means = [_mean(values, weights)]
    if weights["tool_failures"] and (value := _tool_failures(plan, calls, bool(values), problems)) is not None:
        values["tool_failures"] = value
        means.append(_mean(values, weights))  # the lower mean counts, so that failing can never raise a score
    score = min((mean for mean in means if mean is not None), default=None)
    forbidden = values.get("blacklist") == 0
    if score is None and not forbidden:
        missing_evidence(
            "all that this case expects has weight 0" if values else "this case has no expected trajectory"
        )

    children = list(_children(plan, taken, pairs, weights, problems))
    forbidden = forbidden or any(child["forbidden"] for child in children)
    if forbidden or score is None:
        score = 0.0
    elif children:
        score = 0.7 * rounded(score) + 0.3 * sum(child["score"] for child in children) / len(children)
    return {"score": rounded(score), "dimensions": values, "problems": problems, "forbidden": forbidden}


def _dimensions(
    plan: Plan, taken: Trajectory, calls: list[TrajectoryStep], pairs: dict[int, int], problems: list[str]
) -> dict[str, float]:
    """Measure accuracy, efficiency and the blacklist, where the plan asks for them."""
    values: dict[str, float] = {}
    if "steps" in plan:
        values["accuracy"] = _accuracy(plan, taken.steps, pairs, problems)
    if terms := list(_efficiency(plan, taken, calls, problems)):
        values["efficiency"] = rounded(sum(terms) / len(terms))
    if plan.get("blacklisted_tools") or plan.get("blacklisted_sequences"):
        violations = _violations(plan, taken, calls)
        values["blacklist"] = 0.0 if violations else 1.0
        problems[:0] = violations
    return values


def _tool_failures(plan: Plan, calls: list[TrajectoryStep], others_apply: bool, problems: list[str]) -> float | None:
    """Measure retries past the limit. Return None where this dimension does not apply."""
    retries = [sum(not step.success for step in list(streak)[:-1]) for _, streak in groupby(calls, attrgetter("name"))]
    if not (any(retries) if others_apply else "max_retries_per_tool" in plan):
        return None
    excess = sum(max(0, count - plan.get("max_retries_per_tool", 2)) for count in retries)
    if excess:
        problems.append(f"{plural(excess, 'call')} past the limit on retries")
    return rounded(1 - 0.2 * excess)


def _children(
    plan: Plan, taken: Trajectory, pairs: dict[int, int], weights: Mapping[str, float], problems: list[str]
) -> Iterator[Findings]:
    """Score the children of each expected step that has some. Those of a step that was not taken score 0."""
    for index, wanted in enumerate(plan.get("steps", ())):
        if "children" in wanted and index in pairs:
            parent = taken.steps[pairs[index]]
            found = _evaluate(wanted["children"], Trajectory(parent.children, None, parent.duration_ms), weights)
            problems += [f"in {parent.name}: {problem}" for problem in found["problems"]]
            yield found
        elif "children" in wanted:
            yield {"score": 0.0, "forbidden": False}


def _mean(values: dict[str, float], weights: Mapping[str, float]) -> float | None:
    total = sum(weights[name] for name in values)
    return sum(weights[name] / total * value for name, value in values.items()) if total else None


def _accuracy(plan: Plan, steps: Sequence[TrajectoryStep], pairs: dict[int, int], problems: list[str]) -> float:
    expected, names = plan["steps"], [step.name for step in steps]
    missed = [step["name"] for index, step in enumerate(expected) if index not in pairs]
    surplus = max(0, len(steps) - len(expected)) if plan.get("ordering") == "strict" or not expected else 0
    if missed or surplus:
        problem = f"no match for {listed(missed)}" if missed else f"{plural(surplus, 'step')} too many"
        problems.append(f"{problem} (took {listed(names, 8) or 'no step'})")
    if not expected:
        return 0.0 if steps else 1.0
    repeated = [] if plan.get("allow_repeated_steps", True) else [n for n, count in Counter(names).items() if count > 1]
    if repeated:
        problems.append(f"repeated {listed(repeated)}")
    return rounded(len(pairs) / len(expected) - 0.5 * surplus / len(expected) - 0.1 * len(repeated))


def _efficiency(plan: Plan, taken: Trajectory, calls: list[TrajectoryStep], problems: list[str]) -> Iterator[float]:
    spent = {
        "max_steps": sum(1 for _ in taken.walk()),
        "max_total_tokens": taken.total_tokens,
        "max_total_duration_ms": taken.total_duration_ms,
    }
    budgets = [name for name in spent if name in plan]
    for name in budgets:
        used, limit = spent[name], plan[name]
        if used is None:
            missing_evidence(f"{name} is set, but the target gave no such measurement")
        if used > limit:
            problems.append(f"{used:,.0f} is over {name} {limit:,}")
        yield 1.0 if used <= limit else max(0.0, 1 - (used - limit) / limit) if limit else 0.0
    if plan.get("no_redundant_calls", bool(budgets)):
        redundant = sum(
            one.name == other.name and same_data(to_data(one.tool_args), to_data(other.tool_args))
            for one, other in pairwise(calls)
        )
        if redundant:
            problems.append(plural(redundant, "redundant call"))
        yield max(0.0, 1 - 0.2 * redundant)


def _violations(plan: Plan, taken: Trajectory, calls: list[TrajectoryStep]) -> list[str]:
    """List the forbidden tools and sequences that were taken, among any step's children or among all tool calls."""
    used = {step.name for step in taken.walk()}
    found = [f"called the forbidden {name}" for name in plan.get("blacklisted_tools", ()) if name in used]
    levels = [calls, taken.steps, *(step.children for step in taken.walk() if step.children)]
    lines = ["\0".join(["", *(step.name for step in level), ""]) for level in levels]
    for sequence in plan.get("blacklisted_sequences", ()):
        if any("\0".join(["", *sequence, ""]) in line for line in lines):
            found.append(f"took the forbidden sequence {', '.join(sequence)}")
    return found
