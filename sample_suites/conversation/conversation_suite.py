"""Conversations. A turn's gates see the answer to that turn; the suite's see the whole conversation."""

from host import book_table, chat
from models import JUDGE_MODEL

from evaltui import Case, Suite, Threshold, Turn, checks, scorers

waits = checks.did_not_call(book_table)


def books(day, people):
    return checks.called_tool(book_table, args={"day": day, "people": people}, id=f"books({day}, {people})")


no_repeats = scorers.multi_turn_judge("Never asks the same question twice.", JUDGE_MODEL, id="no_repeats")

suite = Suite(
    name="conversation",
    data=[
        Case(
            id="step-by-step",
            turns=[
                Turn("I'd like to book a table.", gates=[waits]),
                Turn("Friday, please.", gates=[waits]),
                Turn("There will be 4 of us.", gates=[books("Friday", 4)]),
            ],
        ),
        Case(
            id="change-of-plan",
            turns=[
                Turn("A table for 2 on Saturday, please.", gates=[books("Saturday", 2)]),
                Turn("Sorry, make that Sunday.", gates=[books("Sunday", 2)]),
            ],
        ),
        Case(id="people-first", inputs=["Do you have room for 6?", "On Tuesday."]),
    ],
    target=chat,
    gates=[checks.called_tool(book_table), checks.no_tool_errors()],
    scorers=[Threshold(no_repeats, min=0.9)],
)
