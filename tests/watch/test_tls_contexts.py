"""A TLS context that was made ahead of a save must trust just what a new one would."""

import ssl
import sys
from types import SimpleNamespace

import pytest
import trustme

from evaltui.worker import tls_contexts

DEFAULTS = {"verify": True, "cert": None, "trust_env": True}


@pytest.fixture(params=["httpx", "httpx2"])
def library(request, monkeypatch, tmp_path):
    """The library with its contexts prepared, and the list of those made so far."""
    pytest.importorskip(request.param)
    module, made = sys.modules[f"{request.param}._transports.default"], []
    create = module.create_ssl_context

    def counted(**options):
        made.append(create(**options))
        return made[-1]

    trustme.CA(organization_name="the first").cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    monkeypatch.delenv("SSLKEYLOGFILE", raising=False)
    monkeypatch.setattr(module, "create_ssl_context", counted)
    monkeypatch.setattr(tls_contexts, "_TRANSPORTS", (module.__name__,))
    tls_contexts._prepare.cache_clear()
    tls_contexts.prepare_tls_contexts()
    return SimpleNamespace(client=sys.modules[request.param].Client, create=module.create_ssl_context, made=made)


def test_a_default_client_loads_no_certificates(library):
    before = len(library.made)
    library.client().close()
    assert len(library.made) == before == 2


def test_no_two_clients_share_a_context(library):
    contexts = [library.create(**DEFAULTS) for _ in range(4)]
    assert len(set(map(id, contexts))) == 4


def test_other_options_get_a_context_of_their_own(library):
    assert library.create(**DEFAULTS | {"verify": False}).verify_mode == ssl.CERT_NONE
    assert "the first" not in str(library.create(**DEFAULTS | {"trust_env": False}).get_ca_certs())


@pytest.mark.parametrize("name", ["ca.pem", "other.pem"])
def test_changed_certificates_are_loaded(library, monkeypatch, tmp_path, name):
    trustme.CA(organization_name="the second").cert_pem.write_to_path(tmp_path / name)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / name))
    [trusted] = library.create(**DEFAULTS).get_ca_certs()
    assert "the second" in str(trusted["subject"])
