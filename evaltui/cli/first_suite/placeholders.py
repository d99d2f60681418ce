"""Finds the `{placeholders}` in a CrewAI crew's tasks and agents, which are the inputs that the crew takes."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress

from evaltui.cli.first_suite.source import Definition

_PLACEHOLDER = re.compile(r"\{([A-Za-z_][\w-]*)}")
_TEMPLATE_ARGUMENTS = frozenset({"description", "expected_output", "role", "goal", "backstory"})
_YAML_COMMENT = re.compile(r"^\s*#.*", re.MULTILINE)


def placeholders_of(crew: Definition) -> list[str]:
    """Return the placeholders of a `Crew(…)` call, or of a class that makes one."""
    templates = list(_configuration(crew))
    for module, node in _with_all_that_it_names(crew):
        if isinstance(node, ast.keyword) and node.arg in _TEMPLATE_ARGUMENTS:
            parts = _with_all_that_it_names(Definition(module, node.value))
            templates += [str(part.value) for _, part in parts if isinstance(part, ast.Constant)]
    return list(dict.fromkeys(_PLACEHOLDER.findall("\n".join(templates))))


def _configuration(crew: Definition) -> Iterator[str]:
    """Yield the text of the YAML files that a `@CrewBase` class loads."""
    if not isinstance(crew.node, ast.ClassDef):
        return
    attributes = crew.module.names_in(crew.node.body)
    for kind in ("tasks", "agents"):
        given = attributes.get(f"{kind}_config")
        path = str(given.value) if isinstance(given, ast.Constant) else f"config/{kind}.yaml"
        with suppress(OSError):
            yield _YAML_COMMENT.sub("", (crew.module.path.parent / path).read_text("utf-8", "replace"))


def _with_all_that_it_names(start: Definition) -> Iterator[Definition]:
    """Yield every node of a definition, and of the project's definitions that it leads to."""
    queue, seen = [start], set()
    for module, root in queue:
        for node in ast.walk(root):
            yield Definition(module, node)
            if isinstance(node, ast.Name | ast.Attribute) and (key := (module.path, ast.unparse(node))) not in seen:
                seen.add(key)
                if isinstance(found := module.resolve(node), Definition) and found.node is not node:
                    queue.append(found)
