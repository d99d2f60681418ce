"""The command line."""

import os
import signal
import sys

COMMANDS = ("init", "runs", "show", "compare", "merge", "calibrate", "clean", "completion")


def main() -> None:
    """The `evaltui` command. The worker starts first, so that its imports and ours overlap."""
    from evaltui.core.errors import EvaltuiError

    arguments = sys.argv[1:]
    try:
        if arguments and arguments[0] in COMMANDS:
            from evaltui.cli.commands import run_command

            code = run_command(arguments)
        elif {"-h", "--help", "--version"} & set(arguments):
            from evaltui.cli.arguments import run_parser

            run_parser().parse_args(arguments)
            code = 2
        else:
            # Until the run takes over. An import can swallow a KeyboardInterrupt, and the run would then go ahead.
            signal.signal(signal.SIGINT, lambda *_: os._exit(130))
            from evaltui.session.launch import launch, worker_environment

            environment = worker_environment()
            first_worker = launch(environment)
            from evaltui.cli.run import run

            code = run(arguments, environment, first_worker)
        sys.stdout.flush()
    except EvaltuiError as error:
        from evaltui.reports.printer import Printer

        Printer(sys.stderr).line(("evaltui:", "bad"), f" {error}")
        code = 2
    except KeyboardInterrupt:
        code = 130
    except BrokenPipeError:  # as in `evaltui runs | head`
        code = 141
    _exit_at_once(code)


def _exit_at_once(code: int) -> None:
    """All is saved by now, and freeing a large run object by object would only keep the user waiting."""
    sys.stderr.flush()
    os._exit(code)
