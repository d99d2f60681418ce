"""The command line."""

import _signal  # type: ignore[import-not-found]  # `signal` would delay the start of the worker
import os
import sys

COMMANDS = ("init", "runs", "show", "compare", "merge", "calibrate", "clean", "completion")


def main() -> None:
    """The `evaltui` command. The worker starts first, so that its imports and ours overlap."""
    arguments = sys.argv[1:]
    try:
        if arguments and arguments[0] in COMMANDS:
            _collect_rarely()
            from evaltui.cli.commands import run_command

            code = run_command(arguments)
        elif {"-h", "--help", "--version"} & set(arguments):
            from evaltui.cli.arguments import run_parser

            run_parser().parse_args(arguments)
            code = 2
        else:
            # Until the run takes over. An import can swallow a KeyboardInterrupt, and the run would then go ahead.
            _signal.signal(_signal.SIGINT, lambda *_: os._exit(130))
            from evaltui.session.launch import launch, worker_environment

            environment = worker_environment()
            first_worker = launch(environment)
            _collect_rarely()
            from evaltui.cli.run import run

            code = run(arguments, environment, first_worker)
        sys.stdout.flush()
    except KeyboardInterrupt:
        code = 130
    except BrokenPipeError:  # as in `evaltui runs | head`
        code = 141
    except Exception as error:
        from evaltui.core.errors import EvaltuiError
        from evaltui.reports.printer import Printer

        if not isinstance(error, EvaltuiError):
            raise
        Printer(sys.stderr).line(("evaltui:", "bad"), f" {error}")
        code = 2
    _exit_at_once(code)


def _collect_rarely() -> None:
    from evaltui.core.gc import collect_rarely  # not at the top, where it would delay the start of the worker

    collect_rarely()


def _exit_at_once(code: int) -> None:
    """Exit without Python's teardown. All is saved by now, and freeing a large run would keep the user waiting."""
    sys.stderr.flush()
    os._exit(code)
