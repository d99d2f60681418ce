"""The agent under test: a librarian with three tools."""

from pathlib import Path

from models import AGENT_MODEL

from evaltui import Agent

BOOKS = [
    {"title": "Dune", "author": "Frank Herbert", "on_shelf": 2},
    {"title": "Dune Messiah", "author": "Frank Herbert", "on_shelf": 0},
    {"title": "Emma", "author": "Jane Austen", "on_shelf": 1},
    {"title": "Invisible Man", "author": "Ralph Ellison", "on_shelf": 1},
    {"title": "The Invisible Man", "author": "H. G. Wells", "on_shelf": 3},
    {"title": "Kindred", "author": "Octavia Butler", "on_shelf": 0},
]
LOANS = {"M-101": ["Kindred"], "M-102": ["Dune Messiah"], "M-103": []}


def find_book(title: str) -> list[dict]:
    """Search the catalog by title, or by part of one."""
    return [book for book in BOOKS if title.lower() in book["title"].lower()]


def find_author(name: str) -> list[dict]:
    """List the books by an author."""
    return [book for book in BOOKS if name.lower() in book["author"].lower()]


def find_member(card: str) -> dict:
    """Check a library card, such as M-100, and list its loans."""
    return {"card": card, "registered": card in LOANS, "loans": LOANS.get(card, [])}


librarian = Agent(
    model=AGENT_MODEL,
    instructions=Path(__file__).with_name("librarian.md").read_text(encoding="utf-8"),
    tools=[find_book, find_author, find_member],
)
