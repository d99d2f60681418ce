"""Offline stand-ins for the writer's model and the judge. Set SAMPLE_MODEL to use a real model for both."""

import os
import re
import time

from evaltui import ScriptedModel

LATENCY = 0.02  # seconds, so that you can watch results arrive


def words(text):
    return set(re.findall(r"\w{4,}|\d+", text.lower()))


def sentences(text):
    return [sentence.strip() for sentence in re.findall(r"[^.\n]+\.", text)]


def writer(request):
    """Copies the sentence that is closest to the question, and embroiders unless it is told to keep to the passages."""
    time.sleep(LATENCY)
    passages, _, question = request.prompt.rpartition("Question:")
    best = max(sentences(passages), key=lambda line: len(words(line) & words(question)), default="I don't know.")
    return best if "passages alone" in request.instructions else f"{best} Exceptions are common."


def judge(request):
    """Reads the tagged material in a built-in scorer's prompt, and compares words."""
    time.sleep(LATENCY)
    material = dict(re.findall(r"<(\w+)-\w{8}>\n(.*?)\n</\1-", request.prompt, re.DOTALL))
    if "context" not in material:
        return {"statements": sentences(material["answer"])}
    if "claims" in material:
        return verdicts(
            material["claims"], lambda claim: words(claim) <= words(material["context"]), "is in the context"
        )
    return verdicts(material["context"], lambda piece: material["answer"] in piece, "holds the answer")


def verdicts(numbered, holds, quality):
    entries = []
    for number, text in re.findall(r"^(\d+)\. (.*)", numbered, re.MULTILINE):
        verdict, reason = ("yes", f"It {quality}.") if holds(text) else ("no", f"Nothing shows that it {quality}.")
        entries.append({"number": int(number), "reason": reason, "verdict": verdict})
    return {"verdicts": entries}


AGENT_MODEL = os.environ.get("SAMPLE_MODEL") or ScriptedModel(writer)
JUDGE_MODEL = os.environ.get("SAMPLE_MODEL") or ScriptedModel(judge)
