"""While no model can answer, messages wait. Nothing is lost, repeated or reordered."""

import asyncio
import json
import subprocess
import sys
import time

import pytest
from agent_kit import Heard, Tools, calls, on, stored
from brisk import drained, held

from replylane.host.agent import retries
from replylane.host.inbound import outages
from replylane.host.inbound.outages import GAVE_UP, NEW_LATER, WAITING
from replylane.host.models import health
from replylane.host.testing import OWNER, USER, Answer, HostProcess, Upload, call, until

FOLLOWUP = {"queue_mode": "followup"}
VOICE = (Upload("voice.ogg", "audio/ogg", b"sound"),)


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(retries, "_backoff", lambda state: 0)
    monkeypatch.setattr(health, "FIRST_PROBE_SECONDS", 0.01)
    monkeypatch.setattr(health, "LONGEST_PROBE_SECONDS", 0.05)
    monkeypatch.setattr(outages, "LONGEST_BACKOFF_SECONDS", 0)
    monkeypatch.setattr(outages, "LOOK_SECONDS", 0.02)
    monkeypatch.setattr(outages, "NOTICE_AFTER_SECONDS", 1000)


class Outage:
    """Of every model but `backup`, from now until `end`."""

    def __init__(self, bot, failure=Answer(status=503)):  # noqa: B008
        self.is_on = True
        self.usual = bot.model.respond
        bot.model.respond = lambda r: failure if self.is_on and r.model != "backup" else self.usual(r)

    def end(self):
        self.is_on = False


def with_backup(bot, **settings):
    backup = bot.model.settings | {"name": "backup"} | settings
    return {"model": {"fallbacks": ["b"]}, "models": {"b": backup}}


def parked(bot):
    return [queue.turns.parked for queue in bot.host.conversations.active.values() if queue.turns.parked]


async def alerts(bot):
    return [
        alert.text for cause, alert in (await bot.host.store.alerts.current()).items() if "model:" in cause
    ]


async def probed(bot, times=3):
    """Until the host's own test requests have taken over."""
    await until(lambda: sum(r.prompt == health.TEST_PROMPT for r in bot.model.requests) >= times)


@pytest.mark.parametrize(
    "failure",
    [
        Answer(status=503),
        Answer(status=429),
        Answer(status=401),
        Answer(status=402),
        Answer(status=400, error="Budget has been exceeded! Current cost: 10.5, Max budget: 10.0"),
        Answer(status=400, error="No models loaded. Please load a model in the developer page."),
        Answer(deltas=["Half"], cut=True),
    ],
    ids=["outage", "rate limit", "key", "credit", "LiteLLM budget", "LM Studio unloaded", "broken stream"],
)
async def test_a_message_waits_and_is_answered_once(bot, failure):
    heard, outage = Heard("message_received", "before_agent_reply", "agent_end"), Outage(bot, failure)
    await bot.start({"heard": heard})
    bot.say("hello")
    await probed(bot)
    outage.end()
    await drained(bot)
    assert bot.chat.shown(USER) == ["You said: hello"] and await stored(bot) == ["hello", "You said: hello"]
    assert len(heard.events()) == 3 and heard.events()[-1].success


async def test_a_long_retry_after_is_obeyed_and_holds_no_slot(bot):
    await bot.start(limits={"turns": 1})
    bot.model.reply(Answer(status=429, retry_after=2.5))
    began = time.monotonic()
    bot.say("one", 5)
    await until(lambda: parked(bot))
    bot.say("two", 6)
    await bot.model.request(2)
    assert time.monotonic() - began >= 2.5
    await drained(bot)
    assert bot.chat.shown(5) + bot.chat.shown(6) == ["You said: one", "You said: two"]


async def test_the_chat_is_told_once_through_a_restart_and_keeps_its_order(bot, monkeypatch):
    monkeypatch.setattr(outages, "NOTICE_AFTER_SECONDS", 0.05)
    outage = Outage(bot)
    await bot.start(session=FOLLOWUP)
    for text in ("one", "two", "three"):
        bot.say(text)
    await bot.chat.wait_for(USER, WAITING)
    await bot.idle()
    await bot.restart()
    bot.model.requests.clear()
    await probed(bot)
    outage.end()
    await drained(bot)
    assert bot.chat.shown(USER) == [WAITING, "You said: one", "You said: two", "You said: three"]


@pytest.mark.parametrize("restarts", [False, True])
async def test_it_resumes_from_its_steps(bot, restarts):
    tools, outage = Tools(), Outage(bot)
    await bot.start({"tools": tools})
    bot.model.reply(calls("echo", text="once"))
    bot.say("go")
    await probed(bot)
    if restarts:
        await bot.restart()
    outage.end()
    await bot.chat.wait_for(USER, "You said: go")
    assert tools.ran == ["once"] and bot.model.requests[-1].tool_results == ["once"]


async def test_commands_pass_a_waiting_message_and_model_moves_it(bot, no_probes):
    Outage(bot)
    bot.tree(agent={"offered_models": ["b"]})
    await bot.start(models=with_backup(bot)["models"], limits={"turns": 1, "backlog": 2}, session=FOLLOWUP)
    assert await bot.ask("one") + await bot.ask("two") + await bot.ask("three") == []
    [status] = await bot.ask("/status")
    assert "cannot be reached" in status and "3 waiting" in status
    assert "/stop" in (await bot.ask("/help"))[0]
    assert await bot.ask("/model b") == [
        "Now using backup.",
        *(f"You said: {n}" for n in ("one", "two", "three")),
    ]


async def test_stop_drops_a_waiting_message_and_the_history_keeps_only_what_tools_did(bot, no_probes):
    outage = Outage(bot)
    await bot.start({"tools": Tools()})
    bot.model.reply(calls("echo", text="done"))
    await bot.ask("with a tool")
    assert await bot.ask("/stop") == ["Stopped."]
    await bot.ask("plain")
    await bot.ask("behind")
    assert await bot.ask("/stop") == ["Stopped."]
    await drained(bot)
    outage.end()
    await bot.restart()
    await drained(bot)
    assert await stored(bot) == ["with a tool", "", "done"] and bot.chat.shown(USER) == ["Stopped."] * 2


@pytest.mark.parametrize("restarts", [False, True])
async def test_new_keeps_its_place_behind_a_waiting_message(bot, restarts):
    await bot.start()
    await bot.ask("I am Ada.")
    outage = Outage(bot)
    await bot.ask("Who am I?")
    bot.say("/new")
    await bot.chat.wait_for(USER, NEW_LATER)
    await bot.ask("afresh")
    if restarts:
        await bot.restart()
        bot.model.requests.clear()
        await probed(bot)
    outage.end()
    await drained(bot)
    assert bot.chat.shown(USER)[1:] == [
        NEW_LATER,
        "You said: Who am I?",
        "Started a new conversation.",
        "You said: afresh",
    ]
    assert bot.model.requests[-2].messages[0].content == "I am Ada."
    assert await stored(bot) == ["afresh", "You said: afresh"]


async def test_stop_lets_a_waiting_new_go_on(bot, no_probes):
    Outage(bot)
    await bot.start()
    await bot.ask("one")
    assert await bot.ask("/new") == [NEW_LATER]
    assert sorted(await bot.ask("/stop")) == ["Started a new conversation.", "Stopped."]


async def test_a_waiting_new_counts_against_the_backlog(bot, no_probes):
    Outage(bot)
    await bot.start(limits={"backlog": 2})
    for text in ("one", *["/new"] * 4):
        await bot.ask(text)
    assert bot.chat.shown(USER).count(NEW_LATER) == 2


@pytest.mark.parametrize("verdict", [None, {"outcome": "block", "reason": "no"}], ids=["fails", "blocks"])
async def test_a_gate_that_fails_on_a_resumed_turn_erases_no_tool_call(bot, no_probes, verdict):
    def gate(event):
        if outage.is_on:
            return None
        if verdict is None:
            raise ConnectionError
        return verdict

    outage = Outage(bot)
    await bot.start({"tools": Tools()}, on("before_agent_run", gate))
    bot.model.reply(calls("echo", text="paid"))
    await bot.ask("pay")
    outage.end()
    await bot.host.reload(bot.config())
    await drained(bot)
    [refusal] = bot.chat.shown(USER)
    assert await stored(bot) == ([refusal] if verdict else ["pay", "", "paid"])


async def test_after_a_day_all_that_waited_is_held_and_a_retry_waits_afresh(bot, monkeypatch):
    outage = Outage(bot)
    await bot.start(session=FOLLOWUP)
    await bot.ask("one")
    await bot.ask("two")
    await asyncio.sleep(0.1)
    with monkeypatch.context() as shortened:
        shortened.setattr(outages, "WAIT_SECONDS", 0.1)
        await drained(bot)
    entries = await held(bot)
    assert [entry.reason for entry in entries] == [outages.TOO_LATE] * 2
    assert bot.chat.shown(USER) == [GAVE_UP] * 2
    await bot.operator.retry(entries[-1].id)
    began = time.time()
    [active] = await until(lambda: parked(bot))
    assert active.item.waiting_since > began - 0.1
    outage.end()
    await bot.chat.wait_for(USER, "You said: one")


async def test_a_message_that_the_model_chokes_on_delays_no_other_chat(bot, no_probes):
    bot.model.respond = lambda r: Answer(status=500) if r.prompt == "poison" else "fine"
    await bot.start()
    await bot.ask("poison", 5)
    bot.say("hello", 6)  # it waits for an instant, which `ask` could take for idleness
    assert (await bot.chat.wait_for(6, "")).text == "fine"


async def test_a_message_that_the_model_chokes_on_is_held_in_the_end(bot, monkeypatch):
    monkeypatch.setattr(outages, "MAX_REPEATS", 3)
    bot.model.respond = lambda r: Answer(status=500) if r.prompt == "poison" else "fine"
    await bot.start()
    bot.say("poison")
    await bot.chat.wait_for(USER, GAVE_UP)
    assert [entry.reason for entry in await held(bot)] == [outages.CHOKES]


async def test_turns_go_straight_to_the_fallback_until_a_reload_finds_the_model_back(bot, no_probes):
    outage = Outage(bot)
    await bot.start(**with_backup(bot))
    for user in (5, 6, 7):
        assert await bot.ask("hi", user) == ["You said: hi"]
    assert [r.model for r in bot.model.requests] == ["simulated"] * 3 + ["backup"] * 3
    outage.end()
    await bot.host.reload(bot.config())
    await bot.ask("hi")
    assert bot.model.requests[-1].model == "simulated"


async def test_a_new_key_is_tried_at_once_and_ends_the_alert(bot, no_probes):
    await bot.start(model={"api_key": "sk-wrong-0123456789"})
    assert await bot.ask("hello") == []
    assert "refuses its key" in (await alerts(bot))[0]
    bot.tree(model={"api_key": bot.model.api_key})
    await bot.host.reload(bot.config())
    await bot.chat.wait_for(USER, "You said: hello")
    assert await alerts(bot) == []


async def test_a_fallback_that_a_reload_adds_answers_what_waits(bot, no_probes):
    Outage(bot)
    await bot.start()
    for user in (5, 6, 7):
        await bot.ask("hi", user)
    bot.tree(**with_backup(bot))
    await bot.host.reload(bot.config())
    await drained(bot)
    assert [bot.chat.shown(user) for user in (5, 6, 7)] == [["You said: hi"]] * 3


async def test_an_outage_shows_in_the_status_and_its_alert_ends_after_a_restart_too(bot, monkeypatch):
    outage = Outage(bot)
    await bot.start(**with_backup(bot))
    await bot.ask("hi")
    await probed(bot)
    assert await alerts(bot) == []
    assert [(m.name, m.health) for m in bot.host.monitor.status().models] == [
        ("default", "unavailable"),
        ("b", "ok"),
    ]
    monkeypatch.setattr(health, "ALERT_AFTER_SECONDS", 0)
    await until(lambda: bot.host.healths.of("default").has_alert)
    assert "cannot be reached" in (await alerts(bot))[0]
    await bot.stop()
    outage.end()
    await bot.start()
    await bot.ask("hi")
    assert await alerts(bot) == []


async def test_probes_go_one_at_a_time_and_the_backlog_ramps_up(bot, monkeypatch):
    monkeypatch.setattr(health, "TICK_SECONDS", 5)
    outage, users = Outage(bot), range(10, 30)
    await bot.start()
    for user in users:
        bot.say("hi", user)
    await until(lambda: len(parked(bot)) == len(users) and bot.host.healths.of("default").failure)
    gates = []

    def respond(request):
        gates.append(asyncio.Event())
        return Answer("back", hold=gates[-1])

    outage.usual = respond
    outage.end()
    for total in (1, 3, 7):
        await until(lambda: len(gates) >= total)  # noqa: B023
        await asyncio.sleep(0.2)
        assert len(gates) <= total + 1  # one more may trickle out
        for gate in gates:
            gate.set()
    outage.usual = lambda request: "back"
    await asyncio.sleep(0.2)
    for gate in gates:
        gate.set()
    await until(lambda: all(bot.chat.shown(user) == ["back"] for user in users))


@pytest.mark.parametrize(
    ("backup", "parrots"),
    [(None, False), (4000, False), (1500, False), (4000, True)],
    ids=["alone", "fallback", "small fallback", "fallback that cannot summarize"],
)
async def test_an_outage_during_a_summary_costs_no_history(bot, backup, parrots):
    tree = with_backup(bot, context_window=backup) if backup else {"model": {}}
    tree["model"]["context_window"] = 4000
    await bot.start(agent={"tools": []}, **tree)
    is_down = is_over = False

    def respond(request):
        nonlocal is_down
        is_summary = request.system.startswith("Summarize")
        is_down |= is_summary
        if is_down and not is_over and request.model != "backup":
            return Answer(status=503)
        if is_summary and not (parrots and request.model == "backup"):
            return "Ada" if "Ada" in request.prompt else "nobody"
        return "word " * 300

    bot.model.respond = respond
    await bot.ask("I am Ada.")
    while not is_down:
        await bot.ask("go on")
    is_over = True
    await drained(bot)
    await until(lambda: not bot.host.healths.of("default").failure)
    await bot.ask("Who am I?")
    assert "Ada" in bot.model.requests[-1].messages[0].content
    summarizers = {r.model for r in bot.model.requests if r.system.startswith("Summarize")}
    assert ("backup" in summarizers) == (backup == 4000)
    assert {text[:4] for text in bot.chat.shown(USER)} == {"word"}


async def test_a_voice_note_waits_for_its_transcription_and_is_transcribed_once(bot):
    await bot.start(transcription=bot.model.transcription_settings)
    bot.model.transcript = Answer(status=503)
    assert await bot.ask("", uploads=VOICE) == []
    assert await bot.ask("hi", 6) == ["You said: hi"]
    outage = Outage(bot)
    bot.model.transcript = "Buy milk."
    await probed(bot)
    heard = len(bot.model.recordings)
    outage.end()
    await bot.chat.wait_for(USER, "Buy milk.")
    assert len(bot.model.recordings) == heard


async def test_a_job_waits_unannounced_and_whoever_writes_behind_it_is_told(bot, monkeypatch):
    monkeypatch.setattr(outages, "NOTICE_AFTER_SECONDS", 0)
    outage = Outage(bot)
    await bot.start()
    bot.model.reply(calls("cron", action="add", prompt="make tea", at="in 1s"), "Set.")
    await bot.ask("remind me", OWNER)
    await probed(bot)
    assert bot.chat.shown(OWNER)[1:] == ["Set."]
    bot.say("hello", OWNER)
    await bot.chat.wait_for(OWNER, WAITING)
    outage.end()
    await drained(bot)
    *_, reminder, answer = bot.chat.shown(OWNER)
    assert "make tea" in reminder and answer == "You said: hello"


@pytest.mark.parametrize("stops", [1, 2])
async def test_stop_for_a_message_spares_the_reminder_that_waits_before_it(bot, no_probes, stops):
    outage = Outage(bot)
    await bot.start()
    bot.model.reply(calls("cron", action="add", prompt="make tea", at="in 1s"), "Set.")
    await bot.ask("remind me", OWNER)
    await until(lambda: parked(bot))
    await bot.ask("hello", OWNER)
    for _ in range(stops):
        assert await bot.ask("/stop", OWNER) == ["Stopped."]
    outage.end()
    await bot.host.reload(bot.config())
    await drained(bot)
    later = bot.chat.shown(OWNER)[2 + stops :]
    assert ["make tea" in text for text in later] == ([True] if stops == 1 else [])


async def test_a_subagent_waits(bot):
    is_down = True

    def respond(request):
        if request.prompt == "go":
            return (
                "Under way." if request.tool_results else Answer(tool_calls=[call("spawn_agent", task="dig")])
            )
        if request.prompt.endswith("dig"):
            return Answer(status=503) if is_down else "gold"
        return Answer(status=503) if is_down else request.prompt

    bot.model.respond = respond
    await bot.start()
    bot.say("go", OWNER)
    await probed(bot)
    is_down = False
    await bot.chat.wait_for(OWNER, "gold")


async def test_failed_calls_and_the_waits_between_them_do_not_use_up_the_turn(
    bot, monkeypatch, spend_turn_time
):
    def backoff(state):
        spend_turn_time(0.4 + 0.4)  # the failed call, and this wait
        return 0.4

    monkeypatch.setattr(retries, "_backoff", backoff)
    await bot.start(limits={"turn_seconds": 0.1})
    bot.model.reply(Answer(status=503, delay=0.4), "in time")
    assert await bot.ask("hi") == ["in time"]


async def test_a_stalled_store_does_not_use_up_the_turn(bot, monkeypatch, spend_turn_time):
    await bot.start({"tools": Tools()}, limits={"turn_seconds": 0.1})
    db, go = bot.host.store.db, asyncio.Event()
    bot.model.reply(Answer(tool_calls=[call("echo")], hold=go, hold_after=0), "in time")
    bot.say("hi")
    await bot.model.request()
    execute = db._execute

    async def stalled(*arguments):
        monkeypatch.setattr(db, "_execute", execute)
        await asyncio.sleep(0.6)
        spend_turn_time(0.6)
        await asyncio.sleep(0.3)  # the turn's clock is read meanwhile
        return await execute(*arguments)

    monkeypatch.setattr(db, "_execute", stalled)
    go.set()
    assert (await bot.chat.wait_for(USER, "")).text == "in time"


@pytest.mark.sqlite_only
@pytest.mark.parametrize("answer", [Answer("never", delay=60), Answer(status=401)], ids=["slow", "down"])
async def test_crashes_while_a_lone_message_waits_for_its_model_do_not_count(bot, answer):
    outage = Outage(bot, answer)
    bot.chat.say(USER, "hello")
    async with HostProcess(bot.folder, bot.tree()) as host:
        for _ in range(4):
            await bot.model.request(len(bot.model.requests) + 1)
            await asyncio.sleep(0.2)
            await host.kill()
            await host.start()
        outage.end()
        await bot.chat.wait_for(USER, "You said: hello")


@pytest.mark.parametrize(
    "messages",
    [
        [("", Upload(f"{n}.txt", "text/plain", f"<{n}>".encode())) for n in range(12)],
        [("", Upload(f"{n}.txt", "text/plain", f"<{n}>".encode() + b" log" * 2000)) for n in range(4)],
        [(f"<{n}>" + " log" * 900, None) for n in range(8)],
    ],
    ids=["many files", "large files", "long texts"],
)
async def test_collect_merges_only_what_fits_one_turn(bot, messages):
    go = asyncio.Event()
    bot.model.reply(Answer("Wait.", hold=go))
    bot.model.respond = lambda request: "Done."
    await bot.start(model={"context_window": 8000}, agent={"tools": []})
    bot.say("first")
    await bot.model.request()
    for text, upload in messages:
        bot.say(text, uploads=(upload,) if upload else ())
    await bot.received()
    go.set()
    await bot.idle()
    prompts = "".join(request.prompt for request in bot.model.requests)
    assert all(f"<{n}>" in prompts for n in range(len(messages)))
    assert set(bot.chat.shown(USER)) == {"Wait.", "Done."}


async def test_a_model_that_hangs_gives_way_to_its_fallback_after_one_try(bot, monkeypatch, no_probes):
    monkeypatch.setattr(retries, "HANG_SECONDS", 0.3)
    Outage(bot, Answer("late", delay=30))
    tree = with_backup(bot)
    tree["model"]["idle_timeout_ms"] = 400
    await bot.start(**tree)
    assert await bot.ask("hi") == ["You said: hi"]
    assert [r.model for r in bot.model.requests if r.prompt == "hi"] == ["simulated", "backup"]


async def test_a_fallback_that_failed_once_is_used_again(bot):
    Outage(bot, Answer(status=529))
    await bot.start(**with_backup(bot))
    bot.model.reply(*[Answer(status=529)] * 6)
    bot.say("one")
    await bot.chat.wait_for(USER, "You said: one")
    assert await bot.ask("two") == ["You said: two"] and bot.host.healths.of("b").failure is None


@pytest.mark.parametrize("status", [413, 429])
@pytest.mark.parametrize("has_fallback", [True, False], ids=["fallback", "alone"])
async def test_a_request_larger_than_a_minutes_allowance_does_not_wait_for_ever(bot, status, has_fallback):
    def respond(request):
        if request.model != "backup" and request.tokens > 1000:
            error = (
                f"Request too large for model m on tokens per minute: Limit 1000, Requested {request.tokens}"
            )
            return Answer(status=status, error=error, retry_after=0.01)
        if request.system.startswith("Summarize"):
            return "Ada" if "Ada" in request.prompt else "nobody"
        return "word " * 200

    bot.model.respond = respond
    await bot.start(agent={"tools": []}, **(with_backup(bot) if has_fallback else {}))
    for text in ("I am Ada.", *["go on"] * 5):
        assert [shown[:4] for shown in await bot.ask(text)] == ["word"]
    assert "Ada" in bot.model.requests[-1].messages[0].content
    assert bot.host.healths.of("default").failure is None


@pytest.mark.sqlite_only
async def test_the_terminal_chat_names_the_cause_at_once(bot):
    config = bot.folder / "chat.json"
    config.write_text(json.dumps(bot.tree(model={"api_key": "sk-wrong-0123456789"})))
    command = [sys.executable, "-m", "replylane.host", "chat", "--config", config]
    chat = await asyncio.to_thread(subprocess.run, command, input="hi\n", capture_output=True, text=True)
    assert "My model refuses its key." in chat.stdout


@pytest.mark.sqlite_only
async def test_status_names_the_fallback_that_answers(bot):
    spent = Answer(status=429, error="usage limit", retry_after=3000)
    bot.model.respond = lambda request: "Here." if request.model == "C" else spent
    models = {id: bot.model.settings | {"name": id.upper()} for id in "bc"}
    await bot.start(model={"fallbacks": ["b", "c"]}, models=models)
    assert "in its place" not in (await bot.ask("/status"))[0]
    assert await bot.ask("hi") == ["Here."]
    assert "over its rate limit\nAnswering in its place: C (c)\n" in (await bot.ask("/status"))[0]
