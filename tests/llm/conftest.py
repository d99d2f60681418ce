import os

import pytest

from evaltui.core import secrets
from evaltui.llm import retrying_request, transport
from evaltui.llm.providers import PROVIDERS
from tests.llm.helpers import GOOD
from tests.support.stand_in import StandIn


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in list(os.environ):
        of_provider = name.partition("_")[0].lower() in (*PROVIDERS, "google")
        if of_provider or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setattr(retrying_request, "FIRST_BACKOFF", 0.001)
    monkeypatch.setattr(secrets, "_known", ())
    monkeypatch.setattr(secrets, "_known_as_json", ())
    transport.close_idle()
    yield
    transport.close_idle()


@pytest.fixture
def server():
    with StandIn(GOOD) as server:
        yield server


@pytest.fixture(params=["openai/small", "anthropic/small"])
def model(request):
    return request.param
