"""Lists the functions, agents and data files of a project that a first suite could use."""

import ast
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from evaltui.cli.first_suite.calls import MESSAGE_NAME, class_of, parameters_of
from evaltui.cli.first_suite.data import inspect_data
from evaltui.cli.first_suite.source import Definition, Function, Module, members, module_at, project_roots
from evaltui.cli.first_suite.wrapping import ENTRY_POINTS, agent_of, crew_of, entry_point, product_of
from evaltui.core.errors import EvaltuiError
from evaltui.core.locations import display_path
from evaltui.suites.discovery import SUFFIX, walk

_SHOWN = 8
_MAX_FILES = 500  # of each kind, nearest first
_MAX_BYTES = 5_000_000
_DATA = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".yaml", ".yml", ".xlsx", ".parquet")
_NOT_AGENTS = re.compile(rf"(^|/)(tests?|build|migrations)/|(^|/)(test_[^/]*|conftest\.py|setup\.py)$|{SUFFIX}$")
_MODEL_WORDS = re.compile(
    rb"(?i)openai|anthropic|lang(chain|graph)|llm|genai|bedrock|ollama|agent|pydantic_ai|crewai|llama_index"
)


class Candidate(NamedTuple):
    likelihood: int
    argument: str  # for --target or --data
    description: str


def find_candidates() -> tuple[list[Candidate], list[Candidate]]:
    """Return the likeliest targets and data files under the working directory."""
    paths = [Path(folder, name) for folder, names in walk(os.getcwd()) for name in names]
    paths.sort(key=lambda path: len(path.parts))
    sources = [path for path in paths if path.suffix == ".py" and not _NOT_AGENTS.search(display_path(str(path)))]
    tables = [path for path in paths if path.suffix.lower() in _DATA]
    targets: list[Candidate] = []
    data: list[Candidate] = []
    for found, files, search in ((targets, sources, _targets_in), (data, tables, _cases_in)):
        for path in files[:_MAX_FILES]:
            with suppress(EvaltuiError, OSError):  # what cannot be read is no candidate
                if path.is_file() and path.stat().st_size <= _MAX_BYTES:
                    found.extend(search(path))
        found.sort(key=lambda candidate: -candidate.likelihood)
    return targets[:_SHOWN], data[:_SHOWN]


def _cases_in(path: Path) -> Iterator[Candidate]:
    if not (data := inspect_data(path)).is_guess:
        yield Candidate(bool(data.truths), display_path(str(path)), "questions" + " and answers" * bool(data.truths))


def _targets_in(path: Path) -> Iterator[Candidate]:
    if not (module := module_at(path)).is_importable:
        return
    place = module.name if module.root in project_roots() else display_path(str(path))
    uses_models = bool(_MODEL_WORDS.search(path.read_bytes()))
    for name, node in reversed(module.names.items()):  # an entry point tends to follow its parts
        if not (name.startswith("_") or isinstance(node, str)):
            likelihood, attribute, description = _describe(module, name, node)
            if likelihood + uses_models >= 2:
                yield Candidate(likelihood + uses_models, f"{place}:{attribute}", description)


def _describe(module: Module, name: str, node: ast.AST) -> tuple[int, str, str]:
    definition = Definition(module, node)
    if agent := agent_of(definition):
        is_graph_builder = isinstance(node, ast.Call) and ast.unparse(node.func).endswith("StateGraph")
        if not (is_graph_builder or agent.is_made_for_one_message):
            return 3 + agent.kind.holds_agents, name, agent.kind.description
    elif isinstance(node, ast.ClassDef) and (crew := crew_of(definition)) and not crew[1].is_made_for_one_message:
        return 3, name, crew[1].kind.description
    elif isinstance(node, ast.ClassDef) and (method := entry_point(definition)):
        if isinstance(function := members(definition)[method].node, Function):
            return 1 + _takes_message(module, function), f"{name}.{method}", "method"
    elif isinstance(node, Function) and not any("tool" in ast.unparse(mark) for mark in node.decorator_list):
        if product_of(definition):
            return 2, name, "makes an agent"
        is_entry_point = bool(node.args.args) and not {*ENTRY_POINTS, "agent"}.isdisjoint(name.split("_"))
        signature = ", ".join(parameter.name for parameter in parameters_of(node))
        return (
            is_entry_point * 2 * _takes_message(module, node) + _takes_message(module, node),
            name,
            f"{name}({signature})",
        )
    return 0, name, ""


def _takes_message(module: Module, function: Function) -> bool:
    parameters = parameters_of(function)
    # A function of `state` is a node of a graph.
    requests = filter(None, (class_of(module, parameter) for parameter in parameters if parameter.name != "state"))
    names = [*(parameter.name for parameter in parameters), *(name for owner in requests for name in members(owner))]
    return any(map(MESSAGE_NAME.fullmatch, names))
