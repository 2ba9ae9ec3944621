"""The pages and the API behind a real nginx with TLS. Each client has its own loopback address."""

import ssl

import httpx2 as httpx
import pytest
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.test import Client, RequestFactory

from devorch.runtime.environment import read_environment
from devorch.web.proxies import MOST_CLIENTS, client_address
from tests.support.front_servers import nginx
from tests.support.servers import free_port, is_listening, wait_for

PASSWORD = "correct horse battery"


def post_form(client, path, **fields):
    form = client.get(path, follow_redirects=True)
    fields["csrfmiddlewaretoken"] = client.cookies["devorch_csrf"]
    return client.post(form.url, data=fields, headers={"Origin": str(client.base_url)})


def test_sign_in_links_and_lock_outs_behind_nginx(devorch, repo, tmp_path):
    repo.describe("shop", "a", "b")
    devorch("load")
    token = devorch("token").stdout.split()[-1]
    outer, inner = free_port(), free_port()
    public = f"https://localhost:{outer}"
    with (
        devorch.serving("web", "--bind", f"127.0.0.1:{inner}", DEVORCH_PUBLIC_URL=public) as web,
        nginx(tmp_path, outer, inner) as certificate,
    ):
        trust = ssl.create_default_context(cafile=certificate)

        def client(address, **headers):
            transport = httpx.HTTPTransport(verify=trust, local_address=f"127.0.0.{address}")
            return httpx.Client(base_url=public, transport=transport, headers=headers, timeout=60)

        def sign_in(address, password, forged="", path="/login/"):
            with client(address, **{"X-Forwarded-For": forged}) as own:
                return post_form(own, path, username="operator", password=password).status_code

        link = next(word for line in web.stdout for word in line.split() if "/welcome/" in word)
        wait_for(lambda: is_listening(inner))
        assert link.startswith(public)
        with client(2) as first:
            answer = post_form(first, link, new_password1=PASSWORD, new_password2=PASSWORD)
            assert "Secure" in answer.headers["Set-Cookie"]
            assert "shop" in first.get(answer.headers["Location"]).text
        with client(2, Authorization=f"Bearer {token}") as program:
            following = program.get("/api/projects/shop/tasks?limit=1").json()["next"]
            assert following.startswith(f"{public}/api/")
            assert program.get("/healthz").json() == {"status": "ok"}

        attempts = [sign_in(3, "wrong", forged=f"10.0.0.{n}, 127.0.0.1") for n in range(5)]
        assert attempts == [200] * 4 + [429]
        assert sign_in(3, PASSWORD, forged="127.0.0.4") == 429
        assert sign_in(4, PASSWORD) == 302

        invented = (f"10.1.0.{n}" for n in range(MOST_CLIENTS + 5))
        assert any(sign_in(5, "wrong", each, "/careless/login/") == 429 for each in invented)


@pytest.mark.parametrize(
    ("public", "peer", "header", "counted"),
    [
        ("", "127.0.0.1", "10.0.0.1", "127.0.0.1"),
        ("https://a.example", "10.0.0.2", "10.0.0.1", "10.0.0.2"),
        ("https://a.example", "127.0.0.1", "unknown", "127.0.0.1"),
        ("https://a.example", "::1", "2001:db8::1:2", "2001:db8::"),
        ("https://a.example", "::1", "::ffff:10.0.0.1", "10.0.0.1"),
        ("https://a.example", "", "10.0.0.1", "10.0.0.1"),
    ],
)
def test_only_a_proxy_is_believed(database, monkeypatch, public, peer, header, counted):
    monkeypatch.setattr(settings.ENV, "public_url", public)
    request = RequestFactory().post("/", REMOTE_ADDR=peer, HTTP_X_FORWARDED_FOR=header)
    assert client_address(request) == counted


def test_probes_answer_to_any_host_and_pages_do_not(database):
    client = Client(headers={"Host": "web:8000"})
    statuses = [client.get(path).status_code for path in ("/healthz", "/metrics", "/login/")]
    assert statuses == [200, 401, 400]


@pytest.mark.parametrize("rest", ["/devorch", "/devorch/", "/?a=1", "/#top"])
def test_a_public_url_with_a_path_is_refused(monkeypatch, rest):
    monkeypatch.setenv("DEVORCH_PUBLIC_URL", f"https://tools.example{rest}")
    with pytest.raises(ImproperlyConfigured, match="cannot be served under a path"):
        read_environment()
