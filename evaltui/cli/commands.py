"""Hands each command to its module, and holds the smallest ones."""

import argparse
import os
import re
import sys

from msgspec.structs import replace

from evaltui.cli.arguments import add_commands, run_parser
from evaltui.cli.config import load_settings
from evaltui.cli.past_runs import compare, runs, show
from evaltui.cli.publisher import RunPublisher
from evaltui.core.errors import UsageError
from evaltui.reports.json_report import read_report
from evaltui.reports.printer import Printer
from evaltui.results.run_state import ExitCode
from evaltui.store import history, judge_cache, outputs, recordings
from evaltui.store.database import FOLDER


def run_command(arguments: list[str]) -> int:
    flags = add_commands(argparse.ArgumentParser(prog="evaltui")).parse_args(arguments)
    handlers = {"init": _init, "runs": runs, "show": show, "compare": compare, "merge": _merge}
    return (handlers | {"calibrate": _calibrate, "clean": _clean, "completion": _completion})[flags.command](flags)


def _init(flags: argparse.Namespace) -> int:
    from evaltui.cli.init import run_init

    return run_init(flags)


def _merge(flags: argparse.Namespace) -> int:
    from evaltui.analysis.merging import merge

    settings = load_settings({name: value for name, value in vars(flags).items() if name not in ("command", "files")})
    state = merge([(path, read_report(path)) for path in flags.files])
    # A shard leaves thresholds and means to the merge, so the flags that it was given for them hold here.
    if state.info.fail_on_regression:
        if not settings.baseline:
            raise UsageError(
                "the shards ran with --fail-on-regression, which only the merge can decide. Add --baseline."
            )
        settings = replace(settings, fail_on_regression=True)
    state.info = replace(state.info, strict=settings.strict or state.info.strict)
    return RunPublisher(settings).conclude(state)


def _calibrate(flags: argparse.Namespace) -> int:
    from evaltui.cli.calibrate import calibrate

    return calibrate(flags)


def _clean(flags: argparse.Namespace) -> int:
    parts = {
        "history": history.NAME,
        "outputs": outputs.NAME,
        "judgements": judge_cache.NAME,
        "recordings": recordings.NAME,
    }
    chosen = [part for part in parts if getattr(flags, part)] or list(parts)
    out = Printer(sys.stdout)
    for part in chosen:
        paths = [os.path.join(FOLDER, parts[part] + suffix) for suffix in ("-wal", "-shm", "")]
        paths = list(filter(os.path.exists, paths))
        size = sum(map(os.path.getsize, paths))
        try:
            for path in paths:
                os.remove(path)
        except OSError as error:
            raise UsageError(f"{error.filename} cannot be deleted: {error.strerror}.") from None
        out.line(f"{part}: deleted {size / 1e6:.2f} MB" if paths else f"{part}: nothing stored")
    return ExitCode.OK


def _completion(flags: argparse.Namespace) -> int:
    import shtab

    script = shtab.complete(add_commands(run_parser(paths=False)), shell=flags.shell)
    # shtab cannot offer commands and paths in one position, so bash falls back to its own completion of paths.
    print(re.sub(r"(?m)^complete (?=.*-F _shtab_evaltui)", "complete -o default ", script))
    return ExitCode.OK
