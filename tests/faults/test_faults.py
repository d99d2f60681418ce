"""A 1,000-item run meets a faulty judge and a signal, and is then resumed.

Every third round also has variants, a fixture, labels and recorded model calls, and ends with `--replay`.

    FAULT_ROUNDS=200 pytest tests/faults -n 2 -rP    # -rP shows what each round saw
    FAULT_SEED=57 FAULT_ROUNDS=1 pytest tests/faults  # one round again
    FAULT_ROUNDS=60 pytest tests/faults -k all_features

A seed fixes the faults and the signal. How the processes interleave still varies.
"""

import json
import os
import signal

import pytest

pytest.importorskip("termios", reason="needs POSIX signals and terminals")

from tests.faults.plan import draw
from tests.faults.rounds import Round

FIRST = int(os.environ.get("FAULT_SEED", 1))
ROUNDS = int(os.environ.get("FAULT_ROUNDS", 3))


@pytest.fixture(autouse=True)
def ctrl_c_is_not_ignored():
    """A shell's background job ignores SIGINT, and the command would inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def name_of(seed):
    return f"{seed}-all_features" if draw(seed).all_features else str(seed)


@pytest.mark.parametrize("seed", range(FIRST, FIRST + ROUNDS), ids=name_of)
def test_promises_hold_through_faults_and_a_signal(seed, tmp_path):
    plan = draw(seed)
    print(plan)
    print(json.dumps(Round(plan, tmp_path).play()))
