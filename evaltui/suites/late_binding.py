"""Refuses suites made in a loop whose targets would all read the loop's last value."""

import dis
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

from evaltui.core.errors import SuiteError
from evaltui.suites.suite import Suite

# A variable is its name, with the id of the module namespace or closure cell that holds it.
Variables = dict[tuple[int, str], Any]


def variables_of(target: object) -> Variables:
    """The current values of the module's and enclosing functions' variables that a function reads."""
    if not isinstance(target, FunctionType):
        return {}
    code, namespace = target.__code__, target.__globals__
    values = {(id(namespace), name): namespace[name] for name in _global_names(code) if name in namespace}
    for name, cell in zip(code.co_freevars, target.__closure__ or (), strict=True):
        with suppress(ValueError):  # not bound yet
            values[id(cell), name] = cell.cell_contents
    return values


def check_bindings(made: Iterable[tuple[Suite, Variables]]) -> None:
    """Raise `SuiteError` if one variable had two values when two suites that read it were made."""
    first: Variables = {}
    for suite, variables in made:
        for key, value in variables.items():
            earlier = first.setdefault(key, value)
            if earlier is not value and not (type(value) is type(earlier) in (str, int, float) and earlier == value):
                name = key[1]
                raise SuiteError(
                    f"the targets of several suites read `{name}`, which changes between them, so all would run with "
                    f"its last value. Bind it: target=functools.partial(answer, {name}={name}).",
                    suite.where,
                )


def _global_names(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            yield instruction.argval
        elif isinstance(instruction.argval, CodeType):
            yield from _global_names(instruction.argval)
