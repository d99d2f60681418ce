"""A lambda gives one id on every Python, and still pairs with the ids that version 0.1 gave it on each."""

import pytest

from evaltui import checks


def by_key(key):
    return lambda run: ",".join(row[key] for row in run.context)


# Each lambda, with what version 0.1 made of it on Python 3.11, 3.12 and 3.13.
RELEASED = [
    (lambda run: run.metadata["a"], "metadata.a", "metadata.a", "metadata.a"),
    (lambda run: "x", "x", "", ""),
    (lambda run: [row["name"] for row in run.context], "name.context", "context.name", "context.name"),
    (lambda run: run.input.split(sep=":")[-1], "input.split.:.-1", "input.split.:.-1", "input.split.:.[sep].-1"),
    (by_key("title"), ",.join.title.context", ",.join.title.context", ",.join.title.title.context"),
]


@pytest.mark.parametrize("row", RELEASED)
def test_one_id_and_all_the_released_ones(row):
    function, *words = row
    released = [f"includes({f'run.{text}'.rstrip('.')})" for text in words]
    check = checks.includes(function)
    assert check.id == released[0]
    assert set(released) <= {check.id, *check.former_ids}
    stepped = check.on_step("find")
    assert {f"{text}@find" for text in released} <= {stepped.id, *stepped.former_ids}


def test_lambdas_on_one_line_or_with_no_source_are_told_apart():
    functions = [lambda run: run.input, (lambda: lambda run: run.output)(), eval("lambda run: run.context")]
    ids = [checks.includes(function).id for function in functions]
    assert ids == ["includes(run.input)", "includes(run.output)", "includes(run.context)"]
