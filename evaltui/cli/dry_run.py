"""`evaltui --dry-run`: loads the suites and prints their plan, with placeholders for the keys that are not set."""

import sys
from collections.abc import Callable

from evaltui.llm.providers import PROVIDERS
from evaltui.replay.record_file import KEY_VARIABLE, PLACEHOLDER
from evaltui.reports.terminal import print_plan
from evaltui.results.run_state import ExitCode, RunState


def dry_run(state: RunState, environment: dict[str, str], load: Callable[[dict[str, str]], RunState]) -> int:
    """Load again while a missing key stops a suite. Setting all keys at once could change which provider it picks."""
    placeholders: dict[str, str] = {}
    while errors := [suite.error for suite in state.suites if suite.error is not None]:
        known = environment | placeholders
        named = (
            next((key[0] for key in KEY_VARIABLE.finditer(error) if not known.get(key[0])), "") for error in errors
        )
        if not (missing := list(filter(None, named))):
            break
        placeholders |= dict.fromkeys(missing, PLACEHOLDER)
        state = load(environment | placeholders)
    if errors and not state.info.interrupted:  # some SDKs do not name the variable that they lack
        usual = {name: PLACEHOLDER for provider in PROVIDERS.values() for name in provider.key_variables[:1]}
        again = load(
            usual | {name: value for name, value in environment.items() if value or name not in usual} | placeholders
        )
        if sum(suite.error is not None for suite in again.suites) < len(errors):
            state = again
            state.warn("a real run needs a provider's API key, which is not set.")
    if placeholders:
        state.warn(f"a real run needs {' and '.join(placeholders)}, in the environment or in .env.")
    print_plan(state, sys.stdout)
    code = state.exit_code()
    return ExitCode.OK if code == ExitCode.INCOMPLETE else code
