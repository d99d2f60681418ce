"""Writes every report that the settings ask for."""

import os
import sys
from collections.abc import Iterable

from evaltui.analysis.comparison import RunComparison
from evaltui.core.errors import UsageError
from evaltui.core.settings import Settings
from evaltui.reports.destinations import check_writable, is_special, own_stream, same_place, write_file
from evaltui.results.run_state import RunState


def check_destinations(settings: Settings) -> None:
    """Raise `UsageError` if a report could not be written, or would replace something that it should not."""
    taken = {"baseline": settings.baseline} if settings.baseline else {}
    for kind, path in _destinations(settings).items():
        try:
            check_writable(path)
        except OSError as error:
            raise UsageError(f"--{kind} {path} cannot be written: {error.strerror}. Name another file.") from None
        if path.endswith(".py"):
            raise UsageError(f"--{kind} {path} names a Python file. Put the report's own name after --{kind}.")
        for other, other_path in taken.items():
            rolls_forward = (kind, other) == ("json", "baseline") and not (
                settings.filter or settings.shard or settings.variants or settings.sample
            )
            if same_place(path, other_path) and not rolls_forward and not is_special(path):
                raise UsageError(f"--{other} and --{kind} both name {path}. Give each a file of its own.")
        taken[kind] = path


def publish(state: RunState, settings: Settings, comparison: RunComparison | None = None) -> list[str]:
    """Returns a message for each report that could not be written."""
    problems = []
    destinations = _destinations(settings)
    for kind, path in destinations.items():
        try:
            write_file(path, _render(kind, state, settings, comparison))
        except OSError as error:
            problems.append(f"The --{kind} report could not be written to {path}: {error.strerror or error}.")
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return problems
    from evaltui.reports.github import annotations, append_step_summary

    summary = os.environ.get("GITHUB_STEP_SUMMARY")
    if summary and not (settings.markdown and same_place(settings.markdown, summary)):
        try:
            append_step_summary(summary, b"".join(_render("markdown", state, settings, comparison)))
        except OSError as error:
            problems.append(f"The step summary could not be written to {summary}: {error.strerror or error}.")
    # The runner reads both streams, and a report on the standard output must stay whole.
    stream = sys.stderr if any(own_stream(path) == 1 for path in destinations.values()) else sys.stdout
    encoding = stream.encoding or "utf-8"
    try:
        for line in annotations(state, comparison):
            print(line.encode(encoding, "replace").decode(encoding), file=stream, flush=True)
    except OSError as error:
        problems.append(f"The annotations could not be printed: {error.strerror or error}.")
    return problems


def _destinations(settings: Settings) -> dict[str, str]:
    paths = {"json": settings.json, "junit": settings.junit, "markdown": settings.markdown}
    return {kind: path for kind, path in paths.items() if path}


def _render(kind: str, state: RunState, settings: Settings, comparison: RunComparison | None) -> Iterable[bytes]:
    if kind == "json":
        from evaltui.reports.json_report import json_chunks

        return json_chunks(state, comparison)
    if kind == "junit":
        from evaltui.reports.junit import junit_chunks

        return junit_chunks(state, comparison)
    from evaltui.reports.markdown import markdown_report

    return [markdown_report(state, comparison).encode()]
