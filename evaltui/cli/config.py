"""Settings: flags over `[tool.evaltui]` in the working directory's `pyproject.toml`."""

import math
from collections.abc import Mapping
from typing import Any

import msgspec

from evaltui.analysis.pricing import use_prices
from evaltui.core.errors import UsageError
from evaltui.core.settings import MAX_CONCURRENCY, MAX_REPEAT, Settings
from evaltui.core.settings_file import SECTION, read_table
from evaltui.core.text import did_you_mean

# Left in a file, one of these would make every later run partial or stale, unnoticed.
_FLAGS_ONLY = frozenset(
    {"filter", "sample", "variants", "shard", "resume", "rescore", "dry_run", "record", "replay", "labels_only"}
)
_RANGES = {
    "concurrency": (1, MAX_CONCURRENCY),
    "jobs": (1, 256),
    "repeat": (1, MAX_REPEAT),
    "timeout": (0.001, 1e9),
    "max_errors": (0, math.inf),
    "max_judge_calls": (0, math.inf),
    "max_calls": (0, math.inf),
    "max_cost": (0, 1e9),
    "keep_runs": (1, 1e9),
}


def load_settings(flags: Mapping[str, Any]) -> Settings:
    try:
        settings = msgspec.convert({**_from_file(), **flags}, Settings)
    except msgspec.ValidationError as error:
        raise UsageError(f"{SECTION}: {str(error).replace('$.', '')}.") from None
    for name, (low, high) in _RANGES.items():
        if (value := getattr(settings, name)) is not None and not low <= value <= high:
            source = f"--{name.replace('_', '-')}" if name in flags else f"{name} under {SECTION}"
            span = f"{low:g} or more" if high >= 1e9 else f"from {low:g} to {high:,}"
            raise UsageError(f"{source} must be {span}, not {value:g}.")
    if settings.resume and settings.rescore:
        raise UsageError("--resume calls the target for what is missing, and --rescore never calls it. Choose one.")
    _check_replay_flags(settings)
    if settings.providers:
        from evaltui.llm.limiter import check_limits

        check_limits(settings.providers)
    use_prices(settings.prices)
    return settings


def _check_replay_flags(settings: Settings) -> None:
    if settings.record and settings.rescore:
        raise UsageError("--record needs the target's model calls, and --rescore never calls the target. Choose one.")
    for flag, given in (("--resume", settings.resume), ("--rescore", settings.rescore)):
        if settings.replay and given:
            raise UsageError(f"--replay runs all code on its file alone, so it cannot go with {flag}. Choose one.")
    if "" in (settings.record, settings.replay):
        raise UsageError("--record and --replay need the name of a file, such as evals.recording.jsonl.")


def _from_file() -> dict[str, Any]:
    values = {key.replace("-", "_"): value for key, value in read_table().items()}
    allowed = [name for name in Settings.__struct_fields__ if name not in _FLAGS_ONLY]
    for key in values.keys() - allowed:
        hint = " It is a flag only." if key in _FLAGS_ONLY else did_you_mean(key, allowed)
        raise UsageError(f'{SECTION} has no setting "{key}".{hint or " There are: " + ", ".join(allowed) + "."}')
    for key in ("paths", "written_by_runs"):
        if isinstance(values.get(key), str):
            values[key] = [values[key]]
    return values
