"""Writes the text of a suite for the user's agent, and of its cases if the user has none yet."""

import json
import os
import re
from importlib.resources import files
from pathlib import Path
from statistics import median
from string import Template
from typing import NamedTuple

from evaltui.cli.first_suite.calls import Wrapper
from evaltui.cli.first_suite.data import DataFile, inspect_data
from evaltui.cli.first_suite.source import Module, named_module, project_roots
from evaltui.cli.first_suite.wrapping import wrap
from evaltui.core.errors import UsageError
from evaltui.core.locations import display_path, is_installed
from evaltui.core.values import to_text
from evaltui.datasets import load_cases
from evaltui.datasets.rows import is_chat

# With no ground truth the gate has no evidence, so the suite cannot pass until the user has said what is right.
_FIRST_CASES = "id,input,ground_truth\nfirst,What can you help me with?,\n"
_LONGEST_PHRASE = 6  # words


class FirstSuite(NamedTuple):
    files: dict[str, str]  # each text by its file's name
    notes: list[str]


def first_suite(target: str, data_path: str | None, folder: str) -> FirstSuite:
    place, _, attribute = target.rpartition(":")
    if not place or not all(part.isidentifier() for part in attribute.split(".", 1)):
        raise UsageError(f'--target needs MODULE:NAME, such as shopbot.agent:chat, not "{target}".')
    module = named_module(place)
    name = next((part for part in module.name.split(".") if part != "src"), "agent")
    data = DataFile({}, [], [], [], False) if data_path is None else inspect_data(Path(os.path.abspath(data_path)))
    wrapper = Wrapper(data.others, input_is_chat=any(map(is_chat, data.inputs)))
    wrap(module, attribute, wrapper)
    if wrapper.input_is_chat and wrapper.new_messages not in "".join(wrapper.body):
        wrapper.to_do.append("The cases' inputs are lists of chat messages. Check that the agent takes such a list.")
    if data_path is None:
        cases = f"{name}_cases.csv"
        notes = [f"Put real questions in {cases}, each with a phrase that the right answer has as its ground_truth."]
    else:
        cases = _relative(data_path, folder)
        notes = _data_notes(data, data_path)
    text = Template((files("evaltui.cli") / "template" / "agent_suite.py.txt").read_text("utf-8")).substitute(
        target=f"{module.name}:{attribute}",
        imports=_imports(module, wrapper, folder),
        function=_function(wrapper),
        name=_literal(name),
        data=_literal(cases)
        + (f", columns={_literal(data.columns).replace(': null', ': None')}" if data.columns else ""),
        options="    concurrency=1,  # the cases share one object\n" if wrapper.shares_state else "",
        gate=_gate(data),
    )
    return FirstSuite({f"{name}_suite.py": text} | ({} if data_path else {cases: _FIRST_CASES}), notes + wrapper.to_do)


def _data_notes(data: DataFile, path: str) -> list[str]:
    cases = load_cases(os.path.abspath(path), data.columns)
    notes = [
        f'The {field.replace("_", " ")} is the column "{column}".' for field, column in data.columns.items() if column
    ]
    if data.is_guess:
        notes.append("No column is named like a question, so check columns= in the suite.")
    if blank := sum(case.ground_truth in (None, "") for case in cases):
        notes.append(
            f"{blank:,} of {len(cases):,} cases have no ground truth, and cannot pass until they do. "
            "Add a ground_truth column, or name one in columns=."
        )
    phrases = [
        (case.ground_truth, case.input) for case in cases if case.ground_truth and type(case.ground_truth) is str
    ]
    if phrases and median(len(truth.split()) for truth, _ in phrases) > _LONGEST_PHRASE:
        notes.append("The gate wants these long answers word for word. Use the suite's judge in its place.")
    return notes


def _gate(data: DataFile) -> str:
    """Pick a check that an agent cannot pass by naming every class, or by repeating the question."""
    truths = [to_text(truth).casefold() for truth in data.truths]
    if truths and all(isinstance(truth, dict) for truth in data.truths):
        return 'scorers.field_match(id="has_the_fields")'
    are_classes = len(truths) >= 3 * len(set(truths)) > 0 and all(len(truth.split()) == 1 for truth in truths)
    if are_classes or data.columns.get("ground_truth") == "label":
        return 'scorers.exact_match(id="right_answer")'
    gate = 'checks.includes(lambda run: run.ground_truth, id="has_the_fact")'
    questions = to_text(data.inputs).casefold()
    if truths and all(truth in questions for truth in truths):
        gate += ',\n        checks.excludes(lambda run: [run.input_text], id="is_no_echo")'
    return gate


def _imports(module: Module, wrapper: Wrapper, folder: str) -> str:
    lines = ["from evaltui import Suite, Threshold, checks, load_cases, scorers", ""]
    if module.root not in project_roots() and not is_installed(f"{module.root}{os.sep}"):
        root = _literal(_relative(str(module.root), folder))
        lines = ["import sys", "from pathlib import Path", "", *lines]
        lines += [f"sys.path.insert(0, str((Path(__file__).parent / {root}).resolve()))", ""]
    if "os.environ[" in "".join(wrapper.body):
        lines[:0] = ["import os"] if lines[0] == "import sys" else ["import os", ""]
    return "\n".join([*lines, *sorted(set(wrapper.imports))])


def _function(wrapper: Wrapper) -> str:
    code = "\n".join(wrapper.body)
    used = [name for name in ("history", "thread_id", "case") if re.search(rf"(?<![\w\"']){name}\b(?![=\"'])", code)]
    parameters = ", ".join(["message", *used, *(["**options"] if "**options" in code else [])])
    body = [*(f"# TODO: {task}" for task in wrapper.to_do), *wrapper.body]
    head = f"{'async ' * wrapper.is_async}def answer({parameters}):"
    return "\n".join([*wrapper.setup, *["", ""][: 2 if wrapper.setup else 1], head, *(f"    {line}" for line in body)])


def _relative(path: str, folder: str) -> str:
    """Return a path as the suite's folder reaches it, with forward slashes."""
    return display_path(os.path.relpath(path, folder))


def _literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
