"""The git commit that a run was made at."""

import subprocess
from collections.abc import Callable


def ask_for_commit() -> Callable[[], str | None]:
    """Start git, and return a function that waits for its answer. Meanwhile the first suite can load."""
    try:
        git = subprocess.Popen(
            ["git", "rev-parse", "--verify", "--quiet", "HEAD"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
    except OSError:
        return lambda: None

    def answer() -> str | None:
        with git:
            try:
                return git.communicate(timeout=5)[0].decode().strip() or None
            except subprocess.TimeoutExpired:
                git.kill()
                return None

    return answer
