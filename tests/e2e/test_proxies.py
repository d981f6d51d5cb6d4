"""Names under .invalid never resolve, so what reaches them went through this file's own proxy."""

import asyncio
import logging
import socket
import ssl
import subprocess
import sys

import aiohttp
import pytest
from aiohttp import web
from aiohttp.abc import AbstractResolver
from pages import ROOT
from proxy_server import ProxyServer
from pydantic import SecretStr

from replylane.hooks import Proxies, ToolError
from replylane.host.config import ConfigError, load_config
from replylane.host.config.tools import McpServerSettings, WebFetchSettings
from replylane.host.features.skills import git
from replylane.host.features.skills.records import SkillError
from replylane.host.testing import USER, HostProcess, Upload, until
from replylane.host.tools.mcp import McpServers
from replylane.host.tools.proxy_guard import ProxyGuard
from replylane.host.tools.web_fetch import is_public, web_fetch_tool

PASSWORD = "p@ss/word-of-the-proxy"


@pytest.fixture(params=["http", "socks5"])
async def proxy(request):
    async with ProxyServer(request.param, PASSWORD) as proxy:
        yield proxy


def through(url):
    return Proxies.read({}, SecretStr(url))


def hidden(url, name):
    return url.replace("127.0.0.1", f"{name}.invalid")


@pytest.mark.sqlite_only
async def test_a_turn_with_a_file_goes_through_the_proxy(bot, each_platform, proxy):
    channel = {"api_root": hidden(bot.chat.settings["api_root"], "chat")}
    model = {"base_url": hidden(bot.model.settings["base_url"], "model")}
    bot.chat.url = hidden(bot.chat.url, "files")  # where Discord's attachments are
    await bot.start(proxy=proxy.url, channel=channel, model=model)
    await bot.ask("read this", uploads=(Upload("notes.txt", "text/plain", b"from afar"),))

    assert "from afar" in bot.model.requests[-1].messages[-1].content
    assert {"chat.invalid", "model.invalid"} <= set(proxy.hosts)
    assert ("files.invalid" in proxy.hosts) == (each_platform == "discord")
    assert PASSWORD not in bot.host.secrets.mask(f"{PASSWORD} {proxy.url}")


@pytest.mark.sqlite_only
async def test_loopback_goes_direct_and_an_account_may_have_a_proxy_of_its_own(bot, proxy, monkeypatch):
    async with ProxyServer() as unused:
        monkeypatch.setenv("ALL_PROXY", unused.url)
        await bot.start(channel={"api_root": hidden(bot.chat.url, "chat"), "proxy": proxy.url})
        await bot.ask("hello")

    assert (set(proxy.hosts), unused.hosts) == ({"chat.invalid"}, [])
    assert bot.host.secrets.mask(PASSWORD) == "[secret]"


@pytest.mark.parametrize(
    ("variables", "url", "expected"),
    [
        ({"HTTPS_PROXY": "http://p:1"}, "wss://gateway.example", "http://p:1"),
        ({"HTTPS_PROXY": "http://p:1"}, "http://a.example", None),
        ({"HTTPS_PROXY": "http://p:1", "https_proxy": "q:2"}, "https://a.example", "http://q:2"),
        ({"HTTPS_PROXY": "", "ALL_PROXY": "socks://p:1/"}, "https://a.example", "socks5://p:1"),
        ({"all_proxy": "socks5h://p"}, "https://a.example", "socks5://p:1080"),
        ({"ALL_PROXY": "http://p"}, "https://a.example", "http://p"),
        ({"ALL_PROXY": "p:1"}, "http://localhost:11434", None),
        ({"ALL_PROXY": "p:1"}, "http://[::1]:11434", None),
        ({"ALL_PROXY": "p:1", "NO_PROXY": "*"}, "https://a.example", None),
        ({"ALL_PROXY": "p:1", "NO_PROXY": "b, .Example"}, "https://a.example", None),
        ({"ALL_PROXY": "p:1", "NO_PROXY": "*.example"}, "https://a.example", None),
        ({"ALL_PROXY": "p:1", "NO_PROXY": "ample"}, "https://a.example", "http://p:1"),
        ({"ALL_PROXY": "p:1", "NO_PROXY": "a.example:443"}, "https://a.example", None),
        ({"ALL_PROXY": "p:1", "NO_PROXY": "a.example:80"}, "https://a.example", "http://p:1"),
        ({"ALL_PROXY": "p:1", "no_proxy": "::1,fd00::/8,192.168.0.0/16"}, "http://192.168.1.5", None),
    ],
)
def test_the_variables_choose_the_proxy(variables, url, expected):
    chosen = Proxies.read(variables).for_url(url)
    assert (chosen and str(chosen.origin())) == expected


def test_the_key_wins_over_variables_which_may_be_in_dotenv(tmp_path):
    file = tmp_path / "replylane.toml"
    (tmp_path / ".env").write_text("HTTPS_PROXY=http://stored:1\nNO_PROXY=near.example\n")
    for text, host in (("", "stored"), ('proxy = "socks5://key:1"', "key"), ('proxy = ""', None)):
        file.write_text(f"timezone = 'UTC'\n{text}")
        proxies = load_config(file, {}).proxies
        assert getattr(proxies.for_url("https://a.example"), "host", None) == host
        assert proxies.for_url("https://near.example") is None


@pytest.mark.parametrize("address", ["ftp://ada:hush@p:1", "http://ada:hush/1@p:1", "http://ada:1#hush@p:1"])
def test_a_bad_address_is_named_and_not_quoted(tmp_path, address):
    file = tmp_path / "replylane.toml"
    for text, name in ((f"proxy = '{address}'", "proxy"), ("timezone = 'UTC'", "HTTPS_PROXY")):
        file.write_text(text)
        with pytest.raises(ConfigError, match=rf"{name}:? must be an http://") as refusal:
            load_config(file, {"HTTPS_PROXY": address})
        assert "hush" not in str(refusal.value)


@pytest.fixture
def tls(tmp_path):
    """A server's context, for site.invalid and loopback, and its certificate's file."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    words = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=site.invalid"
    files = ["-keyout", key, "-out", certificate, "-addext", "subjectAltName=DNS:site.invalid,IP:127.0.0.1"]
    subprocess.run([*words.split(), *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context, certificate


@pytest.fixture
async def site(tls):
    """Answers with its request's headers, over plain HTTP and over TLS."""
    context, certificate = tls

    async def answer(request):
        if "to" in request.query:
            raise web.HTTPFound(request.query["to"])
        return web.json_response(dict(request.headers))

    runner = web.ServerRunner(web.Server(answer))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
    ports = {usual: port for usual, (_, port) in zip((80, 443), runner.addresses, strict=True)}
    yield ports, ssl.create_default_context(cafile=certificate)
    await runner.cleanup()


async def test_tls_is_checked_in_the_tunnel_and_the_password_stays_outside(proxy, site):
    proxy.port_for, trust = site
    async with aiohttp.ClientSession(connector=through(proxy.url).connector(ssl=trust)) as http:
        for _ in range(2):
            headers = await (await http.get("https://site.invalid/")).json()
            assert headers["Host"] == "site.invalid" and "Proxy-Authorization" not in headers
        assert proxy.hosts == ["site.invalid"]
        with pytest.raises(aiohttp.ClientConnectorCertificateError):
            await http.get("https://impostor.invalid/")


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_the_proxy_itself_may_be_behind_tls(tls, site, scheme, monkeypatch):
    ports, trust = site
    monkeypatch.setattr(aiohttp.connector, "_SSL_CONTEXT_VERIFIED", trust)
    async with ProxyServer("https", PASSWORD, ports, tls[0]) as proxy:
        async with aiohttp.ClientSession(connector=through(proxy.url).connector()) as http:
            assert (await (await http.get(f"{scheme}://site.invalid/")).json())["Host"] == "site.invalid"
        assert '"Host": "site.invalid"' in await fetch(proxy, f"{scheme}://site.invalid/")
    assert proxy.hosts == ["site.invalid", "192.0.2.1"]


async def test_git_goes_through_the_proxy(proxy, site, tmp_path):
    proxy.port_for, _ = site
    variables = through(proxy.url).variables()
    with pytest.raises(SkillError, match="certificate") as failure:  # so it has reached the site
        await asyncio.to_thread(git.clone, "https://site.invalid/a.git", None, tmp_path / "git", variables)
    assert proxy.hosts == ["site.invalid"] and "of-the-proxy" not in str(failure.value)


@pytest.mark.sqlite_only
async def test_the_pairing_webhook_goes_through_the_proxy(bot, proxy, site, monkeypatch):
    proxy.port_for, trust = site
    monkeypatch.setattr(aiohttp.connector, "_SSL_CONTEXT_VERIFIED", trust)
    config = {"webhook_url": "https://site.invalid/hook", "webhook_secret": "a-secret-for-signing"}
    plugins = {"entries": {"pairing_chat": {"config": config}}}
    await bot.start(proxy=proxy.url, channel={"dm_policy": "pairing"}, plugins=plugins)
    await bot.ask("hi")
    await until(lambda: proxy.hosts == ["site.invalid"])


@pytest.mark.parametrize("fault", ["password", "down"])
async def test_a_proxy_that_fails_proves_that_nothing_was_sent(proxy, fault):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        proxy.port = closed.getsockname()[1] if fault == "down" else proxy.port
        async with aiohttp.ClientSession(connector=through(proxy.url_with("hush")).connector()) as http:
            with pytest.raises(aiohttp.ClientConnectorError, match=r"the proxy at 127\.0\.0\.1") as failure:
                await http.post("https://site.invalid/")
    assert "hush" not in f"{failure.value} {failure.value!r}"


class Names(AbstractResolver):
    """Addresses kept for documentation and tests. The proxy connects to none of them."""

    known = {"site.invalid": "192.0.2.1", "inner.invalid": "192.0.2.2", "fake.invalid": "198.18.0.5"}

    async def resolve(self, host, port=0, family=socket.AF_INET):
        if host not in self.known:
            raise OSError("unknown")
        return [{"host": self.known[host]}]

    async def close(self):
        pass


def fetch(proxy, url, **settings):
    tool = web_fetch_tool(
        WebFetchSettings(**settings),
        proxies=through(proxy.url),
        resolver=Names(),
        may_connect="192.0.2.1".__eq__,
    )
    return tool.call({"url": url}, None)


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_web_fetch_gives_the_proxy_the_address_that_it_checked(proxy, site, scheme, monkeypatch):
    proxy.port_for, trust = site
    monkeypatch.setattr(aiohttp.connector, "_SSL_CONTEXT_VERIFIED", trust)
    assert '"Host": "site.invalid"' in await fetch(proxy, f"{scheme}://site.invalid/")
    assert proxy.hosts == ["192.0.2.1"]


@pytest.mark.parametrize(
    ("host", "proxy_resolves"),
    [
        ("inner.invalid", False),
        ("192.0.2.2", False),
        ("192.0.2.2", True),
        ("0xc0.0.2.2", True),
        ("printer", True),
    ],
)
async def test_web_fetch_keeps_its_guard_on_a_redirect(proxy, site, host, proxy_resolves):
    proxy.port_for, _ = site
    with pytest.raises(ToolError, match="not a public address"):
        await fetch(proxy, f"http://site.invalid/?to=http://{host}/", proxy_resolves=proxy_resolves)
    assert len(proxy.hosts) == 1


async def test_a_redirect_past_the_proxy_meets_the_guard_too(proxy, site):
    proxy.port_for, _ = site
    with pytest.raises(ToolError, match="not a public address"):
        await fetch(proxy, f"http://site.invalid/?to=http://127.0.0.1:{proxy.port_for[80]}/")


@pytest.mark.parametrize("host", ["unknown.invalid", "fake.invalid"])
async def test_a_name_that_only_the_proxy_knows_needs_the_owners_word(proxy, site, host):
    proxy.port_for, _ = site
    with pytest.raises(ToolError, match="proxy_resolves"):
        await fetch(proxy, f"http://{host}/")
    assert host in await fetch(proxy, f"http://{host}/", proxy_resolves=True)
    assert proxy.hosts == [host]


def test_behind_a_tunnel_device_its_stand_in_addresses_need_the_same_word():
    strict, trusting = (
        ProxyGuard(Proxies(), is_public, bool, None, proxy_resolves=on) for on in (False, True)
    )
    trusting.check_socket("198.18.0.5")
    with pytest.raises(PermissionError, match="proxy_resolves"):
        strict.check_socket("198.18.0.5")
    with pytest.raises(PermissionError, match="not a public address"):
        trusting.check_socket("192.0.2.2")


async def test_mcp_over_http_goes_through_the_proxy(proxy, caplog):
    caplog.set_level(logging.DEBUG)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, ROOT / "tests/tools/mcp_example.py", str(listener.fileno())]
        port = listener.getsockname()[1]
        far = {"url": f"http://mcp.invalid:{port}/mcp", "headers": {"Host": f"127.0.0.1:{port}"}}
        servers = McpServers({"far": McpServerSettings(**far)}, through(proxy.url))
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            try:
                await servers.start()
                assert (await servers.check())["far"] == len(servers.tools()) > 0
            finally:
                await servers.close()
                process.kill()
    assert set(proxy.hosts) == {"mcp.invalid"} and "of-the-proxy" not in caplog.text


async def test_an_mcp_servers_process_is_told_of_the_proxy():
    program = McpServerSettings(command=sys.executable, args=[str(ROOT / "tests/tools/mcp_example.py")])
    servers = McpServers({"near": program}, through("socks5://proxy.invalid:1"))
    try:
        await servers.start(60)
        [read_variable] = [tool for tool in servers.tools() if "odd" in tool.name]
        assert await read_variable.call({"text": "HTTPS_PROXY"}, None) == "socks5h://proxy.invalid:1"
    finally:
        await servers.close()


@pytest.mark.sqlite_only
async def test_the_command_takes_the_proxy_from_dotenv_and_logs_no_password(bot, proxy):
    (bot.folder / ".env").write_text(f"ALL_PROXY={proxy.url}\n")
    tree = bot.tree({"api_root": hidden(bot.chat.url, "chat")}, log={"level": "debug"})
    async with HostProcess(bot.folder, tree) as host:
        bot.chat.say(USER, "hello")
        await bot.chat.wait_for(USER, "You said: hello", timeout=60)
    assert set(proxy.hosts) == {"chat.invalid"} and "of-the-proxy" not in host.log


def test_each_session_of_the_host_takes_the_proxies_connector():
    sources = [file for name in ("host", "channels") for file in (ROOT / name).rglob("*.py")]
    texts = {file: file.read_text("utf-8") for file in sources if "testing" not in file.parts}
    opening = {file: text for file, text in texts.items() if "ClientSession(" in text}

    assert opening and [file for file, text in opening.items() if "proxies.connector(" not in text] == []
