"""Every connection here goes to this file's own loopback server."""

import asyncio
import gzip
import socket
import tracemalloc

import pytest
from aiohttp import web
from aiohttp.abc import AbstractResolver
from sample_documents import image, pdf, workbook

from replylane.hooks.tools import ToolError
from replylane.host.config.tools import WebFetchSettings
from replylane.host.documents.html_text import html_to_text
from replylane.host.testing.server import SimulatedServer
from replylane.host.tools.web_fetch import is_public, web_fetch_tool


class Site(SimulatedServer):
    def __init__(self):
        self.pages, self.seen = {}, []

    def routes(self):
        return [web.get("/{name:.*}", self.serve)]

    async def serve(self, request):
        self.seen.append(request)
        if (page := self.pages.get(request.path)) is None:
            await asyncio.Event().wait()
        return web.Response(**page)

    def at(self, host, path="/"):
        return self.url.replace("127.0.0.1", host) + path


class Loopback(AbstractResolver):
    async def resolve(self, host, port=0, family=socket.AF_INET):
        return [dict(hostname=host, host="127.0.0.1", port=port, family=socket.AF_INET, proto=0, flags=0)]  # noqa: C408

    async def close(self):
        pass


@pytest.fixture
async def site():
    async with Site() as site:
        yield site


@pytest.fixture
def fetch(site, ctx):
    def fetch(path, offset=0, may_connect=lambda address: address == "127.0.0.1", **settings):
        tool = web_fetch_tool(WebFetchSettings(**settings), resolver=Loopback(), may_connect=may_connect)
        return tool.call({"url": site.at("site.test", path), "offset": offset}, ctx)

    return fetch


def redirect(location, **headers):
    return {"status": 302, "headers": {"Location": location, **headers}}


def test_addresses_are_classified():
    public = "8.8.8.8 2606:4700::1111 ::ffff:8.8.8.8 64:ff9b::808:808 2002:808:808::1"
    private = """127.0.0.1 0.0.0.0 10.0.0.1 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 192.0.0.192
        198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 168.63.129.16 :: ::1 fe80::1%eth0 fd00:ec2::254 fec0::1
        ff02::1 ::ffff:10.0.0.1 ::ffff:0:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 64:ff9b:1::808:808 2002:7f00:1::
        2001::1 2001:db8::1 2130706433 0x7f.1 010.0.0.1 127.1 localhost"""
    assert [a for a in (public + " " + private).split() if is_public(a)] == public.split()


@pytest.mark.parametrize(
    "host",
    [
        "127.0.0.1",
        "site.test",
        "2130706433",
        "127.1",
        "0177.0.0.1",
        "0x7f.0.0.1",
        "[::ffff:127.0.0.1]",
        "①②⑦.0.0.1",
    ],
)
async def test_by_default_no_spelling_reaches_loopback(site, ctx, host):
    site.pages["/"] = {"text": "private"}
    with pytest.raises(ToolError, match=r"not a public address|not a canonical"):
        await web_fetch_tool(WebFetchSettings(), resolver=Loopback()).call({"url": site.at(host)}, ctx)
    assert not site.seen


async def test_each_redirect_is_checked(site, fetch):
    site.pages = {"/": redirect(site.at("inner.test", "/private")), "/private": {"text": "private"}}
    verdicts = iter([True, False])
    with pytest.raises(ToolError, match=r"inner\.test: not a public address"):
        await fetch("/", may_connect=lambda address: next(verdicts))
    assert [request.path for request in site.seen] == ["/"]


async def test_no_cookies_and_no_proxy(site, fetch, monkeypatch):
    site.pages = {"/": redirect("/next", **{"Set-Cookie": "a=b"}), "/next": {"text": "here"}}
    async with Site() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        assert await fetch("/") == "here"
    assert "Cookie" not in site.seen[1].headers and not proxy.seen


async def test_other_schemes_are_refused(site, ctx, tmp_path):
    for url in (tmp_path.as_uri(), site.url.replace("http", "ws"), "http://[", "http://", ""):
        with pytest.raises(ToolError, match="http"):
            await web_fetch_tool(WebFetchSettings(), resolver=Loopback()).call({"url": url}, ctx)


@pytest.mark.parametrize(
    ("page", "reason"),
    [
        (redirect("/"), "redirects more than 5"),
        (redirect("ftp://site.test/"), "Not a usable"),
        ({"status": 404}, "HTTP 404"),
        ({"body": b"x", "content_type": "video/mp4"}, "not text"),
        ({"body": b"%PDF-1.4 and no more", "content_type": "application/pdf"}, "damaged"),
        (
            {"body": b"junk" * 9, "headers": {"Content-Encoding": "gzip", "Content-Type": "text/plain"}},
            "failed",
        ),
    ],
)
async def test_failures_name_their_cause(site, fetch, page, reason):
    site.pages["/"] = page
    with pytest.raises(ToolError, match=reason):
        await fetch("/")


async def test_a_silent_server_times_out(fetch):
    with pytest.raises(ToolError, match="took longer"):
        await fetch("/", timeout_ms=50)


async def test_decompression_is_bounded_and_text_is_paged(site, fetch):
    headers = {"Content-Encoding": "gzip", "Content-Type": "text/plain"}
    site.pages["/"] = {"body": gzip.compress(b"a" * 50 * 2**20), "headers": headers}
    tracemalloc.start()
    try:
        first = await fetch("/", max_bytes=12_003)
        assert tracemalloc.get_traced_memory()[1] < 10 * 2**20
    finally:
        tracemalloc.stop()
    assert first.endswith("offset=12000.]")
    assert await fetch("/", 12_000, max_bytes=12_003) == "aaa\n[Only the first 12,003 bytes were read.]"


async def test_documents_are_read_whatever_their_label_and_past_a_pages_limit(site, fetch):
    site.pages["/a"] = {"body": pdf([["Rent is due"]]), "content_type": "application/pdf"}
    site.pages["/b"] = {"body": workbook([["Tea", 3]]), "content_type": "application/octet-stream"}
    site.pages["/c"] = {
        "body": "Привет, как дела? Всё хорошо.".encode("cp1251"),
        "content_type": "text/plain",
    }
    assert await fetch("/a", max_bytes=10) == "[Page 1]\nRent is due"
    assert "| 1 | Tea | 3 |" in await fetch("/b")
    assert "Привет" in await fetch("/c")


async def test_a_scan_is_shown_to_a_model_that_can_see(site, fetch, ctx):
    site.pages["/"] = {"body": pdf([image(kind="JPEG")]), "content_type": "application/pdf"}
    assert "cannot see" in await fetch("/")
    shown = []
    tool = web_fetch_tool(
        WebFetchSettings(),
        show=lambda pictures: not shown.extend(pictures),
        resolver=Loopback(),
        may_connect=lambda address: address == "127.0.0.1",
    )
    assert "follow" in await tool.call({"url": site.at("site.test")}, ctx) and len(shown) == 1


@pytest.mark.parametrize(
    ("label", "encoding", "text"),
    [
        ("Shift_JIS", "cp932", "① 髙橋"),
        ("gb2312", "gbk", "朱镕基"),
        ("iso-8859-1", "cp1252", "“5 €”"),
        ("utf8mb4", "utf-8", "Grüße"),
        ("punycode", "utf-8", "Grüße"),
    ],
)
async def test_a_character_set_is_read_as_browsers_read_it(site, fetch, label, encoding, text):
    site.pages["/"] = {
        "body": text.encode(encoding),
        "headers": {"Content-Type": f"text/html; charset={label}"},
    }
    assert await fetch("/") == text


async def test_html_becomes_text(site, fetch):
    html = """<title>Café</title><style>p{}</style><nav><a href=/x>Menu</a></nav><![odd]>
        <h2>Hours</h2><p>Open <b>daily</b>,
        see <a href="map?a=1&amp;b=2">the map</a>.<script>let a = "<p>no";</script>
        <ul><li>Tea<li><li>Cake</ul><table><tr><th>A<th>B<tr><td>1<td>2</table><pre>a\n  b</pre>Q&A"""
    site.pages["/"] = {"body": html.encode("latin-1"), "content_type": "text/html", "charset": "latin-1"}
    assert await fetch("/") == (
        f"Café\n\n## Hours\n\nOpen daily, see the map <{site.at('site.test')}map?a=1&b=2>.\n\n"
        "- Tea\n- Cake\n\nA | B\n1 | 2\n\na\n  b\n\nQ&A"
    )


@pytest.mark.parametrize("junk", ["<a ", "<!--", "</", "<a b='", "<div>"])
def test_unfinished_markup_keeps_the_text_before_it(junk):
    assert html_to_text("Hello<br>" + junk * 20_000, "http://site.test/").startswith("Hello")


async def test_five_redirects_are_followed_and_a_sixth_is_not(site, fetch):
    site.pages = {f"/{n}": redirect(f"/{n - 1}") for n in range(1, 7)} | {"/0": {"text": "here"}}
    assert await fetch("/5") == "here"
    with pytest.raises(ToolError, match="redirects more than 5"):
        await fetch("/6")
