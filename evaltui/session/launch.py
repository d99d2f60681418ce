"""Starts a standby process. It imports little, so that the command line can call it before anything else."""

import os
import subprocess
import sys

from evaltui.base.errors import UsageError

_BOOT = (
    "import gc, sys; gc.disable(); from evaltui.worker.fork_server import Standby;"
    "gc.freeze(); gc.enable(); Standby().serve()"
)
DOTENV = ".env"


def worker_environment() -> dict[str, str]:
    """Merge the environment over `.env`, and pin the hash seed so that a set in a prompt keeps its order."""
    from_file: dict[str, str] = {}
    if os.path.isfile(DOTENV):
        from dotenv import dotenv_values

        try:
            values = dotenv_values(DOTENV, encoding="utf-8-sig")
        except (OSError, UnicodeError) as error:
            cause = "it is not UTF-8 text. Save it as UTF-8" if isinstance(error, UnicodeError) else error.strerror
            raise UsageError(f"{DOTENV} cannot be read: {cause}.") from None
        from_file = {name: value for name, value in values.items() if value is not None}
        if any("\0" in name + value for name, value in from_file.items()):
            raise UsageError(f"{DOTENV} cannot be read: it is not UTF-8 text. Save it as UTF-8.")
        if os.name == "nt":
            from_file = {name.upper(): value for name, value in from_file.items()}
    return {"PYTHONHASHSEED": "0", **from_file, **os.environ}


def launch(environment: dict[str, str]) -> "subprocess.Popen[bytes]":
    """Start the process in a session of its own, so that Ctrl-C reaches only the parent."""
    pipe = subprocess.PIPE
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _BOOT],
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        env=environment,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
