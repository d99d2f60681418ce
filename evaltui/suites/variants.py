"""Turns a suite with `variants=` into one suite for each variant, and selects among them."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import product
from types import FunctionType
from typing import Any, NamedTuple

from msgspec.structs import replace

from evaltui.core.errors import SuiteError
from evaltui.core.locations import is_users
from evaltui.core.settings import Settings
from evaltui.core.text import did_you_mean, one_line
from evaltui.results.plan_records import Variant
from evaltui.scoring.definition import ScorerDefinition
from evaltui.suites.suite import Suite
from evaltui.targets import inspection
from evaltui.targets.built_in import BuiltInTarget

MAX_VARIANTS = 256
_LONGEST_VALUE_AS_NAME = 60


def grid(**choices: Iterable[Any] | Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Return every combination of the target's keyword arguments, as `variants=` takes them.

    A list names each value by its text, and a dict by its key. `grid(model=["a", "b"], prompt={"short": …})` gives
    the variants "a, short" and "b, short".
    """
    if not choices:
        raise SuiteError('grid needs at least one argument of the target, such as grid(model=["a", "b"]).')
    axes = [_named_values(argument, values).items() for argument, values in choices.items()]
    variants: dict[str, dict[str, Any]] = {}
    for combination in product(*axes):
        name = ", ".join(label for label, _ in combination)
        if name in variants:
            raise SuiteError(f'grid makes two variants named "{name}". Give the values names without commas.')
        if len(variants) == MAX_VARIANTS:
            raise SuiteError(f"grid makes more than {MAX_VARIANTS} variants. Leave some values out.")
        variants[name] = dict(zip(choices, (value for _, value in combination), strict=True))
    return variants


def _named_values(argument: str, values: object) -> dict[str, Any]:
    if isinstance(values, str | bytes | set | frozenset) or not isinstance(values, Iterable):
        raise SuiteError(f"{argument} in grid must be a list of values, or a dict of them by name.")
    if isinstance(values, Mapping):
        pairs = [(str(name), value) for name, value in values.items()]
    else:
        pairs = [(_name_of(argument, value), value) for value in values]
    if not pairs:
        raise SuiteError(f"{argument} in grid has no values, so there would be no variant. Give at least one.")
    if len(dict(pairs)) < len(pairs):
        raise SuiteError(f"{argument} in grid has two values of one name. List each once, or name them in a dict.")
    return dict(pairs)


def _name_of(argument: str, value: object) -> str:
    """Name a value in a way that is the same in every run, which an object's `repr` is not."""
    name = str(value) if isinstance(value, str | int | float | None) else getattr(value, "__name__", None)
    if not isinstance(name, str) or not name.strip() or not name.isprintable() or len(name) > _LONGEST_VALUE_AS_NAME:
        raise SuiteError(f'a value of {argument} in grid makes no short name. Name each: {argument}={{"name": value}}.')
    return name


def by_variant(suite: Suite, group: str) -> dict[str, Suite]:
    """Return one suite for each variant, or the suite itself, by its name in the report. The control comes first."""
    if suite.variants is None:
        return {group: suite}
    variants = _checked_variants(suite)
    control = next(iter(variants)) if suite.ship is None else suite.ship
    reads_control = _reads_control(suite)
    suites = {}
    for name in dict.fromkeys([control, *variants]):
        variant = Variant(group, name, control, shipped=name == suite.ship, counts=suite.ship in (None, name))
        member = suites[variant.suite_name] = copy.copy(suite)
        vars(member).update(
            name=variant.suite_name,
            target=_target_of(suite, name, variants[name]),
            variants=None,
            variant=replace(variant, reads_control=reads_control),
            siblings=tuple(variants),
        )
    return suites


def _checked_variants(suite: Suite) -> Mapping[str, Any]:
    variants, ship = suite.variants, suite.ship
    if not isinstance(variants, Mapping) or not 0 < len(variants) <= MAX_VARIANTS:
        raise SuiteError(
            f'variants must be a dict of 1 to {MAX_VARIANTS} entries, such as {{"mini": {{"model": "…"}}}}.',
            suite.where,
        )
    for name in variants:
        if not isinstance(name, str) or not name.strip():
            raise SuiteError(f"a variant's name must be text, not {one_line(repr(name), 40)}.", suite.where)
    if ship is not None and (not isinstance(ship, str) or ship not in variants):
        hint = did_you_mean(str(ship), list(variants)) or f" There are: {one_line('; '.join(variants), 300)}."
        raise SuiteError(f"ship={one_line(repr(ship), 60)} names no variant.{hint}", suite.where)
    return variants


def _target_of(suite: Suite, name: str, given: object) -> Callable[..., Any]:
    def mistake(problem: str) -> SuiteError:
        return SuiteError(f'variant "{name}" {problem}', suite.where)

    if callable(given):
        return given
    if not isinstance(given, Mapping) or not all(isinstance(key, str) for key in given):
        raise mistake(f'is {type(given).__name__}. Give keyword arguments, such as {{"model": "…"}}, or a target.')
    if (target := suite.target) is None:
        raise mistake("has keyword arguments, but the suite has no target. Add target=, or give a whole target.")
    if not given:
        return target
    label = inspection.label_of(target)
    if isinstance(target, BuiltInTarget):
        raise mistake(f"has keyword arguments, which {label} does not take. Make each variant a whole target.")
    if taken := [key for key in given if key in inspection.EXTRAS]:
        raise mistake(f"sets {taken[0]}, which evaltui passes to the target itself. Give the argument another name.")
    try:
        inspect.signature(target).bind_partial(None, **given)
    except TypeError as error:
        raise mistake(f"does not fit the target {label}: {error}.") from None
    except ValueError:  # a builtin has no signature
        pass
    bound = partial(target, **given)
    vars(bound)["__name__"] = label
    return bound


def _reads_control(suite: Suite) -> bool:
    """Whether a scorer seems to read `run.control`. One that is missed here still gets it, after a restart."""
    of_turns = [(turn.gates, turn.scorers) for case in suite.cases for turn in case.turns or ()]
    for value in inspection.reachable([suite.gates, suite.scorers, suite.metrics, of_turns]):
        if issubclass(type(value), ScorerDefinition) and value.pairwise:
            return True
        if (
            type(value) is FunctionType
            and "control" in value.__code__.co_names
            and is_users(value.__code__.co_filename)
        ):
            return True
    return False


class Choice(NamedTuple):
    """What `--variant` and `-k` make of one suite."""

    runs: bool
    variant: Variant | None
    filter: str | None  # for its cases


def choose(suite: Suite, settings: Settings) -> Choice:
    """Apply `--variant` and `-k`. The control runs as well if a chosen variant reads it.

    A variant that is chosen by name, without the one to ship, counts towards the verdict, since nothing else would.
    """
    variant, wanted, text = suite.variant, settings.variants, settings.filter
    if variant is None:
        return Choice(not wanted, None, text)
    allowed = [name for name in suite.siblings if name in wanted or not wanted]
    named = [name for name in allowed if (text or "").casefold() in replace(variant, name=name).suite_name.casefold()]
    if variant.is_control and variant.reads_control and allowed:
        return Choice(True, replace(variant, counts=variant.name in allowed), None if named else text)
    stands_in = variant.control not in allowed or (variant.name in named and variant.control not in named)
    return Choice(variant.name in allowed, replace(variant, counts=variant.counts or stands_in), text)
