"""One action forgets a person, whatever is under way."""

import asyncio
import json

import pytest

from replylane.hooks import Conversation
from replylane.host.admin.people import forgetting, profile
from replylane.host.features.media.spool import FOLDER, Spool, new_key
from replylane.host.features.schedules.manager import JobManager
from replylane.host.testing import OWNER, Answer, Upload, call, until
from replylane.host.tools.outputs import copy_to_send, output_folder

GRACE = {"user": 601, "name": "Zorblatt Grace"}
MARKERS = ("quokkaword", "zorblatt")


async def remains(bot):
    """Where a word that she wrote, or her name, still is."""
    db = bot.operator.store.db
    if db.keeps_dead_rows:
        tables = await db.fetch("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
        contents = {table: repr(await db.fetch(f"SELECT * FROM {table}")).encode() for (table,) in tables}
    else:
        contents = {file: file.read_bytes() for file in (bot.folder / "state").rglob("*") if file.is_file()}
    return [
        place for place, data in contents.items() if any(word.encode() in data.lower() for word in MARKERS)
    ]


async def forget(bot, who="grace"):
    return await forgetting.forget(bot.operator.store, await bot.operator.people.one(who), "test")


async def test_all_of_her_goes_and_the_others_lines_and_her_block_stay(bot):
    def keeper(api):
        @api.command("keep")
        async def keep(ctx):
            await api.state_of("telegram:601").set("word", "quokkaword")
            await api.post(Conversation("telegram", "default", "7"), "Held news of quokkaword")
            await api.post(Conversation("telegram", "default", "8"), "News of quokkaword")
            return "Kept."

    await bot.start(keeper, channel={"group_policy": "open"})
    store, group = bot.operator.store, bot.chat.group("Family")
    bot.model.reply(Answer(tool_calls=[call("memory_save", text="Likes quokkaword")]), "Saved.")
    await bot.ask(
        "remember quokkaword", uploads=[Upload("a.txt", "text/plain", b"quokkaword in a file")], **GRACE
    )
    bot.chat.fail(7, "refused")
    await bot.ask("/keep", **GRACE)
    await bot.ask("/timezone Europe/Paris", **GRACE)
    jobs = JobManager(store, bot.host.config)
    for place in (None, str(group)):
        job = await jobs.add("Say quokkaword", every="1d", creator="601", group=place)
        await jobs.run(job.id)
        await bot.chat.wait_for(int(place or 601), "Say quokkaword")
    await bot.idle()

    await bot.ask("first, from Ada", chat=group, mention=True, name="Ada")
    await bot.ask(
        "early quokkaword",
        chat=group,
        mention=True,
        uploads=[Upload("b.txt", "text/plain", b"quokkaword")],
        **GRACE,
    )
    [session] = [each for each in await store.sessions.latest(9) if ":group:" in each.key]
    session.window_start, session.summary = session.message_count, "Grace said quokkaword."
    await store.sessions.save(session)
    await bot.ask("late quokkaword", chat=group, mention=True, **GRACE)
    bot.model.reply("Quite.")
    await bot.ask("really?", chat=group, reply_to=bot.chat.messages(group)[-1].id, mention=True, name="Ada")
    overheard = bot.say("overheard quokkaword", chat=group, **GRACE)
    await bot.ask("is that so?", chat=group, reply_to=overheard, mention=True, name="Ada")
    bot.chat.fail(601, "refused")
    await bot.ask("held quokkaword", **GRACE)
    await bot.operator.pairing.block("601", by="test")
    state = bot.host.config.state_dir
    (output := output_folder(state, session.id)).mkdir(parents=True)
    (output / "notes.txt").write_text("quokkaword")
    copy_to_send(state, session.id, None, "/output/notes.txt")
    spool = Spool(state / FOLDER, store.db)
    for key, data in (
        ("123", b"quokkaword"),
        (new_key("telegram:601"), b"quokkaword"),
        (new_key("telegram:5"), b"Ada's"),
    ):
        await spool.write(spool.path(key, "media"), data)
    bot.host.tracer.flush()
    exported = json.loads(await profile.export(bot.operator, await bot.operator.people.one("zorblatt")))
    for kind in ("jobs", "unsent replies", "overheard messages", "notes", "stored values", "sessions"):
        assert "quokkaword" in str(exported[kind]), kind
    assert len(exported["files"]) == 2 and "from Ada" not in str(exported)
    assert await remains(bot)

    result = await forget(bot)
    assert await remains(bot) == []
    expected = {
        "jobs": 2,
        "sessions": 3,
        "files": 2,
        "notes": 1,
        "summaries": 1,
        "lines in shared sessions": 6,
    }
    assert [file.read_bytes() for file in (state / FOLDER).glob("*/*")] == [b"Ada's"]
    assert expected.items() <= result.removed.items()
    assert "The block of telegram:default:601 stays." in result.out_of_reach
    [(contact, standing)] = await bot.operator.people.search("601", 9)
    assert (contact.label, standing) == ("", "blocked")
    assert await bot.ask("hello?", user=601) == []

    await bot.ask("and now?", chat=group, mention=True, name="Ada")
    shown = str(bot.model.requests[-1].messages)
    assert "Ada: is that so?" in shown and "quokkaword" not in shown
    session = await store.sessions.current(session.key)
    session.leave_out(4)
    kept = [entry.content for _, _, entry in await store.sessions.entries(session.id, 0, 99)]
    assert kept[0] == "Ada: first, from Ada"
    assert (await store.sessions.entries(session.id, session.window_start, 1))[0][
        2
    ].content == "Ada: and now?"


async def test_it_holds_while_turns_run_and_wait(bot):
    await bot.start(channel={"group_policy": "open", "queue_mode": "followup"})
    store, group, release = bot.operator.store, bot.chat.group("Family"), asyncio.Event()
    await bot.ask("quokkaword", chat=group, mention=True, **GRACE)
    bot.model.reply(Answer("About quokkaword", hold=release), Answer("Let me see", hold=release))
    bot.say("running quokkaword", **GRACE)
    await until(lambda: len(bot.model.requests) == 2)
    bot.say("what did she say?", chat=group, mention=True)
    await until(lambda: len(bot.model.requests) == 3)
    bot.say("waiting quokkaword", **GRACE)
    bot.say("behind quokkaword", chat=group, mention=True, **GRACE)
    await until(
        lambda: sum(len(queue.turns.waiting) for queue in bot.host.conversations.active.values()) == 2
    )

    assert (await forget(bot)).removed["waiting or held messages"] == 3
    release.set()
    await bot.chat.wait_for(group, "what did she say?")
    await bot.idle()
    assert len(bot.model.requests) == 4 and "quokkaword" not in str(bot.model.requests[-1].messages)
    assert await remains(bot) == []
    assert await store.traces.find(9, sender="601") == []
    assert await bot.ask("a new start", user=601) == ["You said: a new start"]


@pytest.mark.sqlite_only
@pytest.mark.parametrize("bot_platforms", [("telegram", "discord")])
async def test_linked_accounts_go_together_from_the_main_session_with_a_question_that_waits(bot):
    ran = []

    def gate(api):
        @api.tool(audience="everyone")
        async def order(what: str) -> str:
            """Order something."""
            return ran.append(what) or "Ordered."

        api.on(
            "before_tool_call",
            lambda event: {"require_approval": {"title": "Order it?", "description": "It costs money."}},
        )

    links = {"hopper": ["telegram:601", "discord:77"]}
    await bot.start(gate, session={"dm_scope": "main", "identity_links": links})
    await bot.ask("from Ada", name="Ada")
    bot.discord.say(77, "quokkaword on Discord", name="Zorblatt")
    await bot.discord.wait_for(77, "quokkaword")
    bot.model.reply(Answer(tool_calls=[call("order", what="quokkaword")]))
    bot.say("order quokkaword", **GRACE)
    await bot.chat.wait_for(OWNER, "quokkaword")
    spent = await bot.operator.store.usage.today()

    await forget(bot, "hopper")
    assert await remains(bot) == []
    assert await bot.operator.store.usage.today() == spent
    await bot.press("Allow once", OWNER)
    await bot.chat.wait_for(OWNER, "no longer")
    await bot.ask("again", name="Ada")
    assert not ran and "You said: from Ada" in str(bot.model.requests[-1].messages)


@pytest.mark.sqlite_only
@pytest.mark.parametrize("bot_platforms", [("discord",)])
async def test_the_title_of_a_thread_that_her_question_opened_goes_too(bot):
    group = bot.chat.group()
    await bot.start(channel={"group_policy": "open", "group_defaults": {"threads": True}})
    thread = bot.say("What is a quokkaword?", chat=group, mention=True, **GRACE)
    await bot.idle()
    await bot.ask("I wonder too", chat=group, thread=thread, mention=True, name="Ada")
    assert (await forget(bot)).removed["titles of their threads"] == 1
    assert await remains(bot) == []
    [session] = await bot.operator.store.sessions.latest(9)
    assert (await bot.operator.store.sessions.entries(session.id, 0, 9))[0][2].content == "Ada: I wonder too"
