"""Every key, once. The bindings, the help and the command palette all come from here."""

from collections.abc import Iterable
from typing import NamedTuple

from textual.binding import Binding, BindingType

_SHOWN = {
    "question_mark": "?",
    "slash": "/",
    "plus": "+",
    "asterisk": "*",
    "left_square_bracket": "[",
    "right_square_bracket": "]",
    "up": "↑",
    "down": "↓",
    "left": "←",
    "right": "→",
    "escape": "esc",
}


class Key(NamedTuple):
    keys: str
    action: str
    hint: str  # for the footer
    description: str

    @property
    def shown(self) -> list[str]:
        return [_SHOWN.get(key, key) for key in self.keys.split(",")]


RUN = (
    Key("r", "rerun_suite", "rerun", "Rerun the suite, with fresh target calls"),
    Key("R", "rerun_afresh", "fresh judge", "Rerun the suite, with fresh target and judge calls"),
    Key("a", "rerun_all", "all", "Rerun all suites"),
    Key("f", "rerun_failed", "failed", "Rerun the suite's failing and errored items"),
    Key("i", "rerun_item", "rerun item", "Rerun the selected item"),
    Key("x", "cancel", "cancel", "Cancel the run"),
    Key("space", "pause", "pause", "Pause or resume watching"),
)
FIND = (
    Key("n", "failure(1)", "next failure", "Jump to the next failure"),
    Key("N", "failure(-1)", "previous failure", "Jump to the previous failure"),
    Key("slash", "filter", "filter", "Filter items by text or field:value; a leading ! inverts"),
    Key("v", "cycle_state", "view", "View all, failing, errored, changed or unstable items"),
    Key("s", "sort", "sort", "Sort by the selected scorer: worst first, best first, off"),
    Key("right_square_bracket", "suite(1)", "suite", "Next suite"),
    Key("left_square_bracket", "suite(-1)", "previous suite", "Previous suite"),
)
COMPARE = (
    Key("d", "diff", "diff", "Diff: what the last edit did"),
    Key("b", "baseline", "baseline", "Compare with the baseline"),
    Key("c", "compare", "compare", "Compare with another suite"),
    Key("V", "variants", "variants", "Variants: the leaderboard, and answers side by side"),
    Key("H", "history", "history", "History: open a past run or a JSON report"),
)
USE = (
    Key("e", "edit", "edit", "Edit the suite, scorer, case or failing line"),
    Key("o", "open_text", "open", "Open the whole value under the cursor in the editor"),
    Key("y", "copy", "copy", "Copy the value under the cursor"),
    Key("w", "append_case", "write case", "Append the item as a case to a JSONL file"),
)
LABEL = (
    Key("m", "label", "label", "Label outputs for the selected scorer, drawn at random"),
    Key("M", "label_item", "label item", "Label the selected item, with a note"),
    Key("1", "label_in_place(True)", "good", "Label the selected item good"),
    Key("0", "label_in_place(False)", "bad", "Label the selected item bad"),
    Key("K", "calibration", "calibration", "Calibration: how far the scorer agrees with the labels"),
)
LABELLING = (
    Key("g,1", "answer(True)", "good", "The output is good"),
    Key("b,0", "answer(False)", "bad", "The output is bad"),
    Key("s", "answer(None)", "skip", "Skip the output"),
    Key("u", "undo", "undo", "Take the last answer back"),
    Key("n", "note(False)", "note", "Write a note, to go with the answer"),
    Key("N", "note(True)", "note on the last", "Write a note on the last answer"),
)
CALIBRATION = (
    Key("e", "edit_rubric", "edit rubric", "Edit the scorer"),
    Key("m", "label_more", "label", "Label more outputs"),
    Key("l", "next_scorer", "next scorer", "Show the next scorer"),
)
MOVE = (
    Key("down,j", "step(1)", "down", "Down"),
    Key("up,k", "step(-1)", "up", "Up"),
    Key("right,l", "sideways(1)", "unfold", "Next scorer; in a trace, unfold"),
    Key("left,h", "sideways(-1)", "fold", "Previous scorer; in a trace, fold"),
    Key("pagedown,ctrl+d", "page(1)", "page down", "Page down"),
    Key("pageup,ctrl+u", "page(-1)", "page up", "Page up"),
    Key("home,g", "edge(0)", "first", "First row"),
    Key("end,G", "edge(1)", "last", "Last row"),
    Key("enter", "enter", "open", "Open the row; in a trace, fold or unfold"),
)
PANELS = (
    Key("escape", "back", "back", "Back: leave the zoom, the trace, the filter or the screen"),
    Key("tab", "panel(1)", "panel", "Next panel"),
    Key("shift+tab", "panel(-1)", "previous panel", "Previous panel"),
    Key("plus,z", "zoom", "zoom", "Zoom the panel"),
    Key("asterisk", "unfold_all", "unfold all", "Unfold the whole trace, or fold it back"),
)
HISTORY = (
    Key("d", "compare_run", "diff with now", "Compare the selected suite with that run"),
    Key("o", "open_report", "open a report", "Open a JSON report"),
)
VARIANTS = (
    Key("v", "disagreements", "disagreements", "Show only the cases on which the variants disagree, or all"),
    Key("s", "grid_scorer", "scorer", "Show the next scorer in the grid"),
    Key("n", "case(1)", "next case", "Next case"),
    Key("N", "case(-1)", "previous case", "Previous case"),
)
GENERAL = (
    Key("question_mark", "help", "help", "Show the keys and marks"),
    Key("ctrl+p", "command_palette", "commands", "Open the command palette"),
    Key("t", "toggle_light", "theme", "Switch between dark and light"),
    Key("ctrl+c", "interrupt", "cancel", "Cancel the run; pressed twice, quit"),
    Key("q", "quit", "quit", "Quit"),
)

GROUPS = {
    "Run": RUN,
    "Find": FIND,
    "Compare": COMPARE,
    "In the history": HISTORY,
    "Among variants": VARIANTS,
    "Use": USE,
    "Label": LABEL,
    "While labelling": LABELLING,
    "In the calibration": CALIBRATION,
    "General": GENERAL,
    "Move": MOVE + PANELS,
}
BY_ACTION = {key.action: key for group in GROUPS.values() for key in group}


def bindings(keys: Iterable[Key]) -> list[BindingType]:
    """Make priority bindings, so that each key is handled before the next, and text typed after `/` runs nothing."""
    return [Binding(key.keys, key.action, key.description, show=False, priority=True, id=key.action) for key in keys]
