import asyncio
import time
import traceback
from urllib.parse import parse_qs, urlsplit

import pytest
from discord_bot import MemoryInbox, adapter, opened
from pydantic import ValidationError

from replylane.channels.discord import DiscordSettings, errors
from replylane.hooks.channel import Chunk, MessageGone, NotSent, Refused
from replylane.hooks.messages import Button, Conversation, ReplyPayload
from replylane.host.testing.discord import SimulatedDiscord
from replylane.host.testing.platform import Fault

TO = Conversation("discord", "main", "5")
SENDS = "POST /channels/#/messages"


@pytest.fixture
async def discord():
    async with SimulatedDiscord() as discord:
        yield discord


@pytest.fixture
async def channel(discord):
    async with opened(discord) as channel:
        yield channel


async def test_send_edit_and_delete_need_no_gateway(discord, channel):
    to = await channel.direct_chat("5")
    await channel.typing(to)
    sent = await channel.send(to, Chunk("**one**", buttons=((Button("Yes", "y"),),)), "k")
    assert discord.messages(5)[0].buttons == [Button("Yes", "y")]
    await channel.edit(to, sent, Chunk("two"))
    await channel.edit(to, sent, Chunk("two"))
    assert (discord.shown(5), discord.messages(5)[0].buttons) == (["two"], [])
    await channel.delete(to, sent)
    await channel.delete(to, sent)
    with pytest.raises(MessageGone):
        await channel.edit(to, sent, Chunk("three"))
    assert (discord.shown(5), discord.ever_shown(5), discord.typing[5]) == ([], ["one", "two", "two"], 1)
    assert not discord.gateway.identifies


async def test_a_long_reply_fits(discord, channel):
    for n, chunk in enumerate(channel.render(ReplyPayload(text="word 😀 " * 1000))):
        await channel.send(TO, chunk, str(n))
    assert " ".join(discord.shown(5)).split() == ["word", "😀"] * 1000
    with pytest.raises(Refused, match="50035"):
        await channel.send(TO, Chunk("x" * 2001), "long")


async def test_nobody_is_pinged(discord, channel):
    asked = discord.say(5, "question")
    sent = await channel.send(TO, Chunk("@everyone <@5> <@&7>", reply_to_id=str(asked)), "k")
    await channel.edit(TO, sent, Chunk("@here <@6>"))
    assert (discord.messages(5)[0].reply_to, discord.pinged) == (asked, [])


async def test_a_reply_goes_without_its_quote_if_it_must(discord, channel):
    asked = discord.say(5, "question")
    await channel.send(TO, Chunk("deleted", reply_to_id="123"), "a")
    await channel.send(TO, Chunk("not an id", reply_to_id="abc"), "b")
    discord.channel_state(5).readable_history = False
    await channel.send(TO, Chunk("not allowed", reply_to_id=str(asked)), "c")
    assert [message.reply_to for message in discord.messages(5)] == [None] * 3


@pytest.mark.parametrize(
    ("fault", "error", "retry_after"),
    [
        (Fault("rate_limit", 150), NotSent, 150),
        (Fault("rate_limit", 0.5), NotSent, 0.5),
        ("unavailable", NotSent, None),
        ("refused", Refused, None),
        ("cut_before", ConnectionError, None),
        ("cut_after", ConnectionError, None),
    ],
)
async def test_a_failed_send_is_one_request_and_is_sorted(discord, channel, fault, error, retry_after):
    discord.fail(5, fault)
    with pytest.raises(error) as caught:
        await channel.send(TO, Chunk("once"), "k")
    assert (getattr(caught.value, "retry_after", None), discord.requests[SENDS]) == (retry_after, 1)
    assert discord.gateway.token not in repr(caught.value) + "".join(traceback.format_exception(caught.value))
    await channel.send(TO, Chunk("once"), "k")
    assert discord.ever_shown(5) == ["once"]


async def test_a_hung_send_delays_no_other(discord, channel):
    discord.fail(5, "hang")
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.2):
            await channel.send(TO, Chunk("stuck"), "a")
    await channel.send(TO, Chunk("next"), "b")
    assert discord.shown(5) == ["next"]


async def test_no_connection_or_a_revoked_token_means_not_sent():
    async with SimulatedDiscord() as discord:
        channel = adapter(discord)
        with pytest.raises(NotSent, match="not logged in"):
            await channel.send(TO, Chunk("x"), "k")
        await channel.open(MemoryInbox())
        discord.gateway.token = "replaced"
        with pytest.raises(NotSent, match="Reset the token"):
            await channel.send(TO, Chunk("x"), "k")
    with pytest.raises(NotSent):
        await channel.find(TO, Chunk("x"), "k", time.time())
    with pytest.raises(NotSent, match="could not connect"):
        await channel.send(TO, Chunk("x"), "k")
    await channel.close()
    assert [(f.level, f.subject) for f in await channel.check(hears_all_in_groups=False)] == [
        ("error", "Discord connection")
    ]


async def test_a_used_up_limit_is_not_run_into(discord, channel, monkeypatch):
    monkeypatch.setattr("replylane.channels.discord.rest.LONGEST_WAIT", 0)
    discord.enforce_rate_limits = True
    with pytest.raises(NotSent, match="used up") as caught:
        for n in range(100):
            await channel.send(TO, Chunk("x"), str(n))
    await channel.send(channel.conversation(6), Chunk("another chat"), "other")
    assert 0 < caught.value.retry_after <= 5.01
    assert discord.rate_limited == 0


@pytest.mark.parametrize("shows_nonces", [False, True])
async def test_find(discord, channel, shows_nonces):
    discord.history_shows_nonces, discord.nonce_lifetime = shows_nonces, 0
    since, chunk = time.time(), Chunk("same")
    await channel.send(TO, chunk, "earlier")
    for _ in range(150):
        discord.say(5, "same")
    assert await channel.find(TO, chunk, "k", since) is None
    discord.fail(5, "cut_after")
    with pytest.raises(ConnectionError):
        await channel.send(TO, chunk, "k")
    assert await channel.find(TO, chunk, "k", since) == str(discord.messages(5)[1].id)
    assert await channel.find(TO, chunk, "k", since + 600) is None


async def test_media(discord, channel, tmp_path):
    path = tmp_path / 'résumé "1".txt'
    path.write_bytes(b"data")
    await channel.send(TO, Chunk("caption", media=str(path)), "a")
    await channel.send(TO, Chunk(media="https://example.org/a.PNG?size=2"), "b")
    await channel.send(TO, Chunk(media="https://example.org/a.pdf"), "c")
    file, image, link = discord.messages(5)
    assert (file.text, file.upload.name, file.upload.data) == ("caption", path.name, b"data")
    assert image.raw["embeds"] == [{"image": {"url": "https://example.org/a.PNG?size=2"}}]
    assert link.upload.url == "https://example.org/a.pdf"
    path.write_bytes(bytes(20 * 2**20 + 1))
    with pytest.raises(Refused, match="limit of 20 MiB"):
        await channel.send(TO, Chunk(media=str(path)), "d")
    with pytest.raises(Refused, match=r"cannot read gone\.txt"):
        await channel.send(TO, Chunk(media=str(tmp_path / "gone.txt")), "e")


async def test_check_gives_the_invite_link(discord):
    findings = await adapter(discord).check(hears_all_in_groups=True)
    assert [finding.level for finding in findings] == ["ok"] * 3
    query = parse_qs(urlsplit(findings[-1].detail.split()[-1]).query)
    assert query["client_id"] == [str(discord.bot_id)]
    assert query["scope"] == ["bot applications.commands"]
    assert query["permissions"] == [str(sum(1 << bit for bit in (6, 10, 11, 14, 15, 16, 35, 38)))]


@pytest.mark.parametrize(
    ("settings", "hears_all", "level", "fix"),
    [
        ({}, False, "warning", "Switch on Message Content Intent"),
        ({}, True, "error", "Switch on Message Content Intent"),
        ({"message_content": True}, False, "error", "Switch on Message Content Intent"),
        ({"token": "wrong"}, False, "error", "Reset the token"),
    ],
)
async def test_check_names_the_fix(discord, settings, hears_all, level, fix):
    discord.gateway.message_content_enabled = False
    findings = await adapter(discord, **settings).check(hears_all_in_groups=hears_all)
    (problem,) = (finding for finding in findings if finding.level != "ok")
    assert problem.level == level
    assert fix in problem.fix


@pytest.mark.parametrize("token", ["", "Bot abcdef", "abcdef\n"])
def test_a_badly_pasted_token_is_refused_without_being_shown(token):
    with pytest.raises(ValidationError, match="give the token alone") as caught:
        DiscordSettings(token=token)
    assert "abcdef" not in str(caught.value)


@pytest.mark.parametrize("code", [40003, 40006])
def test_a_refusal_that_passes_is_tried_again(code):
    assert type(errors.from_response(400, {}, b'{"code": %d}' % code)) is NotSent
