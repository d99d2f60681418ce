"""Runs suites as pytest tests. Every pytest run imports this module, so the rest is imported only when it is on."""

import pytest


class ScoredWarning(UserWarning):
    """A suite's gates held, and one of its thresholds missed."""


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("evaltui")
    group.addoption("--evaltui", action="store_true", help="run each suite in *_suite.py files as a test")
    group.addoption("--evaltui-strict", action="store_true", help="as --evaltui, and fail a suite that is scored")
    group.addoption("--evaltui-record", metavar="FILE", help="as --evaltui, and write every model reply to FILE")
    group.addoption("--evaltui-replay", metavar="FILE", help="as --evaltui, on the replies in FILE alone")
    parser.addini("evaltui", "run each suite in *_suite.py files as a test", type="bool", default=False)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "evaltui: an evaltui suite, collected by --evaltui")
    options = ("evaltui", "evaltui_strict", "evaltui_record", "evaltui_replay")
    if any(map(config.getoption, options)) or config.getini("evaltui"):
        from evaltui.pytest_plugin.collection import Collector

        config.pluginmanager.register(Collector(config, ScoredWarning), "evaltui-collector")
