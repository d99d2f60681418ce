import pytest

from evaltui.traces.thinking import split_thinking


@pytest.mark.parametrize(
    ("text", "thinking", "answer"),
    [
        ("<think>Paris? No.</think>It is Lyon.", "Paris? No.", "It is Lyon."),
        ("\n<think>\n\n</think>\n\nLyon", None, "Lyon"),
        ("Paris? No.\n</think>\n\nLyon", "Paris? No.", "Lyon"),
        ("<think>a</think> <think>b</think>Lyon", "a\nb", "Lyon"),
        ("<thinking>Paris?</thinking>Lyon", "Paris?", "Lyon"),
        ("<think>Paris? Or", "Paris? Or", ""),
    ],
)
def test_thinking_is_split_from_the_answer(text, thinking, answer):
    assert split_thinking(text) == (thinking, answer)


@pytest.mark.parametrize(
    "text",
    [
        " I think it is Lyon. ",
        "Wrap it in <think> and </think> tags.",
        "It ends at `</think>`.",
        '{"reason": "the answer has </think> in it", "verdict": "no"}',
        '```json\n{"reason": "a stray </think>"}\n```',
    ],
)
def test_a_mention_of_the_tags_is_not_thinking(text):
    assert split_thinking(text) == (None, text)
