"""What the host offers a channel beyond sending and receiving."""

import asyncio
import re
from html.parser import HTMLParser

import aiohttp
import pytest
from aiohttp import web
from memory_channel import MemoryChannel, MemoryService

from replylane.channels import Formatting, NotSent, Refused, WebhookResponse
from replylane.channels.formatting import render
from replylane.hooks import InboundMessage, ReplyPayload, Sender
from replylane.hooks.pairing import PairingError
from replylane.hooks.proxies import Proxies
from replylane.host.config.tools import WebFetchSettings
from replylane.host.testing import OWNER, Answer, call, until
from replylane.host.testing.server import SimulatedServer
from replylane.host.tools.media_fetch import fetch_media


@pytest.fixture
def bot_platforms():
    return (MemoryService(),)


def account(bot):
    [only] = bot.host.accounts
    return only


async def test_a_checkpoint_and_its_messages_are_stored_together_or_not_at_all(bot):
    await bot.start()
    inbox = account(bot).inbox
    message = InboundMessage(account(bot).channel.conversation(5), Sender("@user5"), "1", "1", "hi")
    with pytest.raises(TypeError):
        await inbox.accept(message, checkpoints={"token": "s1", "other": object()})
    await bot.idle()
    assert (await inbox.checkpoint("token", str), bot.chat.shown(5)) == (None, [])
    await inbox.accept(message, checkpoints={"token": "s1"})
    await bot.chat.wait_for(5, "You said: hi")
    await inbox.accept(checkpoints={"token": "s2"})
    await bot.restart()
    assert await account(bot).inbox.checkpoint("token", str) == "s2"


async def test_the_prefix_starts_commands_and_help_shows_it(bot):
    await bot.start()
    help = "\n".join(await bot.ask("!help"))
    assert "!new" in help and "/new" not in help
    assert await bot.ask("!important") == ["You said: !important"]


async def test_a_question_shows_the_prefix_and_leaves_what_will_run_as_it_is(bot):
    def gate(api):
        @api.tool
        def remove(path: str) -> str:
            """Remove it."""
            return "done"

        asking = {"title": "Remove?", "description": "rm /new"}
        api.on("before_tool_call", lambda event: {"require_approval": asking})

    await bot.start(gate)
    bot.model.reply(Answer(tool_calls=[call("remove", path="/new")]), "Removed.")
    bot.say("go", OWNER)
    await bot.chat.wait_for(OWNER, "Allow once: ")
    question = "\n".join(bot.chat.shown(OWNER))
    assert "rm /new" in question and "!new" not in question
    bot.say(re.search(r"!approve \w+", question)[0], OWNER)
    await bot.chat.wait_for(OWNER, "Removed.")


@pytest.mark.parametrize("words", ["!pairing", "!pairing what"])
async def test_a_bundled_plugin_shows_the_prefix(bot, words):
    await bot.start()
    usage = "\n".join(await bot.ask(words, OWNER))
    assert "!pairing invite" in usage and "/pairing" not in usage


@pytest.mark.parametrize("start", ["", "!start "])
async def test_a_claim_code_needs_no_slash(bot, start):
    await bot.start()
    claim = await bot.operator.pairing.claim_code(by="test")
    assert "!pairing lists them" in (await bot.ask(start + claim.code, 6))[0]


async def test_choices_are_listed_where_there_are_no_buttons(bot):
    await bot.start()
    bot.model.reply(
        Answer(tool_calls=[call("message", text="Which?", choices=["Tea", "Coffee"])]), "NO_REPLY"
    )
    assert await bot.ask("offer") == ["Which?\n• Tea\n• Coffee"]


async def test_an_approval_is_typed_and_only_where_it_was_offered(bot):
    ran = []

    def gate(api):
        @api.tool
        def launch() -> str:
            """Launch it."""
            ran.append(True)
            return "done"

        api.on(
            "before_tool_call", lambda event: {"require_approval": {"title": "Launch?", "description": "Now"}}
        )

    await bot.start(gate)
    bot.model.reply(Answer(tool_calls=[call("launch")]), "Launched.")
    bot.say("go", OWNER)
    await bot.chat.wait_for(OWNER, "Allow once: ")
    typed = re.search(r"Allow once: (.*)", "\n".join(bot.chat.shown(OWNER)))[1]
    bot.say(typed, 6)
    await bot.chat.wait_for(6, "no longer works")
    assert not ran
    bot.say(typed, OWNER)
    await bot.chat.wait_for(OWNER, "Launched.")
    assert ran


async def test_the_typing_sign_goes_when_no_reply_comes(bot):
    await bot.start()
    bot.model.reply(Answer("NO_REPLY", hold=(go := asyncio.Event())))
    bot.say("hm")
    await until(lambda: bot.chat.typing_now)
    go.set()
    await until(lambda: not bot.chat.typing_now)


async def test_channel_data_reaches_send_after_a_restart(bot):
    async def away(self, to, chunk, key):
        raise NotSent("away")

    def urgent(api):
        api.command("page")(lambda call: ReplyPayload("Up!", channel_data={"priority": 9}))

    bot.chat.channel_class.send = away
    await bot.start(urgent)
    await bot.ask("!page", channel_data={"reply_token": "abc"})
    await bot.stop()
    bot.chat.channel_class.send = MemoryChannel.send
    await bot.start()
    [chunk] = await until(lambda: bot.chat.chunks)
    assert (chunk.channel_data, chunk.inbound_data) == ({"priority": 9}, {"reply_token": "abc"})


async def test_a_webhook_answers_a_challenge_and_an_older_one_takes_only_posts(bot):
    async def endpoint(request):
        return WebhookResponse(body=f"{request.method} {request.query['challenge']}")

    async def older(headers, body):
        return 202

    await bot.start()
    url = bot.host.server.url.rstrip("/") + account(bot).inbox.serve(endpoint)
    async with aiohttp.ClientSession() as http:
        assert await (await http.get(url, params={"challenge": "42"})).text() == "GET 42"
        account(bot).inbox.webhook(older)
        assert [(await http.request(method, url)).status for method in ("GET", "POST")] == [405, 202]


async def test_a_delivery_that_fails_later_is_held_once_and_can_be_retried(bot):
    bot.chat.channel_class.may_fail_for = 3600
    await bot.start()
    await bot.ask("hello")
    [sent] = bot.chat.messages(5)
    await bot.restart()
    for _ in range(2):
        assert await account(bot).inbox.delivery_failed(
            account(bot).channel.conversation(5), sent.id, "bounced"
        )
    [held] = await bot.operator.outbox(10)
    assert (held.state, held.text) == ("held", "You said: hello")
    assert "bounced" in (await bot.trace())[-1].outcome
    await bot.operator.retry(held.id)
    await until(lambda: bot.chat.shown(5) == ["You said: hello"] * 2)


async def test_an_id_that_is_no_number_is_approved_before_it_writes(bot):
    await bot.start(channel={"dm_policy": "pairing"})
    with pytest.raises(PairingError):
        await bot.operator.pairing.approve("ABCD2345", by="test")
    await bot.operator.pairing.approve("@user5", by="test")
    await bot.ask("!pairing approve @user6", OWNER)
    for user in (5, 6):
        assert "You said: hi" in await bot.ask("hi", user)


class Files(SimulatedServer):
    hits = 0

    def routes(self):
        async def serve(request):
            self.hits += 1
            return web.Response(body=b"12345", content_type="image/png")

        return [web.get("/a.png", serve)]


async def test_media_is_fetched_within_its_limit_and_never_from_a_private_address(bot):
    await bot.start()
    async with Files() as files:
        url = f"{files.url}/a.png"
        with pytest.raises(Refused, match="not a public address"):
            await account(bot).inbox.fetch(url, 100)
        assert files.hits == 0
        file = await fetch_media(url, 5, WebFetchSettings(), Proxies(), lambda address: True)
        assert (file.data, file.name, file.mime_type) == (b"12345", "a.png", "image/png")
        with pytest.raises(Refused, match="larger"):
            await fetch_media(url, 4, WebFetchSettings(), Proxies(), lambda address: True)


@pytest.mark.parametrize(
    ("source", "html", "markdown"),
    [
        ("**a *b*** `<i>`", "<strong>a <em>b</em></strong> <code>&lt;i&gt;</code>", "**a *b*** `<i>`"),
        ("<script>1 & 2", "&lt;script&gt;1 &amp; 2", r"\<script>1 & 2"),
        ("@ada [wiki](http://wiki/a)", '@ada <a href="http://wiki/a">wiki</a>', "@ada [wiki](http://wiki/a)"),
        ("[x](javascript:go)", "x (javascript:go)", "x (javascript:go)"),
        (
            "a\n```py\n b\nc\n```",
            'a<pre><code class="language-py"> b\nc</code></pre>',
            "a\n```py\n b\nc\n```",
        ),
        ("> a\n> b", "<blockquote>a<br>b</blockquote>", "> a\n> b"),
        ("2*3 snake_case", "2*3 snake_case", r"2\*3 snake_case"),
    ],
)
def test_html_and_markdown(source, html, markdown):
    written = [render(ReplyPayload(source), Formatting(markup))[0].text for markup in ("html", "markdown")]
    assert written == [html, markdown]


def test_telegrams_rules_stay_out_of_other_channels_spans():
    [chunk] = render(ReplyPayload("@ada [wiki](http://wiki/a)"), Formatting("spans"))
    assert [span.style for span in chunk.spans] == ["link"]


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({}, lambda chunk: len(chunk.text)),
        ({"counts_markup": False}, lambda chunk: len(chunk.plain)),
        (
            {"measure": lambda chunk: len(chunk.text + chunk.plain)},
            lambda chunk: len(chunk.text + chunk.plain),
        ),
    ],
)
def test_html_is_split_by_the_platforms_measure_with_its_tags_closed(options, size):
    chunks = render(ReplyPayload("**" + "a & b " * 100 + "end**"), Formatting("html", 100, **options))
    assert 70 < max(map(size, chunks)) <= 100
    assert all(re.fullmatch(r"<strong>[^<]+</strong>", chunk.text) for chunk in chunks)
    words = []
    parser = HTMLParser()
    parser.handle_data = lambda text: words.extend(text.split())
    parser.feed("".join(chunk.text for chunk in chunks))
    assert words == ["a", "&", "b"] * 100 + ["end"]
