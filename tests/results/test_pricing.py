import sys

import pytest

from evaltui.analysis.pricing import cost
from evaltui.core.settings import Price
from evaltui.results.records import Usage

MINI = Usage("openai/gpt-4o-mini", 3_000_000, 1_000_000, 1_000_000)


def test_the_users_price_comes_first():
    assert cost([MINI], {MINI.model: Price(1, 10, 0.5)}, use_library=True) == 12.5
    assert cost([MINI], {"gpt-4o-mini": Price(1, 10)}, use_library=False) == 13


def test_one_unknown_price_makes_the_sum_unknown():
    assert cost([MINI, Usage("local/mine", 1, 1)], {MINI.model: Price(1, 1)}, use_library=True) is None
    assert cost([MINI], {}, use_library=False) is None


def test_scripted_models_are_free():
    assert cost([Usage("scripted", 9, 9, scripted=True)], {}, use_library=False) == 0


def test_the_library_is_optional(monkeypatch):
    monkeypatch.setitem(sys.modules, "genai_prices", None)
    assert cost([MINI], {}, use_library=True) is None


@pytest.mark.parametrize("model", ["openai/gpt-4o-mini", "anthropic/claude-sonnet-4-5", "gemini/gemini-2.5-pro"])
def test_many_requests_are_not_priced_as_one_long_prompt(model):
    pytest.importorskip("genai_prices")
    one = cost([Usage(model, 1000, 100)], {}, use_library=True)
    assert one > 0
    assert cost([Usage(model, 1_000_000, 100_000)], {}, use_library=True) == pytest.approx(one * 1000, rel=1e-3)
