import ast
from pathlib import Path

import evaltui


def test_every_public_name_can_be_imported_and_is_seen_by_type_checkers():
    tree = ast.parse(Path(evaltui.__file__).read_text())
    typed = next(node for node in tree.body if isinstance(node, ast.If))
    assert sorted(alias.name for node in typed.body for alias in node.names) == sorted(evaltui.__all__)
    assert all(getattr(evaltui, name) for name in evaltui.__all__)
