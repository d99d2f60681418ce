"""Finds where this turn begins in a transcript that repeats the input, earlier turns or an agent's memory."""

import re
from collections.abc import Sequence
from typing import Any

from evaltui.traces.messages import Message
from evaltui.traces.shapes import parsed, texts_in


def start_of_output(messages: Sequence[Message], history: Sequence[Message]) -> int:
    """Return the index of the first message that the target added. In doubt choose the earlier, to hide no call."""
    asked = max((index for index, message in enumerate(history) if message.role == "user"), default=-1)
    start = 0
    if users := _users(messages):
        if asked >= 0:
            past = _end_of_earlier_turns(messages[: users[-1]], history[:asked])
            users = [index for index in users if index >= past]
            start = _question(messages, users, history[: asked + 1]) + 1
    elif asked >= 0:
        return 0
    # The input may go on after its question, with a prefilled answer or with calls already made.
    for given in history[asked + 1 :]:
        while start < len(messages) and messages[start].role == "system":
            start += 1
        if start < len(messages) and _outline(messages[start]) == _outline(given):
            start += 1
    return start


def tools_in_doubt(messages: Sequence[Message], history: Sequence[Message], start: int) -> tuple[str, ...]:
    """Name the tools called after an earlier asking of the question that `history` does not have.

    They may be an agent's memory of another run, or a first try within this run. Nothing in the messages tells which.
    """
    users = _users(messages[:start])
    if not users:
        return ()
    question = messages[users[-1]].content.strip()
    same = [index for index in users if messages[index].content.strip() == question]
    asked = [message.content.strip() for message in history if message.role == "user"]
    first = same[min(asked.count(asked[-1]), len(same)) - 1] if asked else same[-1]
    return tuple(call.name for message in messages[first : same[-1]] for call in message.tool_calls)


def start_of_last_turn(messages: Sequence[Message]) -> int:
    """Return the index after the last user message that follows a final answer, for use when the input is unknown."""
    users = _users(messages)
    return _opening(messages, users) + 1 if users else 0


def repeats_question(messages: Sequence[Message], history: Sequence[Message]) -> bool:
    question = next((message.content.strip() for message in reversed(history) if message.role == "user"), None)
    return question is not None and bool(_exact(messages, _users(messages), question))


def _users(messages: Sequence[Message]) -> list[int]:
    return [index for index, message in enumerate(messages) if message.role == "user"]


def _outline(message: Message) -> tuple[Any, ...]:
    return message.role, message.content.strip(), [(call.name, call.finished) for call in message.tool_calls]


def _end_of_earlier_turns(messages: Sequence[Message], earlier: Sequence[Message]) -> int:
    answers = [message.content.strip() for message in earlier if message.role == "assistant" and message.content]
    if not answers:
        return 0
    echoes = [
        index
        for index, message in enumerate(messages)
        if message.role == "assistant" and message.content.strip() == answers[-1]
    ]
    # A draft in this turn may have the same words, so count no more of them than the history has.
    return echoes[: answers.count(answers[-1])][-1] + 1 if echoes else 0


def _question(messages: Sequence[Message], users: list[int], history: Sequence[Message]) -> int:
    """Return the index, among `users`, of the message that asks the question at the end of `history`."""
    question = history[-1].content.strip()
    if exact := _exact(messages, users, question):
        # A structured input may be the script of several turns, and then the output starts after the first of them.
        first = messages[exact[0]].content.strip()
        return _opening(messages, [index for index in exact if messages[index].content.strip() == first])
    # The agent has reworded it. Pass over the earlier questions, which a memory may still hold.
    given = {message.content.strip() for message in history[:-1] if message.role == "user"}
    users = [index for index in users if messages[index].content.strip() not in given] or users[-1:]
    longest = max(_wordings(question)[1:] or [question], key=len)
    for wording in (question, longest):
        for index in users:
            text = messages[index].content
            quotes_it = wording in text and re.search(rf"(?<!\w){re.escape(wording)}(?!\w)", text)
            if quotes_it and (index == users[0] or _opens_turn(messages, index)):
                return _opening(messages, _exact(messages, users, text.strip()))
    return users[0]


def _exact(messages: Sequence[Message], users: list[int], question: str) -> list[int]:
    same = [index for index in users if messages[index].content.strip() == question]
    if same:
        return same
    data, wordings = parsed(question), set(_wordings(question))
    return [index for index in users if (text := messages[index].content.strip()) in wordings or parsed(text) == data]


def _opening(messages: Sequence[Message], candidates: list[int]) -> int:
    return next((index for index in reversed(candidates) if _opens_turn(messages, index)), candidates[0])


def _opens_turn(messages: Sequence[Message], index: int) -> bool:
    """Whether the user message at `index` starts a turn. One amid tool calls is the agent prompting itself."""
    earlier = (messages[place] for place in range(index - 1, -1, -1))
    before = next((message for message in earlier if message.role == "assistant"), None)
    return before is None or not before.tool_calls


def _wordings(question: str) -> list[str]:
    """Return the question and, if it is structured, each text in it, since the agent may have been sent any."""
    data = parsed(question)
    return [question] if data is question else [question, *filter(None, map(str.strip, texts_in(data)))]
