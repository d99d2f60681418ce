"""The agent's own model, which refuses some requests once, and knows what it has truly answered."""

import time
from collections import Counter
from random import Random

from tests.faults.judge import ITEM
from tests.faults.plan import ITEMS
from tests.support import stand_in
from tests.support.stand_in import StandIn


class FaultyModel:
    def __init__(self, plan):
        self.server = StandIn(self._answer)
        self.answered = Counter()  # by item
        self._seconds = plan.target_seconds
        random = Random(f"model {plan.seed}")
        faults = (stand_in.rate_limit(), stand_in.echo_key(500))
        self._faults = {item: random.choice(faults) for item in random.sample(range(ITEMS), 50)}

    def _answer(self, request):
        item = int(ITEM.search(request.prompt)[1])
        if fault := self._faults.pop(item, None):
            return fault
        time.sleep(self._seconds)
        self.answered[item] += 1
        return f"the answer to item-{item}"
