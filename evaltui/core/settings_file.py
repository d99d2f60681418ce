"""Reads `[tool.evaltui]` in the working directory's `pyproject.toml`."""

from typing import Any

import msgspec

from evaltui.core.errors import UsageError
from evaltui.core.settings import Price

_FILE = "pyproject.toml"
SECTION = f"[tool.evaltui] in {_FILE}"


def read_table() -> dict[str, Any]:
    try:
        with open(_FILE, "rb") as file:
            content = file.read()
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise UsageError(f"{_FILE} cannot be read: {error.strerror}.") from None
    if b"evaltui" not in content.replace(b"\0", b""):  # spares the import of a parser
        return {}
    import tomllib

    try:
        table = tomllib.loads(content.decode("utf-8-sig")).get("tool", {}).get("evaltui", {})
    except UnicodeDecodeError:
        raise UsageError(f"{_FILE} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{_FILE} is not valid TOML: {error}.") from None
    if not isinstance(table, dict):
        raise UsageError(f"{SECTION} must be a table.")
    return dict(table)


def read_prices() -> dict[str, Price]:
    """The user's prices alone, for `run_evals`, which takes no other setting."""
    try:
        return msgspec.convert(read_table().get("prices", {}), dict[str, Price])
    except msgspec.ValidationError as error:
        raise UsageError(f"prices under {SECTION}: {error}.") from None
