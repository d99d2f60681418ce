"""Rules for the source as a whole. The order of the packages is checked by `lint-imports`."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import evaltui

ROOT = Path(evaltui.__file__).parent.parent


@pytest.fixture(scope="module")
def modules():
    """The syntax nodes of each module, by its dotted name."""
    found = {}
    for path in ROOT.glob("evaltui/**/*.py"):
        name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        found[name] = list(ast.walk(ast.parse(path.read_bytes())))
    return found


def imported_modules(nodes, modules):
    """Yield every import, also those inside functions, under `TYPE_CHECKING` and by `import_module("name")`."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in modules else node.module
        elif isinstance(node, ast.Call) and getattr(node.func, "id", None) == "import_module":
            yield from (name.value for name in node.args if isinstance(name, ast.Constant))


def test_no_modules_import_each_other_in_a_circle(modules):
    # The top package imports nothing until it is asked for a name, so any module may import it.
    graph = {name: set(imported_modules(nodes, modules)) - {"evaltui"} for name, nodes in modules.items()}
    assert "evaltui.results.records" in graph["evaltui.results.tally"]
    TopologicalSorter(graph).prepare()  # raises CycleError, which names the circle


def test_no_class_name_is_defined_twice(modules):
    homes = defaultdict(list)
    for name, nodes in modules.items():
        for node in nodes:
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(name)
    assert homes["Suite"] == ["evaltui.suites.suite"]
    assert {name: places for name, places in homes.items() if len(places) > 1} == {}
