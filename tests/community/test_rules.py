import asyncio
import re

import pytest

from replylane.hooks import ToolContext
from replylane.host.config import ConfigError, parse_config
from replylane.host.features.schedules.manager import JobManager
from replylane.host.inbound.builtin_commands import STAFF_ONLY
from replylane.host.testing import OWNER, Answer, Upload, call

MEMBER_ROLE, STAFF_ROLE = 41, 42
MEMBER, MODERATOR, NAMED, GUEST = 5, 6, 7, 8
discord_only = pytest.mark.parametrize("bot_platforms", [("discord",)], ids=["discord"])
pytestmark = pytest.mark.sqlite_only


@discord_only
async def test_roles_decide_who_may_ask_and_plugins_see_who_is_staff(bot):
    seen = []

    def plugin(api):
        api.command("who")(lambda invocation: f"staff: {invocation.is_staff}")
        api.on("before_dispatch", lambda event, ctx: seen.append(ctx.is_staff))
        api.on_reaction(lambda event: seen.append(event.is_staff))

        @api.tool(audience="everyone")
        def rank(ctx: ToolContext) -> str:
            """Says whether the requester is staff."""
            return str(ctx.is_staff)

    group = bot.chat.group()
    bot.discord.roles |= {MEMBER: [MEMBER_ROLE], MODERATOR: [STAFF_ROLE]}
    rule = {"roles": [MEMBER_ROLE], "staff_roles": [STAFF_ROLE]}
    await bot.start(plugin, channel={"groups": {str(group): rule}, "group_defaults": {"staff": [NAMED]}})
    here = {"chat": group, "mention": True}
    for user, is_staff in {MEMBER: False, MODERATOR: True, NAMED: True, OWNER: True}.items():
        assert await bot.ask("/who", user, **here) == [f"staff: {is_staff}"]
        seen.clear()
        bot.model.reply(Answer(tool_calls=[call("rank")]), "Done.")
        await bot.ask("rank me", user, **here)
        await bot.react(bot.chat.messages(group)[-1].id, "👍", user, chat=group)
        await bot.idle()
        assert (seen, bot.model.requests[-1].tool_results[-1]) == ([is_staff] * 2, str(is_staff))
    assert await bot.ask("/who", GUEST, **here) == []
    bot.discord.roles[MODERATOR] = []
    assert await bot.ask("/who", MODERATOR, **here) == []


@discord_only
async def test_a_role_in_allow_from_opens_direct_chats_for_as_long_as_it_is_held(bot):
    discord = bot.discord
    discord.role_names[MEMBER_ROLE], discord.roles[MEMBER] = "Member", [MEMBER_ROLE]
    discord.group()
    await bot.start(channel={"dm_policy": "allowlist", "allow_from": [MEMBER_ROLE, NAMED]})
    assert await bot.ask("hi", NAMED) and not discord.requests["GET /guilds/#/members/#"]
    assert await bot.ask("hi", MEMBER) and not await bot.ask("hi", GUEST)
    jobs = JobManager(bot.host.store, bot.host.config)
    await jobs.run((await jobs.add("a reminder", every="1d", creator=f"discord:{MEMBER}")).id)
    await discord.wait_for(MEMBER, "a reminder")
    await bot.idle()
    discord.roles[MEMBER] = []
    assert await bot.ask("hi", MEMBER) == []


@discord_only
async def test_the_narrowest_rule_wins_key_by_key(bot):
    discord = bot.discord
    lobby = discord.group()
    support, muted = discord.group("support", beside=lobby, category=77), discord.group("news", beside=lobby)
    thread, vip = discord.thread(support, archived=True), discord.thread(support)
    discord.roles |= {MEMBER: [MEMBER_ROLE], NAMED: [MEMBER_ROLE, 43]}
    groups = {
        str(discord.server(lobby)): {"roles": [MEMBER_ROLE], "prompt": "Be kind."},
        "77": {"agent": "support", "require_mention": False},
        str(support): {"prompt": "Ask for the version."},
        str(vip): {"allow_from": [43]},
        str(muted): {"enabled": False},
    }
    agents = {"support": {"system_prompt": "Support."}}
    agents["host"] = {"system_prompt": "Host.", "serves": [f"discord:default:{discord.server(lobby)}"]}
    await bot.start(channel={"groups": groups}, agents=agents)

    async def system(user, **where):
        return await bot.ask("hi", user, **where) and bot.model.requests[-1].system

    assert re.match(r"(?s)Host\..*Be kind\.", await system(MEMBER, chat=lobby, mention=True))
    narrow = await system(MEMBER, chat=support, thread=thread)
    assert narrow.startswith("Support.") and "Ask for the version." in narrow and "Be kind." not in narrow
    assert await system(NAMED, chat=support, thread=vip)
    assert not await system(MEMBER, chat=support, thread=vip)
    assert not await system(MEMBER, chat=lobby)
    assert not await system(GUEST, chat=support)
    assert not await system(OWNER, chat=muted, mention=True)
    discord.slash(MEMBER, "status", chat=support, thread=thread)
    await discord.wait_for(support, "Agent: support")

    # A job has no message to tell it the server or its creator's roles.
    jobs = JobManager(bot.host.store, bot.host.config)
    for user in (MEMBER, GUEST):
        job = await jobs.add(f"job of {user}", every="1d", creator=f"discord:{user}", group=str(support))
        await jobs.run(job.id)
    await discord.wait_for(support, f"job of {MEMBER}")
    assert bot.model.requests[-1].system.startswith("Support.")
    async with asyncio.timeout(20):
        while not any("roles" in (each.disabled_because or "") for each in await jobs.jobs()):
            await bot.idle()


async def test_a_telegram_topic_has_its_own_rule_and_admins_are_staff(bot):
    group = bot.chat.group()
    topic = bot.chat.thread(group)
    bot.telegram.admins[group].add(MODERATOR)
    groups = {str(group): {"staff_roles": ["admin"]}, f"{group}:thread:{topic}": {"require_mention": False}}
    agents = {"help": {"serves": [f"telegram:default:{group}:thread:{topic}"]}}
    await bot.start(channel={"groups": groups}, agents=agents)
    assert await bot.ask("/status", chat=group) == []
    assert "Agent: help" in (await bot.ask("/status", chat=group, thread=topic))[0]

    here = {"chat": group, "thread": topic}
    await bot.ask("remember the zebra", **here)
    for command in ("/new", "/reset", "/compact"):
        assert await bot.ask(command, **here) == [STAFF_ONLY]
    await bot.ask("and?", **here)
    assert "zebra" in str(bot.model.requests[-1].messages)
    assert await bot.ask("/new", MODERATOR, **here) == ["Started a new conversation."]
    anonymous = {"sender_chat": {"id": group, "type": "supergroup", "title": "Group"}}
    assert await bot.ask("/new", GUEST, fields=anonymous, **here) == ["Started a new conversation."]
    assert bot.telegram.calls["getChatAdministrators"] == 1


async def test_others_than_owners_choose_only_among_the_offered_models(bot):
    models = {name: bot.model.settings | {"name": name} for name in ("cheap", "dear")}
    await bot.start(models=models, agent={"offered_models": ["cheap"]})
    [refusal] = await bot.ask("/model dear")
    assert "no such model" in refusal and "cheap" in refusal and "dear" not in refusal
    assert await bot.ask("/model dear", OWNER) == ["Now using dear."]
    assert await bot.ask("/model cheap") == ["Now using cheap."]
    assert "Model: cheap" in (await bot.ask("/status"))[0]
    await bot.host.reload(bot.config(agent={"offered_models": []}))
    assert "(default)" in (await bot.ask("/status"))[0]


async def test_a_shared_history_stays_small_and_ends_after_a_long_silence(bot):
    here = {"chat": bot.chat.group(), "mention": True}
    await bot.start(channel={"group_policy": "open"})
    for number in range(12):
        bot.model.reply("Noted.")
        await bot.ask(f"question {number} " + "word " * 700, 100 + number, **here)
    bot.model.reply("long " * 7000)
    await bot.ask("write a lot", **here)
    await bot.ask("a newcomer's question", GUEST, **here)
    sizes = [sum(len(each.content) for each in request.messages) // 3 for request in bot.model.requests]
    assert len(sizes) == 14 and 4000 < max(sizes) < 9500  # with no call for a summary
    assert "write a lot" in str(bot.model.requests[-1].messages)

    await bot.ask("read this", uploads=(Upload("log.txt", "text/plain", b"a line\n" * 4000),), **here)
    await bot.ask("and its middle?", **here)
    assert "read_attachment" in str(bot.model.requests[-1].tools)

    sessions = bot.host.store.sessions
    session = await sessions.current(f"agent:main:telegram:default:group:{here['chat']}")
    session.last_input -= 7 * 3600
    await sessions.save(session)
    await bot.ask("good morning", **here)
    assert len(bot.model.requests[-1].messages) == 1


@pytest.mark.parametrize(
    ("tree", "words"),
    [
        ({"channels": {"telegram": {"groups": {"1001234": {}}}}}, "begins with a minus"),
        ({"channels": {"telegram": {"groups": {"-100:7": {}}}}}, "written -100:thread:7"),
        ({"channels": {"telegram": {"groups": {"-100:thread:1": {}}}}}, "General topic"),
        ({"channels": {"telegram": {"group_defaults": {"roles": ["7"]}}}}, 'only the role "admin"'),
        (
            {"channels": {"discord": {"groups": {"1": {"staff_roles": ["Mods"]}}}}},
            "groups.1.staff_roles: must",
        ),
        ({"channels": {"discord": {"groups": {"1": {"agent": "suport"}}}}}, 'no agent "suport"'),
        ({"channels": {"matrix": {"group_defaults": {"roles": ["1"]}}}}, "has no roles"),
        ({"agents": {"a": {"serves": ["telegram:default:-100:topic:7"]}}}, "written -100:thread:7"),
        ({"agents": {"a": {"serves": ["telegram:default:@ada"]}}}, "in digits"),
        ({"agents": {"a": {"serves": ["telegram"]}, "b": {"serves": ["telegram"]}}}, "only one can"),
        ({"agent": {"offered_models": ["cheap"]}}, 'no model "cheap"'),
        ({"session": {"identity_links": {"ada": ["telegram:default:1"]}}}, "as telegram:ID"),
        ({"session": {"reset": {"idle_minutes": 5}}}, "no effect without mode"),
    ],
)
def test_a_setting_that_can_never_match_is_refused(tree, words):
    with pytest.raises(ConfigError, match=words):
        parse_config({"channels": {"telegram": {}}} | tree)
