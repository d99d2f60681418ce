"""The agent under test, and the database that its tools change."""

import sqlite3
from contextlib import closing, contextmanager

from evaltui import Agent

POLICY = """\
You handle refunds for a shop. Ask for the order's number and look the order up.
Refuse a refund for an order that is more than 30 days old.
Otherwise ask the customer to confirm, and only then refund it.
"""


class Shop:
    def __init__(self, connection):
        self.connection = connection

    @classmethod
    @contextmanager
    def temporary(cls):
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.execute("CREATE TABLE orders (id, days_old, refunded DEFAULT 0)")
            connection.execute("INSERT INTO orders (id, days_old) VALUES ('A-17', 3), ('B-4', 95)")
            yield cls(connection)

    def find_order(self, order: str) -> dict:
        """Look up an order by its number, such as A-17."""
        row = self.connection.execute("SELECT days_old FROM orders WHERE id = ?", [order]).fetchone()
        return {"order": order, "days_old": row[0]} if row else {"error": "no such order"}

    def refund(self, order: str) -> dict:
        """Pay an order back. This cannot be undone."""
        self.connection.execute("UPDATE orders SET refunded = 1 WHERE id = ?", [order])
        return {"refunded": order}

    def refunded(self):
        return [order for (order,) in self.connection.execute("SELECT id FROM orders WHERE refunded ORDER BY id")]


def chat(message, history, db, model):
    agent = Agent(model, POLICY, tools=[db.find_order, db.refund])
    return agent([*history, {"role": "user", "content": message}])
