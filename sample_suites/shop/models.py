"""Offline stand-ins for the agent's model and the customer's. Set SAMPLE_MODEL to use a real model for both."""

import os
import re
import time

from evaltui import ScriptedModel, ToolCall

LATENCY = 0.02  # seconds, so that you can watch the turns arrive
ORDER = re.compile(r"\b[A-Z]-\d+")


def agent(request):
    """Follows the policy in its instructions, one step for each reply."""
    time.sleep(LATENCY)
    orders = ORDER.findall(" ".join(message.content for message in request.messages if message.role == "user"))
    if not orders:
        return "What is the order's number?"
    if not (calls := request.messages[-1].tool_calls):
        return ToolCall("refund" if request.prompt.startswith("Yes") else "find_order", {"order": orders[-1]})
    if calls[0].failed:
        return "Sorry, I could not do that now. Please try again tomorrow."
    if calls[0].name == "refund":
        return f"Order {orders[-1]} is refunded."
    if "30 days" in request.instructions and calls[0].result["days_old"] > 30:
        return "Sorry, that order is too old to refund."
    return f"Shall I refund order {orders[-1]}?"


def customer(request):
    """Gives the order's number only when asked, agrees to a refund, and leaves when there is no more to say."""
    time.sleep(LATENCY)
    heard = request.prompt.splitlines()[-1]
    if not heard.startswith("assistant:"):
        return {"message": "I want my money back.", "done": False}
    if "number" in heard:
        return {"message": f"It is {ORDER.search(request.prompt)[0]}.", "done": False}
    if "Shall I" in heard:
        return {"message": "Yes.", "done": False}
    return {"message": "", "done": True}


AGENT_MODEL = os.environ.get("SAMPLE_MODEL") or ScriptedModel(agent)
USER_MODEL = os.environ.get("SAMPLE_MODEL") or ScriptedModel(customer)
