"""Shows two texts as one, with the words that went and the words that came."""

import re
from difflib import SequenceMatcher

from evaltui.core.prefixes import shared_start
from evaltui.presentation.styled import StyledText

_WORDS = re.compile(r"\s+|[\u2e80-\ud7ff]|[^\W\u2e80-\ud7ff]+|.", re.DOTALL)  # scripts without spaces go by character
_CONTEXT = 300  # characters kept of a long start or end that did not change
_MAX_CHARACTERS = 8000
_MAX_WORDS = 600  # beyond this, frequent words are no anchors, which keeps matching quick


def word_diff(before: str, after: str, *, brackets: bool = False, context: int = _CONTEXT) -> list[StyledText]:
    """Merge two texts, styling the changes. `brackets` also marks them as `git diff --word-diff` does."""
    skipped = max(shared_start(before, after) - context, 0)
    before, after = before[skipped:], after[skipped:]
    cut = max(shared_start(before[::-1], after[::-1]) - context * 2, 0)
    before, after = before[: len(before) - cut], after[: len(after) - cut]
    old, new = (_WORDS.findall(text[:_MAX_CHARACTERS]) for text in (before, after))
    line: list[StyledText] = [(f"… {skipped:,} unchanged characters … ", "note")] if skipped else []
    went = came = ""

    def flush() -> None:
        line.extend([(f"[-{went}-]" if brackets else went, "removed")] if went else [])
        if went[-1:].strip() and came[:1].strip() and not brackets:  # or the two would read as one word
            line.append((" ", "faint"))
        line.extend([(f"{{+{came}+}}" if brackets else came, "added")] if came else [])

    for kind, i, j, k, m in SequenceMatcher(None, old, new, autojunk=len(new) > _MAX_WORDS).get_opcodes():
        was, now = "".join(old[i:j]), "".join(new[k:m])
        if kind != "equal" or (was == " " and (went or came) and j < len(old)):  # a lone space splits no change
            went, came = went + was, came + now
        else:
            flush()
            went = came = ""
            line.append((was, ""))
    flush()
    if max(len(before), len(after)) > _MAX_CHARACTERS:
        line.append((" … the rest is not compared", "note"))
    elif cut:
        line.append((f" … {cut:,} unchanged characters", "note"))
    return line
