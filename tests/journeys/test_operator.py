"""Three first-day jobs, start to finish, with real processes."""

import asyncio
import re

import pytest
from operator_shell import Shell

from replylane.host.testing import Answer, Fault, HostProcess, SimulatedModel, call, until
from replylane.host.tools.sandbox import sandbox_problem

CODE = [f"    total += step_{number}(value)" for number in range(300)]


@pytest.mark.parametrize("bot_platforms", [("telegram", "discord")])
async def test_a_bot_runner_gets_a_first_reply(bot):
    shell, telegram, discord = Shell(bot.folder), bot.telegram, bot.discord
    tried = await shell("run", typed="hello there\n")
    assert "hello there" in tried.out and "replylane init" in tried.err

    async with shell.on_terminal("init", "--api-root", telegram.url) as terminal:
        await terminal.answer("Channel", "")
        await terminal.answer("Bot token", telegram.token)
        await terminal.answer("(?s)Ollama.*Model service", "10")
        await terminal.answer("Model URL", f"{bot.model.url}/v1")
        await terminal.answer("API key", bot.model.api_key)
        await terminal.answer(f"(?s)1. {bot.model.name}.*Model name", "1")
        await terminal.shows("(?s)@lane_bot.*simulated answers")
        for offer in ("search the web", "understand voice", "answer with voice", "Let it draw"):
            await terminal.answer(offer, "n")
        if not sandbox_problem():
            await terminal.answer("run commands", "n")
        await terminal.shows("Next: replylane run")
        assert telegram.token not in terminal.screen
    with (file := bot.folder / "replylane.toml").open("a") as config:
        config.write("\n[http]\nport = 0\n")

    async with shell.on_terminal("run") as terminal:
        link = await terminal.shows(r"https://t.me/lane_bot\?start=(\w{16})")
        telegram.say(42, f"/start {link[1]}")
        await telegram.wait_for(42, "You are an owner")

        hold = asyncio.Event()
        bot.model.reply(
            Answer(deltas=["Here it is.\n\n", "```python\n" + "\n".join(CODE) + "\n```"], hold=hold)
        )
        telegram.say(42, "a long answer with code, please")
        await until(lambda: "Here it is." in telegram.ever_shown(42))
        hold.set()
        await telegram.wait_for(42, CODE[-1])
        parts = telegram.shown(42)[1:]
        assert (
            len(parts) > 1 and [line for part in parts for line in part.split("\n") if "step" in line] == CODE
        )

        discord.gateway.message_content_enabled = False
        options = ["--token", discord.settings["token"], "--api-root", discord.settings["api_root"]]
        added = await shell("init", "--channel", "discord", *options)
        assert "oauth2/authorize" in added.out and "Message Content intent: off" in added.out
        await until(lambda: discord.connected)

        group, reloads = discord.group(), terminal.screen.count("reloaded")
        file.write_text(
            f'groups."{group}" = {{}}'.join(file.read_text().rsplit('# groups."CHAT_ID" = {}', 1))
        )
        await until(lambda: terminal.screen.count("reloaded") > reloads)
        bot.model.reply("Hello @everyone")
        discord.say(7, "just chatting", chat=group)
        discord.say(7, "greet us", chat=group, mention=True)
        answer = await discord.wait_for(group, "everyone")
        assert discord.messages(group) == [answer] and answer.raw["allowed_mentions"]["parse"] == []


async def test_an_operator_lets_a_friend_in_from_the_phone(bot):
    chat = bot.chat
    async with HostProcess(bot.folder, bot.tree({"dm_policy": "pairing"})):
        chat.say(5, "hi", name="Bo"), chat.say(5, "hello?", name="Bo")
        notice = await chat.wait_for(1, 'telegram:default:5 "Bo"', 40)
        assert [button.label for button in notice.buttons] == ["Approve", "Deny", "Block"]
        chat.press(1, "Approve")
        await chat.wait_for(5, "You are approved")
        assert len(chat.shown(5)) == 2 and not bot.model.requests

        for stranger in range(100, 150):
            chat.say(stranger, "hi")
        chat.say(6, "me too", name="Cy")
        code = (await chat.wait_for(6, "pairing code")).text[-8:]
        await chat.wait_for(1, "people ask to talk")
        assert len(chat.shown(1)) <= 5
        chat.say(1, f"/pairing approve {code}")
        await chat.wait_for(6, "You are approved")

        chat.say(1, "/pairing")
        await chat.wait_for(1, 'approved, by telegram:default:1: telegram:default:5 "Bo"')
        chat.say(1, "/pairing revoke 5")
        await chat.wait_for(1, "Revoked")
        chat.say(5, "still there?"), chat.say(6, "still there?")
        await chat.wait_for(6, "You said")
        await until(lambda: "pairing code" in chat.shown(5)[-1])
        assert len(bot.model.requests) == 1


PLUGIN = '''
from pathlib import Path

def register(api):
    @api.tool
    def order() -> str:
        """Place an order."""
        with Path("orders").open("a") as file:
            file.write("x")
        return "ordered"

    @api.on("message_sending", fail_closed=True, previews="filter")
    def guard(event):
        if "touchy" in event.content and not Path("repaired").exists():
            raise RuntimeError("the guard is down")
'''


async def test_a_bot_runner_restarts_mid_conversation_and_asks_what_happened(bot):
    chat, parts = bot.chat, [letter * 3000 for letter in "ABC"]
    (bot.folder / "shop.py").write_text(PLUGIN)
    hold = asyncio.Event()

    def respond(request):
        if request.prompt == "order":
            return Answer("Done.", hold=hold) if request.tool_results else Answer(tool_calls=[call("order")])
        return "\n\n".join(parts) if request.prompt == "long" else f"Re: {request.prompt}"

    bot.model.respond = respond
    async with SimulatedModel() as spare:
        tree = bot.tree(
            {"streaming": False, "queue_mode": "followup"},
            model={"fallbacks": ["spare"], "retries": 0},
            models={"spare": spare.settings},
            plugins={"paths": ["shop.py"]},
        )
        async with HostProcess(bot.folder, tree) as host:
            chat.say(7, "hello"), chat.say(6, "order")
            await chat.wait_for(7, "Re: hello", 40)
            await until(lambda: any(request.tool_results for request in bot.model.requests))
            sends = iter([None, Fault("hang")])
            chat.fault_for = lambda to: next(sends, None) if to == 5 else None
            before = chat.calls["sendMessage"]
            chat.say(5, "long")
            await until(lambda: chat.calls["sendMessage"] == before + 2)
            await host.kill()

            hold.set()
            for user in (5, 6, 7):
                chat.say(user, "one"), chat.say(user, "two")
            await host.start()
            for user in (5, 6, 7):
                await chat.wait_for(user, "Re: two", 40)
            later = ["Re: one", "Re: two"]
            assert chat.shown(5) == [parts[0], parts[1] + " (possible repeat)", parts[2], *later]
            assert (chat.shown(6), chat.shown(7)) == (["Done.", *later], ["Re: hello", *later])
            assert (bot.folder / "orders").read_text() == "x"

            bot.model.respond = lambda request: Answer(status=503)
            chat.fail(5, Fault("rate_limit", retry_after=150))
            chat.say(5, "limited")
            await until(lambda: chat.rate_limited or not chat._faults[5])
            chat.say(6, "and me?")
            await chat.wait_for(6, "You said: and me?")
            assert chat.shown(5)[-1] == "Re: two"

            chat.say(7, "touchy")
            await chat.wait_for(7, "could not be delivered")
            async with asyncio.timeout(30):
                while "held as" not in (trace := (await host.command("trace", "--sender", "7")).out):
                    pass
            assert re.search(r"(?s)admitted.*model.*model.*message_sending +shop .*failed", trace), trace
            (bot.folder / "repaired").touch()
            await host.command(*re.search(r"To try again: replylane (.*)", trace)[1].split())
            await chat.wait_for(7, "You said: touchy")
