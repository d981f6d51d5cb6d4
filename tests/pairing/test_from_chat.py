import ast
import asyncio
import hmac
import json
import re
from pathlib import Path

import pytest
from aiohttp import web

from replylane.host.bundled import pairing_chat
from replylane.host.bundled.pairing_chat import announcer, command, notices
from replylane.host.config import ConfigError
from replylane.host.testing import Answer, until
from replylane.host.testing.server import SimulatedServer

PAIRING = {"dm_policy": "pairing"}
SECRET = "a-secret-for-signing"


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(notices, "GATHER_SECONDS", 0.2)
    monkeypatch.setattr(announcer, "TURN_SECONDS", 0.02)


def entry(**keys):
    return {"entries": {"pairing_chat": keys}}


async def settled(bot, marks=1):
    """Wait until the plugin has recorded whom it told."""
    async with asyncio.timeout(20):
        while len(await bot.host.store.state.items("plugin:pairing_chat", prefix="told")) < marks:
            await asyncio.sleep(0.01)
    await bot.idle()


async def test_an_owner_approves_with_a_button_after_a_restart(bot, each_platform):
    await bot.start(channel=PAIRING)
    await bot.ask("hi", name="*Bo* [x](y) <b>")
    await settled(bot)
    await bot.restart()
    await bot.press("Approve", 1)
    await bot.chat.wait_for(5, "You are approved")
    await bot.chat.wait_for(1, "Approved")

    notice, _ = bot.chat.messages(1)
    assert f'{each_platform}:default:5 "*Bo* [x](y) <b>' in notice.text
    assert [button.label for button in notice.buttons] == ["Approve", "Deny", "Block"]
    assert await bot.ask("hi") == ["You said: hi"]
    assert (
        f"approved, by {each_platform}:default:1: {each_platform}:default:5"
        in (await bot.ask("/pairing", 1))[0]
    )


@pytest.mark.parametrize(("label", "standings"), [("Deny", []), ("Block", ["blocked"])])
async def test_an_old_approve_button_does_not_undo_a_decision(bot, label, standings):
    await bot.start(channel=PAIRING)
    await bot.ask("hi")
    await bot.press(label, 1)
    await bot.press("Approve", 1)
    await bot.chat.wait_for(1, "that request was decided")
    assert [member.standing for member in await bot.host.pairing.members()] == standings
    assert await bot.ask("hi") == []


async def test_a_former_owners_button_and_command_do_nothing(bot, each_platform):
    await bot.start(channel=PAIRING)
    await bot.ask("hi")
    await settled(bot)
    await bot.host.reload(bot.config({"owners": ["2"], "allow_from": ["1"]}))
    await bot.press("Approve", 1)
    await bot.chat.wait_for(1, "Only an owner")
    assert await bot.ask("/pairing approve 5", 1) == ["Only an owner can do that."]
    assert await bot.host.pairing.members() == []
    await bot.chat.wait_for(2, "Someone asks")


async def test_the_command_shows_nothing_in_a_group(bot):
    await bot.start(channel=PAIRING | {"group_policy": "open"}, tools={"private_in_groups": True})
    assert await bot.ask("/pairing invite", 1, chat=bot.chat.group(), mention=True) == [command.DMS_ONLY]


@pytest.mark.parametrize("bot_platforms", [("telegram", "discord")])
async def test_an_account_is_left_to_its_own_owners_once_it_has_any(bot):
    await bot.start(channel=PAIRING, channels={"discord": {"owners": []}})
    bot.discord.say(8, "hello")
    await bot.press("Approve", 1)
    await bot.discord.wait_for(8, "You are approved")

    await bot.host.reload(bot.config(channels={"discord": {"owners": ["2"]}}))
    bot.discord.say(9, "hello")
    await bot.discord.wait_for(2, "discord:default:9")
    assert "owners of its own" in (await bot.ask("/pairing approve 9", 1))[-1]
    await bot.ask("/pairing", 1)
    assert "discord:default:9" not in "".join(bot.telegram.shown(1))


async def test_the_command_decides_and_invites(bot, each_platform):
    await bot.start(channel=PAIRING)
    [invite] = await bot.ask("/pairing invite 2", 1)
    assert ("https://t.me/lane_bot?start=" in invite) == (each_platform == "telegram")
    assert "Welcome" in (await bot.ask(f"/start {invite[-16:]}"))[0]
    for words, answer in [
        ("revoke 5", "Revoked"),
        ("BLOCK 5", "Blocked"),
        ("deny 5", "has no pending request"),
        ("approve NOSUCH22", "nor a pending code"),
        ("approve 12345o789", "12345o789 is neither an id"),
        ("approve slack:x:1", "Not done"),
        ("invite 99999", "at most 720 hours"),
        ("invite nan", "/pairing invite [HOURS]"),
        ("approve", "/pairing invite [HOURS]"),
    ]:
        assert answer in "".join(await bot.ask(f"/pairing {words}", 1))


async def test_a_flood_becomes_a_digest_and_the_list_has_pages(bot):
    await bot.start(channel=PAIRING)
    for user in range(100, 150):
        bot.say("hi", user)
    await settled(bot, 50)
    texts = bot.chat.shown(1)
    counts = [int(found[1]) if (found := re.match(r"(\d+) people", text)) else 1 for text in texts]
    assert sum(counts) == 50 and len(texts) <= 5
    pages = "".join(await bot.ask("/pairing", 1) + await bot.ask("/pairing 2", 1))
    assert all(pages.count(request.code) == 1 for request in await bot.host.pairing.pending())


async def test_requests_that_nobody_was_told_of_are_announced_at_the_next_start_once(bot):
    await bot.start(channel=PAIRING, plugins=entry(enabled=False))
    await bot.ask("hi")
    await bot.restart(plugins=entry(enabled=True))
    await settled(bot)
    await bot.restart()
    await bot.ask("hi", 6)
    await settled(bot, 2)
    assert [re.search(r"default:(\d)", text)[1] for text in bot.chat.shown(1)] == ["5", "6"]


async def test_two_hosts_that_find_the_same_request_send_one_notice(bot, monkeypatch):
    monkeypatch.setattr(announcer, "TURN_SECONDS", 0.3)
    await bot.start(channel=PAIRING, plugins=entry(enabled=False))
    await bot.ask("hi")
    apis = []

    def twice(api):
        apis.append(api)
        api.on_button("approve")(print)

    await bot.stop()
    await bot.start({"twice": twice})
    hosts = [asyncio.create_task(notices.OwnerNotices(apis[0]).run()) for _ in range(2)]
    await bot.chat.wait_for(1, "Someone asks")
    await asyncio.sleep(0.1)
    await bot.idle()
    for host in hosts:
        host.cancel()
    assert len(bot.chat.shown(1)) == 1


class Receiver(SimulatedServer):
    def __init__(self):
        self.posts = []

    def routes(self):
        async def take(request):
            self.posts.append((request.headers["Replylane-Signature"], await request.read()))
            return web.Response(status=204 if self.posts[1:] else 503)

        return [web.post("/hook", take)]


async def test_the_webhook_is_signed_and_tried_again(bot, monkeypatch):
    monkeypatch.setattr(announcer, "SWEEP_SECONDS", 0.2)
    async with Receiver() as receiver:
        config = {"webhook_url": f"{receiver.url}/hook", "webhook_secret": SECRET}
        await bot.start(channel=PAIRING, plugins=entry(config=config))
        [notice] = await bot.ask("hi", name="Bo")
        await settled(bot, 2)
    _, (signature, body) = receiver.posts
    assert signature == "sha256=" + hmac.digest(SECRET.encode(), body, "sha256").hex()
    sent = json.loads(body)
    assert (sent["sender_id"], sent["name"], sent["code"] in notice) == ("5", "Bo", True)


@pytest.mark.parametrize(
    ("config", "problem"),
    [
        ({"webhook_url": "http://example.invalid", "webhook_secret": SECRET}, "must start with https"),
        ({"webhook_url": "https://example.invalid"}, "needs a webhook_secret"),
    ],
)
async def test_an_unsafe_webhook_stops_the_start(bot, config, problem):
    with pytest.raises(ConfigError, match=problem):
        await bot.start(plugins=entry(config=config))


async def test_it_leaves_an_ordinary_turn_and_its_previews_alone(bot):
    await bot.start()
    bot.model.reply(Answer(deltas=["Half", " whole"], hold=(hold := asyncio.Event())))
    bot.say("hi")
    await until(lambda: "Half" in bot.chat.ever_shown(5))
    hold.set()
    await bot.idle()
    assert "pairing_chat" in bot.host.plugins.plugins
    assert "pairing_chat" not in repr(await bot.trace(5))


@pytest.mark.parametrize(("files", "own_level"), [("pairing_chat/*.py", 1), ("redact.py", 0)])
def test_the_plugin_uses_the_public_api_alone(files, own_level):
    bundled = Path(pairing_chat.__file__).parents[1]
    nodes = [node for file in bundled.glob(files) for node in ast.walk(ast.parse(file.read_text()))]
    outside = {node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.level > own_level}
    assert outside - {"hooks.language"} == {"hooks"}  # its texts are in the host's catalogs
