"""Offline stand-ins for the agent's model and the judge. Set SAMPLE_MODEL to use a real model for both."""

import os
import re
import time

from evaltui import ScriptedModel, ToolCall

LATENCY = 0.03  # seconds, so that you can watch results arrive
LOOKUPS = [
    ("find_member", "card", r"\b(M-\d+)"),
    ("find_author", "name", r"\bby ([^?]+)"),
    ("find_book", "title", r"(?:you have|borrow|looking for) (.+?)[?.]?$"),
]


def librarian(request):
    """Calls the tool that fits the question, if it has that tool, then words the result as it is instructed to."""
    time.sleep(LATENCY)
    if calls := request.messages[-1].tool_calls:
        return reply(request.instructions, *describe(calls[0]))
    for tool, parameter, pattern in LOOKUPS:
        if found := re.search(pattern, request.prompt):
            if tool in [offered.name for offered in request.tools]:
                return ToolCall(tool, {parameter: found[1]})
            break
    return reply(request.instructions, "I can't look that up.", "I can ask a colleague")


def describe(call):
    """What a tool found, and a next step if that is bad news."""
    if call.failed:
        return "The catalog is not answering.", "I can try again later"
    if call.name == "find_member":
        if not call.result["registered"]:
            return f"Card {call.args['card']} is not registered.", "I can sign you up"
        return f"You have {quoted(call.result['loans']) or 'nothing'} on loan.", None
    if not call.result:
        return "We don't have that.", "I can order from another branch"
    if call.name == "find_author":
        return f"We have {quoted(book['title'] for book in call.result)}.", None
    book = min(call.result, key=lambda book: len(book["title"]))  # the closest match
    if not book["on_shelf"]:
        return f'"{book["title"]}" is out on loan.', "I can reserve it"
    return f'We have "{book["title"]}" by {book["author"]}: {book["on_shelf"]} on the shelf.', None


def quoted(titles):
    return " and ".join(f'"{title}"' for title in titles)


def reply(instructions, news, next_step):
    rules = instructions.lower()
    sentences = [
        "greet" in rules and "Hello, and welcome!",
        next_step and "sorry" in rules and "I'm sorry.",
        news if "quotes" in rules else news.replace('"', ""),
        next_step and "next step" in rules and f"If you like, {next_step}.",
    ]
    return " ".join(filter(None, sentences))


def judge(request):
    """Reads the reply out of its prompt, and takes points off for each courtesy that is missing."""
    time.sleep(LATENCY)
    said = request.prompt.rpartition("Reply:")[2].lower()
    faults = {} if "hello" in said else {"has no greeting": 1}
    if re.search(r"don't|can't|\bnot\b|out on loan", said):
        if "sorry" not in said:
            faults["gives bad news with no apology"] = 2
        if "if you like" not in said:
            faults["offers no next step"] = 1
    return {"reason": f"The reply {' and '.join(faults) or 'is warm and helpful'}.", "rating": 5 - sum(faults.values())}


AGENT_MODEL = os.environ.get("SAMPLE_MODEL") or ScriptedModel(librarian)
JUDGE_MODEL = os.environ.get("SAMPLE_MODEL") or ScriptedModel(judge)
