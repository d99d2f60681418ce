"""A suite made of custom scorers, which live in a module of their own."""

from helpdesk import helpdesk
from support_scorers import required_elements, resolution, tool_usage

from evaltui import Suite, Threshold, load_cases

suite = Suite(
    name="support",
    data=load_cases("tickets.yaml"),
    target=helpdesk,
    gates=[tool_usage],
    scorers=[
        Threshold(required_elements, min=0.9),
        Threshold(resolution, min=0.9),
    ],
)
