"""Offline stand-ins for the agent's model and the judge. Set SAMPLE_MODEL to use a real one."""

import os
import re
import time

from evaltui import ScriptedModel

LATENCY = 0.02  # seconds, so that you can watch results arrive
TOPICS = {"gift": "Gift", "damaged|broken|cracked": "Damaged", "exchange|size": "Exchanges", "refund|money": "Refunds"}


def desk(request):
    """Quotes the policy's line on the topic, and its second sentence only if the prompt asks for a next step."""
    time.sleep(LATENCY)
    topic = next((line for words, line in TOPICS.items() if re.search(words, request.prompt.lower())), "Returns")
    line = next(line for line in request.instructions.splitlines() if line.startswith(topic))
    return line if "next step" in request.instructions else line.partition(". ")[0].rstrip(".") + "."


def judge(request):
    """Prefers the answer that has a second sentence."""
    time.sleep(LATENCY)
    first, second = (". " in text for text in re.findall(r"<answer_[ab]-\w+>\n(.*?)\n</answer_", request.prompt, re.S))
    if first == second:
        return {"reason": "Neither says more about what to do.", "winner": "tie"}
    winner = "A" if first else "B"
    return {"reason": f"Only {winner} gives a next step.", "winner": winner}


AGENT_MODEL = os.environ.get("SAMPLE_MODEL") or ScriptedModel(desk)
JUDGE_MODEL = os.environ.get("SAMPLE_MODEL") or ScriptedModel(judge)
