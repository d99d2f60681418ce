"""Decides whether the absence of a tool call from a run shows that the call was not made."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from functools import lru_cache

from evaltui.scoring.evidence import EvidenceMissing
from evaltui.scoring.run import Run, view_of
from evaltui.targets.inspection import unmarked_functions
from evaltui.targets.recording import declared


def only_marked_calls_seen(run: Run) -> bool:
    """Whether `@tool` is the only evidence of the run's tool calls, with no transcript to show the others."""
    return bool(declared) and view_of(run).tool_evidence != "all"


def why_unseen(names: Iterable[str], run: Run) -> str | None:
    """Explain why calls to one of these tools would not show in the run, if they would not."""
    for name in names:
        hidden = ("tool", name) not in declared and only_marked_calls_seen(run)
        if hidden and (file := unmarked_functions().by_name.get(name)):
            return f"calls to {name} in {file} cannot be seen, as no @tool has that name. Mark it with @tool"
    return None


def require_absence_shown(forbidden: list[str], run: Run) -> None:
    """End the step without evidence if a forbidden name is misspelt or unmarked, and so would pass on every item."""
    for name in forbidden:
        if ("tool", name) in declared:
            continue
        for call in run.tool_calls:
            if call.name != name and _may_mean(name, call.name, ("tool", call.name) in declared):
                raise EvidenceMissing(
                    f'"{call.name}" was called, and no @tool is named "{name}". Mend it, or pass the tool itself'
                )
    if not all(("tool", name) in declared for name in forbidden):
        _require_no_hidden_calls(run)
    if reason := why_unseen(forbidden, run):
        raise EvidenceMissing(reason)


def require_all_calls_shown(run: Run) -> None:
    """End the step without evidence if the user's list of tools has some that are marked and some that are not."""
    marked = {name for kind, name in declared if kind == "tool"}
    if not marked or view_of(run).tools_in_doubt - marked:
        _require_no_hidden_calls(run)
    if only_marked_calls_seen(run) and (reason := why_unseen(unmarked_functions().listed_as_tools, run)):
        raise EvidenceMissing(reason)


def require_outcomes_shown(run: Run) -> None:
    """End the step without evidence if a tool's result was not seen, or only as text that may be an error's."""
    if span := next((span for span in run.spans if span.outcome_unknown), None):
        if span.output is None:
            raise EvidenceMissing(
                f"whether {span.name} failed cannot be seen, as no model was sent its result. Mark it with @tool"
            )
        raise EvidenceMissing(
            f"whether {span.name} failed cannot be seen, as only the text that the model got is known. "
            "Mark it with @tool, or send its result as JSON"
        )


def _require_no_hidden_calls(run: Run) -> None:
    view = view_of(run)
    reason = view.why_calls_are_hidden or (not declared and view.tool_evidence != "all" and run.trace.unseen_calls)
    if reason:
        raise EvidenceMissing(f"some tool calls may not be seen, as {reason}. Mark the tools with @tool")


@lru_cache(maxsize=1024)
def _may_mean(name: str, called: str, called_is_marked: bool) -> bool:
    """Whether `name` is another spelling of a called tool, differs by a server's prefix, or has it among its words."""
    if name.casefold() == called.casefold():
        return called_is_marked  # names are case-sensitive, so a transcript may be of another tool
    if _letters(name) in _spellings(called) or _letters(called) in _spellings(name):
        return True
    if called in re.split(r"[\s/+&]+", name):
        return True
    # A transcript does not list the tools that were not called, so there a similar name may be a real tool.
    one, other = name.casefold(), called.casefold()
    return called_is_marked and (sorted(one) == sorted(other) or SequenceMatcher(None, one, other).ratio() >= 0.9)


def _spellings(name: str) -> tuple[str, str]:
    return _letters(name), _letters(re.split(r"__|[.:/]", name)[-1])


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))
