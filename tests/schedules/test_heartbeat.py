import asyncio
import time
from datetime import datetime

import pytest
from recording import Recorder

from replylane.host.config import ConfigError
from replylane.host.features.schedules.heartbeat import is_active
from replylane.host.features.schedules.manager import JobManager
from replylane.host.testing import OWNER, USER, Answer, call, until

BEAT_SECONDS = 0.05
OFTEN = {"every_minutes": BEAT_SECONDS / 60}


def beats(bot):
    return [request for request in bot.model.requests if request.prompt.startswith("[Heartbeat")]


@pytest.fixture(autouse=True)
def quiet_model(bot):
    bot.model.respond = lambda request: (
        "HEARTBEAT_OK" if request.prompt.startswith("[Heartbeat") else "Hello."
    )


async def test_a_heartbeat_speaks_only_when_it_has_something_to_say(bot, each_platform):
    def calendar(api):
        api.on("heartbeat_prompt_contribution", lambda event: {"append_context": f"For {event.session_key}"})

    long = "The disk is full. " * 20
    bot.model.reply("HEARTBEAT_OK", "All is well. HEARTBEAT_OK", "NO_REPLY", Answer(status=400))
    bot.model.reply("Your train is late.", f"{long}HEARTBEAT_OK")
    await bot.start(calendar, heartbeat=OFTEN)
    await until(lambda: len(beats(bot)) >= 8)
    await bot.chat.wait_for(OWNER, "The disk")

    assert bot.chat.shown(OWNER) == ["Your train is late.", long.strip()]
    assert beats(bot)[0].prompt.endswith(f"For agent:main:{each_platform}:default:direct:{OWNER}")
    assert [len(beat.messages) for beat in beats(bot)[:8]] == [1, 1, 1, 1, 1, 3, 5, 5]


async def test_the_heartbeat_is_off_until_configured(bot):
    assert not is_active(bot.config(), time.time())
    assert is_active(bot.config(heartbeat=OFTEN), time.time())


@pytest.mark.parametrize(
    ("hours", "clock", "expected"),
    [
        ("08:00-22:00", "08:00", True),
        ("08:00-22:00", "22:00", False),
        ("22:00-06:00", "23:30", True),
        ("22:00-06:00", "05:59", True),
        ("22:00-06:00", "12:00", False),
        ("18:00-24:00", "23:59", True),
    ],
)
async def test_active_hours_are_on_the_configured_clock(bot, hours, clock, expected):
    config = bot.config(timezone="Asia/Tokyo", heartbeat=OFTEN | {"active_hours": hours})
    assert is_active(config, datetime.fromisoformat(f"2027-01-05T{clock}+09:00").timestamp()) is expected


@pytest.mark.parametrize(
    "wrong",
    [{"active_hours": "9-17"}, {"active_hours": "09:00-09:00"}, {"every_minutes": -1}, {"target": "ownr"}],
)
async def test_a_wrong_heartbeat_setting_is_refused_by_name(bot, wrong):
    with pytest.raises(ConfigError, match=f"heartbeat.{next(iter(wrong))}"):
        bot.config(heartbeat=wrong)


async def test_there_is_no_heartbeat_outside_active_hours(bot):
    hour = time.gmtime().tm_hour
    await bot.start(heartbeat=OFTEN | {"active_hours": f"{(hour + 2) % 24:02}:00-{(hour + 3) % 24:02}:00"})
    await asyncio.sleep(5 * BEAT_SECONDS)
    assert not beats(bot)
    await bot.host.reload(bot.config(heartbeat={"active_hours": "00:00-24:00"}))
    await until(lambda: beats(bot))


async def test_heartbeats_do_not_pile_up_behind_a_busy_chat(bot):
    await bot.start()
    bot.model.reply(Answer("slow", hold=asyncio.Event(), hold_after=0))
    bot.say("think hard", OWNER)
    await bot.model.request()
    await bot.host.reload(bot.config(heartbeat=OFTEN))
    await asyncio.sleep(5 * BEAT_SECONDS)
    assert await bot.host.store.inbox.counts() == {"turn": 1}


async def test_with_the_target_none_the_turn_runs_and_nothing_is_sent(bot):
    bot.model.reply("Your train is late.")
    await bot.start(heartbeat=OFTEN | {"target": "none"})
    await until(lambda: len(beats(bot)) >= 3)
    assert bot.chat.ever_shown(OWNER) == []


async def test_the_target_last_is_the_owner_who_wrote_last_and_never_another_sender(bot):
    await bot.start(channel={"owners": ["1", "2"]}, heartbeat=OFTEN | {"target": "last"})
    await bot.ask("hi", USER)
    await asyncio.sleep(3 * BEAT_SECONDS)
    assert not beats(bot)
    await bot.ask("hi", 2)
    await bot.ask("hi", USER)
    bot.model.reply("News.")
    await bot.chat.wait_for(2, "News.")


@pytest.mark.parametrize("bot_platforms", [("telegram", "discord")])
async def test_a_channel_as_the_target_reaches_its_owner(bot):
    bot.model.reply("News.")
    await bot.start(heartbeat=OFTEN | {"target": "discord"})
    await bot.discord.wait_for(OWNER, "News.")


async def test_a_claim_runs_only_for_the_triggers_that_it_names(bot):
    claimed = set()

    def watcher(api):
        for trigger in ("user", "cron", "heartbeat"):

            async def claim(event, ctx, trigger=trigger):
                claimed.add((trigger, ctx.trigger, ctx.job_id))
                return {"handled": True, "reply": {"text": f"claimed {trigger}"}}

            api.on("before_agent_reply", claim, eligible_triggers=[trigger])

    await bot.start(watcher, heartbeat=OFTEN)
    job = await JobManager(bot.host.store, bot.host.config).add("hello", at="in 1s")
    bot.say("hi", OWNER)
    for trigger in ("user", "cron", "heartbeat"):
        await bot.chat.wait_for(OWNER, f"claimed {trigger}")

    assert claimed == {("user", "user", None), ("cron", "cron", job.id), ("heartbeat", "heartbeat", None)}
    assert not bot.model.requests


async def test_agent_idle_fires_once_for_each_quiet_spell_and_never_during_a_turn(bot):
    seen, release = Recorder("agent_idle"), asyncio.Event()
    await bot.start(seen.plugin, heartbeat={"idle_minutes": 0.001})
    first = await seen.wait("agent_idle")
    bot.model.reply(Answer("slow", hold=release, hold_after=0))
    bot.say("think hard")
    await bot.model.request()
    await asyncio.sleep(0.2)
    released = time.time()
    release.set()

    second = await seen.wait("agent_idle", 2)
    await asyncio.sleep(0.2)

    assert (first.agent_id, first.trigger) == ("main", "idle")
    assert second.idle_since_ms >= int(released * 1000) and second.idle_for_ms >= 60
    assert len(seen.events["agent_idle"]) == 2


async def test_agent_idle_also_fires_when_a_heartbeat_finds_the_agent_idle(bot):
    seen = Recorder("agent_idle")
    await bot.start(seen.plugin, heartbeat=OFTEN)
    assert (await seen.wait("agent_idle")).trigger == "schedule"


async def test_a_silent_heartbeat_does_not_use_up_an_injection(bot):
    apis = []
    bot.model.respond = lambda r: "HEARTBEAT_OK" if "[Heartbeat" in r.prompt else "Hello."
    await bot.start({"p": apis.append}, heartbeat={"every_minutes": 0.2 / 60})
    await apis[0].inject("agent:main:telegram:default:direct:1", "The order has shipped.")
    await bot.model.request(len(bot.model.requests) + 2)
    await bot.ask("news?", OWNER)
    mine = next(r for r in bot.model.requests if "news?" in r.prompt)
    assert "shipped" in str(mine.messages)


async def test_heartbeat_target_none_sends_nothing_by_tool(bot):
    bot.model.reply(Answer(tool_calls=[call("message", text="psst")]))
    bot.model.respond = lambda r: "HEARTBEAT_OK"
    await bot.start(heartbeat={"every_minutes": 0.1 / 60, "target": "none"})
    await bot.model.request(3)
    assert bot.chat.shown(1) == []
