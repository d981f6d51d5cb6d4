import ast
import asyncio
import runpy
from pathlib import Path

import discord
import pytest
from telegram.ext import Application
from yarl import URL

from replylane.host.testing import OWNER, USER, Answer, call, until
from replylane.host.testing.discord import SimulatedDiscord
from replylane.host.testing.telegram import SimulatedTelegram

EXAMPLES = Path(__file__).parents[2] / "examples"
PUBLIC = {"replylane.hooks", "replylane.channels", "replylane.dispatcher"}


async def start(bot, name, *more, config=None, **tables):
    plugins = {"paths": [str(EXAMPLES / f"{name}.py")], "entries": {name: {"config": config or {}}}}
    await bot.start(*more, plugins=plugins, **tables)


def test_examples_are_short_and_import_public_names_only():
    for file in [*EXAMPLES.glob("*.py"), EXAMPLES / "irc/replylane_irc.py"]:
        source = file.read_text("utf-8")
        imported = {node.module for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ImportFrom)}
        assert {name for name in imported if name.startswith("replylane.")} <= PUBLIC, file
        assert len(source.splitlines()) < (150 if "irc" in file.name else 60), file


async def test_the_footer_ends_a_long_final_reply_once(bot):
    await start(bot, "footer", config={"text": "Bye."})
    bot.model.reply("word " * 1000)
    assert [message.endswith("Bye.") for message in await bot.ask("hi")] == [False, True]


async def test_links_are_rewritten_in_previews_too(bot):
    await start(bot, "rewrite_links")
    go = asyncio.Event()
    bot.model.reply(
        Answer(deltas=["See http://wiki.inter", "nal/a for it.\nAnd ", "more."], hold=go, hold_after=2)
    )
    bot.say("where?")
    await until(lambda: any("example.com" in text for text in bot.chat.ever_shown(USER)))
    go.set()
    await bot.idle()
    assert bot.chat.shown(USER) == ["See https://wiki.example.com/a for it.\nAnd more."]
    assert not any("wiki.inter" in text for text in bot.chat.ever_shown(USER))


async def test_the_faq_answers_without_the_model(bot):
    await start(bot, "faq")
    assert await bot.ask("when are  you OPEN") == ["From 9 to 5, Monday to Friday."]
    await bot.ask("why?")
    assert [request.prompt for request in bot.model.requests] == ["why?"]


async def test_the_takeover_replies_through_the_dispatcher(bot):
    await start(bot, "takeover")
    assert await bot.ask("Count to 2") == ["1…", "2…", "Done."]
    assert await bot.ask("hi") == ["You said: hi"]


async def test_the_router_picks_the_model(bot):
    await start(bot, "model_router", models={"strong": bot.model.settings | {"name": "large"}})
    await bot.ask("hi")
    await bot.ask("long " * 101)
    assert [request.model for request in bot.model.requests] == ["simulated", "large"]


@pytest.mark.parametrize(("button", "paid"), [("Allow once", [3]), ("Deny", [])])
async def test_a_tool_waits_for_an_owner(bot, button, paid):
    payments = []

    def bank(api):
        @api.tool
        def pay(amount: int) -> None:
            payments.append(amount)

    await start(bot, "tool_approval", bank, config={"tools": ["pay"]})
    bot.model.reply(Answer(tool_calls=[call("pay", amount=3)]), "Settled.")
    bot.say("pay")
    await bot.chat.wait_for(OWNER, '{"amount": 3}')
    assert payments == []
    await bot.press(button, OWNER)
    await bot.chat.wait_for(USER, "Settled.")
    assert payments == paid


async def expect_two_replies(platform):
    platform.say(USER, "it is hunter2")
    await platform.wait_for(USER, "You said")
    assert platform.shown(USER) == ["[bot] One moment.", "[bot] You said: it is [hidden]"]


async def test_the_dispatcher_alone_in_a_python_telegram_bot_program():
    async with SimulatedTelegram() as telegram:
        application = Application.builder().token(telegram.token).base_url(f"{telegram.url}/bot").build()
        application.add_handler(runpy.run_path(str(EXAMPLES / "inside_telegram_bot.py"))["handler"])
        async with application:
            await application.updater.start_polling()
            await application.start()
            try:
                await expect_two_replies(telegram)
            finally:
                await application.updater.stop()
                await application.stop()


async def test_the_dispatcher_alone_in_a_discord_py_program(monkeypatch):
    async with (
        SimulatedDiscord() as server,
        runpy.run_path(str(EXAMPLES / "inside_discord_bot.py"))["Client"]() as client,
    ):
        monkeypatch.setattr(discord.http.Route, "BASE", server.settings["api_root"])
        await client.login(server.settings["token"])
        _, gateway, _ = await client.http.get_bot_gateway()
        assert URL(gateway).host == "127.0.0.1"
        monkeypatch.setattr(discord.gateway.DiscordWebSocket, "DEFAULT_GATEWAY", URL(gateway))
        running = asyncio.create_task(client.connect(reconnect=False))
        await until(lambda: server.connected or (running.done() and running.result()))
        await expect_two_replies(server)
        await client.close()
        await running
