"""The proxy that an install reaches hosts through, against servers that each test starts."""

import socket

import pytest

from agents.sandbox.addresses import Address, host_pattern
from agents.sandbox.proxy import NOT_HTTP, NOT_KNOWN, OWN_SERVICE, Proxy
from agents.sandbox.proxy_ports import PORT
from devorch.runtime.own_services import is_own_service, serving_pages
from tests.support.hosts import CompanyProxy, Host
from tests.support.servers import require


@pytest.fixture(autouse=True)
def curl(monkeypatch):
    require("curl", "curl")
    for name in ("http", "https", "all", "no"):
        monkeypatch.delenv(f"{name}_proxy", raising=False)
        monkeypatch.delenv(f"{name.upper()}_PROXY", raising=False)


@pytest.fixture
def secure(tmp_path, monkeypatch):
    with Host(tmp_path) as host:
        monkeypatch.setenv("CURL_CA_BUNDLE", str(host.certificate))
        yield host


def test_only_what_is_allowed_gets_through_and_nothing_goes_round(bare, secure):
    with Host() as plain, Host() as other:
        proxy = Proxy([plain.address, secure.address])
        command = f"curl -s {plain.url} {other.url} {secure.url}; curl -s --noproxy '*' {plain.url}"
        ran = bare.sandbox().install(command, 30, proxy)
    assert (ran.output.count("Hello."), plain.asked, other.asked) == (2, ["/"], [])
    assert (proxy.reached, proxy.refused) == (
        {plain.address, secure.address},
        {other.address: NOT_KNOWN},
    )
    assert f"devorch refused {other.address}" in ran.output.splitlines()[-1]
    assert "`sandbox.hosts`" in ran.output


def test_a_tunnel_carries_only_http_and_tls(bare):
    with socket.create_server(("127.0.0.1", 0)) as database:
        address, proxy = f"127.0.0.1:{database.getsockname()[1]}", Proxy(None)
        talk = rf"printf 'CONNECT {address} HTTP/1.1\r\n\r\n*1\r\n$4\r\nPING\r\n' >&3; cat <&3"
        bare.sandbox().install(f"exec 3<>/dev/tcp/127.0.0.1/{PORT}; {talk}", 30, proxy)
        database.setblocking(False)
        with pytest.raises(BlockingIOError):
            database.accept()
    assert (proxy.reached, proxy.refused) == (set(), {address: NOT_HTTP})


def test_another_name_cannot_be_reached_at_an_allowed_address(bare, secure):
    with Host() as plain:
        proxy = Proxy([plain.address, secure.address])
        elsewhere = f"--connect-to index.example:443:{secure.address} https://index.example"
        command = f"curl -s {elsewhere}; curl -s -H 'Host: index.example' {plain.url}"
        bare.sandbox().install(command, 30, proxy)
    assert (secure.asked, plain.last.headers.get_all("Host")) == ([], [plain.address])
    assert list(proxy.refused) == [f"index.example:{secure.server_port}"]


def test_our_own_web_server_is_refused_by_any_name_while_it_runs(bare):
    with Host() as web:
        proxy, command = Proxy(None, is_own_service), f"curl -s localhost:{web.server_port}"
        with serving_pages(web.address):
            bare.sandbox().install(command, 30, proxy)
        assert (web.asked, list(proxy.refused.values())) == ([], [OWN_SERVICE])
        assert bare.sandbox().install(command, 30, Proxy(None, is_own_service)).output == "Hello."


@pytest.mark.team_only
def test_the_database_and_the_broker_are_our_own(settings):
    for url in (settings.ENV.database_url, settings.ENV.broker_url):
        assert is_own_service(Address("localhost", Address.parse(url).port))


def test_a_companys_proxy_and_certificate_work_and_its_password_stays_outside(
    bare, secure, monkeypatch
):
    with CompanyProxy() as company, Host() as near:
        for name in ("http_proxy", "HTTPS_PROXY", "TOOL_HTTP_PROXY"):
            monkeypatch.setenv(name, company.url)
        monkeypatch.setenv("NO_PROXY", "127.0.0.0/8")
        index = f"index.example:{secure.server_port}"
        sandbox = bare.sandbox(env=("HTTPS_PROXY", "http_proxy", "TOOL_HTTP_PROXY"))
        command = f"curl -sS https://{index} http://index.example/a {near.url}; env"
        output = sandbox.install(command, 30, Proxy(None)).output + sandbox.run("env", 30).output
    assert output.startswith("Hello.\nFrom the proxy.\nHello.\n")
    assert company.asked == [f"CONNECT {index}", "GET http://index.example/a"]
    assert "of-the-proxy" not in output


def test_a_host_is_looked_up_once_for_all_connections(bare, monkeypatch):
    lookups, look_up = [], socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda *ask: lookups.append(ask) or look_up(*ask))
    with Host() as host:
        urls = f"localhost:{host.server_port} " * 3
        ran = bare.sandbox().install(f"curl -s --parallel {urls}", 30, Proxy(None))
    assert (ran.output.count("Hello."), [ask[0] for ask in lookups]) == (3, ["localhost"])


def test_a_server_that_the_command_starts_is_reached_and_is_no_refusal(bare):
    with Host() as outside:
        url, proxy = f"{outside.url}/README.md", Proxy([])
        serve = f"python3 -m http.server -b 127.0.0.1 {outside.server_port} >/dev/null 2>&1"
        command = f"curl -fs {url}; {serve} & until curl -fs {url}; do :; done; curl -fsp {url}"
        ran = bare.sandbox().install(command, 30, proxy)
    readme = (bare.worktree.path / "README.md").read_text()
    assert (ran.output.split(), proxy.refused, outside.asked) == (readme.split() * 2, {}, [])


def test_a_program_that_ignores_the_proxy_is_explained(bare):
    ran = bare.sandbox().install("curl -sS --noproxy '*' https://index.example", 30, Proxy(None))
    assert "ignored HTTPS_PROXY" in ran.output.splitlines()[-1]


def test_a_host_that_is_down_is_named(bare):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        ran = bare.sandbox().install(f"curl -fs {address}", 30, Proxy(None))
    assert (ran.status != 0, f"[{address} could not be reached" in ran.output) == (True, True)


@pytest.mark.parametrize(
    ("typed", "allows", "refuses"),
    [
        ("Downloads.Example.com.", "downloads.example.com:8443", "a.downloads.example.com:443"),
        ("https://example.com/files/a.tgz", "example.com:443", "example.com:80"),
        ("*.example.com", "a.b.example.com:443", "notexample.com:443"),
        (".example.com", "a.example.com:443", "example.com.other.example:443"),
        ("[::1]:8081", "[::1]:8081", "[::1]:8082"),
    ],
)
def test_a_host_is_read_as_people_write_it(typed, allows, refuses):
    patterns = [host_pattern(typed)]
    assert [Address.parse(each).is_among(patterns) for each in (allows, refuses)] == [True, False]


@pytest.mark.parametrize(
    "typed",
    ["*", "a.example, b.example", "a.*.example", "*example.com", "10.0.0.0/8", "a:b", "://"],
)
def test_what_could_match_nothing_or_everything_is_refused(typed):
    with pytest.raises(ValueError, match=r"no host|more than one|network: true"):
        host_pattern(typed)
