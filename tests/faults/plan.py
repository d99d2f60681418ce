"""What one round does, drawn from its seed."""

import signal
from dataclasses import dataclass
from random import Random

ITEMS = 1000
CONCURRENCY = 32
LABELS = 10
MODES = ("pipe", "terminal", "watch", "dashboard")


@dataclass(frozen=True)
class Plan:
    seed: int
    mode: str
    victim: str  # parent, fork server or worker
    signal: signal.Signals
    moment: str  # start-up, request or ending
    request: int  # the one that the signal follows
    delay: float  # from the moment to the signal, to spread the signals of start-up and of the ending
    failing: int | None  # the item that the judge fails
    trouble: str | None  # what retries cannot mend, until the run is resumed
    target_seconds: float  # a slow target's outputs are saved one by one, and a quick one's in batches
    all_features: bool  # two variants, a fixture, labels, and a target whose model calls are recorded

    @property
    def stays_open(self):
        return self.mode in ("watch", "dashboard")


def draw(seed):
    random = Random(seed)
    moment = random.choices(("start-up", "request", "ending"), (2, 7, 1))[0]
    return Plan(
        seed,
        mode=MODES[seed % len(MODES)],
        victim=random.choice(("parent", "parent", "fork server", "worker", "worker")),
        signal=signal.Signals[random.choice(("SIGINT", "SIGTERM", "SIGKILL"))],
        moment=moment,
        request=random.randint(1, ITEMS),
        delay=0 if moment == "request" else random.random() ** 2 * 0.3,
        failing=random.choice((None, random.randrange(ITEMS))),
        trouble=random.choice((None, None, None, None, "token limit", "stall", "outage", "revoked key")),
        target_seconds=random.choice((0, 0.006)),
        all_features=seed % 3 == 0,
    )
