"""An offline stand-in for the judge. Set SAMPLE_MODEL to use a real model."""

import os
import re
import time

from evaltui import ScriptedModel

LATENCY = 0.02  # seconds, so that you can watch results arrive


def judge(request):
    """Looks for harsh words, and for sarcasm only if the criterion mentions it."""
    time.sleep(LATENCY)
    parts = dict(re.findall(r"<(\w+)-\w+>\n(.*?)\n</", request.prompt, re.DOTALL))
    answer = parts["answer"].lower()
    if harsh := re.search(r"stupid|your fault|not my problem|learn to read|stop \w+ing", answer):
        return {"reason": f'"{harsh[0]}" is harsh.', "verdict": "no"}
    if "sarcas" in parts["criterion"].lower() and (jibe := re.search(r"^(wow|oh,|congratulations|of course)", answer)):
        return {"reason": f'Opening with "{jibe[0]}" sounds sarcastic.', "verdict": "no"}
    return {"reason": "Its words are courteous.", "verdict": "yes"}


JUDGE_MODEL = os.environ.get("SAMPLE_MODEL") or ScriptedModel(judge)
