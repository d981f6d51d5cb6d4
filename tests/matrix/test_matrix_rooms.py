"""Rooms, threads, reactions and setting up, against a real Synapse."""

import asyncio
import re
import subprocess
import sys
import tomllib

import pytest
from matrix_users import PASSWORD

from replylane.hooks import Reaction
from replylane.host.testing import OWNER, Answer, call, until

pytestmark = pytest.mark.sqlite_only


async def test_a_room_is_answered_on_a_mention_or_a_reply_and_in_its_thread(bot, platform):
    group = await platform.room(5, 6, name="Team")
    await platform.say(5, "old news", chat=group, mention=True)
    await bot.start(channel={"groups": {platform.rooms[group]: {}}, "streaming": False})
    await bot.chat.wait_for(group, "You said")  # it was said after the invite
    root = await bot.say("just talk", 6, chat=group)
    await bot.idle()
    assert len(bot.model.requests) == 1
    bot.model.reply("**Yes** <b> @room")
    assert await bot.ask("well?", 6, chat=group, thread=root, mention=True) == ["Yes <b> @room"]
    reply = bot.chat.messages(group)[-1]
    content = platform.events[reply.id]["content"]
    assert content["formatted_body"] == "<strong>Yes</strong> &lt;b&gt; @room"
    assert (content["m.relates_to"]["event_id"], content["m.mentions"]) == (root, {})
    assert len(await bot.ask("why?", chat=group, thread=root, reply_to=reply.id)) == 1
    assert await bot.ask("more talk", chat=group, thread=root) == []
    assert "!new" in (await bot.ask("!help", chat=group, mention=True))[0]
    pill = {
        "m.mentions": None,
        "formatted_body": f'<a href="https://matrix.to/#/{platform.bot_id}">Bot</a> hi',
    }
    assert len(await bot.ask("Bot hi", chat=group, fields=pill)) == 1


async def test_an_unlisted_room_is_joined_only_once_it_is_listed(bot, platform):
    await bot.start()
    group = await platform.room(5, 6)
    await bot.ask("hello")
    assert (await platform.clients["bot"].joined_rooms()).rooms == [platform.rooms[5]]
    await bot.restart(channel={"groups": {platform.rooms[group]: {}}})
    assert len(await bot.ask("now?", chat=group, mention=True)) == 1


@pytest.mark.parametrize("name", ["Alerts", None])
async def test_a_listed_room_of_two_is_a_group(bot, platform, name):
    group = await platform.room(5, name=name)
    await bot.start(channel={"groups": {platform.rooms[group]: {}}})
    assert await bot.ask("a note to myself", chat=group) == []
    assert len(await bot.ask("and you?", chat=group, mention=True)) == 1


async def test_a_second_direct_room_is_answered_there_and_a_third_member_ends_its_privacy(bot, platform):
    await bot.start()
    await bot.ask("first")
    first = platform.rooms.pop(5)
    assert await bot.ask("second") == ["You said: second"]
    [account] = bot.host.accounts
    assert (await account.channel.direct_chat(platform.sender_id(5))).chat_id == platform.rooms[5] != first
    await platform.clients[5].room_invite(platform.rooms[5], (await platform.client(6)).user_id)
    assert await bot.ask("third") == []
    assert (await account.channel.direct_chat(platform.sender_id(5))).chat_id != platform.rooms[5]


async def test_a_streamed_reply_is_edited_and_a_quote_of_it_has_its_last_text(bot, platform):
    await bot.start()
    bot.model.reply(Answer(deltas=["The first few words. ", "Last words."], hold=(go := asyncio.Event())))
    bot.say("go")
    await bot.chat.wait_for(5, "The first few words.")
    go.set()
    await bot.idle()
    assert bot.chat.shown(5) == ["The first few words. Last words."]
    await bot.ask("really?", reply_to=bot.chat.messages(5)[0].id)
    assert "Last words." in str(bot.model.requests[-1].messages[-1])


async def test_a_withdrawn_preview_leaves_none_of_its_edits(bot, platform):
    def guard(api):
        api.on("message_sending", lambda event: {"cancel": True}, previews="ignore")

    await bot.start(guard)
    bot.model.reply(Answer(deltas=["Secret number one. ", *["Secret too. "] * 600], gap=0.1))
    bot.say("go")
    await until(lambda: len(bot.chat.ever_shown(5)) > 1, 60)
    await bot.ask("/stop")
    assert bot.chat.shown(5) == []
    page = await platform.clients[5].room_messages(platform.rooms[5], limit=50)
    assert "Secret" not in str([each.source for each in page.chunk])


async def test_reactions_arrive_and_other_bots_notices_are_not_answered(bot, platform):
    await bot.start()
    await bot.ask("hello")
    heard = []
    [account] = bot.host.accounts
    note = account.inbox.on_received
    account.inbox.on_received = lambda messages: (heard.extend(messages), note(messages))
    [reply] = bot.chat.messages(5)
    await bot.react(reply.id, "👍")
    await bot.react(reply.id, "👍", remove=True)
    assert [(each.message_id, each.reaction) for each in heard] == [
        (reply.id, Reaction(added=("👍",))),
        (reply.id, Reaction(removed=("👍",))),
    ]
    await platform.write(5, {"msgtype": "m.text", "body": "odd", "m.relates_to": {"m.in_reply_to": 7}})
    assert await bot.ask("beep", fields={"msgtype": "m.notice"}) == []


async def test_an_owner_approves_by_typing(bot, platform):
    def gate(api):
        @api.tool
        def launch() -> str:
            """Launch it."""
            return "done"

        api.on(
            "before_tool_call", lambda event: {"require_approval": {"title": "Launch?", "description": "Now"}}
        )

    await bot.start(gate)
    bot.model.reply(Answer(tool_calls=[call("launch")]), "Launched.")
    bot.say("go", OWNER)
    question = await bot.chat.wait_for(OWNER, "Allow once: !press")
    bot.say(re.search(r"Allow once: (.*)", question.text)[1], OWNER)
    await bot.chat.wait_for(OWNER, "Launched.")
    await until(lambda: "Approved." in bot.chat.shown(OWNER))


async def test_a_wrong_password_stops_the_account_and_names_the_fix(bot):
    await bot.start(channel={"password": "not the password"})
    [account] = bot.host.accounts
    assert account.health == "failed" and "Check homeserver, user, and password" in account.detail


async def test_init_checks_the_login_and_keeps_the_password_out_of_the_config(bot, platform):
    keys = [f"--set={key}={value}" for key, value in platform.settings.items()]
    keys[0] = f"--set=homeserver={platform.synapse.url}"
    file = bot.folder / "replylane.toml"
    file.write_text('[model]\nprovider = "echo"\n')
    words = ["init", "--channel=matrix", f"--owner={platform.sender_id(1)}", *keys]
    done = subprocess.run(
        [sys.executable, "-m", "replylane.host", *words], cwd=bot.folder, capture_output=True, text=True
    )
    assert f"logged in as {platform.bot_id}" in done.stdout, done.stderr
    table = tomllib.loads(file.read_text())["channels"]["matrix"]
    assert (table["password"], table["owners"]) == ("${MATRIX_PASSWORD}", [platform.sender_id(1)])
    assert PASSWORD in (bot.folder / ".env").read_text()
