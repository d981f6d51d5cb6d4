import asyncio
import json

import pytest
from operator_shell import Shell

from replylane.hooks.channel import Refused
from replylane.host.admin.groups import notices
from replylane.host.inbound.accounts import groups
from replylane.host.store.groups import SIGNAL, GroupTable
from replylane.host.testing import OWNER, USER, until

both = pytest.mark.parametrize("bot_platforms", [("telegram",), ("discord",)], ids=["telegram", "discord"])


def add_bot(bot, name):
    """Gives a chat, and the id of what the bot has joined."""
    chat = bot.chat.group(name)
    if bot.chat.channel == "discord":
        return chat, bot.discord.server(chat)
    bot.telegram.add_bot(OWNER, chat)
    return chat, chat


async def shell(bot, *words, fails=False):
    (bot.folder / "replylane.json").write_text(json.dumps(bot.tree()))
    done = await Shell(bot.folder)(*words)
    assert done.code == fails, done
    return done.out


async def standings(bot, *wanted):
    async with asyncio.timeout(20):
        while sorted(each.standing for each in await bot.operator.groups.groups()) != sorted(wanted):
            await bot.idle()


@both
@pytest.mark.sqlite_only
async def test_an_owner_admits_a_group_with_one_button_and_leaves_another(bot):
    await bot.start()
    chat, joined = add_bot(bot, "Chess club")
    await bot.chat.wait_for(OWNER, f":{joined})")
    assert await bot.ask("hi", chat=chat, mention=True) == []
    assert "waiting for an owner" in (await bot.trace(USER))[0].outcome
    await bot.press("Allow", USER, chat=OWNER)
    await bot.chat.wait_for(OWNER, "Only an owner")
    await bot.press("Allow", OWNER)
    await bot.chat.wait_for(OWNER, "I now answer in")
    await bot.restart()
    if bot.chat.channel == "discord":
        chat = bot.discord.group("another channel", beside=chat)
    else:
        chat = bot.telegram.migrate(chat)
    assert await bot.ask("hi", chat=chat, mention=True)
    assert len(bot.chat.messages(OWNER)) == 3 and not bot.chat.messages(OWNER)[0].buttons

    _, unwanted = add_bot(bot, "Spam")
    await bot.press("Leave", OWNER)
    await standings(bot, "allowed", "left")
    if bot.chat.channel == "discord":
        assert bot.discord.left == [unwanted]
        bot.discord.remove_bot(joined)
    else:
        assert bot.telegram.bot_status[unwanted] == "left"
        bot.telegram.remove_bot(USER, chat)
    await standings(bot, "left")
    log = await bot.host.store.pairing.audit_log(5)
    assert [entry.action for entry in log] == ["leave group", "allow group"]


async def test_mentions_in_unknown_groups_are_bounded_and_decided_in_a_shell(bot, monkeypatch):
    monkeypatch.setattr(groups, "MAX_PENDING", 12)
    chats = [bot.chat.group(f"Group\n{number}") for number in range(14)]
    await bot.start()
    await bot.ask("not to the bot", chat=chats[0])
    assert await bot.operator.groups.groups() == []
    with monkeypatch.context() as patch:  # if the first three are told singly, the digest waits a minute
        patch.setattr(notices.GroupNotices, "announce", lambda *_: asyncio.sleep(0))
        for chat in chats * 2:
            bot.say("hi", chat=chat, mention=True)
        await bot.idle()
    await bot.host.store.db.signal(SIGNAL, "telegram:default")
    await until(lambda: any("The latest" in text for text in bot.chat.shown(OWNER)))
    assert len(bot.chat.shown(OWNER)) <= notices.SINGLE_NOTICES and not bot.model.requests

    listed = json.loads(await shell(bot, "groups", "list", "--json"))
    assert [each["name"] for each in listed] == [f"Group {number}" for number in range(12)]
    assert "Allowed" in await shell(bot, "groups", "allow", str(chats[2]))
    for which in ("group 1", f"telegram:default:{chats[13]}"):
        await bot.operator.groups.allow(which, by="test")
    await until(lambda: bot.host.routes.get("telegram", "default").groups.lists(str(chats[13])))
    assert [bool(await bot.ask("hi", chat=chats[at], mention=True)) for at in (0, 1, 2, 13)] == [
        False,
        *[True] * 3,
    ]


async def test_a_group_that_asks_while_the_groups_are_read_counts_toward_the_bound(bot, monkeypatch):
    monkeypatch.setattr(groups, "MAX_PENDING", 1)
    await bot.start()
    known = await groups.Groups.stored(bot.host.config.accounts["telegram", "default"], bot.host.store)
    read, loader = GroupTable.groups, asyncio.current_task()

    async def read_and_be_overtaken(table, account=None):
        found = await read(table, account)
        if asyncio.current_task() is loader:
            await known.request("-1", "First", None, has_joined=False)
        return found

    with monkeypatch.context() as patch:
        patch.setattr(GroupTable, "groups", read_and_be_overtaken)
        await known.load()
    assert "no owner was asked" in await known.request("-2", "Second", None, has_joined=False)


@pytest.mark.sqlite_only
async def test_a_group_that_cannot_be_left_gets_no_answers_even_where_all_groups_do(bot, monkeypatch):
    async def refuse(group_id):
        raise Refused("this channel cannot leave a group")

    chat = bot.chat.group()
    await bot.start(channel={"group_policy": "open"})
    route = bot.host.routes.get("telegram", "default")
    monkeypatch.setattr(route.channel, "leave", refuse)
    await bot.operator.groups.leave(f"telegram:default:{chat}", by="test")
    await standings(bot, "declined")
    assert await bot.ask("hi", chat=chat, mention=True) == []


@pytest.mark.sqlite_only
@pytest.mark.parametrize("bot_platforms", [("discord", "telegram")], ids=["both"])
async def test_doctor_names_missing_permissions_and_ids_that_match_nothing(bot):
    discord, telegram = bot.discord, bot.telegram
    listed, group = discord.group(), telegram.group()
    unlisted = discord.group(beside=listed)
    telegram.add_bot(OWNER, group)
    discord.role_names[41] = "Member"
    discord.permissions.remove("create_public_threads")
    discord.channel_state(listed).denied.add("attach_files")
    other = discord.group("news")
    discord.channel_state(other).denied |= {"send_messages", "embed_links"}
    discord.channel_state(other).allowed.add("embed_links")
    discord.roles[discord.bot_id] = [discord.bot_role(other)]
    rules = {str(listed): {"roles": [41, 99], "staff": [41]}, "12345": {}, str(discord.server(other)): {}}
    await bot.start(channels={"discord": {"groups": rules}, "telegram": {"groups": {str(group): {}}}})
    discord.roles[USER] = [41]
    assert await bot.ask("hi", chat=unlisted, mention=True) == []
    assert await bot.operator.groups.groups() == []  # whoever lists one channel has decided on the server
    report = " ".join((await shell(bot, "doctor", fails=True)).split())
    for words in (
        "lack Create Public Threads. Its roles: 'Member' 41",
        "Add Reactions, View Channels",
        "#general: it denies the bot Attach Files",
        "these limit the bot: #news (Send Messages)",
        "99 is no role",
        "41 is a role, and only people count",
        "12345 is no server",
        f"no admin in {group}, so it gets no reactions",
    ):
        assert words in report
