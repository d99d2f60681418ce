"""Words the command that prints an item's trace, so that it can be pasted into a shell."""

import os
import re
import shlex

from evaltui.reports.printer import defuse
from evaltui.results.run_state import RunState
from evaltui.results.suite_state import SuiteState


def run_reference(state: RunState, report: str | None = None) -> str | None:
    """Return what `show` opens this run by: the report's path if one is given, or else its number in the history."""
    if report is not None:
        return os.path.join(os.curdir, report) if report.startswith("-") else report
    return None if state.info.id is None else str(state.info.id)


def suite_reference(run: str | None, state: RunState, suite: SuiteState) -> str | None:
    """Return `RUN:SUITE` where other suites could have an item of the same id."""
    return f"{run}:{suite.name}" if run and len(state.suites) > 1 and _prints_as_it_is(suite.name) else run


def show_command(reference: str, item_id: str | None = None) -> str:
    words = ["evaltui", "show", reference]
    if item_id is not None:
        if not _prints_as_it_is(item_id):  # -k also takes a part of an id
            item_id = max(re.findall(r"[\w ]*", item_id), key=len)
        words += [f"-k={item_id}"] if item_id.startswith("-") else ["-k", item_id]
    return shell_line(words)


def shell_line(words: list[str]) -> str:
    if os.name == "nt":
        return " ".join(
            word if re.fullmatch(r"[\w.:/\\-]+", word) else '"{}"'.format(word.replace('"', '""')) for word in words
        )
    return shlex.join(words)


def _prints_as_it_is(text: str) -> bool:
    return text.isprintable() and defuse(f"a{text}") == f"a{text}"
