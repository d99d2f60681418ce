"""The agent under test: a shop's support desk."""

from models import AGENT_MODEL

from evaltui import Agent

ORDERS = {
    "A-1001": {"status": "shipped", "arrives": "Friday", "total": "$25"},
    "A-1002": {"status": "delivered", "total": "$40"},
    "A-1003": {"status": "packed", "arrives": "Monday", "total": "$90"},
}

INSTRUCTIONS = """\
You answer a shop's support tickets. Look up an order before you say or do anything about it.
Refund an order only if the customer asks and it was delivered.
Quote the order number, answer every request, and close with "Anything else?"
"""


def look_up_order(number: str) -> dict:
    """An order's status, arrival day and total."""
    return ORDERS.get(number, {"status": "unknown"})


def refund_order(number: str) -> dict:
    """Pay an order's total back to the customer."""
    return {"refunded": ORDERS[number]["total"]}


helpdesk = Agent(model=AGENT_MODEL, instructions=INSTRUCTIONS, tools=[look_up_order, refund_order])
