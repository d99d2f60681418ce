import gzip
import math
import ssl
import sys
from urllib.parse import urlsplit

import pytest
import trustme

from evaltui.llm import transport
from evaltui.llm.http_response import CannotSend, Unreachable
from evaltui.llm.network_settings import proxy_for
from tests.support.stand_in import Fault, StandIn, raw


def post(url):
    return transport.send("POST", url, headers={}, content=b"{}", deadline=math.inf)


def test_a_connection_is_reused_and_a_cookie_is_not(server):
    server.answer = raw(200, "hello", {"set-cookie": "session=1"})
    assert [post(server.url).text for _ in range(3)] == ["hello"] * 3
    assert server.connections == 1 and "cookie" not in server.requests[-1].headers


def test_proxy_variables_are_honoured(server, monkeypatch):
    with StandIn() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.origin)
        post(server.url)
        transport.close_idle()
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        post(server.url)
    assert ([r.path for r in proxy.requests], [r.path for r in server.requests]) == ([server.url], ["/v1"])


@pytest.mark.parametrize(
    ("no_proxy", "url", "is_direct"),
    [
        ("fd00::/8", "https://api.test", False),
        ("fd00::/8", "http://[fd00::1]:8000", True),
        ("::1, 10.0.0.0/8", "http://10.2.3.4", True),
        ("10.0.0.0/8", "http://11.2.3.4", False),
        ("[::1]:8000", "http://[::1]:8000", True),
        ("corp.test", "https://a.CORP.test", True),
        ("*.corp.test", "https://a.corp.test", True),
        ("corp.test", "https://acorp.test", False),
        ("corp.test:8000", "https://corp.test", False),
        ("http://corp.test", "https://corp.test", False),
        ("a.test,*", "https://api.test", True),
        ("[,::::/x,*.", "https://api.test", False),
    ],
)
def test_forms_of_no_proxy(monkeypatch, no_proxy, url, is_direct):
    monkeypatch.setenv("ALL_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert proxy_for(urlsplit(url)) == (None if is_direct else urlsplit("http://proxy.test:3128"))


def test_a_proxy_gets_its_password_and_a_wrong_scheme_is_named(server, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "fd00::/8")
    with StandIn() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.origin.replace("//", "//me:pw@"))
        post(server.url)
    assert proxy.requests[0].headers["proxy-authorization"] == "Basic bWU6cHc="
    transport.close_idle()
    monkeypatch.setenv("HTTP_PROXY", proxy.origin.replace("http", "ftp"))
    with pytest.raises(CannotSend, match="ftp"):
        post(server.url)


def test_an_address_is_escaped_and_a_response_is_decoded(server):
    body = gzip.compress("Grüße".encode("latin-1"))
    head = "HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Type: text/plain; charset=ISO-8859-1\r\n"
    whole = f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body
    server.answer = Fault(lambda handler, request: handler.wfile.write(whole))
    assert post(f"{server.url}/ü?q=a b%26").text == "Grüße"
    assert server.requests[0].path == "/v1/%C3%BC?q=a%20b%26"


@pytest.mark.parametrize("charset", ["unheard-of", "hex", "idna"])
def test_a_charset_that_is_no_text_encoding_is_read_as_utf8(server, charset):
    server.answer = raw(200, "Grüße", {"content-type": f"text/plain; charset={charset}"})
    assert post(server.url).text == "Grüße"


def test_plain_http_loads_no_certificates(server, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    assert post(server.url).is_success
    with pytest.raises(CannotSend):
        post(server.url.replace("http", "https"))


@pytest.mark.parametrize("store", ["SSL_CERT_FILE", "system"])
def test_certificates_are_checked(monkeypatch, tmp_path, store):
    if store == "system" and sys.platform != "linux":
        pytest.skip("only Linux keeps its certificates in a file")
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with StandIn(tls=context) as server:
        with pytest.raises(Unreachable, match=r"(?i)certificate"):
            post(server.url)
        transport.close_idle()
        if store == "system":
            paths = ssl.get_default_verify_paths()._replace(cafile=str(tmp_path / "ca.pem"))
            monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: paths)
        else:
            monkeypatch.setenv(store, str(tmp_path / "ca.pem"))
        assert [post(server.url).status_code for _ in range(2)] == [200, 200]
    assert server.connections == 1


def test_a_user_and_password_in_the_url_are_sent(server):
    post(server.url.replace("//", "//me:pw@"))
    assert server.requests[0].headers["authorization"] == "Basic bWU6cHc="


def test_nothing_is_sent_to_an_address_of_another_scheme(server):
    with pytest.raises(CannotSend, match="must start with http"):
        post(server.url.replace("http:", "ftp:"))
    assert server.connections == 0
