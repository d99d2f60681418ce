"""Expected trajectories: how they are written, and how their steps pair with the real ones."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from evaltui.core.text import did_you_mean, one_line
from evaltui.core.values import to_data, to_text
from evaltui.scorers.code.comparing import as_data, data_key, same_data
from evaltui.scorers.factory import number_within, whole_number
from evaltui.scorers.tool_names import tool_name, tool_names
from evaltui.traces.messages import Trajectory, TrajectoryStep

Plan = dict[str, Any]

_PAYLOADS = ("tool_args", "tool_result")
_COMPARED = ("step_type", *_PAYLOADS, "success", "status", "output")
_CHOICES = {"step_type": ("tool_call", "workflow_step"), "success": (True, False), "status": ("success", "failed")}


def parse_plan(value: Any) -> Plan:
    """Read an expected trajectory from a dict, a list of steps, a `Trajectory`, or text that holds one of them."""
    if isinstance(value, str):
        data = as_data(value)
        value = tool_names(value) if isinstance(data, str) else data
    if isinstance(value, list | tuple | Trajectory):
        value = {"steps": list(value)}
    if not isinstance(value, Mapping):
        raise ValueError(f'must be a list of steps or a dict such as {{"steps": […]}}, not {one_line(repr(value))}.')
    _refuse_unknown(value, list(_FIELDS))
    plan = {}
    for key, setting in value.items():
        try:
            if setting is not None:
                plan[key] = _FIELDS[key](setting)
        except ValueError as error:
            raise ValueError(f"is wrong at {key}, which {error}") from None
    return plan


def _refuse_unknown(given: Mapping[Any, Any], known: list[str]) -> None:
    for key in given:
        if key not in known:
            hint = did_you_mean(str(key), known) or f" Use {', '.join(known)}."
            raise ValueError(f'has the unknown key "{key}".{hint}')


def _step(given: Any) -> dict[str, Any]:
    if isinstance(given, TrajectoryStep):
        given = {key: getattr(given, key) for key in ("name", *_COMPARED)} | {"children": given.children or None}
    if not isinstance(given, Mapping):
        return {"name": tool_name(given)}
    _refuse_unknown(given, ["name", *_COMPARED, "children"])
    step = {key: to_data(given[key]) for key in _COMPARED if given.get(key) is not None}
    for key, choices in _CHOICES.items():
        if key in step and not any(same_data(step[key], choice) for choice in choices):
            raise ValueError(f"needs {key} to be {' or '.join(map(to_text, choices))}, not {step[key]!r}.")
    for key in _PAYLOADS:
        if key in step and not isinstance(step[key], dict):
            step[key] = {"value": step[key]}
    if given.get("children") is not None:
        step["children"] = parse_plan(given["children"])
    return {"name": tool_name(given.get("name")), **step}


def _list(value: Any) -> Sequence[Any]:
    if not isinstance(value, list | tuple):
        raise ValueError(f"must be a list, not {one_line(repr(value))}.")
    return value


def _flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"must be true or false, not {value!r}.")
    return value


def _ordering(value: Any) -> Any:
    if value not in ("strict", "relaxed", "unordered"):
        raise ValueError(f'must be "strict", "relaxed" or "unordered", not {value!r}.')
    return value


def _sequences(value: Any) -> list[list[str]]:
    sequences = [tool_names(_list(sequence)) for sequence in _list(value)]
    if not all(sequences):
        raise ValueError("must not hold an empty sequence.")
    return sequences


_FIELDS: dict[str, Any] = {
    "steps": lambda value: [_step(step) for step in _list(value)],
    "ordering": _ordering,
    "allow_repeated_steps": _flag,
    "max_steps": whole_number(0),
    "max_total_tokens": whole_number(0),
    "max_total_duration_ms": number_within(0),
    "no_redundant_calls": _flag,
    "max_retries_per_tool": whole_number(0),
    "blacklisted_tools": tool_names,
    "blacklisted_sequences": _sequences,
}


def pair_steps(expected: list[dict[str, Any]], actual: Sequence[TrajectoryStep], ordering: str) -> dict[int, int]:
    """Return the largest pairing that the ordering allows, from the index of an expected step to that of a real one."""
    masks = list(_fitting(expected, actual))
    if ordering == "strict":
        return {index: index for index, mask in enumerate(masks) if mask >> index & 1}
    return _in_order(masks, len(actual)) if ordering == "relaxed" else _in_any_order(masks)


def _fitting(expected: list[dict[str, Any]], actual: Sequence[TrajectoryStep]) -> Iterator[int]:
    """Yield a mask for each expected step, whose bit n is set if real step n matches it."""
    indexes: dict[tuple[str, ...], Counter[Hashable]] = {}
    for wanted in expected:
        stated = tuple(key for key in ("name", *_COMPARED) if key in wanted)
        if stated not in indexes:
            indexes[stated] = Counter()
            for position, step in enumerate(actual):
                indexes[stated][data_key([to_data(getattr(step, key)) for key in stated])] |= 1 << position
        yield indexes[stated][data_key([wanted[key] for key in stated])]


def _in_order(masks: list[int], width: int) -> dict[int, int]:
    """Pair steps by Hyyrö's bit-parallel longest common subsequence. A clear bit marks a step that lengthens it."""
    rows = [(1 << width) - 1]
    for mask in masks:
        row = rows[-1]
        rows.append(((row + (row & mask)) | (row & ~mask)) & rows[0])
    pairs, wanted, real = {}, len(masks), width
    while wanted and real:
        if rows[wanted] >> (real - 1) & 1:
            real -= 1
            continue
        wanted -= 1
        if rows[wanted] >> (real - 1) & 1:
            real -= 1
            pairs[wanted] = real
    return pairs


def _in_any_order(masks: list[int]) -> dict[int, int]:
    """Pair steps by maximum matching, so that a loose expectation does not take the step that an exact one needs."""
    pairs: dict[int, int] = {}
    owners: dict[int, int] = {}
    taken = hopeless = 0  # masks of real steps: those paired, and those that a failed search went through
    for start in range(len(masks)):
        queue, seen = [start], hopeless
        reached_from: dict[int, int] = {}
        for wanted in queue:
            if free := masks[wanted] & ~taken:
                real: int | None = _lowest_bit(free)
                taken |= free & -free
                while real is not None:  # each step on the path moves over, and frees its place for the one before
                    freed = pairs.get(wanted)
                    owners[real], pairs[wanted] = wanted, real
                    real, wanted = freed, reached_from.get(wanted, wanted)
                break
            while fresh := masks[wanted] & ~seen:
                seen |= fresh & -fresh
                queue.append(owners[_lowest_bit(fresh)])
                reached_from[queue[-1]] = wanted
        else:
            hopeless = seen
    return pairs


def _lowest_bit(mask: int) -> int:
    return (mask & -mask).bit_length() - 1
