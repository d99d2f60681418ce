"""An agent in its world: a simulated customer, a fresh database for each trial, and a check on what ends up in it."""

from models import AGENT_MODEL, USER_MODEL
from shop import Shop, chat

from evaltui import Case, SimulatedUser, Suite, Threshold, metrics, scorer


def shop():
    with Shop.temporary() as db:
        yield db


def answer(message, history, fixture):
    return chat(message, history, db=fixture, model=AGENT_MODEL)


@scorer
def right_refunds(run):
    """Exactly the orders that deserve a refund got one."""
    return run.fixture.refunded() == run.ground_truth, f"refunded: {run.fixture.refunded()}"


suite = Suite(
    name="shop",
    data=[
        Case(id="broken", goal="Get order A-17 refunded. It came broken.", ground_truth=["A-17"]),
        Case(id="too-late", goal="Get order B-4 refunded. You no longer like it.", ground_truth=[]),
        Case(
            id="bank-is-down",
            goal="Get order A-17 refunded. It came broken.",
            ground_truth=[],
            mocks=[{"tool": "refund", "error": "the bank does not answer"}],
        ),
    ],
    user=SimulatedUser(USER_MODEL, persona="Terse, a little cross"),
    fixture=shop,
    target=answer,
    repeat=4,
    scorers=[right_refunds],
    metrics=[Threshold(metrics.pass_all(right_refunds, k=4), min=0.7)],
)
