"""What the CSV report and `load_cases` agree on: the column that marks it, and how formulas are kept as text."""

import re

LAST_COLUMN = "evaltui_notes"

# Apostrophes that the text starts with count as part of the pattern, so that `unescape` is exact.
_FORMULA = re.compile(r"'*(?:\t|[\s\ufeff\u200b]*[-=+@－＝＋＠])")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(?:\.[0-9]+)?")


def escape(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would compute."""
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
