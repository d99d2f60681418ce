"""Chooses the proxy and the trusted certificates for a server, from the environment and the system."""

from __future__ import annotations

import os
import ssl
import sys
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import SplitResult, urlsplit
from urllib.request import getproxies

import truststore


def has_proxy() -> bool:
    """Whether requests to some server may go through a proxy."""
    return not getproxies().keys().isdisjoint(("http", "https", "all"))


def proxy_for(url: SplitResult) -> SplitResult | None:
    """The proxy that requests to `url` go through, if any."""
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    exempt = proxies.get("no", "").lower().replace(",", " ").split()
    if not proxy or any(_matches(entry, url) for entry in exempt):
        return None
    return urlsplit(proxy if "://" in proxy else f"http://{proxy}")


def _matches(entry: str, url: SplitResult) -> bool:
    """Whether an entry of NO_PROXY covers `url`. It is `*`, a network, or a host or domain with an optional port."""
    scheme, _, entry = entry.rpartition("://")
    if scheme not in ("", "all", url.scheme):
        return False
    host = url.hostname or ""
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry.strip("[]"), strict=False)
    port = url.port or (443 if url.scheme == "https" else 80)
    domain = f".{entry.lstrip('*.').rstrip('/')}"
    return entry == "*" or any(f".{name}".endswith(domain) for name in (host, f"{host}:{port}", f"[{host}]:{port}"))


class TrustedCertificates:
    """Makes TLS contexts that trust SSL_CERT_FILE or SSL_CERT_DIR if set, and otherwise the system's store."""

    def __init__(self) -> None:
        self._shared: ssl.SSLContext | None = None
        if file := os.environ.get("SSL_CERT_FILE"):
            self._shared = ssl.create_default_context(cafile=file)
        elif folder := os.environ.get("SSL_CERT_DIR"):
            self._shared = ssl.create_default_context(capath=folder)
        elif sys.platform == "linux" and (paths := ssl.get_default_verify_paths()).cafile:
            # truststore would read this same file again for every connection, at tens of milliseconds each.
            self._shared = ssl.create_default_context(cafile=paths.cafile, capath=paths.capath)

    def context(self) -> ssl.SSLContext:
        # A truststore context does one handshake at a time, so it is not shared.
        return self._shared or truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
