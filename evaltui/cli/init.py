"""`evaltui init`: writes a first suite, which is an example or one for the user's own agent."""

import argparse
import os
import sys
from importlib.resources import files

from evaltui.cli.first_suite.candidates import Candidate, find_candidates
from evaltui.cli.first_suite.writing import first_suite
from evaltui.core.errors import UsageError
from evaltui.reports.explain_command import shell_line
from evaltui.reports.printer import Printer
from evaltui.results.run_state import ExitCode

# Each template ends in .txt, so that a search for suites does not find it.
_EXAMPLE = ("example_suite.py", "example_cases.csv")


def run_init(flags: argparse.Namespace) -> int:
    out, notes = Printer(sys.stdout), list[str]()
    if flags.target is not None:
        folder = flags.folder or "evals"
        texts, notes = first_suite(flags.target, flags.data, folder)
        paths = _write_all(folder, texts)
    else:
        targets, data = find_candidates()
        if targets and (flags.folder is None or flags.data):  # an example would only be in this project's way
            _print_candidates(out, targets, data, flags.data)
            out.line("For an example with an agent of its own: evaltui init FOLDER")
            return ExitCode.OK
        if flags.data:
            raise UsageError("--data goes with --target MODULE:NAME, which names your agent.")
        paths = init(flags.folder or ".")
    for path in paths:
        out.line(f"wrote {path}")
    for note in notes:
        out.wrapped(("note", "warn"), ": ", note)
    out.line("Run it with `evaltui`, or once with `evaltui --headless`.")
    return ExitCode.OK


def _print_candidates(out: Printer, targets: list[Candidate], data: list[Candidate], chosen: str | None) -> None:
    for title, found in (("Likely agents", targets), ("Likely cases", data)):
        if found:
            out.line((title, "bold"))
            out.table([[candidate.argument, (candidate.description, "dim")] for candidate in found], indent=2)
    cases = chosen or (data[0].argument if data else None)
    words = ["evaltui", "init", "--target", targets[0].argument, *(["--data", cases] if cases else [])]
    out.line()
    out.line("Nothing was written. For a suite of your own: ", (shell_line(words), "bold"))


def init(folder: str) -> list[str]:
    """Write the example into `folder`, and return the files' paths."""
    templates = files("evaltui.cli") / "template"
    return _write_all(folder, {name: (templates / f"{name}.txt").read_text("utf-8") for name in _EXAMPLE})


def _write_all(folder: str, texts: dict[str, str]) -> list[str]:
    """Write all the files or none into `folder`, which is made if need be. Returns their paths."""
    paths = [os.path.normpath(os.path.join(folder, name)) for name in texts]
    for path in paths:
        if os.path.lexists(path):
            raise UsageError(
                f"{path} exists, so nothing was written. Move it, or name another folder: evaltui init FOLDER"
            )
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise UsageError(f"{folder} is not a folder, so nothing was written.")
    written: list[str] = []
    try:
        os.makedirs(folder or ".", exist_ok=True)
        for path, text in zip(paths, texts.values(), strict=True):
            with open(path, "x", encoding="utf-8") as file:
                written.append(path)
                file.write(text)
    except OSError as error:
        for path in written:
            os.remove(path)
        raise UsageError(f"{error.filename or folder} cannot be written: {error.strerror}.") from None
    return paths
