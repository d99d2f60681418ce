"""The flags and commands."""

import argparse
import math
from collections.abc import Callable

from evaltui import __version__

_COMMANDS = """commands:
  init [FOLDER]        write a first suite; with --target, for your own agent
  runs                 list past runs
  show [RUN|FILE]      open a past run or a JSON report
  compare A B          compare runs, reports, or two suites (RUN:SUITE)
  merge FILE...        join the reports of shards
  calibrate [PATH]     check judges against people's labels
  clean                delete the history and the caches
  completion SHELL     print a shell completion script

exit codes: 0 passed or scored, 1 failed, 2 bad usage or a suite that did not load,
3 incomplete, 130 interrupted"""


def _whole_number(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"needs a whole number, {least} or more, not {text!r}")
        return int(text)

    return parse


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"needs a positive number of seconds, not {text!r}")


def _shard(text: str) -> tuple[int, int]:
    number, _, count = text.partition("/")
    if not (number.isdecimal() and count.isdecimal() and 1 <= int(number) <= int(count)):
        raise argparse.ArgumentTypeError(f"needs I/N with I from 1 to N, such as 2/4, not {text!r}")
    return int(number), int(count)


def _takes_files(action: argparse.Action) -> None:
    action.complete = {"bash": "_shtab_compgen_files", "zsh": "_files", "tcsh": "f"}  # type: ignore[attr-defined]


def _add_verdict_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("verdict and reports")
    group.add_argument("--strict", action="store_true", help="exit with 1 when the verdict is scored")
    for flag, what in (("--json", "a JSON"), ("--junit", "a JUnit XML"), ("--markdown", "a Markdown")):
        _takes_files(group.add_argument(flag, metavar="FILE", help=f"write {what} report"))
    _add_sharing_flags(group)
    _add_baseline_flag(group)
    _add_regression_flag(group)
    _add_by_flag(group)


def _add_model_call_flags(add: Callable[..., argparse.Action]) -> None:
    _takes_files(add("--record", metavar="FILE", help="also write every model reply to a file that is fit to commit"))
    _takes_files(add("--replay", metavar="FILE", help="run on that file alone, with no key and no model request"))
    add("--max-calls", type=_whole_number(0), metavar="N", help="never send more model requests than this")
    add("--max-cost", type=float, metavar="USD", help="send no more model requests once this much is spent")
    add("--max-judge-calls", type=_whole_number(0), metavar="N", help="never send more judge requests than this")


def _add_sharing_flags(group: argparse._ActionsContainer) -> None:
    _takes_files(group.add_argument("--html", metavar="FILE", help="write one web page with every item, to share"))
    _takes_files(group.add_argument("--csv", metavar="FILE", help="write a row for each item, for a spreadsheet"))


def _add_baseline_flag(group: argparse._ActionsContainer) -> None:
    explained = "compare with a JSON report, a run's number, or `last`: the latest whole run before this one"
    _takes_files(group.add_argument("--baseline", metavar="RUN|FILE", help=explained))


def _add_by_flag(group: argparse._ActionsContainer) -> None:
    group.add_argument("--by", action="append", metavar="FIELD", help="split the results by a metadata field")


def _add_regression_flag(group: argparse._ActionsContainer) -> None:
    explained = "exit with 1 on a new gate miss, or a drop that noise does not explain"
    group.add_argument("--fail-on-regression", action="store_true", help=explained)


def run_parser(*, paths: bool = True) -> argparse.ArgumentParser:
    """Build the parser of a run. A flag that is not given is left out, so that `[tool.evaltui]` can fill it."""
    parser = argparse.ArgumentParser(
        prog="evaltui",
        usage="evaltui [--headless] [options] [PATH ...]\n       evaltui COMMAND ...",
        description="Runs eval suites in a dashboard that reruns what an edit affects, or once for CI.",
        epilog=_COMMANDS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    add = parser.add_argument
    if paths:
        _takes_files(add("paths", nargs="*", metavar="PATH", help="suite files, or folders with *_suite.py files"))
    add("--version", action="version", version=f"evaltui {__version__}")
    add("--headless", action="store_true", help="run once without the dashboard")
    add("--watch", action="store_true", help="with --headless: keep going, and rerun on each save")
    add = parser.add_argument_group("what runs").add_argument
    add("-k", dest="filter", metavar="TEXT", help="only cases whose suite name, id, input or metadata has TEXT")
    add("--sample", type=_whole_number(1), metavar="N", help="only N cases of each suite, the same ones each time")
    add("--variant", dest="variants", action="append", metavar="NAME", help="only this variant; may be repeated")
    add("--shard", type=_shard, metavar="I/N", help="only part I of N; join the reports with `merge`")
    add("--repeat", type=_whole_number(1), metavar="N", help="independent trials of each case")
    add("--concurrency", type=_whole_number(1), metavar="N", help="items and requests in flight")
    add("--jobs", type=_whole_number(1), metavar="N", help="suites at once (default 8); 1 runs them in order")
    add("--timeout", type=_seconds, metavar="S", help="seconds for one target call or one step")
    add("--max-errors", type=_whole_number(0), metavar="N", help="items with errors that a suite tolerates")
    add("--judge", metavar="MODEL", help="provider/name, in place of every judge's model")
    add = parser.add_argument_group("what is paid for").add_argument
    add("--no-cache", dest="cache", action="store_false", help="ask the judge and call the target afresh")
    add("--resume", action="store_true", help="replay what is recorded, and pay only for the rest")
    add("--rescore", action="store_true", help="score the last outputs, and call no target")
    add("--dry-run", action="store_true", help="validate and print the plan; call nothing, and need no key")
    _add_model_call_flags(add)
    _add_verdict_flags(parser)
    return parser


def add_commands(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, description: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=description, description=description, prog=f"evaltui {name}", allow_abbrev=False
        )

    add = command("init", "Write a first suite: an example, or one for your own agent. No user code runs.").add_argument
    add("folder", nargs="?", help="where to write it (default: here, or evals/ with --target)")
    add("--target", metavar="MODULE:NAME", help="your agent: a function, a class, a method or a framework's agent")
    _takes_files(add("--data", metavar="FILE", help="with --target: a file of cases, whatever its columns are named"))
    runs = command("runs", "List past runs, the latest first.")
    runs.add_argument("-n", dest="limit", type=_whole_number(1), default=20, metavar="N", help="how many (default 20)")
    show = command("show", "Open a past run or a JSON report. No user code runs.")
    _takes_files(show.add_argument("run", nargs="?", default="last", metavar="RUN|FILE", help="default: the last run"))
    show.add_argument("--headless", action="store_true", help="print the summary instead of opening the dashboard")
    show.add_argument(
        "-k", dest="item", metavar="TEXT", help="explain the item with this id, or those whose id has TEXT"
    )
    show.add_argument("--full", action="store_true", help="with -k: print every message, prompt and step")
    _add_baseline_flag(show)
    _add_by_flag(show)
    compare = command("compare", "Compare two runs, reports or suites, item by item.")
    for name in ("before", "after"):
        _takes_files(compare.add_argument(name, help="a run's number, `last` or a report, with :SUITE for one suite"))
    _add_regression_flag(compare)
    _add_sharing_flags(show)
    _add_sharing_flags(compare)
    for reader in (runs, show, compare):
        reader.add_argument("--json", action="store_true", help="print JSON instead of text")
    merge = command("merge", "Join the JSON reports of all shards into the verdict of the whole.")
    merge.argument_default = argparse.SUPPRESS
    _takes_files(merge.add_argument("files", nargs="+", metavar="FILE"))
    _add_verdict_flags(merge)
    calibrate = command("calibrate", "Check each judge against people's labels. No target is called.")
    calibrate.argument_default = argparse.SUPPRESS
    add = calibrate.add_argument
    _takes_files(add("paths", nargs="*", metavar="PATH", help="suite files, or folders with *_suite.py files"))
    add("--judge", dest="judges", action="append", metavar="MODEL", help="a model to try; repeat it to rank several")
    add("--concurrency", type=_whole_number(1), metavar="N", help="requests in flight")
    add("--no-cache", dest="cache", action="store_false", help="ask the judge afresh")
    _add_model_call_flags(add)
    clean = command("clean", "Delete what is stored in .evaltui/: by default, all of it.")
    for flag, what in (("history", "past runs"), ("outputs", "target outputs"), ("judgements", "cached judge replies")):
        clean.add_argument(f"--{flag}", action="store_true", help=f"only {what}")
    clean.add_argument("--recordings", action="store_true", help="only the targets' recorded model calls")
    command("completion", "Print a shell completion script.").add_argument("shell", choices=("bash", "zsh", "tcsh"))
    return parser
