"""Writes every report that the settings ask for."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from evaltui.core.errors import UsageError
from evaltui.core.gc import gc_paused
from evaltui.core.settings import Settings
from evaltui.reports.destinations import check_writable, is_special, own_stream, same_place, write_file
from evaltui.results.run_state import RunState

if TYPE_CHECKING:
    from evaltui.analysis.comparison import RunComparison


def check_destinations(settings: Settings) -> None:
    """Raise `UsageError` if a report could not be written, or would replace something that it should not."""
    taken = {"baseline": settings.baseline} if settings.baseline else {}
    for kind, path in settings.reports.items():
        try:
            check_writable(path)
            if kind == "csv":
                from evaltui.reports.csv_report import check_replaceable

                check_replaceable(path)
        except OSError as error:
            raise UsageError(f"--{kind} {path} cannot be written: {error.strerror}. Name another file.") from None
        if path.endswith(".py"):
            raise UsageError(f"--{kind} {path} names a Python file. Put the report's own name after --{kind}.")
        if kind in ("html", "csv") and path.endswith(".json"):  # as in `merge --html shard-*.json`
            raise UsageError(f"--{kind} {path} names a JSON file. Put the report's own name after --{kind}.")
        for other, other_path in taken.items():
            rolls_forward = (kind, other) == ("json", "baseline") and not (
                settings.filter or settings.shard or settings.variants or settings.sample
            )
            if same_place(path, other_path) and not rolls_forward and not is_special(path):
                raise UsageError(f"--{other} and --{kind} both name {path}. Give each a file of its own.")
        taken[kind] = path


def publish(
    state: RunState, settings: Settings, comparison: RunComparison | None = None, baseline: RunState | None = None
) -> list[str]:
    """Write the report files, and tell GitHub Actions. Returns a message for each that could not be written."""
    problems = write_reports(state, settings, comparison, baseline)
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return problems
    from evaltui.reports.github import annotations, append_step_summary

    summary = os.environ.get("GITHUB_STEP_SUMMARY")
    if summary and not (settings.markdown and same_place(settings.markdown, summary)):
        try:
            append_step_summary(summary, b"".join(_render("markdown", summary, state, comparison)))
        except OSError as error:
            problems.append(f"The step summary could not be written to {summary}: {error.strerror or error}.")
    # The runner reads both streams, and a report on the standard output must stay whole.
    stream = sys.stderr if any(own_stream(path) == 1 for path in settings.reports.values()) else sys.stdout
    encoding = stream.encoding or "utf-8"
    try:
        for line in annotations(state, comparison):
            print(line.encode(encoding, "replace").decode(encoding), file=stream, flush=True)
    except OSError as error:
        problems.append(f"The annotations could not be printed: {error.strerror or error}.")
    return problems


def write_reports(
    state: RunState, settings: Settings, comparison: RunComparison | None, baseline: RunState | None
) -> list[str]:
    """Write the report files alone. Returns a message for each that could not be written."""
    problems = []
    for kind, path in settings.reports.items():
        try:
            with gc_paused():
                write_file(path, _render(kind, path, state, comparison, baseline))
        except OSError as error:
            problems.append(f"The --{kind} report could not be written to {path}: {error.strerror or error}.")
    return problems


def _render(
    kind: str, path: str, state: RunState, comparison: RunComparison | None, baseline: RunState | None = None
) -> Iterable[bytes]:
    if kind == "html":
        from evaltui.reports.html.page import html_chunks

        return html_chunks(state, comparison, baseline)
    if kind == "csv":
        from evaltui.reports.csv_report import csv_chunks

        return csv_chunks(state, path)
    if kind == "json":
        from evaltui.reports.json_report import json_chunks

        return json_chunks(state, comparison)
    if kind == "junit":
        from evaltui.reports.junit import junit_chunks

        return junit_chunks(state, comparison)
    from evaltui.reports.markdown import markdown_report

    return [markdown_report(state, comparison).encode()]
