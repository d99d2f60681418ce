"""Turns a data file's bytes into text."""

import re
from importlib import import_module
from json import detect_encoding

from evaltui.core.errors import SuiteError
from evaltui.core.locations import Location

# Western text has no word of accented letters alone, no such capital or mark inside a word, and no misread UTF-8.
_NOT_WESTERN = re.compile(
    r"(?<![A-Za-zÀ-ÿ])[À-ÿ]{2,}(?![A-Za-zÀ-ÿ])|[a-z][À-ÖØ-Þ‚„ƒˆ‰]|[ŽŸ]|[a-z][–”•][a-z]|[ÂÃ][^ -~\n]|â€"
)


def decode(file: str, data: bytes, encoding: str | None) -> str:
    """Decode as `encoding`, or else as Unicode, or as Windows-1252 if the text is plainly Western."""
    chosen = encoding or detect_encoding(data)
    try:
        text = data.decode(chosen)
    except LookupError:
        raise SuiteError(f'there is no encoding "{encoding}".') from None
    except UnicodeDecodeError as error:
        if encoding or chosen != "utf-8" or not _is_western(data):
            raise SuiteError(
                f"the text is not valid {chosen.removesuffix('-sig')}. Save it as UTF-8 (in Excel, as "
                '"CSV UTF-8"), or name its encoding in load_cases, such as encoding="cp1252" for Western Windows.',
                Location(file, len(data[: error.end].splitlines())),
            ) from None
        text = data.decode("cp1252")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _is_western(data: bytes) -> bool:
    """Whether Firefox's detector reads the bytes as Windows-1252 does, with no sign that it guessed wrong."""
    text = data.decode("cp1252", "replace")
    guess = import_module("rs_chardet").detect_rs_enc_name(data)
    return guess == "windows-1252" and "\ufffd" not in text and not _NOT_WESTERN.search(text)
