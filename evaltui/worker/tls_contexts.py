"""Makes httpx's default TLS contexts ahead of a save, since loading certificates is most of what `OpenAI()` takes."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from evaltui.observe.project_files import stamp_at

_TRANSPORTS = ("httpx._transports.default", "httpx2._transports.default")
_DEFAULTS = {"verify": True, "cert": None, "trust_env": True}
_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "SSLKEYLOGFILE")
_CLIENTS = 2  # a sync and an async one


def prepare_tls_contexts() -> None:
    if "SSLKEYLOGFILE" not in os.environ:  # such a context holds an open file, which forks would share
        for name in sys.modules.keys() & _TRANSPORTS:
            _prepare(name)


@cache
def _prepare(module_name: str) -> None:
    """Give each context to one client, and only if a context made then would trust the same certificates."""
    module: Any = sys.modules[module_name]
    create: Callable[..., object] = module.create_ssl_context
    ready = [create(**_DEFAULTS) for _ in range(_CLIENTS)]
    trusted = _trust_settings()

    def take_or_create(*arguments: Any, **options: Any) -> object:
        if ready and not arguments and options == _DEFAULTS and _trust_settings() == trusted:
            with suppress(IndexError):  # another thread may have taken the last
                return ready.pop()
        return create(*arguments, **options)

    module.create_ssl_context = take_or_create


def _trust_settings() -> object:
    """Return all that decides what a default context trusts: variables, files, and functions that users replace."""
    import ssl

    variables = [os.environ.get(name) for name in _VARIABLES]
    certifi = sys.modules.get("certifi")
    files = (variables[0], ssl.get_default_verify_paths().openssl_cafile, certifi and certifi.where())
    functions = ssl.SSLContext, ssl.create_default_context, ssl.SSLContext.load_verify_locations
    return variables, [file and stamp_at(file) for file in files], functions
