"""Turns the settings into the first requests of a run."""

import os
from collections.abc import Sequence
from time import time

from evaltui.core.errors import UsageError
from evaltui.core.settings import Settings
from evaltui.core.text import did_you_mean
from evaltui.suites.discovery import SUFFIX, discover
from evaltui.worker.protocol import RunRequest


def check_paths(paths: Sequence[str]) -> None:
    for path in paths:
        if os.path.isfile(path) and os.path.splitext(path)[1] not in (".py", ""):
            raise UsageError(f"{path} is not a Python file, so nothing ran. Name a suite file, or its folder.")
        if not os.path.exists(path):
            folder = os.path.dirname(path.rstrip("/" + os.sep))
            siblings = os.listdir(folder or ".") if os.path.isdir(folder or ".") else []
            hint = did_you_mean(path, [os.path.join(folder, name) for name in siblings])
            raise UsageError(f"{path} does not exist, so nothing ran.{hint}")


def suite_files(paths: Sequence[str]) -> list[str]:
    check_paths(paths)
    files = discover(paths)[0]
    for path in paths:  # one empty folder among several is as likely a mistake as one alone
        if not (files if len(paths) == 1 else discover([path])[0]):
            where = "here" if path == "." else f"in {path}"
            raise UsageError(f"there is no *{SUFFIX} file {where}, so nothing ran. `evaltui init` writes one.")
    return files


def first_request(path: str, settings: Settings, suite: str | None = None, *, watching: bool = False) -> RunRequest:
    """Make a file's first request. By default the target runs, and outside a watch its model calls are live."""
    is_live = not settings.cache or not (watching or settings.resume or settings.rescore or settings.replay)
    return RunRequest(
        path=path,
        suite=suite,
        reuse="any" if settings.rescore else "valid" if settings.resume else "none",
        fresh_judge=not settings.cache,
        live_since=live_from_now() if is_live else {},
    )


def live_from_now(case_ids: Sequence[str] = ()) -> dict[str, float]:
    """The `live_since` of a request under which these cases, or else all, replay nothing that is recorded so far."""
    return dict.fromkeys(case_ids or [""], time())
