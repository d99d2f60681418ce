"""A judge that is checked against labels. A language model wrote these replies and their labels; no person did.

Press K to see where the judge disagrees with the labels, then change the criterion to "Is polite, with no sarcasm".
Press m to label the four replies that are left.
"""

from models import JUDGE_MODEL

from evaltui import Suite, Threshold, load_cases, metrics, scorers

polite = scorers.judge("Is polite", model=JUDGE_MODEL, id="polite")

suite = Suite(
    name="replies",
    data=load_cases("replies.csv"),
    scorers=[polite],
    metrics=[Threshold(metrics.agreement(polite), min=0.4)],
)
