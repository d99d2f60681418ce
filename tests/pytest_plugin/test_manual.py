import re
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs/guides/pytest.md"


@pytest.fixture
def examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python.*?\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)), names)
    return names


def test_the_sync_example_passes(examples):
    examples["test_capitals"]()


async def test_the_async_example_passes(examples):
    await examples["test_capitals_async"]()


def test_a_wrong_answer_fails_with_its_reason(examples):
    examples["answer"] = lambda country: "It is Paris."

    with pytest.raises(AssertionError, match=r"(?s)gate capital missed on 1 of 2.*Peru"):
        examples["test_capitals"]()
