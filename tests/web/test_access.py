import logging

import pytest

from replylane.host.config import ConfigError
from replylane.host.console import access
from replylane.host.console.pages import ACTIONS, PAGES

TOKEN = "a-token-of-my-own-choosing"


async def test_nothing_but_health_checks_and_styling_answers_without_the_token(bot, web):
    await bot.start()
    origin = {"Origin": bot.host.server.url.rstrip("/")}
    for headers in ({}, {"Authorization": "Bearer "}, {"Authorization": "Bearer wröng"}):
        for page in (*PAGES, "metrics", "no-such-page"):
            assert (await web.get(page, headers)).status == 401, page
        for action in ACTIONS:
            assert (await web.post(action, origin | headers, who="5")).status == 401, action
    for path in ("healthz", "readyz", "console.css", "console.js", "icon.svg"):
        assert (await web.get(path, {})).status == 200


async def test_the_host_listens_on_loopback_and_keeps_its_token_private(bot, web, caplog):
    caplog.set_level(logging.DEBUG)
    await bot.start()
    token, file = web.token, access.token_file(bot.host.config)
    headers = await web.sign_in()
    await bot.restart()

    assert bot.host.server._runner.addresses[0][0] == "127.0.0.1"
    assert file.stat().st_mode & 0o777 == 0o600
    assert len(token) >= 40 and web.token == token
    assert (await web.get("", headers)).status == 200
    assert "the console is at" in caplog.text and token not in caplog.text + headers["Cookie"]
    assert await bot.ask(token) == ["You said: [secret]"]


async def test_the_token_that_is_made_clips_no_preview(bot, monkeypatch):
    monkeypatch.setattr("secrets.token_urlsafe", lambda size: "f" * 43)
    await bot.start()
    assert bot.host.secrets.mask_unfinished("Half") == "Half"
    assert bot.host.secrets.mask((bot.folder / "state/console.token").read_text()) == "[secret]\n"


async def test_a_configured_token_replaces_the_file_and_ends_earlier_sessions(bot, web):
    await bot.start()
    old, headers = web.token, await web.sign_in()
    await bot.restart(http={"token": TOKEN})

    assert (await web.get("", {"Authorization": f"Bearer {TOKEN}"})).status == 200
    assert (await web.get("", {"Authorization": f"Bearer {old}"})).status == 401
    assert (await web.get("", headers)).status == 401


async def test_a_token_file_from_a_windows_editor_works_and_an_empty_or_short_token_is_refused(bot):
    file = access.token_file(bot.config())
    file.parent.mkdir()
    file.write_text(f"\ufeff{TOKEN}\r\n")
    assert access.load_token(bot.config()) == TOKEN
    file.write_text("\n")
    with pytest.raises(ConfigError, match=r"console\.token: needs at least 12"):
        await bot.start()
    with pytest.raises(ConfigError, match=r"http\.token: needs at least 12"):
        await bot.start(http={"token": "short"})


async def test_a_link_signs_in_until_it_expires_and_is_no_session_itself(bot, web, monkeypatch):
    await bot.start()
    keys, origin = bot.host.server.access, {"Sec-Fetch-Site": "same-origin"}
    reply = await web.post("sign-in", origin, token=keys.issue("link"), back="traces", query="sender=5")
    assert (reply.status, reply.headers["Location"]) == (303, "./traces?sender=5")
    assert "HttpOnly" in reply.headers["Set-Cookie"] and "Secure" not in reply.headers["Set-Cookie"]
    assert (await web.get("", {"Cookie": f"{keys.cookie}={keys.issue('link')}"})).status == 401

    monkeypatch.setattr(access, "LIFETIMES", {"link": -1, "session": -1})
    for wrong in (keys.issue("link"), "9" + keys.issue("link"), "", "é.é"):
        assert (await web.post("sign-in", origin, token=wrong)).status == 401
    assert (await web.get("", {"Cookie": f"{keys.cookie}={keys.issue('session')}"})).status == 401


async def test_signing_in_leads_only_to_our_pages_and_over_https_sets_a_secure_cookie(bot, web):
    await bot.start(http={"allowed_hosts": ["bot.example"]})
    headers = {"Host": "bot.example", "Origin": "https://bot.example"}
    reply = await web.post("sign-in", headers, token=web.token, back="//other.example")
    assert reply.headers["Location"] == "./"
    assert "Secure" in reply.headers["Set-Cookie"]


async def test_an_action_from_another_origin_is_refused_although_it_has_the_cookie(bot, web):
    await bot.start(channel={"dm_policy": "pairing"})
    own = await web.sign_in()
    for foreign in (
        {},
        {"Origin": "null"},
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": own["Origin"], "Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        assert (await web.post("approve", {"Cookie": own["Cookie"]} | foreign, who="5")).status == 403
    assert (await web.get("approve?who=5", own)).status == 404
    assert not await bot.operator.pairing.members()

    assert (await web.post("approve", own, who="5")).status == 200
    assert len(await bot.operator.pairing.members()) == 1


async def test_a_foreign_host_name_gets_no_console_but_probes_scrapes_and_webhooks_pass(bot, web):
    await bot.start(http={"allowed_hosts": ["Bot.Example", "https://second.example:8443/"]})

    def under(name):
        return {"Host": name, "Authorization": f"Bearer {web.token}"}

    for name in ("localhost:9", "[::1]:9", "bot.example", "BOT.example:443", "second.example"):
        assert (await web.get("", under(name))).status == 200, name
    for name in ("other.example", "localhost.other.example", "bot.example.org", "[", "x:y"):
        assert (await web.get("", under(name))).status in (400, 421), name
    assert "http.allowed_hosts" in (await web.get("", under("other.example"))).text
    for path in ("healthz", "readyz", "metrics"):
        assert (await web.get(path, under("container:8790"))).status == 200

    async def take(headers, body):
        return 204

    path = bot.host.accounts.get("telegram", "default").inbox.webhook(take)
    assert (await web.post(path[1:], {"Host": "other.example"})).status == 204


async def test_every_page_forbids_inline_code_framing_and_caching(bot, web):
    await bot.start()
    for reply in (await web.get(), await web.get("", {}), await web.get("missing")):
        policy = reply.headers["Content-Security-Policy"]
        assert (
            "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        )
        assert reply.headers["Cache-Control"] == "no-store"
