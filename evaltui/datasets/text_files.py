"""Turns a data file's bytes into text."""

from json import detect_encoding

from evaltui.core.errors import SuiteError
from evaltui.core.locations import Location


def decode(file: str, data: bytes, encoding: str | None) -> str:
    """Decode as `encoding`, or else as Unicode. No code page is guessed, since the same bytes are text in many."""
    chosen = encoding or detect_encoding(data)
    try:
        text = data.decode(chosen)
    except LookupError:
        raise SuiteError(f'there is no encoding "{encoding}".') from None
    except UnicodeDecodeError as error:
        raise SuiteError(
            f"the text is not valid {chosen.removesuffix('-sig')}. Save it as UTF-8 (in Excel, as "
            '"CSV UTF-8"), or name its encoding in load_cases, such as encoding="cp1252" for Western Windows.',
            Location(file, len(data[: error.end].splitlines())),
        ) from None
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
