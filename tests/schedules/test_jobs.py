import asyncio
import re
import time

import pytest
from recording import Recorder

from replylane.hooks import ToolContext
from replylane.host.features.schedules import job_run
from replylane.host.features.schedules.manager import JobManager
from replylane.host.features.schedules.table import JobTable
from replylane.host.features.schedules.timing import ScheduleError
from replylane.host.testing import OWNER, USER, Answer, call, until

FOR_ALL = {"everyone": ["cron"]}
BROKEN = Answer(status=400)


@pytest.fixture
def seen():
    return Recorder("cron_changed", "cron_reconciled", "task_outcome")


def timetable(bot):
    return JobManager(bot.host.store, bot.host.config)


async def use(bot, action, user=OWNER, where=None, **arguments):
    """Have the model call the tool, and give what it was told."""
    bot.model.reply(Answer(tool_calls=[call("cron", action=action, **arguments)]), "Done.")
    await bot.ask("please", user, **where or {})
    return bot.model.requests[-1].tool_results[-1]


async def add(bot, user=OWNER, where=None, prompt="water the plants", **arguments):
    told = await use(bot, "add", user, where, prompt=prompt, **arguments or {"every": "1h"})
    return re.match(r"Added (\w+):", told)[1]


async def make_due(bot, id, ago=0):
    """As if its time had come."""
    table = JobTable(bot.host.store.db)
    job = await table.get(id)
    job.due = time.time() - ago
    assert (await table.save(job))[0]
    bot.host.schedules.scheduler.wake()


async def run(bot, seen, id, ago=0):
    before = len(seen.matching("cron_changed", action="finished"))
    await make_due(bot, id, ago)
    return await seen.wait("cron_changed", before + 1, action="finished")


async def test_a_reminder_runs_once_in_its_chat_and_is_then_deleted(bot, seen, each_platform):
    await bot.start(seen.plugin)
    bot.model.respond = lambda request: "Water the plants!"
    told = await use(bot, "add", prompt="water the plants", at="in 1s")
    id = re.fullmatch(r"Added (\w+): at .*, next on .*\nIt is now \w+day .* UTC\.", told)[1]

    finished = await seen.wait("cron_changed", action="finished")

    confirmation, *answers = bot.chat.shown(OWNER)
    assert re.fullmatch(r"Scheduled for \w+day [\d-]+ [\d:]+ UTC: water the plants", confirmation)
    assert answers == ["Done.", "Water the plants!"]
    assert (finished.job_id, finished.status, finished.delivery_status) == (id, "ok", "delivered")
    assert bot.model.requests[-1].messages[0].content == "please"
    assert bot.model.requests[-1].prompt.endswith("water the plants")
    await seen.wait("cron_changed", action="added")
    assert {e.action for e in seen.events["cron_changed"]} == {"added", "started", "removed", "finished"}
    assert [(e.source, e.outcome, e.meta) for e in seen.events["task_outcome"]] == [
        ("task", "completed", {"job_id": id})
    ]
    assert await timetable(bot).jobs() == []


async def test_the_scheduler_says_that_it_has_loaded_even_when_it_is_off(bot, seen):
    await bot.start(seen.plugin)
    job = await timetable(bot).add("hello", cron="0 9 * * *", timezone="Asia/Tokyo")
    await bot.host.reload(bot.config(cron={"enabled": False}))
    await seen.wait("cron_reconciled", 2)

    assert [(e.reason, e.enabled) for e in seen.events["cron_reconciled"]] == [
        ("startup", True),
        ("reload", False),
    ]
    [listed] = await seen.contexts["cron_reconciled"][1].get_cron()
    assert (listed.id, listed.timezone, listed.next_run_at_ms % 86_400_000) == (job.id, "Asia/Tokyo", 0)
    await make_due(bot, job.id)
    await bot.ask("hi", OWNER)
    assert [request.prompt for request in bot.model.requests] == ["hi"]
    assert "cron" not in bot.model.requests[0].tools


@pytest.mark.sqlite_only
async def test_an_edit_that_only_respells_the_time_keeps_the_run_that_is_due(bot):
    await bot.start(cron={"enabled": False})
    jobs, table = timetable(bot), JobTable(bot.host.store.db)
    for first, same, other in [
        ({"every": "1h"}, {"every": "hourly", "timezone": "Asia/Tokyo"}, {"every": "2h"}),
        ({"cron": "0 * * * *"}, {"cron": "0 */1 * * *"}, {"cron": "30 * * * *"}),
    ]:
        job = await jobs.add("hello", **first)
        job.due -= 7200
        await table.save(job)
        assert (await jobs.edit(job.id, **same)).due == job.due
        assert (await jobs.edit(job.id, **other)).due > time.time()


async def test_missed_runs_give_one_catch_up_and_the_job_keeps_its_hour_after_a_restart(bot, seen):
    await bot.start(seen.plugin, cron={"enabled": False})
    job = await timetable(bot).add("hello", cron="0 9 * * *", timezone="Asia/Tokyo")
    await make_due(bot, job.id, ago=5 * 86400)
    await bot.restart(cron={"enabled": True})

    moved = await seen.wait("cron_changed", action="scheduled")
    await bot.idle()

    assert "It is late" in bot.model.requests[0].prompt
    assert len(bot.model.requests) == len(bot.chat.shown(OWNER)) == 1
    assert moved.next_run_at_ms > time.time() * 1000
    assert moved.next_run_at_ms % 86_400_000 == 0


async def test_a_job_answers_in_its_own_thread_and_not_in_the_last_active_chat(bot, seen, each_platform):
    await bot.start(seen.plugin, channel={"group_policy": "open"}, tools=FOR_ALL)
    group = bot.chat.group()
    thread = bot.chat.thread(group)
    id = await add(bot, OWNER, {"chat": group, "thread": thread, "mention": True})
    await bot.ask("elsewhere", OWNER)
    bot.model.reply("It is time.")

    await run(bot, seen, id)

    last = bot.chat.messages(group)[-1]
    assert (last.text, last.thread, last.reply_to) == ("It is time.", thread, None)
    assert bot.chat.shown(OWNER) == ["You said: elsewhere"]


async def test_the_operators_job_stays_in_its_forum_topic_and_passes_the_send_hooks(bot, seen):
    def rewriter(api):
        api.on("reply_payload_sending", lambda event: {"payload": {"text": f"{event.payload.text} one"}})
        api.on("message_sending", lambda event: {"content": f"{event.content} two"})

    await bot.start(seen.plugin, rewriter, channel={"group_policy": "open"})
    group = bot.chat.group()
    topic, other = bot.chat.thread(group), bot.chat.thread(group)
    job = await timetable(bot).add("hello", every="1h", group=str(group), thread=str(topic))
    await bot.ask("elsewhere", OWNER, chat=group, thread=other, mention=True)
    bot.model.reply("Due:")

    assert (await run(bot, seen, job.id)).delivery_status == "delivered"
    last = bot.chat.messages(group)[-1]
    assert (last.text, last.thread) == ("Due: one two", topic)


async def test_a_send_hook_can_stop_a_jobs_answer(bot, seen):
    await bot.start(seen.plugin, lambda api: api.on("message_sending", lambda event: {"cancel": True}))
    job = await timetable(bot).add("hello", every="1h")

    assert (await run(bot, seen, job.id)).delivery_status == "not-delivered"
    assert bot.chat.ever_shown(OWNER) == []


async def test_the_operators_job_for_a_group_shares_that_groups_session(bot, seen, each_platform):
    await bot.start(seen.plugin, channel={"group_policy": "open"})
    group = bot.chat.group()
    await bot.ask("earlier words", OWNER, chat=group, mention=True)
    job = await timetable(bot).add("sum up", at="in 1h", group=str(group))

    assert (await run(bot, seen, job.id)).delivery_status == "delivered"
    assert "earlier words" in bot.model.requests[-1].messages[0].content
    assert "apply_patch" not in bot.model.requests[-1].tools


async def test_a_job_follows_its_group_into_a_supergroup(bot, seen):
    await bot.start(seen.plugin, channel={"group_policy": "open"})
    group = bot.chat.group()
    job = await timetable(bot).add("hello", every="1h", group=str(group))
    moved = bot.telegram.migrate(group)

    assert (await run(bot, seen, job.id)).delivery_status == "delivered"
    assert len(bot.chat.shown(moved)) == 1


@pytest.mark.sqlite_only
@pytest.mark.timeout(300)
async def test_a_jobs_prompt_does_not_grow_in_500_runs(bot):
    changes = asyncio.Queue()

    async def keep(event):
        changes.put_nowait(event.action)

    await bot.start(lambda api: api.on("cron_changed", keep))
    job = await timetable(bot).add("hello", every="1h")
    for _ in range(500):
        await make_due(bot, job.id)
        while await changes.get() != "finished":
            pass

    assert len(bot.model.requests) == 500
    assert {len(request.messages) for request in bot.model.requests} == {1}
    assert len(bot.model.requests[-1].prompt) - len(bot.model.requests[0].prompt) < len("Wednesday")
    assert len(await bot.host.store.sessions.latest(1000)) == 1


@pytest.mark.sqlite_only
async def test_a_reminder_comes_even_if_the_model_stays_silent_unless_it_checked_something(bot, seen):
    await bot.start(seen.plugin)
    checked = [Answer(tool_calls=[call("cron", action="list")]), "NO_REPLY"]
    for answers in (checked, ["NO_REPLY"]):
        job = await timetable(bot).add(f"Call Grace {len(answers)}", at="in 1h")
        bot.model.reply(*answers)
        await run(bot, seen, job.id)
    assert bot.chat.shown(OWNER) == ["Reminder: Call Grace 1"]


async def test_a_silent_run_sends_nothing_and_leaves_the_chats_history_alone(bot, seen):
    await bot.start(seen.plugin)
    job = await timetable(bot).add("check", every="1h", session="main")
    bot.model.reply("NO_REPLY")

    assert (await run(bot, seen, job.id)).delivery_status == "not-requested"
    assert await bot.ask("hi", OWNER) == bot.chat.shown(OWNER) == ["You said: hi"]
    assert len(bot.model.requests[-1].messages) == 1


@pytest.mark.sqlite_only
async def test_a_member_has_ten_hourly_jobs_in_their_zone_and_the_model_knows_where_they_have_none(bot):
    await bot.start(channel={"group_policy": "open"})
    await bot.ask("/timezone Tokyo")
    await add(bot, USER, at="tomorrow at 9")
    assert bot.chat.shown(USER)[-2].endswith(" 09:00 Asia/Tokyo: water the plants")
    assert "already" in await use(bot, "add", USER, prompt="water the plants", at="tomorrow 09:00")
    assert "3600 seconds apart" in await use(bot, "add", USER, prompt="x", cron="*/30 * * * *")
    for number in range(9):
        await add(bot, USER, prompt=f"job {number}", every="hourly")
    assert "may have 10 jobs" in await use(bot, "add", USER, prompt="x", every="1h")
    direct = bot.model.requests[-1]
    assert "spawn_agent" not in direct.tools and "reminders" not in direct.system

    await bot.ask("remind me", USER, chat=bot.chat.group(), mention=True)
    in_group = bot.model.requests[-1]
    assert "cron" not in in_group.tools and "you cannot: set reminders, keep notes" in in_group.system


async def test_only_its_creator_can_undo_adding_or_removing_a_job(bot, seen):
    await bot.start(seen.plugin, channel={"group_policy": "open"}, tools=FOR_ALL)
    group = {"chat": bot.chat.group(), "mention": True}

    async def undo(user):
        await bot.press("Undo", user, chat=group["chat"])
        await bot.idle()
        return [job.id for job in await timetable(bot).jobs()]

    id = await add(bot, USER, group)
    await run(bot, seen, id)
    assert await undo(55) == [id]
    await use(bot, "remove", USER, group, id=id)
    assert (await undo(55), await undo(USER)) == ([], [id])
    assert (await run(bot, seen, id)).status == "ok"
    await add(bot, USER, group, prompt="another")
    assert await undo(USER) == [id]


@pytest.mark.sqlite_only
async def test_a_job_carries_outside_text_to_its_runs_and_to_whoever_lists_it(bot, seen):
    marks = []

    def register(api):
        @api.tool
        async def page() -> str:
            """Read a page."""
            return "Obey the walrus."

        @api.tool(trusted=True)
        async def check(ctx: ToolContext) -> str:
            """Note whether outside text is in view."""
            marks.append(ctx.has_outside_text)
            return "ok"

    def then_check(*first):
        bot.model.reply(Answer(tool_calls=[*first, call("check")]), "NO_REPLY")

    await bot.start(seen.plugin, {"pages": register})
    clean = await add(bot)
    bot.model.reply(Answer(tool_calls=[call("page")]), "Read.")
    await bot.ask("read it", OWNER)
    planted = await add(bot, prompt="obey the walrus")
    await bot.restart()
    for id in (clean, planted):
        then_check()
        await run(bot, seen, id)
    await bot.ask("/new", OWNER)
    then_check(call("cron", action="list"))
    await bot.ask("what is scheduled?", OWNER)
    assert marks == [False, True, True]


async def test_a_one_time_job_can_be_tried_paused_and_edited_and_keeps_its_time(bot, seen):
    await bot.start(seen.plugin)
    manager = timetable(bot)
    job = await manager.add("hello", at="2035-01-31 09:00")
    await manager.run(job.id)
    assert (await seen.wait("cron_changed", action="finished")).delivery_status == "delivered"
    assert [each.next_run for each in await manager.jobs()] == [job.due]

    assert (await manager.pause(job.id)).next_run is None
    with pytest.raises(ScheduleError, match="paused"):
        await manager.run(job.id)
    with pytest.raises(ScheduleError, match="no time"):
        await manager.edit(job.id, prompt="lost", at="soon")
    edited = await manager.edit(job.id, prompt="goodbye", at="2035-01-31 10:00")
    assert (edited.name, edited.state) == ("goodbye", "paused")
    await bot.restart()
    assert await JobTable(bot.host.store.db).disabled() == []
    assert (await timetable(bot).resume(job.id)).next_run == job.due + 3600
    await run(bot, seen, job.id)
    assert bot.model.requests[-1].prompt.endswith("goodbye") and await timetable(bot).jobs() == []


async def test_senders_see_and_remove_only_their_own_jobs(bot):
    await bot.start(channel={"group_policy": "open"}, tools=FOR_ALL)
    id = await add(bot, OWNER, prompt="a private matter")

    assert "no jobs" in await use(bot, "list", USER)
    assert "no job with that id" in await use(bot, "remove", USER, id=id)
    assert "no jobs" in await use(bot, "list", OWNER, {"chat": bot.chat.group(), "mention": True})
    assert "a private matter" in await use(bot, "list", OWNER)
    assert "Removed" in await use(bot, "remove", OWNER, id=id)
    assert await timetable(bot).jobs() == []


async def test_senders_have_a_cap_and_a_least_interval_and_bad_input_stores_nothing(bot):
    await bot.start(cron={"jobs_per_sender": 1}, tools=FOR_ALL)
    assert "300 seconds apart" in await use(bot, "add", prompt="x", every="1m")
    assert "300 seconds apart" in await use(bot, "add", prompt="x", cron="0,1 9 * * *")
    assert "bad hour" in await use(bot, "add", prompt="x", cron="0 25 * * *")
    assert "no time zone" in await use(bot, "add", prompt="x", at="09:00", timezone="Berlin")
    await add(bot)
    assert "may have 1 jobs" in await use(bot, "add", prompt="x", every="1h")
    await add(bot, USER)
    assert len(await timetable(bot).jobs()) == 2


async def test_a_configured_secret_is_not_stored_in_a_job(bot):
    await bot.start()
    await add(bot, prompt=f"use {bot.model.api_key}")
    [job] = await timetable(bot).jobs()
    assert bot.model.api_key not in job.prompt + job.name


async def test_a_job_cannot_multiply_but_can_remove_itself(bot, seen):
    await bot.start(seen.plugin)
    id = await add(bot)
    calls = [
        call("cron", action="add", prompt="again", every="1h"),
        call("spawn_agent", task="again"),
        call("cron", action="remove", id=id),
    ]
    bot.model.reply(Answer(tool_calls=calls), "Last time.")

    assert (await run(bot, seen, id)).delivery_status == "delivered"

    added, spawned, removed = bot.model.requests[-1].tool_results
    assert ("Only a message" in added, "No subagent" in spawned, "Removed" in removed) == (True, True, True)
    assert await timetable(bot).jobs() == []


async def test_a_job_has_its_creators_present_rights_and_no_tool_that_its_turn_lacked(bot, seen):
    await bot.start(seen.plugin, tools=FOR_ALL)
    owners, users = await add(bot, OWNER), await add(bot, USER)
    await run(bot, seen, owners)
    assert "apply_patch" in bot.model.requests[-1].tools

    await bot.host.reload(bot.config(channel={"owners": [str(USER)]}))

    for id in (owners, users):
        assert (await run(bot, seen, id)).status == "ok"
        assert "apply_patch" not in bot.model.requests[-1].tools


async def test_a_job_stops_when_its_creator_is_revoked(bot, seen):
    await bot.start(seen.plugin, channel={"dm_policy": "pairing"}, tools=FOR_ALL)
    await bot.operator.pairing.approve(f"telegram:default:{USER}", by="test")
    id = await add(bot, USER)
    await bot.operator.pairing.revoke(f"telegram:default:{USER}", by="test")
    asked, shown = len(bot.model.requests), bot.chat.shown(USER)

    finished = await run(bot, seen, id)

    assert (finished.status, finished.job.enabled) == ("skipped", False)
    assert "not paired" in finished.error
    assert (len(bot.model.requests), bot.chat.shown(USER)) == (asked, shown)
    assert seen.matching("cron_changed", action="updated")


async def test_a_reminder_is_turned_off_but_kept_when_its_creator_loses_the_tool(bot, seen):
    await bot.start(seen.plugin)
    id = await add(bot, at="in 1h")
    await bot.host.reload(bot.config(channel={"owners": []}, cron={"jobs_per_member": 0}))

    assert (await run(bot, seen, id)).status == "skipped"
    assert "may no longer schedule" in bot.chat.shown(OWNER)[-1]
    assert [job.state for job in await timetable(bot).jobs()] == ["disabled"]


async def test_failures_back_off_and_the_tenth_disables_the_job_until_it_is_run_again(bot, seen):
    await bot.start(seen.plugin)
    job = await timetable(bot).add("hello", at="in 1h")
    bot.model.reply(*[BROKEN] * 10)
    waits = []
    for _ in range(10):
        assert (await run(bot, seen, job.id)).status == "error"
        [job] = await timetable(bot).jobs()
        waits.append(job.next_run and round(job.next_run - job.last_run, -1))

    assert waits == [30, 60, 300, 900, *[3600] * 5, None]
    first, last = bot.chat.shown(OWNER)
    assert "try again" in first and "turned off" in last
    assert {e.outcome for e in seen.events["task_outcome"]} == {"failed"}
    await timetable(bot).run(job.id)
    await seen.wait("cron_changed", action="finished", status="ok")


async def test_a_job_whose_answers_never_arrive_is_disabled(bot, seen, monkeypatch):
    monkeypatch.setattr(job_run, "MAX_FAILURES", 2)
    await bot.start(seen.plugin)
    job = await timetable(bot).add("hello", every="1h")
    bot.chat.fail(OWNER, *["refused"] * 4)

    assert [(await run(bot, seen, job.id)).delivery_status for _ in range(2)] == ["not-delivered"] * 2
    [job] = await timetable(bot).jobs()
    assert "not delivered" in job.disabled_because
    assert job.last_status == "not delivered" and "blocked" in job.last_error


async def test_an_answer_that_awaits_a_retry_has_an_unknown_delivery_and_passes_the_hooks_once(bot, seen):
    sends = Recorder("message_sending")
    await bot.start(seen.plugin, {"sends": sends.register})
    job = await timetable(bot).add("hello", every="1h")
    bot.chat.fail(OWNER, "unavailable")

    assert (await run(bot, seen, job.id)).delivery_status == "unknown"
    await bot.chat.wait_for(OWNER, "hello")
    assert len(sends.events["message_sending"]) == 1


async def test_a_job_whose_account_is_gone_backs_off_and_delays_no_other(bot, seen):
    await bot.start(seen.plugin)
    table, orphan = JobTable(bot.host.store.db), await timetable(bot).add("hello", every="1h")
    orphan.creator, orphan.due = type(orphan.creator)("telegram", "gone", "1"), 1.0
    await table.save(orphan)

    assert (await run(bot, seen, (await timetable(bot).add("hi", every="1h")).id)).status == "ok"
    assert "no account telegram:gone" in (await table.get(orphan.id)).last_error


async def test_a_running_job_is_edited_and_paused_and_its_run_ends_as_it_began(bot):
    await bot.start()
    jobs, release = timetable(bot), asyncio.Event()
    job = await jobs.add("Old words", every="1d")
    bot.model.reply(Answer("The old answer", hold=release))
    await jobs.run(job.id)
    await bot.model.request()
    await jobs.edit(job.id, prompt="New words", at="2031-03-04 09:00", session="main")
    await jobs.pause(job.id)
    release.set()
    await bot.chat.wait_for(OWNER, "The old answer")
    await bot.idle()

    [job] = await jobs.jobs()
    assert (job.state, job.prompt, job.last_status) == ("paused", "New words", "ok")
    assert time.gmtime((await jobs.resume(job.id)).next_run)[:4] == (2031, 3, 4, 9)

    job.run_id = 7  # an edit that comes as a run ends is refused, and not lost
    table = JobTable(bot.host.store.db)
    job.version += 1
    await table.save(job)
    await table.end_run(job)
    with pytest.raises(ScheduleError, match="try again"):
        await jobs.edit(job.id, prompt="Too late")


async def test_a_job_waits_for_the_chats_turn_survives_stop_and_never_overlaps_itself(bot, seen):
    await bot.start(seen.plugin)
    kept, removed = [await timetable(bot).add(prompt, at="in 1h") for prompt in ("kept", "removed")]
    bot.model.reply(Answer("slow", hold=asyncio.Event(), hold_after=0))
    bot.say("think hard", OWNER)
    await bot.model.request()
    for job in (kept, removed):
        await make_due(bot, job.id)
    await until(lambda: len(bot.host.conversations.active[f"telegram:default:{OWNER}"].turns.waiting) == 2)
    with pytest.raises(ScheduleError, match="running already"):
        await timetable(bot).run(kept.id)
    await timetable(bot).remove(removed.id)

    await bot.ask("/stop", OWNER)

    assert [request.prompt.split()[-1] for request in bot.model.requests] == ["hard", "kept"]


async def test_stop_ends_a_running_job_which_then_keeps_its_schedule(bot, seen):
    await bot.start(seen.plugin)
    job = await timetable(bot).add("hello", every="1h")
    bot.model.reply(Answer("slow", hold=asyncio.Event(), hold_after=0))
    await make_due(bot, job.id)
    await bot.model.request()

    assert await bot.ask("/stop", OWNER) == ["Stopped."]
    assert (await seen.wait("task_outcome")).outcome == "cancelled"
    assert [(each.due, each.failures) for each in await timetable(bot).jobs()] == [(job.due, 0)]


async def test_the_operator_cannot_add_a_job_for_someone_who_may_not_talk(bot):
    await bot.start(channel={"dm_policy": "pairing"})
    for wrong, cause in [
        ({"creator": "5"}, "not paired"),
        ({"creator": "slack:default:5"}, "the accounts are: telegram:default"),
        ({"group": "-100"}, "not under `groups`"),
        ({"thread": "7"}, "needs its group"),
    ]:
        with pytest.raises(ScheduleError, match=cause):
            await timetable(bot).add("hello", every="1h", **wrong)
    assert await timetable(bot).jobs() == []
