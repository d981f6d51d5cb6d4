"""A community's support bot, set up with the config and the commands of its tutorial."""

import asyncio
import re
import shlex
import tomllib

import pytest
import tomlkit
from discord import Permissions
from operator_shell import Shell
from pages import blocks

from replylane.hooks.models import Usage
from replylane.host.testing import OWNER, Answer, call, until
from replylane.host.testing.harness import merged

PAGE = "docs/tutorial-support.md"
GRACE, ALAN, GUEST, CROWD = 5, 6, 7, range(10, 15)
LINK = "https://docs.example.com/billing/#refunds"


def from_the_docs(request):
    """Searches for what was asked, and names the first link that it gets."""
    if request.messages[-1].role != "tool":
        return Answer(tool_calls=[call("search_docs", query=request.prompt.splitlines()[-1])])
    link = re.search(r"link: (\S+)\]", request.tool_results[-1])
    return Answer(f"See {link[1]}" if link else "The docs do not say.")


@pytest.mark.sqlite_only
@pytest.mark.parametrize("bot_platforms", [("telegram",), ("discord",)], ids=["telegram", "discord"])
async def test_a_community_gets_support(bot):
    chat, model, shell = bot.chat, bot.model, Shell(bot.folder)
    is_discord = chat.channel == "discord"
    commands = [shlex.split(line)[1:] for block in blocks(PAGE, "sh") for line in block.splitlines()]

    async def next_command():
        done = await shell(*commands.pop(0))
        assert done.code == 0, done
        return done.out

    def seen():
        return str([message.content for message in model.requests[-1].messages])

    (bot.folder / "docs").mkdir()
    (bot.folder / "docs/billing.md").write_text("# Billing\n\n## Refunds\n\nAsk for a refund within 14 days.")
    (bot.folder / "docs/install.md").write_text("# Install\n\nUnpack the archive.")
    [settings] = map(tomllib.loads, blocks(PAGE, "toml"))
    settings["channels"] = {chat.channel: settings["channels"][chat.channel]}
    if is_discord:
        rule = settings["channels"]["discord"]["group_defaults"]
        member, moderator = int(rule["roles"][0]), int(rule["staff_roles"][0])
        chat.role_names = {member: "Member", moderator: "Moderator"}
        chat.roles = {each: [member] for each in (GRACE, ALAN, *CROWD)}
    else:
        chat.privacy_mode = True  # as for a new bot
    priced = {"model": {"price": {"input": 1, "output": 1}}}
    config = bot.tree({"dm_policy": "pairing"}, **merged(settings, priced))
    (bot.folder / "replylane.toml").write_text(tomlkit.dumps(config))
    model.respond = from_the_docs

    report = await next_command()
    assert "2 of 2 files" in report
    if is_discord:  # the bot may do what the link asks for, and no more
        asked_for = Permissions(int(re.search(r"permissions=(\d+)", report)[1]))
        chat.permissions = {name for name, is_set in asked_for if is_set}
    assert commands.pop(0) == ["run"]

    async with shell.on_terminal("run") as terminal:
        await until(lambda: chat.connected, 40)
        group = chat.group("Help")

        async def ask(user, text, expected, **details):
            before = set(chat.chats[group])
            chat.say(user, text, chat=group, name={GRACE: "Grace Hopper"}.get(user), **details)
            return await until(
                lambda: next(
                    (m for m in chat.messages(group) if m.id not in before and expected in m.text), None
                )
            )

        def after(answer):
            return {"thread": answer.thread} if is_discord else {"reply_to": answer.id}

        # 1. One button admits the group.
        if not is_discord:
            group = chat.migrate(group, announce=False)
            chat.add_bot(OWNER, group, admin=True)
        await until(lambda: any(each.buttons for each in chat.messages(OWNER)))
        chat.press(OWNER, "Allow")
        await chat.wait_for(OWNER, "I now answer in")
        if is_discord:
            chat.say(GUEST, "A guest's refund?", chat=group, mention=True)

        # 2. Answers name their page.
        first = await ask(GRACE, "Can I get a refund for my zebra?", LINK, mention=True)
        assert "guest" not in str(model.requests)

        # 3. A follow-up needs no mention, and five who ask at once do not wait for each other.
        await ask(GRACE, "And where is the archive?", "/install/", **after(first))
        assert "zebra" in seen()
        go, calls, answers = asyncio.Event(), len(model.requests), len(chat.messages(group))
        model.reply(*(Answer("Try this.", hold=go, hold_after=0) for _ in CROWD))
        asked = [chat.say(each, f"Question {each}", chat=group, mention=True) for each in CROWD]
        await until(lambda: len(model.requests) == calls + len(CROWD))
        assert "zebra" not in seen()
        go.set()
        await until(lambda: chat.shown(group)[answers:] == ["Try this."] * len(CROWD))
        assert sorted(each.thread or each.reply_to for each in chat.messages(group)[answers:]) == asked

        # 4. It has seen the last few messages.
        chat.say(CROWD[0], "The installer stops at 99%", chat=group)
        await ask(ALAN, "Can you help them?", "do not say", mention=True)
        assert "stops at 99%" in seen()

        # 5. Staff are told, and the bot is quiet for that member alone.
        await ask(GRACE, "/human I was charged twice", "I have told the staff", mention=True)
        notice = await chat.wait_for(OWNER, "charged twice")
        assert "Grace Hopper" in notice.text and "https://" in notice.text
        unheard = chat.say(GRACE, "Is anyone there?", chat=group, mention=True, name="Grace Hopper")
        await ask(ALAN, "How do refunds work?", LINK, mention=True)
        chat.press(OWNER, "Hand back")
        await chat.wait_for(group, "answering here again")
        await ask(GRACE, "Is my refund on its way?", LINK, mention=True)
        assert not any("anyone there" in each.prompt for each in model.requests)
        assert not is_discord or unheard not in chat.threads_opened

        # 6. The owner hears before the budget runs out, and sees what was disliked.
        chat.react(ALAN, first.id, "👎", chat=group)
        model.reply(Answer("A dear answer.", usage=Usage(4_200_000, 0)))
        await ask(CROWD[1], "Tell me everything", "dear", mention=True)
        await chat.wait_for(OWNER, "80% or more of limits.daily_cost:")
        await ask(CROWD[1], "More", "allowance is used up", mention=True)
        await ask(ALAN, "One more refund", LINK, mention=True)
        assert "zebra" in await next_command()
        assert "$4.2" in await next_command()

        # 7. One command forgets a member.
        assert "Grace Hopper" in await next_command()
        async with shell.on_terminal(*commands.pop(0)) as forgetting:
            await forgetting.answer("Grace Hopper", "y")
            assert await forgetting.process.wait() == 0
        stored = b"".join(file.read_bytes() for file in (bot.folder / "state").glob("*.db*"))
        assert b"Tell me everything" in stored
        assert not re.search(b"zebra|Hopper|charged twice", stored)
        await ask(ALAN, "What refund did she want?", LINK, **after(first), mention=True)
        assert "zebra" not in seen()
        assert "Traceback" not in terminal.screen and not commands
