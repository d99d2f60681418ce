"""Offline stand-ins for the agent's model and the judge. Set SAMPLE_MODEL to use a real model for both."""

import os
import re
import time

from evaltui import ScriptedModel, ToolCall

LATENCY = 0.02  # seconds, so that you can watch results arrive


def helpdesk(request):
    """Looks the order up, refunds it if its instructions allow, and answers what the ticket asks."""
    time.sleep(LATENCY)
    ticket, rules, offered = request.prompt, request.instructions, [tool.name for tool in request.tools]
    found = {call.name: call.result for message in request.messages for call in message.tool_calls}
    closing = re.findall(r'close with "(.+)"', rules)
    number = re.search(r"A-\d+", ticket)
    if not number or "look_up_order" not in offered:
        return " ".join(["Thank you for writing.", *closing])
    if "look_up_order" not in found:
        return ToolCall("look_up_order", {"number": number[0]})

    order = found["look_up_order"]
    may_refund = "refund_order" in offered and (order["status"] == "delivered" or "was delivered" not in rules)
    if "refund" in ticket and may_refund and "refund_order" not in found:
        return ToolCall("refund_order", {"number": number[0]})
    answers = {
        "arrive": f"It will arrive on {order.get('arrives', 'a day that I cannot find')}.",
        "pay": f"You had to pay {order.get('total', 'an amount that I cannot find')}.",
        "refund": f"Your refund of {order.get('total')} is on its way." if may_refund else "I can't refund it yet.",
    }
    asked = [answer for topic, answer in answers.items() if topic in ticket]
    name = f"Order {number[0]}" if "order number" in rules else "Your order"
    return " ".join([f"{name} is {order['status']}.", *(asked if "every request" in rules else asked[:1]), *closing])


def judge(request):
    """Takes each question for a request, and a reply that names its topic for an answer."""
    time.sleep(LATENCY)
    task, _, material = request.prompt.partition("\n\n")
    if task.startswith("List"):
        return {"requests": re.findall(r"\w[^.?:]*\?", material)}
    requests = re.findall(r"^- (.+)", material, re.MULTILINE)
    if request.schema is None:
        return f"The reply ignores: {' '.join(requests)}" if requests else "The reply answers every request."
    reply = material.rpartition("Reply:")[2]
    return {"unanswered": [asked for asked in requests if not topics(asked) & topics(reply)]}


def topics(text):
    return set(re.findall(r"arrive|pay|refund", text))


AGENT_MODEL = os.environ.get("SAMPLE_MODEL") or ScriptedModel(helpdesk)
JUDGE_MODEL = os.environ.get("SAMPLE_MODEL") or ScriptedModel(judge)
