"""Offline stand-ins for the agent's model and the judge. Set SAMPLE_MODEL to use a real model for both."""

import os
import re
import time

from evaltui import ScriptedModel, ToolCall

LATENCY = 0.02  # seconds, so that you can watch results arrive


def host(request):
    """Gathers the day and the number of people from the guest's messages, and books with the latest of each."""
    time.sleep(LATENCY)
    if calls := request.messages[-1].tool_calls:
        return "Table {table} is yours on {day}, for {people}.".format(**calls[0].result)
    everything = " ".join(message.content for message in request.messages if message.role == "user")
    said = everything if "remember" in request.instructions else request.prompt
    days, people = re.findall(r"\b(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day", said), re.findall(r"\d+", said)
    if not days:
        return "Which day would you like?"
    if not people:
        return "How many people are coming?"
    if "book_table" not in [tool.name for tool in request.tools]:
        return "I can't take bookings."
    return ToolCall("book_table", {"day": days[-1], "people": int(people[-1])})


def judge(request):
    """Knows one criterion, about repeated questions, and looks for them among the messages in its prompt."""
    time.sleep(LATENCY)
    if "same question" not in request.prompt:
        raise ValueError("only a real model can judge this criterion. Set SAMPLE_MODEL.")
    questions = re.findall(r'^\d+\. "(.*\?)"$', request.prompt, re.MULTILINE)
    if repeated := [question for question in questions if questions.count(question) > 1]:
        return {"reason": f'It asks "{repeated[0]}" more than once.', "verdict": "no"}
    return {"reason": "No question is repeated.", "verdict": "yes"}


AGENT_MODEL = os.environ.get("SAMPLE_MODEL") or ScriptedModel(host)
JUDGE_MODEL = os.environ.get("SAMPLE_MODEL") or ScriptedModel(judge)
