import json

import pytest

from evaltui.core import secrets
from evaltui.llm.withholding import withhold_secrets


@pytest.mark.parametrize("secret", ["pässwörd-8f3k2m9x", "🔑-8f3k2m9x-𝒜q7", "密码8f3k2m9x-Zq71"])
@pytest.mark.parametrize(
    "written",
    [json.dumps, lambda text: json.dumps(json.dumps(text)), ascii, lambda text: repr(text.encode())],
    ids=["json", "json twice", "ascii", "bytes"],
)
def test_a_secret_with_non_ascii_letters_is_withheld_once_escaped(secret, written):
    secrets.register_environment({"DB_PASSWORD": secret})
    prompt = withhold_secrets("", f"It is {written(secret)}.")[1]
    assert "8f3k2m9x" not in prompt
    assert "[real secret 1," in prompt
