"""What a plugin adds for its operator: routes, subcommands, checks and alerts."""

import asyncio
import json

import pytest
from alerting import CLEAR, prompt_alerts  # noqa: F401
from lending import api_of

from replylane.hooks import Finding, HttpResponse
from replylane.host.config import ConfigError
from replylane.host.testing import OWNER, Answer, HostProcess, until


def site(api):
    api.route("GET", "/items/{id}")(lambda request: {"id": request.params["id"], **request.query})
    api.route("GET", "/items/all")(lambda request: "all of them")
    api.route("POST", "/echo", public=True)(lambda request: request.json()["say"])
    api.route("GET", "/", public=True)(lambda request: HttpResponse(200, b"\x89PNG", "image/png"))
    api.route("DELETE", "/broken")(lambda request: 1 / 0)

    @api.route("PUT", "/slow", timeout_ms=20)
    async def slow(request):
        await asyncio.Event().wait()


async def test_routes_need_the_token_unless_public(bot):
    await bot.start(site)
    wrong = {"Authorization": "Bearer wrong"}
    for path in ("site/items/1", "site/none", "none/x", "site/echo"):
        assert (await bot.request("GET", f"/plugins/{path}", token=False, headers=wrong)).status == 401
    assert (await bot.request("GET", "/plugins/site/items/a%2Fb?x=1")).json() == {"id": "a/b", "x": "1"}
    assert (await bot.request("GET", "/plugins/site/items/all")).text == "all of them"
    assert (await bot.request("GET", "/plugins/site", token=False)).body == b"\x89PNG"
    echo = await bot.request("POST", "/plugins/site/echo", token=False, json={"say": "grüß"})
    assert (echo.text, echo.headers["Content-Security-Policy"]) == ("grüß", "sandbox")
    secret = max(bot.host.config.secrets(), key=len)
    assert secret not in (await bot.request("POST", "/plugins/site/echo", json={"say": secret})).text


async def test_each_failure_has_its_status(bot):
    await bot.start(site)
    for method, path, body, status in (
        ("POST", "echo", b"{", 400),
        ("POST", "echo", b" " * (2**20 + 1), 413),
        ("GET", "echo", b"", 405),
        ("GET", "none", b"", 404),
        ("DELETE", "broken", b"", 500),
        ("PUT", "slow", b"", 504),
    ):
        assert (await bot.request(method, f"/plugins/site/{path}", data=body)).status == status


@pytest.mark.parametrize(
    ("register", "words"),
    [
        (lambda api: api.route("get", "/a")(print), "method is one of"),
        (lambda api: api.route("GET", "a")(lambda request: None), "no route path"),
        (lambda api: api.subcommand(name="a")(lambda config: None), "cannot take `config`"),
        (lambda api: api.check(lambda host: None), "no arguments"),
    ],
)
async def test_mistakes_stop_the_load(bot, register, words):
    with pytest.raises(ConfigError, match=words):
        await bot.start({"bad": register})


PLUGIN = '''
import pathlib
from replylane.hooks import Finding

def register(api):
    pathlib.Path(api.path("loaded")).touch()
    print("loading")
    api.check(lambda: Finding("warning", "disk", "nearly full", "Empty it."))

    @api.subcommand
    async def tell_owner(text: str, times: int = 1) -> str:
        """Write to the owner."""
        if times < 1:
            raise SystemExit("say it at least once")
        [owner] = await api.pairing.owners()
        message = await api.post(await api.direct_chat(owner), text * times)
        return (await message.outcome()).status
'''


async def test_a_subcommand_runs_beside_the_host_and_the_built_in_ones_load_no_plugin(bot):
    (bot.folder / "notes.py").write_text(PLUGIN)
    await bot.start()
    shell = HostProcess(bot.folder, bot.tree(plugins={"paths": ["notes.py"]}))
    assert [(await shell.command(*words)).code for words in (["status", "--help"], ["outbox", "list"])] == [
        0,
        0,
    ]
    assert "No such command" in (await shell.command("note")).err
    assert not (bot.folder / "loaded").exists()
    assert "Write to the owner." in (await shell.command("notes", "--help")).out
    done = await shell.command("notes", "tell-owner", "hi", "--times", "2")
    assert (done.code, done.out) == (0, "delivered\n") and bot.chat.shown(OWNER).count("hihi") == 1
    findings = json.loads((await shell.command("doctor", "--json")).out)
    assert ("plugin notes", "disk: nearly full") in [(each["subject"], each["detail"]) for each in findings]


async def test_the_kit_runs_subcommands(bot):
    (bot.folder / "notes.py").write_text(PLUGIN)
    await bot.start(plugins={"paths": ["notes.py"]})
    assert await bot.subcommand("notes", "tell-owner", "hi") == (0, "delivered", "")
    refused = await bot.subcommand("notes", "tell-owner", "hi", "--times", "0")
    assert refused == (1, "", "replylane notes: say it at least once")
    assert (await bot.subcommand("notes", "tell-owner", "hi", "--times", "x")).code == 2


async def test_a_broken_check_is_a_finding(bot):
    def plugin(api):
        api.check(lambda: [Finding("ok", "a", "fine")])
        api.check(lambda: None)
        api.check(lambda: 1 / 0)
        api.check(lambda: "fine")

    await bot.start(plugin)
    assert [each.level for each in await bot.checks()] == ["ok", "error", "error"]


async def test_an_alert_is_told_once_and_cleared(bot):
    api = await api_of(bot)
    for _ in range(2):
        await api.alert("disk", "The disk is full.")
    assert await bot.alerts() == ["probe: The disk is full."]
    await bot.chat.wait_for(OWNER, "The disk is full.")
    await api.clear_alert("disk")
    await bot.chat.wait_for(OWNER, CLEAR)
    assert await bot.alerts() == []


async def test_a_script_wakes_the_running_agent(bot):
    def mail(api):
        @api.subcommand
        async def arrived(id: str, text: str) -> bool:
            [owner] = await api.pairing.owners()
            return await api.start_turn(await api.direct_chat(owner), text, key=id, sender=owner)

    await bot.start(mail)
    bot.model.reply("A bill came.")
    assert [(await bot.subcommand("mail", "arrived", "7", "Bill")).out for _ in range(2)] == ["True", "False"]
    await bot.chat.wait_for(OWNER, "A bill came.")


RINGER = """
from replylane.hooks import Conversation

def register(api):
    @api.subcommand
    async def ring():
        return await api.start_turn(Conversation("telegram", "default", "1"), "bell", key="a", sender="1")
"""


async def test_an_event_waits_for_a_host_and_survives_a_kill(bot):
    (bot.folder / "door.py").write_text(RINGER)
    host = HostProcess(bot.folder, bot.tree(plugins={"paths": ["door.py"]}))
    assert (await host.command("door", "ring")).out == "True\n"
    bot.model.reply(Answer("never", hold=asyncio.Event()), "It rang.")
    async with host:
        await until(lambda: bot.model.requests)
        await host.kill()
        await host.start()
        await bot.chat.wait_for(OWNER, "It rang.")
    assert [text for text in bot.chat.ever_shown(OWNER) if "rang" in text] == ["It rang."]


@pytest.mark.parametrize("bot_platforms", [("discord",)])
async def test_a_subcommand_says_that_it_has_no_connection(bot):
    (bot.folder / "notes.py").write_text(PLUGIN)
    await bot.start(plugins={"paths": ["notes.py"]})
    ended = await bot.subcommand("notes", "tell-owner", "hi")
    assert ended.code == 1 and "NotSent" in ended.err and "no connection" in ended.err
