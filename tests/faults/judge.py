"""A judge that misbehaves by a seeded script, and knows what it has truly answered."""

import re
import threading
from collections import Counter
from random import Random

from tests.faults.plan import ITEMS
from tests.support import stand_in
from tests.support.stand_in import Fault, StandIn

KEY = "sk-Zq7PlantedXv41Kd9w0RtYb62"
ITEM = re.compile(r"item-(\d+)")
LABEL = re.compile(r"label-(\d+)")


def _stall_then_reset():
    def act(handler, request):
        handler.server.stand_in.closed.wait(0.2)
        stand_in.reset().act(handler, request)

    return Fault(act)


_RETRIED = (
    stand_in.rate_limit(),
    stand_in.error(500),
    stand_in.echo_key(500),
    stand_in.raw(200, '{"error": {"message": "the key ' + KEY),
    stand_in.broken_body(),
    stand_in.reset(),
    _stall_then_reset(),
)
_ASKED_AGAIN = ('{"reason": "fine", "good": tr', f"Your key is {KEY}")
_TROUBLES = {
    "token limit": stand_in.cut_off(),
    "stall": stand_in.stall(),
    "outage": stand_in.echo_key(503),
    "revoked key": stand_in.echo_key(401),
}


class FaultyJudge:
    def __init__(self, plan):
        self.server = StandIn(self._answer)
        self.asked = Counter()  # by item
        self.labels_asked = Counter()
        self.delivered = set()  # the items that got a valid reply
        self.troubled = plan.trouble is not None
        self.reached = threading.Event()  # the plan's request has come
        self._plan = plan
        self._lock = threading.Lock()
        random = Random(f"judge {plan.seed}")
        # A revoked key ends the run, so it must not come before the signal.
        self._unlucky = random.randrange(plan.request - 1 if plan.trouble == "revoked key" else 0, ITEMS)
        self._faults = {item: [random.choice(_RETRIED + _ASKED_AGAIN)] for item in random.sample(range(ITEMS), 50)}
        for faults in list(self._faults.values())[:10]:
            faults.append(random.choice(_RETRIED[:3]))

    def _answer(self, request):
        if label := LABEL.search(request.prompt):
            with self._lock:
                self.labels_asked[int(label[1])] += 1
            return {"reason": f"judged {label[0]}", "good": int(label[1]) % 2 == 0}
        item = int(ITEM.search(request.prompt)[1])
        with self._lock:
            self.asked[item] += 1
            if request.number + 1 >= self._plan.request:
                self.reached.set()
            if self.troubled and item == self._unlucky:
                return _TROUBLES[self._plan.trouble]
            if faults := self._faults.get(item):
                return faults.pop()
            self.delivered.add(item)
        echo = f", says {request.key}" if item % 100 == 0 else ""
        return {"reason": f"judged item-{item}{echo}", "good": item != self._plan.failing}
